//! The Reduce operators.

use opgauge_onnx::{DType, FloatFormat, Scalar, power_of_two};

use super::{Operator, op};
use crate::arithmetic::{Choice, Math, Num, Working};
use crate::call::Call;
use crate::error::Result;
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("ReduceL1", |call| reduce(call, ZERO, |math, xs| math.sum(xs.iter().map(|x| x.abs())))),
    op("ReduceL2", |call| reduce(call, ZERO, euclidean_norm)),
    op("ReduceLogSum", |call| reduce(call, LOG_OF_ZERO, log_sum)),
    op("ReduceLogSumExp", |call| reduce(call, LOG_OF_ZERO, log_sum_exp)),
    op("ReduceMax", |call| reduce(call, LOWEST, |_, xs| extreme(xs, Num::max))),
    op("ReduceMean", |call| reduce(call, UNDEFINED, mean)),
    op("ReduceMin", |call| reduce(call, HIGHEST, |_, xs| extreme(xs, Num::min))),
    op("ReduceProd", |call| reduce(call, ONE, |_, xs| product(xs))),
    op("ReduceSum", |call| reduce(call, ZERO, |math, xs| math.sum(xs.iter().copied()))),
    op("ReduceSumSquare", |call| reduce(call, ZERO, sum_of_squares)),
];

/// What a group with no elements reduces to in a type, if the spec says.
type OfNothing = fn(DType) -> Option<Scalar>;

const ZERO: OfNothing = |_| Some(0.into());
const ONE: OfNothing = |_| Some(1.into());
const UNDEFINED: OfNothing = |_| None;
const LOG_OF_ZERO: OfNothing = |dtype| dtype.is_float().then(|| f64::NEG_INFINITY.into());
const LOWEST: OfNothing =
    |dtype| Some(dtype.integer_range().map_or(f64::NEG_INFINITY.into(), |r| (*r.start()).into()));
const HIGHEST: OfNothing =
    |dtype| Some(dtype.integer_range().map_or(f64::INFINITY.into(), |r| (*r.end()).into()));

/// `group` is never given an empty slice.
fn reduce<E: Into<Choice>>(
    call: &Call,
    of_nothing: OfNothing,
    group: fn(&Math, &[Num]) -> E,
) -> Result<Value> {
    let x = call.input(0)?;
    let mut axes = shape::axis_set(&call.integers("axes")?.unwrap_or_default(), x.rank())?;
    if axes.is_empty() && !call.optional_attribute("noop_with_empty_axes")?.unwrap_or(false) {
        axes.extend(0..x.rank());
    }
    let empty = match of_nothing(x.dtype()) {
        Some(identity) => call.number(x.dtype(), identity),
        None => call.number(x.dtype(), 0).open_if(true),
    };
    let math = call.math;
    let reduced = x.reduce(x.dtype(), &axes, |xs| {
        if xs.is_empty() { Choice::from(empty) } else { group(math, xs).into() }
    })?;
    if call.attribute("keepdims")? {
        return Ok(reduced);
    }
    reduced.reshape(&shape::without(x.shape(), &axes))
}

/// The spec does not order NaN. A comparison with one may keep either side, so a scan that meets one
/// can end with any element, or with the value that it started from. `xs` is not empty.
pub(super) fn extreme(xs: &[Num], choose: fn(Num, Num) -> Num) -> Choice {
    let operands = || xs.iter().map(|x| x.saturated().operand());
    let chosen = operands().fold(xs[0].saturated(), choose);
    if xs.len() == 1 || !chosen.is_nan() {
        return chosen.into();
    }
    chosen.or(operands().chain(starting_values(chosen.working(), choose)))
}

/// What a search for an extreme may start from: an infinity, or the end of the type's range.
pub(super) fn starting_values(working: Working, choose: fn(Num, Num) -> Num) -> Vec<Num> {
    let losing = |low, high| {
        let (low, high) = (Num::new(working, low), Num::new(working, high));
        if choose(low, high).value() == high.value() { low } else { high }
    };
    if let Some(range) = working.dtype.integer_range() {
        return vec![losing(Scalar::Int(*range.start()), Scalar::Int(*range.end()))];
    }
    let ends = [f64::INFINITY, working.format().max(), FloatFormat::F32.max()];
    ends.into_iter().map(|end| losing((-end).into(), end.into())).collect()
}

/// `xs` is not empty.
pub(super) fn product(xs: &[Num]) -> Num {
    running_products(xs).last().unwrap_or(xs[0])
}

/// The product of each prefix. One is open if some order of its factors would leave the range of
/// the type on the way, and so lose what the other factors bring back.
pub(super) fn running_products(xs: &[Num]) -> impl Iterator<Item = Num> {
    let (mut total, mut growing, mut shrinking, mut has_zero) = (None, 1.0, 1.0, false);
    xs.iter().enumerate().map(move |(i, &x)| {
        let next = total.map_or(x, |total: Num| total * x);
        total = Some(next);
        match x.value().abs() {
            0.0 => has_zero = true,
            size if size < 1.0 => shrinking *= size,
            size if size.is_finite() => growing *= size,
            _ => {}
        }
        let working = x.working();
        let overflows = (shrinking < 1.0 || has_zero) && working.overflows(growing);
        let underflows = (growing > 1.0 || next.value().is_infinite())
            && !has_zero
            && shrinking < working.format().min_normal();
        next.open_if(x.is_float() && i >= 2 && !next.is_nan() && (overflows || underflows))
    })
}

/// The spec's function body squares in the input's type, so a narrow one may round each square.
fn sum_of_squares(math: &Math, xs: &[Num]) -> Num {
    math.sum(xs.iter().map(|x| x.square()))
}

fn euclidean_norm(math: &Math, xs: &[Num]) -> Num {
    let squares = sum_of_squares(math, xs);
    if squares.is_float() {
        return math.sqrt(squares.to(xs[0].working()));
    }
    // The function body takes an integer's root in f32 and truncates it, which is exact at first.
    let root = squares.constant(squares.integer().max(0).isqrt());
    let coarse = squares.value() > power_of_two(22);
    let slack = if coarse { (root.value() * power_of_two(-22)).ceil() } else { 0.0 };
    root.allowing(slack).open_if(squares.bound() > 0.0)
}

/// Integers truncate. Below zero the spec would as well allow rounding down.
fn mean(math: &Math, xs: &[Num]) -> Num {
    if xs[0].is_float() {
        return math.mean(xs.iter().copied());
    }
    let (sum, count) = (math.sum(xs.iter().copied()), xs.len() as i128);
    let mean = sum.constant(sum.integer() / count).open_if(sum.bound() > 0.0);
    mean.allowing(if sum.integer() % count < 0 { 1.0 } else { 0.0 })
}

/// The logarithms of integers may be taken in f32.
fn real(x: Num) -> Num {
    if x.is_float() { x } else { x.to(Working::plain(DType::F32)) }
}

fn log_sum(math: &Math, xs: &[Num]) -> Num {
    math.log(real(math.sum(xs.iter().copied()).to(xs[0].working())))
}

/// Shifted by the maximum, so that no exponential overflows.
fn log_sum_exp(math: &Math, xs: &[Num]) -> Num {
    let terms = || xs.iter().map(|&x| real(x).saturated());
    let max = terms().fold(real(xs[0]).saturated(), Num::max);
    if !max.value().is_finite() {
        return max;
    }
    let total = math.sum(terms().map(|x| math.exp(x - max)));
    let result = max + math.log(total.to(max.working()));
    // Where nothing overflows a backend need not shift, and its logarithm is then of the whole.
    result.allowing(4.0 * max.working().rounding(result.value().abs()))
}
