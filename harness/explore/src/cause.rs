//! Names a failure by what shrinking left of it, in terms that are the same from seed to seed.

use std::collections::BTreeSet;

use opgauge_model::shrink::{Condition, Sample, Seen};
use opgauge_onnx::DType;
use opgauge_results::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Symptom {
    Values,
    /// The right elements, with unit axes added or lost.
    Rank,
    Form,
    Crash,
    Timeout,
    Error,
    Refusal,
    Fallback,
}

impl Symptom {
    pub fn of(seen: &Seen) -> Option<Self> {
        let result = &seen.result;
        Some(match *result.status {
            Status::Wrong if result.missed == 0 && has_other_rank(seen) => Self::Rank,
            Status::Wrong if result.missed == 0 => Self::Form,
            Status::Wrong | Status::Imprecise => Self::Values,
            Status::Crash => Self::Crash,
            Status::Timeout => Self::Timeout,
            Status::Error => Self::Error,
            Status::Unsupported => Self::Refusal,
            Status::Fallback => Self::Fallback,
            Status::Pass | Status::Inconclusive | Status::Skipped => return None,
        })
    }

    /// Ids are made from these words, so they must stay as they are.
    pub fn words(self) -> &'static str {
        match self {
            Self::Values => "wrong values",
            Self::Rank => "wrong rank",
            Self::Form => "wrong shape or type",
            Self::Crash => "crash",
            Self::Timeout => "no answer",
            Self::Error => "error",
            Self::Refusal => "refused",
            Self::Fallback => "off the device",
        }
    }
}

fn has_other_rank(seen: &Seen) -> bool {
    let expected = seen.check.iter().flat_map(|check| check.expected().first()).flatten();
    let shapes = expected.zip(seen.outcome.answer(0).unwrap_or_default());
    let mut shapes = shapes.map(|(want, got)| (&want.shape[..], got.shape()));
    let long =
        |shape: &[usize]| -> Vec<_> { shape.iter().copied().filter(|&it| it != 1).collect() };
    shapes.find(|(a, b)| a != b).is_some_and(|(a, b)| a.len() != b.len() && long(a) == long(b))
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub symptom: Symptom,
    /// One for each node, in running order.
    pub ops: Vec<String>,
    pub conditions: BTreeSet<Condition>,
}

impl Cause {
    pub fn new(symptom: Symptom, sample: &Sample, conditions: BTreeSet<Condition>) -> Self {
        let ops = sample.nodes().into_iter().map(|node| node.operator().into_owned());
        let mut ops: Vec<_> = ops.collect();
        if ops.iter().any(|op| op != "Constant") {
            ops.retain(|op| op != "Constant");
        }
        Self { symptom, ops, conditions }
    }

    /// Whether the backend declines one node, or moves it off the device. Cases map those limits,
    /// so here they are only counted, as one finding.
    pub fn is_limit(&self) -> bool {
        matches!(self.symptom, Symptom::Refusal | Symptom::Fallback) && self.ops.len() == 1
    }

    /// Whether the finding is one for all the operators that fail in this way alone.
    pub fn is_shared(&self) -> bool {
        self.is_limit()
            || (self.ops.len() == 1 && (self.symptom == Symptom::Rank || self.habit().is_some()))
    }

    /// The condition under which a backend tends to fail on many operators for one reason.
    fn habit(&self) -> Option<&Condition> {
        let is_habit = |condition: &&Condition| match condition {
            Condition::Type(DType::F64) => self.symptom == Symptom::Values,
            other => **other == Condition::Empty,
        };
        self.conditions.iter().find(is_habit).filter(|_| !self.is_limit())
    }

    /// The conditions that make another finding, and not only another example of one.
    pub fn main_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|&condition| match self.is_shared() {
            true => self.habit() == Some(condition),
            false => !matches!(condition, Condition::Option { .. }),
        })
    }

    /// What the failures of one finding have in common.
    pub fn finding(&self) -> String {
        // The reductions share their code, and so their faults.
        let is_one_of = |op: &&String| op.starts_with("Reduce");
        let ops = self.ops.iter().filter(|_| !self.is_shared());
        let mut ops: Vec<_> = ops.map(|op| if is_one_of(&op) { "Reduce" } else { op }).collect();
        ops.sort_unstable();
        let condition = |condition: &Condition| match condition {
            Condition::Type(dtype) if !dtype.is_float() => "an integer type".to_owned(),
            other => other.to_string(),
        };
        let conditions: BTreeSet<_> = self.main_conditions().map(condition).collect();
        let conditions = Vec::from_iter(conditions).join(", ");
        format!("{}; {}; {conditions}", self.symptom.words(), ops.join(" "))
    }

    /// What the failures of one of a finding's examples have in common.
    pub fn example(&self) -> String {
        if self.is_limit() {
            return self.finding();
        }
        let conditions: Vec<_> = self.conditions.iter().map(ToString::to_string).collect();
        format!("{}; {}; {}", self.symptom.words(), self.ops.join(" "), conditions.join(", "))
    }
}
