//! `opgauge diff`: what regressed, was fixed or drifted between two runs.

use std::path::PathBuf;

use miette::IntoDiagnostic;
use opgauge_reports::diff as render;
use opgauge_results::diff::{ChangeKind, Diff};
use opgauge_results::{Gap, Run};

use crate::console;
use crate::exit::{Ending, Exit};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's folder, or its results.json.
    old: PathBuf,
    /// The later run's.
    new: PathBuf,
    /// Print JSON.
    #[arg(long, group = "format")]
    json: bool,
    /// Print Markdown, for a pull request or a job's summary.
    #[arg(long, group = "format")]
    markdown: bool,
    /// Print a self-contained HTML page.
    #[arg(long, group = "format")]
    html: bool,
}

pub fn execute(args: Args) -> Ending {
    let old = Run::read(&args.old).into_diagnostic()?;
    let new = Run::read(&args.new).into_diagnostic()?;
    let diff = Diff::between(&old, &new);
    let to_send_on = |render: fn(&Diff) -> String| {
        let [old, new] = [&old, &new].map(opgauge_reports::without_private_paths);
        render(&Diff::between(&old, &new))
    };
    match args {
        Args { json: true, .. } => console::print_json(&render::json(&diff)),
        Args { markdown: true, .. } => console::print(to_send_on(render::markdown)),
        Args { html: true, .. } => console::print(to_send_on(render::html)),
        Args { .. } => console::print(render::terminal(&diff)),
    }?;
    let gaps = diff.gaps.iter().map(|(_, gap)| exit_for(gap));
    let regressed = (diff.count(ChangeKind::Regressed) > 0).then_some(Exit::GateFailed);
    Ok(regressed.or(gaps.max()).unwrap_or(Exit::Finished))
}

/// Results that are absent must not read as results that are fine.
pub fn exit_for(gap: &Gap) -> Exit {
    match gap {
        Gap::Unavailable { .. } => Exit::Unavailable,
        _ => Exit::BadInput,
    }
}
