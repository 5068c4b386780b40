//! A finding as reports show it: where its cases are in the table, its scope, and its ticket.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use opgauge_results::findings::{Finding, Kind};
use opgauge_results::plot::Abscissa;
use opgauge_results::{CaseResult, Element, Placement, Status};

use crate::table::Table;
use crate::text::{count, list, markdown};

/// How many types, opsets or inputs a line names.
const NAMED: usize = 4;

/// A finding, with its results.
pub(crate) struct Listed<'a> {
    finding: Finding,
    pub backend: usize,
    /// The table's rows that it accounts for.
    pub rows: Vec<usize>,
    pub example_row: usize,
    pub example: &'a CaseResult,
    results: Vec<&'a CaseResult>,
}

impl Deref for Listed<'_> {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

/// Every backend's findings, in the order of the backends and then worst first.
pub(crate) fn listed<'a>(table: &Table<'a>) -> Vec<Listed<'a>> {
    let rows: HashMap<_, _> =
        table.rows.iter().zip(0..).map(|(row, at)| (&row.case.case, at)).collect();
    let locate = |finding: Finding| {
        let backend = table.run.backends.iter().position(|it| it.id == finding.backend)?;
        let own: Vec<usize> =
            finding.cases.iter().filter_map(|case| rows.get(case).copied()).collect();
        let example_row: usize = *rows.get(&finding.example)?;
        Some(Listed {
            results: own.iter().filter_map(|&row| table.rows[row].results[backend]).collect(),
            example: table.rows[example_row].results[backend]?,
            rows: own,
            finding,
            backend,
            example_row,
        })
    };
    table.run.findings().findings.into_iter().filter_map(locate).collect()
}

/// What a list calls a finding: its status, unless it is a limit.
pub(crate) fn label(finding: &Finding) -> &'static str {
    if finding.kind == Kind::Limit { "limit" } else { finding.status.name() }
}

impl Listed<'_> {
    /// `14 cases · f16, f32 · opsets 11, 22`.
    pub fn scope(&self) -> String {
        let dtypes: BTreeSet<_> = self.results.iter().filter_map(|result| result.dtype).collect();
        let opsets: BTreeSet<_> = self.results.iter().map(|result| result.opset).collect();
        let flaky = self.results.iter().filter(|result| result.is_flaky()).count();
        let mut parts = vec![count(self.results.len(), "case")];
        parts.extend((!dtypes.is_empty()).then(|| list(dtypes, NAMED)));
        let noun = if opsets.len() == 1 { "opset" } else { "opsets" };
        parts.push(format!("{noun} {}", list(opsets, NAMED)));
        parts.extend(self.explanation.special.then(|| "only on special values".to_owned()));
        parts.extend((flaky > 0).then(|| format!("{flaky} flaky")));
        parts.join(" · ")
    }

    /// What was seen in the example: a missed element, its placement or the vendor's own words.
    pub fn observation(&self) -> Option<String> {
        let example = self.example;
        if example.status == Status::Fallback {
            return route(example);
        }
        // A miss at NaN outranks all others, but says nothing of ordinary values.
        let misses = || example.worst.iter().filter(|_| example.missed > 0);
        let Some(worst) = misses().find(|it| !is_special(it)).or(misses().next()) else {
            return example.message.clone();
        };
        let curve = example.plot.as_ref().and_then(|plot| plot.curve.as_ref());
        let source = match &worst.inputs[..] {
            [input] if curve.is_none_or(|curve| curve.against == Abscissa::Input) => {
                format!("{} gives", input.decimal)
            }
            [] | [_] => format!("{}{:?} is", worst.output, worst.index),
            inputs => {
                let inputs = list(inputs.iter().map(|input| &input.decimal), NAMED);
                format!("{}{:?}, from {inputs}, is", worst.output, worst.index)
            }
        };
        Some(format!("{source} {}, not {}", worst.got.decimal, worst.expected.decimal))
    }
}

fn is_special(element: &Element) -> bool {
    let mut values = element.inputs.iter().chain([&element.expected]);
    values.any(|value| value.decimal.parse::<f64>().is_ok_and(|value| !value.is_finite()))
}

/// `Conv (device) → Trilu (CPU) → Conv (device)`.
fn route(result: &CaseResult) -> Option<String> {
    const LONGEST: usize = 5;
    let place = |placement| match placement {
        Placement::Cpu => "CPU",
        other => Placement::name(other),
    };
    let steps = result.nodes.iter().map(|node| format!("{} ({})", node.op, place(node.placement)));
    match result.nodes.len() {
        2..=LONGEST => Some(steps.collect::<Vec<_>>().join(" → ")),
        _ => result.message.clone(),
    }
}

/// Markdown to put above a reproducer's bug report. It makes the report's own title a
/// subheading. `found` is what the case of finding `id` shows now.
pub fn ticket(id: &str, found: &Finding) -> String {
    let mut facts = vec![format!("opgauge's finding {id}, seen in its case {}.", found.example)];
    facts.extend(found.explanation.evidence.iter().cloned());
    let facts: String = facts.iter().map(|fact| format!("- {}\n", markdown(fact))).collect();
    format!("# {}\n\n{facts}\n#", markdown(&found.title))
}
