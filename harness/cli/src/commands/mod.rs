//! The subcommands. Each has a file with its `Args` and an `execute` function.

mod backends;
mod bisect;
mod completions;
mod coverage;
mod diff;
mod explore;
mod export;
mod list;
mod model;
mod report;
mod run;
mod schema;
mod shrink;
mod sweep;

use crate::exit::Ending;
pub use explore::GateArgs as ExploreGateArgs;
pub use model::report as report_of_model;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Measure cases on one or more backends.
    Run(Box<run::Args>),
    /// Print the ids of the selected cases.
    List(list::Args),
    /// Write cases as ONNX test folders, with the reference's outputs.
    Export(export::Args),
    /// Find the release of a toolchain at which a case's status changes.
    Bisect(bisect::Args),
    /// Try every input of a type on one unary operator.
    Sweep(sweep::Args),
    /// Make up graphs, and report the distinct failures among them.
    Explore(Box<explore::Args>),
    /// Reduce a failing case or model to a small reproducer.
    Shrink(shrink::Args),
    /// Examine or repair your own model.
    #[command(subcommand)]
    Model(model::Command),
    /// List, install, check and remove backends.
    Backends(backends::Args),
    /// Show what regressed, was fixed or drifted between two runs.
    Diff(diff::Args),
    /// Merge shards or explorations, or set runs side by side as a history.
    Report(report::Args),
    /// Show which operators, versions and types the cases test.
    Coverage(coverage::Args),
    /// Print the JSON Schema of results or of case files.
    Schema(schema::Args),
    /// Print a completion script for a shell.
    Completions(completions::Args),
}

impl Command {
    pub fn execute(self) -> Ending {
        match self {
            Self::Run(args) => run::execute(*args),
            Self::List(args) => list::execute(args),
            Self::Export(args) => export::execute(args),
            Self::Bisect(args) => bisect::execute(args),
            Self::Sweep(args) => sweep::execute(args),
            Self::Explore(args) => explore::execute(*args),
            Self::Shrink(args) => shrink::execute(args),
            Self::Model(command) => command.execute(),
            Self::Backends(args) => backends::execute(args),
            Self::Diff(args) => diff::execute(args),
            Self::Report(args) => report::execute(args),
            Self::Coverage(args) => coverage::execute(args),
            Self::Schema(args) => schema::execute(args),
            Self::Completions(args) => completions::execute(args),
        }
    }
}
