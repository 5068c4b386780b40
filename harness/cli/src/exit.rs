//! Exit statuses, and the one place where an error becomes a message and a status.

use std::process::ExitCode;

use crate::console;

/// The exit statuses, as `--help` lists them.
pub const HELP: &str = "\
Exit status:
  0  the measurement finished
  1  a gate failed (--check, --baseline, or a regression in diff)
  2  bad usage or input
  3  a backend is unavailable";

/// How a command ended. Where several apply, the greatest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Finished,
    GateFailed,
    Unavailable,
    BadInput,
    /// Stopped by this signal, with the work so far kept.
    Interrupted(u8),
}

/// What every command returns. An error is shown to the user and gives [`Exit::BadInput`], unless
/// it says that a backend is unavailable.
pub type Ending = miette::Result<Exit>;

/// The error for a command that can do nothing without its backend.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{backend} is unavailable: {cause}")]
pub struct BackendUnavailable {
    pub backend: String,
    pub cause: String,
}

/// Shows a command's error, if it has one, and gives the process's status.
pub fn conclude(ending: Ending) -> ExitCode {
    let exit = ending.unwrap_or_else(|error| {
        console::error(error.as_ref());
        let did_not_start =
            matches!(error.downcast_ref(), Some(opgauge_engine::Error::DidNotStart { .. }));
        if did_not_start || error.is::<BackendUnavailable>() {
            Exit::Unavailable
        } else {
            Exit::BadInput
        }
    });
    ExitCode::from(match exit {
        Exit::Finished => 0,
        Exit::GateFailed => 1,
        Exit::BadInput => 2,
        Exit::Unavailable => 3,
        Exit::Interrupted(signal) => 128 + signal,
    })
}
