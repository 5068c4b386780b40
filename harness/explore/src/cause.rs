//! Names a failure by what shrinking left of it, in terms that are the same from seed to seed.

use std::collections::BTreeSet;

use opgauge_model::shrink::{Condition, Sample};
use opgauge_results::{CaseResult, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Symptom {
    Values,
    Form,
    Crash,
    Timeout,
    Error,
    Refusal,
    Fallback,
}

impl Symptom {
    pub fn of(result: &CaseResult) -> Option<Self> {
        Some(match *result.status {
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
            Self::Form => "wrong shape or type",
            Self::Crash => "crash",
            Self::Timeout => "no answer",
            Self::Error => "error",
            Self::Refusal => "refused",
            Self::Fallback => "off the device",
        }
    }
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
        self.is_limit() || (self.ops.len() == 1 && self.conditions.contains(&Condition::Empty))
    }

    /// The conditions that make another finding, and not only another example of one.
    pub fn main_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|&condition| match condition {
            Condition::Empty => !self.is_limit(),
            Condition::Option { .. } => false,
            _ => !self.is_shared(),
        })
    }

    /// What the failures of one finding have in common.
    pub fn finding(&self) -> String {
        // A rewrite that mishandles one reduction mishandles them all.
        let is_one_of = |op: &&String| self.ops.len() > 1 && op.starts_with("Reduce");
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
