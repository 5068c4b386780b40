//! Reads and writes results.json.

use std::collections::HashSet;
use std::path::Path;

use opgauge_onnx::file;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, FORMAT, JOURNAL_FILE, Journal, Run};

pub const RESULTS_FILE: &str = "results.json";

/// Room for two million results. A journal has the same limit.
pub(crate) const MAX_RESULTS_BYTES: u64 = 4 << 30;

impl Run {
    /// Reads a results file, or the one in a folder. A folder that holds only a journal, as a
    /// killed run leaves it, gives an incomplete run.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (results, journal) = (path.join(RESULTS_FILE), path.join(JOURNAL_FILE));
        if !path.is_dir() {
            read_file(path)
        } else if results.exists() {
            read_file(&results)
        } else if journal.exists() {
            Journal::read(&journal)
        } else {
            Err(Error::NoResults { path: path.to_owned() })
        }
    }

    /// Writes `dir/results.json` atomically, making the folder if need be.
    pub fn write(&self, dir: &Path) -> Result<(), Error> {
        Ok(file::write(&dir.join(RESULTS_FILE), self.to_json())?)
    }

    /// JSON with one result to a line, which `grep` and `diff` can work with.
    pub fn to_json(&self) -> String {
        const PLAIN: &str = "records have only string keys";
        let head = serde_json::to_string_pretty(&self.without_results()).expect(PLAIN);
        let mut json = head.strip_suffix("]\n}").expect("`results` is the last field").to_owned();
        for (i, result) in self.results.iter().enumerate() {
            json += if i == 0 { "\n    " } else { ",\n    " };
            json += &serde_json::to_string(result).expect(PLAIN);
        }
        json + "\n  ]\n}\n"
    }

    /// The JSON Schema of results.json.
    pub fn schema() -> impl serde::Serialize {
        schemars::schema_for!(Self)
    }

    /// Everything but the results.
    pub fn without_results(&self) -> Self {
        Self {
            tool_version: self.tool_version.clone(),
            date: self.date.clone(),
            host: self.host.clone(),
            selection: self.selection.clone(),
            settings: self.settings.clone(),
            shards: self.shards.clone(),
            malformed: self.malformed.clone(),
            backends: self.backends.clone(),
            results: Vec::new(),
            ..*self
        }
    }
}

fn read_file(path: &Path) -> Result<Run, Error> {
    let kind = "results file";
    let mut run: Run = read_record(path, kind, |run: &Run| run.format)?;
    for backend in run.backends.iter_mut().filter(|backend| backend.name.is_empty()) {
        backend.name_from_id();
    }
    check(&run).map_err(|cause| Error::Malformed { path: path.to_owned(), kind, cause })?;
    Ok(run)
}

/// Reads one of the JSON records, which a message calls a `kind`.
pub(crate) fn read_record<T: DeserializeOwned>(
    path: &Path,
    kind: &'static str,
    format: impl Fn(&T) -> u32,
) -> Result<T, Error> {
    let bytes = file::read(path, MAX_RESULTS_BYTES)?;
    let text = file::decode_text(&bytes).map_err(|error| error.in_file(path))?;
    let parsed = serde_json::from_str(&text);
    if !parsed.as_ref().is_ok_and(|record| format(record) <= FORMAT) {
        refuse_newer(path, text.as_bytes())?;
    }
    parsed.map_err(|error| match error.is_eof() {
        true => Error::Truncated { path: path.to_owned() },
        false => Error::Malformed { path: path.to_owned(), kind, cause: error.to_string() },
    })
}

/// A newer format may fail to parse in any way, so its version is read alone.
pub(crate) fn refuse_newer(path: &Path, json: &[u8]) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    match serde_json::from_slice(json) {
        Ok(Versioned { format }) if format > FORMAT.into() => {
            Err(Error::NewerFormat { path: path.to_owned(), found: format, newest: FORMAT })
        }
        _ => Ok(()),
    }
}

/// Refuses what would make a comparison silently miss a result.
fn check(run: &Run) -> Result<(), String> {
    let mut backends = HashSet::new();
    if let Some(twice) = run.backends.iter().find(|backend| !backends.insert(&backend.id)) {
        return Err(format!("backend {:?} is listed twice", twice.id));
    }
    let mut seen = HashSet::new();
    for result in &run.results {
        let (case, backend) = (&result.case, &result.backend);
        if !backends.contains(backend) {
            return Err(format!("case {case:?} names backend {backend:?}, which is not listed"));
        }
        if !seen.insert((case, backend)) {
            return Err(format!("case {case:?} has two results on {backend:?}"));
        }
    }
    Ok(())
}
