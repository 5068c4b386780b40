//! Row-major offsets, indices and broadcasting.

pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The offset of an index.
#[inline]
pub fn offset(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(index).fold(0, |offset, (dim, i)| offset * dim + i)
}

/// The index at an offset.
pub fn unravel(shape: &[usize], offset: usize) -> Vec<usize> {
    let mut index: Vec<_> = index_from_last_axis(shape, offset).collect();
    index.reverse();
    index
}

#[inline]
fn index_from_last_axis(shape: &[usize], mut offset: usize) -> impl Iterator<Item = usize> {
    shape.iter().rev().map(move |&dim| {
        let position = offset % dim.max(1);
        offset /= dim.max(1);
        position
    })
}

/// Moves to the next index, wrapping after the last.
#[inline]
pub fn advance(shape: &[usize], index: &mut [usize]) {
    for (i, &dim) in index.iter_mut().zip(shape).rev() {
        *i += 1;
        if *i < dim {
            return;
        }
        *i = 0;
    }
}

/// The shape that all of `shapes` broadcast to, if there is one.
pub fn broadcast(shapes: &[&[usize]]) -> Option<Vec<usize>> {
    let mut result = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (size, &dim) in result.iter_mut().rev().zip(shape.iter().rev()) {
            if *size == 1 {
                *size = dim;
            } else if dim != 1 && dim != *size {
                return None;
            }
        }
    }
    Some(result)
}

/// The offset in an `operand` for an index into a shape that it broadcasts to.
#[inline]
pub fn broadcast_offset(operand: &[usize], index: &[usize]) -> usize {
    wrapped_offset(operand, index.iter().rev().copied())
}

/// The offset in an `operand` for an offset in the `result` that it broadcasts to.
#[inline]
pub fn broadcast_source(operand: &[usize], result: &[usize], offset: usize) -> usize {
    wrapped_offset(operand, index_from_last_axis(result, offset))
}

/// A position past the end of its axis wraps around, so that an axis of one element repeats.
#[inline]
fn wrapped_offset(shape: &[usize], index_from_last_axis: impl Iterator<Item = usize>) -> usize {
    let (mut offset, mut stride) = (0, 1);
    for (&dim, position) in shape.iter().rev().zip(index_from_last_axis) {
        if dim > 1 {
            offset += stride * if position < dim { position } else { position % dim };
            stride *= dim;
        }
    }
    offset
}
