//! What can stop an exploration.

use std::path::{Path, PathBuf};

use miette::Diagnostic;
use opgauge_onnx::FileError;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] opgauge_engine::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Model(#[from] opgauge_model::Error),
    #[error(transparent)]
    Record(#[from] opgauge_results::Error),
    #[error("{} holds a run, whose report exploring would replace", path.display())]
    #[diagnostic(help("choose another --out"))]
    HoldsRun { path: PathBuf },
    #[error("no valid graph can be made from this selection")]
    #[diagnostic(help("loosen --op, --dtype or --opset"))]
    NoGraph,
    #[error("{} names a file outside its exploration's folder", path.display())]
    Outside { path: PathBuf },
    #[error("opgauge failed on graph {graph}; please report this, with the command")]
    Panicked { graph: u64 },
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| opgauge_onnx::Error::from(cause).in_file(path).into()
    }
}
