//! Backends that users describe in TOML, with shell scripts for toolchains; and `files`.

use std::fs;
use std::time::Duration;

use opgauge_onnx::{DType, Tensor, file, folder, npy};
use opgauge_runners::FailureKind::{Crash, Error, Skipped, Timeout, Unavailable, Unsupported};
use opgauge_runners::{Backend, Job, Placement, Runner, Stage};
use tempfile::TempDir;

use crate::fixtures::*;

const COPY: &str = "[commands]\nrun = ['cp', '{inputs}', '{outputs}']\n";

/// Writes a description with `tool.sh` beside it, and gives its spec.
fn describe(description: &str, script: &str) -> (TempDir, String) {
    let folder = folder();
    let path = folder.path().join("board.toml");
    fs::write(&path, description).unwrap();
    fs::write(folder.path().join("tool.sh"), script).unwrap();
    (folder, path.display().to_string())
}

/// A toolchain that runs `script` with the case, the input and the output as arguments.
fn scripted(script: &str, more: &str) -> (TempDir, Runner) {
    let run = "[commands]\nrun = ['sh', '{here}/tool.sh', '{case}', '{inputs}', '{outputs}']";
    let (folder, spec) = describe(&format!("{run}\n{more}"), script);
    (folder, start(&spec))
}

crate::trials![
    every_format_carries_a_tensor,
    layouts_and_types_are_changed_both_ways,
    a_format_that_lacks_the_type_skips_the_case,
    each_way_of_failing_has_its_status,
    a_stale_file_is_never_taken_for_an_answer,
    a_raw_file_of_the_wrong_size_has_the_wrong_shape,
    placement_version_and_cosine_come_from_the_log,
    a_missing_program_or_device_is_unavailable_from_the_start,
    a_device_lost_later_is_unavailable_despite_right_answers,
    no_shell_reads_a_users_text_even_on_a_device,
    a_timeout_stops_the_program_on_the_device,
    a_format_1_description_still_opens,
    files_are_read_in_any_format_and_missing_ones_are_skipped,
];

fn every_format_carries_a_tensor() {
    for format in ["raw", "npy", "pb"] {
        let formats = format!("inputs.format = '{format}'\noutputs.format = '{format}'\n");
        let saved_on_windows = format!("\u{feff}{formats}{COPY}").replace('\n', "\r\n");
        let (_folder, spec) = describe(&saved_on_windows, "");
        assert_eq!(Backend::resolve(&spec).unwrap().id(), "board");
        assert_still_serves(&mut start(&spec));
    }
}

fn layouts_and_types_are_changed_both_ways() {
    let files = "layout = 'nhwc'\ntypes = { float32 = 'uint8' }";
    let (_folder, mut runner) = scripted(
        r#"od -An -tu1 "$2"; cp "$2" "$3""#,
        &format!("[inputs]\n{files}\n[outputs]\n{files}"),
    );
    let outcome = run(&mut runner, "Identity");
    assert_eq!(outcome.log.split_whitespace().collect::<String>(), "031425");
    assert_eq!(output(&outcome), &input());
    assert_eq!(outcome.notes, ["f32 is passed as u8"]);
}

fn a_format_that_lacks_the_type_skips_the_case() {
    let (_folder, spec) = describe(&format!("inputs.format = 'npy'\n{COPY}"), "");
    let outcome = run_on(&mut start(&spec), "Identity", &input().convert(DType::BF16), AMPLE);
    assert_fails(&outcome, Skipped, Stage::Run, "bf16");
}

fn each_way_of_failing_has_its_status() {
    let script = r#"case $1 in
        refuse) echo "12:00 no kernel for Sin"; echo bye; exit 1 ;;
        lie) echo "12:00 no kernel for Cos" ;;
        fail) printf 'bad \377 shape\n'; exit 3 ;;
        die) kill -s SEGV $$ ;;
        relay) exit 134 ;;
        *) cp "$2" "$3" ;;
    esac"#;
    let (_folder, mut runner) =
        scripted(script, "[patterns]\nunsupported = ['(?<line>no kernel.*)']");
    for (case, kind, message) in [
        ("refuse", Unsupported, "no kernel for Sin"),
        ("lie", Unsupported, "no kernel for Cos"),
        ("fail", Error, "sh exited with status 3: bad \u{fffd} shape"),
        ("die", Crash, "sh was killed by SIGSEGV (segmentation fault)"),
        ("relay", Crash, "sh was killed by SIGABRT (abort)"),
    ] {
        let failure = run(&mut runner, case).failure.unwrap();
        assert_eq!((failure.kind, failure.message.as_str()), (kind, message));
        assert_still_serves(&mut runner);
    }
}

fn a_stale_file_is_never_taken_for_an_answer() {
    let (_folder, mut runner) = scripted(r#"[ $1 = idle -o -f ran ] || cp "$2" "$3"; : >ran"#, "");
    assert_still_serves(&mut runner);
    assert_fails(&run(&mut runner, "idle"), Error, Stage::Run, "no file output_0.raw");
    let (model, sets) = (model("Identity", &input()), [feed(&input()), feed(&input())]);
    let second_set_idle = runner.run(&Job::new("twice", &model, &sets, AMPLE));
    assert_fails(&second_set_idle, Error, Stage::Run, "no file output_0.raw");
}

fn a_raw_file_of_the_wrong_size_has_the_wrong_shape() {
    let (_folder, mut runner) = scripted(r#"cat "$2" "$2" > "$3""#, "");
    assert_eq!(output(&run(&mut runner, "Identity")).shape(), [12]);
}

fn placement_version_and_cosine_come_from_the_log() {
    let more = r#"version = ['echo', 'Acme SDK v1.2 (build 7)']
        [report]
        version = 'v(\S+)'
        cosine = 'cosine (\S+)'
        placement = ['(?<node>\w+) on (?<target>\w+)']
        on_device = ['NPU']"#;
    let script = r#"for at in $1; do echo "n on $at"; done; echo cosine 0.5; cp "$2" "$3""#;
    let (_folder, mut runner) = scripted(script, more);
    assert_eq!(runner.info().version.as_deref(), Some("1.2"));
    let placements = ["NPU", "NPU CPU", "CPU", ""].map(|case| run(&mut runner, case).placement);
    assert_eq!(
        placements,
        [Placement::Device, Placement::Mixed, Placement::Cpu, Placement::Unknown]
    );
    assert_eq!(run(&mut runner, "NPU").vendor_cosine, Some(0.5));
}

fn a_missing_program_or_device_is_unavailable_from_the_start() {
    let swap = "convert = ['echo', 'no GPU, using the CPU']\n[patterns]\nunavailable = ['no GPU']";
    for (more, words) in [
        ("convert = ['opgauge-absent-tool']", "cannot find the program opgauge-absent-tool"),
        ("version = ['sh', '-c', 'echo no licence; exit 1']", "no licence"),
        ("[remote]\nshell = ['sh', '-c', 'echo no route; exit 255']", "no route"),
        (swap, "no GPU, using the CPU"),
    ] {
        let (_folder, spec) = describe(&format!("{COPY}{more}"), "");
        let message = Backend::resolve(&spec).unwrap().start().unwrap_err().message;
        assert!(message.contains(words), "{message}");
    }
}

fn a_device_lost_later_is_unavailable_despite_right_answers() {
    let (_folder, mut runner) =
        scripted(r#"echo $1; cp "$2" "$3""#, "[patterns]\nunavailable = ['lost']");
    assert_eq!(run(&mut runner, "lost").failure.unwrap().kind, Unavailable);
}

/// `sh -c` takes its command as ssh and adb do, and `cp` pushes and pulls.
fn remote(script: &str) -> (TempDir, Runner) {
    let description = r#"
        options.text = {}
        remote = { shell = ['sh', '-c'], dir = "{here}/de'vice" }
        [commands]
        push = ['cp', '{inputs}', '{here}/tool.sh', '{remote_dir}']
        run = { remote = ['sh', 'tool.sh', '{case}', '{inputs}', '{outputs}', '{text}'] }
        pull = ['cp', '{remote_dir}/{outputs}', '.']"#;
    let (folder, spec) = describe(description, script);
    (folder, start(&format!("{spec}:text=$HOME `id` \"*\"")))
}

fn device_is_clean(folder: &TempDir) -> bool {
    fs::read_dir(folder.path().join("de'vice")).unwrap().next().is_none()
}

fn no_shell_reads_a_users_text_even_on_a_device() {
    let (folder, mut runner) = remote(r#"printf '%s|' "$1" "$4"; cp "$2" "$3""#);
    let outcome = run(&mut runner, "it's; $(echo no) {dir}\n");
    assert_eq!(outcome.log, "it's; $(echo no) {dir}\n|$HOME `id` \"*\"|");
    assert_eq!(output(&outcome), &input());
    assert!(device_is_clean(&folder));
}

fn a_timeout_stops_the_program_on_the_device() {
    let (_folder, mut runner) = remote("echo pid $$; exec sleep 600");
    let mut timeouts = (0..).map(|doublings| Duration::from_millis(250 << doublings));
    let outcome = timeouts.find_map(|timeout| {
        Some(run_on(&mut runner, "hang", &input(), timeout)).filter(|it| it.log.contains("pid"))
    });
    let outcome = outcome.unwrap();
    assert_fails(&outcome, Timeout, Stage::Run, "no answer within");
    assert_gone(&announced(&outcome.log));
}

fn a_format_1_description_still_opens() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/supervision/format-1.toml");
    let backend = Backend::resolve(&format!("{path}:host=board,precision=int8")).unwrap();
    assert_eq!(backend.id(), "acme:host=board,precision=int8");
    assert_eq!(backend.profile(), "quantized");
    assert!(backend.simulated(None) && backend.wants_calibration());
}

fn files_are_read_in_any_format_and_missing_ones_are_skipped() {
    let root = folder();
    let path = |case: &str, name: &str| root.path().join(case).join("test_data_set_0").join(name);
    let exported = Tensor::scalar(DType::F32, 7.0);
    for case in ["a/npy", "a/raw"] {
        folder::write_tensor(&path(case, "output_0.pb"), "y", &exported).unwrap();
    }
    folder::write_tensor(&path("a/pb", "output_0.pb"), "y", &input()).unwrap();
    folder::write_tensor(&path("a/pb", "input_0.pb"), "x", &input()).unwrap();
    folder::write_tensor(&path("a/other", "output_0.pb"), "y", &input()).unwrap();
    folder::write_tensor(&path("a/other", "input_0.pb"), "x", &exported).unwrap();
    file::write(&path("a/npy", "output_0.npy"), npy::encode(&input()).unwrap()).unwrap();
    file::write(&path("a/raw", "output_0.raw"), input().bytes()).unwrap();
    file::write(&path("a/torn", "output_0.npy"), b"\x93NUM").unwrap();

    let mut runner = start(&format!("files:dir={}", root.path().display()));
    for case in ["a/pb", "a/npy", "a/raw"] {
        assert_eq!(output(&run(&mut runner, case)), &input());
    }
    assert_fails(&run(&mut runner, "a/other"), Error, Stage::Run, "not this run's input");
    assert_fails(&run(&mut runner, "a/absent"), Skipped, Stage::Run, "has no outputs");
    assert_fails(&run(&mut runner, "a/torn"), Error, Stage::Run, "output_0.npy");
}
