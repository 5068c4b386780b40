//! The records of `model audit` and `model fix`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::layers::Deviation;
use crate::{BackendRecord, CaseResult, Host, Stage, Verdict};

pub const AUDIT_FILE: &str = "audit.json";
pub const FIX_FILE: &str = "fix.json";

/// The content of audit.json.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub format: u32,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    /// The model's path, as it was given.
    pub model: String,
    pub backend: BackendRecord,
    pub notes: Vec<String>,
    /// How many kinds of node were put to the backend.
    pub probes: usize,
    /// The model as it is.
    pub whole: Finding,
    /// The model with its inputs' sizes fixed, which is tried only if `whole` has no answer.
    pub with_fixed_sizes: Option<Finding>,
    /// How `whole` contradicts the nodes, if it does.
    pub disagreement: Option<String>,
    /// In running order, those of a subgraph before the node that holds it.
    pub nodes: Vec<AuditedNode>,
}

/// What a backend made of a node or a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub status: Verdict,
    pub stage: Option<Stage>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AuditedNode {
    pub name: String,
    pub op: String,
    /// The node whose subgraph holds this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// The best replacement that holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instead: Option<Remedy>,
    /// The replacements that were tried and do not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Rejection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    /// What takes the node's place.
    pub rule: String,
    /// Its own status on the backend, on the node's data.
    pub status: Verdict,
    /// Where it was found to be no equivalent.
    pub limits: Vec<String>,
    /// How many of the operator's cases the backend ran it on.
    pub cases: usize,
    /// It holds only at the sizes that were chosen for the symbolic dimensions.
    pub pins: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub rule: String,
    pub why: String,
}

/// The content of fix.json.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub format: u32,
    pub tool_version: Option<String>,
    /// The digest of each file written beside this one.
    pub files: BTreeMap<String, String>,
    /// The original's path, as it was given.
    pub original: String,
    /// The only shapes that the fixed model takes. Empty if it takes all that the original does.
    pub fixed_sizes: BTreeMap<String, Vec<usize>>,
    /// How far its outputs are from the original's, both on the reference.
    pub difference: Option<Deviation>,
    pub replaced: Vec<AuditedNode>,
    /// The audit of the fixed model.
    pub after: Audit,
}

impl AuditedNode {
    pub fn is_blocker(&self) -> bool {
        self.finding.status.is_deviation()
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
