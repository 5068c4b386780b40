//! `opgauge report`: merges shards, and sets runs side by side as a history.

use std::path::PathBuf;

use miette::{IntoDiagnostic, bail};
use opgauge_engine::{OutDir, add_controls, cases_of, diagnose};
use opgauge_results::explore::Exploration;
use opgauge_results::{Gap, JOURNAL_FILE, Run, history, merge_shards};

use super::diff::exit_for;
use super::explore;
use crate::console;
use crate::exit::{Ending, Exit};
use crate::gate::GateArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Folders that `run`, `explore` or `report` wrote, or their results.json files.
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Where to write results.json and report.html.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    gate: GateArgs,
}

pub fn execute(args: Args) -> Ending {
    if let Some(explored) = args.runs.iter().find(|path| Exploration::is_at(path)) {
        let is_run = |path: &&PathBuf| !Exploration::is_at(path) && Run::read(path).is_ok();
        if let Some(run) = args.runs.iter().find(is_run) {
            let (explored, run) = (explored.display(), run.display());
            bail!(
                help = "report on each kind apart",
                "{explored} holds an exploration, and {run} a run"
            );
        }
        return explore::merge(&args.runs, &args.out, &args.gate.on_findings()?);
    }
    let gate = args.gate.prepare()?;
    OutDir::claim(&args.out)?.refuse_exploration()?;
    let parts: Result<Vec<Run>, _> = args.runs.iter().map(|path| Run::read(path)).collect();
    let parts = parts.into_diagnostic()?;
    if args.out.join(JOURNAL_FILE).exists() && parts != Vec::from_iter(Run::read(&args.out).ok()) {
        bail!(help = "choose another --out", "{} holds a run of its own", args.out.display());
    }

    let shards_given = parts.iter().filter(|part| part.shards.is_some()).count();
    let mut runs = merge_shards(parts);
    for run in &mut runs {
        // A history has been diagnosed, run by run.
        let is_history = run.backends.iter().any(|backend| backend.origin.is_some());
        if shards_given > 1 && !is_history {
            // Each shard could put its leads only to its own passing cases.
            if let Some(cases) = cases_of(run) {
                add_controls(run, &cases);
            }
            diagnose(run);
        } else if !is_history && run.results.iter().all(|result| result.finding.is_none()) {
            // It is from before findings were stored, and its hints were partly guesses.
            let traits: Vec<_> = run.backends.iter().map(|it| it.traits.clone()).collect();
            diagnose(run);
            run.backends.iter_mut().zip(traits).for_each(|(it, traits)| it.traits = traits);
        }
    }
    if runs.iter().filter(|run| run.shards.is_some()).count() > 1 {
        console::note(
            "Some shards were not merged: they repeat a number, or differ in their selection, \
             list of cases, settings, backends or version of opgauge.",
        );
    }
    let run = history(runs);
    let repeats =
        |b: &opgauge_results::BackendRecord| b.origin.as_ref().is_some_and(|o| o.id != b.id);
    if gate.is_active() && run.backends.iter().any(repeats) {
        bail!(help = "give only the latest", "a gate cannot judge several runs of one backend");
    }

    run.write(&args.out).into_diagnostic()?;
    let report = opgauge_reports::write(&run, &args.out).into_diagnostic()?;
    console::print(opgauge_reports::terminal::summary(&run))?;
    console::print(format!("Report: {}", report.display()))?;
    let gated = gate.apply(&run, &args.out)?;
    // The run itself has already failed for its unavailable backend; only a gate minds it again.
    let counts = |gap: &&Gap| gate.is_active() || !matches!(gap, Gap::Unavailable { .. });
    Ok(run.gaps().iter().filter(counts).map(exit_for).fold(gated, Exit::max))
}
