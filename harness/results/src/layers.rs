//! The record of `model layers`: the error at each node of a user's model.

use opgauge_onnx::DType;
use serde::{Deserialize, Serialize};

use crate::real::Real;
use crate::{BackendRecord, Host, Verdict};

pub const LAYERS_FILE: &str = "layers.json";

/// The content of layers.json.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// The name of the first node that fails by itself.
    pub first_culprit: Option<String>,
    /// The accumulated error of the graph's outputs.
    pub outputs: Option<Deviation>,
    /// The error of those outputs when the backend is given the model unchanged.
    pub unchanged: Option<Deviation>,
    pub notes: Vec<String>,
    /// How many nodes depend only on constants and sizes, and so are left out of `nodes`.
    pub folded: usize,
    /// In running order.
    pub nodes: Vec<Layer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    /// Its place among all the graph's nodes, from 0.
    pub index: usize,
    pub name: String,
    pub op: String,
    /// The verdict on the node alone, fed the reference's inputs.
    pub status: Verdict,
    pub message: Option<String>,
    /// Its error when it is fed the reference's inputs.
    pub isolated: Option<Deviation>,
    /// Its error when it is fed what the nodes before it really gave.
    pub accumulated: Option<Deviation>,
}

/// How far some tensors are from the reference's. Masked positions do not count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deviation {
    /// The RMS of the error over that of the true values. Infinite if `non_finite` is not zero.
    pub relative: Real,
    pub max_abs: Real,
    pub cosine: Option<f64>,
    /// The elements that are NaN or infinite where the true value is not, or the reverse.
    pub non_finite: u64,
}

impl Layers {
    /// The nodes that fail by themselves.
    pub fn culprits(&self) -> impl Iterator<Item = &Layer> {
        self.nodes.iter().filter(|node| node.status.is_failure())
    }
}
