//! `--as f16`: writes a model in f16, and keeps in f32 only the nodes that need it.

use std::collections::HashSet;

use opgauge_onnx::DType::{self, F16, F32};
use opgauge_onnx::FloatFormat;
use opgauge_onnx::proto::{AttributeValue, ModelProto, NodeProto};
use opgauge_runners::Inputs;

use super::masks::{MASK, masks};
use super::rescale::{HEADROOM, LIMIT, Ranges};
use crate::check::is_heavy;
use crate::edit::{Edits, all_nodes, unused_mark};
use crate::pass::{Visited, visit};
use crate::rules::{Context, Site};
use crate::{Dependence, Error, Walk, Watch};

/// A tensor whose largest value is below this would be mostly subnormal.
const SMALLEST: f64 = 16.0 * FloatFormat::F16.min_normal();
/// Operators whose results depend on the last digits of large operands.
const EXACTING: [&str; 8] = ["Cast", "Ceil", "Cos", "Floor", "Mod", "Round", "Sin", "Tan"];

/// The model, with its inputs and outputs as they were, and how many of its nodes on reals stay in f32.
pub(super) fn converted(
    model: &ModelProto,
    samples: &[Inputs],
    watch: Watch,
) -> Result<(ModelProto, usize), Error> {
    let context = |model| Context { mark: unused_mark(model), narrows: false };
    let model = &masks(model, samples, &context(model), watch)?.edits.applied(model);
    let (ranges, context) = (Ranges::of(model, samples, watch)?, context(model));
    let wide = needing_f32(&all_nodes(&model.graph), &ranges);
    let (mut edits, mut kept) = (Edits::default(), 0);
    visit(Walk::new(model, &samples[0]), watch, &mut |Visited { step, outputs, .. }| {
        // Converters fold what does not depend on the data, and do so best in f32.
        let is_on_reals = step.dependence == Dependence::Data
            && step.operands.iter().any(|it| it.tensor.dtype() == F32);
        let site = Site::new(step, &context).filter(|_| {
            is_on_reals && !step.node.output.iter().any(|it| wide.contains(it.as_str()))
        });
        let dtypes: Vec<_> = outputs.iter().flatten().map(|output| output.dtype()).collect();
        match site.filter(|site| outputs.is_ok() && in_f16(site, &dtypes).is_some()) {
            Some(site) => edits.insert(step.node, site.finish().replacement),
            None => kept += usize::from(is_on_reals),
        }
        Ok(())
    })?;
    Ok((edits.applied(model), kept))
}

/// The outputs of the nodes whose values would overflow or underflow, or need their last digits.
fn needing_f32<'a>(nodes: &[&'a NodeProto], ranges: &Ranges) -> HashSet<&'a str> {
    let (mut wide, mut squares, mut exact) = (HashSet::new(), HashSet::new(), HashSet::new());
    for node in nodes {
        let (op, input) = (node.op_type.as_str(), &node.input);
        let is_square =
            matches!(op, "Pow" | "ReduceSumSquare") || (op == "Mul" && input[0] == input[1]);
        let carries = matches!(op, "Add" | "ReduceMean" | "ReduceSum")
            && input.iter().any(|it| squares.contains(it));
        squares.extend(node.output.iter().filter(|_| is_square || carries));
        let overflows = |name: &String| {
            ranges.get(name) * HEADROOM * if squares.contains(name) { HEADROOM } else { 1.0 }
                > LIMIT
        };
        // A mask was brought to where it fits, and an epsilon is tiny only beside what it is added to.
        let is_masked = |name: &String| {
            matches!(op, "Add" | "Mul" | "Softmax" | "Where")
                && (ranges.get(name) / MASK - 1.0).abs() < 1.0 / 32.0
        };
        let underflows = |name: &String| (f64::MIN_POSITIVE..SMALLEST).contains(&ranges.get(name));
        let vanishes = |name: &String| {
            underflows(name) && (op != "Add" || ranges.get(name) < FloatFormat::F16.min_positive())
        };
        if input.iter().chain(&node.output).any(|it| overflows(it) && !is_masked(it))
            || node.output.iter().any(underflows)
            || input.iter().any(vanishes)
        {
            wide.extend(node.output.iter().map(String::as_str));
        }
    }
    // Positions that become angles or indices stay in f32 from where they start.
    for node in nodes.iter().rev() {
        let is_real_cast =
            node.op_type == "Cast" && node.output.iter().any(|it| ranges.get(it) > 0.0);
        let is_wanted = node.output.iter().any(|it| exact.contains(it));
        if (EXACTING.contains(&&*node.op_type) && !is_real_cast) || is_wanted {
            wide.extend(node.output.iter().map(String::as_str));
            let has_weights = is_heavy(&node.op_type) && node.op_type != "MatMul";
            let is_a_start =
                has_weights || node.op_type.contains("Softmax") || node.op_type.contains("Norm");
            exact.extend(node.input.iter().filter(|it| {
                !is_a_start && (is_position(it, nodes) || !is_wanted && ranges.get(it) > 8.0)
            }));
        }
    }
    wide
}

/// Whether a value is a few light steps from integers that were cast to reals.
fn is_position(name: &str, nodes: &[&NodeProto]) -> bool {
    const MOST_STEPS: usize = 6;
    let mut sources = vec![name];
    (0..MOST_STEPS).any(|_| {
        let givers: Vec<_> = nodes
            .iter()
            .filter(|node| node.output.iter().any(|it| sources.contains(&it.as_str())))
            .collect();
        sources = givers
            .iter()
            .filter(|node| node.op_type != "Shape")
            .flat_map(|node| &node.input)
            .map(String::as_str)
            .collect();
        givers.iter().any(|node| matches!(&*node.op_type, "Cast" | "Range"))
    })
}

/// The node on f16, between Casts. Those between two such nodes are dropped when the edits are made.
fn in_f16(site: &Site, outputs: &[DType]) -> Option<()> {
    let (signature, mut node) = (site.signature, site.step.node.clone());
    if node.subgraphs().next().is_some()
        || site.step.has_containers()
        || node.op_type.contains("uantize")
    {
        return None;
    }
    let mut variables = Vec::new();
    for (position, name) in node.input.iter_mut().enumerate() {
        let formal = signature.input(position)?;
        if let Some(input) = site
            .input(position)
            .filter(|it| it.dtype == F32 && signature.dtypes(formal).contains(&F16))
        {
            *name = input.cast(F16).name();
            variables.push(&formal.variable);
        }
    }
    let is_cast = node.op_type == "Cast" && outputs == [F32];
    if is_cast {
        node = node.with("to", AttributeValue::Int(F16.code().into()));
    }
    let mut results = Vec::new();
    for (position, name) in node.output.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
        if is_cast || variables.contains(&&signature.output(position)?.variable) {
            results.push((position, site.fresh(F16)));
            *name = results.last()?.1.name();
        }
    }
    (!variables.is_empty()).then(|| site.extend(vec![node], Vec::new()))?;
    results.into_iter().try_for_each(|(position, result)| result.cast_exactly(F32).give(position))
}
