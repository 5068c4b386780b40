//! Keeps a model's values within f16, for hardware that has nothing wider.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::proto::{ModelProto, NodeProto};
use opgauge_onnx::{FloatFormat, Tensor};
use opgauge_runners::Inputs;

use super::masks::masks;
use super::rewrite::Rewrite;
use super::roots::Root;
use crate::deviation::{largest, power_below};
use crate::edit::{Edits, Replacement};
use crate::pass::{Visited, visit};
use crate::rules::{Context, Site, reduced_axes};
use crate::{Dependence, Error, Piece, Step, Walk, Watch};

pub(super) const LIMIT: f64 = FloatFormat::F16.max();
/// Inputs that were not seen may give values this many times larger, and squares this squared.
pub(super) const HEADROOM: f64 = 4.0;

/// The size of the largest finite element of each real value, over some samples.
#[derive(Default)]
pub(super) struct Ranges(HashMap<String, f64>);

impl Ranges {
    pub fn of(model: &ModelProto, samples: &[Inputs], watch: Watch) -> Result<Self, Error> {
        (watch.say)("measuring how large the model's values get");
        let mut ranges = Self::default();
        for inputs in samples {
            visit(Walk::new(model, inputs), watch, &mut |it| {
                let new = it.step.operands.iter().filter(|it| {
                    it.dependence == Dependence::Data || !ranges.0.contains_key(&it.name)
                });
                let mut values: Vec<_> = new.map(|it| (it.name.as_str(), &it.tensor)).collect();
                // A value that overflows its own type is measured before it is rounded.
                let is_f16 = |it: &Tensor| it.dtype() == opgauge_onnx::DType::F16;
                let exact = it
                    .outputs
                    .iter()
                    .flatten()
                    .any(is_f16)
                    .then(|| it.step.evaluate(&Default::default()).ok())
                    .flatten();
                let exact = exact.iter().flatten().map(|it| {
                    Tensor::vector(opgauge_onnx::DType::F64, it.elements().map(|it| it.value))
                });
                let outputs: Vec<_> = exact.chain(it.outputs.iter().flatten().cloned()).collect();
                values.extend(it.step.output_names().zip(&outputs));
                for (name, tensor) in values.into_iter().filter(|it| it.1.dtype().is_float()) {
                    let known = ranges.0.entry(name.to_owned()).or_default();
                    *known = known.max(largest(tensor));
                }
                Ok(())
            })?;
        }
        Ok(ranges)
    }

    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or(0.0)
    }
}

pub(super) fn all(
    piece: &Piece,
    samples: &[Inputs],
    ranges: &Ranges,
    context: &Context,
    watch: Watch,
) -> Result<Vec<Rewrite>, Error> {
    let [squares, sums] = of_values(piece, ranges, context, watch, false)?;
    Ok(vec![squares, sums, masks(&piece.model, samples, context, watch)?])
}

/// A replacement with the squares of its normalisation rescaled, if it has one.
pub(super) fn inside(
    step: &Step,
    written: &Replacement,
    context: &Context,
    watch: Watch,
) -> Result<Option<Replacement>, Error> {
    let outputs: Vec<_> = step.output_names().collect();
    let mut piece = Piece::new(step.model, written.nodes.clone(), &step.operands, &outputs);
    piece.model.graph.initializer.extend_from_slice(&written.constants);
    let context = Context { mark: format!("{}_scaled", context.mark), narrows: false };
    let [squares, _] = of_values(&piece, &Ranges::default(), &context, watch, true)?;
    let mut graph = squares.edits.applied(&piece.model).graph;
    graph.initializer.retain(|it| step.operands.iter().all(|operand| operand.name != it.name));
    Ok((!squares.edits.is_empty())
        .then_some(Replacement { nodes: graph.node, constants: graph.initializer }))
}

/// What a later node needs to know of the one that gave a real value.
pub(super) struct Known<'a> {
    pub node: &'a NodeProto,
    /// Which of its inputs vary with the data.
    pub is_data: Vec<bool>,
    /// The exponent of a Pow.
    pub exponent: Option<f64>,
    /// The axes of a reduction, and whether it keeps them.
    pub reduces: Option<(Vec<i64>, bool)>,
}

pub(super) type Behind<'a> = HashMap<&'a str, Known<'a>>;

fn of_values(
    piece: &Piece,
    ranges: &Ranges,
    context: &Context,
    watch: Watch,
    always: bool,
) -> Result<[Rewrite; 2], Error> {
    let [mut squares, mut sums] = [
        "each row divided by its largest value before it is squared, and the root multiplied back",
        "the operands scaled down before they are summed, and the result scaled back",
    ]
    .map(|summary| Rewrite { summary, edits: Edits::default(), values: HashSet::new() });
    let mut behind = Behind::new();
    visit(Walk::new(&piece.model, &piece.inputs), watch, &mut |Visited { step, .. }| {
        let is_real = step.dependence == Dependence::Data
            && step.input(0).is_some_and(|it| it.tensor.dtype().is_float());
        let (Some(site), Some(output)) =
            (Site::new(step, context).filter(|_| is_real), step.output_names().next())
        else {
            return Ok(());
        };
        let (node, is_reduction) = (step.node, step.node.op_type.starts_with("Reduce"));
        let is_data = (0..node.input.len())
            .map(|at| step.input(at).is_some_and(|it| it.dependence == Dependence::Data));
        let exponent = site
            .fixed(1)
            .filter(|it| node.op_type == "Pow" && it.len() == 1)
            .map(|it| it.get(0).to_f64());
        let reduces = is_reduction
            .then(|| reduced_axes(&site).zip(site.integer("keepdims").map(|it| it != 0)))
            .flatten();
        behind.insert(output, Known { node, is_data: is_data.collect(), exponent, reduces });

        let mut chain = Vec::new();
        if Root::write(&site, &behind, &mut chain).is_some() {
            let peak = chain.iter().map(|name| ranges.get(name)).fold(0.0, f64::max);
            if always || peak * HEADROOM * HEADROOM > LIMIT {
                squares.edits.insert(node, site.finish().replacement);
                squares.values.extend(chain.into_iter().chain([output.to_owned()]));
            }
        } else if let Some(site) = Site::new(step, context)
            .filter(|site| scale_sum(site, &behind, ranges, &mut chain).is_some())
        {
            sums.edits.insert(node, site.finish().replacement);
            sums.values.extend(chain);
        }
        Ok(())
    })?;
    Ok([squares, sums])
}

/// For a Div or a Mul that brings a sum back into range: the sum is taken of smaller terms.
fn scale_sum(site: &Site, behind: &Behind, ranges: &Ranges, chain: &mut Vec<String>) -> Option<()> {
    let node = site.step.node;
    let overflows = |name: &str| ranges.get(name) * HEADROOM > LIMIT && behind.contains_key(name);
    let is_fit = matches!(&*node.op_type, "Div" | "Mul") && ranges.get(&node.output[0]) <= LIMIT;
    let position = node.input.iter().position(|name| overflows(name)).filter(|_| is_fit)?;
    let size = node.input.iter().map(|name| ranges.get(name)).fold(0.0, f64::max);
    let gain = power_below(LIMIT / (size * HEADROOM));
    chain.clear();
    let dtype = site.input(0)?.dtype;
    let mut scaled = |at: usize| {
        times(site, behind, &node.input[at], gain, &overflows, chain)
            .map(|name| site.term(name, dtype))
    };
    match node.op_type.as_str() {
        "Div" => scaled(0)? / scaled(1)?,
        _ => scaled(position)? * (site.input(1 - position)? / gain),
    }
    .give(0)
}

/// The name of a value times `gain`. One that overflows is computed again, from smaller operands.
fn times(
    site: &Site,
    behind: &Behind,
    name: &str,
    gain: f64,
    overflows: &dyn Fn(&str) -> bool,
    chain: &mut Vec<String>,
) -> Option<String> {
    let dtype = site.input(0)?.dtype;
    let Some(known) = behind.get(name).filter(|_| overflows(name) && chain.len() < 16) else {
        return (!overflows(name)).then(|| (site.term(name.to_owned(), dtype) * gain).name());
    };
    chain.push(name.to_owned());
    let mut node = known.node.clone();
    let linear = match node.op_type.as_str() {
        "Add" | "Sub" => 0..2,
        "MatMul" | "Mul" if overflows(&node.input[1]) => 1..2,
        "CumSum" | "Div" | "MatMul" | "Mul" | "ReduceL1" | "ReduceSum" | "Relu" | "Reshape"
        | "Transpose" => 0..1,
        _ => return None,
    };
    for position in linear {
        node.input[position] = times(site, behind, &node.input[position], gain, overflows, chain)?;
    }
    let result = site.fresh(dtype).name();
    site.push(NodeProto { output: vec![result.clone()], ..node });
    Some(result)
}
