//! The names of what can happen to a case on a backend.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What happened when a backend was given a case.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every element is inside its bound, on the requested device.
    Pass,
    /// Right, but a node under test ran somewhere else.
    Fallback,
    /// Outside the bound by a small amount.
    Imprecise,
    /// Far outside the bound, or the wrong shape, type, NaN or infinity.
    Wrong,
    /// The backend declined the operator, type or opset.
    Unsupported,
    /// The backend accepted the model and then failed.
    Error,
    /// The backend's process died.
    Crash,
    /// The backend's process was stopped.
    Timeout,
    /// Nothing missed, but an output is mostly open, or its bound is too wide to mean anything.
    Inconclusive,
    /// Not run, because of a limit of opgauge's own.
    Skipped,
}

impl Status {
    pub const ALL: [Self; 10] = [
        Self::Pass,
        Self::Fallback,
        Self::Imprecise,
        Self::Wrong,
        Self::Unsupported,
        Self::Error,
        Self::Crash,
        Self::Timeout,
        Self::Inconclusive,
        Self::Skipped,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fallback => "fallback",
            Self::Imprecise => "imprecise",
            Self::Wrong => "wrong",
            Self::Unsupported => "unsupported",
            Self::Error => "error",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::Inconclusive => "inconclusive",
            Self::Skipped => "skipped",
        }
    }

    /// Whether a plain `--check` fails on it.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Imprecise | Self::Wrong | Self::Error | Self::Crash | Self::Timeout)
    }

    /// Whether a baseline must list it: a failure, a refusal or a fallback.
    pub fn is_deviation(self) -> bool {
        self.steps_down().is_some_and(|steps| steps > 0)
    }

    /// Whether the backend gave outputs, right or not.
    pub fn has_answer(self) -> bool {
        matches!(
            self,
            Self::Pass | Self::Fallback | Self::Imprecise | Self::Wrong | Self::Inconclusive
        )
    }

    /// Steps below `pass` in the order pass, fallback, imprecise, no usable answer.
    /// `None` where the status says nothing about the backend.
    pub fn steps_down(self) -> Option<u8> {
        match self {
            Self::Pass => Some(0),
            Self::Fallback => Some(1),
            Self::Imprecise => Some(2),
            Self::Wrong | Self::Unsupported | Self::Error | Self::Crash | Self::Timeout => Some(3),
            Self::Inconclusive | Self::Skipped => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
