//! The record of one backend in a run: what it is, whether it started, and its traits.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Host, SelectionRecord, Settings};

/// One backend in one configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackendRecord {
    /// Such as `qnn@2.7.0:soc=60`.
    pub id: String,
    #[serde(default)]
    pub status: BackendStatus,
    /// Why it is unavailable.
    pub message: Option<String>,
    /// The name of the profile that judged it.
    #[serde(default)]
    pub profile: String,
    /// For a user's profile, a digest of its rules, which tells an edited file from its old self.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile_digest: Option<String>,

    /// Such as `qnn`.
    #[serde(default)]
    pub name: String,
    pub version: Option<String>,
    /// The `--backend` argument that selects it again, where the id does not: a file's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
    #[serde(default)]
    pub options: BTreeMap<String, String>,
    /// The device that it really used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Whether that device was a simulator, an emulated core or a software driver.
    #[serde(default)]
    pub simulated: bool,
    /// The board or emulated core that it ran on. Absent if it ran on the run's own host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// The versions of its parts, such as the converter and Python.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traits: Vec<Trait>,
    /// In a history, the run that this record came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl BackendRecord {
    /// An available backend, named and versioned as its id says.
    pub fn new(id: impl Into<String>, profile: impl Into<String>) -> Self {
        let mut record = Self { id: id.into(), profile: profile.into(), ..Self::default() };
        record.name_from_id();
        record
    }

    pub fn is_available(&self) -> bool {
        self.status == BackendStatus::Ok
    }

    /// The `--backend` argument that selects it again.
    pub fn spec(&self) -> &str {
        self.spec.as_deref().unwrap_or(&self.id)
    }

    /// The profile's name, with the digest of a user's file.
    pub(crate) fn exact_profile(&self) -> String {
        match &self.profile_digest {
            Some(digest) => format!("{} ({digest})", self.profile),
            None => self.profile.clone(),
        }
    }

    /// The id without its version, or the date that a history adds.
    pub(crate) fn unversioned_id(&self) -> String {
        unversioned(self.origin.as_ref().map_or(&self.id, |origin| &origin.id))
    }

    pub(crate) fn name_from_id(&mut self) {
        let head = self.id.split_once(':').map_or(&*self.id, |(head, _options)| head);
        let (name, version) = head.split_once('@').map_or((head, None), |(n, v)| (n, Some(v)));
        self.name = name.to_owned();
        self.version = self.version.take().or(version.map(str::to_owned));
    }
}

/// `qnn@2.7.0:soc=60` as `qnn:soc=60`.
pub(crate) fn unversioned(id: &str) -> String {
    let (head, options) = id.split_at(id.find(':').unwrap_or(id.len()));
    format!("{}{options}", head.split_once('@').map_or(head, |(name, _)| name))
}

/// Whether a backend started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BackendStatus {
    #[default]
    Ok,
    Unavailable,
}

/// When, where and how a backend was measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    /// The id that it had in that run.
    pub id: String,
    pub date: Option<String>,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    pub selection: SelectionRecord,
    pub settings: Settings,
}

/// A habit of a backend that shows across operators.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum TraitKind {
    /// Subnormal numbers become zero.
    FlushesSubnormals,
    /// f32 is computed with an 11-bit significand, as f16 or TF32 has.
    F32At11Bits,
    /// f64 is computed as f32.
    NarrowsF64,
    /// i64 is computed as i32.
    NarrowsI64,
    /// Equal inputs at different positions give different answers.
    PositionDependent,
    /// The running totals of f16 sums are kept in f16, not in f32.
    SumsInF16,
}

impl TraitKind {
    /// Completes "This backend ...".
    pub fn describe(self) -> &'static str {
        match self {
            Self::FlushesSubnormals => "flushes subnormals to zero",
            Self::F32At11Bits => "computes f32 at 11 bits",
            Self::SumsInF16 => "keeps the running totals of its sums in f16",
            Self::NarrowsF64 => "narrows f64 to f32",
            Self::NarrowsI64 => "narrows i64 to i32",
            Self::PositionDependent => {
                "gives different answers for equal inputs at different positions"
            }
        }
    }
}

/// What one result says about one trait.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Evidence {
    pub kind: TraitKind,
    pub weight: Weight,
}

/// Which way a piece of evidence points.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// The case would have shown the trait, and did not.
    Refutes,
    /// The case shows the trait.
    Shows,
    /// The case shows the trait, and the trait accounts for its failure.
    Explains,
}

/// A trait that a run's evidence supports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trait {
    pub kind: TraitKind,
    /// How many cases show it.
    #[serde(default)]
    pub shown: u64,
    /// How many cases would have shown it, and did not.
    #[serde(default)]
    pub refuted: u64,
    /// How many failures it accounts for.
    #[serde(default)]
    pub explains: u64,
    /// The ids of a few cases that show it.
    #[serde(default)]
    pub examples: Vec<String>,
    /// The profile that allows for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
}
