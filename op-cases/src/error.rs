//! Why cases could not be selected or built.

use std::path::PathBuf;

use miette::{Diagnostic, NamedSource, SourceSpan};

/// Every variant but [`Error::NotCovered`] is bad usage or input.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// A mistake in a TOML case file.
    #[error(transparent)]
    #[diagnostic(transparent)]
    File(Box<FileError>),
    /// A file or test folder that cannot be read, or is malformed.
    #[error("{}: {cause}", path.display())]
    Path { path: PathBuf, cause: String },
    /// A selection that makes no sense or matches nothing.
    #[error("{message}")]
    Selection {
        message: String,
        #[help]
        help: Option<String>,
    },
    /// A valid case that lies outside what opgauge handles.
    #[error("{0}")]
    NotCovered(String),
}

impl Error {
    pub(crate) fn path(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Path { path: path.into(), cause: cause.to_string() }
    }
}

/// A mistake at a line of a case file.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{file}:{line}: {message}")]
pub struct FileError {
    pub(crate) file: String,
    pub(crate) line: usize,
    pub(crate) message: String,
    #[help]
    pub(crate) help: Option<String>,
    /// Absent if the lines around the mistake are too long to quote.
    #[source_code]
    pub(crate) text: Option<NamedSource<String>>,
    #[label]
    pub(crate) span: SourceSpan,
}
