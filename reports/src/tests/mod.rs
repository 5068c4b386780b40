//! Tests of the reports, and the small made-up runs that they share.

mod accuracy;
mod files;
mod terminal;

use opgauge_results::{BackendRecord, CaseResult, Element, Placement, Run, Status, Value};

/// A result whose operators, opset and type are read from its id: `Conv+Sin/11/f32/name`.
fn result(case: &str, backend: &str, status: Status) -> CaseResult {
    let parts: Vec<&str> = case.split('/').collect();
    let mut result = CaseResult::new(case, backend, status.name().parse().unwrap());
    result.ops = parts[0].split('+').map(str::to_owned).collect();
    result.placement = if status == Status::Fallback { Placement::Cpu } else { Placement::Device };
    result.opset = parts[1].parse().unwrap();
    result.dtype = Some(parts[2].parse().unwrap());
    if matches!(status, Status::Wrong | Status::Imprecise) {
        result.worst = vec![element("2.5", "2", "3")];
        result.missed = 1;
    }
    result
}

fn saying(message: &str, result: CaseResult) -> CaseResult {
    CaseResult { message: Some(message.to_owned()), ..result }
}

fn element(input: &str, expected: &str, got: &str) -> Element {
    let value = |decimal: &str| Value { decimal: decimal.to_owned(), bits: String::new() };
    Element {
        inputs: vec![value(input)],
        expected: value(expected),
        got: value(got),
        ..Element::default()
    }
}

/// A run whose backends are those that its results name.
fn run(results: impl IntoIterator<Item = CaseResult>) -> Run {
    let mut run = Run { results: results.into_iter().collect(), ..Run::default() };
    for result in &run.results {
        if run.backend(&result.backend).is_none() {
            run.backends.push(BackendRecord::new(&result.backend, "standard"));
        }
    }
    run
}
