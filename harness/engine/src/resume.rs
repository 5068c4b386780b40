//! Decides what a run may keep of the one that is in its folder, and when it may replace it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use opgauge_cases::Case;
use opgauge_results::sweep::Sweep;
use opgauge_results::{BackendRecord, Run};

use crate::Error;
use crate::check::describe::digest;

/// What becomes of the run that the output folder already holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Earlier {
    /// It is replaced, unless that would lose results that this run is not about to measure.
    #[default]
    Protect,
    /// It is completed if it is unfinished.
    Resume,
    Replace,
}

/// Whether a run had made progress when it was stopped, or when a backend went away.
pub(crate) fn was_cut_short(run: &Run) -> bool {
    run.backends.iter().any(|backend| {
        (run.was_stopped() || !backend.is_available())
            && run.results_of(&backend.id).next().is_some()
    })
}

/// Refuses to replace results with the news that their backend, or every backend, did not start.
pub(crate) fn protect_results(then: &Run, now: &Run, dir: &Path) -> Result<(), Error> {
    let none_started = !now.backends.iter().any(BackendRecord::is_available);
    let would_lose = |absent: &&BackendRecord| {
        let is_lost = |old: &&BackendRecord| {
            let returns = now.backend(&old.id).is_some_and(BackendRecord::is_available);
            none_started || (old.name == absent.name && !returns)
        };
        then.backends.iter().filter(is_lost).any(|old| then.results_of(&old.id).next().is_some())
    };
    let absent = now.backends.iter().filter(|backend| !backend.is_available()).find(would_lose);
    absent.map_or(Ok(()), |absent| {
        let (backend, cause) = (absent.id.clone(), absent.message.clone().unwrap_or_default());
        Err(Error::DidNotStart { backend, cause, path: dir.to_owned() })
    })
}

/// Refuses the journal of another run.
pub(crate) fn same_run(then: &Run, now: &Run, dir: &Path) -> Result<(), Error> {
    refuse(difference(then, now), dir)
}

/// Whether a journal leaves nothing to measure, so that resuming it would only replay it.
pub(crate) fn has_every_result(then: &Run, cases: &[Case]) -> bool {
    let done: HashSet<_> = then.results.iter().map(|r| (&*r.case, &*r.backend)).collect();
    cases.iter().all(|case| then.backends.iter().all(|b| done.contains(&(case.id(), &*b.id))))
}

/// The run `now`, with the results of `then` that still hold.
pub(crate) fn carry_over(then: Run, now: Run, cases: &[Case]) -> Run {
    let by_id: HashMap<_, _> = cases.iter().map(|case| (case.id(), case)).collect();
    // Built-in cases change only with the tool's version; a user's may have been edited since.
    let editable = !now.selection.cases.is_empty();
    let mut results = then.results;
    results.retain(|result| {
        by_id.get(&*result.case).is_some_and(|case| {
            !editable || case.build().ok().map(|built| digest(&built)) == result.digest
        })
    });
    Run { date: then.date, results, ..now }
}

/// The sweep `now`, with what may be kept of the one recorded at `path`.
pub(crate) fn sweep(now: Sweep, path: &Path, earlier: Earlier) -> Result<Sweep, Error> {
    match earlier {
        Earlier::Resume if path.exists() => {
            let then = Sweep::read(path)?;
            same_sweep(&then, &now, path)?;
            Ok(match then.is_complete() {
                true => now,
                false => Sweep { backend: now.backend, message: None, ..then },
            })
        }
        Earlier::Protect if Sweep::read(path).is_ok_and(|then| then.was_cut_short()) => {
            Err(Error::Unfinished { path: path.to_owned() })
        }
        _ => Ok(now),
    }
}

/// Refuses the record of another sweep.
fn same_sweep(then: &Sweep, now: &Sweep, path: &Path) -> Result<(), Error> {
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
    let seed = |run: &Run| run.seed.map(|seed| seed.to_string());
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
        differ("the seed", &seed(then), &seed(now)),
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
