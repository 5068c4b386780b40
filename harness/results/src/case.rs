//! The record of one case on one backend.

use opgauge_onnx::DType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plot::Plot;
use crate::real::Real;
use crate::{Diagnosis, Element, Evidence, Metrics, MissSpan, Placement, Stage, Status, Verdict};

/// One case on one backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseResult {
    /// The case's id.
    pub case: String,
    /// The backend's id.
    pub backend: String,
    /// The distinct operators of the top-level graph.
    #[serde(default)]
    pub ops: Vec<String>,
    #[serde(default)]
    pub opset: i64,
    /// The type of the first node's first input, or of its output if it has none.
    /// Null where that is not a numeric type.
    #[schemars(with = "Option<String>")]
    pub dtype: Option<DType>,
    pub status: Verdict,
    /// Where the backend gave up.
    pub stage: Option<Stage>,
    /// The vendor's own line, or what the judge found.
    pub message: Option<String>,
    #[serde(default)]
    pub placement: Placement,
    #[serde(default, deserialize_with = "null_as_default")]
    pub metrics: Metrics,

    /// A digest of the case's content: its model and inputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The case's purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The graph's inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// The top-level graph, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Node>,
    /// The number of output elements.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub elements: u64,
    /// How many of them are outside their bound.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub missed: u64,
    /// How many of them the specification leaves open.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub open: u64,
    /// The worst elements, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst: Vec<Element>,
    /// Where the misses lie in the output that holds the worst element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub miss_span: Option<MissSpan>,
    /// What was noticed but not failed, such as flushed subnormals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What this result says about the backend's traits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    /// The id of the finding that accounts for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<String>,
    #[serde(default, skip_serializing_if = "Diagnosis::is_empty")]
    pub diagnosis: Diagnosis,
    /// The operator at fault, where the backend named it or an experiment showed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub culprit: Option<String>,
    /// Where the same case passes, such as "the same case passes in f32".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<Log>,
    /// The cosine similarity that the vendor's own tool reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor_cosine: Option<Real>,
    /// The other statuses that reruns gave. A result that has any is flaky.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<Status>,
    /// A rerun had the same status, but missed with other values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsteady: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timings: Option<Timings>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plot: Option<Plot>,
}

impl CaseResult {
    /// A result with nothing else filled in.
    pub fn new(case: impl Into<String>, backend: impl Into<String>, status: Verdict) -> Self {
        Self {
            case: case.into(),
            backend: backend.into(),
            ops: Vec::new(),
            opset: 0,
            dtype: None,
            status,
            stage: None,
            message: None,
            placement: Placement::Unknown,
            metrics: Metrics::default(),
            digest: None,
            why: None,
            inputs: Vec::new(),
            nodes: Vec::new(),
            elements: 0,
            missed: 0,
            open: 0,
            worst: Vec::new(),
            miss_span: None,
            notes: Vec::new(),
            evidence: Vec::new(),
            finding: None,
            diagnosis: Diagnosis::default(),
            culprit: None,
            hint: None,
            log: None,
            vendor_cosine: None,
            flaky: Vec::new(),
            unsteady: false,
            timings: None,
            plot: None,
        }
    }

    /// The status, then any others that reruns gave.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        std::iter::once(*self.status).chain(self.flaky.iter().copied())
    }

    pub fn is_flaky(&self) -> bool {
        !self.flaky.is_empty()
    }

    /// Whether it is right, but not known to have run on the device.
    pub fn is_unplaced_pass(&self) -> bool {
        self.status == Status::Pass && self.placement == Placement::Unknown
    }

    /// The worst way in which its answer missed, if it did.
    pub fn miss(&self) -> Option<Miss> {
        if !matches!(*self.status, Status::Wrong | Status::Imprecise) {
            None
        } else if self.missed == 0 && self.metrics == Metrics::default() {
            (self.status == Status::Wrong).then_some(Miss::Misshapen)
        } else if self.missed > 0 && self.worst.iter().any(Element::is_non_finite) {
            Some(Miss::NonFinite)
        } else {
            Some(Miss::Finite)
        }
    }
}

/// The kinds of miss, from bad to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    /// A finite number in place of another.
    Finite,
    /// A NaN or an infinity where it does not belong, or none where it does.
    NonFinite,
    /// The wrong shape, type or number of outputs.
    Misshapen,
}

/// One input of a case's graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    pub name: String,
    #[schemars(with = "String")]
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// One node of a case's graph.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Node {
    pub name: String,
    pub op: String,
    /// The names of the values that it reads.
    pub inputs: Vec<String>,
    /// The names of the values that it writes.
    pub outputs: Vec<String>,
    /// Its attributes, for people: `axis=-1`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<String>,
    pub placement: Placement,
}

/// What the backend printed during a case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Log {
    /// The whole log, relative to the folder of the run that made it.
    pub path: Option<String>,
    /// Its last lines.
    pub tail: String,
}

/// Seconds spent on a case: the only part of a result that differs between equal runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Timings {
    /// Inside the backend: converting, loading and running.
    pub backend_s: f64,
    /// With the reference and the judge.
    pub total_s: f64,
    /// Beyond that, on the experiments that diagnosed a failure.
    pub experiments_s: f64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn null_as_default<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Metrics, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
