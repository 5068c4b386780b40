//! `opgauge model fix`.

use opgauge_model::Frozen;
use opgauge_model::fix::{self, CONVERTED, Request};
use opgauge_onnx::DType;
use opgauge_onnx::signature::{MAX_OPSET, MIN_OPSET};

use super::{CosineArgs, ModelArgs, gate, report};
use crate::console;
use crate::exit::Ending;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Make an input a constant, such as sr=16000, scales=0.5,1,0.8 or NAME=FILE.
    #[arg(long, value_name = "NAME=VALUE")]
    freeze: Vec<Frozen>,
    /// Write the model at this opset.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(MIN_OPSET..=MAX_OPSET))]
    opset: Option<i64>,
    /// Write the model in f16, keeping in f32 only the nodes that need it.
    #[arg(long = "as", value_name = "f16", value_parser = f16)]
    dtype: Option<DType>,
    /// Also use the rewrites that are wrong for some inputs, such as very large ones.
    #[arg(long)]
    allow_limits: bool,
    /// Exit with status 1 unless the written model is right on the backend.
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    cosine: CosineArgs,
}

pub fn execute(
    Args { model: args, freeze, opset, dtype, allow_limits, check, cosine }: Args,
) -> Ending {
    let waiting = args.wait()?;
    let subject = args.load(&freeze)?;
    let output_folder = fix::claim(&subject, &args.out)?;
    let request = Request {
        opset,
        as_f16: dtype.is_some(),
        allows_limits: allow_limits,
        min_cosine: cosine.min_cosine,
    };
    let fix = waiting
        .in_lab(&args, |lab| fix::fix(&subject, lab, request, output_folder).map_err(report))?;
    console::print(opgauge_reports::audit::fix_summary(&fix))?;
    if !fix.files.is_empty() {
        console::print(format!("Model: {}", fix.after.model))?;
    }
    if fix.files.keys().any(|file| file.starts_with(CONVERTED)) {
        console::print(format!(
            "As the toolchain converted it, with the command: {}",
            args.out.join(CONVERTED).display()
        ))?;
    }
    Ok(if check { waiting.exit().max(gate(&fix.after.check)) } else { waiting.exit() })
}

fn f16(text: &str) -> Result<DType, &'static str> {
    text.parse().ok().filter(|dtype| *dtype == DType::F16).ok_or("expected f16")
}
