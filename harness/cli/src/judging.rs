//! The arguments that say how a backend is run and judged, shared by the commands that measure.

use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use miette::IntoDiagnostic;
use opgauge_engine::{Profile, Settings, Target};
use opgauge_model::Bench;
use opgauge_runners::Backend;

use crate::commands::report_of_model as report;
use crate::console;

/// A year: long enough for anyone, and far from what a clock can overflow on.
const MAX_TIMEOUT_SECONDS: f64 = 365.0 * 86_400.0;

#[derive(clap::Args)]
pub struct JudgingArgs {
    /// How to judge: standard, strict, half, half-sums, bfloat, quantized, onnx, or a TOML file
    /// [default: the backend's].
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// The time allowed for each case, the backend's start-up aside [default: 120].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

impl JudgingArgs {
    /// Resolves a backend and its profile. Nothing starts yet.
    pub fn target(&self, spec: &str) -> miette::Result<Target> {
        let profile = self.profile.as_deref().map(Profile::load).transpose().into_diagnostic()?;
        Target::new(Backend::resolve(spec).into_diagnostic()?, profile.as_ref()).into_diagnostic()
    }

    /// The target under the `half` profile, if that is how it computes and none was asked for.
    pub fn as_it_computes(&self, target: Target) -> miette::Result<Target> {
        let is_default = self.profile.is_none() && target.profile().name() == "standard";
        let bench = Bench { target: &target, timeout: self.timeout() };
        if is_default && bench.computes_in_half().map_err(report)? {
            console::note(
                "Note: this backend computes f32 in f16, so the `half` profile judges it",
            );
            return Ok(target.judged_by(Profile::half()));
        }
        Ok(target)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Settings::DEFAULT_TIMEOUT)
    }
}

#[derive(clap::Args)]
pub struct JobsArgs {
    /// How many runners work at once [default: one for each core].
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl JobsArgs {
    pub fn count(&self) -> NonZeroUsize {
        self.jobs.unwrap_or_else(|| thread::available_parallelism().unwrap_or(NonZeroUsize::MIN))
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => {
            Ok(Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS)))
        }
        _ => Err("expected a number of seconds above zero"),
    }
}
