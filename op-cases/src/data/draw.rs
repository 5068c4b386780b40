//! The ways to draw values, each fitted to a type and a domain.

use std::collections::HashMap;

use opgauge_onnx::{DType, Scalar};

use super::Random;
use super::limits::{self, Interval, Limits};
use crate::build_error::BuildError;
use crate::format::number::{self, apply};
use crate::format::tree::{Item, Value};

const ONE: Scalar = Scalar::Int(1);

pub(super) enum Draw {
    /// These values, over and over.
    Cycle(Vec<Scalar>),
    Range(Grid),
    Linspace(f64, f64),
    /// Every bit pattern of the type.
    Exhaustive,
    Among(Vec<Scalar>),
    Uniform(f64, f64),
    OnGrid(Grid),
    Distinct(Grid),
    Normal {
        mean: f64,
        deviation: f64,
    },
    /// Signs, each with the magnitudes that it may take.
    Magnitudes(Vec<(f64, f64, f64)>),
}

/// Evenly spaced values.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    start: Scalar,
    step: Scalar,
    count: u128,
}

impl Grid {
    fn at(&self, index: u128) -> Scalar {
        apply('+', self.start, apply('*', Scalar::Int(index as i128), self.step))
    }

    /// How many steps from the start `value` lies, rounded up or down.
    fn steps_to(&self, value: Scalar, round: fn(f64) -> f64) -> i128 {
        limits::to_integer(apply('/', apply('-', value, self.start), self.step), round).to_i128()
    }
}

/// What a draw must fit.
pub(super) struct Target {
    pub dtype: DType,
    /// The finite values of the type that lie in the domain.
    pub room: Interval,
    pub step: Option<Scalar>,
    pub nonzero: bool,
}

impl Target {
    fn unfit(&self, item: &Item) -> BuildError {
        let message = format!("{} holds nothing of `{item}` in this input's domain", self.dtype);
        BuildError::Absent(item.place.mistake(message))
    }

    /// The part of `wanted` that there is room for. A float interval must not shrink to a point.
    fn fit(&self, wanted: Interval, item: &Item) -> Result<Interval, BuildError> {
        let fitted = wanted.meet(self.room);
        let is_point = |Interval(low, high)| limits::compare(low, high).is_eq();
        let has_shrunk = self.dtype.is_float() && is_point(fitted) && !is_point(wanted);
        let fitted = if self.dtype.is_float() { fitted } else { fitted.integers() };
        if fitted.is_empty() || has_shrunk { Err(self.unfit(item)) } else { Ok(fitted) }
    }

    fn interval(&self, item: &Item) -> Result<Interval, BuildError> {
        let (low, high) = number::pair(item, self.dtype)?;
        let is_literal = item.one_or_many().iter().all(|end| !matches!(end.value, Value::Text(_)));
        if is_literal && Interval(low, high).is_empty() {
            return Err(item.place.mistake("the lower limit must come first").into());
        }
        Ok(Interval(low, high))
    }

    /// The steps from the lower limit of `wanted` that there is room for.
    fn grid(&self, wanted: Interval, step: Scalar, item: &Item) -> Result<Grid, BuildError> {
        let fitted = self.fit(wanted, item)?;
        if step.to_f64() <= 0.0 {
            return Err(item.place.mistake("only `range` takes a negative `step`").into());
        }
        let start = if wanted.0.to_f64().abs() < 1e30 { wanted.0 } else { fitted.0 };
        let mut grid = Grid { start, step, count: 0 };
        if !self.dtype.is_float() {
            grid.start = limits::to_integer(start, f64::ceil);
            grid.step = limits::to_integer(step, f64::ceil);
        }
        let (first, last) =
            (grid.steps_to(fitted.0, f64::ceil), grid.steps_to(fitted.1, f64::floor));
        let count = last.saturating_sub(first).saturating_add(1);
        if !(1..=1 << 64).contains(&count) {
            return Err(self.unfit(item));
        }
        Ok(Grid { start: grid.at(first as u128), count: count as u128, ..grid })
    }

    fn exact(&self, item: &Item) -> Result<Scalar, BuildError> {
        let value = number::evaluate(item, self.dtype)?;
        if limits::holds(self.dtype, value) {
            return Ok(value);
        }
        Err(BuildError::Absent(item.place.mistake(format!("{} cannot hold {item}", self.dtype))))
    }

    /// Those of the listed values that the type and the domain have room for.
    fn fitting(&self, list: &Item) -> Result<Vec<Scalar>, BuildError> {
        let mut values = Vec::new();
        for item in list.list()? {
            let value = number::evaluate(item, self.dtype)?;
            let is_inside = !value.to_f64().is_finite() || self.room.contains(value);
            let is_zero = value.stored_as(self.dtype).to_f64() == 0.0;
            let is_barred = is_zero && (self.nonzero || value.to_f64() != 0.0);
            if limits::holds(self.dtype, value) && is_inside && !is_barred {
                values.push(value);
            }
        }
        if values.is_empty() { Err(self.unfit(list)) } else { Ok(values) }
    }

    fn range(&self, item: &Item) -> Result<Draw, BuildError> {
        let (start, stop) = number::pair(item, self.dtype)?;
        let mut grid = Grid { start, step: self.step.unwrap_or(ONE), count: 0 };
        grid.count = grid.steps_to(stop, f64::ceil).max(0) as u128;
        let ends = [0, 1, grid.count.saturating_sub(1)].into_iter().filter(|&at| at < grid.count);
        let mut values = ends.map(|at| grid.at(at));
        match values.find(|&value| !limits::holds(self.dtype, value)) {
            None => Ok(Draw::Range(grid)),
            Some(value) => Err(BuildError::Absent(
                item.place.mistake(format!("{} cannot hold {value}", self.dtype)),
            )),
        }
    }

    fn magnitudes(&self, item: &Item) -> Result<Draw, BuildError> {
        let limits = Limits::of(self.dtype);
        let Interval(low, high) =
            self.interval(item)?.meet(Interval(limits.min_subnormal, limits.max));
        let side = |sign: f64| {
            let (a, b) = (sign * self.room.0.to_f64(), sign * self.room.1.to_f64());
            let (low, high) = (low.to_f64().max(a.min(b)), high.to_f64().min(a.max(b)));
            (low < high).then_some((sign, low, high))
        };
        let sides: Vec<_> = [1.0, -1.0].into_iter().filter_map(side).collect();
        if sides.is_empty() { Err(self.unfit(item)) } else { Ok(Draw::Magnitudes(sides)) }
    }
}

impl Draw {
    /// Signed values that f16 and bf16 hold exactly.
    pub fn ordinary(target: &Target, item: &Item) -> Result<Self, BuildError> {
        let (reach, step) = if target.dtype.is_float() { (4, 1.0 / 64.0) } else { (100, 1.0) };
        let wanted = Interval(Scalar::Int(-reach), Scalar::Int(reach));
        target.grid(wanted, target.step.unwrap_or(Scalar::Float(step)), item).map(Self::OnGrid)
    }

    /// Explicit values, which may be nested lists, with their shape.
    pub fn explicit(target: &Target, item: &Item) -> Result<(Self, Vec<usize>), BuildError> {
        let (mut level, mut shape) = (vec![item], Vec::new());
        while let Some(Value::List(first)) = level.first().map(|item| &item.value) {
            shape.push(first.len());
            let mut next = Vec::new();
            for item in level {
                if item.list()?.len() != first.len() {
                    return Err(item.place.mistake("these lists differ in length").into());
                }
                next.extend(item.list()?);
            }
            level = next;
        }
        let values = level.into_iter().map(|item| target.exact(item));
        Ok((Self::Cycle(values.collect::<Result<_, _>>()?), shape))
    }

    /// The draw under one of `DRAW_KEYS`, other than those with explicit values.
    pub fn read(target: &Target, key: &str, item: &Item) -> Result<Self, BuildError> {
        let step = target.step.unwrap_or(ONE);
        Ok(match key {
            "edges" => Self::Cycle(target.fitting(item)?),
            "among" => Self::Among(target.fitting(item)?),
            "range" => target.range(item)?,
            "magnitudes" => target.magnitudes(item)?,
            "uniform" if target.dtype.is_float() && target.step.is_none() => {
                let Interval(low, high) = target.fit(target.interval(item)?, item)?;
                Self::Uniform(low.to_f64(), high.to_f64())
            }
            "uniform" => Self::OnGrid(target.grid(target.interval(item)?, step, item)?),
            "integers" => {
                Self::OnGrid(target.grid(target.interval(item)?.integers(), step, item)?)
            }
            "distinct" => Self::Distinct(target.grid(target.interval(item)?, step, item)?),
            "linspace" => {
                let Interval(low, high) = target.fit(target.interval(item)?, item)?;
                Self::Linspace(low.to_f64(), high.to_f64())
            }
            "normal" => {
                let (mean, deviation) = number::pair(item, target.dtype)?;
                if !target.room.contains(mean) || !deviation.to_f64().is_finite() {
                    return Err(target.unfit(item));
                }
                Self::Normal { mean: mean.to_f64(), deviation: deviation.to_f64() }
            }
            _ if !item.flag()? => return Err(item.expected("true").into()),
            _ if target.dtype.bits() > 16 => {
                let message = format!("{} has too many values to try them all", target.dtype);
                return Err(BuildError::Absent(item.place.mistake(message)));
            }
            _ => Self::Exhaustive,
        })
    }

    /// The length of one round of a draw that repeats itself.
    pub fn period(&self, dtype: DType) -> Option<usize> {
        match self {
            Self::Cycle(values) => Some(values.len()),
            Self::Range(grid) => Some(grid.count.try_into().unwrap_or(usize::MAX)),
            Self::Exhaustive => Some(if dtype == DType::Bool { 2 } else { 1 << dtype.bits() }),
            _ => None,
        }
    }

    /// Whether each element is drawn at random, without regard to the others.
    pub fn is_independent(&self) -> bool {
        use Draw::{Among, Magnitudes, Normal, OnGrid, Uniform};
        matches!(self, Among(_) | Uniform(..) | OnGrid(_) | Normal { .. } | Magnitudes(_))
    }

    /// The bits of `count` elements.
    pub fn lane(&self, target: &Target, count: usize, random: &mut Random) -> Vec<u64> {
        let Target { dtype, room, .. } = *target;
        let period = self.period(dtype).unwrap_or(usize::MAX);
        let settle = |value: Scalar| {
            let value =
                if dtype.is_float() { value } else { limits::to_integer(value, f64::round) };
            let value = room.clamp(value);
            let is_barred = target.nonzero && value.stored_as(dtype).to_f64() == 0.0;
            if is_barred { room.clamp(ONE) } else { value }
        };
        let between = |low: f64, high: f64, part: f64| {
            settle(Scalar::Float((low * (1.0 - part) + high * part).clamp(low, high)))
        };
        // The entries that a partial shuffle of the grid has moved so far.
        let mut moved: HashMap<u128, u128> = HashMap::new();
        let mut bits = |index: usize| {
            let value = match self {
                Self::Exhaustive => match Scalar::from_bits(dtype, (index % period) as u64) {
                    zero if target.nonzero && zero.to_f64() == 0.0 => ONE,
                    _ => return (index % period) as u64,
                },
                Self::Cycle(values) => values[index % period],
                Self::Range(grid) => grid.at((index % period) as u128),
                Self::Linspace(low, high) => {
                    between(*low, *high, index as f64 / (count.max(2) - 1) as f64)
                }
                Self::Among(values) => values[random.below(values.len() as u128) as usize],
                Self::Uniform(low, high) => between(*low, *high, random.fraction()),
                Self::OnGrid(grid) => settle(grid.at(random.below(grid.count))),
                Self::Distinct(grid) => {
                    let taken = index as u128 % grid.count;
                    if taken == 0 {
                        moved.clear();
                    }
                    let pick = taken + random.below(grid.count - taken);
                    let front = moved.get(&taken).copied().unwrap_or(taken);
                    settle(grid.at(moved.insert(pick, front).unwrap_or(pick)))
                }
                Self::Normal { mean, deviation } => {
                    settle(Scalar::Float(mean + deviation * random.normal()))
                }
                Self::Magnitudes(sides) => {
                    // Bit patterns are spread evenly over the binades.
                    let (sign, low, high) = sides[random.below(sides.len() as u128) as usize];
                    let offset = random.below(u128::from(high.to_bits() - low.to_bits()) + 1);
                    settle(Scalar::Float(sign * f64::from_bits(low.to_bits() + offset as u64)))
                }
            };
            value.to_bits(dtype)
        };
        (0..count).map(&mut bits).collect()
    }
}
