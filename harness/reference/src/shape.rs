//! Shapes, axes, strides and broadcasting.

use std::collections::BTreeSet;

pub(crate) use opgauge_onnx::shape::{advance, broadcast_offset, offset, strides, unravel};

use crate::arithmetic::Num;
use crate::error::{Result, covers, invalid, require};
use crate::memory;

/// Elements of one tensor that the reference computes, at 24 bytes each.
pub(crate) const MAX_COMPUTED_ELEMENTS: usize = 1 << 27;

/// The number of elements of a tensor about to be computed, if that is within the limits.
pub(crate) fn checked_count(shape: &[usize]) -> Result<usize> {
    let count = opgauge_onnx::element_count(shape)?;
    covers!(
        count <= MAX_COMPUTED_ELEMENTS,
        "a result of shape {shape:?} is over the limit of {MAX_COMPUTED_ELEMENTS} computed elements"
    );
    memory::make_room(count * size_of::<Num>())?;
    Ok(count)
}

/// A position among `length` that may count from the end: an axis, or an index along one.
pub(crate) fn position(given: i64, length: usize, what: &str) -> Result<usize> {
    let from_start = if given < 0 { given.saturating_add(length as i64) } else { given };
    let inside = usize::try_from(from_start).ok().filter(|&position| position < length);
    inside.ok_or_else(|| invalid!("{what} {given} is outside -{length}..{length}"))
}

pub(crate) fn axis(given: i64, rank: usize) -> Result<usize> {
    position(given, rank, "axis")
}

/// Distinct axes, in the order given.
pub(crate) fn axes(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes = given.iter().map(|&given| axis(given, rank)).collect::<Result<Vec<_>>>()?;
    require!((0..axes.len()).all(|i| !axes[..i].contains(&axes[i])), "axes {given:?} repeat");
    Ok(axes)
}

/// The axes in order, each once, for an operator to which naming one twice changes nothing.
pub(crate) fn axis_set(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let set: BTreeSet<_> = given.iter().map(|&given| axis(given, rank)).collect::<Result<_>>()?;
    Ok(set.into_iter().collect())
}

/// As [`axes`], for an operator whose spec allows a repeated axis but gives it no meaning.
pub(crate) fn unrepeated_axes(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let distinct = axis_set(given, rank)?.len() == given.len();
    covers!(distinct, "axes {given:?} repeat, and the spec leaves the result undefined");
    axes(given, rank)
}

/// Sizes from an attribute or an input, which must not be negative.
pub(crate) fn sizes(given: &[i64], what: &str) -> Result<Vec<usize>> {
    let size = |&size| {
        usize::try_from(size).map_err(|_| invalid!("{what} {given:?} must not be negative"))
    };
    given.iter().map(size).collect()
}

/// The shape with `axes` left out.
pub(crate) fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

/// Every index of a shape, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let shape = shape.to_vec();
    (0..shape.iter().product()).map(move |offset| unravel(&shape, offset))
}

/// The shape that all of `shapes` broadcast to.
pub(crate) fn broadcast(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let result = opgauge_onnx::shape::broadcast(shapes);
    result.ok_or_else(|| invalid!("shapes {shapes:?} do not broadcast"))
}

/// The offsets of a broadcast operand, in the result's order, where its own axes lie together:
/// each of its `length` elements comes `repeats` times, and then all come again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cycle {
    length: usize,
    repeats: usize,
    offset: usize,
    given: usize,
}

impl Cycle {
    pub fn of(operand: &[usize], result: &[usize]) -> Option<Self> {
        let own = &operand[operand.iter().take_while(|&&dim| dim == 1).count()..];
        let trailing = own.iter().rev().take_while(|&&dim| dim == 1).count();
        let (outer, inner) = result.split_at(result.len() - trailing);
        let (length, repeats) = (own.iter().product(), inner.iter().product());
        outer.ends_with(&own[..own.len() - trailing]).then_some(Self {
            length,
            repeats,
            offset: 0,
            given: 0,
        })
    }

    /// The result is not empty.
    pub fn starting_at(self, start: usize) -> Self {
        Self { offset: start / self.repeats % self.length, given: start % self.repeats, ..self }
    }

    /// The offset for the result's next element.
    #[inline]
    pub fn advance(&mut self) -> usize {
        let offset = self.offset;
        self.given += 1;
        if self.given == self.repeats {
            (self.given, self.offset) = (0, if offset + 1 == self.length { 0 } else { offset + 1 });
        }
        offset
    }
}
