//! `opgauge run`: statuses, exit statuses, and what it leaves in the output folder.

use crate::sandbox::Sandbox;

const RUN: &str = "run --cases cases --backend echo.toml --out out";

/// The echo backend, with a case that it gets right and one that it gets wrong.
fn right_and_wrong(first: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.echo_backend(first);
    sandbox.test_folder("a", "Round", 3.0, 3.0);
    sandbox.test_folder("b", "Round", 2.25, 2.0);
    sandbox
}

#[test]
fn a_failure_names_its_worst_element_and_fails_only_a_checked_run() {
    let sandbox = right_and_wrong("");
    let printed = sandbox.expect(0, RUN);
    assert!(printed.stderr.is_empty() && !printed.stdout.contains('\x1b'), "{}", printed.stderr);
    assert_eq!(sandbox.statuses("out"), ["a pass", "b wrong"]);
    let wrong = &sandbox.results("out")[1];
    assert_eq!(wrong["metrics"]["max_abs"], 0.25);
    assert_eq!(wrong["worst"][0]["index"][0], 1);
    assert_eq!(wrong["worst"][0]["got"]["bits"], "0x40100000");
    assert!(sandbox.path("out/report.html").is_file());
    sandbox.expect(1, &format!("{RUN} --check"));
    sandbox.expect(0, &format!("{RUN} --check a"));
}

#[test]
fn a_right_answer_from_the_cpu_is_a_fallback() {
    let sandbox = right_and_wrong("echo node Round on CPU");
    sandbox.expect(0, RUN);
    assert_eq!(sandbox.statuses("out"), ["a fallback", "b wrong"]);
    let fallback = &sandbox.results("out")[0];
    assert_eq!(fallback["message"], "Round ran on CPU");
    assert_eq!(fallback["nodes"][0]["placement"], "cpu");
    sandbox.expect(0, &format!("{RUN} a --check"));
    sandbox.expect(1, &format!("{RUN} a --check --fail-on fallback"));
}

#[test]
fn a_refusal_keeps_the_vendors_line_and_its_log() {
    let sandbox =
        right_and_wrong("[ $id = b ] && { echo banner; echo 'E: no such layer'; exit 1; }");
    sandbox.expect(0, &format!("{RUN} --check"));
    let refused = &sandbox.results("out")[1];
    assert_eq!(refused["status"], "unsupported");
    assert!(refused["message"].as_str().unwrap().ends_with("E: no such layer"));
    let log = format!("out/{}", refused["log"]["path"].as_str().unwrap());
    assert!(sandbox.read(&log).contains("banner"));
}

#[test]
fn an_unavailable_backend_is_recorded_once_and_the_others_still_run() {
    let sandbox = right_and_wrong("");
    sandbox.expect(3, &format!("{RUN} --backend ort@0.0.1 --check"));
    let absent = &sandbox.json("out/results.json")["backends"][1];
    assert_eq!(absent["status"], "unavailable");
    assert!(absent["message"].as_str().unwrap().contains("not installed"));
    assert_eq!(sandbox.statuses("out"), ["a pass", "b wrong"]);
}

#[test]
fn stored_outputs_are_used_on_request_or_where_the_reference_cannot_run() {
    let sandbox = Sandbox::new();
    sandbox.echo_backend("");
    sandbox.test_folder("stale", "Round", 2.25, 2.25);
    sandbox.test_folder("vendor-op", "ImageDecoder", 2.25, 2.25);
    sandbox.expect(0, &format!("{RUN} stale"));
    assert_eq!(sandbox.statuses("out"), ["stale wrong"]);
    sandbox.expect(0, &format!("{RUN} stale --expect stored"));
    assert_eq!(sandbox.statuses("out"), ["stale pass"]);

    let model = sandbox.path("cases/vendor-op/model.onnx");
    let mut custom = opgauge_onnx::model::read(&model).unwrap();
    custom.graph.node[0].domain = "com.vendor".to_owned();
    let import =
        opgauge_onnx::proto::OperatorSetIdProto { domain: "com.vendor".into(), version: 1 };
    custom.opset_import.push(import);
    opgauge_onnx::model::write(&model, &custom).unwrap();
    sandbox.expect(0, &format!("{RUN} vendor-op"));
    assert_eq!(sandbox.statuses("out"), ["vendor-op pass"]);
    std::fs::remove_file(sandbox.path("cases/vendor-op/test_data_set_0/output_0.pb")).unwrap();
    sandbox.expect(0, &format!("{RUN} vendor-op"));
    assert_eq!(sandbox.statuses("out"), ["vendor-op skipped"]);
}

#[test]
fn a_malformed_case_is_named_and_the_rest_are_still_measured() {
    let sandbox = right_and_wrong("");
    sandbox.write("cases/b/test_data_set_0/input_0.pb", "\x0a\x7f");
    assert!(sandbox.expect(2, RUN).stderr.contains("input_0.pb"));
    assert_eq!(sandbox.statuses("out"), ["a pass"]);
}

#[test]
fn a_result_that_changes_when_rerun_is_flaky() {
    let sandbox = right_and_wrong(
        "[ $id = a ] && ! [ -e warm ] && { touch warm; echo garbage > \"$3/y.raw\"; exit; }",
    );
    sandbox.expect(0, &format!("{RUN} --reruns 2 --jobs 1"));
    let results = sandbox.results("out");
    assert_eq!(results[0]["status"], "wrong");
    assert_eq!(results[0]["flaky"][0], "pass");
    assert!(results[1].get("flaky").is_none());
    assert_eq!(sandbox.echo_calls(), ["a", "a", "b", "b", "b"]);
}

#[test]
fn the_users_own_files_are_never_replaced() {
    for name in ["results.json", "report.html", "journal.jsonl"] {
        let sandbox = right_and_wrong("");
        let path = format!("out/{name}");
        sandbox.write(&path, "{\"accuracy\": 0.9}\n");
        assert!(sandbox.expect(2, RUN).stderr.contains(name));
        assert_eq!(sandbox.read(&path), "{\"accuracy\": 0.9}\n");
    }
}

#[test]
fn bad_usage_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for arguments in [
        "no-such-case",
        "--op Sine",
        "--shard 0/3",
        "--jobs 0",
        "--timeout 0",
        "--timeout nan",
        "--profile standrad",
        "--backend nonesuch",
        "--expect stored",
        "--backend reference --backend reference",
    ] {
        sandbox.expect(2, &format!("run --out out {arguments}"));
        assert!(!sandbox.path("out").exists(), "{arguments}");
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_jobs() {
    let sandbox = Sandbox::new();
    for jobs in [1, 5] {
        let run = "run Trilu/*/f32/* Softmax/13/f32/* --backend reference --check";
        sandbox.expect(0, &format!("{run} --jobs {jobs} --out {jobs}"));
    }
    assert!(sandbox.results("1").len() > 3);
    assert_eq!(sandbox.results("1"), sandbox.results("5"));
}

#[test]
fn a_quantised_graph_is_conclusive_under_half() {
    let (sandbox, case) = (Sandbox::new(), "Conv/21/f32/ordinary,qdq=u16");
    sandbox.expect(0, &format!("run {case} --backend reference --profile half"));
    assert_eq!(sandbox.statuses("opgauge-out"), [format!("{case} pass")]);
}

/// A profile allows for a narrower type, but a backend need not use it.
#[test]
fn an_exact_answer_never_fails_under_a_narrower_profile() {
    let sandbox = Sandbox::new();
    for profile in ["half", "bfloat"] {
        let cases = "--op Cast,CastLike,QuantizeLinear,DequantizeLinear,Mul,Exp";
        sandbox.expect(0, &format!("run {cases} --backend reference --profile {profile} --check"));
    }
}

/// The true value is 2e-74, which a correct backend holds as zero.
#[test]
fn a_size_that_underflow_decides_is_not_judged() {
    let sandbox = Sandbox::new();
    let case = "[[case]]\nname = 'tiny'\nopsets = 13\ndtypes = 'f32'\n\
                inputs.x = { values = [-170, 1] }\nnodes = ['y = NonZero(Exp(x))']\n";
    sandbox.write("Tiny.toml", case);
    sandbox.expect(0, "run --cases Tiny.toml --backend reference:variant=forward --out out");
    assert_eq!(sandbox.statuses("out"), ["Tiny/13/f32/tiny skipped"]);
}
