//! Decides what a resumed run may keep from its journal.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use opgauge_cases::Case;
use opgauge_results::sweep::Sweep;
use opgauge_results::{BackendRecord, Run};

use crate::Error;
use crate::check::describe::digest;

/// The run `now`, with the results of `then` that still hold. Refuses a journal of another run.
pub(crate) fn carry_over(then: Run, now: Run, cases: &[Case], dir: &Path) -> Result<Run, Error> {
    refuse(difference(&then, &now), dir)?;
    let by_id: HashMap<_, _> = cases.iter().map(|case| (case.id(), case)).collect();
    // Built-in cases change only with the tool's version; a user's may have been edited since.
    let editable = !now.selection.cases.is_empty();
    let mut results = then.results;
    results.retain(|result| {
        by_id.get(&*result.case).is_some_and(|case| {
            !editable || case.build().ok().map(|built| digest(&built)) == result.digest
        })
    });
    Ok(Run { date: then.date, results, ..now })
}

/// Refuses the record of another sweep.
pub(crate) fn same_sweep(then: &Sweep, now: &Sweep, path: &Path) -> Result<(), Error> {
    let subject = |sweep: &Sweep| {
        let Sweep { op, dtype, opset, planned, .. } = sweep;
        let range = sweep.range.map(|[low, high]| format!(" from {:?} to {:?}", low.0, high.0));
        format!("{op} at opset {opset} over {planned} {dtype} inputs{}", range.unwrap_or_default())
    };
    let difference = differ("opgauge", &then.tool_version, &now.tool_version)
        .or(differ("a sweep of", [&subject(then)], [&subject(now)]))
        .or(differ("--backend", [&then.backend.id], [&now.backend.id]))
        .or(backend_difference(&then.backend, &now.backend));
    refuse(difference, path)
}

fn refuse(difference: Option<Difference>, path: &Path) -> Result<(), Error> {
    difference.map_or(Ok(()), |(what, then, now)| {
        Err(Error::AnotherRun { path: path.to_owned(), what, then, now })
    })
}

type Difference = (&'static str, String, String);

/// The first thing that differs and that bears on results. The timeout may be changed.
fn difference(then: &Run, now: &Run) -> Option<Difference> {
    let (old, new) = (&then.selection, &now.selection);
    let shard = |run: &Run| {
        Some(format!("{}/{}", run.shards.as_ref()?.present.first()?, run.shards.as_ref()?.of))
    };
    let ids =
        |run: &Run| BTreeSet::from_iter(run.backends.iter().map(|backend| backend.id.clone()));
    let backends = now.backends.iter().filter_map(|new| Some((then.backend(&new.id)?, new)));
    [
        differ("opgauge", &then.tool_version, &now.tool_version),
        differ("the globs", &old.globs, &new.globs),
        differ("--op", &old.ops, &new.ops),
        differ("--dtype", &old.dtypes, &new.dtypes),
        differ("--opset", &old.opsets, &new.opsets),
        differ("--tier", &old.tier, &new.tier),
        differ("--cases", &old.cases, &new.cases),
        differ("--shard", &shard(then), &shard(now)),
        differ("--expect", &then.settings.expect, &now.settings.expect),
        differ("--backend", &ids(then), &ids(now)),
    ]
    .into_iter()
    .chain(backends.map(|(old, new)| backend_difference(old, new)))
    .flatten()
    .next()
}

fn backend_difference(old: &BackendRecord, new: &BackendRecord) -> Option<Difference> {
    // A backend that did not start could not say which version it is.
    let both_started = old.is_available() && new.is_available();
    differ("the profile", [&old.profile], [&new.profile])
        .or(differ("the profile's digest", &old.profile_digest, &new.profile_digest))
        .or(differ("the backend's version", &old.version, &new.version).filter(|_| both_started))
}

fn differ<'a, I>(what: &'static str, then: I, now: I) -> Option<Difference>
where
    I: IntoIterator<Item = &'a String> + PartialEq,
{
    let show = |words: I| {
        let words: Vec<_> = words.into_iter().map(|word| format!("`{word}`")).collect();
        if words.is_empty() { "none".to_owned() } else { words.join(", ") }
    };
    (then != now).then(|| (what, show(then), show(now)))
}
