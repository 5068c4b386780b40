//! `opgauge sweep`, on backends whose errors are known by other means.

use crate::sandbox::Sandbox;

#[test]
fn a_correctly_rounded_backend_is_within_half_an_ulp_on_every_f16() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, "sweep sin --dtype fp16 --backend reference --out out");
    let sweep = sandbox.json("out/sweep.json");
    assert_eq!((&sweep["inputs"], &sweep["status"]), (&65_536.into(), &"pass".into()));
    assert!((0.499..=0.5).contains(&sweep["max_ulp"].as_f64().unwrap()), "{}", sweep["max_ulp"]);
    assert!(sandbox.read("out/sweep.svg").ends_with("</svg>\n"));
}

/// Taking x for sin x errs by x³/6, which grows with x. At 2^-8 that is 2^-24 / 6, and the true
/// value has just left its binade, so an ULP is 2^-32: 42.67 ULP.
#[test]
fn the_largest_error_and_the_failing_range_are_found_and_a_stopped_sweep_resumes() {
    let sandbox = Sandbox::new();
    sandbox.echo_backend("[ -e flaky ] && [ $(wc -l < calls) -gt 2 ] && exit 1");
    let sweep = "sweep Sin --backend echo.toml --range 0.0033,0.00390625 --profile strict --jobs 1";
    sandbox.expect(0, &format!("{sweep} --out whole"));
    let whole = sandbox.json("whole/sweep.json");
    let count = 0.003_906_25_f32.to_bits() - 0.0033_f32.to_bits() + 1;
    assert_eq!(whole["inputs"], count);
    assert_eq!(whole["worst_input"], 0.003_906_25);
    assert!((whole["max_ulp"].as_f64().unwrap() - 256.0 / 6.0).abs() < 1e-3);
    assert_eq!(whole["failing"][0]["from"], f64::from(0.0033_f32));
    assert_eq!(whole["failing"][0]["imprecise"], count);

    sandbox.echo_calls();
    sandbox.write("flaky", "");
    sandbox.expect(0, &format!("{sweep} --out out"));
    let stopped = sandbox.json("out/sweep.json");
    assert_eq!((&stopped["inputs"], &stopped["status"]), (&(1 << 20).into(), &"error".into()));
    std::fs::remove_file(sandbox.path("flaky")).unwrap();
    sandbox.echo_calls();
    sandbox.expect(2, &format!("{sweep} --out out --resume --sample 9"));
    sandbox.expect(0, &format!("{sweep} --out out --resume"));
    assert_eq!(sandbox.echo_calls().len(), 2);
    assert_eq!(sandbox.json("out/sweep.json"), whole);
}

/// f16 has 2046 NaNs, and 30 binades of 1024 negative normal values. Subnormals may be flushed.
#[test]
fn misses_at_nan_are_counted_apart_from_the_ranges() {
    let sandbox = Sandbox::new();
    sandbox.echo_backend("[ $id = probe ] || { head -c 131072 /dev/zero > \"$3/y.raw\"; exit; }");
    sandbox.expect(0, "sweep Abs --dtype f16 --backend echo.toml --out out");
    let sweep = sandbox.json("out/sweep.json");
    assert_eq!(sweep["nan_misses"], 2046);
    assert_eq!(sweep["failing"][0]["from"], "-inf");
    assert_eq!(sweep["failing"][0]["wrong"], 30 * 1024 + 1);
}

#[test]
fn a_sample_says_that_it_is_one() {
    let sandbox = Sandbox::new();
    let printed =
        sandbox.expect(0, "sweep Cos --dtype f64 --sample 1000 --backend reference --out out");
    assert!(printed.stdout.contains("A sample of 1000"), "{}", printed.stdout);
    assert_eq!(sandbox.json("out/sweep.json")["exhaustive"], false);
}

#[test]
fn what_cannot_be_swept_is_refused() {
    let sandbox = Sandbox::new();
    for arguments in ["Softmax", "Sine", "Abs --dtype i32", "Sin --range 2,1", "Round --opset 9"] {
        sandbox.expect(2, &format!("sweep {arguments} --backend reference"));
    }
    sandbox.expect(3, "sweep Sin --backend ort@0.0.1");
}

#[test]
fn a_sweep_of_format_1_still_opens() {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../results/tests/samples/sweep-1.json");
    let sweep = opgauge_results::sweep::Sweep::read(sample.as_ref()).unwrap();
    assert_eq!((sweep.inputs, sweep.max_ulp.is_some(), sweep.failing.len()), (8, true, 1));
}
