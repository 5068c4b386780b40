//! `opgauge model`: examines and repairs the user's own model.

mod audit;
mod fix;
mod layers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use opgauge_engine::Target;
use opgauge_model::{ShapeArg, Subject};
use opgauge_reports::text::printable;

use crate::console;
use crate::exit::{BackendUnavailable, Ending};
use crate::judging::JudgingArgs;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every node that a backend refuses, moves off its device or gets wrong.
    Audit(ModelArgs),
    /// Measure each node's error on real activations, and name the first culprit.
    Layers(layers::Args),
    /// Write a copy of the model with its blockers replaced by checked equivalents.
    Fix(ModelArgs),
}

impl Command {
    pub fn execute(self) -> Ending {
        match self {
            Self::Audit(args) => audit::execute(args),
            Self::Layers(args) => layers::execute(args),
            Self::Fix(args) => fix::execute(args),
        }
    }
}

/// What a model is fed.
#[derive(clap::Args)]
pub struct FeedArgs {
    /// A .npy, .npz or .pb file, a folder of them, or NAME=FILE [default: plausible data].
    #[arg(long, value_name = "PATH")]
    pub inputs: Vec<PathBuf>,
    /// The sizes of an input, such as input_ids=1x8, or of a symbolic dimension, such as batch=1.
    #[arg(long, value_name = "NAME=SIZES")]
    pub shape: Vec<ShapeArg>,
}

impl FeedArgs {
    /// Reads the model and its inputs, and says which inputs were made up.
    pub fn load(&self, model: &Path) -> miette::Result<Subject> {
        const SHOWN: usize = 4;
        let subject = Subject::load(model, &self.inputs, &self.shape)?;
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
    /// NAME[@VERSION][:key=value,...], or a backend's TOML file.
    #[arg(long, value_name = "SPEC", default_value = "tract")]
    backend: String,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    judging: JudgingArgs,
    /// Where to write the findings.
    #[arg(long, value_name = "DIR", default_value = "opgauge-out")]
    out: PathBuf,
}

impl ModelArgs {
    fn load(&self) -> miette::Result<Subject> {
        self.feed.load(&self.model)
    }

    /// The backend, under the `half` profile if that is how it computes and none was asked for.
    fn target(&self) -> miette::Result<(Target, Duration)> {
        let target = self.judging.as_it_computes(self.judging.target(&self.backend)?)?;
        Ok((target, self.judging.timeout()))
    }
}

/// A bar over the model's nodes, which clears itself.
fn progress(subject: &Subject) -> ProgressBar {
    let bar = console::progress(subject.model.graph.node.len() as u64);
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

/// Shows on `bar` which node is being examined.
fn at_node(bar: ProgressBar) -> impl Fn(usize, &str) {
    move |index, op| {
        bar.set_position(index as u64);
        bar.set_message(printable(op));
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
