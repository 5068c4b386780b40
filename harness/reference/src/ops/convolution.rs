//! Convolutions: plain, transposed, quantised and deformable; and Col2Im, which folds patches back.

use opgauge_onnx::DType;

use super::interpolation::{Edge, Filter, Sampler};
use super::quantization::Quantizer;
use super::window::{Offsets, Window, spatial_shape};
use super::{Operator, op};
use crate::arithmetic::{Matrix, Num};
use crate::call::Call;
use crate::error::{Result, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Col2Im", col2im),
    op("Conv", |call| convolve(call, call.input(0)?, call.input(1)?, call.optional_input(2))),
    op("ConvInteger", |call| convolve_centred(call, [0, 2], [1, 3], None)),
    op("ConvTranspose", conv_transpose),
    op("DeformConv", deform_conv),
    op("QLinearConv", qlinear_conv),
];

/// Weights of shape [filters, channels of a group, kernel...], checked against their input.
struct Filters<'a> {
    weights: &'a Value,
    bias: Option<&'a Value>,
    groups: usize,
}

impl<'a> Filters<'a> {
    fn new(call: &Call, x: &Value, weights: &'a Value, bias: Option<&'a Value>) -> Result<Self> {
        let (groups, w): (usize, _) = (call.attribute("group")?, weights.shape());
        require!(
            x.rank() >= 3
                && w.len() == x.rank()
                && groups > 0
                && groups.checked_mul(w[1]) == Some(x.shape()[1])
                && w[0] % groups == 0,
            "weights {w:?} do not suit input {:?} in {groups} groups",
            x.shape()
        );
        let stated = call.optional_attribute::<Vec<usize>>("kernel_shape")?;
        require!(
            stated.is_none_or(|stated| stated == w[2..]),
            "`kernel_shape` disagrees with weights {w:?}"
        );
        require!(bias.is_none_or(|b| b.shape() == [w[0]]), "the bias must have {} values", w[0]);
        Ok(Self { weights, bias, groups })
    }

    fn kernel(&self) -> &[usize] {
        &self.weights.shape()[2..]
    }

    /// Each group is a product of its filters with the patches, whose elements `patch` gives by
    /// plane of the input, tap and place. The bias is one more term of that sum, since a backend
    /// may start from it. The elements are left in the accumulator's type.
    fn apply(
        &self,
        call: &Call,
        batch: usize,
        places: &[usize],
        patch: impl Fn(usize, usize, usize) -> Num + Sync,
    ) -> Result<Value> {
        let Self { weights, bias, groups } = *self;
        let (filters, group_channels) = (weights.shape()[0], weights.shape()[1]);
        let shape = [&[batch, filters], places].concat();
        let count = shape::checked_count(&shape)?;
        let taps: usize = self.kernel().iter().product();
        let (group_filters, products) = (filters / groups, group_channels * taps);
        let terms = products + usize::from(bias.is_some());
        let one = call.number(weights.dtype(), 1);

        let mut elements = Vec::with_capacity(count);
        for block in (0..batch.saturating_mul(groups)).take(count) {
            let weight = |row: usize, k: usize| {
                let filter = block % groups * group_filters + row;
                bias.filter(|_| k == products)
                    .map_or_else(|| weights.get(filter * products + k), |bias| bias.get(filter))
            };
            let operand = |k: usize, place: usize| match k == products {
                true => one,
                false => patch(block * group_channels + k / taps, k % taps, place),
            };
            elements.extend(call.math.matrix_product(
                Matrix { rows: group_filters, columns: terms, at: &weight },
                Matrix { rows: terms, columns: places.iter().product(), at: &operand },
            ));
        }
        Value::new(weights.dtype(), &shape, elements)
    }

    /// As [`Self::apply`], on the pixels of `x` at `offsets`.
    fn gather(&self, call: &Call, x: &Value, places: &[usize], offsets: &Offsets) -> Result<Value> {
        let (area, zero) = (x.shape()[2..].iter().product::<usize>(), call.number(x.dtype(), 0));
        self.apply(call, x.shape()[0], places, |plane, tap, place| {
            offsets[place][tap].map_or(zero, |offset| x.get(plane * area + offset))
        })
    }
}

pub(super) fn convolve(call: &Call, x: &Value, w: &Value, bias: Option<&Value>) -> Result<Value> {
    let filters = Filters::new(call, x, w, bias)?;
    let window = Window::new(call, spatial_shape(x)?, filters.kernel())?;
    filters.gather(call, x, &window.stops_shape(), &window.sources()?)
}

fn conv_transpose(call: &Call) -> Result<Value> {
    let (x, w, groups) = (call.input(0)?, call.input(1)?, call.attribute::<usize>("group")?);
    let (kernel, channels, group_filters) = (spatial_shape(w)?, w.shape()[0], w.shape()[1]);
    require!(
        groups > 0 && channels >= groups && channels % groups == 0,
        "weights {:?} do not make {groups} groups",
        w.shape()
    );
    let by_filter = w
        .reshape(&[groups, channels / groups, group_filters, kernel.iter().product()])?
        .transpose(&[0, 2, 1, 3])?
        .reshape(&[&[groups * group_filters, channels / groups], kernel].concat())?;
    let filters = Filters::new(call, x, &by_filter, call.optional_input(2))?;
    let window = Window::transposed(call, spatial_shape(x)?, kernel)?;
    filters.gather(call, x, &window.image_shape(), &window.visitors()?)
}

/// A scale or zero point of the weights, by filter.
fn per_filter(parameter: &Value, filters: usize) -> Result<impl Fn(usize) -> Num + Sync> {
    require!(
        parameter.len() == 1 || parameter.shape() == [filters],
        "shape {:?} must hold one value, or one for each of {filters} filters",
        parameter.shape()
    );
    Ok(move |filter| parameter.get(filter % parameter.len()))
}

/// Convolves two operands less their zero points, each given as those two inputs' positions.
fn convolve_centred(
    call: &Call,
    [x, x_zero]: [usize; 2],
    [w, w_zero]: [usize; 2],
    bias: Option<&Value>,
) -> Result<Value> {
    let (x, w, i32) = (call.input(x)?, call.input(w)?, call.working(DType::I32));
    spatial_shape(w)?;
    let x_zero = call.optional_input(x_zero).map_or(Ok(Num::int(0)), Value::single)?;
    let w_zero = call.optional_input(w_zero).map(|z| per_filter(z, w.shape()[0])).transpose()?;
    let x = call.carry_codes(x.map(DType::I32, |x| x.to(i32) - x_zero.to(i32))?, x)?;
    let w = Value::from_fn(DType::I32, w.shape(), |index| {
        w.at(index).to(i32) - w_zero.as_ref().map_or(Num::int(0), |zero| zero(index[0])).to(i32)
    })?;
    convolve(call, &x, &w, bias)
}

fn qlinear_conv(call: &Call) -> Result<Value> {
    let sums = convolve_centred(call, [0, 2], [3, 5], call.optional_input(8))?;
    let (x_scale, y_scale) = (call.input(1)?.single()?, call.input(6)?.single()?);
    let w_scale = per_filter(call.input(4)?, sums.shape()[1])?;
    let (dtype, zero_point) = (call.input(7)?.dtype(), call.input(7)?.single()?);
    let quantizer = Quantizer::new(call, dtype)?;
    Value::from_fn(dtype, sums.shape(), |index| {
        let quotient = sums.at(index) * (x_scale.widened() * w_scale(index[1]) / y_scale);
        quantizer.code(quotient, zero_point, quotient.is_rounded())
    })
}

fn deform_conv(call: &Call) -> Result<Value> {
    let (x, shifts, mask) = (call.input(0)?, call.input(2)?, call.optional_input(4));
    let filters = Filters::new(call, x, call.input(1)?, call.optional_input(3))?;
    let (image, kernel) = (spatial_shape(x)?, filters.kernel());
    let window = Window::new(call, image, kernel)?;
    let (batch, channels, stops) = (x.shape()[0], x.shape()[1], window.stops_shape());
    let (taps, places) = (shape::checked_count(kernel)?, shape::checked_count(&stops)?);
    let groups: usize = call.attribute("offset_group")?;
    require!(
        (1..=channels).contains(&groups) && channels % groups == 0,
        "{channels} channels do not make {groups} offset groups"
    );
    let needed = |per_tap: usize| [&[batch, groups * taps * per_tap], &stops[..]].concat();
    require!(shifts.shape() == needed(image.len()), "`offset` must be {:?}", needed(image.len()));
    require!(mask.is_none_or(|mask| mask.shape() == needed(1)), "`mask` must be {:?}", needed(1));

    let sampler = Sampler::new(call, x.dtype(), Filter::Linear, Edge::Zero);
    let patches = Value::from_fn(x.dtype(), &[batch * channels, taps, places], |index| {
        let (plane, tap, place) = (index[0], index[1], index[2]);
        let row = plane / (channels / groups) * taps + tap;
        let (tap, stop) = (shape::unravel(kernel, tap), shape::unravel(&stops, place));
        let along = window.sweeps.iter().enumerate().map(|(axis, sweep)| {
            let regular = sweep.padded_position(stop[axis], tap[axis]) as f64;
            let shift = shifts.get((row * image.len() + axis) * places + place).widened();
            sampler.taps(shift + (regular - sweep.pad_before as f64), sweep.image)
        });
        let sample = sampler.sample(x, plane, &along.collect::<Vec<_>>());
        // A backend stores its patches in the tensor's type, before and after it masks them.
        let sample = sample.to(call.working(x.dtype()));
        mask.map_or(sample, |mask| sample * mask.get(row * places + place))
    })?;
    filters.apply(call, batch, &stops, |plane, tap, place| patches.at(&[plane, tap, place]))
}

fn col2im(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let image = shape::sizes(&call.input(1)?.integers(), "`image_shape`")?;
    let block = shape::sizes(&call.input(2)?.integers(), "`block_shape`")?;
    let window = Window::new(call, &image, &block)?;
    let ([batch, rows, blocks], taps) = (x.dims()?, shape::checked_count(&block)?);
    require!(
        rows % taps == 0 && blocks == shape::checked_count(&window.stops_shape())?,
        "shape {:?} does not hold blocks of {block:?} from an image of {image:?}",
        x.shape()
    );
    let (visitors, zero) = (window.visitors()?, call.number(x.dtype(), 0));
    let y = Value::from_fn(x.dtype(), &[batch * (rows / taps), visitors.len()], |index| {
        let terms = visitors[index[1]].iter().enumerate().filter_map(|(tap, block)| {
            block.map(|block| x.get((index[0] * taps + tap) * blocks + block))
        });
        // The image is its own accumulator, so every partial sum is rounded to its type.
        let partial = terms.clone().map(|term| term.value().abs()).sum::<f64>();
        let roundings = terms.clone().count().saturating_sub(2) as f64;
        let narrow = zero.is_float() && zero.working() != zero.widened().working();
        let sum = call.math.sum(terms);
        if narrow { sum.allowing(roundings * zero.working().unit() * partial) } else { sum }
    })?;
    y.reshape(&[&[batch, rows / taps], &image[..]].concat())
}
