//! The real toolchains, each at its default version. Install one, then run its tests with
//! `cargo test --test e2e vendors::NAME -- --ignored`.

use std::process::Command;

use opgauge_onnx::proto::AttributeValue::Ints;
use opgauge_onnx::{DType, Tensor, folder};
use opgauge_runners::{Spec, Toolchain};
use serde_json::Value;

use crate::net::{Net, deviations, haystack, masked_assignment, transformer, trilu_between_convs};
use crate::sandbox::Sandbox;

impl Sandbox {
    /// As [`Self::expect`], with the toolchains that this machine has installed.
    #[track_caller]
    pub fn with_toolchains(&self, status: i32, arguments: &str) -> String {
        let mut command = self.command(arguments);
        match std::env::var_os("OPGAUGE_HOME") {
            Some(home) => command.env("OPGAUGE_HOME", std::path::absolute(home).unwrap()),
            None => command.env_remove("OPGAUGE_HOME"),
        };
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{stdout}\n{stderr}");
        stdout
    }

    /// Fixes `model.onnx` into `fixed`, and gives the record.
    #[track_caller]
    fn fix(&self, backend: &str) -> Value {
        self.with_toolchains(0, &format!("model fix model.onnx --backend {backend} --out fixed"));
        self.json("fixed/fix.json")
    }

    /// Runs the fixed model on `x`, against outputs that the test states.
    #[track_caller]
    fn assert_fixed_gives(&self, backend: &str, x: Tensor, outputs: &[Tensor]) {
        let set = folder::data_set_path(&self.path("fixed"), 0);
        folder::write_tensor(&set.join("input_0.pb"), "x", &x).unwrap();
        for (k, output) in outputs.iter().enumerate() {
            folder::write_tensor(&set.join(format!("output_{k}.pb")), "", output).unwrap();
        }
        self.with_toolchains(0, &format!("run --cases fixed --expect stored --backend {backend}"));
        assert_eq!(self.statuses("opgauge-out"), ["fixed pass"]);
    }

    /// Shrinks a failure, and gives what its script prints as it fails under the vendor's Python.
    #[track_caller]
    fn reproduce(&self, subject: &str, backend: &str) -> String {
        self.with_toolchains(0, &format!("shrink {subject} --backend {backend} --out small"));
        let spec: Spec = backend.parse().unwrap();
        let python = Toolchain::for_spec(&spec).unwrap().python(&spec.version.unwrap()).unwrap();
        let output = Command::new(python).arg(self.path("small/reproduce.py")).output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(1), "{printed}");
        printed
    }
}

#[track_caller]
pub fn assert_script_shows_a_wrong_output(case: &str, backend: &str) {
    let printed = Sandbox::new().reproduce(case, backend);
    assert!(printed.contains("FAILED: the output is wrong"), "{printed}");
}

#[track_caller]
pub fn run(status: i32, backend: &str, case: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.with_toolchains(status, &format!("run {case} --backend {backend} --out out"));
    sandbox.json("out/results.json")
}

#[track_caller]
fn result(backend: &str, case: &str) -> Value {
    run(0, backend, case)["results"][0].take()
}

#[track_caller]
fn assert_unavailable(backend: &str, line: &str) {
    let run = run(3, backend, CONVS);
    assert_eq!(run["backends"][0]["status"], "unavailable");
    assert!(run["backends"][0]["message"].as_str().unwrap().contains(line), "{run}");
    assert_eq!(run["results"], Value::Array(Vec::new()));
}

#[track_caller]
fn assert_refused(backend: &str, case: &str, line: &str) {
    let result = result(backend, case);
    assert_eq!([&result["status"], &result["stage"]], ["unsupported", "convert"]);
    assert!(result["message"].as_str().unwrap().contains(line), "{result}");
}

#[track_caller]
pub fn assert_outcome(backend: &str, case: &str, status: &str, placement: &str) {
    let result = result(backend, case);
    assert_eq!([&result["status"], &result["placement"]], [status, placement], "{result}");
}

const CONVS: &str = "BetweenConvs/11/f32/Softmax,aligned";
const TRILU_BETWEEN_CONVS: &str = "BetweenConvs/14/f32/Trilu,aligned";
const IS_NAN: &str = "IsNaN/11/f32/huge";

#[test]
#[ignore = "needs mnn"]
fn mnn_tells_a_refusal_from_a_missing_device() {
    assert_outcome("mnn", CONVS, "pass", "device");
    assert_refused("mnn", IS_NAN, "These Op Not Support: ONNX::IsNaN");
    assert_unavailable("mnn:device=opencl", "Can't Find type=3 backend");
}

#[test]
#[ignore = "needs qnn"]
fn qnn_tells_a_fallback_from_a_missing_device() {
    assert_outcome("qnn", TRILU_BETWEEN_CONVS, "fallback", "mixed");
    assert_eq!(result("qnn:cpu_fallback=refuse", TRILU_BETWEEN_CONVS)["status"], "unsupported");
    assert_unavailable("qnn:soc=9999", "QNN SetupBackend failed");
}

#[test]
#[ignore = "needs qnn"]
fn qnn_is_judged_in_f16_with_a_chip_and_keeps_a_quantised_conv_on_the_npu() {
    let run = run(0, "qnn:soc=60", "Add/11/f32/ordinary");
    assert_eq!([&run["backends"][0]["profile"], &run["results"][0]["status"]], ["half", "pass"]);
    for backend in ["qnn", "qnn:soc=60"] {
        assert_outcome(backend, "Conv/11/f32/ordinary,qdq=u8", "pass", "device");
    }
}

#[test]
#[ignore = "needs mindspore-lite"]
fn mindspore_lite_quotes_the_cause_from_its_log() {
    assert_outcome("mindspore-lite", CONVS, "pass", "device");
    assert_refused("mindspore-lite", IS_NAN, "not support onnx data type IsNaN");
}

#[test]
#[ignore = "needs horizon-x5"]
fn horizon_leaves_softmax_on_the_cpu_unless_forced() {
    assert_outcome("horizon-x5", CONVS, "fallback", "mixed");
    let forced = result("horizon-x5:bpu=Softmax", CONVS);
    assert_eq!(forced["placement"], "device");
    assert!(forced["vendor_cosine"].as_f64().unwrap() > 0.9, "{forced}");
    assert_refused("horizon-x5", TRILU_BETWEEN_CONVS, "the maximum supported version is 11");
}

#[test]
#[ignore = "needs openvino"]
fn openvino_runs_on_the_one_device_named() {
    assert_outcome("openvino", CONVS, "pass", "device");
    assert_unavailable("openvino:device=gpu.99", "no GPU.99");
}

#[test]
#[ignore = "needs rknn"]
fn rknn_tells_a_fallback_from_an_unknown_chip() {
    assert_outcome("rknn", TRILU_BETWEEN_CONVS, "fallback", "mixed");
    assert!(result("rknn:precision=int8", CONVS)["vendor_cosine"].as_f64().unwrap() > 0.9);
    assert_unavailable("rknn:soc=rk9999", "Invalid target_platform");
}

#[test]
#[ignore = "needs mnn"]
fn mnn_converts_a_fixed_transformer_and_its_replaced_is_nan_detects_nan() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &transformer(1.0, 1.0));
    let fix = sandbox.fix("mnn");
    let replaced = deviations(&fix["replaced"]);
    assert!(
        ["secret/IsNaN_15 unsupported", "secret/IsNaN_33 unsupported"]
            .iter()
            .all(|it| replaced.contains(&(*it).into())),
        "{fix}"
    );
    assert_eq!(fix["after"]["whole"]["status"], "pass", "{}", fix["after"]["whole"]);

    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["4"]);
    let y = net.op("IsNaN", &[&x]);
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::Bool)], 13));
    sandbox.fix("mnn");
    let x = Tensor::vector(DType::F32, [f64::NAN, f64::INFINITY, 0.0, -f64::NAN]);
    sandbox.assert_fixed_gives("mnn", x, &[Tensor::vector(DType::Bool, [1, 0, 0, 1])]);
    assert_script_shows_a_wrong_output("Round/11/f32/ties", "mnn@3.6.1");
}

#[test]
#[ignore = "needs qnn"]
fn qnn_keeps_a_fixed_trilu_on_the_npu() {
    // With no chip, QNN runs only the product with a mask, which leaks NaN.
    for backend in ["qnn --allow-limits", "qnn:soc=60"] {
        let sandbox = Sandbox::new();
        sandbox.save("model.onnx", &trilu_between_convs(None));
        let fix = sandbox.fix(backend);
        assert_eq!(deviations(&fix["replaced"]), ["secret/Trilu_1 fallback"], "{fix}");
        assert_eq!(fix["after"]["whole"]["status"], "pass", "{fix}");
    }
    assert_script_shows_a_wrong_output("Round/11/f16/last-fractions", "qnn@2.7.0:soc=60");
}

#[test]
#[ignore = "needs qnn"]
fn qnn_gets_a_selection_at_a_fixed_size_unless_its_rows_affect_one_another() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &masked_assignment(|net, rows| net.op("Softmax", &[rows])));
    assert_ne!(sandbox.fix("qnn:soc=60")["outcome"], "repaired");

    sandbox.save("model.onnx", &masked_assignment(|net, rows| net.op("Sqrt", &[rows])));
    let fix = sandbox.fix("qnn:soc=60");
    assert_eq!(fix["outcome"], "repaired", "{fix}");
    let [x, y] = [[-4.0, 0.25, 9.0, -1.0], [-4.0, 0.5, 3.0, -1.0]]
        .map(|values| Tensor::from_values(DType::F32, vec![2, 8], values.repeat(4)).unwrap());
    sandbox.assert_fixed_gives("qnn:soc=60", x, &[y]);
}

#[test]
#[ignore = "needs qnn"]
fn qnn_is_told_its_symbolic_sizes_and_keeps_a_large_normalisation_on_the_npu() {
    let (sandbox, mut net) = (Sandbox::new(), Net::default());
    let x = net.input("x", DType::F32, &["N", "8", "64"]);
    let [gain, epsilon] = [600.0, 1e-6].map(|it| net.scalar(it));
    let large = net.op("Mul", &[&x, &gain]);
    let squares = net.op("Mul", &[&large, &large]);
    let mean = net.op_with("ReduceMean", &[&squares], &[("axes", Ints(vec![-1]))]);
    let padded = net.op("Add", &[&mean, &epsilon]);
    let root = net.op("Sqrt", &[&padded]);
    let inverse = net.op("Reciprocal", &[&root]);
    let y = net.op("Mul", &[&large, &inverse]);
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    let fix = "model fix model.onnx --backend qnn:soc=60 --check --out fixed";
    assert!(sandbox.with_toolchains(1, fix).contains("--shape x=1x8x64"));
    sandbox.with_toolchains(0, &format!("{fix} --shape N=1"));
    assert!(sandbox.json("fixed/fix.json")["after"]["check"]["cosine"].as_f64().unwrap() > 0.9999);
    assert!(sandbox.path("fixed/converted/model_ctx.onnx").exists());
}

#[test]
#[ignore = "needs mindspore-lite"]
fn mindspore_lite_runs_fixed_sinh_and_is_nan() {
    let (sandbox, mut net) = (Sandbox::new(), Net::default());
    let x = net.input("x", DType::F32, &["6"]);
    let sinh = net.op("Sinh", &[&x]);
    let lost = net.op("IsNaN", &[&sinh]);
    sandbox.save("model.onnx", &net.finish(&[(&sinh, DType::F32), (&lost, DType::Bool)], 13));
    assert_eq!(sandbox.fix("mindspore-lite")["after"]["whole"]["status"], "pass");
    let x = Tensor::vector(DType::F32, [1e-6, -2.0, 89.0, 100.0, f64::NAN, 0.5]);
    let sinh = [1e-6, -3.626_860_4, 2.244_806_4e38, f64::INFINITY, f64::NAN, 0.521_095_3];
    let outputs =
        [Tensor::vector(DType::F32, sinh), Tensor::vector(DType::Bool, [0, 0, 0, 0, 1, 0])];
    sandbox.assert_fixed_gives("mindspore-lite", x, &outputs);
    assert_script_shows_a_wrong_output("Round/11/f32/equal-ties,x=2.5,n=9", "mindspore-lite@2.0.0");
}

/// It holds i64 as i32, which is no reason to refuse a rewrite.
#[test]
#[ignore = "needs mindspore-lite"]
fn mindspore_lite_gets_a_mask_from_integers() {
    let (sandbox, mut net) = (Sandbox::new(), Net::default());
    let mask = net.input("attention_mask", DType::I64, &["1", "8"]);
    let to = opgauge_onnx::proto::AttributeValue::Int(DType::Bool.code().into());
    let y = net.op_with("Cast", &[&mask], &[("to", to)]);
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::Bool)], 13));
    let fix = sandbox.fix("mindspore-lite");
    assert_eq!(fix["outcome"], "repaired", "{fix}");
}

/// With a batch of two, its Where gives a result of the wrong size, and it is the Add that fails.
#[test]
#[ignore = "needs mindspore-lite"]
fn mindspore_lite_has_an_error_traced_to_the_wrong_shape_before_it() {
    let (sandbox, mut net) = (Sandbox::new(), Net::default());
    let x = net.input("x", DType::F32, &["batch", "1", "3", "3"]);
    let [zero, low] = [0.0, -9.0].map(|it| net.constant(Tensor::vector(DType::F32, [it])));
    let is_positive = net.op("Greater", &[&x, &zero]);
    let mask = net.op("Where", &[&is_positive, &zero, &low]);
    let far = (0..40).fold(x, |value, _| net.op("Sigmoid", &[&value]));
    let y = net.op("Add", &[&far, &mask]);
    sandbox.save("model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    let fix = sandbox.fix("mindspore-lite");
    assert_eq!(fix["repairs"][0]["ops"], serde_json::json!(["Where"]), "{fix}");
    assert_eq!(fix["after"]["whole"]["status"], "pass");
}

#[test]
#[ignore = "needs ort@1.22.0"]
fn old_ort_loses_a_padding_in_200_nodes_and_two_reproduce_that() {
    let model = haystack(|net, x| {
        let pads = net.constant(Tensor::vector(DType::I64, [0, 0, 1, 1, 0, 0, 1, 1]));
        let padded = net.op("Pad", &[x, &pads]);
        net.op_with("MaxPool", &[&padded], &[("kernel_shape", Ints(vec![3, 3]))])
    });
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &model);
    assert!(sandbox.reproduce("model.onnx", "ort@1.22.0").contains("FAILED: the output is wrong"));
    assert_eq!(sandbox.model("small/model.onnx").graph.ops(), ["Pad", "MaxPool"]);
    assert!(sandbox.json("small/shrink.json")["after"]["bytes"].as_u64().unwrap() < 2048);
}

#[test]
#[ignore = "needs openvino"]
fn openvino_has_a_script_of_its_own() {
    assert_script_shows_a_wrong_output("Exp/11/f32/below-overflow", "openvino@2026.5.1");
}

#[test]
#[ignore = "needs rknn"]
fn rknn_has_a_script_of_its_own() {
    assert_script_shows_a_wrong_output("Relu/11/f32/image --profile strict", "rknn@2.5.0");
}

#[test]
#[ignore = "needs horizon-x5"]
fn horizon_has_a_script_of_its_own() {
    assert_script_shows_a_wrong_output(
        "Conv/11/f32/pointwise,plain --profile strict",
        "horizon-x5@1.0.0",
    );
}

#[test]
#[ignore = "needs openvino"]
fn openvino_computes_in_f32_beside_compressed_weights() {
    let (sandbox, mut net) = (Sandbox::new(), Net::default());
    let x = net.input("x", DType::F32, &["8", "128"]);
    let codes = Tensor::from_values(DType::U8, vec![128, 64], (0..8192).map(|k| k * 37 % 251));
    let [codes, zero] = [codes.unwrap(), Tensor::scalar(DType::U8, 128)].map(|it| net.constant(it));
    let scale = net.scalar(0.01);
    let weights = net.op("DequantizeLinear", &[&codes, &scale, &zero]);
    let y = net.op("MatMul", &[&x, &weights]);
    sandbox.save("case/model.onnx", &net.finish(&[(&y, DType::F32)], 13));
    let x = Tensor::from_values(
        DType::F32,
        vec![8, 128],
        (0..1024).map(|k| f64::from(k * 89 % 997) / 499.0),
    );
    let input = folder::data_set_path(&sandbox.path("case"), 0).join("input_0.pb");
    folder::write_tensor(&input, "x", &x.unwrap()).unwrap();
    sandbox.with_toolchains(0, "run --cases case --backend openvino");
    assert_eq!(sandbox.statuses("opgauge-out"), ["case pass"]);
}

/// Cases that a slip in an adapter would fail: batches, layouts in doubt, a graph with no work.
const PLUMBING: [&str; 5] = [
    "Conv/11/f32/ordinary",
    "MaxPool/11/f32/ordinary",
    "MatMul/11/f32/batches,equal",
    "Transposes/13/f32/pair,first=cycle,second=inverse",
    "Concat/11/f32/ordinary",
];

#[test]
#[ignore = "needs ncnn"]
fn ncnn_undoes_its_batches_and_quotes_pnnx() {
    PLUMBING.iter().for_each(|case| assert_outcome("ncnn", case, "pass", "device"));
    assert_refused("ncnn", "IsNaN/11/f32/ordinary", "IsNaN");
    assert_script_shows_a_wrong_output("SpaceToDepth/11/f32/ordinary", "ncnn@1.0.20261020");
}

#[test]
#[ignore = "needs litert"]
fn litert_undoes_its_layouts_and_its_signed_codes() {
    let quantised = ["QLinearConv/11/u8/ordinary", "DequantizeLinear/11/u8/every-code"];
    for case in PLUMBING.iter().chain(&quantised) {
        assert_outcome("litert", case, "pass", "device");
    }
    assert_refused("litert", "Mod/11/f32/ordinary", "fmod=1 is not supported");
    assert_eq!(result("litert", "DFT/17/f32/kinds,complex,n=8")["status"], "unsupported");
    assert_script_shows_a_wrong_output("Softmax/11/f32/zeros", "litert@2.4.1");
}
