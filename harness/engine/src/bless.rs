//! Blesses a baseline file with a run, knowing which cases that run left out.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use opgauge_cases::{Error, Opsets, Selection, Tier, select};
use opgauge_onnx::file::folder_of;
use opgauge_results::{Baseline, Run, SelectionRecord, Unmeasured};

#[derive(Debug, thiserror::Error)]
pub enum BlessError {
    #[error(transparent)]
    File(#[from] opgauge_results::Error),
    #[error("blessing needs the run's cases: {0}")]
    Cases(Box<Error>),
}

/// Creates or rewrites the baseline at `path` so that `run` passes it.
pub fn bless(path: &Path, run: &Run) -> Result<Baseline, BlessError> {
    let unmeasured = unmeasured(&run.selection).map_err(|error| BlessError::Cases(error.into()))?;
    let _lock =
        lock(path).map_err(|cause| opgauge_results::Error::Io { path: path.to_owned(), cause })?;
    // Read now, not before the run, so that an edit or a blessing made meanwhile is kept.
    let old = Baseline::read(path)?;
    let blessed = old.blessed(run, &unmeasured);
    if blessed != old {
        blessed.write(path)?;
    }
    Ok(blessed)
}

/// Waits until no one else is blessing the file, and creates it if need be.
fn lock(path: &Path) -> io::Result<File> {
    fs::create_dir_all(folder_of(path))?;
    loop {
        let file = File::options().create(true).append(true).open(path)?;
        // Some network file systems have no locks; blessing there goes ahead without one.
        let is_locked = file.lock().is_ok();
        // Whoever held the lock has replaced the file, and the next in line locks the new one.
        if !is_locked || file.metadata()?.ino() == fs::metadata(path)?.ino() {
            return Ok(file);
        }
    }
}

/// The cases around a selection, which blessing its results must leave as they were.
fn unmeasured(record: &SelectionRecord) -> Result<Unmeasured, Error> {
    let ids = |tier: Tier| -> Result<Vec<String>, Error> {
        let paths: Vec<PathBuf> = record.cases.iter().map(PathBuf::from).collect();
        let asked = record.opsets.as_deref().and_then(|opsets| opsets.parse().ok());
        let mut ids = Vec::new();
        for opsets in asked.into_iter().chain([Opsets::Default]) {
            let selection =
                Selection { opsets, tier, paths: paths.clone(), ..Selection::default() };
            ids.extend(select(&selection)?.iter().map(|case| case.id().to_owned()));
        }
        Ok(ids)
    };
    let all = ids(Tier::Full)?;
    let full = matches!(record.tier.as_deref().map(str::parse), Some(Ok(Tier::Full)));
    Ok(Unmeasured { usual: if full { all.clone() } else { ids(Tier::Standard)? }, all })
}
