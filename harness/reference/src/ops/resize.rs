//! Resize and Upsample.

use std::cmp::Ordering;

use opgauge_onnx::DType;

use super::interpolation::{Edge, Filter, Sampler, roundings};
use super::{Operator, op};
use crate::arithmetic::{Choice, Num, Working};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;
use crate::{memory, shape};

pub(super) const OPERATORS: &[Operator] = &[op("Resize", resize), op("Upsample", resize)];

/// For each position on an axis that changes: its coordinate, and the pixels that it may round to.
const POSITION_BYTES: usize = size_of::<Num>() + 2 * size_of::<Choice>();

/// The first version with a choice of coordinates. The official tests of earlier ones, and their
/// exporters, take them as `asymmetric`, and round them down.
const WITH_MODES: i64 = 11;

#[derive(Clone, Copy, PartialEq)]
enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

impl Transform {
    fn of(call: &Call) -> Result<Self> {
        let name = call.optional_attribute::<String>("coordinate_transformation_mode")?;
        Ok(match name.as_deref() {
            None | Some("asymmetric") => Self::Asymmetric,
            Some("half_pixel") => Self::HalfPixel,
            Some("half_pixel_symmetric") if call.version() >= 19 => Self::HalfPixelSymmetric,
            Some("pytorch_half_pixel") => Self::PytorchHalfPixel,
            Some("tf_half_pixel_for_nn") if call.version() < 13 => Self::HalfPixelForNearest,
            Some("align_corners") => Self::AlignCorners,
            Some("tf_crop_and_resize") => Self::Crop,
            Some(other) => {
                return Err(invalid!("`{other}` is not a coordinate transformation in this opset"));
            }
        })
    }
}

/// How one axis changes.
#[derive(Clone, Copy)]
struct Axis {
    input: usize,
    output: usize,
    scale: f64,
    /// The start and end of the region, as fractions of the input.
    region: [f64; 2],
}

impl Axis {
    fn is_unchanged(&self) -> bool {
        self.input == self.output && self.scale == 1.0 && self.region == [0.0, 1.0]
    }

    /// Where an output position lies in the input.
    fn coordinate(
        &self,
        call: &Call,
        transform: Transform,
        position: usize,
        working: Working,
    ) -> Num {
        let number = |x: f64| Num::new(working, x);
        let (x, scale) = (number(position as f64), number(self.scale));
        let (input, output) = (self.input as f64, self.output as f64);
        // The length before it is rounded to a whole number.
        let fractional = self.scale * input;
        let is_whole = (fractional - output).abs() <= output * f64::from(f32::EPSILON);
        match transform {
            Transform::PytorchHalfPixel | Transform::AlignCorners if self.output == 1 => {
                number(0.0)
            }
            Transform::HalfPixel | Transform::PytorchHalfPixel => (x + 0.5) / scale - 0.5,
            Transform::HalfPixelSymmetric => {
                let adjustment = number(output) / (scale * input);
                input / 2.0 * (1.0 - adjustment) + (x + 0.5) / scale - 0.5
            }
            Transform::HalfPixelForNearest => (x + 0.5) / scale,
            // A whole scale repeats each pixel that often, however a backend divides.
            Transform::Asymmetric
                if position as f64 % self.scale == 0.0 && self.scale.fract() == 0.0 =>
            {
                number(position as f64 / self.scale)
            }
            Transform::Asymmetric => x / scale,
            Transform::AlignCorners if self.input == 1 => number(0.0),
            // The spec's text divides by the whole length, and its tests by the fractional one.
            Transform::AlignCorners => {
                let whole = is_whole || call.reads("`align_corners` divides by the whole length");
                x / number((if whole { output } else { fractional } - 1.0) / (input - 1.0))
            }
            Transform::Crop => {
                let [start, end] = self.region.map(number);
                match self.output {
                    1 => 0.5 * (start + end) * (input - 1.0),
                    _ => start * (input - 1.0) + x * (end - start) * (input - 1.0) / (output - 1.0),
                }
            }
        }
    }
}

/// The values of a list input, unless it is omitted or empty.
fn listed(call: &Call, position: usize) -> Option<Vec<f64>> {
    let given = call.optional_input(position).filter(|given| given.len() > 0)?;
    Some(given.iter().map(Num::value).collect())
}

fn plan(call: &Call, shape: &[usize], transform: Transform) -> Result<Vec<Axis>> {
    let unchanged = |&input: &usize| Axis { input, output: input, scale: 1.0, region: [0.0, 1.0] };
    let mut plan: Vec<_> = shape.iter().map(unchanged).collect();
    let axes = match call.optional_attribute::<Vec<i64>>("axes")? {
        Some(axes) => shape::unrepeated_axes(&axes, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    if transform == Transform::Crop {
        let roi = listed(call, 1).unwrap_or_default();
        require!(roi.len() == 2 * axes.len(), "`roi` must have {} values", 2 * axes.len());
        for (i, &axis) in axes.iter().enumerate() {
            plan[axis].region = [roi[i], roi[axes.len() + i]];
        }
    }
    let scales = match call.version() {
        WITH_MODES.. => listed(call, 2),
        _ => call.optional_attribute("scales")?.or_else(|| listed(call, 1)),
    };
    match (scales, listed(call, 3)) {
        (Some(scales), None) => {
            require!(scales.len() == axes.len(), "`scales` must have {} values", axes.len());
            for (&axis, scale) in axes.iter().zip(scales) {
                require!(scale > 0.0 && scale.is_finite(), "a scale cannot be {scale}");
                let Axis { input, region: [start, end], .. } = plan[axis];
                // The spec's text scales the region, and ONNX's shape inference the whole input.
                let whole = end - start == 1.0 || call.reads("`roi` does not change the size");
                // The product is an f32, in which 10 × 0.7 is 7.
                let output =
                    (input as f64 * if whole { 1.0 } else { end - start } * scale) as f32 as usize;
                plan[axis] = Axis { output, scale, ..plan[axis] };
            }
        }
        (None, Some(sizes)) => {
            require!(sizes.len() == axes.len(), "`sizes` must have {} values", axes.len());
            require!(sizes.iter().all(|&size| size >= 0.0), "`sizes` must not be negative");
            let ratios = axes.iter().zip(&sizes).map(|(&axis, size)| size / shape[axis] as f64);
            let policy = call.optional_attribute::<String>("keep_aspect_ratio_policy")?;
            let shared = match policy.as_deref() {
                None | Some("stretch") => None,
                Some("not_larger") => ratios.clone().reduce(f64::min),
                Some("not_smaller") => ratios.clone().reduce(f64::max),
                Some(other) => return Err(invalid!("`{other}` is not an aspect ratio policy")),
            };
            for ((&axis, &size), ratio) in axes.iter().zip(&sizes).zip(ratios) {
                let output = shared.map_or(size, |scale| (scale * shape[axis] as f64).round());
                plan[axis] =
                    Axis { output: output as usize, scale: shared.unwrap_or(ratio), ..plan[axis] };
            }
        }
        _ => return Err(invalid!("exactly one of `scales` and `sizes` must be given")),
    }
    require!(
        plan.iter().all(|axis| axis.input > 0 || axis.output == 0),
        "an empty axis cannot grow"
    );
    Ok(plan)
}

/// An axis that changes, with the coordinate of each output position.
struct Change {
    axis: usize,
    sizes: Axis,
    coordinates: Vec<Num>,
}

fn resize(call: &Call) -> Result<Value> {
    let (x, transform) = (call.input(0)?, Transform::of(call)?);
    let plan = plan(call, x.shape(), transform)?;
    let shape: Vec<_> = plan.iter().map(|axis| axis.output).collect();
    if shape::checked_count(&shape)? == 0 {
        return Value::new(x.dtype(), &shape, Vec::new());
    }
    let changed = plan.iter().filter(|axis| !axis.is_unchanged());
    let _memory = memory::reserve(changed.map(|axis| axis.output * POSITION_BYTES).sum())?;
    // Scales are f32 whatever the tensor's type, so coordinates need be no better.
    let working = call.working(DType::F32).accumulator();
    let change = |(axis, sizes): (usize, Axis)| {
        let coordinates = (0..sizes.output).map(|i| sizes.coordinate(call, transform, i, working));
        Change { axis, sizes, coordinates: coordinates.collect() }
    };
    let changes: Vec<_> =
        plan.into_iter().enumerate().filter(|(_, axis)| !axis.is_unchanged()).map(change).collect();
    let y = match call.attribute::<String>("mode")?.as_str() {
        "nearest" => nearest(call, x, &shape, &changes)?,
        "linear" => interpolate(call, x, &changes, Filter::Linear)?,
        "cubic" => interpolate(call, x, &changes, Filter::Cubic(call.attribute("cubic_coeff_a")?))?,
        other => return Err(invalid!("`{other}` is not an interpolation mode")),
    };
    if transform != Transform::Crop {
        return Ok(y);
    }
    let filler = call.optional_attribute::<f64>("extrapolation_value")?.unwrap_or(0.0);
    let filler = call.number(x.dtype(), filler);
    Value::from_fn(x.dtype(), &shape, |index| {
        changes.iter().fold(y.choice(shape::offset(&shape, index)), |y, change| {
            let at = change.coordinates[index[change.axis]];
            let before = at.compare(at.constant(0), Ordering::is_lt);
            let after = at.compare(at.constant(change.sizes.input - 1), Ordering::is_gt);
            // Rounding decides on which side of the border a position on it falls.
            match (before.is_true() || after.is_true(), before.bound() + after.bound() > 0.0) {
                (true, true) => filler.or(y.candidates()),
                (true, false) => filler.into(),
                (false, true) => y.then(|y| y.or([filler])),
                (false, false) => y,
            }
        })
    })
}

fn nearest(call: &Call, x: &Value, shape: &[usize], changes: &[Change]) -> Result<Value> {
    let mode = call.optional_attribute::<String>("nearest_mode")?;
    let round: fn(f64) -> f64 = match mode.as_deref() {
        None | Some("floor") => f64::floor,
        Some("ceil") => f64::ceil,
        Some("round_prefer_floor") => |x| (x - 0.5).ceil(),
        Some("round_prefer_ceil") => |x| (x + 0.5).floor(),
        Some(other) => return Err(invalid!("`{other}` is not a `nearest_mode`")),
    };
    let pixels = |Change { sizes, coordinates, .. }: &Change| {
        // When the early versions shrink an image, their tests round up and most backends down.
        let up = mode.is_none() && sizes.scale < 1.0 && call.reads("shrinking rounds up");
        let (round, last) = (if up { f64::ceil } else { round }, (sizes.input - 1) as f64);
        let pixel = |&at: &Num| roundings(at, |at| round(at).clamp(0.0, last));
        coordinates.iter().map(pixel).collect::<Vec<_>>()
    };
    let pixels: Vec<_> = changes.iter().map(pixels).collect();
    let strides = shape::strides(x.shape());
    Value::from_fn(x.dtype(), shape, |index| {
        let start = Choice::from(Num::int(shape::offset(x.shape(), index)));
        let offsets = changes.iter().zip(&pixels).fold(start, |offsets, (change, pixels)| {
            let (i, stride) = (index[change.axis], strides[change.axis] as i128);
            let moved = |from: Num, to: Num| from.integer() + (to.integer() - i as i128) * stride;
            offsets.then(|from| {
                pixels[i].clone().then(|to| Num::int(moved(from, to)).after(from).after(to))
            })
        });
        offsets.then(|offset| x.get(offset.integer() as usize).open_if(offset.is_open()))
    })
}

fn interpolate(call: &Call, x: &Value, changes: &[Change], filter: Filter) -> Result<Value> {
    let flag = |name| Ok::<_, crate::Error>(call.optional_attribute(name)? == Some(true));
    let edge = if flag("exclude_outside")? { Edge::Exclude } else { Edge::Clamp };
    let (sampler, antialias) = (Sampler::new(call, x.dtype(), filter, edge), flag("antialias")?);
    let mut y = x.clone();
    for Change { axis, sizes, coordinates } in changes {
        let widest = 2.0 * sizes.input as f64;
        let stretch = if antialias { (1.0 / sizes.scale).clamp(1.0, widest) } else { 1.0 };
        shape::checked_count(&[sizes.output, stretch as usize])?;
        let _memory = memory::reserve(sizes.output * sampler.bytes_of_taps(stretch))?;
        let taps: Vec<_> = coordinates
            .iter()
            .map(|&at| sampler.stretched_taps(at, sizes.input, stretch))
            .collect();
        y = y.map_lines(x.dtype(), *axis, sizes.output, |line| {
            taps.iter().map(|taps| sampler.blend(taps, |i| line[i])).collect()
        })?;
    }
    if x.dtype().is_float() || changes.is_empty() {
        return Ok(y);
    }
    // The spec does not say how a blend becomes an integer, so either neighbour is right.
    y.map(x.dtype(), |y| {
        let rounded = y.step(f64::round_ties_even).to(call.working(x.dtype()));
        rounded.allowing((1.0 - rounded.bound()).max(0.0)).open_if(x.dtype() == DType::Bool)
    })
}
