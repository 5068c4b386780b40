//! The records of `model audit` and `model fix`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::check::ModelCheck;
use crate::layers::Deviation;
use crate::{BackendRecord, CaseResult, Host, Stage, Verdict};

pub const AUDIT_FILE: &str = "audit.json";
pub const FIX_FILE: &str = "fix.json";

/// The content of audit.json.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Audit {
    pub format: u32,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    /// The model's path, as it was given.
    pub model: String,
    pub backend: BackendRecord,
    pub notes: Vec<String>,
    /// The verdict on the model as it is.
    pub check: ModelCheck,
    /// What keeps the whole model from converting, from running on the device or from being right.
    pub blockers: Vec<Blocker>,
    /// The search for them was cut short.
    pub stopped: bool,
    /// The status, stage and message of `check`.
    pub whole: Finding,
    /// The model with its inputs' sizes fixed, which is tried if it is refused or off the device.
    pub with_fixed_sizes: Option<Finding>,
    /// How the whole model differs from its nodes taken alone, if it does.
    pub disagreement: Option<String>,
    /// In running order, those of a subgraph before the node that holds it.
    pub nodes: Vec<AuditedNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Blocker {
    /// Empty for a cause that belongs to no node.
    pub nodes: Vec<String>,
    /// The operators of those nodes, each once.
    pub ops: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// What `model fix` does about it.
    pub instead: Option<Remedy>,
    /// The rewrites that were tried and do not hold.
    pub rejected: Vec<Rejection>,
}

/// What a backend made of a node or a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub status: Verdict,
    pub stage: Option<Stage>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct AuditedNode {
    pub name: String,
    pub op: String,
    /// The node whose subgraph holds this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// The best replacement that holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instead: Option<Remedy>,
    /// The replacements that were tried and do not hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Rejection>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remedy {
    /// What takes the node's place.
    pub rule: String,
    /// Its own status on the backend, on the node's data.
    pub status: Verdict,
    /// The inputs on which it was found to miss.
    pub limits: Vec<String>,
    /// How many of the operator's cases the backend ran it on.
    pub cases: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rejection {
    pub rule: String,
    pub why: String,
}

/// The content of fix.json.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fix {
    pub format: u32,
    pub tool_version: Option<String>,
    /// The digest of each file written beside this one.
    pub files: BTreeMap<String, String>,
    /// The original's path, as it was given.
    pub original: String,
    pub outcome: Repair,
    /// The verdict on the original.
    pub before: ModelCheck,
    /// What was done to the model as a whole, such as fixing its sizes.
    pub changes: Vec<String>,
    /// The inputs whose sizes were fixed, with those sizes.
    pub fixed_sizes: BTreeMap<String, Vec<usize>>,
    /// How far its outputs are from the original's, both on the reference.
    pub difference: Option<Deviation>,
    /// The least top-1 agreement of a sample, likewise.
    pub difference_top1: Option<f64>,
    /// The blockers that were repaired.
    pub repairs: Vec<Blocker>,
    /// The same, node by node.
    pub replaced: Vec<AuditedNode>,
    /// The verdict on the fixed model, against the original's true outputs, and what still blocks it.
    pub after: Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    NothingToRepair,
    Repaired,
    PartlyRepaired,
    NotRepaired,
}

impl Finding {
    pub fn new(status: Verdict, message: impl Into<String>) -> Self {
        Self { status, stage: None, message: Some(message.into()) }
    }
}

impl Default for Finding {
    fn default() -> Self {
        Self { status: Verdict::SKIPPED, stage: None, message: None }
    }
}

impl From<CaseResult> for Finding {
    fn from(CaseResult { status, stage, message, .. }: CaseResult) -> Self {
        Self { status, stage, message }
    }
}
