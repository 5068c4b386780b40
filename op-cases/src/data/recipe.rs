//! A tensor's description, checked against its type. Nothing is drawn until it is asked for.

use opgauge_onnx::limits::MAX_RANK;
use opgauge_onnx::{DType, Scalar, Tensor};

use super::draw::{Draw, Target};
use super::limits::{self, Interval, Limits};
use super::put::Put;
use super::{Random, words};
use crate::build_error::BuildError;
use crate::format::input::{DRAW_KEYS, INPUT_KEYS};
use crate::format::number;
use crate::format::source::Mistake;
use crate::format::tree::{Item, Table, Value};

/// The most elements that the tensors of one case may have together.
pub(crate) const MAX_ELEMENTS: usize = 20_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Ascending,
    Descending,
}

pub(crate) struct Recipe {
    pub shape: Vec<usize>,
    /// That of `target`, except that strings are drawn as their handles.
    dtype: DType,
    target: Target,
    draw: Draw,
    /// How many times in a row each value appears.
    repeat: usize,
    /// The axis whose lanes are drawn and sorted one by one; otherwise the tensor is one lane.
    axis: Option<usize>,
    order: Option<Order>,
    puts: Vec<Put>,
}

impl Recipe {
    /// Reads a table of input keys, or a literal number or list. The table's own `domain` wins.
    pub fn read(item: &Item, dtype: DType, domain: Option<&Item>) -> Result<Self, BuildError> {
        if dtype == DType::String {
            return Ok(Self { dtype, ..Self::read(&words::as_handles(item)?, DType::U64, None)? });
        }
        let no_keys = Table::default();
        let is_table = matches!(item.value, Value::Table(_));
        let table = if is_table { item.fields(&[INPUT_KEYS, DRAW_KEYS])? } else { &no_keys };
        let target = target(table, dtype, domain)?;

        let mut draws = table.0.iter().filter(|entry| DRAW_KEYS.contains(&&*entry.key));
        let (first, second) = (draws.next(), draws.next());
        if let Some((first, second)) = first.zip(second) {
            let message = format!("an input takes `{}` or `{}`, not both", first.key, second.key);
            return Err(second.place.mistake(message).into());
        }
        let explicit = |values| Draw::explicit(&target, values).map(|(d, shape)| (d, Some(shape)));
        let (draw, implied) = match first {
            None if is_table => (Draw::ordinary(&target, item)?, None),
            None => explicit(item)?,
            Some(entry) if ["values", "constant"].contains(&&*entry.key) => explicit(&entry.item)?,
            Some(entry) => (Draw::read(&target, &entry.key, &entry.item)?, None),
        };
        let has_step = matches!(draw, Draw::Range(_) | Draw::OnGrid(_) | Draw::Distinct(_));
        if let Some(step) = table.get("step").filter(|_| !has_step) {
            let message = "`step` goes with `uniform`, `integers`, `distinct` or `range`";
            return Err(step.place.mistake(message).into());
        }

        if let Some(axis) = table.get("axis").filter(|_| table.get("values").is_some()) {
            return Err(axis.place.mistake("`values` already says what each lane holds").into());
        }

        let period = draw.period(dtype);
        let repeat = table.read("repeat", |repeat| match period {
            Some(period) if repeat.is("count") => Ok(period.max(1)),
            _ => number::count(repeat).map(|times| times.max(1)),
        })?;
        let shape = match (table.read("shape", shape)?, implied.filter(|_| repeat.is_none())) {
            (Some(shape), _) | (None, Some(shape)) => shape,
            (None, None) => {
                let length =
                    period.ok_or_else(|| item.place.mistake("this input needs a `shape`"))?;
                vec![length.saturating_mul(repeat.unwrap_or(1))]
            }
        };
        let place = &table.get("shape").unwrap_or(item).place;
        let span = shape.iter().fold(1, |product: usize, &dim| product.saturating_mul(dim.max(1)));
        if span > MAX_ELEMENTS || shape.len() > MAX_RANK {
            let message =
                format!("a case is limited to {MAX_ELEMENTS} elements, and rank {MAX_RANK}");
            return Err(place.mistake(message).into());
        }
        let count = shape.iter().product::<usize>();
        if let Some(given) = period
            .filter(|&given| count > 0 && given == 0)
            .or_else(|| period.filter(|&given| given > count && table.get("values").is_some()))
        {
            let message = format!("{given} values cannot fill the shape {shape:?}");
            return Err(place.mistake(message).into());
        }

        let orders = [("ascending", Order::Ascending), ("descending", Order::Descending)];
        let puts = table.get("put").map_or(&[][..], Item::one_or_many);
        Ok(Self {
            repeat: repeat.unwrap_or(1),
            axis: table.read("axis", |item| axis(item, shape.len()))?,
            order: table.read("sort", |item| item.choice(&orders))?,
            puts: puts.iter().map(|put| Put::read(put, dtype, &shape)).collect::<Result<_, _>>()?,
            shape,
            dtype,
            target,
            draw,
        })
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_independent(&self) -> bool {
        self.draw.is_independent()
            && self.repeat == 1
            && self.order.is_none()
            && self.puts.is_empty()
    }

    pub fn draw(&self, mut random: Random) -> Tensor {
        let (dtype, count) = (self.target.dtype, self.elements());
        let (length, stride) = match self.axis {
            Some(axis) => (self.shape[axis], self.shape[axis + 1..].iter().product()),
            None => (count, 1),
        };
        let mut bits = vec![0; count];
        for lane in 0..count.checked_div(length).unwrap_or(0) {
            let mut values =
                self.draw.lane(&self.target, length.div_ceil(self.repeat), &mut random);
            if let Some(order) = self.order {
                let value = |bits: &u64| Scalar::from_bits(dtype, *bits);
                values.sort_by(|a, b| limits::compare(value(a), value(b)));
                if order == Order::Descending {
                    values.reverse();
                }
            }
            let start = lane / stride * stride * length + lane % stride;
            for index in 0..length {
                bits[start + index * stride] = values[index / self.repeat];
            }
        }
        self.puts.iter().for_each(|put| put.apply(&mut bits, &self.shape));
        Tensor::from_bits(self.dtype, self.shape.clone(), bits).expect("the shape has been checked")
    }
}

fn target(table: &Table, dtype: DType, domain: Option<&Item>) -> Result<Target, Mistake> {
    let limits = Limits::of(dtype);
    let mut room = Interval(limits.min, limits.max);
    if let Some(domain) = table.get("domain").or(domain) {
        let (low, high) = number::pair(domain, dtype)?;
        room = room.meet(Interval(low, high));
    }
    let step = table.read("step", |item| {
        let step = number::evaluate(item, dtype)?;
        let is_usable = step.to_f64().is_finite() && step.to_f64() != 0.0;
        if is_usable { Ok(step) } else { Err(item.expected("a step that is not zero")) }
    })?;
    let room = if dtype.is_float() { room } else { room.integers() };
    Ok(Target { dtype, room, step, nonzero: table.read("nonzero", Item::flag)?.unwrap_or(false) })
}

fn shape(item: &Item) -> Result<Vec<usize>, Mistake> {
    item.list()?.iter().map(number::count).collect()
}

fn axis(item: &Item, rank: usize) -> Result<usize, Mistake> {
    let (axis, signed_rank) = (number::integer(item)?, rank as i64);
    if (-signed_rank..signed_rank).contains(&axis) {
        return Ok(axis.rem_euclid(signed_rank) as usize);
    }
    Err(item.place.mistake(format!("a tensor of rank {rank} has no axis {axis}")))
}
