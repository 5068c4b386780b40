//! Pooling over regions of interest.
//!
//! The spec names the papers and leaves the edges to them: their conventions are followed here.

use std::ops::Range;

use super::interpolation::{Edge, Filter, Sampler, Taps};
use super::reduction::extreme;
use super::{Operator, op};
use crate::arithmetic::{Choice, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] =
    &[op("MaxRoiPool", max_roi_pool), op("RoiAlign", roi_align)];

fn image_of(index: Num, batch: usize) -> Result<usize> {
    let image = usize::try_from(index.integer()).ok().filter(|&image| image < batch);
    image.ok_or_else(|| invalid!("image {} is outside a batch of {batch}", index.value()))
}

/// The samples of one bin along one axis.
struct Bin {
    samples: Vec<Taps>,
    /// Rounding decides how many there are, or whether one is in the image.
    unsure: bool,
}

/// Divides `size` from `start` into `count` bins, with `ratio` samples each, or else one a pixel.
fn sample_bins(
    sampler: &Sampler,
    [start, size]: [Num; 2],
    count: usize,
    ratio: usize,
    length: usize,
) -> Result<Vec<Bin>> {
    let adaptive = size.step(|size| (size / count as f64).ceil());
    let samples = if ratio > 0 { ratio } else { adaptive.value() as usize };
    shape::checked_count(&[count, samples, 16])?;
    let (step, last) = (size / count as f64, length as f64 - 1.0);
    let bin = |bin: usize| {
        let mut unsure = ratio == 0 && adaptive.bound() > 0.0;
        let sample = |i: usize| {
            let at = start + step * bin as f64 + step * (i as f64 + 0.5) / samples as f64;
            // Up to a pixel beyond the image its border continues, and then there is nothing.
            unsure |= at.is_nan() || at.is_near(at.constant(-1)) || at.is_near(at.constant(length));
            match (-1.0..=length as f64).contains(&at.value()) {
                true => sampler.taps(at.min(at.constant(last)).max(at.constant(0)), length),
                false => Taps::new(),
            }
        };
        Bin { samples: (0..samples).map(sample).collect(), unsure }
    };
    Ok((0..count).map(bin).collect())
}

fn roi_align(call: &Call) -> Result<Value> {
    let (x, rois, images) = (call.input(0)?, call.input(1)?, call.input(2)?);
    let ([batch, channels, height, width], [count]) = (x.dims()?, images.dims()?);
    require!(rois.shape() == [count, 4], "`rois` must have shape [{count}, 4]");
    let bins: [usize; 2] = [call.attribute("output_height")?, call.attribute("output_width")?];
    let shape = [count, channels, bins[0], bins[1]];
    shape::checked_count(&shape)?;
    let (scale, ratio): (f64, usize) =
        (call.attribute("spatial_scale")?, call.attribute("sampling_ratio")?);
    let shifted =
        match call.optional_attribute::<String>("coordinate_transformation_mode")?.as_deref() {
            Some("half_pixel") => true,
            None | Some("output_half_pixel") => false,
            Some(other) => return Err(invalid!("`{other}` is not a coordinate transformation")),
        };
    let average = match call.attribute::<String>("mode")?.as_str() {
        "avg" => true,
        "max" => false,
        other => return Err(invalid!("`{other}` is not a pooling mode")),
    };
    // The spec takes the largest sample. Its test takes the largest of the weighted corners that
    // make up the samples.
    let by_sample =
        !average && call.reads("the largest sample is taken, and not the largest corner");
    let sampler = Sampler::new(call, x.dtype(), Filter::Linear, Edge::Clamp);
    let mut samples = 0usize;
    let mut along = |roi: usize, column: usize, count: usize, length: usize| {
        let [start, end] = [column, column + 2].map(|i| rois.at(&[roi, i]).widened() * scale);
        let extent = match shifted {
            true => [start - 0.5, end - start],
            false => [start, (end - start).max(start.constant(1))],
        };
        let bins = sample_bins(&sampler, extent, count, ratio, length)?;
        let along: usize = bins.iter().map(|bin| bin.samples.len()).sum();
        samples = samples.saturating_add(along * along);
        shape::checked_count(&[samples]).map(|_| bins)
    };
    let region = |roi| {
        Ok((
            image_of(images.get(roi), batch)?,
            along(roi, 1, bins[0], height)?,
            along(roi, 0, bins[1], width)?,
        ))
    };
    let regions = (0..count).map(region).collect::<Result<Vec<_>>>()?;

    Value::from_fn(x.dtype(), &shape, |index| {
        let (image, rows, columns) = &regions[index[0]];
        let (plane, row, column) =
            (image * channels + index[1], &rows[index[2]], &columns[index[3]]);
        let pixel = |i: usize, j: usize| x.get((plane * height + i) * width + j);
        let points =
            row.samples.iter().flat_map(|ys| column.samples.iter().map(move |xs| (ys, xs)));
        let values = points
            .clone()
            .map(|(ys, xs)| sampler.blend(ys, |i| sampler.blend(xs, |j| pixel(i, j))));
        let y = match &values.collect::<Vec<_>>()[..] {
            [] => call.number(x.dtype(), 0).or_if(true, [f64::NAN]),
            values if average => call.math.mean(values.iter().copied()).into(),
            values if by_sample => extreme(values, Num::max),
            _ => {
                let corners = points.flat_map(|(ys, xs)| {
                    let pairs = ys.iter().flat_map(move |y| xs.iter().map(move |x| (y, x)));
                    let outside =
                        (ys.is_empty() || xs.is_empty()).then(|| call.number(x.dtype(), 0));
                    pairs.map(|(&(i, a), &(j, b))| a * b * pixel(i, j)).chain(outside)
                });
                extreme(&corners.collect::<Vec<_>>(), Num::max)
            }
        };
        y.open_if(row.unsure || column.unsure)
    })
}

/// The pixels of one of `count` bins between two corners, both included. Then the others that
/// a backend may take, when it multiplies by a rounded bin size.
fn pixel_bin(
    [first, last]: [Num; 2],
    bin: usize,
    count: usize,
    length: usize,
) -> Vec<Range<usize>> {
    let size = (last.value() - first.value() + 1.0).max(1.0);
    let edge = |bin: usize, round: fn(f64) -> f64, side: f64| {
        let exact = size * bin as f64 / count as f64;
        let step = size / count as f64;
        let slack =
            if f64::from(step as f32) == step { 0.0 } else { exact * f64::from(f32::EPSILON) };
        (first.value() + round(exact + side * slack)).clamp(0.0, length as f64) as usize
    };
    let sides = [(0.0, 0.0), (-1.0, -1.0), (-1.0, 1.0), (1.0, -1.0), (1.0, 1.0)];
    let range = |(start, end)| edge(bin, f64::floor, start)..edge(bin + 1, f64::ceil, end);
    let mut ranges = sides.map(range).to_vec();
    ranges.dedup();
    ranges
}

fn max_roi_pool(call: &Call) -> Result<Value> {
    let (x, rois) = (call.input(0)?, call.input(1)?);
    let ([batch, channels, height, width], [count, columns]) = (x.dims()?, rois.dims()?);
    require!(columns == 5, "`rois` must have 5 columns, not {columns}");
    let (bins, scale): (Vec<usize>, f64) =
        (call.attribute("pooled_shape")?, call.attribute("spatial_scale")?);
    require!(bins.len() == 2, "`pooled_shape` must have 2 values");
    let images =
        (0..count).map(|roi| image_of(rois.at(&[roi, 0]), batch)).collect::<Result<Vec<_>>>()?;
    Value::from_fn(x.dtype(), &[count, channels, bins[0], bins[1]], |index| {
        let [left, top, right, bottom] =
            [1, 2, 3, 4].map(|i| (rois.at(&[index[0], i]).widened() * scale).step(f64::round));
        let rows = pixel_bin([top, bottom], index[2], bins[0], height);
        let columns = pixel_bin([left, right], index[3], bins[1], width);
        let largest = |rows: &Range<usize>, columns: &Range<usize>| {
            let pixels = rows.clone().flat_map(|i| columns.clone().map(move |j| [i, j]));
            let pixels = pixels.map(|[i, j]| x.at(&[images[index[0]], index[1], i, j]));
            match &pixels.collect::<Vec<_>>()[..] {
                [] => vec![call.number(x.dtype(), 0)],
                xs => extreme(xs, Num::max).candidates().collect(),
            }
        };
        let each = rows.iter().flat_map(|rows| columns.iter().flat_map(|it| largest(rows, it)));
        let unsure =
            [left, top, right, bottom].iter().any(|at| at.bound() > 0.0 || !at.value().is_finite());
        Choice::among(each).open_if(unsure)
    })
}
