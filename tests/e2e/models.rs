//! `model` and `shrink`, on defects that tract has on every CPU: Celu ignores alpha, Trilu overflows
//! at the largest k, Equal takes no bools, and a constant less a Conv is folded with the wrong sign.

use opgauge_onnx::proto::AttributeValue::{self, Graph, Ints};
use opgauge_onnx::proto::{FunctionProto, NodeProto, OperatorSetIdProto};
use opgauge_onnx::{DType, Tensor, npy};

use crate::net::{Net, deviations, haystack, transformer, trilu_between_convs};
use crate::sandbox::Sandbox;

#[test]
fn layers_blames_nothing_in_a_sound_transformer_and_only_the_node_at_fault_in_another() {
    let sandbox = Sandbox::new();
    sandbox.save("sound.onnx", &transformer(1.0, 1.0));
    let mask = Tensor::from_values(DType::F32, vec![1, 1, 5], [1, 1, 1, 0, 0]).unwrap();
    sandbox.write("attention_mask.npy", npy::encode(&mask).unwrap());
    let printed = sandbox
        .expect(0, "model layers sound.onnx --backend reference --inputs attention_mask.npy");
    assert!(
        printed.stderr.contains("`input_ids`, i64[1, 5]: random ids below 50"),
        "{}",
        printed.stderr
    );
    assert_eq!(deviations(&sandbox.json("opgauge-out/layers.json")["nodes"]), [""; 0]);

    sandbox.save("faulty.onnx", &transformer(0.3, 1.0));
    sandbox.expect(0, "model layers faulty.onnx --shape sequence=5 --out out");
    let layers = sandbox.json("out/layers.json");
    assert_eq!(deviations(&layers["nodes"]), ["secret/Celu_36 wrong"]);
    let last = layers["nodes"].as_array().unwrap().last().unwrap();
    let error = |kind: &str| last[kind]["relative"].as_f64().unwrap();
    assert!(error("isolated") < 1e-6 && error("accumulated") > 1e-3, "{last}");
}

/// Values near 1000 fit f16, and their squares do not.
#[test]
fn rounding_to_f16_finds_the_first_overflow_and_does_not_blame_the_mask() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &transformer(1.0, 1000.0));
    sandbox.expect(0, "model layers model.onnx --as fp16 --out f16");
    assert_eq!(sandbox.json("f16/layers.json")["first_culprit"], "secret/Pow_21");
    sandbox.expect(0, "model layers model.onnx --as bf16 --out bf16");
    assert!(sandbox.json("bf16/layers.json")["first_culprit"].is_null());
}

#[test]
fn one_audit_names_every_blocker_in_subgraphs_and_functions_and_past_a_custom_operator() {
    let mut net = Net::default();
    let [x, flag] = [("x", DType::F32, &["3"][..]), ("flag", DType::Bool, &[])]
        .map(|(name, dtype, dims)| net.input(name, dtype, dims));
    let custom = net.op("Mystery", &[&x]);
    let called = net.op("Same", &[&flag]);
    net.0.node.iter_mut().for_each(|node| node.domain = "acme".into());
    let branch = |op: &str| {
        let mut node = NodeProto::new(op, [&called, &flag], [format!("{op}_out")]);
        node.name = format!("inner/{op}");
        let mut branch = Net::default();
        branch.0.node.push(node);
        Graph(branch.finish(&[(&format!("{op}_out"), DType::Bool)], 14).graph.into())
    };
    let chosen = net.op_with(
        "If",
        &[&flag],
        &[("then_branch", branch("Equal")), ("else_branch", branch("Xor"))],
    );
    let kept = net.op("Det", &[&custom]);
    let after = net.op("Relu", &[&custom]);
    let mut model =
        net.finish(&[(&chosen, DType::Bool), (&kept, DType::F32), (&after, DType::F32)], 14);
    model.functions.push(FunctionProto {
        name: "Same".into(),
        domain: "acme".into(),
        input: vec!["a".into()],
        output: vec!["b".into()],
        node: vec![NodeProto::new("Equal", ["a", "a"], ["b"])],
        opset_import: model.opset_import.clone(),
        ..FunctionProto::default()
    });
    model.opset_import.push(OperatorSetIdProto { domain: "acme".into(), version: 1 });
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &model);

    sandbox.expect(0, "model audit model.onnx --out out");
    let audit = sandbox.json("out/audit.json");
    let expected = [
        "secret/Mystery_0 unsupported",
        "secret/Same_1/Equal_0 unsupported",
        "inner/Equal unsupported",
        "secret/If_2 unsupported",
        // A vector has no determinant, and this one is only a stand-in.
        "secret/Det_3 skipped",
    ];
    assert_eq!(deviations(&audit["nodes"]), expected);
    assert_eq!(audit["nodes"][2]["within"], "secret/If_2");
    assert!(audit["nodes"][2]["instead"]["rule"].as_str().unwrap().contains("between Casts"));
    assert_eq!(audit["whole"]["status"], "unsupported");

    sandbox.expect(0, "model fix model.onnx --out out");
    let left = deviations(&sandbox.json("out/fix.json")["after"]["nodes"]);
    assert_eq!(left, [expected[0], expected[4]]);
}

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
fn a_fault_of_two_nodes_together_shows_only_in_the_whole_and_shrinks_to_them() {
    let model = haystack(|net, x| {
        let (weights, constant) = (net.weight(&[4, 4, 3, 3], 0.3), net.weight(&[1, 4, 1, 1], 3.0));
        let convolved = net.op_with("Conv", &[x, &weights], &[("pads", Ints(vec![1; 4]))]);
        net.op("Sub", &[&constant, &convolved])
    });
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &model);
    sandbox.expect(0, "model audit model.onnx --out out");
    let audit = sandbox.json("out/audit.json");
    assert_eq!(deviations(&audit["nodes"]), [""; 0]);
    assert!(audit["whole"]["status"] == "wrong" && audit["disagreement"].is_string(), "{audit}");

    sandbox.expect(0, "shrink model.onnx --out small");
    assert_eq!(sandbox.model("small/model.onnx").graph.ops(), ["Conv", "Sub"]);
    let shrunk = sandbox.json("small/shrink.json");
    assert_eq!(shrunk["remains"].as_array().unwrap().len(), 1, "{shrunk}");
    for file in shrunk["files"].as_object().unwrap().keys().chain([&"shrink.json".to_owned()]) {
        let bytes = std::fs::read(sandbox.path("small").join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("secret"), "{file}");
    }
    sandbox.expect(1, "run --cases small --check --out again");
    sandbox.expect(0, "run --cases small --check --backend reference --expect stored --out again");
}

#[test]
fn a_case_shrinks_to_one_element_and_a_sound_one_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, "shrink Celu/12/f32/alpha,alpha=0.3 --out out");
    assert_eq!(sandbox.json("out/shrink.json")["after"]["elements"], 1);
    assert!(sandbox.read("out/bug-report.md").contains("y0 = Celu(x0, alpha=0.3)"));
    assert!(
        sandbox
            .expect(2, "shrink Abs/11/f32/ordinary --out none")
            .stderr
            .contains("nothing to shrink")
    );
    sandbox.expect(3, "shrink Abs/11/f32/ordinary --backend ort@0.0.1 --out none");
}

#[test]
fn inputs_and_sizes_that_do_not_fit_are_named() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &transformer(1.0, 1.0));
    sandbox.write("ids.npy", npy::encode(&Tensor::vector(DType::I32, [1, 2])).unwrap());
    for (arguments, cause) in [
        ("--shape input_id=1x8", "did you mean `input_ids`"),
        ("--shape input_ids=8", "declares it as [batch, sequence]"),
        ("--shape sequence=99999999999", "over the limit"),
        ("--inputs ids.npy", "`ids` is not among the model's inputs"),
        ("--inputs input_ids=ids.npy", "as i64, but its data is i32"),
    ] {
        let printed = sandbox.expect(2, &format!("model audit model.onnx {arguments}"));
        assert!(printed.stderr.contains(cause), "{arguments}: {}", printed.stderr);
    }
}
