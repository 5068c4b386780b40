//! What blessing writes, and what it leaves alone.

use opgauge_results::Status::{self, *};
use opgauge_results::{Baseline, Run, Unmeasured};
use proptest::prelude::*;

use crate::runs::{failures, read_baseline, run, run_with_error, run_with_misses};

fn ids() -> Vec<String> {
    let mut ids = Vec::new();
    for op in ["Cos/7", "Sin/7", "Sin/22"] {
        for dtype in ["f16", "bf16"] {
            ids.extend(
                ["tiny", "axes,k=1", "axes,k=10"].map(|name| format!("{op}/{dtype}/{name}")),
            );
        }
    }
    ids
}

/// A run of those of [`ids`] to which `status` gives one.
fn run_of(mut status: impl FnMut(&str) -> Option<Status>) -> Run {
    let ids = ids();
    run("npu@1", &ids.iter().filter_map(|id| Some((&**id, status(id)?))).collect::<Vec<_>>())
}

/// Blesses, and reads back what would be written.
fn bless(baseline: &Baseline, run: &Run) -> Baseline {
    let blessed = baseline.blessed(run, &Unmeasured { usual: ids(), all: ids() });
    read_baseline(blessed.to_string()).unwrap()
}

#[test]
fn failures_fold_into_a_few_patterns() {
    let run = run_of(|id| match id {
        _ if id.contains("bf16") => Some(Unsupported),
        _ if id.starts_with("Sin") && id.contains("axes") => Some(Crash),
        _ => Some(Pass),
    });
    let expected = r#"format = 2

[[known]]
backend = "npu"
status = "unsupported"
reason = ""
cases = [
    "*/bf16/*",
]

[[known]]
backend = "npu"
status = "crash"
reason = ""
cases = [
    "Sin/*/f16/axes,*",
]
"#;
    assert_eq!(bless(&Baseline::default(), &run).to_string(), expected);
}

#[test]
fn reasons_and_comments_outlive_a_partial_fix_and_a_change_of_status() {
    let old = "# head\nformat = 1\n# above\n[[known]]\nstatus = 'wrong' # beside\n\
               reason = 'ticket #7'\ncases = 'Sin/*'";
    let run = run_of(|id| Some(if id.starts_with("Sin/7") { Crash } else { Pass }));
    let expected = "# head\nformat = 2\n\n# above\n# beside\n[[known]]\nstatus = \"crash\"\n\
                    reason = \"ticket #7\"\ncases = [\n    \"Sin/7/*\",\n]\n";
    assert_eq!(bless(&read_baseline(old).unwrap(), &run).to_string(), expected);
}

#[test]
fn entries_for_other_cases_backends_and_cpus_stay() {
    for keys in [
        "cases = 'Tan/*'",
        "cases = '*'\nbackend = 'gpu'",
        "cases = '*'\ncpu = 'sve'",
        "cases = '*'\nvaries = 'cpu'",
    ] {
        let old =
            read_baseline(format!("format = 2\n[[known]]\nstatus = 'wrong'\n{keys}")).unwrap();
        assert_eq!(bless(&old, &run_of(|_| Some(Pass))), old, "{keys}");
    }
}

#[test]
fn a_fix_in_one_backend_leaves_a_shared_entry_to_the_other() {
    let mut both = run_of(|_| Some(Pass));
    let other = run("npu@2", &[("Sin/7/f16/tiny", Wrong)]);
    both.backends.extend(other.backends);
    both.results.extend(other.results);
    let old = read_baseline("[[known]]\nstatus = 'wrong'\nreason = 'r'\ncases = 'Sin/*'").unwrap();
    let blessed = bless(&old, &both);
    assert!(failures(&blessed, &both).is_empty());
    assert!(
        blessed.to_string().contains("backend = \"npu@2\"\nstatus = \"wrong\"\nreason = \"r\"")
    );
}

#[test]
fn recorded_error_follows_the_measurement_down_as_well_as_up() {
    let large = bless(&Baseline::default(), &run_with_error(Imprecise, 1000.0));
    let small = bless(&large, &run_with_error(Imprecise, 10.0));
    assert_eq!(failures(&small, &run_with_error(Imprecise, 20.0)), ["a"]);
    assert_eq!(bless(&small, &run_with_error(Imprecise, 1000.0)), large);
}

#[test]
fn a_large_error_does_not_hide_the_growth_of_a_small_one() {
    let mut run = run_of(|_| Some(Imprecise));
    run.results.iter_mut().for_each(|result| result.metrics.max_ulp = Some(1000.0));
    run.results[0].metrics.max_ulp = Some(10.0);
    let blessed = bless(&Baseline::default(), &run);
    run.results[0].metrics.max_ulp = Some(100.0);
    assert_eq!(failures(&blessed, &run), [&run.results[0].case]);
}

#[test]
fn a_flaky_result_is_blessed_as_one_that_may_pass() {
    let mut flaky = run("npu@1", &[("a", Crash)]);
    flaky.results[0].flaky = vec![Pass];
    let blessed = bless(&Baseline::default(), &flaky);
    assert!(failures(&blessed, &flaky).is_empty());
    assert!(failures(&blessed, &run("npu@1", &[("a", Pass)])).is_empty());
}

#[test]
fn one_missed_element_excuses_no_other_kind_of_failure() {
    let one = run_with_misses(1, "2");
    let old = read_baseline("[[known]]\nstatus = 'wrong'\ncases = [{ id = 'a', missed = 1 }]");
    for blessed in [bless(&Baseline::default(), &one), bless(&old.unwrap(), &one)] {
        assert!(failures(&blessed, &one).is_empty());
        let statuses = [Wrong, Skipped, Inconclusive].map(|status| run("npu@1", &[("a", status)]));
        let values = [(1, "nan"), (1, "-inf"), (2, "2")].map(|(n, got)| run_with_misses(n, got));
        for worse in statuses.iter().chain(&values) {
            assert_eq!(failures(&blessed, worse), ["a"], "{:?}", worse.results[0]);
        }
    }
}

#[test]
fn upgrading_from_format_1_leaves_a_pattern_whole() {
    let old = read_baseline("[[known]]\nstatus = 'wrong'\ncases = [{ id = 'a*', missed = 1 }]");
    let unmeasured = Unmeasured { usual: vec![], all: vec!["a-in-the-full-tier".into()] };
    let blessed = old.unwrap().blessed(&run_with_misses(1, "2"), &unmeasured).to_string();
    let cases = "cases = [\n    { id = \"a*\", missed = 1, finite = true },\n]\n";
    assert!(blessed.ends_with(cases), "{blessed}");
}

#[test]
fn an_id_that_looks_like_a_glob_excuses_no_other_case() {
    let now = [("t*", Wrong), ("d/?/x", Wrong), ("d/?/y", Wrong)];
    let blessed = bless(&Baseline::default(), &run("npu@1", &now));
    let later = run("npu@1", &[&now[..], &[("two", Wrong), ("d/1/x", Wrong)]].concat());
    assert_eq!(failures(&blessed, &later), ["d/1/x", "two"]);
}

fn outcomes() -> impl Strategy<Value = Vec<(Status, f64)>> {
    let status =
        prop::sample::select(vec![Pass, Pass, Wrong, Wrong, Unsupported, Imprecise, Skipped]);
    prop::collection::vec(
        (status, prop::sample::select(vec![7.0, 9.99, 1234.5, 3e30])),
        ids().len(),
    )
}

fn measured(outcomes: &[(Status, f64)]) -> Run {
    let mut run = run_of(|_| Some(Pass));
    for (result, (status, ulp)) in run.results.iter_mut().zip(outcomes) {
        (result.status, result.metrics.max_ulp) = (status.name().parse().unwrap(), Some(*ulp));
    }
    run
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn blessing_some_cases_accepts_them_and_changes_no_other(
        first in outcomes(),
        second in outcomes(),
        chosen in prop::collection::vec(any::<bool>(), ids().len()),
    ) {
        let (first, mut some) = (measured(&first), measured(&second));
        let mut mixed = first.clone();
        for i in (0..chosen.len()).rev() {
            match chosen[i] {
                true => mixed.results[i] = some.results[i].clone(),
                false => drop(some.results.remove(i)),
            }
        }
        let blessed = bless(&bless(&Baseline::default(), &first), &some);
        prop_assert_eq!(failures(&blessed, &mixed), Vec::<&str>::new(), "{}", blessed);
        prop_assert_eq!(&bless(&blessed, &some), &blessed);
    }
}
