//! `opgauge run`: measures a selection on some backends, writes the reports and applies the gates.

use std::path::PathBuf;
use std::thread;

use miette::{IntoDiagnostic, bail};
use opgauge_engine::{Expect, Finished, OutDir, Plan, Reruns, Session, Settings};
use opgauge_results::Run;

use crate::console;
use crate::earlier::EarlierArgs;
use crate::exit::{Ending, Exit};
use crate::gate::{Gate, GateArgs};
use crate::interrupt::Interrupt;
use crate::judging::{JobsArgs, JudgingArgs};
use crate::select::SelectArgs;

#[derive(clap::Args)]
pub struct Args {
    /// NAME[@VERSION][:key=value,...], or a backend's TOML file. Repeat it for several.
    #[arg(long = "backend", value_name = "SPEC", default_value = "tract")]
    backends: Vec<String>,
    #[command(flatten)]
    judging: JudgingArgs,
    /// What the outputs of ONNX test folders are compared with [default: reference].
    #[arg(long, value_name = "SOURCE")]
    expect: Option<Source>,
    /// Where to write results.json and report.html.
    #[arg(long, value_name = "DIR", default_value = "opgauge-out")]
    out: PathBuf,
    #[command(flatten)]
    jobs: JobsArgs,
    #[command(flatten)]
    earlier: EarlierArgs,
    /// Measure each failure up to N more times to see if it is flaky [default: 2 under a gate, else 0].
    #[arg(long, value_name = "N")]
    reruns: Option<u32>,
    /// Do not diagnose failures by experiment. It is quicker, and findings then say less.
    #[arg(long)]
    no_experiments: bool,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    select: SelectArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    Reference,
    Stored,
}

pub fn execute(args: Args) -> Ending {
    let header = args.header();
    if args.expect == Some(Source::Stored) && header.selection.cases.is_empty() {
        bail!(
            help = "give ONNX test folders with --cases",
            "built-in cases have no stored outputs"
        );
    }
    let gate = args.gate.prepare()?;
    let targets = args.backends.iter().map(|spec| args.judging.target(spec));
    let targets = targets.collect::<Result<Vec<_>, _>>()?;
    let out = OutDir::claim(&args.out)?;
    // The backends start while the cases are listed. The session reports one that does not.
    let (cases, shards) = thread::scope(|scope| {
        targets.iter().for_each(|target| drop(scope.spawn(|| target.start())));
        args.select.cases_and_shard()
    })?;
    let plan = Plan { targets, cases, jobs: args.jobs.count() };
    let bar = console::progress(plan.cases.len() as u64).with_message("starting");
    bar.tick();
    let session = Session::open(plan, Run { shards, ..header }, out, args.earlier.choice())?;

    let settings = args.settings(&gate, session.run());
    let interrupt = Interrupt::watch()?;
    let Finished { run, malformed } =
        session.finish(settings, interrupt.requested(), |progress| {
            bar.set_message(format!("{} failed", progress.failures));
            bar.set_position(progress.done as u64);
        })?;
    bar.finish_and_clear();

    let ((written, summary), report) = rayon::join(
        || (run.write(&args.out), opgauge_reports::terminal::summary(&run)),
        || opgauge_reports::write(&run, &args.out),
    );
    written.into_diagnostic()?;
    let report = report.into_diagnostic()?;
    console::print(summary)?;
    console::print(format!("Report: {}", report.display()))?;
    malformed.iter().for_each(|error| console::error(error));
    if run.was_stopped() {
        console::note("Interrupted. Repeat the command with --resume to complete the run.");
        return Ok(interrupt.exit());
    }

    let mut exit = gate.apply(&run, &args.out)?;
    if run.backends.iter().any(|backend| !backend.is_available()) {
        exit = exit.max(Exit::Unavailable);
    }
    Ok(if malformed.is_empty() { exit } else { Exit::BadInput })
}

impl Args {
    /// What is known of the run before any backend starts.
    fn header(&self) -> Run {
        Run {
            settings: opgauge_results::Settings {
                profile: self.judging.profile.clone(),
                expect: (self.expect == Some(Source::Stored)).then(|| "stored".to_owned()),
                timeout: self.judging.timeout.map(|timeout| timeout.as_secs_f64()),
            },
            ..opgauge_engine::start_run(&self.select.selection())
        }
    }

    fn settings(&self, gate: &Gate, run: &Run) -> Settings {
        let reruns = match gate.is_active() {
            true => Reruns::under(gate.rule(), run, self.reruns.unwrap_or(Reruns::UNDER_A_GATE)),
            false => Reruns::of_failures(self.reruns.unwrap_or(0)),
        };
        let expect = match self.expect {
            Some(Source::Stored) => Expect::Stored,
            Some(Source::Reference) | None => Expect::Reference,
        };
        Settings {
            expect,
            timeout: self.judging.timeout(),
            reruns: Some(reruns),
            experiments: !self.no_experiments,
            ..Settings::default()
        }
    }
}
