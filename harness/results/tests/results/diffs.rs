//! How two runs compare.

use opgauge_results::Status::{self, *};
use opgauge_results::diff::{ChangeKind, Detail, Diff};
use opgauge_results::{BackendRecord, BackendStatus, Gap, Placement, Run, Shards, history};

use crate::runs::{run, run_with_error, run_with_misses};

fn changes(old: &Run, new: &Run) -> Vec<(ChangeKind, Option<Detail>)> {
    Diff::between(old, new).changes.iter().map(|change| (change.kind, change.detail)).collect()
}

#[test]
fn statuses_compare_by_the_published_order() {
    use ChangeKind::*;
    let table = [
        (Pass, Fallback, Regressed, Some(Detail::MovedToCpu)),
        (Fallback, Imprecise, Regressed, None),
        (Imprecise, Unsupported, Regressed, None),
        (Pass, Timeout, Regressed, None),
        (Crash, Pass, Fixed, None),
        (Wrong, Imprecise, Fixed, None),
        (Unsupported, Pass, Fixed, Some(Detail::NewlySupported)),
        (Unsupported, Wrong, Regressed, Some(Detail::NewlySupported)),
        (Wrong, Crash, Changed, None),
        (Unsupported, Crash, Regressed, None),
        (Crash, Unsupported, Changed, None),
        (Pass, Skipped, Regressed, Some(Detail::NoLongerJudged)),
        (Wrong, Skipped, Regressed, Some(Detail::NoLongerJudged)),
        (Pass, Inconclusive, Regressed, Some(Detail::NoLongerJudged)),
        (Inconclusive, Wrong, Regressed, None),
        (Skipped, Pass, Changed, None),
    ];
    for (old, new, kind, detail) in table {
        let found = changes(&run("npu@1", &[("a", old)]), &run("npu@2", &[("a", new)]));
        assert_eq!(found, [(kind, detail)], "{old} to {new}");
    }
    let all = run("npu@1", &Status::ALL.map(|status| (status.name(), status)));
    assert_eq!(changes(&all, &all), []);
}

#[test]
fn drift_needs_a_measurable_loss_on_the_same_content() {
    let (old, mut worse) = (run_with_error(Pass, 0.5), run_with_error(Pass, 3.0));
    assert_eq!(changes(&old, &worse), [(ChangeKind::Drifted, None)]);
    assert_eq!(changes(&worse, &old), []);
    assert_eq!(changes(&old, &run_with_error(Pass, 0.8)), []);

    let mut old = old;
    (old.results[0].digest, worse.results[0].digest) = (Some("1".into()), Some("2".into()));
    let diff = Diff::between(&old, &worse);
    assert!(diff.changes.is_empty());
    assert!(diff.warnings[0].to_string().contains("case content differs"));
}

#[test]
fn a_different_host_or_profile_is_warned_of() {
    let (old, mut new) = (run("npu@1", &[]), run("npu@2", &[]));
    assert_eq!(Diff::between(&old, &new).warnings, []);
    new.host.as_mut().unwrap().features.clear();
    new.backends[0].profile = "strict".into();
    let warnings: Vec<_> =
        Diff::between(&old, &new).warnings.iter().map(|w| w.to_string()).collect();
    assert!(warnings[0].starts_with("the host") && warnings[1].starts_with("the profile"));
}

#[test]
fn backends_pair_by_id_before_name() {
    let with = |ids: &[&str]| Run {
        backends: ids.iter().map(|id| BackendRecord::new(*id, "standard")).collect(),
        ..Run::default()
    };
    let old = with(&["a@1", "a@2", "b@1:x=1", "b@1:x=2"]);
    let new = with(&["a@2", "a@3", "b@2:x=2", "b@2:x=1", "c"]);
    let diff = Diff::between(&old, &new);
    let pairs: Vec<_> =
        diff.pairs.iter().map(|(old, new)| format!("{} {}", old.id, new.id)).collect();
    assert_eq!(pairs, ["a@2 a@2", "a@1 a@3", "b@1:x=2 b@2:x=2", "b@1:x=1 b@2:x=1"]);
}

#[test]
fn a_result_lost_to_a_gap_is_not_a_removed_case() {
    let (old, new) = (run("npu@1", &[("a", Pass), ("b", Pass)]), run("npu@1", &[("a", Pass)]));
    assert_eq!(changes(&old, &new), [(ChangeKind::Removed, None)]);
    assert_eq!(changes(&new, &old), [(ChangeKind::Added, None)]);

    let mut unavailable = new.clone();
    unavailable.backends[0].status = BackendStatus::Unavailable;
    let sharded = Run { shards: Some(Shards::one(1, 2)), ..new.clone() };
    for new in [unavailable, sharded, Run { complete: false, ..new }] {
        for diff in [Diff::between(&old, &new), Diff::between(&new, &old)] {
            assert_eq!((diff.changes.len(), diff.gaps.len()), (0, 1));
        }
    }
}

#[test]
fn one_shard_compares_with_itself_but_two_merges_with_one_hole_do_not() {
    let with =
        |present| Run { shards: Some(Shards { present, of: 3, digest: None }), ..run("npu", &[]) };
    assert_eq!(Diff::between(&with(vec![2]), &with(vec![2])).gaps.len(), 0);
    assert_eq!(Diff::between(&with(vec![1, 2]), &with(vec![1, 2])).gaps.len(), 2);
}

#[test]
fn a_failure_that_gets_worse_is_a_regression() {
    let one = run_with_misses(1, "2");
    let misshapen = run("npu@1", &[("a", Wrong)]);
    for worse in [run_with_misses(1, "nan"), run_with_misses(1000, "2"), misshapen] {
        assert_eq!(changes(&one, &worse), [(ChangeKind::Regressed, Some(Detail::ErrorGrew))]);
        assert_eq!(changes(&worse, &one), []);
    }
}

#[test]
fn an_unknown_placement_is_not_credited_to_the_device() {
    let placed = |status, placement| {
        let mut run = run("npu@1", &[("a", status)]);
        run.results[0].placement = placement;
        run
    };
    let (unknown, detail) = (placed(Pass, Placement::Unknown), Some(Detail::PlacementUnknown));
    assert_eq!(
        changes(&placed(Pass, Placement::Device), &unknown),
        [(ChangeKind::Regressed, detail)]
    );
    assert_eq!(
        changes(&placed(Fallback, Placement::Cpu), &unknown),
        [(ChangeKind::Changed, detail)]
    );
}

#[test]
fn comparing_nothing_or_losing_a_backend_is_a_gap() {
    let gaps = |old: &Run, new: &Run| -> Vec<Gap> {
        Diff::between(old, new).gaps.into_iter().map(|(_, gap)| gap).collect()
    };
    let (npu, skips) = (run("npu@1", &[("a", Pass)]), run("npu@1", &[("a", Skipped)]));
    let nothing = [Gap::NothingCompared { backend: Some("npu@1".into()) }];
    assert_eq!(gaps(&npu, &run("npu@1", &[("b", Pass)])), nothing);
    assert_eq!(gaps(&skips, &skips), nothing);
    assert_eq!(gaps(&Run::default(), &npu), [Gap::NothingCompared { backend: None }]);

    let both = history(vec![npu.clone(), run("gpu", &[("a", Pass)])]);
    assert_eq!(gaps(&both, &npu), [Gap::Absent { backend: "gpu".into() }]);
    assert_eq!(gaps(&npu, &both), []);
    let versions = history(vec![npu, run("npu@2", &[("a", Pass)])]);
    assert_eq!(gaps(&versions, &run("npu@3", &[("a", Pass)])), []);
}

#[test]
fn a_finding_is_fixed_only_if_its_cases_were_measured_and_got_better() {
    let of = |backend, statuses: &[(&str, Status)]| {
        let mut run = run(backend, statuses);
        run.results.iter_mut().for_each(|result| result.ops = vec![result.case.clone()]);
        run
    };
    let old = of("npu@1", &[("Abs", Wrong), ("Cos", Wrong), ("Neg", Pass), ("Sin", Wrong)]);
    let new = of("npu@2", &[("Abs", Wrong), ("Cos", Pass), ("Neg", Wrong)]);
    let changes = Diff::between(&old, &new).findings();
    let changes: Vec<_> =
        changes.iter().map(|(change, it)| (change.name(), &*it.example)).collect();
    assert_eq!(changes, [("new", "Neg"), ("fixed", "Cos"), ("unchanged", "Abs")]);
}
