//! Internal to opgauge: terminal, HTML, JUnit, Markdown and CSV reports.
//!
//! Accuracy totals and the support matrix are each computed once, from a [`Run`] alone,
//! and every format renders those.

mod accuracy;
pub mod audit;
pub mod check;
pub mod diff;
mod excerpt;
mod explain;
pub mod explore;
pub mod finding;
mod html;
mod junit;
pub mod layers;
mod private;
pub mod shrink;
mod support;
pub mod sweep;
mod table;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use opgauge_onnx::{FileError, file};
use opgauge_results::Run;

pub use explain::{explain, gate_failures};
pub use junit::junit;
pub use private::without_private_paths;

/// Why a report could not be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} was not written by opgauge, so it was left alone: move it, or choose another --out", path.display())]
    NotOurs { path: PathBuf },
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Results(#[from] opgauge_results::Error),
}

/// Writes `report.html`, `findings.json` and the support matrix for one run, or for a history
/// merged into one, and returns the path of the first.
pub fn write(run: &Run, dir: &Path) -> Result<PathBuf, Error> {
    run.findings().write(dir)?;
    let run = &private::without_private_paths(run);
    let table = table::Table::new(run);
    let matrices = support::matrices(&table);
    let report = dir.join("report.html");
    file::write(&report, html::report(&table, &matrices))?;
    let markdown = support::markdown::render(run, &matrices);
    replace(&dir.join("support-matrix.md"), support::markdown::OPENING, markdown.as_bytes())?;
    let csv = support::csv::render(run, &matrices);
    replace(&dir.join("support-matrix.csv"), support::csv::OPENING, &csv)?;
    Ok(report)
}

/// Writes a file, unless the user has one of that name that does not open as ours do.
fn replace(path: &Path, opening: &str, contents: &[u8]) -> Result<(), Error> {
    let mut found = Vec::new();
    let read =
        File::open(path).and_then(|old| old.take(opening.len() as u64).read_to_end(&mut found));
    if read.is_ok_and(|length| length > 0) && found != opening.as_bytes() {
        return Err(Error::NotOurs { path: path.to_owned() });
    }
    Ok(file::write(path, contents)?)
}
