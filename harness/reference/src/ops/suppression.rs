//! NonMaxSuppression.

use std::cmp::Ordering;

use foldhash::{HashMap, HashMapExt};
use opgauge_onnx::DType;

use super::{Operator, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, covers, require};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[op("NonMaxSuppression", non_max_suppression)];

/// The low and high end along each axis.
#[derive(Clone, Copy)]
struct Rectangle([[Num; 2]; 2]);

impl Rectangle {
    fn new([a, b, c, d]: [Num; 4], centred: bool) -> Self {
        Self([[a, c], [b, d]].map(|[p, q]| {
            let [p, q] = if centred { [p - q / 2.0, p + q / 2.0] } else { [p, q] };
            [p.min(q), p.max(q)]
        }))
    }

    /// The area in common with another.
    fn shared(self, other: Self) -> Num {
        let [height, width] = [0, 1].map(|axis| {
            let ([low, high], [other_low, other_high]) = (self.0[axis], other.0[axis]);
            (high.min(other_high) - low.max(other_low)).max(low.constant(0))
        });
        height * width
    }

    /// A bool: whether the intersection over the union is above `threshold`.
    fn overlaps(self, other: Self, threshold: Num) -> Num {
        let shared = self.shared(other);
        if shared.value() == 0.0 && shared.bound() == 0.0 {
            return Num::bool(false);
        }
        let union = self.shared(self) + other.shared(other) - shared;
        let ratio = match shared.bound() + union.bound() == 0.0 {
            // The spec keeps a box at the very threshold, which must then mean the rounded ratio.
            true => union.constant(union.working().format().round(shared.value() / union.value())),
            false => shared / union,
        };
        ratio.compare(threshold, Ordering::is_gt).open_if(ratio.is_nan())
    }
}

/// An image, a class and a box.
type Row = [usize; 3];

/// The spec gives a set of rows, in no order, and does not say which of two equal scores wins.
fn non_max_suppression(call: &Call) -> Result<Value> {
    let (mut rows, contested) = select(call, |_| None)?;
    let answer = call.answer(0).filter(|answer| matches!(answer.shape(), [_, 3]));
    // A later node is taken to get one class's boxes in the order of their scores.
    let several_lists = rows.windows(2).any(|pair| pair[0][..2] != pair[1][..2]);
    let follows = (contested || rows.len() > 1)
        && call.reads("the backend's order stands, of the rows and of equal scores");
    if let Some(answer) = answer.filter(|_| follows) {
        let mut places = HashMap::new();
        for place in 0..answer.shape()[0] {
            places
                .entry([0, 1, 2].map(|i| answer.get(3 * place + i).to_i128() as usize))
                .or_insert(place);
        }
        (rows, _) = select(call, |row| Some(places.contains_key(&row)))?;
        rows.sort_by_key(|row| places.get(row).copied().unwrap_or(usize::MAX));
    }
    let unseen = follows && call.answer(0).is_none();
    covers!(!(unseen && contested), "the size of its output depends on how a tie is broken");
    let elements = rows.iter().flatten().map(|&n| Num::int(n).open_if(unseen && several_lists));
    Value::new(DType::I64, &[rows.len(), 3], elements.collect())
}

/// The selected rows, and whether any decision could have gone the other way. In such a decision
/// a row is favoured if it is `wanted`.
fn select(call: &Call, wanted: impl Fn(Row) -> Option<bool>) -> Result<(Vec<Row>, bool)> {
    let (boxes, scores) = (call.input(0)?, call.input(1)?);
    let [batch, classes, count] = scores.dims()?;
    require!(boxes.shape() == [batch, count, 4], "`boxes` must have shape [{batch}, {count}, 4]");
    let scalar = |position| call.optional_input(position).map(Value::single).transpose();
    let limit = scalar(2)?.map_or(0, Num::integer);
    let (overlap, lowest) = (scalar(3)?.unwrap_or(call.number(DType::F32, 0)), scalar(4)?);
    let centred: bool = call.attribute("center_point_box")?;

    let (mut rows, mut contested) = (Vec::new(), false);
    for list in (0..batch.saturating_mul(classes)).take(scores.len()) {
        let (image, class) = (list / classes, list % classes);
        let wanted = |i: usize| wanted([image, class, i]);
        let score = |i: usize| scores.get(list * count + i);
        let rectangle =
            |i: usize| Rectangle::new([0, 1, 2, 3].map(|k| boxes.at(&[image, i, k])), centred);
        // NaN has no place in the order, nor on either side of the threshold.
        let is_unranked = |i: usize| score(i).is_nan() || score(i).is_open();
        let unordered = (0..count).any(is_unranked);
        let too_low = |i: usize| match is_unranked(i) {
            true => wanted(i) == Some(false),
            false => lowest.is_some_and(|lowest| score(i).value() < lowest.value()),
        };
        let mut left: Vec<_> =
            (0..count).filter(|&i| !too_low(i)).map(|i| (i, rectangle(i))).collect();
        left.sort_by(|a, b| score(b.0).value().total_cmp(&score(a.0).value()));
        contested |= unordered;
        for _ in 0..limit {
            let Some(&first) = left.first() else { break };
            let ties = |i: usize| {
                score(i).value() == score(first.0).value() || score(i).is_near(score(first.0))
            };
            let mut tied = left.iter().copied().take_while(|&(i, _)| unordered || ties(i));
            contested |= tied.clone().nth(1).is_some();
            let (best, chosen) = tied.find(|&(i, _)| wanted(i) != Some(false)).unwrap_or(first);
            rows.push([image, class, best]);
            left.retain(|&(i, other)| {
                let suppressed =
                    if i == best { Num::bool(true) } else { chosen.overlaps(other, overlap) };
                contested |= suppressed.bound() > 0.0;
                wanted(i).filter(|_| suppressed.bound() > 0.0).unwrap_or(!suppressed.is_true())
            });
        }
    }
    Ok((rows, contested))
}
