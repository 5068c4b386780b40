//! The model and the checks that these tests share.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_runners::{Backend, FailureKind, Inputs, Job, Outcome, Runner, Stage};
use tempfile::TempDir;

/// Never reached, however busy the machine.
pub const AMPLE: Duration = Duration::from_secs(600);

/// A folder whose path has a space and Chinese characters.
pub fn folder() -> TempDir {
    tempfile::Builder::new().prefix("工具 chain").tempdir().unwrap()
}

pub fn start(spec: &str) -> Runner {
    Backend::resolve(spec).unwrap().start().unwrap()
}

/// The numbers 0 to 5, shaped 1×2×1×3.
pub fn input() -> Tensor {
    Tensor::from_values(DType::F32, vec![1, 2, 1, 3], (0..6).map(f64::from)).unwrap()
}

pub fn feed(tensor: &Tensor) -> Inputs {
    vec![("x".to_owned(), tensor.clone())]
}

/// One node whose output is declared to be like its input.
pub fn model(op: &str, like: &Tensor) -> ModelProto {
    let graph = GraphProto {
        node: vec![NodeProto { name: "/only/Op".into(), ..NodeProto::new(op, ["x"], ["out/y"]) }],
        input: vec![ValueInfoProto::new("x", like.dtype(), like.shape())],
        output: vec![ValueInfoProto::new("out/y", like.dtype(), like.shape())],
        ..GraphProto::default()
    };
    ModelProto::new(graph, 13)
}

/// Runs [`input`] through a case whose id is also its operator.
pub fn run(runner: &mut Runner, case: &str) -> Outcome {
    run_on(runner, case, &input(), AMPLE)
}

pub fn run_on(runner: &mut Runner, case: &str, input: &Tensor, timeout: Duration) -> Outcome {
    runner.run(&Job::new(case, &model(case, input), &[feed(input)], timeout))
}

#[track_caller]
pub fn output(outcome: &Outcome) -> &Tensor {
    match &outcome.failure {
        None => &outcome.answer(0).unwrap()[0],
        Some(failure) => panic!("{failure:?}\n{}", outcome.log),
    }
}

#[track_caller]
pub fn assert_fails(outcome: &Outcome, kind: FailureKind, stage: Stage, words: &str) {
    let failure = outcome.failure.as_ref().unwrap();
    assert_eq!((failure.kind, failure.stage), (kind, Some(stage)), "{failure:?}");
    assert!(failure.message.contains(words), "{failure:?}");
}

#[track_caller]
pub fn assert_still_serves(runner: &mut Runner) {
    assert_eq!(output(&run(runner, "Identity")), &input());
}

/// The processes that a stand-in announced in lines of the form `pid N`.
pub fn announced(log: &str) -> Vec<String> {
    let pids: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("pid ")).collect();
    assert!(!pids.is_empty(), "{log}");
    pids.into_iter().map(str::to_owned).collect()
}

/// A killed process takes a moment to go, and in a container nobody may ever reap it.
#[track_caller]
pub fn assert_gone(pids: &[String]) {
    let running = |pid: &String| match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) if Path::new("/proc/self").exists() => false,
        Err(_) => Command::new("kill").args(["-0", pid]).status().unwrap().success(),
    };
    assert!(eventually(|| !pids.iter().any(running)), "one of {pids:?} is still running");
}

pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    (0..3000).any(|_| {
        let held = holds();
        if !held {
            std::thread::sleep(Duration::from_millis(20));
        }
        held
    })
}
