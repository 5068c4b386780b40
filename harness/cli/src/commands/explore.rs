//! `opgauge explore`: makes up graphs, and reports the distinct failures among them.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, bail};
use opgauge_cases::{Opsets, Selection};
use opgauge_engine::{Settings, Target};
use opgauge_explore::{Backend, Contents, Extent, Folder, Generator, Plan, explore};
use opgauge_model::Bench;
use opgauge_onnx::{DType, file};
use opgauge_reports::explore::{gate_failures, html, summary};
use opgauge_reports::text::count;
use opgauge_results::Status;
use opgauge_results::findings::{Finding, Findings, Kind};

use super::model::report;
use crate::console;
use crate::exit::{BackendUnavailable, Ending, Exit};
use crate::interrupt::Interrupt;
use crate::judging::{JobsArgs, JudgingArgs, seconds};

const DEFAULT_TIME: Duration = Duration::from_secs(60);
/// Without `--timeout`, a graph gets this many times what the backend takes for one sum.
const PATIENCE: u32 = 100;
const LEAST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(mut_arg("timeout", |arg| {
    arg.help("The time allowed for each graph [default: 5 to 120, by the backend's speed]")
}))]
pub struct Args {
    /// NAME[@VERSION][:key=value,...], or a backend's TOML file. Repeat it for several.
    #[arg(long = "backend", value_name = "SPEC", default_value = "tract")]
    backends: Vec<String>,
    /// Each seed gives other graphs.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Try this many graphs. With the same seed they are the same graphs.
    #[arg(long, value_name = "N", conflicts_with = "time")]
    count: Option<NonZeroU64>,
    /// Explore and shrink for this long [default: 60].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// Also write every graph as a test folder, under DIR/all.
    #[arg(long)]
    keep_all: bool,
    #[command(flatten)]
    judging: JudgingArgs,
    #[command(flatten)]
    jobs: JobsArgs,
    /// Where to write findings.json, report.html and the findings' test folders.
    #[arg(long, value_name = "DIR", default_value = "opgauge-out/explore")]
    out: PathBuf,
    #[command(flatten)]
    gate: GateArgs,
    /// Only graphs that contain one of these operators.
    #[arg(long = "op", value_name = "A,B", value_delimiter = ',', help_heading = "Selection")]
    ops: Vec<String>,
    /// Only graphs whose first node takes one of these types.
    #[arg(
        long = "dtype",
        value_name = "f16,f32",
        value_delimiter = ',',
        help_heading = "Selection"
    )]
    dtypes: Vec<DType>,
    /// Only graphs at these opsets.
    #[arg(long = "opset", value_name = "11,13|all", help_heading = "Selection")]
    opsets: Option<Opsets>,
    /// Start from your own cases: TOML files, or small ONNX test folders.
    #[arg(long = "cases", value_name = "PATH", help_heading = "Selection")]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct GateArgs {
    /// Exit with 1 on any defect.
    #[arg(long, help_heading = "Gates")]
    pub check: bool,
    /// Exit with 1 on any defect that this findings.json does not list. Overrides --check.
    #[arg(long, value_name = "FILE", help_heading = "Gates")]
    pub baseline: Option<PathBuf>,
    /// Create the baseline, or add these findings to it.
    #[arg(long, requires = "baseline", help_heading = "Gates")]
    pub bless: bool,
}

pub fn execute(args: Args) -> Ending {
    let start = Instant::now();
    let gate = args.gate.prepare()?;
    let mut targets = Vec::<Target>::new();
    for spec in &args.backends {
        let target = args.judging.target(spec)?;
        if targets.iter().any(|known| known.backend().id() == target.backend().id()) {
            let id = target.backend().id().to_owned();
            return Err(opgauge_engine::Error::DuplicateBackend { id }.into());
        }
        targets.push(target);
    }
    let folder = Folder::claim(&args.out)?;
    // The backends start while the seeds are read.
    let generator = thread::scope(|scope| {
        targets.iter().for_each(|target| drop(scope.spawn(|| target.start())));
        Generator::new(&args.selection(), args.seed)
    })?;
    let backends = targets.into_iter().map(|target| args.backend(target));
    let backends = backends.collect::<Result<_, _>>()?;
    let all = folder.begin()?;
    let time = args.time.unwrap_or(DEFAULT_TIME);
    let plan = Plan {
        generator,
        backends,
        extent: args.count.map_or(Extent::Until(start + time), Extent::Graphs),
        jobs: args.jobs.count(),
        keep_all: args.keep_all.then_some(all),
    };

    let interrupt = Interrupt::watch()?;
    let bar = console::progress(args.count.map_or(time.as_secs(), NonZeroU64::get));
    let mut next_note = Duration::from_secs(60);
    let explored = explore(plan, interrupt.requested(), |progress| {
        let (graphs, elapsed) = (count(progress.graphs as usize, "graph"), start.elapsed());
        let message = format!("{graphs}, {}", count(progress.defects, "defect"));
        // A log gets a line now and then in place of the bar.
        if bar.is_hidden() && elapsed >= next_note {
            console::note(format!("After {} s: {message}", elapsed.as_secs()));
            next_note = elapsed + Duration::from_secs(60).max(elapsed / 10);
        }
        bar.set_position(if args.count.is_some() { progress.graphs } else { elapsed.as_secs() });
        bar.set_message(message);
    });
    bar.finish_and_clear();
    let contents = folder.write(explored?, opgauge_reports::shrink::bug_report)?;
    if interrupt.requested().load(std::sync::atomic::Ordering::SeqCst) {
        return show(&contents, &args.out).map(|()| interrupt.exit());
    }
    gate.conclude(&contents, &args.out)
}

/// `report`, when it is given the folders of explorations.
pub fn merge(sources: &[PathBuf], out: &Path, gate: &GateArgs) -> Ending {
    let gate = gate.prepare()?;
    gate.conclude(&Folder::claim(out)?.merge(sources)?, out)
}

impl Args {
    fn selection(&self) -> Selection {
        Selection {
            ops: self.ops.clone(),
            dtypes: self.dtypes.clone(),
            opsets: self.opsets.clone().unwrap_or_default(),
            paths: self.paths.clone(),
            ..Selection::default()
        }
    }

    fn backend(&self, target: Target) -> miette::Result<Backend> {
        let backend = target.backend().id().to_owned();
        target.start().map_err(|cause| BackendUnavailable { backend, cause })?;
        let target = self.judging.as_it_computes(target)?;
        let (bench, clock) =
            (Bench { target: &target, timeout: self.judging.timeout() }, Instant::now());
        bench.computes_in_half().map_err(report)?;
        let timeout = (clock.elapsed() * PATIENCE).clamp(LEAST_TIMEOUT, Settings::DEFAULT_TIMEOUT);
        let unoptimised = target.backend().unoptimised();
        let unoptimised = unoptimised.map(|backend| Target::new(backend, Some(target.profile())));
        let unoptimised = unoptimised.transpose().into_diagnostic()?;
        Ok(Backend { target, unoptimised, timeout: self.judging.timeout.unwrap_or(timeout) })
    }
}

enum Gate {
    Open,
    /// Fails on the defects that are not among these.
    Known(Findings),
    Bless(Findings, PathBuf),
}

impl GateArgs {
    /// Reads the baseline, so that a mistake in it shows before anything runs.
    fn prepare(&self) -> miette::Result<Gate> {
        let nothing = || Findings::new(Vec::new());
        let Some(path) = &self.baseline else {
            return Ok(if self.check { Gate::Known(nothing()) } else { Gate::Open });
        };
        if !self.bless && !path.exists() {
            bail!(help = "add --bless to create it", "there is no baseline at {}", path.display());
        }
        let known = if path.exists() { Findings::read(path).into_diagnostic()? } else { nothing() };
        Ok(if self.bless { Gate::Bless(known, path.clone()) } else { Gate::Known(known) })
    }
}

impl Gate {
    fn conclude(self, contents: &Contents, out: &Path) -> Ending {
        show(contents, out)?;
        let Contents { record, findings, .. } = contents;
        let is_new = |known: &Findings, it: &Finding| it.kind == Kind::Defect && !known.has(it);
        let mut exit = Exit::Finished;
        match self {
            Self::Open => {}
            Self::Bless(mut known, path) => {
                let new = findings.findings.iter().filter(|it| is_new(&known, it));
                let new: Vec<_> = new.cloned().collect();
                let added = count(new.len(), "finding");
                known.findings.extend(new);
                known.write_as(&path).into_diagnostic()?;
                console::print(format!("Added {added} to {}.", path.display()))?;
            }
            Self::Known(known) => {
                let new: Vec<_> =
                    findings.findings.iter().filter(|it| is_new(&known, it)).collect();
                let is_judged = |(status, count): (&Status, &u64)| {
                    *count > 0 && (*status == Status::Pass || status.is_failure())
                };
                let failure = match () {
                    _ if !new.is_empty() => Some(gate_failures(&new)),
                    _ if record.statuses.iter().any(is_judged) => None,
                    _ => Some("The gate failed: no graph was judged.".to_owned()),
                };
                exit = if failure.is_some() { Exit::GateFailed } else { exit };
                console::print(failure.as_deref().unwrap_or("The gate passed."))?;
            }
        }
        let is_whole = record.backends.iter().all(|backend| backend.is_available());
        Ok(if is_whole { exit } else { Exit::Unavailable })
    }
}

fn show(Contents { record, findings, examples }: &Contents, out: &Path) -> miette::Result<()> {
    let page = out.join("report.html");
    file::write(&page, html(record, &findings.findings, examples)).into_diagnostic()?;
    console::print(summary(record, &findings.findings))?;
    console::print(format!("Report: {}", page.display()))
}
