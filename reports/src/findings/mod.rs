//! Groups a backend's failures by cause, so that one defect reads as one finding, worst first.
//!
//! A result has at most two causes: what is amiss with its answer, and a node that left the device.

mod blame;
mod cause;
mod wording;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use opgauge_results::{CaseResult, Placement, Status};

use crate::table::{Table, rank};
use blame::Blame;
pub use cause::Cause;

/// More operators than this, refused or failing in the same words, are one finding.
const KEPT_APART: usize = 3;

/// One cause on one backend.
pub struct Finding {
    pub backend: usize,
    pub cause: Cause,
    /// The worst status that the cause led to.
    pub status: Status,
    /// The operators at fault, or the graph where no one operator is.
    pub subjects: BTreeSet<String>,
    /// Whether the backend took other cases of those subjects. Only a refusal can be in part.
    pub in_part: bool,
    /// The table's rows that it accounts for.
    pub rows: Vec<usize>,
    /// The row that shows it best.
    pub example: usize,
}

/// Every backend's findings, in the order of the backends and then worst first.
pub fn find(table: &Table) -> Vec<Finding> {
    (0..table.run.backends.len()).flat_map(|backend| find_on(table, backend)).collect()
}

/// Rows by the subject that takes the blame for them.
type Suspects = BTreeMap<String, Vec<usize>>;

fn find_on(table: &Table, backend: usize) -> Vec<Finding> {
    let record = &table.run.backends[backend];
    let causes: Vec<_> = table
        .column(backend)
        .flat_map(|(row, result)| Cause::of(result, record).map(move |cause| (row, result, cause)))
        .collect();
    let blame = Blame::new(table, backend, &causes);
    let taken: HashSet<&str> = (table.column(backend))
        .filter(|(_, result)| !matches!(*result.status, Status::Unsupported | Status::Skipped))
        .map(|(row, _)| table.rows[row].subject.name())
        .collect();
    let mut groups = BTreeMap::<(&Cause, bool), Suspects>::new();
    for (row, result, cause) in &causes {
        for subject in blame.subjects(&table.rows[*row].subject, result, cause) {
            let in_part = matches!(cause, Cause::Refusal { .. }) && taken.contains(&*subject);
            groups.entry((cause, in_part)).or_default().entry(subject).or_default().push(*row);
        }
    }
    let mut findings: Vec<Finding> = groups
        .into_iter()
        .flat_map(|((cause, in_part), suspects)| {
            let parts = split(cause, suspects).into_iter();
            parts.filter_map(move |part| Finding::new(table, backend, cause, in_part, part))
        })
        .collect();
    findings.sort_by_key(|finding| {
        (
            rank(finding.status),
            finding.in_part || finding.cause.is_corner(),
            Reverse(finding.rows.len()),
        )
    });
    findings
}

/// A trait, or a message that many share, is one finding however many operators it touches. Any other
/// symptom is taken to have its own cause in each operator.
fn split(cause: &Cause, suspects: Suspects) -> Vec<Suspects> {
    match cause {
        Cause::Trait(_) => vec![suspects],
        Cause::Refusal { .. } | Cause::Failure { status: Status::Error, .. }
            if suspects.len() > KEPT_APART =>
        {
            vec![suspects]
        }
        _ => suspects.into_iter().map(|suspect| Suspects::from([suspect])).collect(),
    }
}

impl Finding {
    fn new(
        table: &Table,
        backend: usize,
        cause: &Cause,
        in_part: bool,
        suspects: Suspects,
    ) -> Option<Self> {
        let rows: BTreeSet<usize> = suspects.values().flatten().copied().collect();
        let results = rows.iter().filter_map(|&row| Some((row, table.rows[row].results[backend]?)));
        let statuses = results.clone().map(|(_, result)| match cause {
            Cause::LeftDevice => Status::Fallback,
            _ => *result.status,
        });
        let example = results.min_by_key(|(row, result)| {
            obscurity(cause, result, table.rows[*row].subject.is_graph())
        });
        Some(Self {
            backend,
            cause: cause.clone(),
            status: statuses.min_by_key(|status| rank(*status))?,
            subjects: suspects.into_keys().collect(),
            in_part,
            example: example?.0,
            rows: rows.into_iter().collect(),
        })
    }

    pub fn results<'a>(&self, table: &Table<'a>) -> impl Iterator<Item = &'a CaseResult> {
        self.rows.iter().filter_map(|&row| table.rows[row].results[self.backend])
    }

    pub fn example<'a>(&self, table: &Table<'a>) -> &'a CaseResult {
        table.rows[self.example].results[self.backend].expect("an example is one of its results")
    }
}

/// Orders a finding's results so that the least is the one to show.
fn obscurity(cause: &Cause, result: &CaseResult, is_graph: bool) -> (bool, usize, bool, i64) {
    let unusual_type = !matches!(result.dtype.map(|dtype| dtype.name()), Some("f32" | "f16"));
    let (missed, elements) = (result.missed as i64, result.elements as i64);
    match cause {
        // A node between two that stayed shows the round trip that the fallback costs.
        Cause::LeftDevice => {
            let answer = usize::from(result.status.steps_down().unwrap_or(u8::MAX));
            let round_trip = is_graph && result.placement == Placement::Mixed;
            (!round_trip, result.nodes.len(), unusual_type, answer as i64)
        }
        // The case with the most misses draws the fullest plot.
        Cause::Values | Cause::Trait(_) => {
            (result.ops.len() > 1, rank(*result.status), unusual_type, -missed)
        }
        _ => (result.ops.len() > 1, rank(*result.status), unusual_type, elements),
    }
}
