//! The geometry of a window that slides over spatial axes, for convolutions and pools.

use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::shape;
use crate::value::Value;

/// How a window moves along one axis of an image.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sweep {
    pub image: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
    pub pad_after: usize,
    /// The pixels before the first stop, where the padding is negative.
    skipped: usize,
    /// How many places the window stops at.
    pub stops: usize,
}

pub(super) struct Window {
    pub sweeps: Vec<Sweep>,
}

/// For each row-major place and each row-major tap of the kernel, an offset or none.
pub(super) type Offsets = Vec<Vec<Option<usize>>>;

#[derive(Clone, Copy, PartialEq)]
enum AutoPad {
    NotSet,
    Valid,
    SameUpper,
    SameLower,
}

impl AutoPad {
    fn of(call: &Call) -> Result<Self> {
        match call.optional_attribute::<String>("auto_pad")?.unwrap_or_default().as_str() {
            "" | "NOTSET" => Ok(Self::NotSet),
            "VALID" => Ok(Self::Valid),
            "SAME_UPPER" => Ok(Self::SameUpper),
            "SAME_LOWER" => Ok(Self::SameLower),
            other => Err(invalid!("`{other}` is not an `auto_pad` mode")),
        }
    }

    fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }

    /// The padding before and after.
    fn split(self, total: usize) -> (usize, usize) {
        let (less, more) = (total / 2, total - total / 2);
        if self == Self::SameUpper { (less, more) } else { (more, less) }
    }
}

/// The sizes of a batch of images after its batch and channel axes.
pub(super) fn spatial_shape(x: &Value) -> Result<&[usize]> {
    require!(x.rank() >= 3, "shape {:?} has no spatial axis", x.shape());
    Ok(&x.shape()[2..])
}

/// An attribute with `count` sizes, all `default` if it is omitted or empty.
fn per_axis(call: &Call, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
    let given = call.optional_attribute::<Vec<usize>>(name)?.filter(|sizes| !sizes.is_empty());
    let sizes = given.unwrap_or_else(|| vec![default; count]);
    require!(sizes.len() == count, "`{name}` must have {count} values, not {}", sizes.len());
    let allowed = default.min(1)..=i32::MAX as usize;
    require!(sizes.iter().all(|size| allowed.contains(size)), "`{name}` cannot be {sizes:?}");
    Ok(sizes)
}

impl Sweep {
    /// One for each axis, as `strides`, `dilations` and `pads` give it, with no sizes yet.
    fn stated(call: &Call, sizes: &[usize], kernel: &[usize]) -> Result<Vec<Self>> {
        let (rank, limit) = (sizes.len(), i32::MAX as usize);
        require!(
            kernel.len() == rank && kernel.iter().all(|size| (1..=limit).contains(size)),
            "a kernel of {kernel:?} does not suit {sizes:?}"
        );
        covers!(sizes.iter().all(|&size| size <= limit), "an image of {sizes:?} is too large");
        let (strides, dilations) =
            (per_axis(call, "strides", rank, 1)?, per_axis(call, "dilations", rank, 1)?);
        let mut pads = per_axis(call, "pads", 2 * rank, 0)?;
        if AutoPad::of(call)? != AutoPad::NotSet {
            pads.fill(0);
        }
        let sweep = |axis: usize| Self {
            image: 0,
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            pad_before: pads[axis],
            pad_after: pads[rank + axis],
            skipped: 0,
            stops: 0,
        };
        Ok((0..rank).map(sweep).collect())
    }

    /// The length that the window covers at `stops` places in a row.
    pub fn span(&self, stops: usize) -> usize {
        stops.saturating_sub(1) * self.stride + (self.kernel - 1) * self.dilation + 1
    }

    /// Where a tap falls, counted from the start of the padding.
    pub fn padded_position(&self, stop: usize, tap: usize) -> usize {
        self.skipped + stop * self.stride + tap * self.dilation
    }

    pub fn padded_length(&self) -> usize {
        self.pad_before + self.image + self.pad_after
    }

    fn source(&self, stop: usize, tap: usize) -> Option<usize> {
        self.padded_position(stop, tap).checked_sub(self.pad_before).filter(|&i| i < self.image)
    }

    fn visitor(&self, position: usize, tap: usize) -> Option<usize> {
        let start = (position + self.pad_before).checked_sub(self.padded_position(0, tap))?;
        Some(start / self.stride).filter(|&stop| start % self.stride == 0 && stop < self.stops)
    }
}

impl Window {
    /// Over an image of these sizes. Reads `strides`, `dilations`, `pads`, `auto_pad` and `ceil_mode`.
    pub fn new(call: &Call, image: &[usize], kernel: &[usize]) -> Result<Self> {
        let auto_pad = AutoPad::of(call)?;
        let ceil_mode = call.optional_attribute("ceil_mode")? == Some(true);
        let mut sweeps = Sweep::stated(call, image, kernel)?;
        for (sweep, &image) in sweeps.iter_mut().zip(image) {
            sweep.image = image;
            if auto_pad.is_same() && image > 0 {
                let needed = sweep.span(image.div_ceil(sweep.stride));
                (sweep.pad_before, sweep.pad_after) = auto_pad.split(needed.saturating_sub(image));
            }
            // A window that is at most a stride too long stops nowhere, and the output is empty.
            let reach = sweep.span(1);
            let travel = (sweep.padded_length() + sweep.stride).checked_sub(reach);
            let travel = travel
                .ok_or_else(|| invalid!("a window of {reach} does not fit an axis of {image}"))?;
            // With automatic padding the spec's sizes are the same in either mode, and those of
            // ONNX's shape inference are not.
            let ceil = ceil_mode
                && (auto_pad == AutoPad::NotSet
                    || (travel % sweep.stride != 0
                        && call.reads("`ceil_mode` applies with `auto_pad`")));
            sweep.stops = if ceil { travel.div_ceil(sweep.stride) } else { travel / sweep.stride };
            // Opset 22 drops such a window. Earlier ones count it in the size, and give it no value.
            let past_the_image =
                sweep.stops > 0 && (sweep.stops - 1) * sweep.stride >= sweep.pad_before + image;
            if ceil
                && past_the_image
                && (call.version() >= 22 || !call.reads("the last window may start past the image"))
            {
                sweep.stops -= 1;
            }
        }
        Ok(Self { sweeps })
    }

    /// As [`Self::new`], for a pool, whose spec lets automatic padding be negative.
    pub fn pooling(call: &Call, image: &[usize], kernel: &[usize]) -> Result<Self> {
        let mut window = Self::new(call, image, kernel)?;
        if AutoPad::of(call)?.is_same() {
            window.skip(call, |_, sweep| sweep.image.saturating_sub(sweep.span(sweep.stops)));
        }
        Ok(window)
    }

    /// Over the image that a transposed operator makes from these sizes. Reads `output_padding` and
    /// `output_shape` too.
    pub fn transposed(call: &Call, stops: &[usize], kernel: &[usize]) -> Result<Self> {
        let (auto_pad, rank) = (AutoPad::of(call)?, stops.len());
        let extra = per_axis(call, "output_padding", rank, 0)?;
        let stated = call.optional_attribute::<Vec<usize>>("output_shape")?;
        let stated = stated.map(|_| per_axis(call, "output_shape", rank, 1)).transpose()?;
        let mut sweeps = Sweep::stated(call, stops, kernel)?;
        let full = |axis: usize, sweep: &Sweep| sweep.span(stops[axis]) + extra[axis];
        for (axis, sweep) in sweeps.iter_mut().enumerate() {
            sweep.stops = stops[axis];
            let full = full(axis, sweep);
            let same = auto_pad.is_same().then_some(sweep.stops * sweep.stride);
            if let Some(image) = stated.as_ref().map(|stated| stated[axis]).or(same) {
                let (before, after) = auto_pad.split(full.saturating_sub(image));
                // Before opset 11, the spec's text and its formula take opposite sides.
                let swapped = before != after
                    && call.version() < 11
                    && call.reads("the odd unit of padding is on the other side");
                (sweep.pad_before, sweep.pad_after) =
                    if swapped { (after, before) } else { (before, after) };
                sweep.image = image;
            } else {
                let image = full.checked_sub(sweep.pad_before + sweep.pad_after);
                sweep.image = image.ok_or_else(|| invalid!("`pads` exceed an axis of {full}"))?;
            }
        }
        let mut window = Self { sweeps };
        window.skip(call, |axis, sweep| sweep.image.saturating_sub(full(axis, sweep)));
        Ok(window)
    }

    /// Places the pixels of each axis that no stop covers. One goes at the end, as in the official
    /// tests. More are also what the spec's formula for the padding makes of a negative total,
    /// however its halving is rounded.
    fn skip(&mut self, call: &Call, spare: impl Fn(usize, &Sweep) -> usize) {
        let spare: Vec<_> =
            self.sweeps.iter().enumerate().map(|(axis, it)| spare(axis, it)).collect();
        let half: fn(usize) -> usize = if spare.iter().all(|&spare| spare < 2) {
            return;
        } else if call.reads("negative padding is split, with the odd pixel at the end") {
            |spare| spare / 2
        } else if call.reads("negative padding is split, with the odd pixel at the start") {
            |spare| spare.div_ceil(2)
        } else if call.reads("negative padding is split, with the smaller part at the start") {
            |spare| spare.saturating_sub(1) / 2
        } else {
            return;
        };
        self.sweeps.iter_mut().zip(spare).for_each(|(sweep, spare)| sweep.skipped = half(spare));
    }

    pub fn image_shape(&self) -> Vec<usize> {
        self.sweeps.iter().map(|sweep| sweep.image).collect()
    }

    pub fn kernel_shape(&self) -> Vec<usize> {
        self.sweeps.iter().map(|sweep| sweep.kernel).collect()
    }

    pub fn stops_shape(&self) -> Vec<usize> {
        self.sweeps.iter().map(|sweep| sweep.stops).collect()
    }

    /// For each stop and tap, the pixel that it reads; `None` in the padding.
    pub fn sources(&self) -> Result<Offsets> {
        self.offsets(&self.stops_shape(), &self.image_shape(), Sweep::source)
    }

    /// For each pixel and tap, the stop at which that tap is on it, if there is one.
    pub fn visitors(&self) -> Result<Offsets> {
        self.offsets(&self.image_shape(), &self.stops_shape(), Sweep::visitor)
    }

    fn offsets(
        &self,
        from: &[usize],
        to: &[usize],
        along: fn(&Sweep, usize, usize) -> Option<usize>,
    ) -> Result<Offsets> {
        let kernel = self.kernel_shape();
        shape::checked_count(&[shape::checked_count(from)?, shape::checked_count(&kernel)?])?;
        let taps: Vec<_> = shape::indices(&kernel).collect();
        let offset = |place: &[usize], tap: &[usize]| {
            self.sweeps.iter().enumerate().try_fold(0, |offset, (axis, sweep)| {
                Some(offset * to[axis] + along(sweep, place[axis], tap[axis])?)
            })
        };
        let all_taps = |place: Vec<usize>| taps.iter().map(|tap| offset(&place, tap)).collect();
        Ok(shape::indices(from).map(all_taps).collect())
    }
}
