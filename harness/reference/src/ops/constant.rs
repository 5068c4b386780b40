//! Tensors made from attributes, shapes and a few numbers.

use opgauge_onnx::{DType, FloatFormat, Tensor};

use super::{Operator, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;
use crate::{Error, shape};

pub(super) const OPERATORS: &[Operator] = &[
    op("Constant", constant),
    op("ConstantOfShape", constant_of_shape),
    op("EyeLike", eye_like),
    op("OneHot", one_hot),
    op("Range", range),
    op("Shape", shape_of),
    op("Size", |call| Value::new(DType::I64, &[], vec![Num::int(call.input(0)?.len())])),
];

fn constant(call: &Call) -> Result<Value> {
    let string =
        call.raw_attribute("value_string").map(|it| Tensor::from_strings(vec![], [it.s()]));
    let strings = call.raw_attribute("value_strings").map(|it| &it.strings);
    let forms = [
        string.transpose()?,
        strings.map(|texts| Tensor::from_strings(vec![texts.len()], texts)).transpose()?,
        call.optional_attribute("value")?,
        call.optional_attribute("sparse_value")?,
        call.optional_attribute("value_int")?.map(|n: i64| Tensor::scalar(DType::I64, n)),
        call.optional_attribute("value_float")?.map(|x: f64| Tensor::scalar(DType::F32, x)),
        call.optional_attribute("value_ints")?.map(|ns: Vec<i64>| Tensor::vector(DType::I64, ns)),
        call.optional_attribute("value_floats")?.map(|xs: Vec<f64>| Tensor::vector(DType::F32, xs)),
    ];
    let given: Vec<_> = forms.into_iter().flatten().collect();
    let [tensor] = <[Tensor; 1]>::try_from(given)
        .map_err(|given| invalid!("it must have one value attribute, not {}", given.len()))?;
    Ok(call.stored(tensor))
}

fn constant_of_shape(call: &Call) -> Result<Value> {
    let shape = shape::sizes(&call.input(0)?.integers(), "shape")?;
    let value = call.optional_attribute("value")?;
    let value = call.stored(value.unwrap_or_else(|| Tensor::scalar(DType::F32, 0)));
    let element = value.single()?;
    Value::from_fn(value.dtype(), &shape, |_| element)
}

fn eye_like(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let dtype = call.optional_attribute("dtype")?.unwrap_or(x.dtype());
    let k: i64 = call.attribute("k")?;
    Value::from_fn(dtype, &x.dims::<2>()?, |index| {
        call.number(dtype, index[1] as i64 - index[0] as i64 == k)
    })
}

fn one_hot(call: &Call) -> Result<Value> {
    let (indices, depth, values) = (call.input(0)?, call.input(1)?.single()?, call.input(2)?);
    require!(values.len() == 2, "`values` must hold 2 elements, not {}", values.len());
    let classes = usize::try_from(depth.integer())
        .map_err(|_| invalid!("depth {} is not a size", depth.scalar()))?;
    let axis = shape::axis(call.attribute("axis")?, indices.rank() + 1)?;
    let mut shape = indices.shape().to_vec();
    shape.insert(axis, 1);
    let indices = indices.reshape(&shape)?;
    shape[axis] = classes;
    let counts_back = call.version() >= 11;
    Value::from_fn(values.dtype(), &shape, |index| {
        let given = indices.broadcast_at(index).to(call.working(DType::I64));
        let wraps = counts_back && given.integer() < 0;
        let class = given.integer() + if wraps { classes as i128 } else { 0 };
        values.get((class == index[axis] as i128).into()).open_if(given.bound() > 0.0)
    })
}

fn range(call: &Call) -> Result<Value> {
    let dtype = call.input(0)?.dtype();
    let operand = |position| call.input(position)?.single();
    let (start, limit, delta) = (operand(0)?, operand(1)?, operand(2)?);
    require!(delta.is_true(), "`delta` must not be zero");
    if !dtype.is_float() {
        let (start, span, delta) =
            (start.integer(), limit.integer() - start.integer(), delta.integer());
        let count = (span * delta.signum()).max(0).unsigned_abs().div_ceil(delta.unsigned_abs());
        return Value::from_fn(dtype, &[count.try_into().unwrap_or(usize::MAX)], |index| {
            call.number(dtype, start + index[0] as i128 * delta)
        });
    }
    let count = real_range_length(dtype, start.value(), limit.value(), delta.value())?;
    let stashed = call.optional_attribute("stash_type")?.filter(|_| dtype.bits() < 32);
    let working = call.working(stashed.filter(|stash: &DType| stash.is_float()).unwrap_or(dtype));
    let (start, delta) = (start.to(working), delta.to(working));
    // The spec gives both forms: a product, and a loop that adds `delta` again and again.
    let mut added = start;
    Value::try_from_fn(dtype, &[count], |index| {
        let element = start + delta * delta.constant(index[0]);
        let drift = (added.bound() - element.bound()).max(0.0);
        added = added + delta;
        Ok(element.allowing(drift))
    })
}

fn real_range_length(dtype: DType, start: f64, limit: f64, delta: f64) -> Result<usize> {
    let steps = (limit - start) / delta;
    require!(steps.is_finite(), "the range from {start} to {limit} by {delta} has no length");
    let round = |x| if dtype == DType::F64 { x } else { FloatFormat::F32.round(x) };
    let [exact, rounded] =
        [steps, round(round(limit - start) / delta)].map(|steps| steps.ceil().max(0.0) as usize);
    shape::checked_count(&[exact])?;
    if exact != rounded {
        return Err(Error::Unsupported(format!(
            "its length is {exact} or {rounded}, depending on how the division is rounded"
        )));
    }
    Ok(exact)
}

fn shape_of(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let rank = x.rank() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = clamped(call.optional_attribute("start")?.unwrap_or(0));
    let end = clamped(call.optional_attribute("end")?.unwrap_or(rank)).max(start);
    Value::from_fn(DType::I64, &[end - start], |index| Num::int(x.shape()[start + index[0]]))
}
