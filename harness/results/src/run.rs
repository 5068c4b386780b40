//! A whole run: what was asked for, where it ran, and every result.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BackendRecord, CaseResult};

/// The newest version of results and journals, and the one that is written.
pub const FORMAT: u32 = 1;

/// The results of an opgauge run: the content of results.json.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "opgauge results")]
pub struct Run {
    /// The version of this format.
    pub format: u32,
    /// The version of opgauge that made the run.
    pub tool_version: Option<String>,
    /// When the run started, in UTC: `2026-03-01T02:00:00Z`.
    pub date: Option<String>,
    /// The seed of the cases' data.
    pub seed: Option<u64>,
    pub host: Option<Host>,
    #[serde(default)]
    pub selection: SelectionRecord,
    #[serde(default)]
    pub settings: Settings,
    /// The shards of the selection that this file holds. Null when it holds the whole.
    pub shards: Option<Shards>,
    /// False if the run was stopped before its last case, or if a case was malformed.
    #[serde(default = "yes")]
    pub complete: bool,
    /// The cases that have no result because they could not be read or evaluated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub malformed: Vec<Malformed>,
    pub backends: Vec<BackendRecord>,
    /// Sorted by case id, then in the order of `backends`.
    pub results: Vec<CaseResult>,
}

/// A case that could not be put to any backend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Malformed {
    /// The case's id.
    pub case: String,
    pub message: String,
}

fn yes() -> bool {
    true
}

/// A finished run of nothing, made nowhere.
impl Default for Run {
    fn default() -> Self {
        Self {
            format: FORMAT,
            tool_version: None,
            date: None,
            seed: None,
            host: None,
            selection: SelectionRecord::default(),
            settings: Settings::default(),
            shards: None,
            complete: true,
            malformed: Vec::new(),
            backends: Vec::new(),
            results: Vec::new(),
        }
    }
}

impl Run {
    /// A run that starts now on this host, and is not yet complete.
    pub fn start() -> Self {
        Self {
            tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            date: Some(format!("{:.0}", jiff::Timestamp::now())),
            host: Some(Host::detect()),
            complete: false,
            ..Self::default()
        }
    }

    pub fn backend(&self, id: &str) -> Option<&BackendRecord> {
        self.backends.iter().find(|backend| backend.id == id)
    }

    pub fn results_of<'a>(&'a self, backend: &'a str) -> impl Iterator<Item = &'a CaseResult> {
        self.results.iter().filter(move |result| result.backend == backend)
    }

    /// Puts results in their stored order, which does not depend on when each finished.
    pub fn sort(&mut self) {
        let position = |id: &str| self.backends.iter().position(|backend| backend.id == id);
        self.results.sort_by(|a, b| {
            a.case.cmp(&b.case).then_with(|| position(&a.backend).cmp(&position(&b.backend)))
        });
    }

    /// Whether it was stopped before its last case.
    pub fn was_stopped(&self) -> bool {
        !self.complete && self.malformed.is_empty()
    }

    /// Whether `--resume` has something to complete: the run was stopped, or a backend was away.
    pub fn is_unfinished(&self) -> bool {
        self.was_stopped() || self.backends.iter().any(|backend| !backend.is_available())
    }

    /// Every reason why results that were asked for are absent.
    pub fn gaps(&self) -> Vec<Gap> {
        let unfinished = self.was_stopped().then_some(Gap::Unfinished);
        let malformed =
            (!self.malformed.is_empty()).then(|| Gap::Malformed(self.malformed.clone()));
        let shards = self.shards.iter().filter(|shards| !shards.missing().is_empty());
        let unavailable = self.backends.iter().filter(|backend| !backend.is_available());
        unfinished
            .into_iter()
            .chain(malformed)
            .chain(shards.cloned().map(Gap::MissingShards))
            .chain(unavailable.map(|backend| Gap::Unavailable {
                backend: backend.id.clone(),
                message: backend.message.clone(),
            }))
            .collect()
    }
}

/// A reason why a run lacks results that were asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    Unfinished,
    MissingShards(Shards),
    Malformed(Vec<Malformed>),
    Unavailable {
        backend: String,
        message: Option<String>,
    },
    /// In a diff: the other run has results for this backend, and this run lacks it.
    Absent {
        backend: String,
    },
    /// In a diff: no case was measured in both runs, on this backend or on any.
    NothingCompared {
        backend: Option<String>,
    },
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unfinished => f.write_str("the run did not finish; `--resume` completes it"),
            Self::MissingShards(shards) => {
                let missing: Vec<_> =
                    shards.missing().iter().map(|k| format!("{k}/{}", shards.of)).collect();
                match missing.as_slice() {
                    [one] => write!(f, "shard {one} is missing"),
                    many => write!(f, "shards {} are missing", many.join(", ")),
                }
            }
            Self::Malformed(cases) => match cases.as_slice() {
                [one] => write!(f, "{} was not measured: {}", one.case, one.message),
                many => {
                    let first = many.first().map_or("", |first| &first.message);
                    write!(
                        f,
                        "{} malformed cases were not measured; the first: {first}",
                        many.len()
                    )
                }
            },
            Self::Absent { backend } => write!(f, "{backend} is absent"),
            Self::NothingCompared { backend } => {
                let place = backend.as_ref().map(|id| format!(" on {id}")).unwrap_or_default();
                write!(f, "nothing was measured{place} that the old run measured too")
            }
            Self::Unavailable { backend, message: None } => write!(f, "{backend} is unavailable"),
            Self::Unavailable { backend, message: Some(message) } => {
                write!(f, "{backend} is unavailable: {message}")
            }
        }
    }
}

/// Some of the parts into which `--shard` divides a selection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shards {
    /// The parts that are here, counted from 1.
    pub present: Vec<u16>,
    /// How many parts there are.
    pub of: u16,
    /// A digest of the list of cases that was divided. Shards of different lists do not add up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

impl Shards {
    /// `--shard K/N`.
    pub fn one(k: u16, of: u16) -> Self {
        Self { present: vec![k], of, digest: None }
    }

    pub fn missing(&self) -> Vec<u16> {
        (1..=self.of).filter(|k| !self.present.contains(k)).collect()
    }
}

/// The arguments that selected the cases, as they were given, apart from `--shard`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SelectionRecord {
    pub globs: Vec<String>,
    pub ops: Vec<String>,
    pub dtypes: Vec<String>,
    /// `11,13` or `all`.
    pub opsets: Option<String>,
    pub tier: Option<String>,
    /// The paths of the user's own cases.
    pub cases: Vec<String>,
    /// `--seed`, unless the cases have their usual data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
}

/// The other arguments that bear on results. Each is null where it was not given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// A profile's name or path.
    pub profile: Option<String>,
    /// `reference` or `stored`.
    pub expect: Option<String>,
    /// Seconds allowed for each case.
    pub timeout: Option<f64>,
}

/// The machine that ran opgauge. Backends choose their kernels by its CPU's features.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    pub os: String,
    /// Such as `x86_64` or `aarch64`.
    pub arch: String,
    /// The CPU's model name.
    pub cpu: String,
    /// The vector extensions that it has, such as `avx2` or `sve`.
    pub features: Vec<String>,
}
