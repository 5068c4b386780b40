//! The arguments that say what becomes of earlier work in `--out`, shared by `run` and `sweep`.

use opgauge_engine::Earlier;

#[derive(clap::Args)]
pub struct EarlierArgs {
    /// Complete the work that was stopped in --out. Work that had finished is measured afresh.
    #[arg(long)]
    resume: bool,
    /// Discard the results in --out even if they are unfinished, or if a backend does not start.
    #[arg(long, conflicts_with = "resume")]
    replace: bool,
}

impl EarlierArgs {
    pub fn choice(&self) -> Earlier {
        match self {
            Self { resume: true, .. } => Earlier::Resume,
            Self { replace: true, .. } => Earlier::Replace,
            Self { .. } => Earlier::Protect,
        }
    }
}
