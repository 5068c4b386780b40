//! A run's results arranged as cases by backends, which every report starts from.

use std::collections::{BTreeMap, HashMap};

use opgauge_results::{CaseResult, Run, Status};

/// One row for each case, in order of id, and one column for each of the run's backends.
pub struct Table<'a> {
    pub run: &'a Run,
    pub rows: Vec<Row<'a>>,
}

/// One case.
pub struct Row<'a> {
    /// The result that speaks for the case where backends do not differ: its id, type and opset.
    pub case: &'a CaseResult,
    pub subject: Subject,
    /// By backend. `None` where that backend was not given the case.
    pub results: Vec<Option<&'a CaseResult>>,
}

impl<'a> Table<'a> {
    pub fn new(run: &'a Run) -> Self {
        let columns: HashMap<&str, usize> =
            run.backends.iter().enumerate().map(|(i, backend)| (&*backend.id, i)).collect();
        let mut rows = BTreeMap::new();
        for result in &run.results {
            let Some(&column) = columns.get(&*result.backend) else { continue };
            let row = rows.entry(&result.case).or_insert_with(|| Row {
                case: result,
                subject: Subject::of(&result.ops),
                results: vec![None; run.backends.len()],
            });
            row.results[column] = Some(result);
        }
        Self { run, rows: rows.into_values().collect() }
    }

    /// One backend's results, each with the number of its row.
    pub fn column(&self, backend: usize) -> impl Iterator<Item = (usize, &'a CaseResult)> {
        self.rows.iter().enumerate().filter_map(move |(i, row)| Some((i, row.results[backend]?)))
    }

    pub fn tally(&self, backend: usize) -> StatusCounts {
        let mut tally = StatusCounts::default();
        self.column(backend).for_each(|(_, result)| tally.add(*result.status));
        tally
    }
}

/// Ends the name of a subject that lies between quantise and dequantise nodes.
pub const QUANTISED: &str = " (QDQ)";

/// What a case tests. Operators sort before graphs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// One operator, alone or between quantise and dequantise nodes: `Sin`, `Sin (QDQ)`.
    Operator(String),
    /// Several: `Conv + Trilu`.
    Graph(String),
}

impl Subject {
    fn of(ops: &[String]) -> Self {
        let has = |name: &str| ops.iter().any(|op| op == name);
        let quantised = has("QuantizeLinear") && has("DequantizeLinear");
        let wraps = |op: &str| {
            op == "Constant" || (quantised && matches!(op, "QuantizeLinear" | "DequantizeLinear"))
        };
        let mut tested: Vec<&str> = ops.iter().map(|op| &**op).filter(|op| !wraps(op)).collect();
        let form = if quantised && !tested.is_empty() { QUANTISED } else { "" };
        if tested.is_empty() {
            tested.extend(ops.iter().map(|op| &**op));
        }
        match tested[..] {
            [] => Self::Graph("(no operator)".to_owned()),
            [op] => Self::Operator(format!("{op}{form}")),
            _ => Self::Graph(format!("{}{form}", tested.join(" + "))),
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Operator(name) | Self::Graph(name)) = self;
        name
    }

    pub fn is_graph(&self) -> bool {
        matches!(self, Self::Graph(_))
    }
}

/// Every status, worst first. A silent wrong answer is worse than a loud failure.
pub const WORST_FIRST: [Status; 10] = [
    Status::Wrong,
    Status::Crash,
    Status::Error,
    Status::Timeout,
    Status::Imprecise,
    Status::Unsupported,
    Status::Fallback,
    Status::Pass,
    Status::Inconclusive,
    Status::Skipped,
];

/// A status's place in [`WORST_FIRST`].
pub fn rank(status: Status) -> usize {
    WORST_FIRST.iter().take_while(|other| **other != status).count()
}

/// Whether the backend gave numbers that were judged, right or not.
pub fn is_answer(status: Status) -> bool {
    matches!(status, Status::Pass | Status::Fallback | Status::Imprecise | Status::Wrong)
}

/// How many results have each status, in the order of [`WORST_FIRST`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct StatusCounts([usize; WORST_FIRST.len()]);

impl StatusCounts {
    pub fn add(&mut self, status: Status) {
        self.0[rank(status)] += 1;
    }

    pub fn of(&self, status: Status) -> usize {
        self.0[rank(status)]
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }
}
