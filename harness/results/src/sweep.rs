//! The record of a sweep: one unary operator over every input of a type, or over a sample of them.

use std::path::Path;

use opgauge_onnx::{DType, file};
use serde::{Deserialize, Serialize};

use crate::real::Real;
use crate::store::refuse_newer;
use crate::{BackendRecord, Error, Host, Placement, Value, Verdict};

pub const SWEEP_FILE: &str = "sweep.json";

/// The content of sweep.json, which is also all that a stopped sweep needs to carry on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub format: u32,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    pub op: String,
    pub opset: i64,
    pub dtype: DType,
    pub backend: BackendRecord,
    /// The lowest and highest input that was asked for. Null is every pattern, NaNs included.
    pub range: Option<[Real; 2]>,
    /// Whether every input in the range is planned, and not just a sample.
    pub exhaustive: bool,
    /// How many inputs the whole sweep has.
    pub planned: u64,
    /// How many have been judged, from the lowest up.
    pub inputs: u64,
    /// The worst status of any input, or the failure that stopped the sweep.
    pub status: Verdict,
    /// The backend's own line, if it failed.
    pub message: Option<String>,
    pub placement: Placement,
    /// The largest finite error. A wrong NaN or infinity has none, and shows in `failing`.
    pub max_ulp: Option<f64>,
    /// The lowest input that has that error.
    pub worst_input: Option<Real>,
    pub worst: Option<Sample>,
    /// Neighbouring bins that hold misses, joined.
    pub failing: Vec<Misses>,
    /// How many NaN inputs missed. They belong to no range.
    pub nan_misses: u64,
    /// From the lowest input to the highest. A bin of f32 is one sign and exponent.
    pub bins: Vec<Bin>,
}

/// One input, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub input: Value,
    pub expected: Value,
    pub got: Value,
    pub bound: Real,
}

/// A stretch of inputs that holds misses, though not every input in it need miss.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Misses {
    /// The lowest input that missed.
    pub from: Real,
    /// The highest.
    pub to: Real,
    pub imprecise: u64,
    pub wrong: u64,
}

impl Misses {
    /// Takes in the misses of a higher stretch.
    pub fn extend(&mut self, higher: Self) {
        self.to = higher.to;
        self.imprecise += higher.imprecise;
        self.wrong += higher.wrong;
    }
}

/// The inputs that share their sign and the next eight bits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    /// The bin's place among all of its type's, from 0 at the negative end.
    pub index: u16,
    /// Its lowest input that was judged.
    pub from: Real,
    pub inputs: u64,
    /// Its largest finite error in ULPs, rounded up to a [`Level`](crate::plot::Level) and to 1/16.
    pub ulp: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub misses: Option<Misses>,
    pub nan_misses: u64,
}

impl Sweep {
    pub fn is_complete(&self) -> bool {
        self.inputs == self.planned
    }

    /// Whether it had made progress when it was stopped, or when its backend went away.
    pub fn was_cut_short(&self) -> bool {
        (1..self.planned).contains(&self.inputs)
            && (self.message.is_none() || !self.backend.is_available())
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let malformed = |cause| Error::Malformed { path: path.to_owned(), kind: "sweep", cause };
        let text = file::read_text(path).map_err(|error| malformed(error.cause.to_string()))?;
        refuse_newer(path, text.as_bytes())?;
        let sweep: Self = serde_json::from_str(&text).map_err(|e| malformed(e.to_string()))?;
        if sweep.inputs > sweep.planned {
            return Err(malformed("it has more inputs than were planned".to_owned()));
        }
        Ok(sweep)
    }

    pub fn write(&self, path: &Path) -> Result<(), opgauge_onnx::FileError> {
        file::write_json(path, self)
    }
}
