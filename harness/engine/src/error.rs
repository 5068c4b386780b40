//! What can stop one case, and what can stop a whole run.

use std::io;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use opgauge_onnx::FileError;

/// A case that cannot be put to any backend. The other cases still run.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum CaseError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Build(#[from] Box<opgauge_cases::Error>),
    #[error("case {case} is malformed: {cause}")]
    Malformed { case: String, cause: String },
    #[error("opgauge itself failed on case {case}")]
    #[diagnostic(help("this is a bug in opgauge; the line above says where"))]
    Panicked { case: String },
}

/// A fault that ends the command.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Results(#[from] opgauge_results::Error),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} was not written by opgauge, so it will not be replaced", path.display())]
    #[diagnostic(help("move it, or choose another --out"))]
    NotOurs { path: PathBuf },
    #[error("{} holds an exploration, whose findings will not be replaced", path.display())]
    #[diagnostic(help("choose another --out"))]
    HoldsExploration { path: PathBuf },
    #[error("backend {id} is given twice")]
    DuplicateBackend { id: String },
    #[error("cannot resume {}: it was started with {what} {then}, not {now}", path.display())]
    #[diagnostic(help(
        "repeat the first command with --resume, or give --replace to start afresh"
    ))]
    AnotherRun { path: PathBuf, what: &'static str, then: String, now: String },
    #[error("{} holds unfinished work, so it will not be replaced", path.display())]
    #[diagnostic(help(
        "add --resume to complete it or --replace to discard it, or choose another --out"
    ))]
    Unfinished { path: PathBuf },
    #[error("{backend} is unavailable: {cause}")]
    #[diagnostic(help(
        "nothing was measured, and the earlier results in {} are as they were; \
         --replace goes on without them",
        path.display()
    ))]
    DidNotStart { backend: String, cause: String, path: PathBuf },
    #[error("the run stopped: {cause}")]
    #[diagnostic(help("finished results are kept; repeat the command with --resume"))]
    Stopped { cause: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Case(#[from] CaseError),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
