//! The record of `model check`: the verdict on a user's model as it ships.

use std::collections::BTreeMap;

use opgauge_onnx::DType;
use serde::Serialize;

use crate::audit::Finding;
use crate::real::Real;
use crate::{BackendRecord, Host, Placement};

pub const CHECK_FILE: &str = "check.json";

/// The content of check.json. Its figures are those of the worst output of the worst sample.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ModelCheck {
    pub format: u32,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    /// The model's path, as it was given.
    pub model: String,
    /// Null if the reference stood in for a backend.
    pub backend: Option<BackendRecord>,
    /// The type that the reference then rounded to after every node.
    pub rounded_to: Option<DType>,
    #[serde(flatten)]
    pub finding: Finding,
    pub cosine: Option<f64>,
    pub relative_error: Option<Real>,
    /// The relative error that rounding alone gives this model. Null if it was not needed.
    pub rounding_error: Option<Real>,
    /// The share of the first output's rows whose largest element is where it should be.
    pub top1: Option<f64>,
    pub placement: Placement,
    /// How many nodes ran on the device, where the backend says.
    pub on_device: usize,
    /// The operators of the nodes that did not, each with its count.
    pub off_device: BTreeMap<String, usize>,
    /// Seconds to convert and load the model.
    pub load_s: Option<f64>,
    /// The least number of seconds that one sample took.
    pub latency_s: Option<f64>,
    /// The inputs that the user did not give.
    pub made_up: Vec<String>,
    pub samples: Vec<Sample>,
    pub notes: Vec<String>,
}

/// One set of inputs, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sample {
    pub shapes: BTreeMap<String, Vec<usize>>,
    #[serde(flatten)]
    pub finding: Finding,
    pub cosine: Option<f64>,
    pub relative_error: Option<Real>,
}
