//! What the page needs in order to list, search and filter. page/report/data.js reads it.
//!
//! Cases and results are stored by column, and refer to subjects, types and texts by number.

use std::collections::{BTreeSet, HashMap};

use opgauge_onnx::DType;
use opgauge_results::real::Real;
use opgauge_results::{CaseResult, Run, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::details::{CASES_PER_CHUNK, Kept};
use super::figures::{Shown, rounded};
use super::versions;
use crate::accuracy::{self, Figures, Totals};
use crate::finding::{self, Listed};
use crate::support::{Matrix, type_name};
use crate::table::{StatusCounts, Subject, Table, WORST_FIRST, rank};
use crate::text::{clipped, printable};

const LONGEST_MESSAGE: usize = 400;
const LONGEST_SEARCHED: usize = 4_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Index<'a> {
    run: Run,
    gaps: Vec<String>,
    statuses: [Status; 10],
    dtypes: Vec<&'static str>,
    subjects: Vec<Value>,
    backends: Vec<Value>,
    histories: Vec<versions::VersionHistory>,
    totals: Value,
    findings: Vec<Value>,
    support: Vec<SupportCell>,
    accuracy: Vec<Compared>,
    cases: Cases<'a>,
    /// By backend.
    results: Vec<Results>,
    texts: Vec<String>,
    cases_per_chunk: usize,
}

/// `[backend, subject, opset, type, tally]`.
type SupportCell = (usize, usize, i64, usize, StatusCounts);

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
    /// The backend's own words, or the judge's.
    message: Vec<usize>,
    /// The rest of what its page says in words, for search.
    more: Vec<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Compared {
    subject: usize,
    dtype: usize,
    cases: usize,
    common: usize,
    with_bits: usize,
    /// By backend.
    cells: Vec<Cell>,
}

/// `[answered, missed, on the CPU, worst, median, right, total bits]`.
type Cell = (usize, usize, usize, Shown, Shown, usize, f32);

/// Numbers each distinct text.
#[derive(Default)]
struct Texts {
    numbers: HashMap<String, usize>,
    all: Vec<String>,
}

impl Texts {
    fn number(&mut self, text: String) -> usize {
        *self.numbers.entry(text).or_insert_with_key(|text| {
            self.all.push(text.clone());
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
    pub fn new(table: &'a Table, findings: &[Listed], matrices: &[Matrix], kept: &Kept) -> Self {
        let axes = Axes::new(table);
        let mut texts = Texts::default();
        let backends = 0..table.run.backends.len();
        let subject = |s: &&Subject| json!({ "name": s.name(), "isGraph": s.is_graph() });
        Self {
            run: table.run.without_results(),
            gaps: table.run.gaps().iter().map(|gap| line(&gap.to_string())).collect(),
            statuses: WORST_FIRST,
            dtypes: axes.dtypes.iter().map(|dtype| type_name(*dtype)).collect(),
            subjects: axes.subjects.iter().map(subject).collect(),
            backends: backends.clone().map(|backend| backend_facts(table, backend)).collect(),
            histories: versions::histories(table, findings),
            totals: totals_facts(Totals::of(table)),
            findings: findings.iter().map(finding_facts).collect(),
            support: support_cells(&axes, matrices),
            accuracy: accuracy::compare(table).iter().map(|row| compared(&axes, row)).collect(),
            cases: cases(table, &axes, &mut texts),
            results: backends.map(|backend| results(table, backend, kept, &mut texts)).collect(),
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
        score.map(|it| json!({ "right": it.right, "placed": it.placed, "fallbacks": it.fallbacks }))
    });
    json!({ "cases": totals.cases, "scores": scores.collect::<Vec<_>>() })
}

fn finding_facts(finding: &Listed) -> Value {
    json!({
        "id": finding.id,
        "backend": finding.backend,
        "kind": finding.kind,
        "harm": finding.harm(),
        "status": finding.status,
        "label": finding::label(finding),
        "ops": finding.ops,
        "title": line(&finding.title),
        "scope": line(&finding.scope()),
        "observation": finding.observation().as_deref().map(line),
        "evidence": finding.explanation.evidence.iter().map(|it| line(it)).collect::<Vec<_>>(),
        "hint": finding.example.hint.as_deref().map(line),
        "reproduce": finding.explanation.reproduce,
        "cases": finding.rows,
        "example": finding.example_row,
    })
}

fn support_cells(axes: &Axes, matrices: &[Matrix]) -> Vec<SupportCell> {
    let mut cells = Vec::new();
    for (backend, matrix) in matrices.iter().enumerate() {
        for ((subject, opset), line) in matrix {
            cells.extend(line.iter().map(|(dtype, cell)| {
                let (subject, dtype) = (axes.subject(subject), axes.dtype(*dtype));
                (backend, subject, *opset, dtype, cell.tally)
            }));
        }
    }
    cells
}

fn compared(axes: &Axes, row: &accuracy::Comparison) -> Compared {
    let cells = row.cells.iter().map(|it| {
        let (worst, median) = (it.worst.into(), it.median.into());
        (it.answered, it.missed, it.on_cpu, worst, median, it.right, it.total_bits as f32)
    });
    Compared {
        subject: axes.subject(row.subject),
        dtype: axes.dtype(row.dtype),
        cases: row.cases,
        common: row.common,
        with_bits: row.with_bits,
        cells: cells.collect(),
    }
}

fn cases<'a>(table: &'a Table, axes: &Axes, texts: &mut Texts) -> Cases<'a> {
    let mut cases = Cases::default();
    for row in &table.rows {
        cases.id.push(&row.case.case);
        cases.subject.push(axes.subject(&row.subject));
        cases.dtype.push(axes.dtype(row.case.dtype));
        cases.opset.push(row.case.opset);
        cases.why.push(texts.number(line(row.case.why.as_deref().unwrap_or_default())));
    }
    cases
}

fn results(table: &Table, backend: usize, kept: &Kept, texts: &mut Texts) -> Results {
    let mut results = Results::default();
    for (at, row) in table.rows.iter().enumerate() {
        let result = row.results[backend];
        let figures = result.map(|result| Figures::of(result, &table.run.backends[backend]));
        let message = result.and_then(|result| result.message.as_deref());
        results.status.push(result.map(|result| rank(*result.status)));
        results.ulp.push(rounded(figures.and_then(|figures| figures.ulp)));
        results
            .message
            .push(texts.number(printable(&clipped(message.unwrap_or_default(), LONGEST_SEARCHED))));
        let more = result.map(|result| further_text(result, kept.has(at, backend)));
        results.more.push(texts.number(more.unwrap_or_default()));
    }
    results
}

fn further_text(result: &CaseResult, in_full: bool) -> String {
    let nodes = result.nodes.iter().flat_map(|node| &node.attributes);
    let leads = result.diagnosis.leads.iter().filter(|it| !it.weak).map(|lead| &lead.evidence);
    let details =
        nodes.chain(&result.notes).chain(leads).chain(result.log.iter().map(|it| &it.tail));
    let texts = result.hint.iter().chain(details.filter(|_| in_full));
    printable(&texts.map(|text| clipped(text, LONGEST_SEARCHED)).collect::<Vec<_>>().join("\n"))
}
