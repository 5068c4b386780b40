//! Tells which findings are new, fixed or unchanged from one backend's results to another's.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::change::rank;
use crate::findings::Finding;
use crate::{CaseResult, Run};

/// What became of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingChange {
    New,
    Fixed,
    Unchanged,
}

impl FindingChange {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Fixed => "fixed",
            Self::Unchanged => "unchanged",
        }
    }
}

/// One backend's results and findings.
pub struct BackendResults<'a> {
    results: HashMap<&'a str, &'a CaseResult>,
    findings: Vec<&'a Finding>,
}

impl<'a> BackendResults<'a> {
    /// `findings` are those of the whole run.
    pub fn new(run: &'a Run, findings: &'a [Finding], backend: &'a str) -> Self {
        Self {
            results: run.results_of(backend).map(|result| (&*result.case, result)).collect(),
            findings: findings.iter().filter(|finding| finding.backend == backend).collect(),
        }
    }

    /// What became of each finding here and in `later`. The cases decide, since an id also changes if
    /// only one run made experiments. A finding whose cases `later` did not measure is left out.
    pub fn changes(&self, later: &Self) -> Vec<(FindingChange, &'a Finding)> {
        let ids =
            |side: &Self| side.findings.iter().map(|it| &*it.id).collect::<HashSet<&'a str>>();
        let (old_ids, new_ids) = (ids(self), ids(later));
        let pair = |case: &String| (self.results.get(&**case), later.results.get(&**case));
        let is_alike = |old: &CaseResult, new: &CaseResult| {
            old.statuses().any(|status| new.statuses().any(|other| other == status))
        };
        let mut changes = Vec::new();
        for &finding in &later.findings {
            let is_news = |case: &String| match pair(case) {
                (Some(old), Some(new)) => !is_alike(old, new),
                _ => true,
            };
            let is_new = !old_ids.contains(&*finding.id) && finding.cases.iter().any(is_news);
            changes.push((
                if is_new { FindingChange::New } else { FindingChange::Unchanged },
                finding,
            ));
        }
        for &finding in self.findings.iter().filter(|it| !new_ids.contains(&*it.id)) {
            let pairs = finding.cases.iter().filter_map(|case| pair(case).0.zip(pair(case).1));
            let is_better = |(old, new): (&&CaseResult, &&CaseResult)| {
                let ranks = rank(*old.status).zip(rank(*new.status));
                new.status.has_answer() && ranks.is_some_and(|(was, is)| is < was)
            };
            if pairs.clone().any(is_better) && !pairs.clone().any(|(old, new)| is_alike(old, new)) {
                changes.push((FindingChange::Fixed, finding));
            }
        }
        changes.sort_by_key(|(change, _)| *change);
        changes
    }
}
