//! What changed from each version or date of a backend to the next.

use opgauge_results::diff::{ChangeKind, Fate, Standing, classify};
use opgauge_results::findings::Finding;
use serde::Serialize;

use crate::accuracy;
use crate::finding::Listed;
use crate::table::Table;

#[derive(Serialize)]
pub struct Lineage {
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
    findings: Vec<(Fate, usize)>,
}

pub fn lineages(table: &Table, listed: &[Listed]) -> Vec<Lineage> {
    let findings: Vec<Finding> = listed.iter().map(|it| Finding::clone(it)).collect();
    let standing = |at: usize| Standing::new(table.run, &findings, &table.run.backends[at].id);
    let step = |pair: &[usize]| {
        let changes = table.rows.iter().enumerate().filter_map(|(at, row)| {
            Some((classify(row.results[pair[0]]?, row.results[pair[1]]?)?.0, at))
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_unstable();
        let place = |(fate, finding): (Fate, &Finding)| {
            Some((fate, findings.iter().position(|it| std::ptr::eq(it, finding))?))
        };
        let fates = standing(pair[0]).fates(&standing(pair[1]));
        Step { changes, findings: fates.into_iter().filter_map(place).collect() }
    };
    let lineage =
        |backends: Vec<usize>| Lineage { steps: backends.windows(2).map(step).collect(), backends };
    accuracy::lineages(table).into_iter().map(lineage).collect()
}
