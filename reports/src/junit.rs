//! JUnit XML, which CI systems display: a suite for each backend and a test for each case.

use std::time::Duration;

use opgauge_results::{CaseResult, Gate, GateOutcome, Run, Status};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::explain::{explain, headline, nothing_judged};
use crate::text::printable;

/// A test fails exactly when the gate fails its result. A deviation that the gate lets through is
/// skipped, and every gap in the run is an error, as is a backend on which nothing was judged.
pub fn junit(run: &Run, gate: &Gate) -> String {
    let mut report = Report::new("opgauge");
    for backend in &run.backends {
        let mut suite = TestSuite::new(printable(&backend.id));
        suite.add_property(("profile", printable(&backend.profile).as_str()));
        suite.add_test_cases(run.results_of(&backend.id).map(|result| test(run, gate, result)));
        report.add_test_suite(suite);
    }
    let mut gaps = TestSuite::new("opgauge");
    let absent = run.gaps().into_iter().map(|gap| printable(&gap.to_string()));
    for text in absent.chain(nothing_judged(run, gate)) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type("incomplete").set_message(&text);
        gaps.add_test_case(TestCase::new(text, status));
    }
    if gaps.tests > 0 {
        report.add_test_suite(gaps);
    }
    // XML cannot hold these two, even as references.
    report
        .to_string()
        .expect("memory takes any write")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn test(run: &Run, gate: &Gate, result: &CaseResult) -> TestCase {
    let outcome = gate.rule(run, result);
    let mut status = match *result.status {
        Status::Error | Status::Crash | Status::Timeout if outcome.fails() => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        _ if outcome.fails() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Pass => TestCaseStatus::success(),
        Status::Fallback if outcome == GateOutcome::Accepted => TestCaseStatus::success(),
        _ => TestCaseStatus::skipped(),
    };
    status.set_type(result.status.name()).set_message(headline(result, &outcome));
    if outcome.fails() {
        status.set_description(explain(result, &outcome, &run.rerun_command(result)));
    }
    let mut test = TestCase::new(printable(&result.case), status);
    // Jenkins reads what comes before the last dot as a package.
    test.set_classname(printable(&result.backend).replace('.', "_"));
    if let Some(time) = result.timings.and_then(|t| Duration::try_from_secs_f64(t.total_s).ok()) {
        test.set_time(time);
    }
    test
}

#[cfg(test)]
mod tests {
    use opgauge_results::{BackendRecord, Shards};

    use super::*;

    #[test]
    fn failures_refusals_and_a_missing_shard_are_told_apart_and_text_stays_text() {
        let result =
            |case, status: Status| CaseResult::new(case, "b@1.2", status.name().parse().unwrap());
        let run = Run {
            backends: vec![BackendRecord::new("b@1.2", "standard")],
            results: vec![
                result("ok", Status::Pass),
                result("refused", Status::Unsupported),
                CaseResult {
                    message: Some("]]></x>\0\u{ffff}".into()),
                    ..result("<a>", Status::Wrong)
                },
            ],
            shards: Some(Shards::one(1, 2)),
            ..Run::default()
        };
        let xml = junit(&run, &Gate::default());
        let counts =
            ["<testcase ", "<failure ", "<skipped ", "<error "].map(|tag| xml.matches(tag).count());
        assert_eq!(counts, [4, 1, 1, 1], "{xml}");
        assert!(
            xml.contains("shard 2/2 is missing") && xml.contains("name=\"&lt;a&gt;\""),
            "{xml}"
        );
        assert!(xml.contains("classname=\"b@1_2\""), "{xml}");
        assert!(!xml.contains("</x>") && !xml.contains(['\0', '\u{ffff}']), "{xml}");
    }
}
