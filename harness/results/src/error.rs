//! What can go wrong with stored results, journals and baselines.

use std::io;
use std::path::{Path, PathBuf};

use opgauge_onnx::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: no results.json here; give a folder that `opgauge run --out` wrote", path.display())]
    NoResults { path: PathBuf },
    #[error(
        "{}: written in format {found} by a newer opgauge; this one reads up to format {newest}",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u64, newest: u32 },
    #[error("{}: the file is empty or truncated", path.display())]
    Truncated { path: PathBuf },
    #[error("{}: not a valid {kind}: {cause}", path.display())]
    Malformed { path: PathBuf, kind: &'static str, cause: String },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
