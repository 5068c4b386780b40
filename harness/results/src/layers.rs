//! The record of `model layers`: the error at each node of a user's model.

use opgauge_onnx::DType;
use serde::Serialize;

use crate::check::ModelCheck;
use crate::real::Real;
use crate::{BackendRecord, Host, Verdict};

pub const LAYERS_FILE: &str = "layers.json";

/// The content of layers.json.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Layers {
    pub format: u32,
    pub tool_version: Option<String>,
    pub host: Option<Host>,
    /// The model's path, as it was given.
    pub model: String,
    /// Null under `--as`.
    pub backend: Option<BackendRecord>,
    /// The type given to `--as`.
    pub rounded_to: Option<DType>,
    /// The verdict on the model as it is. Null under `--against` with no backend.
    pub check: Option<ModelCheck>,
    /// The path given to `--against`.
    pub against: Option<String>,
    /// What the outputs' error comes from, worst first.
    pub culprits: Vec<Culprit>,
    /// The first node of the first culprit. Under `--as`, the first node that the type does not hold.
    pub first_culprit: Option<String>,
    /// The search was cut short.
    pub stopped: bool,
    /// The error of the graph's outputs, when every node's output is taken too.
    pub outputs: Option<Deviation>,
    /// The error of those outputs when the backend is given the model unchanged.
    pub unchanged: Option<Deviation>,
    pub notes: Vec<String>,
    /// How many nodes depend only on constants and sizes, and so are left out of `nodes`.
    pub folded: usize,
    /// In running order.
    pub nodes: Vec<Layer>,
}

/// Nodes that are at fault in one way, which may recur in many layers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Culprit {
    pub nodes: Vec<String>,
    /// The operators of one such place, in running order.
    pub ops: Vec<String>,
    /// The part of the outputs' error that goes away when these nodes are right.
    pub share: f64,
    /// The outputs' relative error when only these nodes are wrong.
    pub alone: Real,
    pub status: Verdict,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Layer {
    /// Its place among all the graph's nodes, from 0.
    pub index: usize,
    pub name: String,
    pub op: String,
    /// The verdict on the node, given the inputs that it really got.
    pub status: Verdict,
    pub message: Option<String>,
    /// The error that it adds to theirs.
    pub isolated: Option<Deviation>,
    /// The error that has built up in its outputs.
    pub accumulated: Option<Deviation>,
}

/// How far some tensors are from the reference's. Masked positions do not count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Deviation {
    /// The RMS of the error over that of the true values. Infinite if `non_finite` is not zero.
    pub relative: Real,
    pub max_abs: Real,
    pub cosine: Option<f64>,
    /// The elements that are NaN or infinite where the true value is not, or the reverse.
    pub non_finite: u64,
}
