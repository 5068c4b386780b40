//! Softmax and its relatives, which before opset 13 flatten their input at the axis.

use super::{Operator, op};
use crate::arithmetic::{Choice, Math, Num};
use crate::call::Call;
use crate::error::Result;
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Hardmax", |call| by_rows(call, hardmax)),
    op("LogSoftmax", |call| by_rows(call, |row| log_softmax(call.math, row))),
    op("Softmax", |call| by_rows(call, |row| softmax(call.math, row))).within(0.0, 1.0),
];

fn by_rows<E: Into<Choice>>(call: &Call, row: impl Fn(&[Num]) -> Vec<E> + Sync) -> Result<Value> {
    let x = call.input(0)?;
    let axis = shape::axis(call.attribute("axis")?, x.rank())?;
    if call.version() >= 13 {
        return x.map_lines(x.dtype(), axis, x.shape()[axis], row);
    }
    let (outer, inner) = x.shape().split_at(axis);
    let flat = [outer.iter().product(), inner.iter().product()];
    x.reshape(&flat)?.map_lines(x.dtype(), 1, flat[1], row)?.reshape(x.shape())
}

/// The row less its maximum, so that no exponential overflows. A row that holds NaN or +∞, or only
/// −∞, gives NaN.
fn shifted(row: &[Num]) -> Vec<Num> {
    let Some(max) = row.iter().copied().reduce(Num::max) else { return Vec::new() };
    row.iter().map(|x| x.saturated() - max).collect()
}

pub(super) fn softmax(math: &Math, row: &[Num]) -> Vec<Num> {
    let exponentials: Vec<_> = shifted(row).into_iter().map(|x| math.exp(x)).collect();
    let total = math.sum(exponentials.iter().copied());
    exponentials.iter().map(|&e| e / total.to(e.working())).collect()
}

pub(super) fn log_softmax(math: &Math, row: &[Num]) -> Vec<Num> {
    let shifted = shifted(row);
    let total = math.sum(shifted.iter().map(|&x| math.exp(x)));
    let log_total = shifted.first().map_or(total, |x| math.log(total.to(x.working())));
    shifted.iter().map(|&x| x - log_total).collect()
}

/// One at the first maximum. The spec does not order NaN, so with one, any element may be that.
fn hardmax(row: &[Num]) -> Vec<Choice> {
    let first =
        (0..row.len()).reduce(|best, i| if row[i].value() > row[best].value() { i } else { best });
    let Some(first) = first else { return Vec::new() };
    let unordered = row.iter().any(|x| x.is_nan());
    let rivals = |i: usize| i != first && row[i].is_near(row[first]);
    let contested = (0..row.len()).any(rivals);
    let in_doubt = |i: usize| unordered || rivals(i) || (contested && i == first);
    (0..row.len()).map(|i| row[i].constant(i == first).or_if(in_doubt(i), [0.0, 1.0])).collect()
}
