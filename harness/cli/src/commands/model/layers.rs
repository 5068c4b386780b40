//! `opgauge model layers`.

use std::path::PathBuf;

use miette::IntoDiagnostic;
use opgauge_model::layers;
use opgauge_onnx::{DType, file};
use opgauge_results::layers::LAYERS_FILE;

use super::{ModelArgs, report};
use crate::console;
use crate::exit::Ending;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// In place of a backend, round the reference to this type after every node.
    #[arg(long = "as", value_name = "f16|bf16", value_parser = sixteen_bits)]
    rounded_to: Option<DType>,
    /// Rank the layers of a quantised model by what they cost, beside this float original.
    #[arg(long, value_name = "FLOAT_MODEL", conflicts_with = "rounded_to")]
    against: Option<PathBuf>,
}

pub fn execute(Args { model: args, rounded_to, against }: Args) -> Ending {
    let waiting = args.wait()?;
    layers::claim(&args.out)?;
    let subject = &args.load(&[])?;
    let layers = match (rounded_to, against) {
        (Some(dtype), _) => waiting.watching(|watch| layers::rounded(subject, dtype, watch))?,
        (_, Some(float)) if args.backend.is_none() => {
            waiting.watching(|watch| layers::against(subject, &float, None, watch))?
        }
        (_, Some(float)) => waiting.in_lab(&args, |lab| {
            layers::against(subject, &float, Some(lab), lab.watch).map_err(report)
        })?,
        (None, None) => {
            waiting.in_lab(&args, |lab| layers::on_backend(subject, lab).map_err(report))?
        }
    };
    file::write_json(&args.out.join(LAYERS_FILE), &layers).into_diagnostic()?;
    let page = opgauge_reports::layers::write_page(&layers, &args.out).into_diagnostic()?;
    console::print(opgauge_reports::layers::summary(&layers))?;
    console::print(format!("Report: {}", page.display()))?;
    Ok(waiting.exit())
}

fn sixteen_bits(text: &str) -> Result<DType, &'static str> {
    let dtype = text.parse().ok().filter(|dtype| matches!(dtype, DType::F16 | DType::BF16));
    dtype.ok_or("expected f16 or bf16")
}
