//! The folder that a run writes to, in which only our own files are ever replaced or removed.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use opgauge_onnx::file;
use opgauge_results::explore::Exploration;
use opgauge_results::findings::FINDINGS_FILE;
use opgauge_results::{CaseResult, JOURNAL_FILE, Log, RESULTS_FILE, Status};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, log_tail};

const LOGS: &str = "logs";
/// How far into a file its signature may lie.
const HEAD_BYTES: u64 = 4096;

/// What a run writes when it ends, and text that ours have near their start.
const REPORTS: &[(&str, &[&str])] = &[
    (RESULTS_FILE, RUN_SIGNATURE),
    (FINDINGS_FILE, RUN_SIGNATURE),
    ("report.html", &["content=\"opgauge\""]),
    ("junit.xml", &["<testsuites name=\"opgauge\""]),
];
/// What each of our JSON records opens with.
pub const RUN_SIGNATURE: &[&str] = &["\"format\":", "\"tool_version\":"];

/// A folder that holds nothing of anyone else's under the names that we write.
pub struct OutDir(PathBuf);

impl OutDir {
    /// Checks the folder, which need not exist yet. Nothing is written.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        if path.exists() && !path.is_dir() {
            return Err(Error::NotOurs { path: path.to_owned() });
        }
        for (name, signature) in REPORTS.iter().chain([&(JOURNAL_FILE, RUN_SIGNATURE)]) {
            refuse_foreign(&path.join(name), signature)?;
        }
        Ok(Self(path.to_owned()))
    }

    /// Fails if a run would replace the findings of an exploration.
    pub fn refuse_exploration(&self) -> Result<(), Error> {
        match Exploration::is_at(&self.0) {
            true => Err(Error::HoldsExploration { path: self.0.clone() }),
            false => Ok(()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Removes an earlier run's reports, which would pass for this run's if it were killed.
    pub(crate) fn remove_reports(&self) -> Result<(), Error> {
        REPORTS.iter().map(|(name, _)| self.0.join(name)).try_for_each(
            |path| match fs::remove_file(&path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    Err(Error::Io { path, cause })
                }
                _ => Ok(()),
            },
        )
    }

    /// Removes an earlier run's logs. One that stays does no harm, since no result points to it.
    pub(crate) fn remove_logs(&self) {
        let entries = fs::read_dir(self.0.join(LOGS)).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_str().is_some_and(is_log_name)) {
            let _ = fs::remove_file(entry.path());
        }
    }

    /// Saves what a backend printed for a result that needs explaining.
    pub(crate) fn write_log(&self, result: &CaseResult, log: &str) -> Result<Option<Log>, Error> {
        if log.trim().is_empty() || matches!(*result.status, Status::Pass | Status::Inconclusive) {
            return Ok(None);
        }
        let path = format!("{LOGS}/{}", log_name(&result.case, &result.backend));
        file::write(&self.0.join(&path), log)?;
        Ok(Some(Log { path: Some(path), tail: log_tail(log) }))
    }
}

/// Fails if `path` exists and is not a plain file that is empty or starts as ours do.
pub fn refuse_foreign(path: &Path, signature: &[&str]) -> Result<(), Error> {
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    let mut head = Vec::new();
    if metadata.is_file() {
        fs::File::open(path)
            .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
            .map_err(Error::io(path))?;
    }
    let head = String::from_utf8_lossy(&head);
    if metadata.is_file() && (head.is_empty() || signature.iter().all(|text| head.contains(text))) {
        Ok(())
    } else {
        Err(Error::NotOurs { path: path.to_owned() })
    }
}

/// A file name that is safe everywhere, whatever the ids hold. It ends in a check on itself, by
/// which we know our own logs.
fn log_name(case: &str, backend: &str) -> String {
    let slug = |id: &str, limit| -> String {
        let safe = |c: char| if c.is_ascii_alphanumeric() || "-=@".contains(c) { c } else { '_' };
        id.chars().take(limit).map(safe).collect()
    };
    let unique = xxh3_64(format!("{case}\0{backend}").as_bytes()) as u32;
    let stem = format!("{}.{}.{unique:08x}", slug(case, 120), slug(backend, 60));
    format!("{stem}{}", log_suffix(&stem))
}

fn log_suffix(stem: &str) -> String {
    format!("{:08x}.log", xxh3_64(stem.as_bytes()) as u32)
}

fn is_log_name(name: &str) -> bool {
    let parts = name.split_at_checked(name.len().saturating_sub(log_suffix("").len()));
    parts.is_some_and(|(stem, suffix)| suffix == log_suffix(stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_id_cannot_steer_its_log_out_of_the_folder() {
        for case in ["../../etc/passwd", "/abs", "..", "a\\b", "模型/一", &"x".repeat(999)] {
            let name = log_name(case, "files:dir=../x");
            assert!(
                !name.contains(['/', '\\']) && name.len() < 255 && is_log_name(&name),
                "{name}"
            );
        }
        assert_ne!(log_name("a/b", "ort"), log_name("a_b", "ort"));
    }

    #[test]
    fn only_our_own_logs_are_removed() {
        let dir = tempfile::tempdir().unwrap();
        let out = OutDir::claim(dir.path()).unwrap();
        let log = out
            .write_log(&CaseResult::new("a", "b", opgauge_results::Verdict::CRASH), "boom\n")
            .unwrap();
        let ours = dir.path().join(log.unwrap().path.unwrap());
        let theirs = dir.path().join("logs/train.0123456789abcdef.log");
        fs::write(&theirs, "mine").unwrap();
        assert_eq!(fs::read_to_string(&ours).unwrap(), "boom\n");
        out.remove_logs();
        assert!(!ours.exists() && theirs.exists());
    }
}
