//! `model check`, `audit`, `layers` and `shrink`, on defects that tract has on every CPU: Celu ignores alpha, Trilu overflows
//! at the largest k, Equal takes no bools, and a constant less a Conv is folded with the wrong sign.

use opgauge_onnx::proto::AttributeValue::{self, Graph, Ints};
use opgauge_onnx::proto::{FunctionProto, NodeProto, OperatorSetIdProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor, npy};
use serde_json::json;

use crate::net::{Net, deviations, haystack, transformer};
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
    assert_eq!(layers["culprits"][0]["nodes"], json!(["secret/Celu_36"]));
    assert!(layers["culprits"][0]["share"].as_f64().unwrap() > 0.99, "{}", layers["culprits"]);
    let last = layers["nodes"].as_array().unwrap().last().unwrap();
    let error = |kind: &str| last[kind]["relative"].as_f64().unwrap();
    assert!(error("isolated") < 1e-6 && error("accumulated") > 1e-3, "{last}");
}

#[test]
fn layers_judges_a_node_whose_result_is_read_only_for_its_size() {
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["8"]);
    let measured = net.op("Sin", &[&x]);
    let shape = net.op("Shape", &[&measured]);
    let y = net.op("Reshape", &[&x, &shape]);
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    sandbox.expect(0, "model layers model.onnx --backend reference");
    let first = &sandbox.json("opgauge-out/layers.json")["nodes"][0];
    assert_eq!((&first["op"], &first["status"]), (&json!("Sin"), &json!("pass")));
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

/// f16 has no 2049, and 2048 is not the number of elements.
#[test]
fn a_model_is_wrong_in_f16_if_rounding_spoils_a_size() {
    let mut net = Net::default();
    let [x, size] = [("x", "2049"), ("size", "1")].map(|it| net.input(it.0, DType::F32, &[it.1]));
    let to = [("to", AttributeValue::Int(DType::I64.code().into()))];
    let shape = net.op_with("Cast", &[&size], &to);
    let y = net.op("Reshape", &[&x, &shape]);
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    sandbox.write("size.npy", npy::encode(&Tensor::vector(DType::F32, [2049])).unwrap());
    let printed = sandbox.expect(0, "model layers model.onnx --as f16 --inputs size.npy").stdout;
    assert!(printed.starts_with("wrong") && printed.contains("does not run"), "{printed}");
    assert_eq!(sandbox.json("opgauge-out/layers.json")["nodes"][1]["status"], "inconclusive");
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
    let blockers = audit["blockers"].as_array().unwrap();
    let mut named: Vec<_> = blockers
        .iter()
        .flat_map(|it| it["nodes"].as_array().unwrap())
        .map(|it| it.as_str().unwrap())
        .collect();
    named.sort_unstable();
    // A vector has no determinant, but this one is only a stand-in. Nor is the If to blame.
    assert_eq!(
        named,
        ["inner/Equal", "secret/Mystery_0", "secret/Same_1/Equal_0"],
        "{blockers:#?}"
    );
    assert_eq!(audit["nodes"][2]["within"], "secret/If_2");
    assert_eq!(audit["nodes"][2]["instead"]["rule"], "Not(Xor(x, y))");
    assert_eq!(audit["whole"]["status"], "unsupported");

    let printed = sandbox.expect(1, "model fix model.onnx --out out --check").stdout;
    assert!(printed.starts_with("partly repaired"), "{printed}");
    let left = &sandbox.json("out/fix.json")["after"]["blockers"];
    assert_eq!(
        (left.as_array().unwrap().len(), &left[0]["nodes"]),
        (1, &json!(["secret/Mystery_0"]))
    );
}

#[test]
fn no_node_is_blamed_for_a_backend_that_is_only_slow() {
    let sandbox = Sandbox::new();
    sandbox.echo_backend(
        r#"[ $(grep -ao 'Relu_._out' "$3"/*.onnx | sort -u | wc -l) -gt 3 ] && sleep 600"#,
    );
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["2"]);
    let y = (0..6).fold(x, |x, _| net.op("Relu", &[&x]));
    let mut model = net.finish(&[], 13);
    model.graph.output.push(ValueInfoProto::new(y, DType::F32, &[2]));
    sandbox.save("model.onnx", &model);
    sandbox.write("x.npy", npy::encode(&Tensor::vector(DType::F32, [1, 2])).unwrap());
    sandbox.expect(0, "model audit model.onnx --backend echo.toml --inputs x.npy --timeout 4");
    let blockers = &sandbox.json("opgauge-out/audit.json")["blockers"];
    assert_eq!((&blockers[0]["nodes"], &blockers[1]), (&json!([]), &json!(null)), "{blockers}");
    assert!(blockers[0]["message"].as_str().unwrap().contains("--timeout"), "{blockers}");
}

#[test]
fn check_passes_a_sound_model_at_several_sizes_and_fails_a_faulty_one_unless_its_cosine_will_do() {
    let sandbox = Sandbox::new();
    sandbox.save("sound.onnx", &transformer(1.0, 1.0));
    let printed = sandbox.expect(0, "model check sound.onnx --out out").stdout;
    assert!(printed.starts_with("pass: ") && printed.contains("made-up"), "{printed}");
    let samples = &sandbox.json("out/check.json")["samples"];
    let sizes = [0, 1, 2].map(|at| samples[at]["shapes"]["input_ids"].clone());
    assert_eq!(sizes, [json!([1, 8]), json!([1, 17]), json!([2, 3])]);
    sandbox.expect(0, "model audit sound.onnx --out out");
    assert_eq!(sandbox.json("out/audit.json")["blockers"], json!([]));

    sandbox.save("faulty.onnx", &transformer(0.9, 1.0));
    sandbox.expect(1, "model check faulty.onnx --out out");
    assert!(sandbox.json("out/check.json")["cosine"].as_f64().unwrap() > 0.999);
    sandbox.expect(0, "model check faulty.onnx --out out --min-cosine 0.999");
}

/// One wrong element among 65,536 large ones is a relative error of under a millionth.
#[test]
fn a_few_wrong_elements_are_not_lost_among_many_right_ones() {
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["65536"]);
    let y = net.op_with("Celu", &[&x], &[("alpha", AttributeValue::Float(0.3))]);
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    let x = Tensor::vector(DType::F32, (0..65536).map(|at| if at == 77 { -1.0 } else { 1e4 }));
    sandbox.write("x.npy", npy::encode(&x).unwrap());
    sandbox.expect(1, "model check model.onnx --inputs x.npy --out out");
    assert!(sandbox.json("out/check.json")["relative_error"].as_f64().unwrap() < 1e-6);
}

#[test]
fn random_nodes_get_the_same_draws_on_both_sides() {
    let sandbox = Sandbox::new();
    for (alpha, status) in [(1.0, 0), (0.3, 1)] {
        let mut net = Net::default();
        let x = net.input("x", DType::F32, &["1", "16"]);
        let noise = net.op_with("RandomNormal", &[], &[("shape", Ints(vec![1, 16]))]);
        let noisy = net.op("Add", &[&x, &noise]);
        let y = net.op_with("Celu", &[&noisy], &[("alpha", AttributeValue::Float(alpha))]);
        sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
        sandbox.expect(status, "model check model.onnx");
    }
}

#[test]
fn a_fault_inside_a_branch_is_named() {
    let mut net = Net::default();
    let [x, flag] = [("x", DType::F32, &["8"][..]), ("flag", DType::Bool, &[])]
        .map(|it| net.input(it.0, it.1, it.2));
    let branch = |side: &str| {
        let mut branch = Net::default();
        let wave = branch.op("Sin", &[&x]);
        let bent = branch.op_with("Celu", &[&wave], &[("alpha", AttributeValue::Float(0.3))]);
        let y = branch.op("Exp", &[&bent]);
        let mut graph = branch.finish(&[(&y, DType::F32)], 13).graph;
        graph.rename_values(&mut |name| name.replace("secret", side));
        graph.node.iter_mut().for_each(|node| node.name = node.name.replace("secret", side));
        Graph(graph.into())
    };
    let y = net.op_with(
        "If",
        &[&flag],
        &[("then_branch", branch("then")), ("else_branch", branch("else"))],
    );
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    sandbox.expect(0, "model layers model.onnx --out out");
    assert_eq!(sandbox.json("out/layers.json")["culprits"][0]["nodes"], json!(["then/Celu_1"]));
}

#[test]
fn a_constant_that_does_not_fit_f16_is_named_and_is_no_mask() {
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["1", "2", "4", "4"]);
    let [scale, zero, variance] =
        [1e3, 0.0, 1e7].map(|it| net.constant(Tensor::vector(DType::F32, [it, it])));
    let y = net.op("BatchNormalization", &[&x, &scale, &zero, &zero, &variance]);
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    let printed = sandbox.expect(0, "model layers model.onnx --as f16").stdout;
    assert!(
        printed.contains("constant secret.weight2 does not fit f16") && printed.contains("65504"),
        "{printed}"
    );
    assert!(!printed.contains("mask"), "{printed}");
}

#[test]
fn against_ranks_first_the_layer_that_was_quantised_badly() {
    let model = |steps: Option<[f64; 4]>| {
        let mut net = Net::default();
        let mut x = net.input("x", DType::F32, &["1", "8", "6", "6"]);
        let weights = [0, 1, 2, 3].map(|_| net.weight(&[8, 8, 1, 1], 0.6));
        for (layer, weights) in weights.iter().enumerate() {
            x = net.op("Conv", &[&x, weights]);
            if let Some(steps) = steps {
                let (scale, zero) =
                    (net.scalar(steps[layer]), net.constant(Tensor::scalar(DType::I8, 0)));
                let codes = net.op("QuantizeLinear", &[&x, &scale, &zero]);
                x = net.op("DequantizeLinear", &[&codes, &scale, &zero]);
            }
        }
        net.finish(&[(&x, DType::F32)], 13)
    };
    let sandbox = Sandbox::new();
    sandbox.save("float.onnx", &model(None));
    sandbox.save("quantised.onnx", &model(Some([0.04, 0.04, 0.4, 0.04])));
    sandbox.expect(0, "model layers quantised.onnx --against float.onnx --out out");
    assert_eq!(sandbox.json("out/layers.json")["first_culprit"], "secret/Conv_6");
}

#[test]
fn each_command_that_runs_out_of_time_writes_what_it_has() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &transformer(1.0, 1.0));
    for (command, status, stopped) in
        [("audit", 0, "/stopped"), ("layers", 0, "/stopped"), ("fix", 0, "/after/stopped")]
    {
        sandbox.expect(status, &format!("model {command} model.onnx --time 0.000001 --out out"));
        assert_eq!(
            sandbox.json(&format!("out/{command}.json")).pointer(stopped),
            Some(&json!(true))
        );
    }
    sandbox.expect(1, "model check model.onnx --time 0.000001 --out out");
    assert_eq!(sandbox.json("out/check.json")["status"], "skipped");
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
    assert_eq!(audit["blockers"][0]["nodes"], json!(["secret/Conv_99", "secret/Sub_100"]));
    assert!(audit["whole"]["status"] == "wrong" && audit["disagreement"].is_string(), "{audit}");

    sandbox.expect(0, "shrink model.onnx --out small");
    assert_eq!(sandbox.model("small/model.onnx").graph.ops(), ["Conv", "Sub"]);
    let shrunk = sandbox.json("small/shrink.json");
    assert_eq!(shrunk["remains"].as_array().unwrap().len(), 1, "{shrunk}");
    let reals = |model: opgauge_onnx::proto::ModelProto| -> Vec<f64> {
        model.graph.initializer.iter().flat_map(|it| it.to_tensor().unwrap().to_f64s()).collect()
    };
    let (own, written) = (reals(model), reals(sandbox.model("small/model.onnx")));
    assert!(written.iter().all(|x| x.fract() == 0.0 || !own.contains(x)), "{written:?}");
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

/// As a vision transformer is exported: every size is symbolic, and only one fits.
#[test]
fn made_up_sizes_suit_the_first_convolution_and_a_table_of_positions() {
    let mut net = Net::default();
    let image = net.input("image", DType::F32, &["batch", "channels", "height", "width"]);
    let mask = net.input("mask", DType::F32, &["batch", "height", "width"]);
    let (filters, positions) = (net.weight(&[2, 3, 32, 32], 0.1), net.weight(&[2, 7, 7], 1.0));
    let patches = net.op_with("Conv", &[&image, &filters], &[("strides", Ints(vec![32, 32]))]);
    let (placed, kept) = (net.op("Add", &[&patches, &positions]), net.op("Relu", &[&mask]));
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &net.finish(&[(&placed, DType::F32), (&kept, DType::F32)], 13));
    sandbox.expect(0, "model check model.onnx --backend reference --out out");
    let shapes = &sandbox.json("out/check.json")["samples"][0]["shapes"];
    assert_eq!(*shapes, serde_json::json!({"image": [1, 3, 224, 224], "mask": [1, 224, 224]}));
}
