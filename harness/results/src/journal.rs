//! The append-only journal, which keeps finished results when a run is killed.
//!
//! Its first line is the run without results. Each later line is `{"backend": ...}` or
//! `{"result": ...}`, and replaces any earlier one with the same id.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use opgauge_onnx::file;
use serde::{Deserialize, Serialize};

use crate::store::{MAX_RESULTS_BYTES, refuse_newer};
use crate::{BackendRecord, CaseResult, Error, Run};

pub const JOURNAL_FILE: &str = "journal.jsonl";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    Backend(Box<Cow<'a, BackendRecord>>),
    Result(Box<Cow<'a, CaseResult>>),
}

/// A journal that is open for writing. It is locked, so two runs cannot share one folder.
#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: File,
    /// The length of the whole lines.
    len: u64,
}

impl Journal {
    /// Starts `dir/journal.jsonl` afresh, with what `run` holds so far.
    pub fn create(dir: &Path, run: &Run) -> Result<Self, Error> {
        let mut journal = Self::open(dir)?;
        journal.cut_back()?;
        journal.write_line(&Run { complete: false, ..run.without_results() })?;
        run.results.iter().try_for_each(|result| journal.append(result))?;
        Ok(journal)
    }

    /// Reopens the journal in `dir`, with the run that it holds. `None` if nothing was recorded.
    pub fn resume(dir: &Path) -> Result<Option<(Self, Run)>, Error> {
        if !dir.join(JOURNAL_FILE).exists() {
            return Ok(None);
        }
        let mut journal = Self::open(dir)?;
        let lines = whole_lines(&journal.path)?;
        if lines.is_empty() {
            return Ok(None);
        }
        let run = parse(&journal.path, &lines)?;
        journal.len = lines.len() as u64;
        journal.cut_back()?;
        Ok(Some((journal, run)))
    }

    /// Fails if a run is writing to the journal in `dir`.
    pub fn refuse_if_in_use(dir: &Path) -> Result<(), Error> {
        if dir.join(JOURNAL_FILE).exists() { Self::open(dir).map(drop) } else { Ok(()) }
    }

    /// Reads a journal file as an incomplete run, leaving out a torn last line.
    pub fn read(path: &Path) -> Result<Run, Error> {
        parse(path, &whole_lines(path)?)
    }

    pub fn append(&mut self, result: &CaseResult) -> Result<(), Error> {
        self.write_line(&Line::Result(Box::new(Cow::Borrowed(result))))
    }

    /// Records a backend, or what has since been learnt about it.
    pub fn append_backend(&mut self, backend: &BackendRecord) -> Result<(), Error> {
        self.write_line(&Line::Backend(Box::new(Cow::Borrowed(backend))))
    }

    fn open(dir: &Path) -> Result<Self, Error> {
        fs::create_dir_all(dir).map_err(Error::io(dir))?;
        let path = dir.join(JOURNAL_FILE);
        let file =
            File::options().create(true).append(true).open(&path).map_err(Error::io(&path))?;
        // Some network file systems have no locks; a run there goes ahead without one.
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            let cause = io::Error::other("another run is writing here; give each its own --out");
            return Err(Error::Io { path, cause });
        }
        Ok(Self { path, file, len: 0 })
    }

    fn write_line(&mut self, value: &impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(value).expect("records have only string keys");
        line.push(b'\n');
        if let Err(cause) = self.file.write_all(&line) {
            // A full disk leaves half a line, which would spoil the next one.
            self.cut_back()?;
            return Err(Error::Io { path: self.path.clone(), cause });
        }
        self.len += line.len() as u64;
        Ok(())
    }

    fn cut_back(&self) -> Result<(), Error> {
        self.file.set_len(self.len).map_err(Error::io(&self.path))
    }
}

fn whole_lines(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::from(file::read(path, MAX_RESULTS_BYTES)?);
    bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
    Ok(bytes)
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Run, Error> {
    let malformed = |number: usize, error: serde_json::Error| Error::Malformed {
        path: path.to_owned(),
        kind: "journal",
        cause: format!("line {number}: {error}"),
    };
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').zip(1..);
    let (head, _) = lines.next().ok_or_else(|| Error::Truncated { path: path.to_owned() })?;
    refuse_newer(path, head)?;
    let mut run: Run = serde_json::from_slice(head).map_err(|error| malformed(1, error))?;
    let mut results = BTreeMap::new();
    for (line, number) in lines {
        match serde_json::from_slice(line).map_err(|error| malformed(number, error))? {
            Line::Backend(backend) => {
                let backend = backend.into_owned();
                match run.backends.iter_mut().find(|known| known.id == backend.id) {
                    Some(known) => *known = backend,
                    None => run.backends.push(backend),
                }
            }
            Line::Result(result) => {
                results.insert((result.case.clone(), result.backend.clone()), result.into_owned());
            }
        }
    }
    run.results = results.into_values().collect();
    run.complete = false;
    run.sort();
    Ok(run)
}
