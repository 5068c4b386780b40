//! Cuts inputs and weights down. The reference tells which cuts leave a valid model.

use std::collections::BTreeSet;
use std::ops::Range;

use opgauge_onnx::{DType, Tensor};

use super::Search;
use super::search::Reply;
use crate::slice::slice;
use crate::{Dependence, Error, Operand};

/// Stored integers up to this many are settings, such as axes and pads, not data.
const LONGEST_SETTING: usize = 16;

pub(super) fn is_setting(operand: &Operand) -> bool {
    let tensor = &operand.tensor;
    operand.dependence != Dependence::Data
        && tensor.dtype() == DType::I64
        && tensor.len() <= LONGEST_SETTING
}

pub(super) fn reduce(search: &mut Search) -> Result<(), Error> {
    // Without the reference, nothing says whether a cut leaves the model valid.
    let can_cut = search.seen.check.is_some() && search.best.sets.len() == 1;
    while can_cut && !search.is_spent() && cut_once(search)? {}
    Ok(())
}

fn cut_once(search: &mut Search) -> Result<bool, Error> {
    let operands = search.best.operands();
    let data = operands.iter().enumerate().filter(|(_, operand)| !is_setting(operand));
    let axes: Vec<_> = data
        .flat_map(|(index, operand)| {
            operand.tensor.shape().iter().enumerate().map(move |(axis, &size)| (size, index, axis))
        })
        .collect();
    let sizes: BTreeSet<_> = axes.iter().map(|axis| axis.0).filter(|&size| size > 1).collect();
    for size in sizes.into_iter().rev() {
        // Axes of one size are often one dimension of the model, and must shrink together.
        let all: Vec<_> = axes.iter().filter(|it| it.0 == size).map(|it| (it.1, it.2)).collect();
        let mut groups = vec![all.clone()];
        for (at, &first) in all.iter().enumerate() {
            groups.push(vec![first]);
            groups.extend(all[at + 1..].iter().take(3).map(|&second| vec![first, second]));
        }
        groups.retain(|group| group.len() < all.len());
        for group in std::iter::once(&all).chain(&groups) {
            for range in parts(size) {
                if search.is_spent() {
                    return Ok(false);
                }
                let smaller = cut(&operands, group, size, &range);
                if search.offer(search.best.with_operands(&smaller))? == Reply::Taken {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// What to keep of an axis, smallest first.
fn parts(size: usize) -> Vec<Range<usize>> {
    let lengths =
        BTreeSet::from([1, size / 2, size.div_ceil(2), size - size.div_ceil(4), size - 1]);
    lengths.into_iter().flat_map(|length| [0..length, size - length..size]).collect()
}

/// Keeps `range` of each of the `axes`, which have this `size`. A setting that names the size, as
/// the shape of a Reshape may, follows it.
fn cut(
    operands: &[Operand],
    axes: &[(usize, usize)],
    size: usize,
    range: &Range<usize>,
) -> Vec<Operand> {
    let mut operands = operands.to_vec();
    for &(index, axis) in axes {
        let tensor = &mut operands[index].tensor;
        *tensor = slice(tensor, axis, range.clone()).unwrap_or_else(|| tensor.clone());
    }
    for Operand { tensor, .. } in operands.iter_mut().filter(|it| size > 4 && is_setting(it)) {
        let follow = |n: i128| if n == size as i128 { range.len() as i128 } else { n };
        let values = tensor.values().map(|value| follow(value.to_i128()));
        *tensor = Tensor::from_values(DType::I64, tensor.shape().to_vec(), values)
            .expect("the shape is unchanged");
    }
    operands
}
