//! `opgauge model`: examines and repairs the user's own model.

mod audit;
mod check;
mod fix;
mod layers;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use opgauge_model::{Bench, Frozen, Lab, ShapeArg, Subject, Watch};
use opgauge_reports::text::printable;
use opgauge_results::Status;
use opgauge_results::check::ModelCheck;

use crate::console;
use crate::exit::{BackendUnavailable, Ending, Exit};
use crate::interrupt::Interrupt;
use crate::judging::{JudgingArgs, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether the model converts, where it runs and whether it is right.
    Check(check::Args),
    /// Find what keeps the model from converting, from running on the device or from being right.
    Audit(ModelArgs),
    /// Rank the nodes that the model's error comes from, and measure the error at each node.
    Layers(layers::Args),
    /// Write a copy of the model with its blockers repaired, and check it against the original.
    Fix(fix::Args),
}

impl Command {
    pub fn execute(self) -> Ending {
        match self {
            Self::Check(args) => check::execute(args),
            Self::Audit(args) => audit::execute(args),
            Self::Layers(args) => layers::execute(args),
            Self::Fix(args) => fix::execute(args),
        }
    }
}

/// What a model is fed.
#[derive(clap::Args)]
pub struct FeedArgs {
    /// A .npy, .npz or .pb file, a folder of them, or NAME=FILE. Repeat it for more samples
    /// [default: plausible data].
    #[arg(long, value_name = "PATH")]
    pub inputs: Vec<PathBuf>,
    /// The sizes of an input, such as input_ids=1x8, or of a symbolic dimension, such as batch=1.
    #[arg(long, value_name = "NAME=SIZES")]
    pub shape: Vec<ShapeArg>,
}

impl FeedArgs {
    /// Reads the model and its inputs, and says which inputs were made up.
    pub fn load(&self, model: &Path, frozen: &[Frozen]) -> miette::Result<Subject> {
        const SHOWN: usize = 4;
        let subject = Subject::load(model, &self.inputs, &self.shape, frozen)?;
        for note in subject.notes.iter().take(SHOWN) {
            console::note(format!("Note: {}", printable(note)));
        }
        if let Some(more @ 1..) = subject.notes.len().checked_sub(SHOWN) {
            console::note(format!("Note: made up {more} more"));
        }
        Ok(subject)
    }
}

/// The arguments that every `model` command takes.
#[derive(clap::Args)]
pub struct ModelArgs {
    /// An ONNX file, which is only read.
    model: PathBuf,
    /// NAME[@VERSION][:key=value,...], or a backend's TOML file [default: tract].
    #[arg(long, value_name = "SPEC")]
    backend: Option<String>,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    judging: JudgingArgs,
    /// Stop after this long, and write what is known by then.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// Where to write the findings.
    #[arg(long, value_name = "DIR", default_value = "opgauge-out")]
    out: PathBuf,
}

impl ModelArgs {
    fn load(&self, frozen: &[Frozen]) -> miette::Result<Subject> {
        self.feed.load(&self.model, frozen)
    }

    fn wait(&self) -> miette::Result<Waiting> {
        Waiting::for_at_most(self.time)
    }
}

#[derive(clap::Args)]
struct CosineArgs {
    /// Take the model as right if each output's cosine is at least this [default: as near as its
    /// own rounding allows].
    #[arg(long, value_name = "X", value_parser = cosine)]
    min_cosine: Option<f64>,
}

fn cosine(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x| (-1.0..=1.0).contains(x)).ok_or("expected a cosine, such as 0.999")
}

/// A model passes the gate only if it is right, and on the device.
fn gate(check: &ModelCheck) -> Exit {
    if check.finding.status == Status::Pass { Exit::Finished } else { Exit::GateFailed }
}

/// The user, who sees what is being done and may stop it.
pub struct Waiting {
    deadline: Option<Instant>,
    interrupt: Interrupt,
}

impl Waiting {
    pub fn for_at_most(time: Option<Duration>) -> miette::Result<Self> {
        Ok(Self {
            deadline: time.map(|time| Instant::now() + time),
            interrupt: Interrupt::watch()?,
        })
    }

    pub fn watching<T>(&self, work: impl FnOnce(Watch) -> T) -> T {
        let spinner = console::spinner();
        let (interrupted, say) =
            (&|| self.is_interrupted(), &|doing: &str| spinner.set_message(printable(doing)));
        let result = work(Watch { deadline: self.deadline, interrupted, say });
        spinner.finish_and_clear();
        result
    }

    /// Works with the backend, under the `half` profile if that is how it computes and none was asked for.
    fn in_lab<T>(
        &self,
        args: &ModelArgs,
        work: impl FnOnce(Lab) -> miette::Result<T>,
    ) -> miette::Result<T> {
        let target = args.judging.target(args.backend.as_deref().unwrap_or("tract"))?;
        let target = args.judging.as_it_computes(target)?;
        let bench = Bench { target: &target, timeout: args.judging.timeout() };
        self.watching(|watch| work(Lab { bench, watch }))
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.requested().load(Ordering::SeqCst)
    }

    pub fn exit(&self) -> Exit {
        if self.is_interrupted() { self.interrupt.exit() } else { Exit::Finished }
    }
}

/// Gives an unavailable backend its own exit status.
pub fn report(error: opgauge_model::Error) -> miette::Report {
    match error {
        opgauge_model::Error::Unavailable { backend, cause } => {
            BackendUnavailable { backend, cause }.into()
        }
        other => other.into(),
    }
}
