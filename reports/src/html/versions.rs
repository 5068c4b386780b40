//! What changed from each version or date of a backend to the next.

use opgauge_results::diff::{BackendResults, ChangeKind, FindingChange, classify};
use opgauge_results::findings::Finding;
use serde::Serialize;

use crate::accuracy;
use crate::finding::Listed;
use crate::table::Table;

#[derive(Serialize)]
pub struct VersionHistory {
    /// Oldest first.
    backends: Vec<usize>,
    /// One for each backend but the first.
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    /// The rows whose results differ.
    changes: Vec<(ChangeKind, usize)>,
    /// With each finding's place in the page's list.
    findings: Vec<(FindingChange, usize)>,
}

pub fn histories(table: &Table, listed: &[Listed]) -> Vec<VersionHistory> {
    let findings: Vec<Finding> = listed.iter().map(|it| Finding::clone(it)).collect();
    let results_of =
        |at: usize| BackendResults::new(table.run, &findings, &table.run.backends[at].id);
    let step = |pair: &[usize]| {
        let changes = table.rows.iter().enumerate().filter_map(|(at, row)| {
            Some((classify(row.results[pair[0]]?, row.results[pair[1]]?)?.0, at))
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_unstable();
        let place = |(change, finding): (FindingChange, &Finding)| {
            Some((change, findings.iter().position(|it| std::ptr::eq(it, finding))?))
        };
        let finding_changes = results_of(pair[0]).changes(&results_of(pair[1]));
        Step { changes, findings: finding_changes.into_iter().filter_map(place).collect() }
    };
    let history = |backends: Vec<usize>| VersionHistory {
        steps: backends.windows(2).map(step).collect(),
        backends,
    };
    accuracy::histories(table).into_iter().map(history).collect()
}
