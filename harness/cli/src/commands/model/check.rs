//! `opgauge model check`.

use miette::IntoDiagnostic;
use opgauge_model::check;
use opgauge_onnx::file;
use opgauge_results::check::CHECK_FILE;

use super::{CosineArgs, ModelArgs, gate, report};
use crate::console;
use crate::exit::Ending;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    cosine: CosineArgs,
}

pub fn execute(Args { model: args, cosine }: Args) -> Ending {
    let waiting = args.wait()?;
    check::claim(&args.out)?;
    let subject = args.load(&[])?;
    let check = waiting
        .in_lab(&args, |lab| check::check(&subject, lab, cosine.min_cosine).map_err(report))?;
    file::write_json(&args.out.join(CHECK_FILE), &check).into_diagnostic()?;
    console::print(opgauge_reports::check::summary(&check))?;
    Ok(waiting.exit().max(gate(&check)))
}
