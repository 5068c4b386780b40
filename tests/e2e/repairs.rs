//! `model fix`. On every CPU, tract's Trilu overflows at the largest k and its Celu ignores alpha.

use std::mem::discriminant;

use opgauge_onnx::proto::AttributeValue::{self, Graph, Int, Ints};
use opgauge_onnx::proto::ValueInfoProto;
use opgauge_onnx::{DType, Tensor};
use serde_json::{Value, json};

use crate::net::{Net, deviations, haystack, transformer, trilu_between_convs};
use crate::sandbox::Sandbox;

#[test]
fn fix_replaces_a_wrong_node_and_leaves_the_original_and_other_files_alone() {
    let sandbox = Sandbox::new();
    sandbox.save("in/model.onnx", &trilu_between_convs(Some(i64::MAX)));
    let original = sandbox.model("in/model.onnx");
    for _ in 0..2 {
        sandbox.expect(0, "model fix in/model.onnx --out out");
    }
    assert_eq!(sandbox.model("out/model.onnx").graph.ops(), ["Conv", "Where"]);
    let fix = sandbox.json("out/fix.json");
    assert_eq!(deviations(&fix["replaced"]), ["secret/Trilu_1 wrong"]);
    assert_eq!(
        [&fix["after"]["whole"]["status"], &fix["difference"]["max_abs"]],
        [&"pass".into(), &serde_json::json!(0.0)]
    );

    assert!(
        sandbox
            .expect(2, "model fix in/model.onnx --out in")
            .stderr
            .contains("will not be replaced")
    );
    sandbox.expect(2, "model fix out/model.onnx --out out");
    sandbox.write("out/model.onnx", "mine");
    sandbox.expect(2, "model fix in/model.onnx --out out");
    assert_eq!(
        (sandbox.read("out/model.onnx"), sandbox.model("in/model.onnx")),
        ("mine".into(), original)
    );
}

/// tract has neither of the two contrib operators.
#[test]
fn fix_writes_fused_operators_in_the_models_own_opset_and_drops_their_domain() {
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["batch", "4", "5", "5"]);
    let (filters, weights) = (net.weight(&[3, 4, 1, 1], 0.5), net.weight(&[2, 5], 0.5));
    let relu = [("activation", AttributeValue::String("Relu".into()))];
    let maps = net.op_with("FusedConv", &[&x, &filters], &relu);
    let y = net.op_with("FusedMatMul", &[&maps, &weights], &[("transB", AttributeValue::Int(1))]);
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 11));
    sandbox.expect(0, "model fix model.onnx --out out");
    let fixed = sandbox.model("out/model.onnx");
    assert_eq!(fixed.graph.ops(), ["Conv", "Relu", "MatMul"]);
    assert_eq!((fixed.opset(), fixed.opset_import.len()), (Some(11), 1));
    assert_eq!(sandbox.json("out/fix.json")["after"]["whole"]["status"], "pass");
}

#[test]
fn a_sound_model_has_nothing_to_repair_and_one_that_cannot_be_repaired_is_not_written() {
    let sandbox = Sandbox::new();
    let model = transformer(1.0, 1.0);
    sandbox.save("model.onnx", &model);
    assert!(
        sandbox
            .expect(0, "model fix model.onnx --check --out out")
            .stdout
            .starts_with("nothing to repair")
    );
    assert!(sandbox.model("out/model.onnx") == model);

    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["3"]);
    let y = net.op("Mystery", &[&x]);
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    assert!(
        sandbox
            .expect(1, "model fix model.onnx --check --out out")
            .stdout
            .starts_with("not repaired")
    );
    assert!(!sandbox.path("out/model.onnx").exists());
}

#[test]
fn a_fault_of_two_nodes_together_is_repaired() {
    let model = haystack(|net, x| {
        let (weights, constant) = (net.weight(&[4, 4, 3, 3], 0.3), net.weight(&[1, 4, 1, 1], 3.0));
        let convolved = net.op_with("Conv", &[x, &weights], &[("pads", Ints(vec![1; 4]))]);
        net.op("Sub", &[&constant, &convolved])
    });
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &model);
    assert!(
        sandbox.expect(0, "model fix model.onnx --check --out out").stdout.starts_with("repaired")
    );
}

#[test]
fn sizes_and_frozen_inputs_fold_away_what_they_decide_and_an_input_with_a_default_stays() {
    let mut net = Net::default();
    let (x, rate) =
        (net.input("x", DType::F32, &["batch", "4"]), net.input("rate", DType::I64, &[]));
    let (gain, usual) = (net.scalar(2.0), net.constant(Tensor::scalar(DType::I64, 16000)));
    net.0.input.push(ValueInfoProto::new(&gain, DType::F32, &[]));
    let (squared, is_usual) = (net.op("Mul", &[&gain, &gain]), net.op("Equal", &[&rate, &usual]));
    let branch = |op: &str| {
        let mut branch = Net::default();
        let y = branch.op(op, &[&x]);
        Graph(branch.finish(&[(&y, DType::F32)], 13).graph.into())
    };
    let chosen = net.op_with(
        "If",
        &[&is_usual],
        &[("then_branch", branch("Sin")), ("else_branch", branch("Cos"))],
    );
    let shape = net.op("Shape", &[&chosen]);
    let spread = net.op("Expand", &[&squared, &shape]);
    let y = net.op("Add", &[&chosen, &spread]);
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    sandbox.expect(0, "model fix model.onnx --backend reference --shape batch=3 --freeze rate=8000 --check --out out");
    let fixed = sandbox.model("out/model.onnx").graph;
    assert_eq!(fixed.ops(), ["Mul", "Cos", "Expand", "Add"]);
    assert_eq!(fixed.input.iter().map(|it| &it.name).collect::<Vec<_>>(), [&x, &gain]);
    assert_eq!(sandbox.json("out/fix.json")["fixed_sizes"], json!({"x": [3, 4]}));
    for (flag, cause) in
        [("rat=1", "did you mean `rate`"), ("rate=1.5", "type i64"), ("rate=1,2", "takes 1")]
    {
        assert!(
            sandbox
                .expect(2, &format!("model fix model.onnx --freeze {flag}"))
                .stderr
                .contains(cause)
        );
    }
}

#[test]
fn a_model_goes_from_opset_20_to_11_and_back_with_the_same_answers() {
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["batch", "4", "4"]);
    let (scale, axes) = (net.weight(&[4], 1.0), net.constant(Tensor::vector(DType::I64, [2])));
    let mut y = net.op("LayerNormalization", &[&x, &scale]);
    for op in ["Gelu", "Trilu", "Mish"] {
        y = net.op(op, &[&y]);
    }
    let y = net.op_with("Softmax", &[&y], &[("axis", Int(1))]);
    let y = net.op("ReduceL2", &[&y, &axes]);
    let sandbox = Sandbox::new();
    sandbox.save("20/model.onnx", &net.finish(&[(&y, DType::F32)], 20));
    // tract is the independent reader of each opset.
    for (from, to) in [(20, 11), (11, 21)] {
        sandbox.expect(0, &format!("model fix {from}/model.onnx --opset {to} --check --out {to}"));
        assert_eq!(sandbox.model(&format!("{to}/model.onnx")).opset(), Some(to));
        assert_eq!(sandbox.json(&format!("{to}/fix.json"))["outcome"], "nothing_to_repair");
    }

    let mut net = Net::default();
    let x = net.input("x", DType::I32, &["4"]);
    let y = net.op("BitwiseNot", &[&x]);
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::I32)], 18));
    assert!(
        sandbox
            .expect(2, "model fix model.onnx --opset 11")
            .stderr
            .contains("`secret/BitwiseNot_0`")
    );
}

/// Values near 1000 fit f16, and their squares do not.
#[test]
fn a_model_in_f16_keeps_in_f32_only_the_squares_that_overflow() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &transformer(1.0, 1000.0));
    sandbox.expect(0, "model fix model.onnx --as f16 --backend reference --check --out out");
    let graph = sandbox.model("out/model.onnx").graph;
    assert!(
        graph.initializer.iter().all(|it| it.dims.len() < 2 || it.data_type == DType::F16.code())
    );
    assert!(graph.node.iter().filter(|node| node.op_type == "Cast").count() <= 10);
    assert!(
        graph.input.iter().chain(&graph.output).all(|it| it.dtype().unwrap() != Some(DType::F16))
    );
}

/// opgauge only writes these records, so what must last is what scripts read from them. `probes` and
/// `pins` were never in the manual.
#[test]
fn the_records_of_models_keep_the_fields_of_format_1() {
    fn lost(old: &Value, new: &Value) -> Vec<String> {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => (old.iter())
                .filter(|(key, _)| !["probes", "pins"].contains(&key.as_str()))
                .flat_map(|(key, old)| new.get(key).map_or(vec![key.clone()], |it| lost(old, it)))
                .collect(),
            (Value::Array(old), Value::Array(new)) => {
                let least = |old| new.iter().map(|new| lost(old, new)).min_by_key(Vec::len);
                old.iter().filter_map(least).flatten().collect()
            }
            (Value::Null, _) | (_, Value::Null) => Vec::new(),
            _ if discriminant(old) == discriminant(new) => Vec::new(),
            _ => vec![old.to_string()],
        }
    }
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &trilu_between_convs(Some(i64::MAX)));
    for (command, sample) in [
        ("audit", include_str!("../../harness/results/tests/samples/audit-1.json")),
        ("layers", include_str!("../../harness/results/tests/samples/layers-1.json")),
        ("fix", include_str!("../../harness/results/tests/samples/fix-1.json")),
    ] {
        let record = format!("out/{command}.json");
        sandbox.write(&record, sample);
        sandbox.expect(0, &format!("model {command} model.onnx --out out"));
        let lost = lost(&serde_json::from_str(sample).unwrap(), &sandbox.json(&record));
        assert_eq!(lost, [""; 0], "{command}");
    }
}
