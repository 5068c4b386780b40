//! Rules for operators that only move elements, or give sizes.

use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, Tensor};

use super::{Rule, Site, rule};

pub(super) const RULES: &[Rule] = &[
    rule(&["Flatten"], "Reshape", flatten),
    rule(&["ConstantOfShape"], "Expand of a scalar", constant_of_shape),
    rule(&["Expand"], "Mul by ones", expand_by_product),
    rule(&["Pad"], "Gather along each axis", pad_by_gather),
    rule(&["Pad"], "the same, with its value given", pad_with_value),
    rule(&["Shape"], "the whole Shape, and a Slice", part_of_shape),
    rule(&["Slice"], "Gather along each axis", slice_by_gather),
    rule(&["Slice"], "the same, with limits that fit 32 bits", slice_in_32_bits),
    rule(&["Split"], "a Slice for each part", split),
    rule(&["Squeeze", "Unsqueeze"], "Reshape", reshape_instead),
];

fn constant_of_shape(site: &Site) -> Option<()> {
    let value = match site.step.node.find_attribute("value") {
        Some(value) => value.t.as_ref()?.to_tensor().ok()?.reshape(Vec::new()).ok()?,
        None => Tensor::scalar(DType::F32, 0.0),
    };
    site.constant(&value).apply("Expand", &[site.input(0)?]).give(0)
}

fn flatten(site: &Site) -> Option<()> {
    let (x, operand) = (site.input(0)?, site.step.input(0)?);
    let (rank, axis) = (operand.tensor.shape().len() as i64, site.integer("axis")?);
    x.reshape(match if axis < 0 { axis + rank } else { axis } {
        0 => [1, -1],
        axis if axis == rank => [-1, 1],
        1 => [0, -1],
        axis => {
            let inner = site.fixed_shape(operand)?.get(axis as usize..)?;
            [-1, inner.iter().product::<usize>() as i64]
        }
    })
    .give(0)
}

fn expand_by_product(site: &Site) -> Option<()> {
    let x = site.input(0).filter(|x| x.dtype != DType::Bool && x.dtype != DType::String)?;
    let one = opgauge_onnx::proto::TensorProto::new("", &Tensor::vector(x.dtype, [1]));
    let value = [("value", opgauge_onnx::proto::AttributeValue::Tensor(one.into()))];
    let ones = site.input(1)?.apply_with("ConstantOfShape", &[], &value);
    x.apply("Mul", &[ones]).give(0)
}

/// For the modes that repeat elements.
fn pad_by_gather(site: &Site) -> Option<()> {
    let (mode, pads) = (site.text("mode")?, site.integers("pads")?);
    let shape = site.fixed_shape(site.step.input(0)?).filter(|it| pads.len() == 2 * it.len())?;
    let mut x = site.input(0).filter(|_| site.step.input(3).is_none() && !shape.contains(&0))?;
    for (axis, &size) in shape
        .iter()
        .enumerate()
        .filter(|&(axis, _)| [pads[axis], pads[axis + shape.len()]] != [0, 0])
    {
        let (size, [before, after]) = (size as i64, [pads[axis], pads[axis + shape.len()]]);
        let source = |at: i64| match mode.as_str() {
            _ if before.min(after) < 0 => None,
            "edge" => Some(at.clamp(0, size - 1)),
            "wrap" => Some(at.rem_euclid(size)),
            "reflect" if before.max(after) < size => Some(size - 1 - (size - 1 - at.abs()).abs()),
            _ => None,
        };
        x = x.gather(
            axis as i64,
            site.list((-before..size + after).map(source).collect::<Option<Vec<_>>>()?),
        );
    }
    x.give(0)
}

fn pad_with_value(site: &Site) -> Option<()> {
    let (x, mut node) =
        (site.input(0).filter(|_| site.signature.since >= 11)?, site.step.node.clone());
    node.input.resize(node.input.len().max(3), String::new());
    node.input[2] =
        Some(x).filter(|x| node.input[2].is_empty() && x.dtype != DType::String)?.number(0).name();
    site.push(node);
    Some(())
}

fn part_of_shape(site: &Site) -> Option<()> {
    let (start, end) = (site.integer("start")?, site.integer("end"));
    let end = end.or((start != 0).then_some(site.rank(0)?))?;
    site.input(0)?.shape().slice(0, start, end).give(0)
}

/// The axis, start, end and step of each of a Slice's cuts.
fn cuts(site: &Site) -> Option<Vec<[i64; 4]>> {
    let [starts, ends, axes, steps] =
        ["starts", "ends", "axes", "steps"].map(|name| site.integers(name));
    let (starts, ends, axes, steps, rank) = (starts?, ends?, axes?, steps?, site.rank(0)?);
    let cut = |at: usize| {
        let axis = axes.get(at).copied().unwrap_or(at as i64).checked_rem_euclid(rank)?;
        Some([axis, starts[at], *ends.get(at)?, steps.get(at).copied().unwrap_or(1)])
    };
    (0..starts.len()).map(cut).collect()
}

fn slice_by_gather(site: &Site) -> Option<()> {
    let (mut x, shape) = (site.input(0)?, site.fixed_shape(site.step.input(0)?)?);
    for [axis, start, end, step] in cuts(site)? {
        let size = Some(shape[axis as usize] as i64).filter(|&size| size > 0 && step != 0)?;
        let from_end = |limit: i64| if limit < 0 { limit.saturating_add(size) } else { limit };
        let stride = step.unsigned_abs() as usize;
        let indices: Vec<_> = match step {
            1.. => (from_end(start).clamp(0, size)..from_end(end).clamp(0, size))
                .step_by(stride)
                .collect(),
            _ => (from_end(end).clamp(-1, size - 1) + 1..=from_end(start).clamp(0, size - 1))
                .rev()
                .step_by(stride)
                .collect(),
        };
        x = x.gather(axis, site.list(Some(indices).filter(|it| !it.is_empty())?));
    }
    x.give(0)
}

/// Exporters write the largest i64 for "to the end", which wraps in a backend that narrows it.
fn slice_in_32_bits(site: &Site) -> Option<()> {
    const MOST: i64 = 1 << 30;
    let mut input = site.step.node.input.clone();
    for (position, name) in input.iter_mut().enumerate().skip(1) {
        let Some(limits) = site.fixed(position).filter(|it| it.dtype() == DType::I64) else {
            continue;
        };
        let limits = limits.values().map(|limit| limit.to_i128() as i64);
        if limits.clone().any(|limit| !(-MOST..=MOST).contains(&limit)) {
            *name = site.list(limits.map(|limit| limit.clamp(-MOST, MOST))).name();
        }
    }
    (input != site.step.node.input)
        .then(|| site.push(NodeProto { input, ..site.step.node.clone() }))
}

fn split(site: &Site) -> Option<()> {
    let axis = site.integer("axis")?.checked_rem_euclid(site.rank(0)?)?;
    let is_fixed =
        !site.integers("split")?.is_empty() || site.fixed_shape(site.step.input(0)?).is_some();
    let parts = site
        .step
        .outputs()
        .ok()
        .filter(|it| is_fixed && it.len() == site.step.node.output.len())?;
    let mut start = 0;
    parts.iter().enumerate().try_for_each(|(position, part)| {
        let first = std::mem::replace(&mut start, 0);
        start = first + part.shape()[axis as usize] as i64;
        site.input(0)?.slice(axis, first, start).give(position)
    })
}

fn reshape_instead(site: &Site) -> Option<()> {
    site.fixed_shape(site.step.input(0)?).and(site.integers("axes"))?;
    let result = site.step.outputs().ok()?.pop().filter(|it| !it.is_empty())?;
    site.input(0)?.reshape(result.shape().iter().copied()).give(0)
}
