//! Elementwise arithmetic, rounding and limits.

use opgauge_onnx::{FloatFormat, Scalar};

use super::{Operator, binary, op, unary};
use crate::arithmetic::{Choice, Math, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Abs", |call| unary(call, |x| fitted(x.abs(), [x, x], |x, _| Some(x.abs())))),
    op("Add", |call| binary(call, |a, b| fitted(a + b, [a, b], i128::checked_add))),
    op("Ceil", |call| unary(call, |x| x.step(f64::ceil))),
    op("Clip", clip),
    op("Div", |call| binary(call, |a, b| fitted(a / b, [a, b], i128::checked_div))),
    op("Floor", |call| unary(call, |x| x.step(f64::floor))),
    op("Max", |call| variadic(call, |terms| extreme(terms, larger))),
    op("Mean", |call| variadic(call, |terms| mean(call.math, terms))),
    op("Min", |call| variadic(call, |terms| extreme(terms, smaller))),
    op("Mod", modulo),
    op("Mul", |call| binary(call, |a, b| fitted(a * b, [a, b], i128::checked_mul))),
    op("Neg", |call| unary(call, |x| fitted(-x, [x, x], |x, _| Some(-x)))),
    op("Pow", |call| binary(call, |x, y| power(call.math, x, y))),
    op("Reciprocal", |call| unary(call, |x| x.flushed_or_not(|x| 1.0 / x))),
    op("Round", |call| unary(call, |x| x.step(f64::round_ties_even))),
    op("Sign", |call| unary(call, sign)),
    op("Sub", |call| binary(call, |a, b| fitted(a - b, [a, b], i128::checked_sub))),
    op("Sum", |call| variadic(call, |terms| Some(Total::of(call.math, terms)?.sums()))),
];

/// The spec does not say what becomes of an integer `result` that its type does not hold, so it may
/// wrap or saturate.
#[inline(always)]
fn fitted(result: Num, [a, b]: [Num; 2], operation: fn(i128, i128) -> Option<i128>) -> Choice {
    let overflowed = result.is_open() && a.bound() + b.bound() == 0.0;
    let dtype = result.working().dtype;
    match overflowed.then(|| dtype.integer_range().zip(operation(a.integer(), b.integer()))) {
        Some(Some((range, exact))) => {
            let saturated = a.constant(exact.clamp(*range.start(), *range.end()));
            a.constant(Scalar::Int(exact).stored_as(dtype)).or([saturated])
        }
        _ => result.into(),
    }
}

/// The spec's `max`. It is silent on NaN, so then either operand is right.
#[inline]
pub(super) fn larger(a: Num, b: Num) -> Choice {
    either_if_nan(a.operand().max(b.operand()), a, b)
}

/// The spec's `min`, as [`larger`].
#[inline]
pub(super) fn smaller(a: Num, b: Num) -> Choice {
    either_if_nan(a.operand().min(b.operand()), a, b)
}

#[inline]
fn either_if_nan(chosen: Num, a: Num, b: Num) -> Choice {
    let chosen = chosen.after(a).after(b);
    if chosen.is_nan() { chosen.or([a.operand(), b.operand()]) } else { chosen.into() }
}

fn extreme(terms: Terms, of_two: fn(Num, Num) -> Choice) -> Option<Choice> {
    let first = Choice::from(terms.next()?);
    Some(terms.fold(first, |best, term| best.then(|best| of_two(best, term))))
}

/// The spec gives NaN no sign, so it may stay or be given any.
fn sign(x: Num) -> Choice {
    if !x.is_float() {
        return x.constant(x.integer().signum()).open_if(x.bound() > 0.0).into();
    }
    x.step(|x| if x == 0.0 { x } else { x.signum() }).or_if(x.is_nan(), [-1.0, 0.0, 1.0])
}

/// An omitted limit is no limit by the spec's function body, and the type's largest value by its
/// text. Before opset 11, that type is f32.
fn clip(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let widest = FloatFormat::F32.max();
    let own = x.dtype().float_format().map_or(f64::INFINITY, FloatFormat::max);
    let stored = if call.version() < 11 { own.min(widest) } else { own };
    let worked_on = call.working(x.dtype()).format().max().min(stored);
    let omitted = |side: f64| {
        let beyond = |x: Num| x.is_nan() || side * x.value() > worked_on;
        let edge = if !x.dtype().is_float() || !x.iter().any(beyond) {
            return None;
        } else if call.reads("an omitted limit is the type's largest value") {
            stored
        } else if worked_on < stored && call.reads("an omitted limit is the hardware's") {
            worked_on
        } else {
            f64::INFINITY
        };
        Some(Num::exact(call.working(x.dtype()), side * edge))
    };
    let limit = |position, name, side| -> Result<Option<Num>> {
        let attribute = call.optional_attribute::<f64>(name)?.filter(|limit| limit.abs() != widest);
        Ok(match (call.optional_input(position), attribute) {
            (Some(input), _) => Some(input.single()?),
            (None, Some(limit)) => Some(call.number(x.dtype(), limit).saturated()),
            (None, None) => omitted(side),
        })
    };
    let (min, max) = (limit(1, "min", -1.0)?, limit(2, "max", 1.0)?);
    unary(call, |x| {
        let raised = min.map_or(x.into(), |min| larger(x, min));
        raised.then(|x| max.map_or(x.into(), |max| smaller(x, max)))
    })
}

type Terms<'a> = &'a mut dyn Iterator<Item = Num>;

/// Combines one or more broadcast inputs.
fn variadic(call: &Call, combine: impl Fn(Terms) -> Option<Choice> + Sync) -> Result<Value> {
    let (first, inputs) = (call.input(0)?, call.inputs_from(0)?);
    let shapes: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
    require!(
        call.version() >= 8 || shapes.iter().all(|&shape| shape == first.shape()),
        "shapes {shapes:?} must be equal in this opset"
    );
    Value::from_fn(first.dtype(), &shape::broadcast(&shapes)?, |index| {
        let mut terms = inputs.iter().map(|input| input.broadcast_at(index));
        combine(&mut terms).expect("there is a first input")
    })
}

/// What a sum may come to once a partial sum has overflowed.
pub(super) const OVERFLOWS: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

struct Total {
    sum: Num,
    count: usize,
    /// The error of rounding every term, or one partial sum, in the terms' own type.
    rounding: f64,
    /// A partial sum overflows if the terms are taken in some order.
    may_overflow: bool,
}

impl Total {
    /// Backends turn these operators into a chain of Adds, so unlike in a reduction, partial sums
    /// may be rounded to the terms' own type.
    fn of(math: &Math, terms: Terms) -> Option<Self> {
        let first = terms.next()?;
        let (mut count, mut magnitudes) = (0usize, 0.0);
        let sum = math.sum(std::iter::once(first).chain(terms).inspect(|term| {
            count += 1;
            magnitudes += if term.value().is_finite() { term.value().abs() } else { 0.0 };
        }));
        let working = first.working();
        let rounding = working.rounding(magnitudes);
        let partials = if working == sum.working() { 0 } else { count.saturating_sub(2) };
        let order_matters = partials > 0 && magnitudes != sum.value().abs();
        let sum = sum.allowing(partials as f64 * rounding).to(working);
        let may_overflow = order_matters && working.overflows(magnitudes);
        Some(Self { sum, count, rounding, may_overflow })
    }

    fn sums(&self) -> Choice {
        self.sum.or_if(self.may_overflow, OVERFLOWS)
    }
}

/// Each term may be divided before it is added.
fn mean(math: &Math, terms: Terms) -> Option<Choice> {
    let total = Total::of(math, terms)?;
    let divided_first = if total.count.is_power_of_two() { 0.0 } else { total.rounding };
    Some(total.sums().then(|sum| sum.allowing(divided_first) / total.count as f64))
}

fn modulo(call: &Call) -> Result<Value> {
    let floored = match call.attribute::<i64>("fmod")? {
        0 => true,
        1 => false,
        other => return Err(invalid!("fmod {other} must be 0 or 1")),
    };
    require!(
        !(floored && call.input(0)?.dtype().is_float() && call.version() < 28),
        "fmod must be 1 for floats in this opset"
    );
    binary(call, |a, b| {
        let (a, b) = (a.operand(), b.operand());
        let truncated = if a.is_float() {
            a.constant(a.value() % b.value())
        } else {
            a.constant(a.integer().checked_rem(b.integer()).unwrap_or(0)).open_if(!b.is_true())
        };
        let remainder = match truncated.value() {
            r if floored && r == 0.0 && a.is_float() => a.constant(r.copysign(b.value())),
            r if floored && r != 0.0 && (r < 0.0) != (b.value() < 0.0) => truncated + b,
            _ => truncated,
        };
        remainder.operand().after(a).after(b).open_if(a.bound() + b.bound() > 0.0)
    })
}

fn power(math: &Math, x: Num, y: Num) -> Choice {
    let whole = y.value().fract() == 0.0;
    if !x.is_float() {
        let real = || math.pow(x.to(y.working().accumulator()), y).to(x.working());
        return if whole { integer_power(x, y) } else { real().into() };
    }
    if !y.is_float() && x.value().is_sign_negative() {
        // An exponent above 2^53 would lose its parity as an f64.
        let magnitude = math.pow(x.abs(), y);
        return (if y.integer() % 2 == 0 { magnitude } else { -magnitude }).into();
    }
    // C's pow gives infinity or zero here, and a root gives NaN.
    math.pow(x, y).or_if(x.value() == f64::NEG_INFINITY && !whole, [f64::NAN])
}

/// A negative power is a fraction. The spec does not say how that becomes an integer, so either
/// neighbour is right.
fn integer_power(x: Num, y: Num) -> Choice {
    let (base, exponent) = (x.integer(), y.integer());
    let sign = if exponent % 2 == 0 { 1 } else { base.signum() };
    let power = match base {
        1 | -1 => Some(sign),
        0 if exponent > 0 => Some(0),
        _ if base != 0 && exponent < 0 => Some(0),
        _ => u32::try_from(exponent).ok().and_then(|exponent| base.checked_pow(exponent)),
    };
    let power = x.constant(power.unwrap_or(0)).open_if(power.is_none());
    power.or_if(exponent < 0, [sign as f64]).open_if(x.bound() + y.bound() > 0.0)
}
