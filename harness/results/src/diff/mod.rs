//! Compares two runs, case by case.

mod change;
mod findings;
mod warning;

use std::collections::BTreeMap;

pub use change::{ChangeKind, Detail, classify};
pub use findings::{BackendResults, FindingChange};
pub use warning::Warning;

use crate::findings::Finding;
use crate::{BackendRecord, CaseResult, Gap, Run};

/// What changed from one run to another.
#[derive(Debug)]
pub struct Diff<'a> {
    pub old: &'a Run,
    pub new: &'a Run,
    /// The backends that were compared: the old one, then the new.
    pub pairs: Vec<(&'a BackendRecord, &'a BackendRecord)>,
    /// Sorted by kind, backend and case.
    pub changes: Vec<Change<'a>>,
    /// How many results the runs have in common.
    pub compared: usize,
    /// Why some changes may not be the backend's doing.
    pub warnings: Vec<Warning>,
    /// Why the comparison may have missed regressions.
    pub gaps: Vec<(Side, Gap)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

/// One case whose result differs.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub kind: ChangeKind,
    pub detail: Option<Detail>,
    /// The new result, or the old one of a case that was removed.
    pub latest: &'a CaseResult,
    pub old: Option<&'a CaseResult>,
    pub new: Option<&'a CaseResult>,
}

type Pairing<'a> = (Option<&'a BackendRecord>, Option<&'a BackendRecord>);

impl<'a> Diff<'a> {
    pub fn between(old: &'a Run, new: &'a Run) -> Self {
        let (pairs, changes, gaps) = (Vec::new(), Vec::new(), Vec::new());
        let warnings = warning::about_runs(old, new);
        let mut diff = Self { old, new, pairs, changes, compared: 0, warnings, gaps };
        let pairings = pair(&old.backends, &new.backends);
        diff.pairs = pairings.iter().filter_map(|(old, new)| old.zip(*new)).collect();
        diff.gaps = diff.find_gaps();
        for pairing in pairings {
            diff.compare(pairing);
        }
        if diff.gaps.is_empty() && diff.pairs.is_empty() {
            diff.gaps.push((Side::New, Gap::NothingCompared { backend: None }));
        }
        diff.changes.sort_by_key(|c| (c.kind, c.detail, &c.latest.backend, &c.latest.case));
        diff
    }

    pub fn count(&self, kind: ChangeKind) -> usize {
        self.changes.iter().filter(|change| change.kind == kind).count()
    }

    /// What became of the findings of each pair of backends: the new, the fixed, then the rest.
    pub fn findings(&self) -> Vec<(FindingChange, Finding)> {
        let (before, after) = (self.old.findings().findings, self.new.findings().findings);
        let mut all = Vec::new();
        for (old, new) in &self.pairs {
            let later = BackendResults::new(self.new, &after, &new.id);
            let changes = BackendResults::new(self.old, &before, &old.id).changes(&later);
            all.extend(changes.into_iter().map(|(change, finding)| (change, finding.clone())));
        }
        all.sort_by_key(|(change, _)| *change);
        all
    }

    fn find_gaps(&self) -> Vec<(Side, Gap)> {
        let matters = |(side, gap): &(Side, Gap)| match gap {
            Gap::MissingShards(_) => !self.is_of_one_shard(),
            Gap::Unavailable { backend, .. } => {
                *side == Side::New || self.pairs.iter().any(|(old, _)| old.id == *backend)
            }
            _ => true,
        };
        let old = self.old.gaps().into_iter().map(|gap| (Side::Old, gap));
        old.chain(self.new.gaps().into_iter().map(|gap| (Side::New, gap))).filter(matters).collect()
    }

    /// Comparing a shard with the same shard is deliberate. Two merges that lack the same one are not.
    fn is_of_one_shard(&self) -> bool {
        let both = self.old.shards.as_ref().zip(self.new.shards.as_ref());
        both.is_some_and(|(old, new)| {
            (&old.present, old.of) == (&new.present, new.of) && new.present.len() == 1
        })
    }

    fn compare(&mut self, (old_backend, new_backend): Pairing<'a>) {
        let mut cases: BTreeMap<&str, (Option<&CaseResult>, Option<&CaseResult>)> = BTreeMap::new();
        for result in old_backend.iter().flat_map(|backend| self.old.results_of(&backend.id)) {
            cases.entry(&result.case).or_default().0 = Some(result);
        }
        for result in new_backend.iter().flat_map(|backend| self.new.results_of(&backend.id)) {
            cases.entry(&result.case).or_default().1 = Some(result);
        }
        // A result that is absent through a gap was neither added nor removed.
        let old_is_whole = self.is_whole(Side::Old, old_backend);
        let new_is_whole = self.is_whole(Side::New, new_backend);
        let is_measured = |result: Option<&CaseResult>| {
            result.is_some_and(|result| result.status.steps_down().is_some())
        };
        match (old_backend, new_backend) {
            (Some(old), None) if !cases.is_empty() && !self.is_superseded(old) => {
                self.gaps.push((Side::New, Gap::Absent { backend: old.id.clone() }));
                return;
            }
            (Some(_), Some(new)) if old_is_whole && new_is_whole => {
                let is_empty_shard = cases.is_empty() && self.is_of_one_shard();
                if !is_empty_shard && !cases.values().any(|c| is_measured(c.0) && is_measured(c.1))
                {
                    let backend = Some(new.id.clone());
                    self.gaps.push((Side::New, Gap::NothingCompared { backend }));
                }
            }
            _ => {}
        }
        let mut edited = Vec::new();
        for (old, new) in cases.into_values() {
            let (found, latest) = match (old, new) {
                (Some(old), Some(new)) => {
                    self.compared += 1;
                    edited.extend((!change::same_content(old, new)).then(|| new.case.clone()));
                    (change::classify(old, new), new)
                }
                (None, Some(new)) if old_is_whole => (Some((ChangeKind::Added, None)), new),
                (Some(old), None) if new_is_whole => (Some((ChangeKind::Removed, None)), old),
                _ => continue,
            };
            self.changes.extend(found.map(|(kind, detail)| Change {
                kind,
                detail,
                latest,
                old,
                new,
            }));
        }
        self.warnings.extend(warning::about_backends(old_backend, new_backend, edited));
    }

    /// Whether this is an earlier column of a history, whose latest was compared in its place.
    fn is_superseded(&self, record: &BackendRecord) -> bool {
        let id = record.unversioned_id();
        record.origin.is_some() && self.pairs.iter().any(|(old, _)| old.unversioned_id() == id)
    }

    fn is_whole(&self, side: Side, record: Option<&BackendRecord>) -> bool {
        !self.gaps.iter().filter(|(of, _)| *of == side).any(|(_, gap)| match gap {
            Gap::Unavailable { backend, .. } => record.is_some_and(|record| record.id == *backend),
            Gap::Unfinished | Gap::MissingShards(_) | Gap::Malformed(_) => true,
            Gap::Absent { .. } | Gap::NothingCompared { .. } => false,
        })
    }
}

/// Pairs by id, then by name and options, then by name. In a history the latest is preferred.
fn pair<'a>(old: &'a [BackendRecord], new: &'a [BackendRecord]) -> Vec<Pairing<'a>> {
    let tests: [fn(&BackendRecord, &BackendRecord) -> bool; 3] = [
        |old, new| old.id == new.id,
        |old, new| old.name == new.name && old.unversioned_id() == new.unversioned_id(),
        |old, new| old.name == new.name,
    ];
    let mut unpaired: Vec<&BackendRecord> = old.iter().collect();
    let mut pairings: Vec<Pairing> = new.iter().map(|new| (None, Some(new))).collect();
    for alike in tests {
        for (new, (old, _)) in new.iter().zip(&mut pairings).rev() {
            if old.is_none() {
                let found = unpaired.iter().rposition(|candidate| alike(candidate, new));
                *old = found.map(|i| unpaired.remove(i));
            }
        }
    }
    pairings.extend(unpaired.into_iter().map(|old| (Some(old), None)));
    pairings
}
