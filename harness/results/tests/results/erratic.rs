//! What a baseline allows a backend that misuses its memory, and what it still holds it to.

use opgauge_results::Status::{self, *};
use opgauge_results::{Baseline, Run, Unmeasured};

use crate::runs::{failures, read_baseline, run, run_with_error};

fn bless(run: &Run) -> Baseline {
    let blessed = read_baseline("").unwrap().blessed(run, &Unmeasured::default());
    read_baseline(blessed.to_string()).unwrap()
}

fn crashing(message: &str) -> Run {
    let mut run = run("npu@1", &[("a", Pass), ("b", Crash)]);
    run.results[1].message = Some(message.to_owned());
    run
}

#[test]
fn only_a_memory_fault_makes_a_backend_erratic() {
    assert!(bless(&crashing("the process was killed by SIGSEGV")).is_erratic("npu@2"));
    assert!(!bless(&crashing("the process was killed by SIGKILL")).is_erratic("npu@1"));
}

#[test]
fn a_crash_may_come_and_go_but_nothing_else_may() {
    let baseline = bless(&crashing("the process was killed by SIGSEGV"));
    let table: [(&str, Status, &[Status], bool); 7] = [
        ("a", Crash, &[Pass], true),
        ("b", Pass, &[Crash], true),
        ("b", Wrong, &[Crash], true),
        ("a", Crash, &[], false),
        ("a", Wrong, &[], false),
        ("a", Wrong, &[Pass], false),
        ("b", Pass, &[], false),
    ];
    for (case, status, reruns, is_allowed) in table {
        let mut run = run("npu@1", &[(case, status)]);
        run.results[0].flaky = reruns.to_vec();
        assert_eq!(failures(&baseline, &run).is_empty(), is_allowed, "{case} {status} {reruns:?}");
    }
}

#[test]
fn an_error_may_grow_only_if_it_differs_between_attempts() {
    let steady = bless(&run_with_error(Wrong, 100.0)).to_string();
    let erratic = steady.replace("format = 2", "format = 3\nerratic = 'npu'");
    let [steady, erratic] = [steady, erratic].map(|text| read_baseline(text).unwrap());
    let mut worse = run_with_error(Wrong, 1e9);
    assert_eq!(failures(&erratic, &worse), ["a"]);
    worse.results[0].unsteady = true;
    assert!(failures(&erratic, &worse).is_empty());
    assert_eq!(failures(&steady, &worse), ["a"]);
}

#[test]
fn garbage_may_change_but_a_few_misses_or_small_ones_may_not_grow() {
    for (missed, sqnr_db, may_grow) in [(30, -200.0, true), (1, -200.0, false), (30, 25.0, false)] {
        let measured = |error| {
            let mut run = crashing("the process was killed by SIGSEGV");
            run.results[0] = run_with_error(Wrong, error).results.remove(0);
            let wrong = &mut run.results[0];
            (wrong.elements, wrong.missed, wrong.metrics.sqnr_db) = (100, missed, Some(sqnr_db));
            run
        };
        let baseline = bless(&measured(100.0));
        assert_eq!(failures(&baseline, &measured(1e9)).is_empty(), may_grow, "{missed} {sqnr_db}");
    }
}
