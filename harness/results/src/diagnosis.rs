//! The outcome of the experiments on one result, from which findings are made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TraitKind;

/// What experiments showed of one result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diagnosis {
    /// Everything that fits a failure, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leads: Vec<Lead>,
    /// The case's data holds NaN, infinity, an extreme value or an empty tensor.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub special: bool,
    /// No miss is more than a small part of the values around it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub slight: bool,
    /// For a result that passes: the `evidence` of each lead under which it would have failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contradicts: Vec<String>,
}

impl Diagnosis {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One thing that an experiment showed of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lead {
    pub kind: LeadKind,
    /// What the failures of one finding share. Ids are made from these words.
    pub cause: String,
    /// The experiment, and what came of it.
    pub evidence: String,
    /// It could fit by chance, so it counts only if it fits another case of these operators well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weak: bool,
    /// It says too little to join the failures of different operators.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    /// It accounts for most of the answer, and something else for the rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// If the backend has this trait, the cause is a limit of its design and not a defect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub habit: Option<TraitKind>,
}

impl Lead {
    pub fn new(kind: LeadKind, cause: impl Into<String>, evidence: impl Into<String>) -> Self {
        let (cause, evidence) = (cause.into(), evidence.into());
        Self { kind, cause, evidence, weak: false, local: false, partial: false, habit: None }
    }
}

/// How much a lead says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeadKind {
    /// It predicts the wrong answer.
    Explanation,
    /// It describes the misses, and does not say why they happen.
    Pattern,
    /// The failure goes away without it.
    Condition,
}
