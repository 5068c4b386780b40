//! Runs that are sharded, killed, interrupted or short of disk all add up to one whole run.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::sandbox::Sandbox;

const RUN: &str = "run --cases cases --backend echo.toml --jobs 1";
/// Holds the backend at the case that the file `hold` names, having said so through a pipe.
const HOLD: &str = "[ \"$(cat hold)\" = $id ] && { echo held > pipe; sleep 600; }";

/// Nine cases, of which a third are wrong, and their results from one whole run in `whole`.
fn nine_cases(first: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.echo_backend(first);
    sandbox.write("hold", "");
    for n in 1..=9 {
        let x = f64::from(n) + if n % 3 == 0 { 0.25 } else { 0.0 };
        sandbox.test_folder(&n.to_string(), "Round", x, n.into());
    }
    sandbox.expect(0, &format!("{RUN} --out whole"));
    sandbox.echo_calls();
    sandbox
}

/// Starts or resumes a run in `out`, and returns once it is stuck at `case` with the rest journalled.
fn held_at(sandbox: &Sandbox, case: usize) -> Child {
    sandbox.write("hold", case.to_string());
    if !sandbox.path("pipe").exists() {
        assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    }
    let mut command = sandbox.command(&format!("{RUN} --out out --resume"));
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(std::fs::File::open(sandbox.path("pipe")).unwrap()).lines().next();
    while sandbox.read("out/journal.jsonl").matches("{\"result\":").count() < case - 1 {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    sandbox.write("hold", "");
    child
}

fn killed_at(sandbox: &Sandbox, case: usize) {
    let mut child = held_at(sandbox, case);
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.echo_calls();
}

#[test]
fn a_run_killed_again_and_again_resumes_to_the_whole() {
    let sandbox = nine_cases(HOLD);
    for case in [1, 4, 8] {
        killed_at(&sandbox, case);
    }
    // A kill can also land in the middle of a line.
    sandbox.write("out/journal.jsonl", sandbox.read("out/journal.jsonl") + "{\"result\":{\"ca");
    sandbox.expect(0, &format!("{RUN} --out out --resume"));
    assert_eq!(sandbox.echo_calls(), ["8", "9"]);
    assert_eq!(sandbox.results("out"), sandbox.results("whole"));
}

#[test]
fn ctrl_c_writes_the_finished_results_as_an_incomplete_run() {
    let sandbox = nine_cases(HOLD);
    let mut child = held_at(&sandbox, 5);
    assert!(sandbox.expect(2, &format!("{RUN} --out out")).stderr.contains("another run"));
    let signal = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(sandbox.json("out/results.json")["complete"], false);
    assert_eq!(sandbox.statuses("out"), ["1 pass", "2 pass", "3 wrong", "4 pass"]);
    sandbox.expect(0, &format!("{RUN} --out out --resume"));
    assert_eq!(sandbox.results("out"), sandbox.results("whole"));
}

#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let sandbox = nine_cases("");
    let limited = format!("ulimit -f 8; exec \"$0\" {RUN} --out out");
    let mut shell = Command::new("sh");
    shell.args(["-c", &limited, env!("CARGO_BIN_EXE_opgauge")]).current_dir(sandbox.path(""));
    let output = shell.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("--resume"), "{output:?}");
    sandbox.echo_calls();
    sandbox.expect(0, &format!("{RUN} --out out --resume"));
    assert!((1..9).contains(&sandbox.echo_calls().len()));
    assert_eq!(sandbox.results("out"), sandbox.results("whole"));
}

#[test]
fn a_device_that_goes_away_is_unavailable_and_the_run_can_be_completed_later() {
    let sandbox = nine_cases("[ \"$(cat hold)\" = $id ] && { echo device is gone; exit 1; }");
    sandbox.write("hold", "3");
    sandbox.expect(3, &format!("{RUN} --out out"));
    assert_eq!(sandbox.statuses("out"), ["1 pass", "2 pass"]);
    sandbox.write("hold", "");
    sandbox.expect(0, &format!("{RUN} --out out --resume"));
    assert_eq!(sandbox.results("out"), sandbox.results("whole"));
}

#[test]
fn the_journal_of_another_run_is_refused_and_left_alone() {
    let sandbox = nine_cases("");
    let journal = sandbox.read("whole/journal.jsonl");
    for (other, named) in [
        ("3", "globs"),
        ("--shard 1/2", "--shard"),
        ("--profile strict", "profile"),
        ("--backend reference", "--backend"),
        ("--expect stored", "--expect"),
    ] {
        let refusal = sandbox.expect(2, &format!("{RUN} --out whole --resume {other}")).stderr;
        assert!(refusal.contains(named), "{refusal}");
    }
    assert_eq!(sandbox.read("whole/journal.jsonl"), journal);
}

#[test]
fn a_case_edited_since_the_run_began_is_measured_again() {
    let sandbox = nine_cases(HOLD);
    killed_at(&sandbox, 8);
    sandbox.test_folder("2", "Round", 2.25, 2.0);
    sandbox.expect(0, &format!("{RUN} --out out --resume"));
    assert_eq!(sandbox.echo_calls(), ["2", "8", "9"]);
    assert_eq!(sandbox.statuses("out")[1], "2 wrong");
}

#[test]
fn a_finished_run_is_measured_afresh_and_never_replayed() {
    let sandbox = nine_cases("");
    let run = format!("{RUN} 1* --out out --resume --check");
    for change in ["nothing", "a new case", "no results.json"] {
        sandbox.echo_backend("");
        sandbox.expect(0, &run);
        match change {
            "a new case" => sandbox.test_folder("10", "Round", 1.0, 1.0),
            "no results.json" => std::fs::remove_file(sandbox.path("out/results.json")).unwrap(),
            _ => {}
        }
        sandbox.echo_backend("[ $id = 1 ] && exit 1");
        sandbox.expect(1, &run);
    }
}

#[test]
fn a_sweep_is_never_replayed_nor_replaced_while_unfinished() {
    let sandbox = Sandbox::new();
    let sweep = "sweep Round --range 1,3 --sample 99 --backend echo.toml --out out";
    sandbox.echo_backend("");
    sandbox.expect(0, sweep);
    sandbox.echo_backend("[ $id = probe ] || exit 1");
    sandbox.expect(0, &format!("{sweep} --resume"));
    let mut record = sandbox.json("out/sweep.json");
    assert_eq!(record["status"], "error");

    (record["inputs"], record["message"]) = (50.into(), serde_json::Value::Null);
    sandbox.write("out/sweep.json", record.to_string());
    assert!(sandbox.expect(2, sweep).stderr.contains("--resume"));
    sandbox.expect(0, &format!("{sweep} --replace"));
}

#[test]
fn an_unfinished_run_is_replaced_only_when_asked() {
    let sandbox = nine_cases(HOLD);
    killed_at(&sandbox, 4);
    let journal = sandbox.read("out/journal.jsonl");
    assert!(sandbox.expect(2, &format!("{RUN} --out out")).stderr.contains("--resume"));
    assert_eq!(sandbox.read("out/journal.jsonl"), journal);
    sandbox.expect(0, &format!("{RUN} 1 --out out --replace"));
    assert_eq!(sandbox.statuses("out"), ["1 pass"]);
}

#[test]
fn a_mistyped_backend_or_a_failed_start_leaves_earlier_results_in_place() {
    let sandbox = nine_cases("");
    let files = || {
        ["results.json", "journal.jsonl", "report.html"]
            .map(|f| sandbox.read(&format!("whole/{f}")))
    };
    let before = files();
    sandbox.echo_backend("echo device is gone; exit 1");
    for (status, backends) in [
        (2, "ecko.toml"),
        (3, "ort@1.32.O"),
        (3, "files:dir=typo"),
        (3, "echo.toml"),
        (3, "echo.toml --resume"),
        (3, "echo.toml --backend reference"),
    ] {
        sandbox.expect(status, &format!("run --cases cases --out whole --backend {backends}"));
        assert!(files() == before, "{backends}");
    }
    sandbox.expect(3, &format!("{RUN} --backend reference --out whole --replace"));
    assert_eq!(sandbox.results("whole")[0]["backend"], "reference");
}

#[test]
fn shards_of_a_folder_that_changed_between_them_are_not_a_whole_run() {
    let sandbox = nine_cases("");
    sandbox.expect(0, &format!("{RUN} --shard 1/2 --out s1"));
    (10..20).for_each(|n| sandbox.test_folder(&n.to_string(), "Round", 1.0, 1.0));
    sandbox.expect(0, &format!("{RUN} --shard 2/2 --out s2"));
    assert!(sandbox.expect(2, "report s1 s2 --out merged").stderr.contains("list of cases"));
    assert!(!sandbox.json("merged/results.json")["shards"].is_null());
}

#[test]
fn three_merged_shards_equal_the_whole_and_two_are_known_to_be_short() {
    let sandbox = nine_cases("");
    for k in 1..=3 {
        sandbox.expect(0, &format!("{RUN} --shard {k}/3 --out s{k}"));
        assert_eq!(sandbox.results(&format!("s{k}")).len(), 3);
    }
    sandbox.expect(0, "report s3 s1 s2 --out merged");
    assert_eq!(sandbox.results("merged"), sandbox.results("whole"));
    let short = sandbox.command("report s1 s3 --out short").output().unwrap();
    let said = String::from_utf8([short.stdout, short.stderr].concat()).unwrap();
    assert!(said.contains("shard 2/3 is missing"), "{said}");
}

#[test]
fn a_shard_with_no_cases_is_not_an_error() {
    let sandbox = nine_cases("");
    let count = |k| {
        sandbox.expect(0, &format!("{RUN} 1 --shard {k}/2 --out s"));
        sandbox.results("s").len()
    };
    assert_eq!(count(1) + count(2), 1);
}

#[test]
fn on_a_signal_shrink_writes_what_it_has_and_leaves_no_scratch_folder() {
    // A case is being shrunk by then. A model is still being examined, so there is nothing to write.
    let (case, model) = ("Round/11/f32/ordinary", "cases/wrong");
    for (subject, signal, status) in [(case, "INT", 130), (case, "TERM", 143), (model, "INT", 130)]
    {
        let sandbox = Sandbox::new();
        // At its second model, the backend says so and waits for a word from us.
        sandbox.echo_backend(
            "[ $id != probe ] && [ $(wc -l < calls) = 2 ] && { echo held > pipe; read go < pipe; }",
        );
        sandbox.test_folder("wrong", "Round", 1.25, 1.0);
        sandbox.write("scratch/mine", "");
        assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
        let mut command =
            sandbox.command(&format!("shrink {subject} --backend echo.toml --out small"));
        command.env("TMPDIR", sandbox.path("scratch")).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let scratch = || std::fs::read_dir(sandbox.path("scratch")).unwrap().count();
        assert_eq!(sandbox.read("pipe"), "held\n");
        assert!(scratch() > 1);

        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        sandbox.write("pipe", "go\n");
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert_eq!(scratch(), 1);
        assert_eq!(sandbox.path("small/model.onnx").exists(), subject == case);
        if subject == case {
            sandbox.expect(1, "run --cases small --backend echo.toml --check");
        }
    }
}
