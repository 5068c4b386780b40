//! What can stop the examination of a model.

use std::path::{Path, PathBuf};

use miette::Diagnostic;
use opgauge_onnx::FileError;
use opgauge_results::Status;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] opgauge_engine::Error),
    /// A file of inputs that does not fit the model.
    #[error("{}: {cause}", path.display())]
    Input { path: PathBuf, cause: String },
    #[error("--shape {name}: {cause}")]
    Shape { name: String, cause: String },
    #[error("cannot make up input `{name}`: {cause}")]
    #[diagnostic(help("give its data with --inputs, or its size with --shape"))]
    NoInput { name: String, cause: String },
    #[error("{backend} is unavailable: {cause}")]
    Unavailable { backend: String, cause: String },
    #[error("{} is the model that was given, so it will not be replaced", path.display())]
    #[diagnostic(help("choose another --out"))]
    OntoOriginal { path: PathBuf },
    #[error("{} gives {status} on {backend}, so there is nothing to shrink", path.display())]
    NothingToShrink { path: PathBuf, status: Status, backend: String },
    /// Time is up, or the user has asked to stop.
    #[error("the work was stopped before it had a result")]
    Stopped,
    #[error("--freeze {name}: {cause}")]
    Freeze { name: String, cause: String },
    #[error("{}: it cannot be written at opset {opset}: {cause}", path.display())]
    Opset { path: PathBuf, opset: i64, cause: String },
    #[error("{}: the failure needs the model's own weights, so nothing was written", path.display())]
    #[diagnostic(help("--keep-weights writes a reproducer that holds {weights}"))]
    NeedsWeights { path: PathBuf, weights: String },
    /// The model breaks the spec or a limit, on the inputs that it was given.
    #[error("{}: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
}

/// Takes being stopped as an ending, for work that keeps what it has.
pub(crate) fn was_stopped(result: Result<(), Error>) -> Result<bool, Error> {
    match result {
        Err(Error::Stopped) => Ok(true),
        other => other.map(|()| false),
    }
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| opgauge_onnx::Error::from(cause).in_file(path).into()
    }
}
