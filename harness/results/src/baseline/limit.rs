//! The error measured on a known failure, and whether it has grown.

use std::fmt;

use crate::real::Real;
use crate::{CaseResult, Miss, Status};

/// A figure may exceed the recorded one by this factor before it has grown.
const SLACK: f64 = 1.25;
/// Cases share a pattern only if their figures are within this factor of one another, so that
/// one case's error cannot hide another's growth.
const SPREAD: f64 = 2.0;

/// The worst that was measured on some cases. What it does not record, it does not limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limit {
    /// In the order of [`Limit::NAMES`].
    pub(super) figures: [Option<f64>; 3],
    /// Whether every miss was a finite number in place of another.
    pub(super) finite: bool,
}

/// How a failure is now worse than was recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    Figure { name: &'static str, recorded: f64, measured: f64 },
    NonFinite,
    Misshapen,
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Figure { name, recorded, measured } => {
                write!(f, "{name} grew from {} to {}", Real(recorded), Real(measured))
            }
            Self::NonFinite => f.write_str("it now misses with a NaN or an infinity"),
            Self::Misshapen => f.write_str("it now has the wrong shape, type or number of outputs"),
        }
    }
}

impl Limit {
    pub(super) const NAMES: [&str; 3] = ["max_ulp", "max_abs", "missed"];

    /// What is worth recording for a result: nothing unless it gave values that missed.
    pub(crate) fn of(result: &CaseResult) -> Self {
        if !result.status.is_failure() {
            return Self::default();
        }
        let [ulp, abs, missed] = figures(result).map(|f| f.filter(|f| f.is_finite() && *f > 0.0));
        // Where no bit is right, ULPs say more about the type than about the answer.
        let ulp =
            ulp.filter(|_| result.status == Status::Imprecise || result.metrics.max_abs.is_none());
        let abs = abs.filter(|_| ulp.is_none());
        Self {
            figures: [ulp.map(three_digits), abs.map(three_digits), missed],
            finite: result.status == Status::Wrong && result.miss() == Some(Miss::Finite),
        }
    }

    /// Whether it was taken from an answer's values.
    pub(crate) fn is_measured(&self) -> bool {
        *self != Self::default()
    }

    pub(crate) fn growth(&self, result: &CaseResult) -> Option<Growth> {
        let measured = figures(result);
        let figure = |i: usize| {
            let (recorded, measured) = (self.figures[i]?, measured[i]?);
            let growth = Growth::Figure { name: Self::NAMES[i], recorded, measured };
            (measured > recorded * SLACK).then_some(growth)
        };
        match result.miss() {
            Some(Miss::Misshapen) if self.is_measured() => Some(Growth::Misshapen),
            Some(Miss::NonFinite) if self.finite => Some(Growth::NonFinite),
            _ => (0..Self::NAMES.len()).find_map(figure),
        }
    }

    /// One limit for all of these, if they are alike enough to share one.
    pub(super) fn shared(limits: &[Self]) -> Option<Self> {
        let mut shared = Self { finite: limits.first()?.finite, ..Self::default() };
        for (i, figure) in shared.figures.iter_mut().enumerate() {
            let values: Vec<f64> = limits.iter().filter_map(|limit| limit.figures[i]).collect();
            *figure = values.iter().copied().reduce(f64::max);
            let alike = |largest| values.iter().all(|value| value * SPREAD >= largest);
            if figure.is_some_and(|largest| values.len() < limits.len() || !alike(largest)) {
                return None;
            }
        }
        limits.iter().all(|limit| limit.finite == shared.finite).then_some(shared)
    }

    /// Whether it allows so much more than was measured that it would hide growth.
    pub(super) fn is_loose_for(&self, result: &CaseResult) -> bool {
        let pairs = self.figures.into_iter().zip(figures(result));
        let mut pairs = pairs.filter_map(|(recorded, measured)| recorded.zip(measured));
        pairs.any(|(recorded, measured)| measured * SPREAD * SLACK < recorded)
            || (self.is_measured() && !self.finite && Self::of(result).finite)
    }
}

fn figures(result: &CaseResult) -> [Option<f64>; 3] {
    let missed = (result.missed > 0).then_some(result.missed as f64);
    [result.metrics.max_ulp, result.metrics.max_abs, missed]
}

fn three_digits(value: f64) -> f64 {
    Real(value).to_string().parse().ok().filter(|short: &f64| short.is_finite()).unwrap_or(value)
}
