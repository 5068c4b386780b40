//! The record of `explore`: how much was tried. What came of it is in findings.json.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use opgauge_onnx::file;
use serde::{Deserialize, Serialize};

use crate::store::read_record;
use crate::{BackendRecord, Error, FORMAT, Host, Status};

pub const EXPLORE_FILE: &str = "explore.json";
/// The folder that holds a test folder for each case of a finding.
pub const CASES: &str = "cases";
/// The folder that holds every graph, under `--keep-all`.
pub const ALL: &str = "all";

/// The content of explore.json. It holds no time, so that equal explorations give equal files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    pub format: u32,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    /// One, unless explorations have been merged.
    pub seeds: BTreeSet<u64>,
    /// False if it was interrupted, or lost all its backends.
    pub complete: bool,
    pub backends: Vec<BackendRecord>,
    pub graphs: u64,
    /// Every operator that some graph held.
    pub operators: BTreeSet<String>,
    /// One result is counted for each graph on each backend.
    pub statuses: BTreeMap<Status, u64>,
    /// How many further models the backends were given, to shrink failures.
    pub attempts: u64,
}

impl Exploration {
    /// One that starts now on this host.
    pub fn new(seed: u64) -> Self {
        Self {
            format: FORMAT,
            tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            host: Some(Host::detect()),
            seeds: [seed].into(),
            complete: false,
            backends: Vec::new(),
            graphs: 0,
            operators: BTreeSet::new(),
            statuses: Status::ALL.map(|status| (status, 0)).into(),
            attempts: 0,
        }
    }

    /// Whether `path` is the folder of an exploration, or one of its records.
    pub fn is_at(path: &Path) -> bool {
        let dir = if path.is_dir() { path } else { file::folder_of(path) };
        let is_record =
            path.ends_with(EXPLORE_FILE) || path.ends_with(crate::findings::FINDINGS_FILE);
        (path.is_dir() || is_record)
            && dir.join(EXPLORE_FILE).exists()
            && !dir.join(crate::RESULTS_FILE).exists()
    }

    pub fn read(dir: &Path) -> Result<Self, Error> {
        read_record(&dir.join(EXPLORE_FILE), "record of an exploration", |it: &Self| it.format)
    }

    pub fn write(&self, dir: &Path) -> Result<(), Error> {
        Ok(file::write_json(&dir.join(EXPLORE_FILE), self)?)
    }

    /// The sum of both. A backend that was unavailable in either is so in the sum.
    pub fn merge(mut self, other: Self) -> Self {
        self.host = self.host.filter(|host| other.host.as_ref() == Some(host));
        self.seeds.extend(other.seeds);
        self.complete &= other.complete;
        for backend in other.backends {
            match self.backends.iter_mut().find(|known| known.id == backend.id) {
                Some(known) if !backend.is_available() => *known = backend,
                Some(_) => {}
                None => self.backends.push(backend),
            }
        }
        self.graphs = self.graphs.saturating_add(other.graphs);
        self.attempts = self.attempts.saturating_add(other.attempts);
        self.operators.extend(other.operators);
        for (status, count) in other.statuses {
            let sum = self.statuses.entry(status).or_default();
            *sum = sum.saturating_add(count);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_format_1_opens() {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/explore-1");
        let record = Exploration::read(&dir).unwrap();
        assert_eq!((record.graphs, record.statuses.values().sum()), (20, 20));
    }
}
