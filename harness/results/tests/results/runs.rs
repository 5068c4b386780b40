//! Small runs and baselines for the other tests to work on.

use opgauge_results::{
    BackendRecord, Baseline, CaseResult, Element, Gate, Host, Run, Status, Value,
};

pub fn run(backend: &str, results: &[(&str, Status)]) -> Run {
    let mut run = Run {
        host: Some(Host {
            arch: "x86_64".into(),
            features: vec!["avx2".into()],
            ..Host::default()
        }),
        backends: vec![BackendRecord::new(backend, "standard")],
        results: results
            .iter()
            .map(|(case, status)| CaseResult::new(*case, backend, status.name().parse().unwrap()))
            .collect(),
        ..Run::default()
    };
    run.sort();
    run
}

/// A run of the one case `a`, with this error.
pub fn run_with_error(status: Status, max_ulp: f64) -> Run {
    let mut run = run("npu@1", &[("a", status)]);
    run.results[0].metrics.max_ulp = Some(max_ulp);
    run
}

/// A run of the one case `a`, in which so many elements were `got` in place of 1.
pub fn run_with_misses(missed: u64, got: &str) -> Run {
    let mut run = run_with_error(Status::Wrong, 1e6);
    let value = |decimal: &str| Value { decimal: decimal.into(), ..Value::default() };
    run.results[0].missed = missed;
    run.results[0].worst =
        vec![Element { expected: value("1"), got: value(got), ..Element::default() }];
    run
}

pub fn read_baseline(text: impl AsRef<[u8]>) -> Result<Baseline, String> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("基线 1.toml");
    std::fs::write(&path, text).unwrap();
    Baseline::read(&path).map_err(|error| error.to_string())
}

/// The cases that fail a baseline.
pub fn failures<'a>(baseline: &Baseline, run: &'a Run) -> Vec<&'a str> {
    let gate = Gate::from(baseline.clone());
    run.results.iter().filter(|r| gate.rule(run, r).fails()).map(|r| r.case.as_str()).collect()
}
