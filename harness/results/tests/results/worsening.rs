//! That making a result worse never turns a failing gate or diff green.
//!
//! A baseline also fails on a result that is better than it lists, so each one here is blessed on
//! the first run of its series.

use opgauge_results::Status::*;
use opgauge_results::diff::{ChangeKind, Diff};
use opgauge_results::{Baseline, CaseResult, Gate, Placement, Run, Unmeasured, Verdict};
use proptest::prelude::*;

use crate::runs::{read_baseline, run, run_with_error, run_with_misses};

/// Ways for a result to decay, each from better to worse. No user would dispute these steps,
/// though they might dispute whether a crash is worse than an imprecise answer.
fn ladders() -> Vec<Vec<CaseResult>> {
    let only = |mut run: Run| run.results.remove(0);
    let at = |placement, status| CaseResult { placement, ..only(run("npu@1", &[("a", status)])) };
    let is = |status| at(Placement::Device, status);
    let off = |ulp| CaseResult { missed: 1, ..only(run_with_error(Imprecise, ulp)) };
    let misses = |missed, got| only(run_with_misses(missed, got));
    let wrong = [misses(1, "2"), misses(1, "nan"), misses(1000, "nan"), is(Wrong)];
    let flaky = CaseResult { flaky: vec![Crash], ..is(Pass) };
    let starts = [
        vec![is(Pass), at(Placement::Cpu, Fallback), off(10.0), off(1000.0)],
        vec![is(Pass), at(Placement::Unknown, Pass), is(Unsupported), is(Error), is(Crash)],
        vec![is(Pass), flaky, is(Crash)],
        vec![is(Pass), is(Unsupported), is(Timeout)],
        vec![is(Pass), is(Inconclusive), is(Timeout)],
    ];
    let mut ladders: Vec<_> = starts.map(|start| [&start[..], &wrong].concat()).into();
    ladders.push(vec![is(Pass), misses(1, "2"), misses(9, "2"), misses(9, "inf"), is(Wrong)]);
    ladders
}

/// For each case a ladder and a first step on it, and then which case goes down how far, in turn.
type Decay = (Vec<(usize, usize)>, Vec<(usize, usize)>);

fn decay() -> impl Strategy<Value = Decay> {
    let cases = prop::collection::vec((0..ladders().len(), 0..6usize), 1..5);
    (cases, prop::collection::vec((0..4usize, 1..4usize), 1..10))
}

/// The first run, and the run after each step.
fn runs((mut cases, steps): Decay) -> Vec<Run> {
    let ladders = ladders();
    let measure = |cases: &[(usize, usize)]| {
        let results = cases.iter().enumerate().map(|(index, &(ladder, step))| CaseResult {
            case: format!("Sin/11/f32/{index}"),
            ..ladders[ladder][step.min(ladders[ladder].len() - 1)].clone()
        });
        Run { results: results.collect(), ..run("npu@1", &[]) }
    };
    let mut runs = vec![measure(&cases)];
    for (case, down) in steps {
        let count = cases.len();
        cases[case % count].1 += down;
        runs.push(measure(&cases));
    }
    runs
}

fn diff_passes(old: &Run, new: &Run) -> bool {
    let diff = Diff::between(old, new);
    diff.gaps.is_empty() && diff.count(ChangeKind::Regressed) == 0
}

fn blessed(run: &Run) -> Baseline {
    read_baseline(Baseline::default().blessed(run, &Unmeasured::default()).to_string()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_red_stays_red_as_results_get_worse(decay in decay()) {
        let runs = runs(decay);
        let (first, baseline) = (&runs[0], blessed(&runs[0]));
        let stays_red = |passes: &dyn Fn(&Run) -> bool| runs.iter().map(passes).rev().is_sorted();
        prop_assert!(stays_red(&|run| diff_passes(first, run)), "diff");
        for baseline in [None, Some(baseline)] {
            for fail_on in [vec![], vec![Fallback, Unsupported, Inconclusive]] {
                let gate = Gate { baseline: baseline.clone(), fail_on };
                prop_assert!(stays_red(&|run| gate.passes(run)), "{gate:?}");
            }
        }
    }

    #[test]
    fn losing_a_measured_result_is_always_red(decay in decay(), lost in 0..4usize) {
        let runs = runs(decay);
        let strict = Gate { baseline: None, fail_on: vec![Skipped] };
        let baseline = Gate::from(blessed(&runs[0]));
        for mut run in runs.clone() {
            let lost = lost % run.results.len();
            run.results[lost] = CaseResult::new(&run.results[lost].case, "npu@1", Verdict::SKIPPED);
            prop_assert!(!diff_passes(&runs[0], &run) && !baseline.passes(&run) && !strict.passes(&run));
        }
    }
}
