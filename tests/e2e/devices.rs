//! The real toolchains on emulated Arm cores and on a GPU driver.
//! `.ci/nightly arm gpu` installs them and runs these.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::vendors::{assert_outcome, assert_script_shows_a_wrong_output, run};

const ONES: &str = "MatMul/11/f16/ones";
/// No two of its axes have the same size, and its data is random, so a slip in a layout shows.
const CONV: &str = "Conv/11/f32/ordinary";
const ROUND: &str = "Round/11/f32/ordinary";

#[test]
#[ignore = "needs ort:core=a76"]
fn arm_sums_in_f16_on_an_a76_alone_and_diff_shows_it() {
    let sandbox = Sandbox::new();
    let sums = format!("{ONES} MatMul/11/f16/one-sign Conv/11/f16/ordinary");
    for (out, backend) in [("x86", "ort"), ("a53", "ort:core=a53"), ("a76", "ort:core=a76")] {
        sandbox.with_toolchains(0, &format!("run {sums} --backend {backend} --out {out}"));
    }
    assert!(sandbox.statuses("a53").iter().all(|line| line.ends_with(" pass")));
    assert!(sandbox.statuses("a76").contains(&format!("{ONES} wrong")));
    let phone = sandbox.json("a76/results.json")["backends"][0].take();
    assert_eq!(phone["simulated"], true);
    assert_eq!(phone["host"]["features"], json!(["neon", "fp16", "dotprod"]));
    assert_eq!(phone["traits"][0]["kind"], "sums_in_f16");
    if cfg!(target_arch = "x86_64") {
        let changes = sandbox.expect(1, "diff x86 a76").stdout;
        assert!(changes.lines().any(|it| it.contains(ONES) && it.contains("pass -> wrong")));
    }

    for (status, cpu) in [(0, "fp16"), (1, "x86_64")] {
        let entry = format!("cpu = '{cpu}'\nstatus = 'wrong'\ncases = '{ONES}'");
        sandbox.write("known.toml", format!("format = 1\n[[known]]\n{entry}"));
        let arguments = format!("run {ONES} --backend ort:core=a76 --baseline known.toml");
        sandbox.with_toolchains(status, &arguments);
    }
}

#[test]
#[ignore = "needs mnn, ncnn, litert and openvino with core=a76"]
fn arm_runs_every_toolchain_that_has_a_build_for_it() {
    let low = run(0, "mnn:core=a76,precision=low", CONV);
    assert_eq!(
        [&low["backends"][0]["profile"], &low["results"][0]["status"]],
        ["half-sums", "pass"]
    );
    for name in ["ort", "ncnn", "litert", "openvino"] {
        assert_outcome(&format!("{name}:core=a76"), CONV, "pass", "device");
    }
    let quantize = "QuantizeLinear/11/f32/ordinary,y_zero_point=u8";
    assert_outcome("mnn:core=a76", quantize, "pass", "device");
    assert_outcome("ort:core=max", CONV, "pass", "device");
    assert_script_shows_a_wrong_output(ONES, "ort@1.32.0:core=a76");
}

#[test]
#[ignore = "needs ort:device=webgpu, and ncnn and litert with device=gpu"]
fn gpu_placement_is_reported_and_no_driver_means_unavailable() {
    assert_outcome("ort:device=webgpu", ROUND, "fallback", "cpu");
    for backend in ["ort:device=webgpu", "ncnn:device=gpu", "litert:device=gpu"] {
        let run = run(0, backend, CONV);
        let (record, result) = (&run["backends"][0], &run["results"][0]);
        assert_eq!([&result["status"], &result["placement"]], ["pass", "device"], "{result}");
        let is_software = record["device"].as_str().unwrap().contains("llvmpipe");
        assert!(record["simulated"] == true || !is_software, "{record}");

        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&format!("run {CONV} --backend {backend} --out out"));
        command.env("OPGAUGE_HOME", opgauge_runners::Toolchain::home());
        command.env("VK_ICD_FILENAMES", "absent.json").env("VK_DRIVER_FILES", "absent.json");
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(3), "{output:?}");
        assert_eq!(sandbox.json("out/results.json")["results"], Value::Array(Vec::new()));
    }
}
