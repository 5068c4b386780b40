//! Normalisation by statistics of the input, or by stored ones.

use opgauge_onnx::DType;

use super::{Operator, multi, op};
use crate::arithmetic::{Num, Working};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;
use crate::{Error, shape};

pub(super) const OPERATORS: &[Operator] = &[
    multi("BatchNormalization", batch),
    op("GroupNormalization", |call| by_groups(call, call.attribute("num_groups")?)),
    op("InstanceNormalization", |call| by_groups(call, channels(call.input(0)?)?)),
    op("LRN", local_response),
    multi("LayerNormalization", layer),
    op("LpNormalization", by_lp_norm),
    op("MeanVarianceNormalization", mean_variance),
    op("RMSNormalization", root_mean_square),
];

fn channels(x: &Value) -> Result<usize> {
    Ok(x.shape()[shape::axis(1, x.rank())?])
}

/// A parameter with one value for each channel, shaped to broadcast against `x`.
fn per_channel(parameter: &Value, x: &Value) -> Result<Value> {
    let count = x.shape().get(1).copied().unwrap_or(1);
    require!(
        parameter.shape() == [count],
        "a parameter of shape {:?} does not suit {count} channels",
        parameter.shape()
    );
    parameter.reshape(&[vec![count], vec![1; x.rank().saturating_sub(2)]].concat())
}

/// The type in which statistics are taken: that which the node names, or else f32 at least.
fn stash(call: &Call) -> Result<Working> {
    match call.optional_attribute::<DType>("stash_type")? {
        Some(dtype) if dtype.is_float() => Ok(call.working(dtype)),
        Some(dtype) => Err(invalid!("statistics cannot be taken in {dtype}")),
        None => Ok(call.working(call.input(0)?.dtype()).accumulator()),
    }
}

/// The mean and the population variance over `axes`, which keep a size of 1.
fn moments(call: &Call, x: &Value, axes: &[usize], working: Working) -> Result<(Value, Value)> {
    let mean = x.reduce(x.dtype(), axes, |group| {
        call.math.mean(group.iter().map(|x| x.to(working))).to(working)
    })?;
    let squares = Value::zip(x.dtype(), [x, &mean], |[x, mean]| (x.to(working) - mean).square())?;
    let variance = squares
        .reduce(x.dtype(), axes, |group| call.math.mean(group.iter().copied()).to(working))?;
    Ok((mean, variance))
}

/// `1 / sqrt(variance + epsilon)`.
fn inverse_deviation(call: &Call, variance: &Value) -> Result<Value> {
    let epsilon: f64 = call.attribute("epsilon")?;
    variance.map(variance.dtype(), |variance| 1.0 / call.math.sqrt(variance + epsilon))
}

/// `(x − mean) × factor`. Backends often fold that to `x × factor − mean × factor`, whose two
/// products are each rounded before they cancel.
fn standardized(x: Num, mean: Num, factor: Num) -> Num {
    let folding = 4.0 * mean.working().unit() * (mean.value() * factor.value()).abs();
    ((x.to(mean.working()) - mean) * factor).allowing(folding)
}

/// The second stage, in the output's type: `x × scale + bias`.
fn scaled(
    call: &Call,
    dtype: DType,
    x: &Value,
    scale: &Value,
    bias: Option<&Value>,
) -> Result<Value> {
    let working = call.working(dtype);
    let y = match bias {
        Some(bias) => Value::zip(dtype, [x, scale, bias], |[x, scale, bias]| {
            x.to(working) * scale.to(working) + bias.to(working)
        })?,
        None => Value::zip(dtype, [x, scale], |[x, scale]| x.to(working) * scale)?,
    };
    require!(y.shape() == x.shape(), "the scale or the bias does not broadcast to {:?}", x.shape());
    Ok(y)
}

fn standardize(x: &Value, mean: &Value, factor: &Value) -> Result<Value> {
    Value::zip(x.dtype(), [x, mean, factor], |[x, mean, factor]| standardized(x, mean, factor))
}

fn trailing_axes(call: &Call, x: &Value) -> Result<Vec<usize>> {
    Ok((shape::axis(call.attribute("axis")?, x.rank())?..x.rank()).collect())
}

fn layer(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let (mean, variance) = moments(call, x, &trailing_axes(call, x)?, stash(call)?)?;
    let factor = inverse_deviation(call, &variance)?;
    let y = scaled(
        call,
        x.dtype(),
        &standardize(x, &mean, &factor)?,
        call.input(1)?,
        call.optional_input(2),
    )?;
    let stashed = call.attribute("stash_type")?;
    Ok(vec![y, mean.map(stashed, |mean| mean)?, factor.map(stashed, |factor| factor)?])
}

fn root_mean_square(call: &Call) -> Result<Value> {
    let (x, scale, working) = (call.input(0)?, call.input(1)?, stash(call)?);
    let mean_square =
        |group: &[Num]| call.math.mean(group.iter().map(|x| x.to(working).square())).to(working);
    let factor =
        inverse_deviation(call, &x.reduce(x.dtype(), &trailing_axes(call, x)?, mean_square)?)?;
    let normalized = Value::zip(x.dtype(), [x, &factor], |[x, factor]| x.to(working) * factor)?;
    scaled(call, scale.dtype(), &normalized, scale, None)
}

fn by_groups(call: &Call, groups: usize) -> Result<Value> {
    let x = call.input(0)?;
    if call.version() == 18 {
        return Err(Error::Unsupported("its withdrawn version 18 is not covered".into()));
    }
    let count = channels(x)?;
    require!(count.is_multiple_of(groups), "{groups} groups do not divide {count} channels");
    let group_size = x.shape()[1..].iter().product::<usize>() / groups.max(1);
    let grouped = x.reshape(&[x.shape()[0], groups, group_size])?;
    let (mean, variance) = moments(call, &grouped, &[2], stash(call)?)?;
    let normalized =
        standardize(&grouped, &mean, &inverse_deviation(call, &variance)?)?.reshape(x.shape())?;
    scaled(
        call,
        x.dtype(),
        &normalized,
        &per_channel(call.input(1)?, x)?,
        Some(&per_channel(call.input(2)?, x)?),
    )
}

fn batch(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    require!(x.rank() > 0, "a scalar has no batch");
    let spatial = call.optional_attribute("spatial")?.unwrap_or(true);
    let parameter = |position| {
        let given = call.input(position)?;
        require!(
            spatial || given.shape() == &x.shape()[1..],
            "a parameter must have the shape of one sample"
        );
        if spatial { per_channel(given, x) } else { Ok(given.clone()) }
    };
    let normalize = |mean: &Value, variance: &Value| {
        let normalized = standardize(x, mean, &inverse_deviation(call, variance)?)?;
        scaled(call, x.dtype(), &normalized, &parameter(1)?, Some(&parameter(2)?))
    };
    match call.optional_attribute("training_mode")? {
        Some(true) => {}
        None if call.output_count() > 1 => {
            return Err(Error::Unsupported(
                "before opset 14 the spec does not define its training outputs".into(),
            ));
        }
        _ => {
            let stored = |position| {
                parameter(position)?.map(x.dtype(), |value| value.to(call.working(x.dtype())))
            };
            return Ok(vec![normalize(&stored(3)?, &stored(4)?)?]);
        }
    }
    let axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != 1).collect();
    let (mean, variance) = moments(call, x, &axes, stash(call)?)?;
    let momentum: f64 = call.attribute("momentum")?;
    let running = |position, current: &Value| {
        let old = call.input(position)?;
        let blend = |[old, current]: [Num; 2]| {
            old * momentum + current.to(old.working()) * (1.0 - old.constant(momentum))
        };
        Value::zip(old.dtype(), [old, &current.reshape(old.shape())?], blend)
    };
    Ok(vec![normalize(&mean, &variance)?, running(3, &mean)?, running(4, &variance)?])
}

fn mean_variance(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let mut axes = shape::axis_set(&call.required_integers("axes")?, x.rank())?;
    if axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let epsilon = call.optional_attribute("epsilon")?.unwrap_or(1e-9);
    let (mean, mut variance) = moments(call, x, &axes, stash(call)?)?;
    if call.version() < 29 {
        // These versions are defined as E[x²] − E[x]² in the input's type, with its cancellation.
        let working = call.working(x.dtype());
        let raw = x.reduce(x.dtype(), &axes, |group| {
            call.math.mean(group.iter().map(|x| x.square())).to(working)
        })?;
        variance = Value::zip(x.dtype(), [&variance, &raw, &mean], |[variance, raw, mean]| {
            let cancelled = raw - mean.to(working).square();
            variance.allowing(cancelled.bound()).after(cancelled)
        })?;
    }
    let factor = variance.map(x.dtype(), |variance| 1.0 / (call.math.sqrt(variance) + epsilon))?;
    let mean = if call.version() < 29 { mean.settled(call.math.model) } else { mean };
    standardize(x, &mean, &factor)
}

fn by_lp_norm(call: &Call) -> Result<Value> {
    let (x, p) = (call.input(0)?, call.attribute::<i64>("p")?);
    require!(p == 1 || p == 2, "`p` must be 1 or 2");
    let axis = shape::axis(call.attribute("axis")?, x.rank())?;
    x.map_lines(x.dtype(), axis, x.shape()[axis], |line| {
        if line.iter().all(|x| !x.is_true()) {
            return line.to_vec();
        }
        let norm = match p {
            1 => call.math.sum(line.iter().map(|x| x.abs())),
            _ => call.math.sqrt(call.math.dot(line.iter().map(|&x| (x, x)))),
        };
        line.iter().map(|&x| x / norm.to(x.working())).collect()
    })
}

fn local_response(call: &Call) -> Result<Value> {
    let (x, size) = (call.input(0)?, call.attribute::<usize>("size")?);
    require!(size > 0, "`size` must be positive");
    let [alpha, beta, bias] =
        [call.attribute::<f64>("alpha")?, call.attribute("beta")?, call.attribute("bias")?];
    x.map_lines(x.dtype(), 1, channels(x)?, |line| {
        let normalize = |(channel, &x): (usize, &Num)| {
            let region = &line
                [channel.saturating_sub((size - 1) / 2)..line.len().min(channel + size / 2 + 1)];
            let squares = call.math.dot(region.iter().map(|&x| (x, x)));
            let base = (bias + squares * alpha / size as f64).to(x.working());
            x / call.math.pow(base, x.constant(beta))
        };
        line.iter().enumerate().map(normalize).collect()
    })
}
