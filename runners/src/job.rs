//! What a runner is asked to do, and what comes of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::{Placement, Stage, Tensor};
use serde::{Deserialize, Serialize};

/// One set of a model's inputs, in the graph's order.
pub type Inputs = Vec<(String, Tensor)>;

/// A model to load once and run on each set of inputs.
#[derive(Debug, Clone, Copy)]
pub struct Job<'a> {
    pub case: &'a str,
    pub model: &'a ModelProto,
    pub inputs: &'a [Inputs],
    /// For the whole job, start-up aside.
    pub timeout: Duration,
    /// Sent only to backends that [want them](crate::Backend::wants_calibration), which are given
    /// `inputs` in their place if there are none.
    pub calibration: &'a [Inputs],
    /// If not empty, a model for each set of inputs, which is loaded in place of `model`.
    pub fixed_models: &'a [ModelProto],
    /// Leaves the model loaded, to be reused by a next job with this flag and the same `case`.
    pub keep_loaded: bool,
    /// Takes a failure as it comes, where it would be tried again in a fresh process.
    pub hasty: bool,
    /// A folder that is to receive what the toolchain converts the model to.
    pub keep_in: Option<&'a Path>,
}

impl<'a> Job<'a> {
    pub fn new(
        case: &'a str,
        model: &'a ModelProto,
        inputs: &'a [Inputs],
        timeout: Duration,
    ) -> Self {
        Self {
            case,
            model,
            inputs,
            timeout,
            calibration: &[],
            fixed_models: &[],
            keep_loaded: false,
            hasty: false,
            keep_in: None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// The outputs for each set of inputs that was answered, as the backend gave them: their
    /// number, shapes and types are for the judge to check.
    pub answers: Vec<Option<Vec<Tensor>>>,
    /// Why a set has no answer: a breakdown if there was one, or else the first refusal.
    pub failure: Option<Failure>,
    pub placement: Placement,
    pub nodes: Vec<NodePlacement>,
    pub notes: Vec<String>,
    pub vendor_cosine: Option<f64>,
    /// Time spent converting, loading and running, as the runner measured it.
    pub backend_time: Duration,
    /// The part of that which each answer took, without converting or loading.
    pub latencies: Vec<Duration>,
    /// The part of it which the first conversion and load took.
    pub load_time: Option<Duration>,
    /// What the backend printed during the job, less the middle if that was megabytes.
    pub log: String,
    /// A failure of the first attempt that a fresh process did not repeat.
    pub unconfirmed: Option<Failure>,
}

impl Outcome {
    /// That of a backend which answered every set, and said nothing else.
    pub fn answered(sets: impl IntoIterator<Item = Vec<Tensor>>) -> Self {
        Self { answers: sets.into_iter().map(Some).collect(), ..Self::default() }
    }

    /// The outputs for one set of inputs, if the backend gave any.
    pub fn answer(&self, set: usize) -> Option<&[Tensor]> {
        self.answers.get(set)?.as_deref()
    }

    pub(crate) fn failure_kind(&self) -> Option<FailureKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    pub stage: Option<Stage>,
    /// One line, in the vendor's own words where it has any.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    /// The backend declined the operator, type or opset.
    Unsupported,
    Error,
    Crash,
    Timeout,
    /// A limit of our adapter.
    Skipped,
    /// The backend stopped being usable, or swapped the device: no fault of this case.
    Unavailable,
}

impl FailureKind {
    /// Whether something went wrong, as opposed to a model being turned down in good order.
    pub fn is_breakdown(self) -> bool {
        !matches!(self, Self::Unsupported | Self::Skipped)
    }
}

/// Where a graph ran, relative to the requested device.
pub(crate) fn placement(nodes: &[NodePlacement], always_on_device: bool) -> Placement {
    match nodes.iter().filter(|node| node.on_device).count() {
        _ if nodes.is_empty() && always_on_device => Placement::Device,
        _ if nodes.is_empty() => Placement::Unknown,
        0 => Placement::Cpu,
        count if count == nodes.len() => Placement::Device,
        _ => Placement::Mixed,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePlacement {
    pub node: String,
    pub op: String,
    /// The device in the vendor's words, such as `BPU`.
    pub target: String,
    pub on_device: bool,
}

/// What a runner can say about a model besides its outputs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub nodes: Vec<NodePlacement>,
    pub notes: Vec<String>,
    pub vendor_cosine: Option<f64>,
}

impl Report {
    /// Adds a later report, which may repeat what was said for an earlier set of inputs.
    pub(crate) fn absorb(&mut self, later: Report) {
        if !later.nodes.is_empty() {
            self.nodes = later.nodes;
        }
        for note in later.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        self.vendor_cosine = later.vendor_cosine.or(self.vendor_cosine);
    }
}

/// What a started runner says about itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    pub version: Option<String>,
    /// The device really in use.
    pub device: Option<String>,
    /// Other versions worth recording.
    pub components: BTreeMap<String, String>,
    /// Every node certainly runs on the requested device, as with a CPU engine on the CPU.
    pub always_on_device: bool,
    /// A model's inputs and outputs may be tensors of strings.
    pub strings: bool,
    /// They may be sequences and optionals.
    pub containers: bool,
    /// After a crash that the runner reports, the next model gets a fresh fork of it.
    pub forks: bool,
    /// Whether the device is only imitated, where the backend's manifest cannot know.
    pub simulated: Option<bool>,
    pub machine: Option<Machine>,
}

/// The machine that a runner finds itself on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// As `uname -s` gives it.
    pub os: String,
    /// As `uname -m` gives it.
    pub arch: String,
    /// The lines of Linux's /proc/cpuinfo that name the CPU and its features.
    pub cpuinfo: String,
}

impl Machine {
    /// Whether it could share this machine's CPU only through an emulator.
    pub(crate) fn is_foreign(&self) -> bool {
        let is_arm = |arch: &str| arch.starts_with("arm") || arch.starts_with("aarch");
        is_arm(&self.arch) != is_arm(std::env::consts::ARCH)
    }
}
