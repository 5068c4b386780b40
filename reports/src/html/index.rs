//! What the page needs in order to list, search and filter. page/report/data.js reads it.
//!
//! Cases and results are stored by column, and refer to subjects, types and texts by number.

use std::collections::{BTreeSet, HashMap};

use opgauge_onnx::DType;
use opgauge_results::real::Real;
use opgauge_results::{CaseResult, Run, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::details::CASES_PER_CHUNK;
use super::figures::{Shown, rounded};
use crate::accuracy::{self, Totals};
use crate::findings::Finding;
use crate::support::{Matrix, type_name};
use crate::table::{Subject, Table, WORST_FIRST, is_answer, rank};
use crate::text::{clipped, printable};

const LONGEST_MESSAGE: usize = 400;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Index<'a> {
    run: Run,
    gaps: Vec<String>,
    statuses: [Status; 10],
    dtypes: Vec<&'static str>,
    subjects: Vec<Value>,
    backends: Vec<Value>,
    lineages: Vec<Vec<usize>>,
    totals: Vec<Value>,
    findings: Vec<Value>,
    support: Vec<SupportCell>,
    accuracy: Vec<Compared>,
    cases: Cases<'a>,
    /// By backend.
    results: Vec<Results>,
    texts: Vec<String>,
    cases_per_chunk: usize,
}

/// `[backend, subject, opset, type, status, share]`.
type SupportCell = (usize, usize, i64, usize, usize, Option<(usize, usize)>);

#[derive(Default, Serialize)]
struct Cases<'a> {
    id: Vec<&'a str>,
    subject: Vec<usize>,
    dtype: Vec<usize>,
    opset: Vec<i64>,
    why: Vec<usize>,
}

/// One entry for each case. The status is null where the backend was not given it.
#[derive(Default, Serialize)]
struct Results {
    status: Vec<Option<usize>>,
    ulp: Vec<Option<Real>>,
    /// The backend's own words, for search.
    message: Vec<usize>,
}

#[derive(Serialize)]
struct Compared {
    subject: usize,
    dtype: usize,
    cases: usize,
    /// `[answered, worst, median]`, by backend.
    cells: Vec<(usize, Shown, Shown)>,
}

/// Numbers each distinct text.
#[derive(Default)]
struct Texts<'a> {
    numbers: HashMap<&'a str, usize>,
    all: Vec<String>,
}

impl<'a> Texts<'a> {
    fn number(&mut self, text: Option<&'a str>) -> usize {
        let text = text.unwrap_or_default();
        *self.numbers.entry(text).or_insert_with(|| {
            self.all.push(line(text));
            self.all.len() - 1
        })
    }
}

/// The sorted subjects and types of a run, whose places are their numbers.
struct Axes<'a> {
    subjects: Vec<&'a Subject>,
    dtypes: Vec<Option<DType>>,
}

impl<'a> Axes<'a> {
    fn new(table: &'a Table) -> Self {
        let subjects: BTreeSet<_> = table.rows.iter().map(|row| &row.subject).collect();
        let dtypes: BTreeSet<_> = table.rows.iter().map(|row| row.case.dtype).collect();
        Self { subjects: subjects.into_iter().collect(), dtypes: dtypes.into_iter().collect() }
    }

    fn subject(&self, subject: &Subject) -> usize {
        self.subjects.partition_point(|other| *other < subject)
    }

    fn dtype(&self, dtype: Option<DType>) -> usize {
        self.dtypes.partition_point(|other| *other < dtype)
    }
}

impl<'a> Index<'a> {
    pub fn new(table: &'a Table, findings: &[Finding], matrices: &[Matrix]) -> Self {
        let axes = Axes::new(table);
        let mut texts = Texts::default();
        let backends = 0..table.run.backends.len();
        let subject = |s: &&Subject| json!({ "name": s.name(), "isGraph": s.is_graph() });
        let totals = [Totals::overall(table)].into_iter().chain(Totals::by_type(table));
        Self {
            run: table.run.without_results(),
            gaps: table.run.gaps().iter().map(|gap| line(&gap.to_string())).collect(),
            statuses: WORST_FIRST,
            dtypes: axes.dtypes.iter().map(|dtype| type_name(*dtype)).collect(),
            subjects: axes.subjects.iter().map(subject).collect(),
            backends: backends.clone().map(|backend| backend_facts(table, backend)).collect(),
            lineages: accuracy::lineages(table),
            totals: totals.map(totals_facts).collect(),
            findings: findings.iter().map(|finding| finding_facts(table, finding)).collect(),
            support: support_cells(&axes, matrices),
            accuracy: accuracy::compare(table).iter().map(|row| compared(&axes, row)).collect(),
            cases: cases(table, &axes, &mut texts),
            results: backends.map(|backend| results(table, backend, &mut texts)).collect(),
            texts: texts.all,
            cases_per_chunk: CASES_PER_CHUNK,
        }
    }
}

fn line(text: &str) -> String {
    clipped(&printable(text), LONGEST_MESSAGE)
}

fn backend_facts(table: &Table, backend: usize) -> Value {
    let traits = table.run.backends[backend].traits.iter().map(|known| known.kind.describe());
    json!({ "tally": table.tally(backend), "traitTexts": traits.collect::<Vec<_>>() })
}

fn totals_facts(totals: Totals) -> Value {
    let scores = totals.scores.into_iter().map(|score| {
        score.map(|score| {
            json!({
                "right": score.right,
                "passed": score.passed,
                "meanBits": rounded(score.mean_bits),
                "shared": Shown::from(score.shared),
            })
        })
    });
    json!({
        "dtype": totals.dtype,
        "cases": totals.cases,
        "shared": totals.shared,
        "scores": scores.collect::<Vec<_>>(),
    })
}

fn finding_facts(table: &Table, finding: &Finding) -> Value {
    json!({
        "backend": finding.backend,
        "status": finding.status,
        "subjects": finding.subjects,
        "inPart": finding.in_part,
        "title": line(&finding.title(table)),
        "scope": line(&finding.scope(table)),
        "evidence": finding.evidence(table).as_deref().map(line),
        "advice": finding.advice(table).as_deref().map(line),
        "cases": finding.rows,
        "example": finding.example,
    })
}

fn support_cells(axes: &Axes, matrices: &[Matrix]) -> Vec<SupportCell> {
    let mut cells = Vec::new();
    for (backend, matrix) in matrices.iter().enumerate() {
        for ((subject, opset), line) in matrix {
            cells.extend(line.iter().map(|(dtype, cell)| {
                let (subject, dtype) = (axes.subject(subject), axes.dtype(*dtype));
                (backend, subject, *opset, dtype, rank(cell.status()), cell.share())
            }));
        }
    }
    cells
}

fn compared(axes: &Axes, row: &accuracy::Comparison) -> Compared {
    let cells = row.cells.iter().map(|cell| (cell.answered, cell.worst.into(), cell.median.into()));
    Compared {
        subject: axes.subject(row.subject),
        dtype: axes.dtype(row.dtype),
        cases: row.cases,
        cells: cells.collect(),
    }
}

fn cases<'a>(table: &'a Table, axes: &Axes, texts: &mut Texts<'a>) -> Cases<'a> {
    let mut cases = Cases::default();
    for row in &table.rows {
        cases.id.push(&row.case.case);
        cases.subject.push(axes.subject(&row.subject));
        cases.dtype.push(axes.dtype(row.case.dtype));
        cases.opset.push(row.case.opset);
        cases.why.push(texts.number(row.case.why.as_deref()));
    }
    cases
}

fn results<'a>(table: &'a Table, backend: usize, texts: &mut Texts<'a>) -> Results {
    let mut results = Results::default();
    for row in &table.rows {
        let result: Option<&CaseResult> = row.results[backend];
        let unanswered = result.filter(|result| !is_answer(*result.status));
        results.status.push(result.map(|result| rank(*result.status)));
        results.ulp.push(rounded(result.and_then(|result| result.metrics.max_ulp)));
        results.message.push(texts.number(unanswered.and_then(|result| result.message.as_deref())));
    }
    results
}
