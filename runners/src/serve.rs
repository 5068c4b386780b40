//! The runner's side of the protocol, for engines written in Rust.
//!
//! A runner is this executable started again with a variable in its environment, so `main` must
//! offer its engines before it does anything else.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::time::Instant;

use bytes::Bytes;
use opgauge_onnx::{DType, Tensor};

use crate::protocol::{self, LoadRequest, Reply, ReplyDetails, Request, TensorHeader};
use crate::{FailureKind, Info, Inputs, Report, Stage, command, files, os};

pub(crate) const SERVE_VARIABLE: &str = "OPGAUGE_SERVE";

/// An inference engine. A panic in it is reported as a crash.
pub trait Engine {
    /// Called once, before any model. A fault makes the backend unavailable.
    fn start(&mut self, context: &mut Context) -> Result<Info, Fault>;
    fn load(&mut self, load: Load, context: &mut Context) -> Result<Box<dyn Model>, Fault>;
}

/// A loaded model.
pub trait Model {
    /// Takes inputs and gives outputs in the graph's order.
    fn run(&mut self, inputs: Inputs, context: &mut Context) -> Result<Vec<Tensor>, Fault>;
}

/// A model to load.
#[derive(Debug)]
pub struct Load {
    pub case: String,
    /// The serialised model. Empty if there is a `path`.
    pub bytes: Bytes,
    /// The model on disk, for one with external data.
    pub path: Option<PathBuf>,
    /// The inputs that will be fed first.
    pub inputs: Vec<Value>,
    /// For each input, the axes along which later sets have other sizes. This model gets those
    /// sets only if the engine calls [`Context::accept_dynamic_axes`].
    pub dynamic_axes: Vec<Vec<usize>>,
    pub outputs: Vec<Value>,
    pub calibration: Vec<Inputs>,
}

/// A graph input or output. An input's type and shape are always known.
#[derive(Debug, Clone)]
pub struct Value {
    pub name: String,
    pub dtype: Option<DType>,
    pub shape: Option<Vec<usize>>,
    /// The name of the node that gives an output, and which of its outputs this is.
    pub(crate) producer: Option<(String, usize)>,
}

/// Why an engine has no answer.
#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FailureKind,
    pub message: String,
}

impl Fault {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn error(message: impl ToString) -> Self {
        Self::new(FailureKind::Error, message)
    }

    pub fn unsupported(message: impl ToString) -> Self {
        Self::new(FailureKind::Unsupported, message)
    }

    /// A limit of the code between opgauge and the engine.
    pub fn skipped(message: impl ToString) -> Self {
        Self::new(FailureKind::Skipped, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }
}

/// An engine's line to the supervisor.
#[derive(Debug)]
pub struct Context {
    socket: UnixStream,
    set: usize,
    dynamic: bool,
    /// Sent with the next reply.
    pub report: Report,
}

/// If this process was started as the runner `name`, serves the engine made from the backend's
/// options and exits. Otherwise returns at once.
pub fn serve_if_asked<E: Engine>(
    name: &str,
    make: impl FnOnce(&BTreeMap<String, String>) -> Result<E, Fault>,
) {
    if std::env::var_os(SERVE_VARIABLE).is_none_or(|asked| asked != name) {
        return;
    }
    match Context::connect().and_then(|mut context| context.serve(make)) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            eprintln!("the runner lost its supervisor: {error}");
            std::process::exit(1)
        }
        _ => std::process::exit(0),
    }
}

/// [`serve_if_asked`] for an engine that this executable lacks.
pub fn decline_if_asked(name: &str, reason: &str) {
    serve_if_asked::<files::Files>(name, |_| Err(Fault::unavailable(reason)));
}

/// [`serve_if_asked`] for this crate's own engines: `files`, and described toolchains.
pub fn serve_own_if_asked() {
    serve_if_asked(files::NAME, files::Files::new);
    serve_if_asked(command::NAME, command::Programs::new);
}

impl Context {
    /// Announces what comes next, so that a crash has a stage. Loading starts in `Load`.
    pub fn stage(&mut self, stage: Stage) {
        // If the supervisor has gone, the reply will find that out.
        let _ = self.send(&Reply::Stage { stage }, &[]).and_then(|()| self.receive());
    }

    /// Says that the model being loaded takes other sizes along [`Load::dynamic_axes`].
    pub fn accept_dynamic_axes(&mut self) {
        self.dynamic = true;
    }

    /// All that this process and its children have printed since the job began.
    pub(crate) fn log(&mut self) -> String {
        let reply = self.send(&Reply::ReadLog, &[]).and_then(|()| self.receive());
        let log = reply.ok().and_then(|(_, blobs)| blobs.into_iter().next());
        String::from_utf8_lossy(&log.unwrap_or_default()).into_owned()
    }

    /// Which of the job's sets of inputs is being run.
    pub(crate) fn set(&self) -> usize {
        self.set
    }

    fn connect() -> io::Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        // Nothing else is to read from the supervisor's socket.
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        Ok(Self { socket, set: 0, dynamic: false, report: Report::default() })
    }

    fn receive(&mut self) -> io::Result<(Request, Vec<Bytes>)> {
        protocol::read(&mut self.socket)
    }

    /// Sends a message after everything printed so far, so that the log is complete.
    fn send(&mut self, reply: &Reply, blobs: &[&[u8]]) -> io::Result<()> {
        let _ = io::stdout().flush();
        os::flush_c_streams();
        protocol::write(&mut self.socket, reply, blobs)
    }

    fn serve<E: Engine>(
        &mut self,
        make: impl FnOnce(&BTreeMap<String, String>) -> Result<E, Fault>,
    ) -> io::Result<()> {
        let (Request::Hello { options, .. }, _) = self.receive()? else {
            return Err(protocol::invalid("the first request was not `hello`"));
        };
        let started = make(&options).and_then(|mut engine| Ok((engine.start(self)?, engine)));
        let (info, mut engine) = match started {
            Ok(started) => started,
            Err(fault) => return self.answer(|_| Err(fault)),
        };
        self.send(&Reply::Ready { protocol: protocol::VERSION, info }, &[])?;
        let mut model: Option<Box<dyn Model>> = None;
        loop {
            match self.receive()? {
                (Request::Load(request), blobs) => {
                    let load = unpack(request, blobs)?;
                    self.answer(|context| {
                        model = Some(engine.load(load, context)?);
                        Ok(Vec::new())
                    })?;
                }
                (Request::Run { set, inputs }, blobs) => {
                    let inputs = protocol::tensors(inputs, &mut blobs.into_iter())?;
                    let model = model.as_mut().ok_or_else(|| protocol::invalid("no model"))?;
                    self.set = set;
                    self.answer(|context| model.run(inputs, context))?;
                }
                (Request::Unload, _) => model = None,
                _ => return Err(protocol::invalid("a request came out of turn")),
            }
        }
    }

    fn answer(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<Vec<Tensor>, Fault>,
    ) -> io::Result<()> {
        let start = Instant::now();
        let result = panic::catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|cause| {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Fault::new(FailureKind::Crash, format!("panicked: {text}")))
        });
        let report = std::mem::take(&mut self.report);
        let dynamic = std::mem::take(&mut self.dynamic);
        let details = ReplyDetails { seconds: start.elapsed().as_secs_f64(), dynamic, report };
        match result {
            Ok(tensors) => {
                let outputs = tensors.iter().map(|tensor| TensorHeader::of("", tensor)).collect();
                let data: Vec<_> = tensors.iter().map(Tensor::portable).collect();
                let blobs: Vec<_> = data.iter().map(|data| &data[..]).collect();
                self.send(&Reply::Done { outputs, details }, &blobs)
            }
            Err(Fault { kind, message }) => {
                self.send(&Reply::Failed { kind, message, detail: String::new(), details }, &[])
            }
        }
    }
}

fn unpack(request: LoadRequest, blobs: Vec<Bytes>) -> io::Result<Load> {
    let mut blobs = blobs.into_iter();
    let bytes = if request.path.is_none() { blobs.next() } else { None };
    let calibration = request.calibration.into_iter().map(|set| protocol::tensors(set, &mut blobs));
    let value = |name: String, dtype: Option<i32>, shape| Value {
        producer: request.nodes.iter().find_map(|node| {
            Some((node.name.clone(), node.outputs.iter().position(|output| *output == name)?))
        }),
        name,
        dtype: dtype.and_then(|code| DType::from_code(code.into()).ok()),
        shape,
    };
    let inputs =
        request.inputs.into_iter().map(|it| value(it.name, Some(it.dtype), Some(it.shape)));
    let outputs = request.outputs.into_iter().map(|it| value(it.name, it.dtype, it.shape));
    Ok(Load {
        case: request.case,
        bytes: bytes.unwrap_or_default(),
        path: request.path,
        inputs: inputs.collect(),
        dynamic_axes: request.dynamic_axes,
        outputs: outputs.collect(),
        calibration: calibration.collect::<io::Result<_>>()?,
    })
}
