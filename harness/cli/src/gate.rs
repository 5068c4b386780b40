//! The arguments that turn results into a pass or a fail, shared by `run` and `report`.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use miette::{IntoDiagnostic, bail};
use opgauge_onnx::file;
use opgauge_results::{Baseline, Run, Status};

use crate::commands::ExploreGateArgs;
use crate::console;
use crate::exit::{Ending, Exit};

#[derive(clap::Args)]
pub struct GateArgs {
    /// Exit with 1 on any imprecise, wrong, error, crash or timeout, or if nothing was judged.
    #[arg(long, help_heading = "Gates")]
    check: bool,
    /// As --check, and fail on these statuses too, even where a baseline knows them.
    #[arg(long, value_name = "STATUS", value_delimiter = ',', value_parser = shortfall())]
    #[arg(help_heading = "Gates")]
    fail_on: Vec<Status>,
    /// As --check, but exit with 1 on any difference from this file of known deviations.
    #[arg(long, value_name = "FILE", help_heading = "Gates")]
    baseline: Option<PathBuf>,
    /// Create or update the baseline so that these results pass, keeping its reasons.
    #[arg(long, requires = "baseline", help_heading = "Gates")]
    bless: bool,
}

/// Reads any status but `pass`.
fn shortfall() -> impl TypedValueParser<Value = Status> {
    let shortfalls = || Status::ALL.into_iter().filter(|status| *status != Status::Pass);
    PossibleValuesParser::new(shortfalls().map(Status::name)).map(move |name| {
        shortfalls().find(|status| status.name() == name).expect("clap checked the name")
    })
}

/// What the user asked results to be held to.
pub struct Gate {
    rule: opgauge_results::Gate,
    action: Action,
}

enum Action {
    /// Only junit.xml shows the outcomes.
    Record,
    Enforce,
    Bless(PathBuf),
}

impl GateArgs {
    /// The same arguments, for the findings of explorations.
    pub fn on_findings(&self) -> miette::Result<ExploreGateArgs> {
        if !self.fail_on.is_empty() {
            bail!(help = "use --check or --baseline", "--fail-on is for runs, not explorations");
        }
        Ok(ExploreGateArgs {
            check: self.check,
            baseline: self.baseline.clone(),
            bless: self.bless,
        })
    }

    /// Reads the baseline, so that a mistake in it shows before anything runs.
    pub fn prepare(&self) -> miette::Result<Gate> {
        let mut rule = opgauge_results::Gate { baseline: None, fail_on: self.fail_on.clone() };
        let Some(path) = &self.baseline else {
            let checking = self.check || !self.fail_on.is_empty();
            let action = if checking { Action::Enforce } else { Action::Record };
            return Ok(Gate { rule, action });
        };
        if !self.bless && !path.exists() {
            bail!(help = "add --bless to create it", "there is no baseline at {}", path.display());
        }
        rule.baseline = Some(Baseline::read_or_start(path).into_diagnostic()?);
        let action = if self.bless { Action::Bless(path.clone()) } else { Action::Enforce };
        Ok(Gate { rule, action })
    }
}

impl Gate {
    pub fn is_active(&self) -> bool {
        !matches!(self.action, Action::Record)
    }

    pub fn rule(&self) -> &opgauge_results::Gate {
        &self.rule
    }

    /// Blesses or reports, and writes `out/junit.xml`. The run's gaps are for the caller to weigh.
    pub fn apply(&self, run: &Run, out: &Path) -> Ending {
        let mut rule = self.rule.clone();
        if let Action::Bless(path) = &self.action {
            // Blessing would replace all that the baseline knows of the backend with skips.
            if rule.unjudged(run).is_empty() {
                let blessed = opgauge_engine::bless(path, run).into_diagnostic()?;
                console::print(match blessed.unexplained() {
                    0 => format!("Blessed {}.", path.display()),
                    n => format!("Blessed {}. Entries without a reason: {n}.", path.display()),
                })?;
                rule.baseline = Some(blessed);
            } else {
                console::note(format!("{} was left as it was.", path.display()));
            }
        }
        file::write(&out.join("junit.xml"), opgauge_reports::junit(run, &rule))
            .into_diagnostic()?;
        if !self.is_active() {
            return Ok(Exit::Finished);
        }
        if let Some(failures) = opgauge_reports::gate_failures(run, &rule) {
            console::print(failures)?;
            return Ok(Exit::GateFailed);
        }
        if matches!(self.action, Action::Enforce) {
            console::print(passed(run, &rule))?;
        }
        Ok(Exit::Finished)
    }
}

/// What to say when no result fails the gate.
fn passed(run: &Run, rule: &opgauge_results::Gate) -> String {
    let verdict = match run.gaps().is_empty() {
        true => "The gate passed.",
        false => "The run is incomplete. The gate failed none of the results that are here.",
    };
    let unjudged = run.results.iter().filter(|result| result.status.steps_down().is_none());
    let advice = match &rule.baseline {
        None => "--fail-on skipped,inconclusive fails on them",
        Some(baseline) if baseline.lists_unjudged() => "the baseline lists them",
        Some(_) => "this baseline is in format 1, which cannot list them; --bless upgrades it",
    };
    match unjudged.count() {
        0 => verdict.to_owned(),
        n => format!("{verdict} Results that were not judged: {n} ({advice})."),
    }
}
