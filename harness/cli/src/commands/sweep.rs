//! `opgauge sweep`: every input of a type through one unary operator.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use miette::IntoDiagnostic;
use opgauge_engine::{Operator, SweepPlan, Sweeper};
use opgauge_onnx::DType;
use opgauge_results::real::Real;

use crate::console;
use crate::earlier::EarlierArgs;
use crate::exit::{BackendUnavailable, Ending, Exit};
use crate::interrupt::Interrupt;
use crate::judging::{JobsArgs, JudgingArgs};

/// How many inputs stand for a range of f64, which no one can finish.
const F64_SAMPLE: u64 = 1 << 24;

#[derive(clap::Args)]
pub struct Args {
    /// An elementwise operator of one input, such as Sin.
    op: String,
    /// f16, bf16, f32 or f64.
    #[arg(long, value_name = "TYPE", default_value = "f32")]
    dtype: DType,
    /// NAME[@VERSION][:key=value,...], or a backend's TOML file.
    #[arg(long, value_name = "SPEC", default_value = "tract")]
    backend: String,
    /// Make the model at this opset [default: the nearest to 11].
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Only the inputs from LOW to HIGH.
    #[arg(long, value_name = "LOW,HIGH", value_parser = range, allow_hyphen_values = true)]
    range: Option<[f64; 2]>,
    /// Try at most N inputs, spread evenly over the bit patterns [default: all; 16777216 for f64].
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroU64>,
    #[command(flatten)]
    judging: JudgingArgs,
    /// Where to write sweep.json and sweep.svg.
    #[arg(long, value_name = "DIR", default_value = "opgauge-out")]
    out: PathBuf,
    #[command(flatten)]
    jobs: JobsArgs,
    #[command(flatten)]
    earlier: EarlierArgs,
}

pub fn execute(args: Args) -> Ending {
    let all = if args.dtype == DType::F64 { F64_SAMPLE } else { u64::MAX };
    let plan = SweepPlan {
        operator: Operator::new(&args.op, args.dtype, args.opset)?,
        range: args.range,
        limit: args.sample.map_or(all, NonZeroU64::get),
        target: args.judging.target(&args.backend)?,
        timeout: args.judging.timeout(),
        jobs: args.jobs.count(),
    };
    let mut sweeper = Sweeper::new(&plan, &args.out)?;
    let available = || {
        let backend = plan.target.backend().id().to_owned();
        plan.target.unavailable().map_or(Ok(()), |cause| Err(BackendUnavailable { backend, cause }))
    };
    available()?;
    sweeper.follow(args.earlier.choice())?;

    let interrupt = Interrupt::watch()?;
    let bar = console::progress(sweeper.record().planned).with_position(sweeper.record().inputs);
    let sweep = sweeper.finish(interrupt.requested(), |sweep| {
        bar.set_position(sweep.inputs);
        bar.set_message(format!("at most {} ULP", Real(sweep.max_ulp.unwrap_or(0.0))));
    })?;
    bar.finish_and_clear();

    let plot = opgauge_reports::sweep::write_plot(&sweep, &args.out).into_diagnostic()?;
    console::print(opgauge_reports::sweep::summary(&sweep))?;
    console::print(format!("Plot: {}", plot.display()))?;
    if !sweep.is_complete() && interrupt.requested().load(Ordering::SeqCst) {
        console::note("Interrupted. Repeat the command with --resume to complete the sweep.");
        return Ok(interrupt.exit());
    }
    available()?;
    Ok(Exit::Finished)
}

fn range(text: &str) -> Result<[f64; 2], &'static str> {
    let ends = text.split_once(',').map(|(low, high)| (low.trim().parse(), high.trim().parse()));
    match ends {
        Some((Ok(low), Ok(high))) if low <= high => Ok([low, high]),
        _ => Err("expected two numbers, the lower first, such as -100,100"),
    }
}
