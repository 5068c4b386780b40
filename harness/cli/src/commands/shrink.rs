//! `opgauge shrink`: a failing case or model, reduced to a reproducer for its vendor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::bail;
use opgauge_engine::Target;
use opgauge_model::{Bench, Lab, Subject, shrink};
use opgauge_onnx::folder::{self, MODEL_FILE};
use opgauge_reports::shrink::{bug_report, summary};

use super::model::{FeedArgs, Waiting, report};
use crate::exit::{Ending, Exit};
use crate::judging::{JudgingArgs, seconds};
use crate::select::OneCaseArgs;
use crate::{console, ticket};

#[derive(clap::Args)]
pub struct Args {
    /// A case's id, an ONNX file, or an ONNX test folder.
    #[arg(value_name = "CASE-OR-MODEL")]
    subject: String,
    /// NAME[@VERSION][:key=value,...], or a backend's TOML file.
    #[arg(long, value_name = "SPEC", default_value = "tract")]
    backend: String,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    case: OneCaseArgs,
    #[command(flatten)]
    judging: JudgingArgs,
    /// Stop searching after this long, and write the smallest model so far.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// The id of the case's finding. The bug report then opens with it, and with its diagnosis.
    #[arg(long, value_name = "ID")]
    finding: Option<String>,
    /// Write the reproducer even if the failure needs some of the model's own weights.
    #[arg(long)]
    keep_weights: bool,
    /// Where to write the reproducer.
    #[arg(long, value_name = "DIR", default_value = "opgauge-out")]
    out: PathBuf,
}

pub fn execute(mut args: Args) -> Ending {
    let waiting = Waiting::for_at_most(args.time)?;
    let target = args.judging.target(&args.backend)?;
    let subject = args.subject()?;
    let output_folder = shrink::claim(&args.out, &subject.path)?;
    let target = args.judging.as_it_computes(target)?;
    let bench = Bench { target: &target, timeout: args.judging.timeout() };
    let heading = args.ticket_heading(&target)?;
    let reproducer = waiting.watching(|watch| {
        let lab = Lab { bench, watch };
        let start = shrink::start(&subject, lab).map_err(report)?;
        start
            .check
            .iter()
            .try_for_each(|check| console::print(opgauge_reports::check::sentence(check)))?;
        shrink::shrink(&subject, start, lab, args.keep_weights).map_err(report)
    });
    if let (Err(error), exit @ Exit::Interrupted(_)) = (&reproducer, waiting.exit()) {
        console::error(error.as_ref());
        return Ok(exit);
    }
    let shrunk = reproducer?.write(&target, output_folder, |it| heading + &bug_report(it))?;
    console::print(summary(&shrunk))?;
    console::print(format!("Reproducer: {}", args.out.display()))?;
    Ok(waiting.exit())
}

impl Args {
    fn ticket_heading(&self, target: &Target) -> miette::Result<String> {
        let Some(id) = &self.finding else { return Ok(String::new()) };
        ticket::heading(id, &self.case.case(&self.subject)?, target, self.judging.timeout())
    }

    fn subject(&mut self) -> miette::Result<Subject> {
        let path = Path::new(&self.subject);
        let has_data = !(self.feed.inputs.is_empty() && self.feed.shape.is_empty());
        if !path.exists() && path.extension().is_none_or(|extension| extension != "onnx") {
            if has_data {
                bail!("--inputs and --shape are for a model, and there is no {}", path.display());
            }
            return Ok(Subject::of_case(&self.case.case(&self.subject)?)?);
        }
        let model = if path.is_dir() { path.join(MODEL_FILE) } else { path.to_owned() };
        let beside = opgauge_onnx::file::folder_of(&model);
        if !has_data && folder::data_set_path(beside, 0).is_dir() {
            self.feed.inputs.push(beside.to_owned());
        }
        self.feed.load(&model, &[])
    }
}
