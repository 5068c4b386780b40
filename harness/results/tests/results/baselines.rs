//! Reading baselines, and checking results against them.

use opgauge_results::Status::{self, *};
use opgauge_results::{Baseline, Gate, GateOutcome, Placement, Run, Shards};

use crate::runs::{failures, read_baseline, run, run_with_error, run_with_misses};

fn outcome(keys: &str, status: Status, flaky: &[Status]) -> GateOutcome {
    let baseline = read_baseline(format!("[[known]]\ncases = 'Sin/*'\n{keys}")).unwrap();
    let mut run = run("npu@2.0:soc=60", &[("Sin/11/f32/x", status)]);
    run.results[0].flaky = flaky.to_vec();
    Gate::from(baseline).rule(&run, &run.results[0])
}

#[test]
fn a_known_failure_must_keep_its_status() {
    let wrong = "status = 'wrong'\nreason = 'why'";
    assert_eq!(outcome(wrong, Wrong, &[]), GateOutcome::Known(Some("why".into())));
    assert_eq!(outcome(wrong, Crash, &[]), GateOutcome::Changed(vec![Wrong]));
    assert_eq!(outcome(wrong, Imprecise, &[]), GateOutcome::Changed(vec![Wrong]));
    assert_eq!(outcome(wrong, Pass, &[]), GateOutcome::Fixed(vec![Wrong]));
    assert_eq!(outcome(wrong, Skipped, &[]), GateOutcome::Accepted);
}

#[test]
fn a_new_refusal_or_fallback_fails_a_baseline_but_not_a_plain_check() {
    let run = run("npu", &Status::ALL.map(|status| (status.name(), status)));
    let deviations = ["crash", "error", "fallback", "imprecise", "timeout", "unsupported", "wrong"];
    assert_eq!(failures(&read_baseline("").unwrap(), &run), deviations);
    let gate = Gate::default();
    let checked = run.results.iter().filter(|r| gate.rule(&run, r).fails()).map(|r| &r.case);
    assert_eq!(checked.collect::<Vec<_>>(), ["crash", "error", "imprecise", "timeout", "wrong"]);
}

#[test]
fn error_may_shrink_or_wobble_but_not_grow() {
    let text = "[[known]]\nstatus = 'imprecise'\ncases = [{ id = 'a', max_ulp = 100 }]";
    let baseline = read_baseline(text).unwrap();
    let fails = |ulp| !failures(&baseline, &run_with_error(Imprecise, ulp)).is_empty();
    assert_eq!([10.0, 120.0, 130.0, f64::INFINITY].map(fails), [false, false, true, true]);
}

#[test]
fn an_entry_applies_only_to_its_backend_and_cpu() {
    let applies =
        |keys| outcome(&format!("status = 'wrong'\n{keys}"), Wrong, &[]) != GateOutcome::New;
    for keys in ["backend = 'npu:soc=60'", "backend = 'npu@2.*'", "cpu = ['AVX2', '!avx512f']"] {
        assert!(applies(keys), "{keys}");
    }
    for keys in ["backend = 'npu'", "backend = 'npu@1*'", "cpu = 'aarch64'", "cpu = '!avx2'"] {
        assert!(!applies(keys), "{keys}");
    }
}

#[test]
fn an_entry_that_varies_may_pass_but_not_fail_in_another_way() {
    let varies = "status = 'wrong'\nvaries = 'cpu'";
    let fails = [Pass, Wrong, Crash].map(|status| outcome(varies, status, &[]).fails());
    assert_eq!(fails, [false, false, true]);
}

#[test]
fn a_flaky_result_is_reported_unless_the_baseline_allows_all_that_it_gave() {
    assert_eq!(outcome("status = 'crash'", Crash, &[Pass]), GateOutcome::Flaky);
    assert_eq!(
        outcome("status = 'crash'\nvaries = 'run'", Crash, &[Pass]),
        GateOutcome::Known(None)
    );
    assert_eq!(outcome("status = 'crash'\nvaries = 'run'", Pass, &[Wrong]), GateOutcome::Flaky);
}

#[test]
fn a_mistake_is_shown_at_its_line_with_a_suggestion() {
    let cases = [
        ("[[known]]\nstatus = 'wrong'\ncases = 'a'\nreasn = ''", "line 4", "mean `reason`"),
        ("[[known]]\ncases = 'a'\nstatus = ['wrng']", "line 3", "mean `wrong`"),
        (
            "[[known]]\nstatus = 'wrong'\ncases = [{ id = 'a', max_upl = 1 }]",
            "line 3",
            "mean `max_ulp`",
        ),
        ("[[known]]\nstatus = 'wrong'\ncpu = 'avx521f'\ncases = 'a'", "line 3", "mean `avx512f`"),
        ("\n[[known]]\nstatus = 'pass'\ncases = 'a'", "line 2", "not a deviation"),
        ("[[knwon]]", "line 1", "mean `known`"),
        ("format = 4\n[whatever]", "format 4", "newer opgauge"),
    ];
    for (text, place, advice) in cases {
        let error = read_baseline(text).unwrap_err();
        assert!([place, advice, "基线 1.toml"].iter().all(|part| error.contains(part)), "{error}");
    }
}

#[test]
fn the_stored_samples_read_and_write_back_unchanged_from_any_editor() {
    let samples = [
        include_str!("../samples/baseline-1.toml"),
        include_str!("../samples/baseline-2.toml"),
        include_str!("../samples/baseline-3.toml"),
    ];
    for sample in samples {
        for text in [sample.to_owned(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
            assert_eq!(read_baseline(text).unwrap().to_string(), sample);
        }
    }
}

#[test]
fn comments_are_kept_wherever_they_stand() {
    let text = "# 1\nformat = 2 # 2\n# 3\n[[known]] # 4\n# 5\nstatus = 'wrong' # 6\n\
                cases = [ # 7\n'a', # 8\n{ id = 'b#' } # 9\n] # 10\n# 11";
    let written = read_baseline(text).unwrap().to_string();
    let comments: Vec<_> = written.lines().filter_map(|line| line.strip_prefix("# ")).collect();
    assert_eq!(comments, (1..=11).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_case_that_is_not_judged_must_be_listed_except_in_format_1() {
    let run = run("npu", &[("a", Skipped), ("b", Inconclusive), ("c", Pass)]);
    let failing = |text: &str| failures(&read_baseline(text).unwrap(), &run);
    assert_eq!(failing("format = 2"), ["a", "b"]);
    assert_eq!(failing("format = 2\n[[known]]\nstatus = 'skipped'\ncases = '*'"), ["b", "c"]);
    assert_eq!(failing("format = 1"), [""; 0]);
    // Its figures show that the case used to be measured.
    assert_eq!(failing("[[known]]\nstatus = 'wrong'\ncases = [{ id = 'a', missed = 1 }]"), ["a"]);
}

#[test]
fn a_format_1_entry_allows_the_nans_that_it_could_not_record_but_not_a_wrong_shape() {
    let old =
        read_baseline("[[known]]\nstatus = 'wrong'\ncases = [{ id = 'a', missed = 1 }]").unwrap();
    assert!(failures(&old, &run_with_misses(1, "nan")).is_empty());
    assert_eq!(failures(&old, &run("npu", &[("a", Wrong)])), ["a"]);
}

#[test]
fn named_statuses_fail_even_where_the_baseline_knows_them() {
    let baseline = read_baseline("[[known]]\nstatus = 'fallback'\ncases = 'a'").unwrap();
    let mut run = run("npu", &[("a", Fallback), ("b", Pass), ("c", Pass)]);
    run.results[2].placement = Placement::Device;
    let gate = Gate { baseline: Some(baseline), fail_on: vec![Fallback] };
    let outcomes: Vec<_> = run.results.iter().map(|result| gate.rule(&run, result)).collect();
    assert_eq!(outcomes, [GateOutcome::Named, GateOutcome::Unplaced, GateOutcome::Accepted]);
}

#[test]
fn a_backend_on_which_nothing_was_judged_fails_every_gate() {
    let old = read_baseline("[[known]]\nstatus = 'unsupported'\ncases = 'refused'").unwrap();
    let (check, old) = (Gate::default(), Gate::from(old));
    let unjudged = run("npu", &[("a", Skipped), ("b", Inconclusive)]);
    for gate in [&check, &old, &Gate::from(Baseline::default())] {
        assert!(!gate.passes(&unjudged) && !gate.passes(&run("npu", &[])));
        assert!(!gate.passes(&Run::default()));
        assert!(gate.passes(&Run { shards: Some(Shards::one(1, 2)), ..run("npu", &[]) }));
    }
    let refused = run("npu", &[("refused", Unsupported)]);
    assert!(!check.passes(&refused) && old.passes(&refused));
    assert!(check.passes(&run("npu", &[("a", Skipped), ("b", Pass)])));
}

#[test]
fn the_shipped_baseline_of_tract_gates_float_values_on_every_cpu() {
    let baseline = read_baseline(include_str!("../../../../golden/baselines/tract.toml")).unwrap();
    let cases = ["Conv/11/f16/any", "MatMul/11/f32/any", "Softmax/13/f32/any", "Tanh/11/f32/any"];
    for (arch, feature) in [("x86_64", "avx2"), ("x86_64", "avx512f"), ("aarch64", "neon")] {
        for status in [Imprecise, Wrong] {
            let mut run = run("tract", &cases.map(|case| (case, status)));
            let host = run.host.as_mut().unwrap();
            (host.arch, host.features) = (arch.into(), vec![feature.into()]);
            assert_eq!(failures(&baseline, &run), cases, "{arch} with {feature}");
        }
    }
}
