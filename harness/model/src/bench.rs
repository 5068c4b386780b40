//! Puts checks of models of any size to a backend.

use std::time::Duration;

use opgauge_engine::{Check, Checked, Expect, Profile, Settings, Target};
use opgauge_onnx::DType;
use opgauge_onnx::proto::{GraphProto, Message, ModelProto, NodeProto, ValueInfoProto};

use crate::inputs::noise;
use crate::{Error, Piece};

/// Converters take their time over weights: each this many bytes earn one more timeout.
const BYTES_PER_TIMEOUT: usize = 1 << 27;

/// A backend, and the time that it has for a small model.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub target: &'a Target,
    pub timeout: Duration,
}

impl Bench<'_> {
    pub fn run(&self, check: &Check) -> Result<Checked, Error> {
        self.run_with(check, false)
    }

    /// If `hasty`, a failure is not tried again in a fresh process.
    pub fn run_with(&self, check: &Check, hasty: bool) -> Result<Checked, Error> {
        let timeouts = 1 + check.model().encoded_len() / BYTES_PER_TIMEOUT;
        let timeout = self.timeout.saturating_mul(timeouts as u32);
        let backend = self.target.backend().id().to_owned();
        (check.run(self.target, &Settings { timeout, hasty, ..Settings::default() }))
            .map_err(|cause| Error::Unavailable { backend, cause })
    }

    /// Runs a piece on its inputs as they are, for its failure or its outputs. `name` labels the job.
    pub(crate) fn run_unjudged(&self, name: &str, piece: &Piece) -> Result<Checked, Error> {
        let check = Check::new(&piece.case(name, false), &Profile::standard(), Expect::Nothing);
        self.run(&check.expect("a case in memory that expects nothing meets no obstacle"))
    }

    /// Whether the backend adds f32 as f16 hardware does, so that every node would be blamed.
    pub fn computes_in_half(&self) -> Result<bool, Error> {
        const SHAPE: [usize; 4] = [1, 4, 4, 4];
        let data = |name: &str| Some((name.to_owned(), noise(name, DType::F32, &SHAPE).ok()?));
        let graph = GraphProto {
            name: "sum".into(),
            node: vec![NodeProto {
                name: "add".into(),
                ..NodeProto::new("Add", ["a", "b"], ["y"])
            }],
            input: ["a", "b"].map(|name| ValueInfoProto::new(name, DType::F32, &SHAPE)).into(),
            output: vec![ValueInfoProto::untyped("y")],
            ..GraphProto::default()
        };
        let inputs = ["a", "b"].into_iter().filter_map(data).collect();
        let piece = Piece { model: ModelProto::new(graph, 11), inputs };
        let misses = |profile: &Profile| -> Result<bool, Error> {
            let Ok(check) = piece.check(profile) else { return Ok(true) };
            Ok(self.run(&check)?.result.status.is_failure())
        };
        Ok(misses(self.target.profile())? && !misses(&Profile::half())?)
    }
}
