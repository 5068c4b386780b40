//! An embedded engine that does whatever harm the case's id names, and what that costs.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use opgauge_onnx::{DType, Tensor};
use opgauge_runners::FailureKind::{Crash, Error, Timeout, Unsupported};
use opgauge_runners::{
    Backend, Context, Engine, Fault, Info, Inputs, Job, Load, Model, Placement, Runner, Stage,
};

use crate::fixtures::*;

pub const NAME: &str = "misbehaving";
/// The same engine, which says that it has a fresh fork after each crash.
pub const FORKING: &str = "forking";
const SUPERVISE: &str = "SUPERVISE_FOR_EVER";

#[derive(Default)]
pub struct Misbehaving {
    loads: usize,
    poisoned: bool,
}

struct Case(String);

impl Engine for Misbehaving {
    fn start(&mut self, _: &mut Context) -> Result<Info, Fault> {
        println!("a banner");
        let forks = env::var("OPGAUGE_SERVE").is_ok_and(|name| name == FORKING);
        Ok(Info { always_on_device: true, forks, ..Info::default() })
    }

    fn load(&mut self, load: Load, context: &mut Context) -> Result<Box<dyn Model>, Fault> {
        self.loads += 1;
        context.report.notes.push(format!("load {}", self.loads));
        if self.poisoned {
            return Err(Fault::error("poisoned"));
        }
        context.stage(Stage::Convert);
        match load.case.as_str() {
            "poison" => self.poisoned = true,
            "dynamic" => {
                context.report.notes.push(format!("{:?}", load.dynamic_axes));
                context.accept_dynamic_axes();
            }
            "refuse" => return Err(Fault::unsupported("no such operator")),
            "abort" => {
                eprintln!("last words");
                process::abort()
            }
            _ => {}
        }
        Ok(Box::new(Case(load.case)))
    }
}

impl Model for Case {
    fn run(&mut self, inputs: Inputs, _: &mut Context) -> Result<Vec<Tensor>, Fault> {
        for harm in self.0.split('+') {
            match harm {
                "print" => {
                    print!("{{\"type\":\"done\"}}\0\x1b[31m红 no newline");
                    assert_eq!(std::io::stdin().read(&mut [0]).unwrap(), 0);
                }
                "flood" => {
                    println!("first");
                    (0..500).for_each(|_| println!("{}", "x".repeat(1 << 16)));
                    println!("last");
                }
                "babble" => loop {
                    println!("{}", "x".repeat(1 << 16));
                },
                "hang" => thread::sleep(AMPLE),
                "fork" => fork(),
                "exit" => process::exit(0),
                "panic" => panic!("index out of bounds"),
                "fail" => return Err(Fault::error("a kernel failed")),
                "reshape" => return Ok(vec![inputs[0].1.reshape(vec![6]).unwrap()]),
                _ => {}
            }
        }
        Ok(inputs.into_iter().map(|(_, tensor)| tensor).collect())
    }
}

/// Leaves one child in the runner's process group and, where that can be traced, one outside it.
#[allow(clippy::zombie_processes, reason = "they are the supervisor's to kill")]
fn fork() {
    let mut sleep = Command::new("sleep");
    println!("pid {}\npid {}", process::id(), sleep.arg("600").spawn().unwrap().id());
    if cfg!(target_os = "linux") {
        println!("pid {}", sleep.process_group(0).spawn().unwrap().id());
    }
    println!("scratch {}", env::var("OPGAUGE_SCRATCH").unwrap());
}

fn scratch(log: &str) -> &Path {
    Path::new(log.lines().find_map(|line| line.strip_prefix("scratch ")).unwrap())
}

fn used_runner() -> Runner {
    let mut runner = Backend::embedded(NAME).start().unwrap();
    assert_still_serves(&mut runner);
    runner
}

/// Plays an opgauge that is about to be killed in the middle of a case.
pub fn supervise_for_ever_if_asked() {
    if env::var_os(SUPERVISE).is_some() {
        let mut runner = used_runner();
        println!("{}ready", run(&mut runner, "fork").log);
        run(&mut runner, "hang");
        process::exit(1);
    }
}

crate::trials![
    printing_reaches_only_its_own_cases_log,
    a_flooded_log_keeps_its_start_and_end,
    a_hang_costs_one_case_and_leaves_no_process,
    endless_printing_is_still_a_timeout,
    each_kind_of_death_is_a_crash_with_its_stage,
    a_runner_that_forks_is_restarted_only_if_it_dies_itself,
    forks_and_files_go_with_the_runner,
    nothing_outlives_a_killed_supervisor,
    a_failure_left_by_an_earlier_case_is_not_blamed_on_this_one,
    an_error_is_confirmed_but_a_refusal_keeps_the_process,
    a_wrong_shape_reaches_the_judge_as_it_is,
    a_model_is_loaded_once_for_each_shape_of_input,
    one_load_serves_the_shapes_that_the_model_and_the_engine_allow,
    a_kept_model_serves_later_jobs,
    large_and_empty_tensors_cross_intact,
];

fn printing_reaches_only_its_own_cases_log() {
    let mut runner = Backend::embedded(NAME).start().unwrap();
    let outcome = run(&mut runner, "print");
    assert_eq!((output(&outcome), outcome.placement), (&input(), Placement::Device));
    assert_eq!(outcome.log, "{\"type\":\"done\"}红 no newline");
    assert_eq!(run(&mut runner, "quiet").log, "");
}

fn a_flooded_log_keeps_its_start_and_end() {
    let outcome = run(&mut used_runner(), "flood");
    assert_eq!(output(&outcome), &input());
    assert!(outcome.log.len() < 5 << 20 && outcome.log.contains("bytes left out"));
    assert!(outcome.log.starts_with("first\n") && outcome.log.ends_with("last\n"));
}

fn a_hang_costs_one_case_and_leaves_no_process() {
    let mut runner = used_runner();
    let pids = announced(&run(&mut runner, "fork").log);
    let outcome = run_on(&mut runner, "hang", &input(), Duration::from_millis(300));
    assert_eq!(outcome.failure.unwrap().kind, Timeout);
    assert_gone(&pids);
    assert_still_serves(&mut runner);
}

fn endless_printing_is_still_a_timeout() {
    let outcome = run_on(&mut used_runner(), "babble", &input(), Duration::from_millis(300));
    assert_eq!(outcome.failure.unwrap().kind, Timeout);
}

fn each_kind_of_death_is_a_crash_with_its_stage() {
    let mut runner = used_runner();
    for (case, stage, words) in [
        ("abort", Stage::Convert, "SIGABRT (abort): last words"),
        ("exit", Stage::Run, "exited with status 0"),
        ("panic", Stage::Run, "panicked: index out of bounds"),
    ] {
        assert_fails(&run(&mut runner, case), Crash, stage, words);
        assert_still_serves(&mut runner);
    }
    assert_gone(&announced(&run(&mut runner, "fork+exit").log));
}

fn a_runner_that_forks_is_restarted_only_if_it_dies_itself() {
    let mut runner = Backend::embedded(FORKING).start().unwrap();
    assert_eq!(run(&mut runner, "quiet").notes, ["load 1"]);
    let crashed = run(&mut runner, "panic");
    assert_fails(&crashed, Crash, Stage::Run, "panicked");
    assert_eq!(crashed.notes, ["load 3"], "it is confirmed, by the same runner");
    assert_fails(&run(&mut runner, "exit"), Crash, Stage::Run, "exited with status 0");
    assert_eq!(run(&mut runner, "quiet").notes, ["load 1"]);
}

fn forks_and_files_go_with_the_runner() {
    let mut runner = used_runner();
    let outcome = run(&mut runner, "fork");
    assert_eq!(output(&outcome), &input());
    assert!(scratch(&outcome.log).exists());
    drop(runner);
    assert!(!scratch(&outcome.log).exists());
    assert_gone(&announced(&outcome.log));
}

fn nothing_outlives_a_killed_supervisor() {
    let mut command = Command::new(env::current_exe().unwrap());
    let mut supervisor = command.env(SUPERVISE, "1").stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(supervisor.stdout.take().unwrap()).lines().map(Result::unwrap);
    let log = lines.take_while(|line| line != "ready").collect::<Vec<_>>().join("\n");
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    assert_gone(&announced(&log));
    assert!(eventually(|| !scratch(&log).exists()));
}

fn a_failure_left_by_an_earlier_case_is_not_blamed_on_this_one() {
    let mut runner = used_runner();
    run(&mut runner, "poison");
    let outcome = run(&mut runner, "innocent");
    assert_eq!(output(&outcome), &input());
    assert_eq!(outcome.unconfirmed.unwrap().message, "poisoned");
}

fn an_error_is_confirmed_but_a_refusal_keeps_the_process() {
    let mut runner = used_runner();
    let refused = run(&mut runner, "refuse");
    assert_fails(&refused, Unsupported, Stage::Convert, "no such operator");
    assert_eq!((refused.notes, refused.placement), (vec!["load 2".into()], Placement::Unknown));
    let failed = run(&mut runner, "fail");
    assert_fails(&failed, Error, Stage::Run, "a kernel failed");
    assert_eq!((failed.notes, failed.unconfirmed), (vec!["load 1".into()], None));
}

fn a_wrong_shape_reaches_the_judge_as_it_is() {
    assert_eq!(output(&run(&mut used_runner(), "reshape")).shape(), [6]);
}

fn a_model_is_loaded_once_for_each_shape_of_input() {
    let tensors = [input(), input(), input().reshape(vec![3, 2]).unwrap()];
    let (model, sets) = (model("Identity", &input()), tensors.each_ref().map(feed));
    let outcome = used_runner().run(&Job::new("sets", &model, &sets, AMPLE));
    assert_eq!(outcome.answers, tensors.map(|tensor| Some(vec![tensor])));
    assert_eq!(outcome.notes, ["load 2", "load 3"]);
}

fn one_load_serves_the_shapes_that_the_model_and_the_engine_allow() {
    let zeros = |shape: &[usize]| {
        let count = shape.iter().product();
        Tensor::from_values(DType::F32, shape.to_vec(), vec![0.0; count]).unwrap()
    };
    let mut model = model("Identity", &zeros(&[1, 1, 2]));
    let declared = model.graph.input[0].r#type.as_mut().unwrap().tensor_type.as_mut().unwrap();
    declared.shape.as_mut().unwrap().dim[..2].iter_mut().for_each(|dim| dim.dim_value = None);
    let notes = |case, shapes: &[[usize; 3]]| {
        let sets: Vec<_> = shapes.iter().map(|shape| feed(&zeros(shape))).collect();
        used_runner().run(&Job::new(case, &model, &sets, AMPLE)).notes
    };
    let growing = [[1, 3, 2], [1, 5, 2], [1, 0, 2]];
    assert_eq!(notes("dynamic", &growing), ["load 2", "[[1]]"]);
    assert_eq!(notes("fixed", &growing), ["load 2", "load 3", "load 4"]);
    assert_eq!(notes("dynamic", &[[1, 3, 2], [1, 3, 4]]), ["load 2", "[[]]", "load 3"]);

    let (sets, fixed_models) = (&vec![feed(&zeros(&[1, 1, 2])); 2], &vec![model.clone(); 2]);
    let job = Job { fixed_models, ..Job::new("fixed", &model, sets, AMPLE) };
    assert_eq!(used_runner().run(&job).notes, ["load 2", "load 3"]);
}

fn a_kept_model_serves_later_jobs() {
    let (mut runner, model, sets) = (used_runner(), model("Identity", &input()), [feed(&input())]);
    let job = Job { keep_loaded: true, ..Job::new("kept", &model, &sets, AMPLE) };
    let jobs = [job, job, Job { case: "other", ..job }, Job { keep_loaded: false, ..job }];
    let loads = jobs.map(|job| runner.run(&job).notes.concat());
    assert_eq!(loads, ["load 2", "load 2", "load 3", "load 4"]);
}

fn large_and_empty_tensors_cross_intact() {
    let mut runner = used_runner();
    for count in [0, 1 << 20] {
        let tensor = Tensor::from_bits(DType::U32, vec![count], 0..count as u64).unwrap();
        assert!(output(&run_on(&mut runner, "Identity", &tensor, AMPLE)) == &tensor);
    }
}
