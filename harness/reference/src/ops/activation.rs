//! Activation functions, gated or not, and Dropout as inference sees it.

use std::cmp::Ordering;
use std::f64::consts::{FRAC_2_PI, SQRT_2};

use opgauge_onnx::{DType, FloatFormat};

use super::arithmetic::{larger, smaller};
use super::{Operator, binary, multi, op, unary};
use crate::arithmetic::{Choice, Math, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;
use crate::{Error, Function, shape};

pub(super) const OPERATORS: &[Operator] = &[
    op("Celu", celu),
    multi("Dropout", dropout),
    op("Elu", elu),
    op("GeGLU", geglu),
    op("Gelu", |call| unary(call, gelu(call)?)),
    op("HardSigmoid", hard_sigmoid).within(0.0, 1.0),
    op("HardSwish", |call| unary(call, hard_swish)),
    op("LeakyRelu", leaky_relu),
    op("Mish", |call| unary(call, |x| mish(call.math, x))),
    op("PRelu", prelu),
    op("Relu", |call| unary(call, |x| larger(x, x.constant(0)))),
    op("Selu", selu),
    op("Shrink", shrink),
    op("Softsign", |call| unary(call, softsign)).within(-1.0, 1.0),
    op("SwiGLU", |call| gated(call, swish(call)?)),
    op("Swish", |call| unary(call, swish(call)?)),
    op("ThresholdedRelu", thresholded_relu),
];

/// `x` itself unless it is negative.
pub(super) fn rectified(x: Num, negative: impl Fn(Num) -> Num) -> Num {
    let x = x.operand();
    if x.value() < 0.0 { negative(x) } else { x }
}

fn leaky_relu(call: &Call) -> Result<Value> {
    let alpha: f64 = call.attribute("alpha")?;
    unary(call, |x| rectified(x, |x| alpha * x))
}

fn prelu(call: &Call) -> Result<Value> {
    let (x, slope) = (call.input(0)?.shape(), call.input(1)?.shape());
    require!(shape::broadcast(&[x, slope])? == x, "slope {slope:?} does not broadcast to {x:?}");
    binary(call, |x, slope| rectified(x, |x| slope * x))
}

fn thresholded_relu(call: &Call) -> Result<Value> {
    let alpha: f64 = call.attribute("alpha")?;
    unary(call, |x| x.compare(x.constant(alpha), Ordering::is_gt).select(x, x.constant(0)))
}

/// On integers the spec does not say whether a fractional bias is truncated before or after use.
fn shrink(call: &Call) -> Result<Value> {
    let (lambd, bias): (f64, f64) = (call.attribute("lambd")?, call.attribute("bias")?);
    let fractional = !call.input(0)?.dtype().is_float() && bias.fract() != 0.0;
    let truncates_last = fractional && call.reads("the result is truncated, and not the bias");
    unary(call, |x| {
        let real = |number| {
            if x.is_float() { x.constant(number) } else { call.number(DType::F64, number) }
        };
        let (lambd, bias) =
            (real(lambd), if truncates_last { real(bias) } else { x.constant(bias) });
        let [lowered, raised] = [x - bias, x + bias].map(|y| y.to(x.working()));
        let otherwise = x.compare(lambd, Ordering::is_gt).select(lowered, x.constant(0));
        x.compare(-lambd, Ordering::is_lt).select(raised, otherwise)
    })
}

/// `exp(x) - 1`, with the true value of the stable form and room for the spec's, which cancels.
pub(super) fn exp_less_one(math: &Math, x: Num) -> Num {
    let x = x.saturated();
    let exponential = math.exp(x);
    let scaled = 2.0 * x.working().rounding(exponential.value());
    math.apply(Function::Expm1, x).allowing(exponential.bound() + scaled)
}

fn elu(call: &Call) -> Result<Value> {
    let alpha: f64 = call.attribute("alpha")?;
    unary(call, |x| rectified(x, |x| alpha * exp_less_one(call.math, x)))
}

/// In the form of the spec's function body, which agrees with its text only for a positive alpha.
fn celu(call: &Call) -> Result<Value> {
    let alpha: f64 = call.attribute("alpha")?;
    let by_text = alpha < 0.0 && call.reads("the text holds, and not the function body");
    unary(call, |x| {
        let curve = |x: Num| exp_less_one(call.math, x);
        let y = match by_text {
            true => rectified(x, |x| alpha * curve((x / alpha).saturated())),
            false => alpha * rectified((x / alpha).saturated(), curve),
        };
        let y = y.open_if(alpha == 0.0);
        // The text passes a large value through, where the body's quotient overflows.
        let overflowed = y.value() == f64::INFINITY && alpha > 0.0;
        if overflowed { y.or([x]) } else { y.or_if(x.is_nan(), [0.0]) }
    })
}

fn selu(call: &Call) -> Result<Value> {
    let (alpha, gamma): (f64, f64) = (call.attribute("alpha")?, call.attribute("gamma")?);
    unary(call, |x| gamma * rectified(x, |x| alpha * exp_less_one(call.math, x)))
}

/// A constant of a formula that the spec's function body holds as an f32, even for f64 data.
fn coefficient(like: Num, value: f64) -> Num {
    like.constant(value).allowing((FloatFormat::F32.round(value) - value).abs())
}

/// `max(0, min(1, alpha * x + beta))`, which may also be computed as `(x + beta / alpha) * alpha`.
pub(super) fn ramp(x: Num, alpha: Num, beta: f64) -> Choice {
    let line = ((alpha * x).saturated() + beta).saturated();
    let line = line.allowing(3.0 * x.working().rounding(line.value().abs()));
    smaller(line, x.constant(1)).then(|y| larger(y, x.constant(0)))
}

fn hard_sigmoid(call: &Call) -> Result<Value> {
    let (alpha, beta): (f64, f64) = (call.attribute("alpha")?, call.attribute("beta")?);
    unary(call, |x| {
        // Clipping first and scaling last rounds the upper limit too.
        let rounded =
            |y: Num| y.allowing(if y.value() == 1.0 { 2.0 * x.working().unit() } else { 0.0 });
        ramp(x, x.constant(alpha), beta).then(rounded)
    })
}

/// `x * gate`. Where that is infinity times zero, the formula gives NaN and its limit is zero. A
/// gate that is a rounding away from zero leaves the infinity.
pub(super) fn self_gated(x: Num, gate: Num) -> Choice {
    if x.is_nan() {
        return x.into();
    }
    if x.value().is_finite() || gate.is_true() || x.operand().is_open() {
        return (x * gate).into();
    }
    let leaked = if gate.bound() > 0.0 { x.value() } else { 0.0 };
    // A backend may also clamp `x` first, which leaves the gate's error times a modest number.
    let limit = x.constant(-0.0).allowing((128.0 * gate.bound()).min(1e-3));
    x.constant(f64::NAN).or([limit, x.constant(0), x.constant(leaked)])
}

/// It is as usual to divide last, as in `x * clip(x + 3, 0, 6) / 6`, which rounds even where the
/// gate is 1, and overflows sooner.
fn hard_swish(x: Num) -> Choice {
    let (gate, working) = (ramp(x, coefficient(x, 1.0 / 6.0), 0.5).or_open(), x.working());
    self_gated(x, gate).then(|y| {
        let divided_last = if y.is_true() { 3.0 * working.rounding(y.value().abs()) } else { 0.0 };
        y.allowing(divided_last).or_if(working.overflows(6.0 * y.value()), [f64::INFINITY])
    })
}

fn mish(math: &Math, x: Num) -> Choice {
    self_gated(x, math.apply(Function::Tanh, math.apply(Function::Softplus, x)))
}

/// At an infinity the formula gives NaN, and its limit is ±1.
pub(super) fn softsign(x: Num) -> Choice {
    (x / (1.0 + x.abs())).or_if(x.value().is_infinite(), [x.value().signum()])
}

fn swish(call: &Call) -> Result<impl Fn(Num) -> Choice + Sync> {
    let (alpha, math): (f64, _) = (call.attribute("alpha")?, call.math);
    Ok(move |x: Num| self_gated(x, math.apply(Function::Sigmoid, (alpha * x).saturated())))
}

fn gelu(call: &Call) -> Result<impl Fn(Num) -> Choice + Sync> {
    let curve: fn(&Math, Num) -> Num = match call.attribute::<String>("approximate")?.as_str() {
        "none" => |math, x| math.apply(Function::Erf, x / SQRT_2),
        "tanh" => tanh_curve,
        other => return Err(invalid!("approximate `{other}` must be none or tanh")),
    };
    let math = call.math;
    Ok(move |x: Num| {
        // Halving last is as usual as halving first, and overflows in the top binade.
        let doubled_overflows = x.working().overflows(2.0 * x.value());
        let y = self_gated(0.5 * x, 1.0 + curve(math, x));
        y.then(|y| y.or_if(doubled_overflows, [f64::INFINITY]))
    })
}

fn tanh_curve(math: &Math, x: Num) -> Num {
    // The curve is ±1 in every type from here on, whether or not the cube overflows.
    const FLAT: f64 = 16.0;
    let x = x.min(x.constant(FLAT)).max(x.constant(-FLAT));
    let cubic = x + coefficient(x, 0.044715) * (x * x * x);
    math.apply(Function::Tanh, math.sqrt(coefficient(x, FRAC_2_PI)) * cubic)
}

fn gated(call: &Call, activation: impl Fn(Num) -> Choice + Sync) -> Result<Value> {
    let (a, b) = (call.input(0)?.shape(), call.input(1)?.shape());
    require!(a == b, "shapes {a:?} and {b:?} must be equal");
    binary(call, |a, b| activation(a).then(|gate| gate * b))
}

/// The spec has the 16-bit types computed in f32.
fn geglu(call: &Call) -> Result<Value> {
    let (gelu, narrow) = (gelu(call)?, call.input(0)?.dtype().bits() == 16);
    gated(call, |a| gelu(if narrow { a.widened() } else { a }))
}

fn dropout(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let given = |position| call.optional_input(position).map(Value::single).transpose();
    if given(2)?.is_some_and(Num::is_true) && given(1)?.is_none_or(Num::is_true) {
        return Err(Error::Unsupported("random masks are not covered".into()));
    }
    let mut outputs = vec![x.clone()];
    if call.output_count() > 1 {
        let dtype = if call.version() < 10 { x.dtype() } else { DType::Bool };
        // Only from opset 12 does the spec say what the mask holds in inference.
        let kept = call.number(dtype, 1).open_if(call.version() < 12);
        outputs.push(x.map(dtype, |_| kept)?);
    }
    Ok(outputs)
}
