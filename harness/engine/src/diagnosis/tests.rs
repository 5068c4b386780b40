//! Hints and culprits for small runs whose lesson is known.

use opgauge_results::BackendRecord;

use super::*;
use Status::{Crash, Error, Pass, Unsupported, Wrong};

/// A result whose id, such as `Conv+Trilu/14/f32/chain`, gives its operators, opset and type.
fn result(id: &str, status: Status) -> CaseResult {
    let parts: Vec<_> = id.split('/').collect();
    CaseResult {
        ops: parts[0].split('+').map(str::to_owned).collect(),
        opset: parts[1].parse().unwrap(),
        dtype: Some(parts[2].parse().unwrap()),
        ..CaseResult::new(id, "npu@1", status.name().parse().unwrap())
    }
}

fn diagnosed(results: Vec<CaseResult>) -> CaseResult {
    let backends = ["npu@1", "npu@2", "other"].map(|id| BackendRecord::new(id, "standard"));
    let mut run = Run { backends: backends.to_vec(), results, ..Run::default() };
    diagnose(&mut run);
    run.results.remove(0)
}

fn first(rows: &[(&str, Status)]) -> CaseResult {
    diagnosed(rows.iter().map(|&(id, status)| result(id, status)).collect())
}

fn hint(rows: &[(&str, Status)]) -> String {
    first(rows).hint.unwrap_or_default()
}

#[test]
fn a_type_with_no_kernel_points_to_the_nearest_type_that_runs() {
    let rows = [("Sinh/11/f64/a", Unsupported), ("Sinh/11/f16/a", Pass), ("Sinh/11/f32/b", Pass)];
    assert_eq!(hint(&rows), "f64 has no kernel; f32 runs");
}

#[test]
fn another_opset_is_nearer_than_another_type() {
    let rows = [("Sin/22/f16/a", Unsupported), ("Sin/22/f32/a", Pass), ("Sin/11/f16/a", Pass)];
    assert_eq!(hint(&rows), "refused at opset 22; runs at 11");
}

#[test]
fn a_wrong_answer_is_compared_only_with_forms_of_the_same_case() {
    let rows = [("Sin/11/f16/huge", Wrong), ("Sin/11/f32/huge", Pass)];
    assert_eq!(hint(&rows), "wrong in f16; f32 passes");
    assert_eq!(hint(&[("Sin/11/f16/huge", Wrong), ("Sin/11/f32/tiny", Pass)]), "");
}

#[test]
fn a_refused_attribute_is_not_mistaken_for_a_missing_kernel() {
    let rows =
        [("Pad/11/f32/wrap", Unsupported), ("Pad/11/f32/edge", Pass), ("Pad/11/f16/edge", Pass)];
    assert_eq!(hint(&rows), "Pad/11/f32/edge runs");
}

#[test]
fn an_opset_is_not_blamed_for_a_case_that_only_it_has() {
    let rows = [("Pad/19/f32/wrap", Error), ("Pad/11/f32/edge", Pass)];
    assert_eq!(hint(&rows), "Pad/11/f32/edge runs");
}

#[test]
fn a_graph_is_blamed_when_its_operators_work_alone() {
    let rows = [("Conv+Trilu/14/f32/c", Error), ("Conv/11/f32/a", Pass), ("Trilu/14/f32/a", Pass)];
    assert_eq!(hint(&rows), "fails only in this graph; each operator runs on its own");
    assert_eq!(hint(&rows[..2]), "");
}

#[test]
fn the_culprit_is_named_by_the_vendor_or_by_its_own_cases() {
    let graph = result("Softmax+IsNaN/13/f32/g", Unsupported);
    let message = Some("These Op Not Support: ONNX::IsNaN".to_owned());
    assert_eq!(diagnosed(vec![CaseResult { message, ..graph }]).culprit.unwrap(), "IsNaN");
    let rows = [("Softmax+IsNaN/13/f32/g", Unsupported), ("IsNaN/13/f32/a", Unsupported)];
    assert_eq!(first(&rows).culprit.unwrap(), "IsNaN");
    assert_eq!(first(&rows[..1]).culprit, None);
}

#[test]
fn another_version_of_the_same_backend_counts_and_another_backend_does_not() {
    let on = |backend: &str| {
        let passing = CaseResult { backend: backend.into(), ..result("Trilu/14/f32/k", Pass) };
        diagnosed(vec![result("Trilu/14/f32/k", Crash), passing]).hint
    };
    assert_eq!(on("npu@2").unwrap(), "passes on npu@2");
    assert_eq!(on("other"), None);
}
