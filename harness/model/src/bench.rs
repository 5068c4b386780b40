//! Puts checks of models of any size to a backend.

use std::path::Path;
use std::time::{Duration, Instant};

use opgauge_cases::{Built, Case, DataSet};
use opgauge_engine::{Check, Checked, Expect, Profile, Settings, Target};
use opgauge_onnx::DType;
use opgauge_onnx::proto::{GraphProto, Message, ModelProto, NodeProto, ValueInfoProto};
use opgauge_runners::Inputs;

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
        self.run_under(check, Settings { hasty, ..self.settings(check) })
    }

    fn settings(&self, check: &Check) -> Settings {
        let timeouts = check.inputs().len() + check.model().encoded_len() / BYTES_PER_TIMEOUT;
        Settings { timeout: self.timeout.saturating_mul(timeouts as u32), ..Settings::default() }
    }

    fn run_under(&self, check: &Check, settings: Settings) -> Result<Checked, Error> {
        let backend = self.target.backend().id().to_owned();
        check.run(self.target, &settings).map_err(|cause| Error::Unavailable { backend, cause })
    }

    /// Runs a piece on its inputs as they are, for its failure or its outputs. `name` labels the job.
    pub(crate) fn run_unjudged(&self, name: &str, piece: &Piece) -> Result<Checked, Error> {
        self.run(&unjudged(name, &piece.model, std::slice::from_ref(&piece.inputs)))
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

fn unjudged(name: &str, model: &ModelProto, samples: &[Inputs]) -> Check {
    let data_sets = samples.iter().map(|it| DataSet { inputs: it.clone(), stored: None }).collect();
    let case = Case::of(name, Built { model: model.clone(), data_sets, independent: false });
    Check::new(&case, &Profile::standard(), Expect::Nothing)
        .expect("a case in memory that expects nothing meets no obstacle")
}

/// The user's side of a long piece of work.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    pub deadline: Option<Instant>,
    /// Whether the user has asked to stop.
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
    /// Is told what is being done.
    pub say: &'a (dyn Fn(&str) + Sync),
}

impl Watch<'_> {
    /// For work that nobody waits on.
    pub const NONE: Watch<'static> = Watch { deadline: None, interrupted: &|| false, say: &|_| {} };

    pub fn is_stopped(&self) -> bool {
        (self.interrupted)() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(crate) fn go_on(&self) -> Result<(), Error> {
        if self.is_stopped() { Err(Error::Stopped) } else { Ok(()) }
    }
}

/// A backend to experiment on, for as long as the user will wait.
#[derive(Clone, Copy)]
pub struct Lab<'a> {
    pub bench: Bench<'a>,
    pub watch: Watch<'a>,
}

impl Lab<'_> {
    /// The lab with this deadline, unless it has one already.
    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { watch: Watch { deadline: self.watch.deadline.or(deadline), ..self.watch }, ..self }
    }

    pub(crate) fn profile(&self) -> &Profile {
        self.bench.target.profile()
    }

    /// Runs a model on each sample. `keep_in` receives what the toolchain converts it to.
    pub(crate) fn run_samples(
        &self,
        model: &ModelProto,
        samples: &[Inputs],
        keep_in: Option<&Path>,
    ) -> Result<Checked, Error> {
        let check = unjudged("model", model, samples);
        let keep_in = keep_in.map(Path::to_owned);
        self.within_time(&check, Settings { keep_in, ..self.bench.settings(&check) })
    }

    /// Runs one of many experiments, whose failure is taken as it comes.
    pub(crate) fn try_piece(&self, piece: &Piece) -> Result<Checked, Error> {
        self.try_check(&unjudged("piece", &piece.model, std::slice::from_ref(&piece.inputs)))
    }

    pub(crate) fn try_check(&self, check: &Check) -> Result<Checked, Error> {
        self.within_time(check, Settings { hasty: true, ..self.bench.settings(check) })
    }

    /// A job that the deadline cuts short says nothing of the backend.
    fn within_time(&self, check: &Check, mut settings: Settings) -> Result<Checked, Error> {
        self.watch.go_on()?;
        if let Some(deadline) = self.watch.deadline {
            let left = deadline.saturating_duration_since(Instant::now());
            settings.hasty |= left < settings.timeout;
            settings.timeout = settings.timeout.min(left);
        }
        let checked = self.bench.run_under(check, settings)?;
        if checked.outcome.failure.is_some() {
            self.watch.go_on()?;
        }
        Ok(checked)
    }
}
