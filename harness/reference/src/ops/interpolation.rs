//! Reading an image between its pixels, for the operators that resize, warp and crop.
//!
//! Coordinates are computed in f32 at least. Their error reaches the result through the weights,
//! each of which may be off by as much as its filter changes over that distance.

use opgauge_onnx::DType;

use crate::arithmetic::{Choice, Math, Num, Working};
use crate::call::Call;
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filter {
    Linear,
    /// Keys' cubic convolution, with its coefficient `a`.
    Cubic(f64),
}

impl Filter {
    /// The distance from which the weight is zero.
    fn radius(self) -> f64 {
        if self == Self::Linear { 1.0 } else { 2.0 }
    }

    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (_, d) if d >= self.radius() => 0.0,
            (Self::Linear, d) => 1.0 - d,
            (Self::Cubic(a), d) if d <= 1.0 => (d - 1.0) * ((a + 2.0) * d * d - d - 1.0),
            (Self::Cubic(a), d) => a * (d - 1.0) * (d - 2.0) * (d - 2.0),
        }
    }

    /// How far a weight may be off, when its distance is off by `slack` and arithmetic by `unit`.
    fn error(self, slack: f64, unit: f64) -> f64 {
        match self {
            Self::Linear => slack + unit,
            // Expanded in powers of the distance, the outer piece has terms of up to 20a.
            Self::Cubic(a) => (1.5 + a.abs()) * slack + (4.0 + 24.0 * a.abs()) * unit,
        }
    }
}

/// What lies beyond the image.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edge {
    Zero,
    /// The outermost pixel, repeated.
    Clamp,
    /// Nothing: the other weights are scaled to make up for it.
    Exclude,
    /// The image, mirrored about the centre of its outermost pixel.
    MirrorAtCentre,
    /// The image, mirrored about the outer side of that pixel.
    MirrorAtSide,
}

impl Edge {
    /// The pixel that stands at `position` on an axis of `length`, if any.
    pub fn pixel(self, position: i64, length: usize) -> Option<usize> {
        let last = length.checked_sub(1)? as i64;
        let pixel = match self {
            Self::Zero | Self::Exclude => Some(position).filter(|i| (0..=last).contains(i))?,
            Self::Clamp => position.clamp(0, last),
            Self::MirrorAtCentre => last - (position.rem_euclid((2 * last).max(1)) - last).abs(),
            Self::MirrorAtSide => {
                let phase = position.rem_euclid(2 * last + 2);
                phase.min(2 * last + 1 - phase)
            }
        };
        Some(pixel as usize)
    }
}

/// The positions that `round` can make of a coordinate, as integers.
pub(super) fn roundings(coordinate: Num, round: impl Fn(f64) -> f64) -> Choice {
    let (at, slack) = (coordinate.value(), coordinate.operand().bound());
    let [middle, low, high] = [at, at - slack, at + slack].map(&round);
    let unknown = coordinate.operand().is_open() || !at.is_finite() || high - low > 2.0;
    Num::int(middle).or([low, high].map(Num::int)).open_if(unknown)
}

/// The pixels along one axis that a sample reads, with their weights.
pub(super) type Taps = Vec<(usize, Num)>;

pub(super) struct Sampler<'a> {
    math: &'a Math<'a>,
    filter: Filter,
    edge: Edge,
    /// The type of the pixels as they are weighted. Integers become f32.
    pixels: Working,
}

impl<'a> Sampler<'a> {
    pub fn new(call: &Call<'a>, dtype: DType, filter: Filter, edge: Edge) -> Self {
        let pixels = call.working(if dtype.is_float() { dtype } else { DType::F32 });
        Self { math: call.math, filter, edge, pixels }
    }

    /// The taps for a coordinate, in pixels, on an axis of `length`.
    pub fn taps(&self, coordinate: Num, length: usize) -> Taps {
        self.stretched_taps(coordinate, length, 1.0)
    }

    /// As [`Self::taps`], with the filter `stretch` times as wide.
    pub fn stretched_taps(&self, coordinate: Num, length: usize, stretch: f64) -> Taps {
        let (working, radius) = (self.pixels.accumulator(), self.filter.radius() * stretch);
        let (mut centre, mut slack) = (coordinate.value(), coordinate.operand().bound());
        // Far outside, it does not matter how far.
        let near = centre.clamp(-radius - 1.0, length as f64 + radius);
        if matches!(self.edge, Edge::Zero | Edge::Clamp) && (centre - near).abs() > slack {
            (centre, slack) = (near, 0.0);
        }
        let unit = coordinate.working().unit();
        if !coordinate.value().is_finite() || slack.max(unit * centre.abs()) > 0.25 {
            let open = Num::exact(working, 0.0).open_if(true);
            return Edge::Clamp.pixel(0, length).map(|pixel| (pixel, open)).into_iter().collect();
        }
        // Other forms of a coordinate's formula round at the size of a pixel, however small it is.
        let slack = if slack > 0.0 { slack + 2.0 * unit } else { 0.0 };
        let error = self.filter.error(slack / stretch, unit) + self.pixels.unit();

        // Pixels at the very radius stay in: a backend may multiply them by zero.
        let positions =
            (centre - radius - slack).ceil() as i64..=(centre + radius + slack).floor() as i64;
        let weighted = positions.map(|i| {
            (self.edge.pixel(i, length), self.filter.weight((i as f64 - centre) / stretch))
        });
        let taps: Vec<_> =
            weighted.filter(|(pixel, _)| pixel.is_some() || self.edge != Edge::Exclude).collect();
        let (total, total_error) = match self.edge == Edge::Exclude || stretch > 1.0 {
            true => (
                taps.iter().map(|(_, weight)| weight).sum(),
                taps.len() as f64 * self.filter.error(slack / stretch, unit),
            ),
            false => (1.0, 0.0),
        };
        let tap = |(pixel, weight): (Option<usize>, f64)| {
            let (weight, total): (f64, f64) = (weight / total, total);
            let error = (error + weight.abs() * total_error) / total.abs()
                + 2.0 * self.pixels.unit() * weight.abs();
            Some((pixel?, Num::exact(working, weight).allowing(error).open_if(!weight.is_finite())))
        };
        taps.into_iter().filter_map(tap).collect()
    }

    /// The most memory that one result of [`Self::stretched_taps`] takes.
    pub fn bytes_of_taps(&self, stretch: f64) -> usize {
        let count = (2.0 * self.filter.radius() * stretch) as usize + 2;
        size_of::<Taps>() + count.next_power_of_two() * size_of::<(usize, Num)>()
    }

    /// The weighted sum along one axis.
    pub fn blend(&self, taps: &Taps, pixel: impl Fn(usize) -> Num) -> Num {
        let working = self.pixels.accumulator();
        let sum = self.math.dot(taps.iter().map(|&(i, weight)| (pixel(i).to(working), weight)));
        // `a + t(b - a)` is as good as `(1 - t)a + tb`, and turns an infinity into NaN.
        let infinite =
            !sum.value().is_finite() && taps.iter().any(|&(i, _)| pixel(i).value().is_infinite());
        sum.to(working).open_if(infinite)
    }

    /// One sample of a plane of `x`, whose trailing axes have these taps.
    pub fn sample(&self, x: &Value, plane: usize, axes: &[Taps]) -> Num {
        let Some((taps, rest)) = axes.split_first() else { return x.get(plane) };
        let length = x.shape()[x.rank() - axes.len()];
        self.blend(taps, |i| self.sample(x, plane * length + i, rest))
    }
}
