//! Cutting tensors apart and joining them.

use super::{Operator, multi, op};
use crate::call::Call;
use crate::error::{Result, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] =
    &[op("Concat", concat), op("Slice", slice), multi("Split", split)];

fn concat(call: &Call) -> Result<Value> {
    let axis = shape::axis(call.attribute("axis")?, call.input(0)?.rank())?;
    join(&call.inputs_from(0)?, axis)
}

/// Concatenates along `axis`, which the first of `parts` has.
pub(super) fn join(parts: &[&Value], axis: usize) -> Result<Value> {
    let first = parts[0];
    let across = shape::without(first.shape(), &[axis]);
    for part in parts {
        require!(
            part.dtype() == first.dtype()
                && part.rank() == first.rank()
                && shape::without(part.shape(), &[axis]) == across,
            "{} {:?} and {} {:?} cannot be joined along axis {axis}",
            first.dtype(),
            first.shape(),
            part.dtype(),
            part.shape()
        );
    }
    let mut shape = first.shape().to_vec();
    shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    let count = shape::checked_count(&shape)?;
    let blocks = if count == 0 { 0 } else { shape[..axis].iter().product() };
    let mut elements = Vec::with_capacity(count);
    for block in 0..blocks {
        for part in parts {
            let run = part.len() / blocks;
            elements.extend((block * run..(block + 1) * run).map(|offset| part.get(offset)));
        }
    }
    Value::new(first.dtype(), &shape, elements)
}

fn split(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let axis = shape::axis(call.attribute("axis")?, x.rank())?;
    let (length, count) = (x.shape()[axis], call.output_count());
    require!(count > 0, "it must have an output");
    let declared: Option<usize> = call.optional_attribute("num_outputs")?;
    require!(declared.is_none_or(|n| n == count), "num_outputs must be {count}, as it has outputs");
    let sizes = match call.integers("split")?.filter(|given| !given.is_empty()) {
        Some(given) => {
            require!(declared.is_none(), "it cannot have both `split` and `num_outputs`");
            shape::sizes(&given, "split")?
        }
        None if declared.is_some() => {
            let chunk = length.div_ceil(count);
            (0..count).map(|part| chunk.min(length.saturating_sub(part * chunk))).collect()
        }
        None => vec![length / count; count],
    };
    let total = sizes.iter().fold(0, |total: usize, &size| total.saturating_add(size));
    require!(
        sizes.len() == count && total == length,
        "sizes {sizes:?} do not split {length} elements into {count} outputs"
    );
    parts(x, axis, sizes)
}

/// Cuts along `axis` into parts of these sizes, which add up to its length.
pub(super) fn parts(x: &Value, axis: usize, sizes: Vec<usize>) -> Result<Vec<Value>> {
    let mut end = 0;
    let part = |size| {
        let start = end;
        end += size;
        x.take(axis, size, |i| start + i)
    };
    sizes.into_iter().map(part).collect()
}

fn slice(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let (starts, ends) = (call.required_integers("starts")?, call.required_integers("ends")?);
    let axes = call.integers("axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.integers("steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    require!(
        [&ends, &axes, &steps].iter().all(|list| list.len() == starts.len()),
        "starts, ends, axes and steps must have one length"
    );
    let mut shape = x.shape().to_vec();
    let mut walks = vec![(0, 1); x.rank()];
    for (i, axis) in shape::unrepeated_axes(&axes, x.rank())?.into_iter().enumerate() {
        let (size, step) = (shape[axis] as i64, steps[i]);
        require!(step != 0, "a step must not be zero");
        let [start, end] = [starts[i], ends[i]].map(|n| if n < 0 { n + size } else { n });
        let (start, span) = if step > 0 {
            let start = start.clamp(0, size);
            (start, end.clamp(0, size) - start)
        } else {
            let start = start.max(0).min(size - 1);
            (start, start - end.clamp(-1, size - 1))
        };
        shape[axis] = (span.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        walks[axis] = (start, step);
    }
    x.pick(&shape, |index| {
        let sources = index.iter().zip(&walks).map(|(&i, (start, step))| start + i as i64 * step);
        x.shape().iter().zip(sources).fold(0, |offset, (size, i)| offset * size + i as usize)
    })
}
