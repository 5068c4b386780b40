//! Sets several runs side by side as one, with a backend record for each version and date.

use std::collections::HashSet;

use crate::{BackendRecord, CaseResult, Origin, Run};

/// One backend's share of one run.
struct Column {
    record: BackendRecord,
    origin: Origin,
    results: Vec<CaseResult>,
}

/// One run that holds all of these. Backends of one name are adjacent, in order of version and
/// then date, and an id that would repeat gains its date.
pub fn history(mut runs: Vec<Run>) -> Run {
    runs.sort_by(|a, b| a.date.cmp(&b.date));
    if runs.len() <= 1 {
        return runs.pop().unwrap_or_default();
    }
    let mut history = runs[runs.len() - 1].without_results();
    history.complete = runs.iter().all(|run| run.complete);
    history.malformed = runs.iter().flat_map(|run| run.malformed.clone()).collect();
    history.shards = runs.iter().rev().find_map(|run| run.shards.clone());

    let mut columns: Vec<Column> = Vec::new();
    for column in runs.into_iter().flat_map(split) {
        match columns.iter_mut().rfind(|known| known.origin.id == column.origin.id) {
            Some(known) if known.is_continued_by(&column) => known.results.extend(column.results),
            _ => columns.push(column),
        }
    }
    let names: Vec<String> = columns.iter().map(|column| column.record.name.clone()).collect();
    columns.sort_by_cached_key(|Column { record, origin, .. }| {
        let first_seen = names.iter().position(|name| *name == record.name);
        (first_seen, version_numbers(record), origin.date.clone())
    });

    history.backends.clear();
    let ids: Vec<String> = (0..columns.len()).map(|i| unique_id(&columns, i)).collect();
    for (Column { record, origin, results }, id) in columns.into_iter().zip(ids) {
        history
            .results
            .extend(results.into_iter().map(|r| CaseResult { backend: id.clone(), ..r }));
        let spec = Some(record.spec().to_owned());
        history.backends.push(BackendRecord { id, spec, origin: Some(origin), ..record });
    }
    history.sort();
    history
}

fn split(mut run: Run) -> Vec<Column> {
    let backends = std::mem::take(&mut run.backends);
    let column = |mut record: BackendRecord| Column {
        results: run.results.extract_if(.., |result| result.backend == record.id).collect(),
        origin: record.origin.take().unwrap_or_else(|| Origin {
            id: record.id.clone(),
            date: run.date.clone(),
            tool_version: run.tool_version.clone(),
            host: run.host.clone(),
            selection: run.selection.clone(),
            settings: run.settings.clone(),
        }),
        record,
    };
    backends.into_iter().map(column).collect()
}

impl Column {
    /// Whether `other` measured other cases in the same way, as `--op Sin` and `--op Cos` do.
    fn is_continued_by(&self, other: &Self) -> bool {
        let cases: HashSet<&str> = self.results.iter().map(|result| result.case.as_str()).collect();
        let (ours, theirs) = (&self.origin, &other.origin);
        self.record.is_available()
            && other.record.is_available()
            && self.record.exact_profile() == other.record.exact_profile()
            && (&ours.settings, &ours.selection.cases)
                == (&theirs.settings, &theirs.selection.cases)
            && other.results.iter().all(|result| !cases.contains(result.case.as_str()))
    }
}

fn version_numbers(record: &BackendRecord) -> Vec<u64> {
    let version = record.version.as_deref().unwrap_or_default();
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

/// The id alone, or with the day, or with the day and a number.
fn unique_id(columns: &[Column], index: usize) -> String {
    let day =
        |c: &Column| c.origin.date.as_deref().and_then(|d| d.get(..10)).unwrap_or("run").to_owned();
    let (id, today) = (&columns[index].origin.id, day(&columns[index]));
    let namesakes =
        |among: &[Column]| among.iter().filter(|c| c.origin.id == *id).map(day).collect();
    let (all, earlier): (Vec<_>, Vec<_>) = (namesakes(columns), namesakes(&columns[..index]));
    let of_today = |days: &[String]| days.iter().filter(|day| **day == today).count();
    match (all.len(), of_today(&all)) {
        (1, _) => id.clone(),
        (_, 1) => format!("{id} ({today})"),
        _ => format!("{id} ({today} #{})", of_today(&earlier) + 1),
    }
}
