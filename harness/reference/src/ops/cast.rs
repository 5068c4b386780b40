//! Conversions between element types, by value and by bit pattern.

use opgauge_onnx::{DType, FloatFormat, Scalar, Tensor, power_of_two};

use super::{Operator, op, text};
use crate::arithmetic::{Num, Working};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("BitCast", bit_cast),
    op("Cast", |call| cast(call, call.attribute("to")?)),
    op("CastLike", |call| cast(call, call.input(1)?.dtype())),
];

fn cast(call: &Call, to: DType) -> Result<Value> {
    let input = &match call.input(0)? {
        input if input.dtype() == to => input.clone(),
        input if to == DType::String => text::spelt(call, input)?,
        input if input.dtype() == DType::String => text::parsed(call, input, to)?,
        input if to == DType::Bool => call.input_drawn_to(&[call.number(input.dtype(), 0)])?,
        input => input.clone(),
    };
    if input.dtype() == to {
        return Ok(input.clone());
    }
    let working = call.working(to);
    match to.float_format() {
        Some(format) if to == DType::F8E8M0 => {
            let (mode, saturate) = (RoundMode::of(call)?, saturates(call)?);
            input.map(to, |x| to_exponent(x, format, mode, saturate).to(working))
        }
        Some(format) => {
            let rounder = Rounder::new(call, format)?;
            input.map(to, |x| to_float(x, working, &rounder))
        }
        None if to == DType::Bool => input.map(to, to_bool),
        // The pages on the 4- and 2-bit types round to nearest instead.
        None if to.bits() < 8 && input.dtype().is_float() && call.reads("it rounds to nearest") => {
            input.map(to, |x| x.step(f64::round_ties_even).to(working))
        }
        None => input.map(to, |x| to_integer(x, working)),
    }
}

fn saturates(call: &Call) -> Result<bool> {
    Ok(call.optional_attribute("saturate")?.unwrap_or(true))
}

/// Rounding to a float format, with the spec's rules for what lies beyond its range.
pub(super) struct Rounder {
    format: &'static FloatFormat,
    /// The largest magnitude that a finite value keeps.
    finite_limit: f64,
    /// The magnitude that an infinity is given before it is rounded.
    infinite_limit: f64,
}

impl Rounder {
    pub fn new(call: &Call, format: &'static FloatFormat) -> Result<Self> {
        let narrow = format.precision() < FloatFormat::BF16.precision();
        let saturating = narrow && (saturates(call)? || !format.has_nan());
        let finite_limit = if saturating { format.max() } else { f64::INFINITY };
        // Until opset 24, these two turn an infinity into NaN even when they saturate.
        let unsigned_zero = [FloatFormat::F8E4M3FNUZ, FloatFormat::F8E5M2FNUZ].contains(format);
        let infinite_limit =
            if unsigned_zero && call.version() < 24 { f64::INFINITY } else { finite_limit };
        Ok(Self { format, finite_limit, infinite_limit })
    }

    pub fn round(&self, x: f64) -> f64 {
        let limit = if x.is_infinite() { self.infinite_limit } else { self.finite_limit };
        self.format.round(x.clamp(-limit, limit))
    }
}

/// An exact value is rounded exactly. One with a rounding behind it keeps its true value and is
/// charged another, since a backend may keep extra precision between nodes.
fn to_float(x: Num, working: Working, rounder: &Rounder) -> Num {
    let (x, format) = (x.operand(), rounder.format);
    let inside = format.has_infinity() && rounder.finite_limit == f64::INFINITY
        || x.value().abs() + x.bound() <= format.max();
    if (x.is_rounded() || x.bound() > 0.0) && inside {
        return x.to(working);
    }
    let y = match x.scalar() {
        Scalar::Int(n) if x.value().abs() <= format.max() => format.round_integer(n),
        _ => rounder.round(x.value()),
    };
    // The spec does not forbid passing through f32, which rounds twice just beside a tie.
    let twice = rounder.round(FloatFormat::F32.round(x.value()));
    let differs = format.precision() < FloatFormat::F32.precision() && twice != y && y.is_finite();
    let result = Num::new(working, y).allowing(if differs { (twice - y).abs() } else { 0.0 });
    // What only the working type cannot hold overflows as any other result does.
    let result = if working.overflows(y.abs()) { result } else { result.operand() };
    result.open_if(x.is_open() || (x.is_nan() && !format.has_nan()))
}

#[derive(Clone, Copy, PartialEq)]
enum RoundMode {
    Up,
    Down,
    Nearest,
}

impl RoundMode {
    fn of(call: &Call) -> Result<Self> {
        match call.optional_attribute::<String>("round_mode")?.as_deref() {
            None | Some("up") => Ok(Self::Up),
            Some("down") => Ok(Self::Down),
            Some("nearest") => Ok(Self::Nearest),
            Some(other) => Err(invalid!("round_mode `{other}` must be up, down or nearest")),
        }
    }
}

/// Rounds to a power of two. The spec leaves negative values open, and without saturation it says
/// what lies out of range only for `nearest`.
fn to_exponent(x: Num, format: &FloatFormat, mode: RoundMode, saturate: bool) -> Num {
    let range = format.min_positive()..=format.max();
    let round = |x: f64| {
        if x.is_nan() || !(saturate || range.contains(&x)) {
            return f64::NAN;
        }
        let x = x.clamp(*range.start(), *range.end());
        let below = FloatFormat::F64.ulp(x) * power_of_two(52);
        match mode {
            RoundMode::Up if x > below => 2.0 * below,
            RoundMode::Nearest if x >= 1.5 * below => 2.0 * below,
            _ => below,
        }
    };
    let untabulated = !saturate && mode != RoundMode::Nearest && !range.contains(&x.value());
    let open = !x.is_nan() && (x.value().is_sign_negative() || untabulated);
    x.to(Working::plain(DType::F64)).step(round).open_if(open)
}

fn to_bool(x: Num) -> Num {
    let is_zero = x.compare(x.constant(0), std::cmp::Ordering::is_eq);
    is_zero.select(Num::bool(false), Num::bool(true))
}

/// Reals are truncated, and integers wrap.
fn to_integer(x: Num, working: Working) -> Num {
    if x.is_float() || x.bound() > 0.0 {
        return x.to(working);
    }
    Num::new(working, x.scalar().stored_as(working.dtype))
}

fn bit_cast(call: &Call) -> Result<Value> {
    let (x, to) = (call.input(0)?, call.attribute::<DType>("to")?);
    let from = x.dtype();
    require!(from.bits() == to.bits(), "{from} and {to} differ in width");
    let stored = x.as_stored();
    let bits = |i| stored.map_or_else(|| x.get(i).scalar().to_bits(from), |tensor| tensor.bits(i));
    let y = call.stored(Tensor::from_bits(to, x.shape().to_vec(), (0..x.len()).map(bits))?);
    // No one pattern stands for an inexact value or a computed NaN, and a bool has only two.
    let open = |i| {
        let element = x.get(i);
        let unknown = element.is_rounded() || element.bound() > 0.0 || element.is_nan();
        (stored.is_none() && unknown) || (to == DType::Bool && bits(i) > 1)
    };
    if !(0..x.len()).any(open) {
        return Ok(y);
    }
    Value::new(to, x.shape(), y.iter().enumerate().map(|(i, y)| y.open_if(open(i))).collect())
}
