//! Pools, over sliding windows and over whole images, and MaxUnpool.

use std::cmp::Ordering;

use opgauge_onnx::DType;

use super::reduction::{extreme, starting_values};
use super::window::{Offsets, Window, spatial_shape};
use super::{Operator, multi, op};
use crate::arithmetic::{Choice, Math, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("AveragePool", average_pool),
    op("GlobalAveragePool", |call| {
        global(call, no_sum(call)?, |xs| average(call.math, xs, xs.len()))
    }),
    op("GlobalLpPool", |call| global(call, no_sum(call)?, norm(call)?)),
    op("GlobalMaxPool", |call| global(call, no_maximum(call)?, |xs| extreme(xs, Num::max))),
    op("LpPool", lp_pool),
    multi("MaxPool", max_pool),
    op("MaxUnpool", max_unpool),
];

/// The input under a sliding window.
struct Pool<'a> {
    x: &'a Value,
    window: Window,
    sources: Offsets,
    area: usize,
}

impl<'a> Pool<'a> {
    fn new(call: &'a Call) -> Result<Self> {
        let (x, kernel) = (call.input(0)?, call.attribute::<Vec<usize>>("kernel_shape")?);
        let image = spatial_shape(x)?;
        let window = Window::pooling(call, image, &kernel)?;
        Ok(Self { x, sources: window.sources()?, window, area: image.iter().product() })
    }

    /// One element for each window, from its plane, its stop and the pixels under it. A window that
    /// holds padding alone gives `of_nothing`.
    fn map<E: Into<Choice>>(
        &self,
        dtype: DType,
        of_nothing: Choice,
        element: impl Fn(usize, usize, &[Num]) -> E + Sync,
    ) -> Result<Value> {
        let (leading, stops) = (&self.x.shape()[..2], self.sources.len());
        let planes = self.x.reshape(&[leading[0] * leading[1], self.area])?;
        let y = Value::from_fn(dtype, &[planes.shape()[0], stops], |index| {
            let pixels = self.sources[index[1]].iter().flatten();
            match &pixels.map(|&offset| planes.at(&[index[0], offset])).collect::<Vec<_>>()[..] {
                [] => of_nothing.clone(),
                xs => element(index[0], index[1], xs).into(),
            }
        })?;
        y.reshape(&[leading, &self.window.stops_shape()].concat())
    }
}

/// The mean or the norm of no pixels, to which the spec gives no value: zero, or 0 / 0.
fn no_sum(call: &Call) -> Result<Choice> {
    Ok(call.number(call.input(0)?.dtype(), 0).or_if(true, [f64::NAN]))
}

/// Their maximum: zero, or the value that the search starts from.
fn no_maximum(call: &Call) -> Result<Choice> {
    let zero = call.number(call.input(0)?.dtype(), 0);
    Ok(zero.or(starting_values(zero.working(), Num::max)))
}

fn global<E: Into<Choice>>(
    call: &Call,
    of_nothing: Choice,
    pool: impl Fn(&[Num]) -> E + Sync,
) -> Result<Value> {
    let x = call.input(0)?;
    require!(x.rank() >= 2, "shape {:?} has no channel axis", x.shape());
    let axes: Vec<_> = (2..x.rank()).collect();
    x.reduce(
        x.dtype(),
        &axes,
        |xs| if xs.is_empty() { of_nothing.clone() } else { pool(xs).into() },
    )
}

/// `xs` is not empty.
fn average(math: &Math, xs: &[Num], divisor: usize) -> Num {
    let sum = math.sum(xs.iter().copied());
    let mean = sum / sum.constant(divisor);
    if divisor.is_power_of_two() {
        return mean;
    }
    // As a convolution, each term is multiplied by a reciprocal that is held in the tensor's type.
    let magnitude = xs.iter().map(|x| x.value().abs() / divisor as f64).sum::<f64>();
    let terms = (xs.len() as f64).sqrt() + 1.0;
    mean.allowing(
        terms * sum.working().unit() * magnitude + xs[0].working().unit() * mean.value().abs(),
    )
}

fn average_pool(call: &Call) -> Result<Value> {
    let pool = Pool::new(call)?;
    if !call.attribute::<bool>("count_include_pad")? {
        return pool
            .map(pool.x.dtype(), no_sum(call)?, |_, _, xs| average(call.math, xs, xs.len()));
    }
    let padded_taps = |stop: Vec<usize>| -> usize {
        let inside = pool.window.sweeps.iter().zip(stop).map(|(sweep, stop)| {
            (0..sweep.kernel)
                .filter(|&tap| sweep.padded_position(stop, tap) < sweep.padded_length())
                .count()
        });
        inside.product()
    };
    let divisors: Vec<_> = shape::indices(&pool.window.stops_shape()).map(padded_taps).collect();
    // The spec does not say whether the taps that `ceil_mode` puts past the padding count.
    let taps: usize = pool.window.kernel_shape().iter().product();
    let all_count = divisors.iter().any(|&divisor| divisor < taps)
        && call.reads("the taps past the padding count");
    pool.map(pool.x.dtype(), no_sum(call)?, |_, stop, xs| {
        average(call.math, xs, if all_count { taps } else { divisors[stop] })
    })
}

/// The Lp norm of some values, of which there is at least one.
fn norm<'a>(call: &'a Call) -> Result<impl Fn(&[Num]) -> Choice + Sync + 'a> {
    let (p, math) = (call.attribute::<usize>("p")?, call.math);
    require!(p > 0, "`p` must be above zero");
    Ok(move |xs: &[Num]| {
        if p == 1 {
            return math.sum(xs.iter().map(|x| x.abs())).into();
        }
        let power = |x: &Num| math.pow(x.widened().abs(), Num::int(p));
        let sum = math.sum(xs.iter().map(power));
        let root = math.pow(sum, sum.constant(1.0 / p as f64));
        // The powers and their sum may be held in the tensor's type.
        let stored = xs[0].working();
        root.allowing(2.0 * stored.unit() * root.value())
            .or_if(stored.overflows(sum.value()), [f64::INFINITY])
    })
}

fn lp_pool(call: &Call) -> Result<Value> {
    let (pool, norm) = (Pool::new(call)?, norm(call)?);
    pool.map(pool.x.dtype(), no_sum(call)?, |_, _, xs| norm(xs))
}

fn max_pool(call: &Call) -> Result<Vec<Value>> {
    let pool = Pool::new(call)?;
    let y = pool.map(pool.x.dtype(), no_maximum(call)?, |_, _, xs| extreme(xs, Num::max))?;
    if call.output_count() < 2 {
        return Ok(vec![y]);
    }
    let column_major: bool = call.attribute("storage_order")?;
    // The spec does not say whether column-major order takes in the batch and the channels.
    let whole = column_major
        && pool.x.len() > pool.area
        && call.reads("column-major order takes in every axis");
    let image = pool.window.image_shape();
    let reversed = |shape: &[usize], offset: usize| {
        let index = shape::unravel(shape, offset);
        index.iter().zip(shape).rev().fold(0, |offset, (i, dim)| offset * dim + i)
    };
    let index = |plane: usize, offset: usize| match column_major {
        true if whole => reversed(pool.x.shape(), plane * pool.area + offset),
        true => plane * pool.area + reversed(&image, offset),
        false => plane * pool.area + offset,
    };
    let undefined = Num::int(0).open_if(true);
    let indices = pool.map(DType::I64, undefined.into(), |plane, stop, xs| {
        // The spec picks none among equals. A scan that finds nothing above its start has no index.
        let largest = extreme(xs, Num::max).first();
        let ties = |x: &Num| x.order(largest).is_none_or(Ordering::is_eq) || x.is_near(largest);
        let winners = pool.sources[stop].iter().flatten().zip(xs).filter(|(_, x)| ties(x));
        let winners = winners.map(|(&offset, _)| Num::int(index(plane, offset)));
        let found_none =
            largest.is_nan() && xs.iter().all(|x| x.is_nan() || x.value() == f64::NEG_INFINITY);
        Choice::among(winners.chain(found_none.then_some(undefined)))
    })?;
    Ok(vec![y, indices])
}

fn max_unpool(call: &Call) -> Result<Value> {
    let (x, indices) = (call.input(0)?, call.input(1)?);
    require!(indices.shape() == x.shape(), "the indices must have shape {:?}", x.shape());
    let kernel: Vec<usize> = call.attribute("kernel_shape")?;
    let window = Window::transposed(call, spatial_shape(x)?, &kernel)?;
    let implied = [&x.shape()[..2], &window.image_shape()].concat();
    let Some(stated) = call.optional_input(2) else { return scatter(call, x, indices, &implied) };
    let stated = shape::sizes(&stated.integers(), "`output_shape`")?;
    require!(stated.len() == x.rank(), "`output_shape` must have {} values", x.rank());

    // The spec's indices count through the stated shape. Its own test counts them through the
    // implied one, and then pads that.
    let fits =
        implied != stated && implied.iter().zip(&stated).all(|(inner, outer)| inner <= outer);
    let inner = fits.then(|| scatter(call, x, indices, &implied).ok()).flatten();
    let Some(inner) = inner.filter(|_| !call.reads("the indices count through `output_shape`"))
    else {
        return scatter(call, x, indices, &stated);
    };
    Value::from_fn(x.dtype(), &stated, |index| {
        match index.iter().zip(&implied).all(|(i, dim)| i < dim) {
            true => inner.choice(shape::offset(&implied, index)),
            false => call.number(x.dtype(), 0).into(),
        }
    })
}

/// Zeros, with each of `x` at its row-major offset. Of several at one offset, any may be the last.
fn scatter(call: &Call, x: &Value, offsets: &Value, shape: &[usize]) -> Result<Value> {
    let mut slots: Vec<Vec<Num>> = vec![Vec::new(); shape::checked_count(shape)?];
    for (x, offset) in x.iter().zip(offsets.integers()) {
        let slot = usize::try_from(offset).ok().and_then(|offset| slots.get_mut(offset));
        slot.ok_or_else(|| invalid!("index {offset} is outside shape {shape:?}"))?.push(x);
    }
    let (zero, unsure) = (call.number(x.dtype(), 0), offsets.iter().any(|i| i.bound() > 0.0));
    Value::from_offsets(x.dtype(), shape, |offset| {
        let written = &slots[offset];
        written.last().unwrap_or(&zero).or(written.iter().copied()).open_if(unsure)
    })
}
