//! The `opgauge` executable. Its modules are private to it; the public library is `lib.rs`.

mod allocator;
mod commands;
mod console;
mod earlier;
mod exit;
mod gate;
mod interrupt;
mod judging;
mod select;
mod ticket;

use std::process::ExitCode;

use clap::Parser;

/// Measures whether an inference toolchain converts each ONNX operator, runs it on the device you
/// asked for, and gets the right answer.
#[derive(Parser)]
#[command(name = "opgauge", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    allocator::configure();
    opgauge::serve_builtin();
    exit::conclude(Cli::parse().command.execute())
}
