//! Keeps a model's values within f16, for hardware that has nothing wider.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::proto::{AttributeValue, ModelProto, NodeProto, TensorProto};
use opgauge_onnx::{FloatFormat, Tensor};
use opgauge_runners::Inputs;

use crate::check::{Expectation, Precision};
use crate::deviation::{largest, mapped, of_worst, power_below};
use crate::edit::{Edits, Replacement};
use crate::layers::masks::has_few_levels;
use crate::pass::{Visited, visit};
use crate::rules::{Context, Site, Term, reduced_axes};
use crate::{Dependence, Error, Piece, Step, Walk, Watch};

pub(super) const LIMIT: f64 = FloatFormat::F16.max();
/// Inputs that were not seen may give values this many times larger, and squares this squared.
pub(super) const HEADROOM: f64 = 4.0;
/// What a mask becomes. Three of them can be added, and nothing that they hide is near their size.
const MASK: f64 = 16_384.0;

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

/// One kind of repair, made wherever it may be needed.
pub(super) struct Rescaling {
    pub summary: &'static str,
    pub edits: Edits,
    /// The values that overflow without it, and those that it computes in another way.
    values: HashSet<String>,
}

impl Rescaling {
    pub fn cures(&self, node: &NodeProto) -> bool {
        node.input.iter().chain(&node.output).any(|name| self.values.contains(name))
    }
}

pub(super) fn all(
    piece: &Piece,
    samples: &[Inputs],
    ranges: &Ranges,
    context: &Context,
    watch: Watch,
) -> Result<Vec<Rescaling>, Error> {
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
struct Known<'a> {
    node: &'a NodeProto,
    /// Which of its inputs vary with the data.
    is_data: Vec<bool>,
    /// The exponent of a Pow.
    exponent: Option<f64>,
    /// The axes of a reduction, and whether it keeps them.
    reduces: Option<(Vec<i64>, bool)>,
}

type Behind<'a> = HashMap<&'a str, Known<'a>>;

fn of_values(
    piece: &Piece,
    ranges: &Ranges,
    context: &Context,
    watch: Watch,
    always: bool,
) -> Result<[Rescaling; 2], Error> {
    let [mut squares, mut sums] = [
        "each row divided by its largest value before it is squared, and the root multiplied back",
        "the operands scaled down before they are summed, and the result scaled back",
    ]
    .map(|summary| Rescaling { summary, edits: Edits::default(), values: HashSet::new() });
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

/// The root of a mean or a sum of squares, however it is spelt. All that lies between the squares and
/// the root is computed again, divided by the square of each row's size.
struct Root<'s> {
    site: &'s Site<'s>,
    behind: &'s Behind<'s>,
    /// The size of each row, with the reduced axes and as the reduction leaves it.
    sizes: [Term<'s>; 2],
}

impl<'s> Root<'s> {
    /// `chain` receives the values that are computed again.
    fn write(site: &'s Site<'s>, behind: &'s Behind<'s>, chain: &mut Vec<String>) -> Option<()> {
        let (node, x) = (site.step.node, site.input(0)?);
        let mut power = match (node.op_type.as_str(), behind.get(node.output[0].as_str())?.exponent)
        {
            ("Sqrt", _) => 0.5,
            (_, exponent) => exponent.filter(|it| it.abs() == 0.5)?,
        };
        let mut under = node.input[0].as_str();
        if let Some(inverse) = behind.get(under).filter(|it| it.node.op_type == "Reciprocal") {
            (under, power) = (&inverse.node.input[0], -power);
        }
        let (base, (axes, keeps)) = Self::squared(behind, under, None)?;
        let size = site
            .term(base.to_owned(), x.dtype)
            .apply("Abs", &[])
            .along("ReduceMax", &axes)
            .apply("Max", &[x.number(1.0)]);
        let root = Self {
            site,
            behind,
            sizes: [size, if keeps { size } else { size.along("Squeeze", &axes) }],
        };
        let result = root.scaled(under, 1, chain)?.apply("Sqrt", &[]) * root.sizes[1];
        if power > 0.0 { result } else { x.number(1.0) / result }.give(0)
    }

    /// What is squared and then reduced on the way to a value, and how it is reduced.
    fn squared(
        behind: &'s Behind,
        name: &str,
        reduced: Option<&(Vec<i64>, bool)>,
    ) -> Option<(&'s str, (Vec<i64>, bool))> {
        let known = behind.get(name)?;
        let (reduced, input) = (known.reduces.as_ref().or(reduced), &known.node.input);
        match known.node.op_type.as_str() {
            _ if known.is_square() => Some((&input[0], reduced?.clone())),
            "Abs" | "Add" | "Clip" | "Div" | "Identity" | "Max" | "Mul" | "ReduceMean"
            | "ReduceSum" | "Relu" | "Sub" => {
                input.iter().take(2).find_map(|name| Self::squared(behind, name, reduced))
            }
            _ => None,
        }
    }

    /// The value over the square of the size. `side` is 0 before the reduction and 1 after it.
    fn scaled(&self, name: &str, side: usize, chain: &mut Vec<String>) -> Option<Term<'s>> {
        let (known, site) = (self.behind.get(name)?, self.site);
        let (node, side) =
            (known.node, if known.reduces.is_some() { side.checked_sub(1)? } else { side });
        let (size, term) =
            (self.sizes[side], |name: &String| site.term(name.clone(), self.sizes[0].dtype));
        chain.push(name.to_owned());
        let mut input = node.input.clone();
        match (node.op_type.as_str(), &known.is_data[..]) {
            ("Mul", _) if known.is_square() => input.fill((term(&node.input[0]) / size).name()),
            ("ReduceSumSquare", _) => {
                let (x, (axes, keeps)) = (term(&input[0]) / size, known.reduces.as_ref()?);
                return Some((x * x).reduce("ReduceSum", axes, *keeps));
            }
            _ if known.is_square() => input[0] = (term(&node.input[0]) / size).name(),
            (
                "Abs" | "Div" | "Identity" | "Mul" | "ReduceMean" | "ReduceSum" | "Relu",
                [true] | [true, false],
            ) => {
                input[0] = self.scaled(&input[0], side, chain)?.name();
            }
            ("Mul", [false, true]) => input[1] = self.scaled(&input[1], side, chain)?.name(),
            ("Clip", [true, false]) => {
                return Some(
                    self.scaled(&input[0], side, chain)?
                        .apply("Max", &[term(&input[1]) / size / size]),
                );
            }
            ("Add" | "Max" | "Sub", is_data) => {
                for (name, &is_data) in input.iter_mut().zip(is_data) {
                    *name = if is_data {
                        self.scaled(name, side, chain)?
                    } else {
                        term(name) / size / size
                    }
                    .name();
                }
            }
            _ => return None,
        }
        let result = site.fresh(size.dtype);
        site.push(NodeProto { input, output: vec![result.name()], ..node.clone() });
        Some(result)
    }
}

impl Known<'_> {
    fn is_square(&self) -> bool {
        let (op, input) = (self.node.op_type.as_str(), &self.node.input);
        op == "ReduceSumSquare"
            || self.exponent == Some(2.0)
            || (op == "Mul" && input[0] == input[1])
    }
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

/// Brings the constants that stand for "leave this out" into range, unless that changes the outputs.
pub(super) fn masks(
    model: &ModelProto,
    samples: &[Inputs],
    context: &Context,
    watch: Watch,
) -> Result<Rescaling, Error> {
    let summary = "its mask's constant brought within f16";
    for with_positive in [true, false] {
        let clamped = |tensor: &Tensor| {
            let low = |x: f64| if x.is_finite() && x < -LIMIT { -MASK } else { x };
            let high = |x: f64| if x.is_finite() && x > LIMIT && with_positive { LIMIT } else { x };
            let is_large =
                tensor.dtype().is_float() && has_few_levels(tensor) && largest(tensor) > LIMIT;
            is_large.then(|| mapped(tensor, |_, x| high(low(x)))).filter(|new| new != tensor)
        };
        let mut found = Rescaling { summary, edits: Edits::default(), values: HashSet::new() };
        visit(Walk::new(model, &samples[0]), watch, &mut |Visited { step, .. }| {
            let mut new = Replacement::of(step.node);
            for operand in step.operands.iter().filter(|it| {
                it.dependence == Dependence::Constant && step.node.input.contains(&it.name)
            }) {
                let Some(value) = clamped(&operand.tensor) else { continue };
                let name = format!("{}_{}_mask", operand.name, context.mark);
                new.nodes[0]
                    .input
                    .iter_mut()
                    .filter(|it| **it == operand.name)
                    .for_each(|it| it.clone_from(&name));
                new.constants.push(TensorProto::new(name, &value));
            }
            let filling =
                step.node.find_attribute("value").and_then(|it| it.t.as_ref()?.to_tensor().ok());
            if let Some(value) = filling
                .filter(|_| step.node.op_type == "ConstantOfShape")
                .and_then(|it| clamped(&it))
            {
                new.nodes[0] = step
                    .node
                    .clone()
                    .with("value", AttributeValue::Tensor(TensorProto::new("", &value).into()));
            }
            if new.nodes[0] != *step.node
                || step.node.input.iter().any(|it| found.values.contains(it))
                    && matches!(&*step.node.op_type, "Expand" | "Cast" | "Where" | "Mul")
            {
                found.values.extend(step.node.output.iter().cloned());
            }
            if new.nodes[0] != *step.node {
                found.edits.insert(step.node, new);
            }
            Ok(())
        })?;
        if found.edits.is_empty()
            || changes_nothing(model, &found.edits.applied(model), samples, watch)?
        {
            return Ok(found);
        }
    }
    Ok(Rescaling { summary, edits: Edits::default(), values: HashSet::new() })
}

fn changes_nothing(
    old: &ModelProto,
    new: &ModelProto,
    samples: &[Inputs],
    watch: Watch,
) -> Result<bool, Error> {
    let precision = Precision::rounding_to(opgauge_onnx::DType::F16);
    for inputs in samples {
        let truth = |model: &ModelProto| {
            Expectation::of(
                &Piece { model: model.clone(), inputs: inputs.clone() },
                precision,
                watch,
            )
        };
        let error =
            truth(old)?.zip(truth(new)?).and_then(|(old, new)| of_worst(&old.truth, &new.truth));
        if error.is_none_or(|it| it.relative.0 > FloatFormat::F16.unit_roundoff()) {
            return Ok(false);
        }
    }
    Ok(true)
}
