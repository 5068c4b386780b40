//! The supervisor's side of the conversation with one runner process.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use opgauge_onnx::proto::{Dimension, GraphProto, Message, ValueInfoProto};
use opgauge_onnx::{Bytes, DType, Tensor, model};

use super::process::Process;
use super::shapes::Shapes;
use crate::board::Ending;
use crate::patterns::plain;
use crate::protocol::{
    self, LoadRequest, NodeHeader, OutputHeader, Reply, ReplyDetails, Request, TensorHeader,
};
use crate::{
    Backend, Failure, FailureKind, Info, Inputs, Job, Outcome, Report, Stage, Unavailable, os,
    probe,
};

const START_TIMEOUT: Duration = Duration::from_secs(180);
/// Larger models reach the runner as a file, which spares a copy in each process.
const LARGEST_SENT: usize = 1 << 28;

#[derive(Debug)]
pub(super) struct Session {
    backend: Backend,
    process: BufReader<Process>,
    pub(super) info: Info,
    /// Whether an earlier job could have left its mark on the process.
    pub(super) used: bool,
    /// Whether the conversation was cut short, so that the process is of no more use.
    pub(super) broken: bool,
    /// Whether it was the connection to a board that broke.
    pub(super) lost: bool,
    loaded: Option<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    case: String,
    shapes: Shapes,
    report: Report,
}

/// What has been learnt so far about the request in hand.
#[derive(Default)]
struct Progress {
    timeout: Duration,
    stage: Option<Stage>,
    report: Report,
    time: Duration,
    /// That of the last request alone.
    last: Duration,
    load_time: Option<Duration>,
    detail: String,
    /// Whether the last reply accepted the dynamic axes.
    dynamic: bool,
}

impl Progress {
    fn absorb(&mut self, details: ReplyDetails) {
        self.report.absorb(details.report);
        self.dynamic = details.dynamic;
        self.last = Duration::try_from_secs_f64(details.seconds).unwrap_or_default();
        self.time = self.time.saturating_add(self.last);
    }

    fn failure(&self, kind: FailureKind, message: String) -> Failure {
        Failure { kind, stage: self.stage, message }
    }
}

impl Session {
    pub(super) fn start(backend: &Backend) -> Result<Self, Unavailable> {
        let mut session = Self {
            backend: backend.clone(),
            process: BufReader::new(Process::spawn(backend)?),
            info: Info::default(),
            used: false,
            broken: false,
            lost: false,
            loaded: None,
        };
        let greeted = session.greet();
        let (result, _) = session.conclude(greeted);
        session.info = result.map_err(|failure| Unavailable::new(failure.message))?;
        if backend.is_emulated() {
            session.warm_up()?;
        }
        Ok(session)
    }

    /// The runner keeps what qemu translates for this first model, and so do its forks.
    fn warm_up(&mut self) -> Result<(), Unavailable> {
        let outcome = probe::with_job(|job| self.run(job));
        self.used = false;
        match outcome.failure {
            Some(failure) if self.broken => Err(Unavailable::new(failure.message)),
            _ => Ok(()),
        }
    }

    fn greet(&mut self) -> Result<Info, Failure> {
        let mut progress = Progress { timeout: START_TIMEOUT, ..Progress::default() };
        self.process.get_mut().allow(START_TIMEOUT);
        let options = self.backend.options().clone();
        let hello = Request::Hello { protocol: protocol::VERSION, options };
        match self.exchange(&hello, &[], &mut progress)? {
            (Reply::Ready { protocol: 1..=protocol::VERSION, info }, _) => Ok(info),
            (Reply::Ready { protocol, .. }, _) => {
                let problem = format!("it speaks version {protocol}, which needs a newer opgauge");
                Err(self.cut_short(protocol::invalid(problem), &progress))
            }
            _ => Err(self.cut_short(protocol::invalid("it did not say `ready`"), &progress)),
        }
    }

    pub(super) fn run(&mut self, job: &Job) -> Outcome {
        let mut progress = Progress { timeout: job.timeout, ..Progress::default() };
        self.used = true;
        self.process.get_mut().allow(job.timeout);
        if !job.keep_loaded {
            self.unload();
        }
        let mut outcome = Outcome::default();
        let mut refused = None;
        for (set, inputs) in job.inputs.iter().enumerate() {
            // A model that did not load for these shapes would only fail again.
            if refused.as_ref().is_some_and(|shapes| *shapes == TensorHeader::of_all(inputs)) {
                outcome.answers.push(None);
                continue;
            }
            let result = self.run_set(job, set, &mut progress);
            let (result, log) = self.conclude(result);
            outcome.log += &(log + &plain(&std::mem::take(&mut progress.detail)));
            let failure = result.as_ref().err().cloned();
            outcome.latencies.extend(result.is_ok().then_some(progress.last));
            outcome.answers.push(result.ok());
            // The other sets are still tried, since a wrong answer among them matters more.
            let Some(failure) = failure else { continue };
            self.unload();
            if failure.stage != Some(Stage::Run) {
                refused = Some(TensorHeader::of_all(inputs));
            }
            let is_final = matches!(failure.kind, FailureKind::Crash | FailureKind::Unavailable);
            let outranks =
                |known: FailureKind| failure.kind.is_breakdown() && !known.is_breakdown();
            if is_final || self.broken || outcome.failure_kind().is_none_or(outranks) {
                outcome.failure = Some(failure);
            }
            if is_final || self.broken {
                break;
            }
        }
        if !job.keep_loaded {
            self.unload();
        }
        let Report { nodes, notes, vendor_cosine } = progress.report;
        let answered = outcome.answers.iter().any(Option::is_some);
        let placement = crate::job::placement(&nodes, self.info.always_on_device && answered);
        let (backend_time, load_time) = (progress.time, progress.load_time);
        Outcome { placement, nodes, notes, vendor_cosine, backend_time, load_time, ..outcome }
    }

    fn run_set(
        &mut self,
        job: &Job,
        set: usize,
        progress: &mut Progress,
    ) -> Result<Vec<Tensor>, Failure> {
        let inputs = TensorHeader::of_all(&job.inputs[set]);
        // Two fixed models may differ in the shapes of their outputs alone.
        let loaded = self.loaded.as_ref().filter(|_| job.fixed_models.is_empty());
        match loaded.filter(|it| it.case == job.case && it.shapes.allow(&inputs)) {
            Some(loaded) => progress.report.absorb(loaded.report.clone()),
            None => {
                let model = job.fixed_models.get(set).unwrap_or(job.model);
                let shapes = Shapes::covering(&model.graph, &inputs, &job.inputs[set + 1..]);
                self.load(&Job { model, ..*job }, shapes, progress)?;
            }
        }
        self.enter(Stage::Run, progress);
        let data: Vec<_> = data(&job.inputs[set]).collect();
        let blobs: Vec<_> = data.iter().map(|data| &data[..]).collect();
        self.request(&Request::Run { set, inputs }, &blobs, progress)
    }

    fn load(&mut self, job: &Job, shapes: Shapes, progress: &mut Progress) -> Result<(), Failure> {
        self.unload();
        progress.stage = Some(Stage::Load);
        if let Some(kind) = self.cannot_carry(&job.model.graph) {
            let message = format!("the runner cannot pass {kind} to or from this backend");
            return Err(progress.failure(FailureKind::Skipped, message));
        }
        let calibration = match job.calibration {
            _ if !self.backend.wants_calibration() => &[],
            [] => job.inputs,
            sets => sets,
        };
        let mut calibration = calibration.to_vec();
        let fits = |set: &Inputs| TensorHeader::of_all(set) == shapes.inputs;
        if calibration.iter().any(fits) {
            calibration.retain(fits);
        }
        let path = self.spill(job).map_err(|error| {
            progress.failure(FailureKind::Skipped, format!("cannot hand the model over: {error}"))
        })?;
        let model = path.is_none().then(|| job.model.encode_to_vec());
        let data: Vec<_> = calibration.iter().flat_map(data).collect();
        let blobs = model.as_deref().into_iter().chain(data.iter().map(|data| &data[..]));
        let blobs: Vec<_> = blobs.collect();
        // A board has no such folder.
        let keep_in = job.keep_in.filter(|_| self.backend.board().is_none()).map(Path::to_owned);
        let request = LoadRequest { keep_in, ..load_request(job, path, &shapes, &calibration) };
        let result = self.request(&Request::Load(request), &blobs, progress);
        progress.load_time = progress.load_time.or(result.is_ok().then_some(progress.last));
        // Even a failed load is ended by `unload`.
        let (case, report) = (job.case.to_owned(), progress.report.clone());
        // Many converters fix the shapes, so that other shapes need another conversion.
        let shapes = if progress.dynamic { shapes } else { Shapes::fixed(shapes.inputs) };
        self.loaded = Some(Loaded { case, shapes, report });
        result.map(drop)
    }

    /// A kind of value among the graph's inputs and outputs that the runner did not say it knows.
    fn cannot_carry(&self, graph: &GraphProto) -> Option<&'static str> {
        graph.fed_inputs().into_iter().chain(&graph.output).find_map(|value| {
            if value.container().is_some() && !self.info.containers {
                return Some("sequences or optionals");
            }
            let is_text = matches!(value.element_type(), Ok(Some(DType::String)));
            (is_text && !self.info.strings).then_some("strings")
        })
    }

    /// Writes a large model to the scratch folder, in place of the last one, and gives its path.
    fn spill(&mut self, job: &Job) -> io::Result<Option<PathBuf>> {
        if job.model.encoded_len() <= LARGEST_SENT {
            return Ok(None);
        }
        let (process, file) = (self.process.get_mut(), "large/model.onnx");
        model::write(&process.scratch().join(file), job.model).map_err(io::Error::other)?;
        process.share("large")?;
        Ok(Some(process.runners_scratch().join(file)))
    }

    /// The runner is waiting meanwhile, so the log divides exactly between the stages.
    fn enter(&mut self, stage: Stage, progress: &mut Progress) {
        progress.stage = Some(stage);
        self.process.get_mut().log().begin_stage();
    }

    fn unload(&mut self) {
        if self.loaded.take().is_some() && !self.broken {
            self.broken = protocol::write(self.process.get_mut(), &Request::Unload, &[]).is_err();
        }
    }

    fn request(
        &mut self,
        request: &Request,
        blobs: &[&[u8]],
        progress: &mut Progress,
    ) -> Result<Vec<Tensor>, Failure> {
        let outputs = match self.exchange(request, blobs, progress)? {
            (Reply::Done { outputs, details }, blobs) => {
                progress.absorb(details);
                protocol::tensors(outputs, &mut blobs.into_iter())
            }
            _ => Err(protocol::invalid("it said `ready` again")),
        };
        let outputs = outputs.map_err(|error| self.cut_short(error, progress))?;
        Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
    }

    /// Sends a request and waits for its final reply, unless that is a failure.
    fn exchange(
        &mut self,
        request: &Request,
        blobs: &[&[u8]],
        progress: &mut Progress,
    ) -> Result<(Reply, Vec<bytes::Bytes>), Failure> {
        let mut sent = protocol::write(self.process.get_mut(), request, blobs);
        loop {
            let received = sent.and_then(|()| protocol::read(&mut self.process));
            match received.map_err(|error| self.cut_short(error, progress))? {
                (Reply::Stage { stage }, _) => {
                    self.enter(stage, progress);
                    sent = protocol::write(self.process.get_mut(), &Request::Proceed, &[]);
                }
                (Reply::ReadLog, _) => {
                    let process = self.process.get_mut();
                    let log = process.log().text();
                    sent = protocol::write(process, &Request::Log, &[log.as_bytes()]);
                }
                (Reply::Failed { kind, message, detail, details }, _) => {
                    progress.absorb(details);
                    progress.detail = detail;
                    return Err(progress.failure(kind, message));
                }
                last => return Ok(last),
            }
        }
    }

    fn cut_short(&mut self, error: io::Error, progress: &Progress) -> Failure {
        self.broken = true;
        let (kind, message) = match error.kind() {
            io::ErrorKind::TimedOut => {
                let seconds = progress.timeout.as_secs_f64();
                (FailureKind::Timeout, format!("no answer within {seconds} s"))
            }
            io::ErrorKind::InvalidData => {
                (FailureKind::Error, format!("the runner broke the protocol: {error}"))
            }
            _ => match self.process.get_mut().ending() {
                Some(Ending::Exited(status)) => {
                    (FailureKind::Crash, format!("the process {}", os::describe_exit(status)))
                }
                Some(Ending::Lost(cause)) => {
                    self.lost = true;
                    (FailureKind::Unavailable, cause)
                }
                None => (FailureKind::Crash, "the process closed its socket".to_owned()),
            },
        };
        progress.failure(kind, message)
    }

    /// Takes the log, and reads the result in its light.
    fn conclude<T>(&mut self, result: Result<T, Failure>) -> (Result<T, Failure>, String) {
        let process = self.process.get_mut();
        let printed = std::mem::take(process.log());
        let log = printed.text();
        let patterns = &self.backend.manifest().patterns;
        let result = match result {
            Ok(value) => patterns.swapped_device(&log).map_or(Ok(value), |message| {
                Err(Failure { kind: FailureKind::Unavailable, stage: None, message })
            }),
            Err(failure) => Err(patterns.diagnose(failure, &printed.text_of_stage(), &log)),
        };
        let result = result.map_err(|failure| Failure {
            message: without_scratch(&failure.message, &process.runners_scratch()),
            ..failure
        });
        (result, log)
    }
}

fn data(inputs: &Inputs) -> impl Iterator<Item = Bytes> {
    inputs.iter().map(|(_, tensor)| tensor.portable())
}

fn load_request(
    job: &Job,
    path: Option<PathBuf>,
    shapes: &Shapes,
    calibration: &[Inputs],
) -> LoadRequest {
    let graph = &job.model.graph;
    let output = |value: &ValueInfoProto| OutputHeader {
        name: value.name.clone(),
        dtype: value.dtype().ok().flatten().map(|dtype| dtype.code()),
        shape: value.dims().and_then(|dims| dims.iter().map(Dimension::size).collect()),
    };
    let nodes = graph.node.iter().map(|node| NodeHeader {
        name: node.name.clone(),
        op: node.op_type.clone(),
        inputs: node.input.clone(),
        outputs: node.output.clone(),
    });
    let containers = graph.input.iter().chain(&graph.output).filter_map(ValueInfoProto::container);
    LoadRequest {
        case: job.case.to_owned(),
        path,
        keep_in: None,
        opset: job.model.opset().unwrap_or(0),
        inputs: shapes.inputs.clone(),
        dynamic_axes: shapes.dynamic_axes.clone(),
        outputs: graph.output.iter().map(output).collect(),
        containers: containers.map(|(kind, item)| (item.name, kind)).collect(),
        nodes: nodes.collect(),
        calibration: calibration.iter().map(TensorHeader::of_all).collect(),
    }
}

/// Drops the random part of paths, so that the same failure always has the same message.
fn without_scratch(message: &str, scratch: &Path) -> String {
    let scratch = scratch.to_string_lossy();
    if !message.contains(&*scratch) {
        return message.to_owned();
    }
    match regex::Regex::new(&format!(r"{}(/job\w+)?", regex::escape(&scratch))) {
        Ok(folder) => folder.replace_all(message, ".").into_owned(),
        Err(_) => message.to_owned(),
    }
}
