//! Linear quantisation: per tensor, per axis, in blocks, and with a range found at run time.

use opgauge_onnx::DType;

use super::cast::Rounder;
use super::{Operator, multi, op};
use crate::arithmetic::{Num, Working};
use crate::call::Call;
use crate::error::{Result, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("DequantizeLinear", dequantize),
    multi("DynamicQuantizeLinear", dynamic_quantize),
    op("QuantizeLinear", quantize),
];

/// Which scale and zero point an element takes.
enum Granularity {
    Tensor,
    Axis(usize),
    Blocks { axis: usize, size: usize },
}

/// The scale and zero point inputs, checked against the data.
struct Parameters<'a> {
    scale: &'a Value,
    zero_point: Option<&'a Value>,
    granularity: Granularity,
}

impl<'a> Parameters<'a> {
    fn of(call: &'a Call) -> Result<Self> {
        let (x, scale, zero_point) = (call.input(0)?, call.input(1)?, call.optional_input(2));
        // Exporters write a scalar as [1] too.
        let is_scalar = |value: &Value| value.len() == 1 && value.rank() <= 1;
        if let Some(zero_point) = zero_point {
            require!(
                zero_point.shape() == scale.shape() || (is_scalar(zero_point) && is_scalar(scale)),
                "the zero point's shape {:?} is not the scale's {:?}",
                zero_point.shape(),
                scale.shape()
            );
        }
        if is_scalar(scale) {
            return Ok(Self { scale, zero_point, granularity: Granularity::Tensor });
        }
        require!(call.version() >= 13, "the scale must be a scalar in this opset");
        let axis = shape::axis(call.attribute("axis")?, x.rank())?;
        let (granularity, needed) = match call.optional_attribute("block_size")?.unwrap_or(0) {
            0 => (Granularity::Axis(axis), vec![x.shape()[axis]]),
            size => {
                let mut blocks = x.shape().to_vec();
                blocks[axis] = blocks[axis].div_ceil(size);
                (Granularity::Blocks { axis, size }, blocks)
            }
        };
        require!(scale.shape() == needed, "the scale is {:?}, not {needed:?}", scale.shape());
        Ok(Self { scale, zero_point, granularity })
    }

    /// The scale and zero point of the element at `index`.
    fn at(&self, index: &[usize]) -> (Num, Num) {
        let offset = match self.granularity {
            Granularity::Tensor => 0,
            Granularity::Axis(axis) => index[axis],
            Granularity::Blocks { axis, size } => {
                let position = |a: usize| if a == axis { index[a] / size } else { index[a] };
                let dims = self.scale.shape().iter().enumerate();
                dims.fold(0, |offset, (a, dim)| offset * dim + position(a))
            }
        };
        (self.scale.get(offset), self.zero_point.map_or(Num::int(0), |points| points.get(offset)))
    }
}

/// An attribute that names a type, with 0 for none.
fn named_type(call: &Call, name: &str) -> Result<Option<DType>> {
    let code = call.optional_attribute::<i64>(name)?.filter(|&code| code != 0);
    Ok(code.map(DType::from_code).transpose()?)
}

fn is_arithmetic(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() >= 16
}

fn quantize(call: &Call) -> Result<Value> {
    let (x, parameters) = (call.input(0)?, Parameters::of(call)?);
    let implied = parameters.zero_point.map(Value::dtype);
    let dtype = named_type(call, "output_dtype")?.or(implied).unwrap_or(DType::U8);
    require!(implied.is_none_or(|implied| implied == dtype), "the zero point must be {dtype}");
    require!(dtype.is_integer() || !is_arithmetic(dtype), "it cannot quantise to {dtype}");
    let precision = named_type(call, "precision")?.unwrap_or(parameters.scale.dtype());
    let division = call.working(if is_arithmetic(precision) { precision } else { DType::F32 });
    let quantizer = Quantizer::new(call, dtype)?;
    Value::from_fn(dtype, x.shape(), |index| {
        let (x, (scale, zero_point)) = (x.at(index), parameters.at(index));
        let quotient = x.to(division) / scale.to(division);
        // An inexact node before this one may run fused with it, as an integer kernel. And an
        // integer scale may or may not mean integer division.
        let truncates = precision.is_integer() && quotient.value().fract() != 0.0;
        quantizer.code(quotient, zero_point, x.is_rounded() || truncates)
    })
}

/// Turns values that are already divided by their scale into codes of one type.
pub(super) struct Quantizer {
    /// For the float types.
    rounder: Option<Rounder>,
    output: Working,
    /// The backend is assumed to work in a narrower type than f32, and need not.
    is_narrowed: bool,
}

impl Quantizer {
    pub fn new(call: &Call, dtype: DType) -> Result<Self> {
        let rounder = dtype.float_format().map(|format| Rounder::new(call, format)).transpose()?;
        let is_narrowed = call.working(DType::F32).dtype != DType::F32;
        Ok(Self { rounder, output: call.working(dtype), is_narrowed })
    }

    /// A `loose` code may be one step off, as it is when an integer kernel requantises.
    pub fn code(&self, quotient: Num, zero_point: Num, loose: bool) -> Num {
        let (unsaturated, format) = (quotient.value(), self.output.format());
        let quotient = quotient.saturated();
        let (y, step) = match &self.rounder {
            None => (integer_code(quotient, zero_point, self.output), 1.0),
            Some(rounder) => {
                let code =
                    |q| rounder.round(quotient.working().format().round(q) + zero_point.value());
                // Some formats turn an infinity into NaN, and a large number into their largest.
                let [wide, narrow] = [unsaturated, quotient.value()].map(|q| rounder.round(q));
                let depends_on_overflow = self.is_narrowed && wide.is_nan() != narrow.is_nan();
                let y = quotient.step(code).to(self.output).open_if(depends_on_overflow);
                (y.open_if(quotient.is_nan() && !format.has_nan()), format.ulp(y.value()))
            }
        };
        if loose { y.allowing((step - y.bound()).max(0.0)) } else { y }
    }
}

/// `saturate(round(quotient) + zero_point)`, which is open for NaN.
fn integer_code(quotient: Num, zero_point: Num, output: Working) -> Num {
    let range = output.dtype.integer_range().unwrap_or(0..=0);
    let (low, high) = (*range.start() as f64, *range.end() as f64);
    let format = quotient.working().format();
    let code = |q| (format.round(q).round_ties_even() + zero_point.value()).clamp(low, high);
    quotient.step(code).to(output).allowing(zero_point.bound())
}

fn dequantize(call: &Call) -> Result<Value> {
    let (x, parameters) = (call.input(0)?, Parameters::of(call)?);
    let dtype = named_type(call, "output_dtype")?.unwrap_or(parameters.scale.dtype());
    require!(is_arithmetic(dtype), "it cannot dequantise to {dtype}");
    let product = call.working(dtype);
    let difference = if x.dtype().is_float() { product } else { call.working(DType::I64) };
    let y = Value::from_fn(dtype, x.shape(), |index| {
        let (scale, zero_point) = parameters.at(index);
        let (x, scale) = (x.at(index), scale.to(product));
        let y = (x.to(difference) - zero_point.to(difference)).to(product) * scale;
        if !zero_point.is_true() {
            return y;
        }
        // Engines fold the zero point into a bias, and that form cancels.
        let folded = x.to(product) * scale - zero_point.to(product) * scale;
        y.allowing(if folded.is_open() { 0.0 } else { (folded.bound() - y.bound()).max(0.0) })
    })?;
    Ok(y.in_steps_of(x))
}

fn dynamic_quantize(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let (zero, output) = (call.number(x.dtype(), 0), call.working(DType::U8));
    let (low, high) = (x.iter().fold(zero, Num::min), x.iter().fold(zero, Num::max));
    let range = (high - low).open_if(!(high.value() - low.value()).is_finite());
    let unrounded = if range.is_true() { range / 255.0 } else { zero.constant(1) };
    // The scale is an output, so the codes are computed from it as it is stored.
    let scale = unrounded.step(|scale| zero.working().format().round(scale)).after(unrounded);
    let zero_point = integer_code(-low / scale, Num::int(0), output);
    let y = x.map(DType::U8, |x| {
        let y = integer_code(x / scale, zero_point, output);
        if x.is_rounded() { y.allowing((1.0 - y.bound()).max(0.0)) } else { y }
    })?;
    Ok(vec![
        y,
        Value::new(x.dtype(), &[], vec![scale])?,
        Value::new(DType::U8, &[], vec![zero_point])?,
    ])
}
