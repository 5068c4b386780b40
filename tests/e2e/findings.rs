//! Failures are diagnosed by experiment, and gathered by cause.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const ECHO: &str = "run --backend echo.toml --dtype f32 --opset 11";

fn findings(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    sandbox.json(&format!("{dir}/findings.json"))["findings"].as_array().unwrap().clone()
}

/// The id of each case's finding. No case may have two.
fn ids(sandbox: &Sandbox, dir: &str) -> BTreeMap<String, Value> {
    let mut ids = BTreeMap::new();
    for finding in findings(sandbox, dir) {
        for case in finding["cases"].as_array().unwrap() {
            assert_eq!(ids.insert(case.as_str().unwrap().to_owned(), finding["id"].clone()), None);
        }
    }
    ids
}

#[test]
fn a_case_has_one_finding_whatever_else_was_run() {
    let sandbox = Sandbox::new();
    sandbox.echo_backend("");
    let both = format!("{ECHO} Floor/* Ceil/*");
    sandbox.expect(0, &format!("{both} --out whole"));
    let whole = ids(&sandbox, "whole");
    assert!(findings(&sandbox, "whole").iter().any(|it| it["ops"] == json!(["Ceil", "Floor"])));
    for result in sandbox.results("whole") {
        let id = whole.get(result["case"].as_str().unwrap());
        assert_eq!((id, id.is_some()), (result.get("finding"), result["status"] != "pass"));
    }

    for shard in 1..=2 {
        sandbox.expect(0, &format!("{both} --shard {shard}/2 --out shard{shard}"));
    }
    sandbox.expect(0, "report shard1 shard2 --out merged");
    assert_eq!(ids(&sandbox, "merged"), whole);

    sandbox.expect(0, &format!("{ECHO} Ceil/* --out one"));
    let own = whole.into_iter().filter(|(case, _)| case.starts_with("Ceil"));
    assert_eq!(ids(&sandbox, "one"), own.collect());
}

#[test]
fn without_experiments_the_backend_gets_only_the_cases() {
    let sandbox = Sandbox::new();
    sandbox.echo_backend("[ $id = probe ] || kill -SEGV $$");
    let run = format!("{ECHO} Floor/*/nan");
    sandbox.expect(0, &format!("{run} --no-experiments --out plain"));
    assert!(!sandbox.read("calls").contains("~experiment"));
    assert_eq!(findings(&sandbox, "plain").len(), 1);
    sandbox.expect(0, &format!("{run} --out diagnosed"));
    assert!(sandbox.read("calls").contains("Floor/11/f32/nan~experiment"));
}

/// It runs if `OPGAUGE_TEST_PYTHON` names a Python that has `onnx` and `onnxruntime`.
#[test]
fn four_planted_causes_give_four_findings() {
    let Ok(python) = std::env::var("OPGAUGE_TEST_PYTHON") else { return };
    let sandbox = Sandbox::new();
    sandbox.write("planted.py", include_str!("../planted/planted.py"));
    let faults = json!([
        {"kind": "attribute ignored", "name": "alpha", "ops": ["LeakyRelu", "HardSigmoid"]},
        {"kind": "swallowed NaN", "ops": ["LeakyRelu", "Abs"]},
        {"kind": "bad tail", "ops": ["Neg", "Floor"]},
        {"kind": "swapped operands", "ops": ["Sub"]},
    ]);
    let cases = "LeakyRelu/* HardSigmoid/* Abs/* Neg/* Floor/* Sub/* --dtype f32 --opset 11";
    let mut run = sandbox.command(&format!("run {cases} --out out --backend"));
    run.arg(format!("python:module=planted,exe={python}")).env("PLANTED", faults.to_string());
    assert!(run.output().unwrap().status.success());
    let found = findings(&sandbox, "out");
    let mut found: Vec<_> = found.iter().map(|it| json!([it["ops"], it["cause"]])).collect();
    found.sort_by_key(Value::to_string);
    let expected = json!([
        [["Abs", "LeakyRelu"], "NaN is replaced by 0"],
        [["Floor", "Neg"], null],
        [["HardSigmoid", "LeakyRelu"], "`alpha` is ignored"],
        [["Sub"], "the operands are swapped"],
    ]);
    assert_eq!(Value::from(found), expected);
}
