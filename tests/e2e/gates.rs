//! What was not measured, not judged or not understood is never green.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use opgauge_onnx::{DType, Tensor, folder};

use crate::sandbox::Sandbox;

const RUN: &str = "run --cases cases --backend echo.toml --out out";
const FILES: &str = "run --cases cases --backend files:dir=board --out out";

/// Two cases, `a` and `b`, which the echo backend gets right.
fn two_cases() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.echo_backend("");
    ["a", "b"].iter().for_each(|id| sandbox.test_folder(id, "Round", 2.0, 2.0));
    sandbox
}

/// Brings an output back from the board, as `file`.
fn answer(sandbox: &Sandbox, id: &str, file: &str, y: f64) {
    let path = sandbox.path(format!("board/{id}/test_data_set_0/{file}"));
    folder::write_tensor(&path, "y", &Tensor::vector(DType::F32, [1.0, y])).unwrap();
}

#[test]
fn a_case_that_is_no_longer_measured_fails_a_baseline_a_diff_and_fail_on() {
    let sandbox = two_cases();
    ["a", "b"].iter().for_each(|id| answer(&sandbox, id, "output_0.pb", 2.0));
    sandbox.expect(0, &format!("{FILES} --baseline known.toml --bless"));
    fs::rename(sandbox.path("out"), sandbox.path("old")).unwrap();

    fs::remove_dir_all(sandbox.path("board/b")).unwrap();
    assert!(sandbox.expect(0, &format!("{FILES} --check")).stdout.contains("not judged: 1"));
    sandbox.expect(1, &format!("{FILES} --fail-on skipped,inconclusive"));
    sandbox.expect(1, &format!("{FILES} --baseline known.toml"));
    assert!(sandbox.expect(1, "diff old out").stdout.contains("pass -> skipped"));

    sandbox.expect(0, &format!("{FILES} --baseline known.toml --bless"));
    sandbox.expect(0, &format!("{FILES} --baseline known.toml"));
    sandbox.expect(1, &format!("{FILES} --baseline known.toml --fail-on skipped"));
}

#[test]
fn a_selection_in_which_nothing_was_judged_is_red_and_cannot_be_blessed() {
    let sandbox = two_cases();
    sandbox.write("board/empty", "");
    sandbox.write("known.toml", "format = 1");
    for gate in ["--check", "--baseline known.toml", "--baseline known.toml --bless"] {
        let said = sandbox.expect(1, &format!("{FILES} --backend echo.toml {gate}")).stdout;
        assert!(said.contains("no answer was judged on files"), "{said}");
        assert!(sandbox.read("out/junit.xml").contains("<error"));
    }
    assert_eq!(sandbox.read("known.toml"), "format = 1");
    sandbox.expect(1, "report out --out again --check");
    sandbox.expect(2, "diff out out");
}

#[test]
fn a_malformed_folder_costs_only_itself_and_is_never_a_complete_or_green_run() {
    for damaged in ["test_data_set_0/input_0.pb", "model.onnx", ""] {
        let sandbox = two_cases();
        sandbox.expect(0, &RUN.replace("--out out", "--out old"));
        if damaged.is_empty() {
            fs::remove_dir_all(sandbox.path("cases/b")).unwrap();
            symlink("unmounted", sandbox.path("cases/b")).unwrap();
        } else {
            sandbox.write(&format!("cases/b/{damaged}"), "\x0a\x7f");
        }
        let said = sandbox.expect(2, &format!("{RUN} --op Round --check"));
        assert!(said.stderr.contains("cases/b") && !said.stdout.contains("passed"), "{damaged}");
        assert_eq!(sandbox.statuses("out"), ["a pass"]);
        let run = sandbox.json("out/results.json");
        assert!(run["complete"] == false && run["malformed"][0]["case"] == "b", "{run}");
        for file in ["junit.xml", "report.html", "support-matrix.md"] {
            assert!(sandbox.read(&format!("out/{file}")).contains("b was not measured"), "{file}");
        }
        sandbox.expect(2, "report out --out again --check");
        assert!(sandbox.expect(2, "diff old out").stdout.contains("incomplete"));
        sandbox.expect(0, &format!("{RUN} a --check"));
    }
}

#[test]
fn our_own_exported_outputs_are_not_answers_wherever_they_are_copied() {
    let sandbox = two_cases();
    sandbox.expect(0, "export --cases cases --out board");
    fs::remove_file(sandbox.path("board/b/opgauge-case.json")).unwrap();
    sandbox.expect(1, &format!("{FILES} --check"));
    assert_eq!(sandbox.statuses("out"), ["a skipped", "b skipped"]);

    answer(&sandbox, "a", "output_0.pb", 2.0);
    answer(&sandbox, "b", "output_0.pb", 3.0);
    sandbox.expect(0, FILES);
    assert_eq!(sandbox.statuses("out"), ["a pass", "b wrong"]);

    // The first release did not mark its outputs.
    sandbox.write("board/a/opgauge-case.json", r#"{"format":1,"case":"a","digest":"0"}"#);
    sandbox.expect(1, &format!("{FILES} a --check"));
}

#[test]
fn the_outputs_that_exploring_keeps_are_not_answers_either() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, "explore --backend reference --op Abs --count 2 --keep-all --out kept");
    sandbox.expect(1, "run --cases kept/all --backend files:dir=kept/all --check --out out");
    let statuses = sandbox.statuses("out");
    assert!(
        statuses.len() == 2 && statuses.iter().all(|it| it.ends_with("skipped")),
        "{statuses:?}"
    );
}

#[test]
fn answers_to_other_inputs_are_not_judged() {
    let sandbox = two_cases();
    sandbox.expect(0, "export --cases cases --out board");
    ["a", "b"].iter().for_each(|id| answer(&sandbox, id, "output_0.pb", 2.0));
    sandbox.test_folder("b", "Round", 2.25, 2.0);
    assert!(sandbox.expect(1, &format!("{FILES} --check")).stdout.contains("not this run's input"));
    assert_eq!(sandbox.statuses("out"), ["a pass", "b error"]);
}

#[test]
fn an_id_that_looks_like_a_glob_selects_only_itself() {
    let sandbox = two_cases();
    sandbox.test_folder("*", "Round", 2.0, 2.0);
    assert_eq!(sandbox.expect(0, "list * --cases cases").stdout, "*\n");
}

#[test]
fn blessings_at_the_same_time_lose_no_entry() {
    let sandbox = two_cases();
    let ids: Vec<String> = (0..12).map(|n| format!("wrong{n}")).collect();
    ids.iter().for_each(|id| sandbox.test_folder(id, "Round", 2.25, 2.0));
    // A long file takes long enough to rewrite for the blessings to meet.
    let others: Vec<String> = (0..3000).map(|n| format!("other{n}")).collect();
    sandbox.write("known.toml", format!("[[known]]\nstatus = 'crash'\ncases = {others:?}"));
    let start = |id: &String| {
        let bless = format!("{RUN}-{id} {id} --reruns 0 --baseline known.toml --bless");
        sandbox.command(&bless).stdout(Stdio::null()).spawn().unwrap()
    };
    for mut child in ids.iter().map(start).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    sandbox.expect(0, &format!("{RUN} --baseline known.toml"));
}

#[test]
fn reports_hold_no_path_of_this_machine() {
    let sandbox = two_cases();
    answer(&sandbox, "a", "output_0.pb", 3.0);
    sandbox.write("elsewhere/empty", "");
    let mut command = sandbox.command("run --out ../out --cases");
    command.arg(sandbox.path("cases")).current_dir(sandbox.path("elsewhere"));
    command.arg(format!("--backend=files:dir={}", sandbox.path("board").display()));
    assert!(command.output().unwrap().status.success());
    assert!(sandbox.read("out/results.json").contains("测试"));
    for file in ["report.html", "support-matrix.md", "support-matrix.csv"] {
        let text = sandbox.read(&format!("out/{file}"));
        assert!(text.contains("…/board") && !text.contains("测试"), "{file}");
    }
    for format in ["--html", "--markdown"] {
        let text = sandbox.expect(0, &format!("diff out out {format}")).stdout;
        assert!(text.contains("./board") && !text.contains("测试"), "{format}");
    }
}

/// Runs each job at once, where Slurm would queue it. `.ci/slurm` uses the real one.
const SBATCH: &str = r#"#!/usr/bin/env bash
tasks=1 wait=
while [ "$1" != /dev/stdin ]; do
    case $1 in --array=*) tasks=${1##*-} ;; --wait) wait=1 ;; esac
    shift
done
job=$(cat)
for k in $(seq "$tasks"); do
    SLURM_ARRAY_TASK_ID=$k SLURM_CPUS_PER_TASK=1 bash -c "$job" "$@" >&2
    status=$?
done
[ -z "$wait" ] || exit "$status"
echo 1
"#;

#[test]
fn the_slurm_recipe_exits_as_one_run_would() {
    let sandbox = two_cases();
    sandbox.write("bin/sbatch", SBATCH);
    fs::set_permissions(sandbox.path("bin/sbatch"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(env!("CARGO_BIN_EXE_opgauge"), sandbox.path("bin/opgauge")).unwrap();
    let submit = |fault: &str, gate: &str| {
        sandbox.echo_backend(fault);
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/slurm/submit.sh");
        let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
        let arguments = format!("2 night --cases cases --backend echo.toml {gate}");
        let mut command = Command::new(script);
        command.args(arguments.split_whitespace()).current_dir(sandbox.path("")).env("PATH", path);
        command.output().unwrap().status.code().unwrap()
    };
    let (broken, dead) = ("[ $id = a ] && exit 1", "echo device is gone; exit 1");
    assert_eq!(submit("", "--check"), 0);
    assert_eq!(submit(dead, "--check"), 3);
    assert_eq!(submit(dead, ""), 3);
    assert_eq!(submit(broken, "--check"), 1);
    assert_eq!(submit(broken, "--baseline known.toml --bless"), 0);
    assert_eq!(submit(broken, "--baseline known.toml"), 0);
    assert_eq!(submit("", "--baseline=known.toml"), 1);
}
