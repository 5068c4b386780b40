//! Patterns in where an answer misses.
//!
//! Ids are made from the words of a cause, so those must stay as they are.

use opgauge_results::{Lead, LeadKind};

use super::misses::{Misses, Point};

pub(super) const TAIL: &str = "only the last elements are wrong";
/// A kernel's scalar remainder is shorter than this.
const WIDEST_VECTOR: usize = 16;

pub(super) fn leads(misses: &Misses) -> impl Iterator<Item = Lead> + use<> {
    tail(misses).into_iter().chain(slices(misses))
}

/// Whether every output that misses has a pattern, and whether any of them shows it well.
fn in_each_output(
    misses: &Misses,
    has: impl Fn(&[usize], &[usize]) -> Option<bool>,
) -> Option<bool> {
    let mut shown = None;
    for (output, got) in misses.got.iter().enumerate() {
        let own = misses.missed().filter(|point| point.output == output);
        let offsets: Vec<_> = own.map(|point| point.offset).collect();
        if !offsets.is_empty() {
            shown = shown.max(Some(has(got.shape(), &offsets)?));
        }
    }
    // A misplaced NaN follows the data, and the data may well have it at one end.
    shown.map(|is_firm| is_firm && misses.missed().all(|point| point.want.to_f64().is_finite()))
}

/// Misses that keep to the end of the output, or to the end of each row.
pub(super) fn tail(misses: &Misses) -> Option<Lead> {
    let is_remainder = |tail: usize, length: usize| {
        tail == 1 || (tail <= length % WIDEST_VECTOR && tail * 2 <= length)
    };
    let is_firm = in_each_output(misses, |shape, offsets| {
        let (count, width) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
        let last = count - offsets[0];
        let columns = width - offsets.iter().map(|at| at % width).min()?;
        if is_remainder(last, count) && (last == 1 || last < width) {
            return Some(count >= 5 * last.min(3));
        }
        let rows = offsets.chunk_by(|a, b| a / width == b / width).count();
        (width >= 3 && is_remainder(columns, width) && rows * 2 >= count / width)
            .then_some(rows >= 4)
    })?;
    let evidence = "Every miss is at the end of the output or of a row.";
    Some(Lead { weak: !is_firm, ..Lead::new(LeadKind::Pattern, TAIL, evidence) })
}

/// Misses that keep to one part of the output, and fill most of it.
fn slices(misses: &Misses) -> Vec<Lead> {
    /// Whether the part holds an index, on an axis of some size. No axis means the flat output.
    type Part = (&'static str, Option<usize>, fn(usize, usize) -> bool);
    let parts: [Part; 5] = [
        ("only the first element is wrong", None, |at, _| at == 0),
        ("only the first slice of axis 0 is right", Some(0), |at, _| at > 0),
        ("only the last slice of axis 0 is wrong", Some(0), |at, size| at + 1 == size),
        ("only the first channel is right", Some(1), |at, _| at > 0),
        ("only the last channel is wrong", Some(1), |at, size| at + 1 == size),
    ];
    let lead = |(cause, axis, holds): Part| {
        let is_firm = in_each_output(misses, |shape, offsets| {
            let count: usize = shape.iter().product();
            let (size, stride) = match axis {
                Some(axis) if axis + 1 < shape.len() => {
                    (shape[axis], shape[axis + 1..].iter().product())
                }
                Some(_) => return None,
                None => (count, 1),
            };
            let part = (0..size).filter(|&at| holds(at, size)).count() * (count / size);
            let fits = offsets.iter().all(|at| holds(at / stride % size, size))
                && offsets.len() * 4 >= part * 3
                && (part < count || axis.is_none());
            fits.then_some(count - part >= 8 && (axis.is_none() || (part >= 4 && size > 2)))
        })?;
        let evidence = "The rest of the output is right.";
        Some(Lead { weak: !is_firm, ..Lead::new(LeadKind::Pattern, cause, evidence) })
    };
    parts.into_iter().filter_map(lead).collect()
}

/// An answer that is one value throughout.
pub(super) fn uniform(misses: &Misses) -> Option<Lead> {
    let all = |is: fn(f64) -> bool| misses.points.iter().all(|it: &Point| is(it.got.to_f64()));
    let cause = match () {
        _ if all(|x| x == 0.0) => "every element is 0",
        _ if all(f64::is_nan) => "every element is NaN",
        _ => return None,
    };
    let weak = misses.missed().count() < 8;
    misses.missed().next().map(|_| Lead { weak, ..Lead::new(LeadKind::Pattern, cause, "") })
}
