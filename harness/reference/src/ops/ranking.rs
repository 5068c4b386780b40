//! Finding the largest or smallest elements of each line. A line that holds NaN has no order.

use std::cmp::Ordering;

use opgauge_onnx::{DType, Tensor};

use super::{Operator, multi, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("ArgMax", |call| arg_extreme(call, Ordering::Greater)),
    op("ArgMin", |call| arg_extreme(call, Ordering::Less)),
    multi("TopK", top_k),
];

fn is_unordered(line: &[Num]) -> bool {
    line.iter().any(|x| x.is_nan() || x.saturated().is_open())
}

/// Whether a backend might rank the two otherwise than their true values do.
fn may_swap(a: Num, b: Num) -> bool {
    a.saturated().is_near(b.saturated())
        || (a.value() != b.value() && a.saturated().value() == b.saturated().value())
}

fn arg_extreme(call: &Call, side: Ordering) -> Result<Value> {
    let x = call.input(0)?;
    let axis = shape::axis(call.attribute("axis")?, x.rank())?;
    let rest = shape::without(x.shape(), &[axis]);
    require!(x.shape()[axis] > 0 || rest.contains(&0), "axis {axis} must not be empty");
    let last = call.optional_attribute("select_last_index")?.unwrap_or(false);
    let indices = x.reduce(DType::I64, &[axis], |line| {
        let best = (1..line.len()).fold(0, |best, i| match line[i].order(line[best]) {
            Some(order) if order == side || (last && order.is_eq()) => i,
            _ => best,
        });
        let unordered = is_unordered(line);
        let rivals = (0..line.len()).filter(|&i| unordered || may_swap(line[i], line[best]));
        Num::int(best).or(rivals.map(Num::int))
    })?;
    if call.attribute("keepdims")? { Ok(indices) } else { indices.reshape(&rest) }
}

fn top_k(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let axis = shape::axis(call.attribute("axis")?, x.rank())?;
    let length = x.shape()[axis];
    let given = match call.optional_input(1) {
        Some(k) => k.single()?.integer(),
        None => call.attribute::<i64>("k")?.into(),
    };
    let k = usize::try_from(given).ok().filter(|&k| k <= length);
    let k = k.ok_or_else(|| invalid!("k = {given} is outside 0..={length}"))?;
    let largest = call.optional_attribute("largest")?.unwrap_or(true);
    let any_order = k > 1 && call.optional_attribute("sorted")? == Some(false);

    let (mut shape, stride) = (x.shape().to_vec(), shape::strides(x.shape())[axis]);
    shape[axis] = k;
    // The offsets of one line's elements, in a tensor whose lines have this length.
    let offsets = |line: usize, length: usize| {
        (0..length).map(move |i| (line / stride * length + i) * stride + line % stride)
    };
    let answer = |position| call.answer(position).filter(|answer| answer.shape() == shape);
    let count = shape::checked_count(&shape)?;
    let (mut values, mut indices) = (vec![Num::int(0); count], vec![Num::int(0); count]);
    for number in 0..count / k.max(1) {
        let line: Vec<_> = offsets(number, length).map(|offset| x.get(offset)).collect();
        let ranking = Ranking::of(&line, largest, k, any_order);
        let answered =
            |answer: &Tensor| offsets(number, k).map(|at| answer.get(at).to_f64()).collect();
        let is_free = (0..k).any(|place| ranking.is_free(place));
        let chosen = match (answer(0).map(answered), answer(1).map(answered)) {
            _ if !(is_free
                && call.reads("the backend's order stands where the spec gives none")) =>
            {
                ranking.first()
            }
            (_, Some(indices)) => ranking.following(indices),
            (Some(values), None) if !is_unordered(&line) => ranking.following_values(values),
            _ => ranking
                .first()
                .into_iter()
                .enumerate()
                .map(|(place, i)| i.open_if(ranking.is_free(place)))
                .collect(),
        };
        for (offset, index) in offsets(number, k).zip(chosen) {
            values[offset] = line[index.integer() as usize].open_if(index.is_open());
            indices[offset] = index;
        }
    }
    Ok(vec![Value::new(x.dtype(), &shape, values)?, Value::new(DType::I64, &shape, indices)?])
}

/// The order of one line, of which the first `k` are taken.
struct Ranking {
    /// Indices, best first.
    ranked: Vec<usize>,
    /// For each index, a rank that it shares with those that a backend may swap it with.
    tiers: Vec<usize>,
    k: usize,
    largest: bool,
    any_order: bool,
}

impl Ranking {
    fn of(line: &[Num], largest: bool, k: usize, any_order: bool) -> Self {
        let mut ranked: Vec<_> = (0..line.len()).collect();
        // The sort is stable, so the lower index wins a tie.
        ranked.sort_by(|&a, &b| {
            let (a, b) = if largest { (line[b], line[a]) } else { (line[a], line[b]) };
            a.order(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
        });
        let mut tiers = vec![0; line.len()];
        if !is_unordered(line) {
            for pair in ranked.windows(2) {
                tiers[pair[1]] =
                    tiers[pair[0]] + usize::from(!may_swap(line[pair[0]], line[pair[1]]));
            }
        }
        Self { ranked, tiers, k, largest, any_order }
    }

    /// Whether another element may stand in this place.
    fn is_free(&self, place: usize) -> bool {
        let tier = |place: usize| self.ranked.get(place).map(|&i| self.tiers[i]);
        self.any_order
            || tier(place + 1) == tier(place)
            || (place > 0 && tier(place - 1) == tier(place))
    }

    fn first(&self) -> Vec<Num> {
        self.ranked[..self.k].iter().map(|&i| Num::int(i)).collect()
    }

    /// The backend's indices if they are allowed, and otherwise ours.
    fn following(&self, indices: Vec<f64>) -> Vec<Num> {
        let mut left: Vec<_> = self.tiers.iter().copied().map(Some).collect();
        let take = |&i: &f64| left.get_mut(usize::try_from(i as i64).ok()?)?.take();
        let mut tiers: Vec<_> = indices.iter().map(take).collect();
        if self.any_order {
            tiers.sort_unstable();
        }
        match tiers.into_iter().eq(self.ranked[..self.k].iter().map(|&i| Some(self.tiers[i]))) {
            true => indices.into_iter().map(Num::int).collect(),
            false => self.first(),
        }
    }

    /// Our indices, in the order that the backend's values suggest if any order is allowed.
    fn following_values(&self, values: Vec<f64>) -> Vec<Num> {
        let side = if self.largest { -1.0 } else { 1.0 };
        let mut places: Vec<_> = (0..self.k).collect();
        places.sort_by(|&a, &b| (side * values[a]).total_cmp(&(side * values[b])));
        let mut indices = vec![0.0; self.k];
        places.into_iter().zip(&self.ranked).for_each(|(place, &i)| indices[place] = i as f64);
        self.following(indices)
    }
}
