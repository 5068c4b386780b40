//! Adding and removing elements at the ends of axes.

use super::{Operator, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[op("CenterCropPad", center_crop_pad), op("Pad", pad)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Edge,
    Reflect,
    Wrap,
}

impl Mode {
    /// The position in `first..end` that supplies position `i`, if any does.
    fn source(self, i: i64, first: i64, end: i64) -> Option<usize> {
        let (i, length) = (i - first, end - first);
        let inside = match self {
            _ if (0..length).contains(&i) => i,
            _ if length <= 0 => return None,
            Self::Constant => return None,
            Self::Edge => i.clamp(0, length - 1),
            Self::Wrap => i.rem_euclid(length),
            Self::Reflect => {
                let period = (2 * length - 2).max(1);
                i.rem_euclid(period).min(period - i.rem_euclid(period))
            }
        };
        Some((first + inside) as usize)
    }
}

fn pad(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let mode = match call.attribute::<String>("mode")?.as_str() {
        "constant" => Mode::Constant,
        "edge" => Mode::Edge,
        "reflect" => Mode::Reflect,
        "wrap" if call.version() >= 19 => Mode::Wrap,
        other => return Err(invalid!("there is no mode `{other}` in this opset")),
    };
    let fill = match call.optional_input(2).filter(|value| value.len() > 0) {
        Some(value) => value.single()?,
        None => call.number(x.dtype(), call.optional_attribute::<f64>("value")?.unwrap_or(0.0)),
    };
    let (pads, axes) = (call.required_integers("pads")?, chosen_axes(call, x)?);
    require!(pads.len() == 2 * axes.len(), "pads {pads:?} do not fit {} axes", axes.len());
    let mut margins = vec![(0, 0); x.rank()];
    for (i, &axis) in axes.iter().enumerate() {
        margins[axis] = (pads[i], pads[axes.len() + i]);
    }
    // The spec does not say whether cropping comes before padding.
    let both =
        margins.iter().any(|&(before, after)| before.min(after) < 0 && before.max(after) > 0);
    let crops_last = both && mode != Mode::Constant && call.reads("negative pads crop last");
    padded(x, &margins, mode, fill, crops_last)
}

fn center_crop_pad(call: &Call) -> Result<Value> {
    let (x, sizes) = (call.input(0)?, shape::sizes(&call.input(1)?.integers(), "shape")?);
    let axes = chosen_axes(call, x)?;
    require!(sizes.len() == axes.len(), "shape {sizes:?} does not fit {} axes", axes.len());
    let mut margins = vec![(0, 0); x.rank()];
    for (axis, size) in axes.into_iter().zip(sizes) {
        // The odd element is added at the end, or taken from it.
        let growth = size as i64 - x.shape()[axis] as i64;
        margins[axis] = (growth / 2, growth - growth / 2);
    }
    padded(x, &margins, Mode::Constant, call.number(x.dtype(), 0), false)
}

fn chosen_axes(call: &Call, x: &Value) -> Result<Vec<usize>> {
    call.integers("axes")?
        .map_or(Ok((0..x.rank()).collect()), |axes| shape::unrepeated_axes(&axes, x.rank()))
}

/// Each axis gains its margins, or loses them where they are negative.
fn padded(
    x: &Value,
    margins: &[(i64, i64)],
    mode: Mode,
    fill: Num,
    crops_last: bool,
) -> Result<Value> {
    let mut shape = Vec::new();
    for (&size, &(before, after)) in x.shape().iter().zip(margins) {
        let fits = [before, after].iter().all(|margin| i32::try_from(*margin).is_ok());
        require!(
            fits && size as i64 + before + after >= 0,
            "an axis of {size} cannot be padded by {before} and {after}"
        );
        shape.push((size as i64 + before + after) as usize);
    }
    require!(
        mode == Mode::Constant || x.len() > 0 || shape.contains(&0),
        "an empty tensor has no elements to pad with"
    );
    Value::from_fn(x.dtype(), &shape, |index| {
        let mut offset = 0;
        for ((&size, &i), &(before, after)) in x.shape().iter().zip(index).zip(margins) {
            let (i, end) = (i as i64 - before, size as i64);
            let Some(uncropped) = mode.source(i, 0, end) else { return fill };
            let cropped = mode.source(i, (-before).max(0), end + after.min(0));
            offset = offset * size + cropped.filter(|_| !crops_last).unwrap_or(uncropped);
        }
        x.get(offset)
    })
}
