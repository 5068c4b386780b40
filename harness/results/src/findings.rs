//! The record of findings.json: one entry for each cause of deviating results.

mod cause;
mod grouping;
pub mod message;

use std::path::Path;

use opgauge_onnx::file;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::backend::unversioned;
use crate::store::read_record;
use crate::{Error, FORMAT, Lead, Status};
pub use cause::symptom;

pub const FINDINGS_FILE: &str = "findings.json";
/// How many cases a finding of `explore` keeps.
pub const MOST_EXAMPLES: usize = 6;

/// The content of findings.json.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub format: u32,
    pub tool_version: Option<String>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

/// One cause on one backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// See [`id`]. Two versions of a toolchain that share a cause share its id.
    pub id: String,
    /// The backend's id.
    pub backend: String,
    pub kind: Kind,
    /// The worst status that the cause led to.
    pub status: Status,
    pub title: String,
    /// The operators involved, in alphabetical order.
    pub ops: Vec<String>,
    /// The ids of the cases that it accounts for.
    pub cases: Vec<String>,
    /// The one of them that shows it best.
    pub example: String,
    /// The vendor's own line for the example, or what the judge found in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What the example has besides its operators, and could not do without: `an empty tensor`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    /// Whether the example passes with the backend's optimiser off. Absent if that was not tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optimiser: Option<bool>,
    /// How many of the graphs that `explore` made failed for this cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graphs: Option<u64>,
    /// The example was not shrunk to the end, so it may be another finding under a new id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// What experiments showed of a finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// The explanation that predicts its cases. Absent if the cause is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The experiments on its example, and what came of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// It was wrong only on data with NaN, infinity, extreme values or empty tensors.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub special: bool,
    /// None of its misses is more than a small part of the values around it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub slight: bool,
    /// A shell command that writes a reproducer and the text of a ticket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reproduce: Option<String>,
    /// In an exploration: the id of the finding that has the same explanation in a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
}

/// What sort of thing a finding is, from the one that hurts a user most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The backend breaks the spec, or breaks down.
    Defect,
    /// The backend declines the model.
    Refusal,
    /// The answer is right, but was computed on another device.
    Fallback,
    /// The hardware is known to work this way.
    Limit,
}

/// The id of a `cause` on a backend. The backend's version plays no part, and the cause must be
/// worded without anything that varies between runs, such as a case's name or a count.
pub fn id(backend: &str, cause: &str) -> String {
    format!("{:08x}", xxh3_64(format!("{}\0{cause}", unversioned(backend)).as_bytes()) as u32)
}

impl Explanation {
    /// For a failure that `explore` found.
    pub fn of_lead(backend: &str, lead: &Lead) -> Self {
        Self {
            cause: Some(lead.cause.clone()),
            evidence: vec![lead.evidence.clone()],
            same_as: Some(id(backend, &lead.cause)),
            ..Self::default()
        }
    }
}

impl Finding {
    /// Its place in the order of what hurts a user, from 0 for wrong answers on ordinary data.
    pub fn harm(&self) -> u8 {
        match (self.kind, self.status) {
            (Kind::Defect, Status::Wrong) if self.explanation.slight => 5,
            (Kind::Defect, Status::Wrong) if !self.explanation.special => 0,
            (Kind::Defect, Status::Crash) => 1,
            (Kind::Defect, Status::Timeout) => 2,
            (Kind::Defect, Status::Error) => 3,
            (Kind::Defect, Status::Wrong) => 4,
            (Kind::Defect, _) => 5,
            (Kind::Refusal, _) => 6,
            (Kind::Fallback, _) => 7,
            (Kind::Limit, _) => 8,
        }
    }

    /// Whether both are of one backend, at any versions.
    pub fn shares_backend(&self, other: &Self) -> bool {
        unversioned(&self.backend) == unversioned(&other.backend)
    }
}

impl Findings {
    pub fn new(findings: Vec<Finding>) -> Self {
        Self { format: FORMAT, tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()), findings }
    }

    /// Reads a findings file, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let path = if path.is_dir() { &path.join(FINDINGS_FILE) } else { path };
        read_record(path, "findings file", |it: &Self| it.format)
    }

    /// Writes `dir/findings.json` atomically.
    pub fn write(&self, dir: &Path) -> Result<(), Error> {
        Ok(file::write_json(&dir.join(FINDINGS_FILE), self)?)
    }

    /// Writes the file that [`Self::read`] would read at `path`.
    pub fn write_as(&self, path: &Path) -> Result<(), Error> {
        if path.is_dir() { self.write(path) } else { Ok(file::write_json(path, self)?) }
    }

    /// Whether `finding` is among these, from any version of its backend. One that was not shrunk
    /// to the end counts as known if it fails as one of these does, and holds all its operators.
    pub fn has(&self, finding: &Finding) -> bool {
        self.findings.iter().any(|known| {
            known.id == finding.id
                || (finding.unfinished
                    && known.shares_backend(finding)
                    && known.status == finding.status
                    && known.ops.iter().all(|op| finding.ops.contains(op)))
        })
    }

    /// Adds the findings of another exploration. Those of one cause on one backend become one.
    pub fn absorb(&mut self, other: Self) {
        for mut new in other.findings {
            let is_same = |old: &&mut Finding| (&old.id, &old.backend) == (&new.id, &new.backend);
            let Some(old) = self.findings.iter_mut().find(is_same) else {
                self.findings.push(new);
                continue;
            };
            if (new.unfinished, new.kind) < (old.unfinished, old.kind) {
                std::mem::swap(old, &mut new);
            }
            old.graphs = old.graphs.zip(new.graphs).map(|(a, b)| a.saturating_add(b));
            old.ops.extend(new.ops);
            old.ops.sort();
            old.ops.dedup();
            new.cases.retain(|case| !old.cases.contains(case));
            old.cases.extend(new.cases);
            old.cases.truncate(MOST_EXAMPLES);
        }
    }

    /// Worst first: silent wrong answers, then breakdowns, and the commonest of each first.
    pub fn sorted(mut self) -> Self {
        self.findings
            .sort_by_cached_key(|it| (it.harm(), std::cmp::Reverse(it.graphs), it.id.clone()));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_depends_on_the_cause_and_the_options_but_not_on_the_version() {
        let known = id("mnn@3.6.1:precision=low", "wrong Relu");
        assert_eq!(known, id("mnn@3.7.0:precision=low", "wrong Relu"));
        assert_ne!(known, id("mnn@3.6.1", "wrong Relu"));
        assert_ne!(known, id("mnn@3.6.1:precision=low", "wrong Abs"));
    }

    #[test]
    fn the_sample_of_format_1_opens() {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/findings-1.json");
        let Findings { findings, .. } = Findings::read(&sample).unwrap();
        let read: Vec<_> = findings.iter().map(|it| (it.kind, it.optimiser)).collect();
        assert_eq!(read, [(Kind::Defect, None), (Kind::Defect, Some(true))]);
    }
}
