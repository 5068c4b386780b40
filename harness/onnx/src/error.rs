//! What can be wrong with ONNX data, and with the file that holds it.

use std::path::{Path, PathBuf};

/// A fault in a tensor or a model.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The data breaks the format's rules, or one of our limits.
    #[error("{0}")]
    Malformed(String),
    /// The data is valid ONNX of a kind that opgauge does not cover, such as complex numbers.
    #[error("{0}")]
    NotCovered(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub fn in_file(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), cause: self }
    }

    /// Says which part of a model the fault is in.
    pub(crate) fn within(self, part: &str) -> Self {
        match self {
            Self::NotCovered(cause) => Self::NotCovered(format!("{part}: {cause}")),
            other => Self::Malformed(format!("{part}: {other}")),
        }
    }
}

/// An [`Error`] with the file that it came from.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: Error,
}

impl FileError {
    pub fn is_not_covered(&self) -> bool {
        matches!(self.cause, Error::NotCovered(_))
    }
}

/// Runs `work`, naming `path` in its error.
pub(crate) fn at<T>(path: &Path, work: impl FnOnce() -> Result<T, Error>) -> Result<T, FileError> {
    work().map_err(|error| error.in_file(path))
}

macro_rules! malformed {
    ($($message:tt)*) => { $crate::Error::Malformed(format!($($message)*)) };
}
pub(crate) use malformed;
