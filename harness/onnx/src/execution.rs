//! How far a backend got with a model, and where it ran. Runners say so, and results keep it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The step at which a backend gave up.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Convert,
    Load,
    Run,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Convert => "convert",
            Self::Load => "load",
            Self::Run => "run",
        }
    }
}

/// Where a node or a graph ran. A CPU engine on the CPU is `device`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Device,
    Mixed,
    Cpu,
    #[default]
    Unknown,
}

impl Placement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Mixed => "mixed",
            Self::Cpu => "cpu",
            Self::Unknown => "unknown",
        }
    }

    /// Whether some of the work is known to have left the requested device.
    pub fn left_the_device(self) -> bool {
        matches!(self, Self::Mixed | Self::Cpu)
    }
}

macro_rules! display_by_name {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    )*};
}
display_by_name!(Stage, Placement);
