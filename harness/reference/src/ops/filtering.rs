//! Operators whose output has a size that depends on the data.

use std::cmp::Ordering;

use opgauge_onnx::DType;

use super::{Operator, multi, op, text};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, require};
use crate::value::Value;
use crate::{Error, shape};

pub(super) const OPERATORS: &[Operator] =
    &[op("Compress", compress), op("NonZero", non_zero), multi("Unique", unique)];

/// An element can be left open, but a shape cannot.
fn check_decisive(x: &Value, is_open: impl Fn(Num) -> bool) -> Result<()> {
    shape::checked_count(x.shape())?;
    if x.iter().any(is_open) {
        let cause = "the size of its output depends on a value that the spec leaves open";
        return Err(Error::Unsupported(cause.into()));
    }
    Ok(())
}

fn true_offsets(x: &Value) -> Result<Vec<usize>> {
    // Underflow may decide whether a computed element is zero.
    let may_be_zero = |it: Num| {
        it.is_rounded() && it.is_true() && it.value().abs() < it.working().format().min_normal()
    };
    check_decisive(x, |element| element.is_open() || may_be_zero(element))?;
    Ok((0..x.len()).filter(|&offset| x.get(offset).is_true()).collect())
}

/// An input and its axis; with no `axis`, the input flattened.
fn along_axis(call: &Call, x: &Value) -> Result<(Value, usize)> {
    match call.optional_attribute("axis")? {
        Some(axis) => Ok((x.clone(), shape::axis(axis, x.rank())?)),
        None => Ok((x.reshape(&[x.len()])?, 0)),
    }
}

fn compress(call: &Call) -> Result<Value> {
    let ((x, axis), condition) = (along_axis(call, call.input(0)?)?, call.input(1)?);
    condition.dims::<1>()?;
    let (kept, length) = (true_offsets(condition)?, x.shape()[axis]);
    require!(kept.iter().all(|&i| i < length), "the condition selects beyond {length} elements");
    x.take(axis, kept.len(), |i| kept[i])
}

fn non_zero(call: &Call) -> Result<Value> {
    let x = call.input_drawn_to(&[call.number(call.input(0)?.dtype(), 0)])?;
    let (offsets, strides) = (true_offsets(&x)?, shape::strides(x.shape()));
    Value::from_fn(DType::I64, &[x.rank(), offsets.len()], |index| {
        Num::int(offsets[index[1]] / strides[index[0]] % x.shape()[index[0]])
    })
}

fn unique(call: &Call) -> Result<Vec<Value>> {
    let (x, axis) = along_axis(call, call.input(0)?)?;
    // The spec does not say whether one NaN equals another.
    check_decisive(&x, |element| element.is_open() || element.is_nan())?;
    let length = shape::checked_count(&[x.shape()[axis]])?;
    let others = (0..x.rank()).filter(|&other| other != axis);
    let order: Vec<_> = std::iter::once(axis).chain(others).collect();
    let elements: Vec<_> = x.transpose(&order)?.iter().collect();
    let reaches: Vec<_> = match call.reaches()? {
        Some(reaches) => along_axis(call, &reaches[0])?.0.transpose(&order)?.iter().collect(),
        None => Vec::new(),
    };
    let width = elements.len() / length.max(1);
    let compare = |&a: &usize, &b: &usize| {
        let pairs = elements[a * width..][..width].iter().zip(&elements[b * width..]);
        let mut orders = pairs.filter_map(|(&a, &b)| match x.dtype() {
            DType::String => Some(text::bytes(a).cmp(&text::bytes(b))),
            _ => a.order(b),
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let mut positions: Vec<_> = (0..length).collect();
    positions.sort_by(compare);
    let may_meet = |a: usize, b: usize| {
        let pairs = (0..width).map(|at| (reaches[a * width + at], reaches[b * width + at]));
        let mut unequal = pairs.filter(|(a, b)| a.value() != b.value()).peekable();
        unequal.peek().is_some() && unequal.all(|(a, b)| a.may_meet(b))
    };
    let is_same =
        |a: &usize, b: &usize| compare(a, b).is_eq() || (!reaches.is_empty() && may_meet(*a, *b));
    let mut groups: Vec<_> = positions.chunk_by(is_same).collect();
    if !call.attribute::<bool>("sorted")? {
        groups.sort_by_key(|group| group[0]);
    }
    let mut inverse = vec![Num::int(0); length];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&position| inverse[position] = Num::int(number));
    }
    let per_group = |fact: fn(&[usize]) -> usize| {
        Value::from_fn(DType::I64, &[groups.len()], |index| Num::int(fact(groups[index[0]])))
    };
    Ok(vec![
        x.take(axis, groups.len(), |number| groups[number][0])?,
        per_group(|group| group[0])?,
        Value::new(DType::I64, &[length], inverse)?,
        per_group(<[usize]>::len)?,
    ])
}
