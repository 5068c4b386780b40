//! `opgauge list` and `opgauge export`.

use opgauge_onnx::{DType, Tensor, folder};

use crate::sandbox::Sandbox;

const SELECTION: &str = "--op Trilu --dtype f32 --tier smoke";

#[test]
fn every_listed_case_is_exported_as_a_folder_that_runs_again() {
    let sandbox = Sandbox::new();
    let listed = sandbox.expect(0, &format!("list {SELECTION} --json")).stdout;
    let listed: Vec<serde_json::Value> = serde_json::from_str(&listed).unwrap();
    assert!(!listed.is_empty() && listed.iter().all(|row| row["dtype"] == "f32"));

    sandbox.expect(0, &format!("export {SELECTION} --out cases"));
    sandbox.expect(0, "run --cases cases --expect stored --backend reference --out out");
    let passes = listed.iter().map(|row| format!("{} pass", row["case"].as_str().unwrap()));
    assert_eq!(sandbox.statuses("out"), passes.collect::<Vec<_>>());
}

#[test]
fn an_export_holds_the_references_outputs_and_not_the_stored_ones() {
    let sandbox = Sandbox::new();
    sandbox.test_folder("tie", "Round", 2.5, 3.0);
    for _ in 0..2 {
        sandbox.expect(0, "export --cases cases --out again");
    }
    let (_, output) =
        folder::read_tensor(&sandbox.path("again/tie/test_data_set_0/output_0.pb")).unwrap();
    assert_eq!(output, Tensor::vector(DType::F32, [1.0, 2.0]));
}

#[test]
fn an_export_never_replaces_the_users_own_test_folder() {
    let sandbox = Sandbox::new();
    sandbox.test_folder("tie", "Round", 2.5, 3.0);
    let stored = || std::fs::read(sandbox.path("cases/tie/test_data_set_0/output_0.pb")).unwrap();
    let before = stored();
    assert!(sandbox.expect(2, "export --cases cases --out cases").stderr.contains("model.onnx"));
    assert_eq!(stored(), before);
}

#[test]
fn an_exported_sequence_is_one_file_that_reads_back() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, "export SplitToSequence/11/f32/returned --out cases");
    assert!(
        !sandbox.path("cases/SplitToSequence/11/f32/returned/test_data_set_0/output_1.pb").exists()
    );
    sandbox.expect(0, "run --cases cases --backend reference --expect stored --check");
}
