//! Joins the shards of a run back into that run.

use std::collections::{HashMap, HashSet};

use crate::{BackendRecord, Run};

/// The runs that these are parts of, oldest first. A file given twice counts once. Shards join
/// only where they agree in all that bears on results; one that is absent stays a gap.
pub fn merge_shards(mut parts: Vec<Run>) -> Vec<Run> {
    parts.sort_by(|a, b| a.date.cmp(&b.date));
    let mut distinct: Vec<Run> = Vec::new();
    for part in parts {
        if !distinct.contains(&part) {
            distinct.push(part);
        }
    }
    let mut runs: Vec<Run> = Vec::new();
    for part in distinct {
        match runs.iter_mut().rfind(|run| lacks(run, &part)) {
            Some(run) => join(run, part),
            None => runs.push(part),
        }
    }
    for run in &mut runs {
        run.shards.take_if(|shards| shards.missing().is_empty());
        run.sort();
    }
    runs
}

/// Whether `part` is a piece of `run` that it does not have yet.
fn lacks(run: &Run, part: &Run) -> bool {
    let Some((have, offered)) = run.shards.as_ref().zip(part.shards.as_ref()) else { return false };
    // A backend that did not start may not know its version.
    let same = |(a, b): (&BackendRecord, &BackendRecord)| match a.is_available() && b.is_available()
    {
        true => a.id == b.id && a.exact_profile() == b.exact_profile(),
        false => a.spec() == b.spec() || a.name == b.name,
    };
    // Shards from before lists had digests show that theirs differed only by sharing a case.
    let overlap = || {
        let cases: HashSet<&str> = run.results.iter().map(|result| &*result.case).collect();
        part.results.iter().any(|result| cases.contains(&*result.case))
    };
    (have.of, &have.digest) == (offered.of, &offered.digest)
        && !offered.present.iter().any(|k| have.present.contains(k))
        && (&run.tool_version, run.seed) == (&part.tool_version, part.seed)
        && (&run.selection, &run.settings) == (&part.selection, &part.settings)
        && run.backends.len() == part.backends.len()
        && run.backends.iter().zip(&part.backends).all(same)
        && (have.digest.is_some() || !overlap())
}

fn join(run: &mut Run, mut part: Run) {
    run.complete &= part.complete;
    run.malformed.append(&mut part.malformed);
    if let Some((have, offered)) = run.shards.as_mut().zip(part.shards) {
        have.present.extend(offered.present);
        have.present.sort_unstable();
    }
    let mut renamed = HashMap::new();
    for (ours, theirs) in run.backends.iter_mut().zip(part.backends) {
        // Unavailable in one shard is unavailable in the whole, though its other results stay.
        if ours.is_available() && !theirs.is_available() {
            (ours.status, ours.message) = (theirs.status, theirs.message);
        } else if theirs.is_available() && run.results.iter().all(|r| r.backend != ours.id) {
            *ours = BackendRecord {
                status: ours.status,
                message: ours.message.take(),
                ..theirs.clone()
            };
        }
        renamed.insert(theirs.id, ours.id.clone());
    }
    for result in &mut part.results {
        if let Some(id) = renamed.get(&result.backend) {
            result.backend.clone_from(id);
        }
    }
    run.results.append(&mut part.results);
}
