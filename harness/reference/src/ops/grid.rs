//! Sampling an image at the points of a grid, and making such a grid.

use opgauge_onnx::DType;

use super::interpolation::{Edge, Filter, Sampler, roundings};
use super::window::spatial_shape;
use super::{Operator, op};
use crate::arithmetic::{Choice, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] =
    &[op("AffineGrid", affine_grid), op("GridSample", grid_sample)];

/// The spec gives no coefficient. This is the one in its tests.
const CUBIC: Filter = Filter::Cubic(-0.75);

fn affine_grid(call: &Call) -> Result<Value> {
    let (theta, aligned) = (call.input(0)?, call.attribute::<bool>("align_corners")?);
    let size = shape::sizes(&call.input(1)?.integers(), "`size`")?;
    require!(matches!(size.len(), 4 | 5), "`size` must have 4 or 5 values");
    let (batch, image, rank) = (size[0], &size[2..], size.len() - 2);
    require!(
        theta.shape() == [batch, rank, rank + 1],
        "`theta` must be {:?}",
        [batch, rank, rank + 1]
    );
    let one = call.number(theta.dtype(), 1);
    // With aligned corners, a lone pixel would have to be at both ends.
    let centred = aligned && image.contains(&1) && call.reads("a lone pixel is in the middle");
    let position = |i: usize, length: usize| {
        let (i, length) = (i as f64, length as f64);
        let from_start = if aligned && !(centred && length == 1.0) {
            2.0 * i / (length - 1.0).max(1.0)
        } else {
            (2.0 * i + 1.0) / length
        };
        // A start and a multiple of a rounded step: both round at the size of the whole range.
        let rounding = 4.0 * one.widened().working().unit() + 2.0 * one.working().unit();
        one.constant(from_start - 1.0).allowing(rounding)
    };
    Value::from_fn(theta.dtype(), &[&[batch], image, &[rank]].concat(), |index| {
        // Components run from the last axis to the first.
        let point = (0..rank).rev().map(|axis| position(index[1 + axis], image[axis])).chain([one]);
        let row = (0..=rank).map(|column| theta.at(&[index[0], index[rank + 1], column]));
        call.math.dot(row.zip(point))
    })
}

fn grid_sample(call: &Call) -> Result<Value> {
    let (x, grid, aligned) =
        (call.input(0)?, call.input(1)?, call.attribute::<bool>("align_corners")?);
    let image = spatial_shape(x)?;
    let (batch, channels, rank) = (x.shape()[0], x.shape()[1], image.len());
    require!(
        grid.rank() == x.rank() && grid.shape()[0] == batch && grid.shape()[rank + 1] == rank,
        "a grid of {:?} does not suit input {:?}",
        grid.shape(),
        x.shape()
    );
    let edge = match call.attribute::<String>("padding_mode")?.as_str() {
        "zeros" => Edge::Zero,
        "border" => Edge::Clamp,
        "reflection" if aligned => Edge::MirrorAtCentre,
        "reflection" => Edge::MirrorAtSide,
        other => return Err(invalid!("`{other}` is not a `padding_mode`")),
    };
    let filter = match call.attribute::<String>("mode")?.as_str() {
        "nearest" => None,
        "linear" | "bilinear" => Some(Filter::Linear),
        "cubic" | "bicubic" => Some(CUBIC),
        other => return Err(invalid!("`{other}` is not an interpolation mode")),
    };
    // Just past a border, clamping the point and clamping each of a cubic's taps differ.
    let clamps_point = filter == Some(CUBIC)
        && edge == Edge::Clamp
        && call.reads("the point is moved to the border, and not each tap");
    let points = &grid.shape()[1..=rank];
    Value::from_fn(x.dtype(), &[&[batch, channels], points].concat(), |index| {
        let point =
            index[0] * points.iter().product::<usize>() + shape::offset(points, &index[2..]);
        let along = image.iter().enumerate().map(|(axis, &length)| {
            Coordinate::new(
                grid.get(point * rank + rank - 1 - axis),
                length,
                aligned,
                edge,
                x.dtype(),
            )
        });
        let plane = index[0] * channels + index[1];
        let Some(filter) = filter else { return nearest(call, x, plane, edge, along) };
        let sampler = Sampler::new(call, x.dtype(), filter, edge);
        let taps = along.map(|Coordinate { at, length, .. }| {
            let inside = || at.min(at.constant(length as f64 - 1.0)).max(at.constant(0));
            sampler.taps(if clamps_point { inside() } else { at }, length)
        });
        sampler.sample(x, plane, &taps.collect::<Vec<_>>()).open_if(x.dtype() == DType::Bool).into()
    })
}

/// One component of a grid's point.
struct Coordinate {
    /// In pixels.
    at: Num,
    length: usize,
    outside: bool,
}

impl Coordinate {
    fn new(given: Num, length: usize, aligned: bool, edge: Edge, pixels: DType) -> Self {
        let (given, size) = (given.widened(), length as f64);
        let mut at = if aligned {
            (given + 1.0) * (size - 1.0) / 2.0
        } else {
            ((given + 1.0) * size - 1.0) / 2.0
        };
        let outside = given.value().abs() > 1.0;
        // A grid in f64 may be read in the precision of the pixels. And other forms of the formula,
        // like those of a reflection, round at the size of the image.
        let precision =
            if pixels == DType::F64 { at.working().unit() } else { f64::from(f32::EPSILON) / 2.0 };
        let reflected = outside && matches!(edge, Edge::MirrorAtCentre | Edge::MirrorAtSide);
        if at.is_rounded() || at.value() as f32 as f64 != at.value() {
            at = at.allowing(
                precision * (size + at.value().abs()) * if reflected { 4.0 } else { 2.0 },
            );
        }
        Self { at, length, outside }
    }
}

fn nearest(
    call: &Call,
    x: &Value,
    plane: usize,
    edge: Edge,
    along: impl Iterator<Item = Coordinate>,
) -> Choice {
    // A negative offset stands for a point outside the image.
    let offsets = along.fold(Choice::from(Num::int(plane)), |offsets, coordinate| {
        let Coordinate { at, length, outside } = coordinate;
        // Halves go to even from opset 20. Even then, a reflection may come before that or after.
        let unsettled = call.version() < 20 || (outside && edge == Edge::MirrorAtSide);
        let either_way = unsettled && at.value().fract().abs() == 0.5;
        let positions = roundings(at, |at| match edge {
            Edge::Zero | Edge::Clamp => at.round_ties_even().clamp(-1.0, length as f64),
            _ => at.round_ties_even(),
        });
        let positions =
            positions.then(|it| it.or_if(either_way, [at.value().floor(), at.value().ceil()]));
        offsets.then(|outer| {
            positions.clone().then(|position| {
                let pixel =
                    edge.pixel(position.integer() as i64, length).filter(|_| outer.integer() >= 0);
                let offset =
                    pixel.map_or(-1, |pixel| outer.integer() * length as i128 + pixel as i128);
                Num::int(offset).after(outer).after(position)
            })
        })
    });
    offsets.then(|offset| {
        let pixel = usize::try_from(offset.integer()).map(|offset| x.get(offset));
        pixel.unwrap_or(call.number(x.dtype(), 0)).open_if(offset.is_open())
    })
}
