//! What the page shows of one case, packed in chunks that it unpacks only when a case is opened.

use std::collections::{HashMap, HashSet};

use opgauge_results::plot::Plot;
use opgauge_results::real::Real;
use opgauge_results::{CaseResult, Element, Input, Log, Miss, Node, Placement, Run, Stage, Status};
use serde::Serialize;

use super::figures::{Shown, rounded};
use super::page::Packed;
use crate::accuracy::Figures;
use crate::finding::Listed;
use crate::table::{Row, Table, rank};
use crate::text::{clipped, without_colours};

pub const CASES_PER_CHUNK: usize = 256;

/// Up to this many results, every one keeps its plots, worst elements and log.
const ALL_IN_FULL: usize = 20_000;
const LONGEST_MESSAGE: usize = 2_000;
const LONGEST_LOG: usize = 8_000;

/// The results that are shown in full, as rows and backends of the table.
pub enum Kept {
    All,
    Only(HashSet<(usize, usize)>),
}

impl Kept {
    /// In a large run: each finding's example, on every backend so that they can be overlaid, and
    /// the worst case of each subject, type and backend.
    pub fn choose(table: &Table, findings: &[Listed]) -> Self {
        if table.run.results.len() <= ALL_IN_FULL {
            return Self::All;
        }
        let backends = 0..table.run.backends.len();
        let mut worst = HashMap::new();
        for backend in backends.clone() {
            for (row, result) in table.column(backend) {
                let key = (&table.rows[row].subject, result.dtype, backend);
                let held = worst.entry(key).or_insert((row, result));
                if is_worse(result, held.1) {
                    *held = (row, result);
                }
            }
        }
        let worst = worst.into_iter().map(|((_, _, backend), (row, _))| (row, backend));
        let examples = findings
            .iter()
            .flat_map(|finding| backends.clone().map(|backend| (finding.example_row, backend)));
        Self::Only(worst.chain(examples).collect())
    }

    pub fn has(&self, row: usize, backend: usize) -> bool {
        match self {
            Self::All => true,
            Self::Only(kept) => kept.contains(&(row, backend)),
        }
    }
}

fn is_worse(a: &CaseResult, b: &CaseResult) -> bool {
    let by_error = || a.metrics.max_ulp.partial_cmp(&b.metrics.max_ulp).is_some_and(|o| o.is_gt());
    rank(*a.status) < rank(*b.status) || (a.status == b.status && by_error())
}

pub fn pack(table: &Table, kept: &Kept) -> Vec<Packed> {
    let chunk = |(number, rows): (usize, &[Row])| {
        let cases = rows.iter().zip(number * CASES_PER_CHUNK..).map(|(row, place)| {
            let results = row.results.iter().enumerate().map(|(backend, result)| {
                result
                    .map(|result| Detail::new(table.run, backend, result, kept.has(place, backend)))
            });
            Case { export: table.run.export_command(row.case), results: results.collect() }
        });
        Packed::new(format!("chunk-{number}"), &cases.collect::<Vec<_>>())
    };
    table.rows.chunks(CASES_PER_CHUNK).enumerate().map(chunk).collect()
}

#[derive(Serialize)]
struct Case<'a> {
    export: String,
    results: Vec<Option<Detail<'a>>>,
}

/// What is kept of every result.
#[derive(Serialize)]
struct Detail<'a> {
    placement: Placement,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    flaky: &'a [Status],
    figures: Shown,
    rerun: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    full: Option<Full<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Full<'a> {
    inputs: &'a [Input],
    nodes: &'a [Node],
    elements: u64,
    missed: u64,
    open: u64,
    span: Option<String>,
    max_abs: Option<Real>,
    max_rel: Option<Real>,
    bound_used: Option<Real>,
    vendor_cosine: Option<Real>,
    notes: &'a [String],
    worst: Vec<Element>,
    log: Option<Log>,
    plot: Option<&'a Plot>,
    breakdown: Option<f64>,
    /// The experiments on this result, and what came of them.
    leads: Vec<&'a str>,
}

impl<'a> Detail<'a> {
    fn new(run: &Run, backend: usize, result: &'a CaseResult, in_full: bool) -> Self {
        let message = result.message.as_deref();
        Self {
            placement: result.placement,
            stage: result.stage,
            message: message.map(|message| clipped(&without_colours(message), LONGEST_MESSAGE)),
            hint: result.hint.as_deref(),
            flaky: &result.flaky,
            figures: Figures::of(result, &run.backends[backend]).into(),
            rerun: run.rerun_command(result),
            full: in_full.then(|| Full::new(result)),
        }
    }
}

impl<'a> Full<'a> {
    fn new(result: &'a CaseResult) -> Self {
        let element = |element: &Element| Element {
            bound: rounded(Some(element.bound.0)).unwrap_or_default(),
            ..element.clone()
        };
        let is_lost = result.miss() == Some(Miss::NonFinite);
        let unless_lost = |error| if is_lost { Some(f64::INFINITY) } else { error };
        let log = |log: &Log| Log {
            path: log.path.clone(),
            tail: clipped(&without_colours(&log.tail), LONGEST_LOG),
        };
        Self {
            inputs: &result.inputs,
            nodes: &result.nodes,
            elements: result.elements,
            missed: result.missed,
            open: result.open,
            span: result.miss_span.map(|span| span.to_string()),
            max_abs: rounded(unless_lost(result.metrics.max_abs)),
            max_rel: rounded(unless_lost(result.metrics.max_rel)),
            bound_used: rounded(result.metrics.bound_used),
            vendor_cosine: result.vendor_cosine,
            notes: &result.notes,
            worst: result.worst.iter().map(element).collect(),
            log: result.log.as_ref().map(log),
            plot: result.plot.as_ref(),
            breakdown: result.plot.as_ref().and_then(|plot| plot.curve.as_ref()?.breakdown()),
            leads: (result.diagnosis.leads.iter().filter(|it| !it.weak && !it.evidence.is_empty()))
                .map(|lead| lead.evidence.as_str())
                .collect(),
        }
    }
}
