//! Writing elements by index.

use opgauge_onnx::DType;

use super::arithmetic::OVERFLOWS;
use super::gather::{Addresses, by_element, by_tuple};
use super::reduction::{extreme, product};
use super::{Operator, op};
use crate::arithmetic::{Choice, Math, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Scatter", |call| write(call, by_element(call)?)),
    op("ScatterElements", |call| write(call, by_element(call)?)),
    op("ScatterND", |call| write(call, by_tuple(call)?)),
    op("TensorScatter", tensor_scatter),
];

/// Combines an element with the updates that address it, which follow it in the slice.
type Reduction = fn(&Math, &[Num]) -> Choice;

fn reduction(call: &Call, dtype: DType) -> Result<Reduction> {
    let name = call.optional_attribute::<String>("reduction")?;
    let largest: Reduction = |_, group| extreme(group, Num::max);
    let smallest: Reduction = |_, group| extreme(group, Num::min);
    Ok(match (name.as_deref().unwrap_or("none"), dtype) {
        // Any of several updates may be the last to be written.
        ("none", _) => |_, group| Choice::among(group[1..].iter().rev().copied()),
        ("add", DType::Bool) => largest,
        ("mul", DType::Bool) => smallest,
        ("add", _) => total,
        ("mul", _) => |_, group| product(group).into(),
        ("max", _) if call.version() >= 18 => largest,
        ("min", _) if call.version() >= 18 => smallest,
        ("mean", _) if call.version() >= 29 && dtype != DType::Bool => mean,
        (other, _) => return Err(invalid!("{dtype} has no reduction `{other}` in this opset")),
    })
}

/// The spec adds each update into the output, so a narrow type may round at every one.
fn total(math: &Math, group: &[Num]) -> Choice {
    let (sum, working) = (math.sum(group.iter().copied()), group[0].working());
    if sum.working() == working || group.len() <= 2 {
        return sum.into();
    }
    let magnitudes: f64 = group.iter().map(|term| term.value().abs()).sum();
    sum.allowing((group.len() - 2) as f64 * working.rounding(magnitudes))
        .or_if(magnitudes.is_finite() && working.overflows(magnitudes), OVERFLOWS)
}

/// Integers round down, and their sum need not fit their type.
fn mean(math: &Math, group: &[Num]) -> Choice {
    if group[0].is_float() {
        return total(math, group).then(|sum| sum / sum.constant(group.len()));
    }
    let sum: i128 = group.iter().map(|term| term.integer()).sum();
    let in_doubt = group.iter().any(|term| term.bound() > 0.0);
    group[0].constant(sum.div_euclid(group.len() as i128)).open_if(in_doubt).into()
}

fn write(call: &Call, addresses: Addresses) -> Result<Value> {
    let (data, updates) = (call.input(0)?, call.input(2)?);
    require!(
        updates.shape() == addresses.shape,
        "updates must have shape {:?}, not {:?}",
        addresses.shape,
        updates.shape()
    );
    let reduce = reduction(call, data.dtype())?;
    let Some(targets) = addresses.offsets().collect::<Option<Vec<_>>>() else {
        return data.map(data.dtype(), |element| element.open_if(true));
    };
    let mut writes: Vec<_> = targets.into_iter().zip(0..).collect();
    writes.sort_unstable();
    shape::checked_count(data.shape())?;
    let written = writes.chunk_by(|a, b| a.0 == b.0).map(|same_target| {
        let target = same_target[0].0;
        let updates = same_target.iter().map(|&(_, update)| updates.get(update));
        let group: Vec<_> = std::iter::once(data.get(target)).chain(updates).collect();
        (target, reduce(call.math, &group))
    });
    data.clone().replacing(&written.collect::<Vec<_>>())
}

fn tensor_scatter(call: &Call) -> Result<Value> {
    let (cache, update) = (call.input(0)?, call.input(1)?);
    let axis = shape::axis(call.attribute("axis")?, cache.rank())?;
    require!(axis != 0, "the sequence axis must not be the batch axis");
    require!(
        update.rank() == cache.rank()
            && shape::without(update.shape(), &[axis]) == shape::without(cache.shape(), &[axis])
            && update.shape()[axis] <= cache.shape()[axis],
        "an update of shape {:?} does not fit a cache of shape {:?}",
        update.shape(),
        cache.shape()
    );
    let (capacity, length) = (cache.shape()[axis] as i128, update.shape()[axis] as i128);
    let starts = call.optional_input(2);
    require!(
        starts.is_none_or(|starts| starts.shape() == &cache.shape()[..1]),
        "`write_indices` must hold one index for each of {} samples",
        cache.shape()[0]
    );
    match call.attribute::<String>("mode")?.as_str() {
        "circular" => {}
        "linear" => {
            for start in starts.iter().flat_map(|starts| starts.iter()).map(Num::integer) {
                require!(
                    (0..=capacity - length).contains(&start),
                    "{length} entries from index {start} do not fit a cache of {capacity}"
                );
            }
        }
        other => return Err(invalid!("mode `{other}` must be linear or circular")),
    }
    let stride = shape::strides(update.shape())[axis];
    Value::from_fn(cache.dtype(), cache.shape(), |index| {
        let start = starts.map_or(0, |starts| starts.get(index[0]).integer());
        let entry = (index[axis] as i128 - start).rem_euclid(capacity);
        if entry >= length {
            return cache.at(index);
        }
        let line = shape::offset(update.shape(), index) - index[axis] * stride;
        update.get(line + entry as usize * stride)
    })
}
