//! Names a failure by what shrinking left of it, in terms that are the same from seed to seed.

use std::collections::BTreeSet;

use opgauge_model::shrink::{BYSTANDER, Condition, Sample, Seen};
use opgauge_onnx::DType;
use opgauge_onnx::proto::NodeProto;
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
        let is_inner = |node: &NodeProto| !sample.model.graph.node.contains(node);
        // The branch that is not taken holds constants.
        let is_idle = |node: &NodeProto| {
            (node.op_type == "Constant" && is_inner(node)) || node.output == [BYSTANDER]
        };
        let nodes = sample.nodes().into_iter().filter(|node| !is_idle(node));
        let ops = nodes.map(|node| node.operator().into_owned()).collect();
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

    /// One name for the operators that share their code or their pass, and so their faults.
    fn kin<'a>(&self, op: &'a str) -> &'a str {
        let is_between_casts = matches!(&self.ops[..], [a, _, b] if a == "Cast" && a == b);
        let is_quantised = self.ops.iter().filter(|op| !op.ends_with("uantizeLinear")).count() == 1
            && self.ops.last().is_some_and(|last| last == "QuantizeLinear");
        match op {
            // One pass takes the casts away, whatever lies between them.
            _ if op != "Cast" && is_between_casts => "any",
            _ if op.starts_with("Reduce") => "Reduce",
            "Flatten" | "Squeeze" | "Unsqueeze" if self.ops.len() > 1 => "Reshape",
            "DequantizeLinear" | "QuantizeLinear" | "Conv" | "Gemm" | "MatMul" => op,
            // One pass picks the integer kernels, and those without weights take one scale.
            _ if is_quantised && self.conditions.contains(&Condition::ScaleForEachChannel) => "any",
            _ => op,
        }
    }

    /// What the failures of one finding have in common.
    pub fn finding(&self) -> String {
        // A breakdown over a value that a subgraph reads from outside is the same for most nodes.
        let is_control = |op: &String| matches!(&**op, "If" | "Loop" | "Scan");
        let is_of_capture = matches!(self.symptom, Symptom::Crash | Symptom::Error)
            && self.ops.iter().position(is_control).is_some_and(|at| at > 0);
        let bears = |(at, op): &(usize, &String)| {
            !is_of_capture || is_control(op) || (*at == 0 && *op == "DequantizeLinear")
        };
        let ops = self.ops.iter().enumerate().filter(|it| !self.is_shared() && bears(it));
        let mut ops: Vec<_> = ops.map(|(_, op)| self.kin(op)).collect();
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
