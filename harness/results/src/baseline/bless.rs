//! Rewrites a baseline so that a run passes, changing only what the run contradicts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::fold::fold;
use super::index::{Ids, Place};
use super::{Baseline, Entry, FORMAT, FORMAT_WITH_ERRATIC, Limit, Pattern, Varies};
use crate::backend::unversioned;
use crate::findings::message::is_memory_fault;
use crate::gate::rule;
use crate::{CaseResult, Run, Status};

const LONGEST_EXAMPLE: usize = 160;

/// The ids of cases that exist, whether or not a run measured them.
#[derive(Clone, Debug, Default)]
pub struct Unmeasured {
    /// Those that a run without filters would hold. No new pattern covers one on a guess.
    pub usual: Vec<String>,
    /// Those of every tier. An old pattern that is taken apart still covers them.
    pub all: Vec<String>,
}

/// Results that get one new entry between them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    backend: &'a str,
    status: Vec<Status>,
    varies: Option<Varies>,
    /// The entry that used to name them, whose reason and conditions carry over.
    was: Option<usize>,
    /// The first part of their ids, except for refusals and skips, which are listed together.
    family: &'a str,
}

impl Baseline {
    /// The baseline that `run` passes. Reasons and comments stay, as does everything about other
    /// cases, backends and CPUs.
    pub fn blessed(&self, run: &Run, unmeasured: &Unmeasured) -> Self {
        let measured = run.results.iter().map(|result| result.case.as_str());
        let usual = measured.chain(unmeasured.usual.iter().map(String::as_str));
        let all = usual.clone().chain(unmeasured.all.iter().map(String::as_str));
        let cases = usual.collect();
        let mut old = self.marking_finite(run, &cases);
        // A process that only sometimes dies is no proof: a machine short of memory does that too.
        let is_erratic = |result: &&CaseResult| is_memory_fault(result);
        for result in run.results.iter().filter(is_erratic) {
            if !old.is_erratic(&result.backend) {
                old.erratic.push(unversioned(&result.backend));
            }
        }
        let unsteady = run.results.iter().filter(|result| result.unsteady);
        let unsteady = unsteady.filter_map(|result| result.finding.as_deref()).collect();
        let contradicted = old.contradicted_by(run);
        let blessing = Blessing { run, cases, all: all.collect(), contradicted, unsteady };

        let kept = old.entries.iter().enumerate();
        let kept = kept.flat_map(|(index, entry)| blessing.what_stands(index, entry));
        let kept = Self::new(FORMAT, Vec::new(), kept.collect());
        let groups = blessing.groups(&old, &kept);
        let new = groups.iter().map(|(group, results)| blessing.entry(&old, group, results));
        let mut entries = joined(kept.entries, new);
        entries.retain(|entry| !entry.cases.is_empty());
        for entry in &mut entries {
            entry.cases.sort_by(|a, b| a.text.cmp(&b.text));
        }
        entries.sort_by_cached_key(|e| (e.backend.clone(), e.cases[0].text.clone()));
        let format = if old.erratic.is_empty() { FORMAT } else { FORMAT_WITH_ERRATIC };
        Self { erratic: old.erratic, ..Self::new(format, self.comments.clone(), entries) }
    }

    /// Adds `finite` to each pattern of which it is true throughout, so that the pattern stays whole.
    fn marking_finite(&self, run: &Run, cases: &Ids) -> Self {
        let finite = run.results.iter().filter(|result| Limit::of(result).finite);
        let finite: HashSet<_> = finite.map(|result| (&*result.case, &*result.backend)).collect();
        let mut marked = self.clone();
        for entry in marked.entries.iter_mut().filter(|entry| entry.varies.is_none()) {
            let ids = run.backends.iter().map(|backend| &*backend.id);
            let backends: Vec<_> = ids.filter(|id| entry.applies(id, run.host.as_ref())).collect();
            for pattern in entry.cases.iter_mut().filter(|pattern| pattern.limit.is_measured()) {
                let named: Vec<_> = cases.matching(pattern).collect();
                let mut results = named
                    .iter()
                    .flat_map(|&case| backends.iter().map(move |&b| (case, b)))
                    .peekable();
                pattern.limit.finite |=
                    results.peek().is_some() && results.all(|result| finite.contains(&result));
            }
        }
        marked
    }

    fn contradicted_by<'a>(&self, run: &'a Run) -> Contradicted<'a> {
        let mut contradicted = Contradicted::new();
        for result in &run.results {
            for place in self.places(&result.case, &result.backend, run.host_of(&result.backend)) {
                let (entry, pattern) = self.at(place);
                let erratic = self.is_erratic(&result.backend);
                let fails = rule(result, &[(entry, pattern)], true, erratic).fails();
                // An entry that varies speaks for other CPUs and runs, so this one cannot refute it.
                if entry.varies.is_none() && (fails || pattern.limit.is_loose_for(result)) {
                    contradicted.entry((place, &result.backend)).or_default().insert(&result.case);
                }
            }
        }
        contradicted
    }
}

/// Whether the error is nearly as large as the values, in a tenth of them or more. Stray memory gives
/// such answers, and may hold the same in every rerun of one night.
fn is_garbage(result: &CaseResult) -> bool {
    result.status == Status::Wrong
        && result.missed * 10 >= result.elements
        && result.metrics.sqnr_db.is_none_or(|decibels| decibels < 10.0)
}

/// For a pattern and a backend, the cases of which the pattern is no longer true.
type Contradicted<'a> = HashMap<(Place, &'a str), HashSet<&'a str>>;

/// Adds each new entry to one that says the same of other cases, where there is one.
fn joined(mut entries: Vec<Entry>, new: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let saying = |entry: &Entry| {
        let Entry { backend, cpu, status, varies, reason, example, .. } = entry;
        (backend.clone(), cpu.clone(), status.clone(), *varies, reason.clone(), example.clone())
    };
    let mut first: HashMap<_, _> = entries.iter().map(saying).zip(0..entries.len()).rev().collect();
    let mut added: BTreeMap<usize, Vec<Pattern>> = BTreeMap::new();
    for entry in new {
        let index = *first.entry(saying(&entry)).or_insert(entries.len());
        match index < entries.len() {
            true => added.entry(index).or_default().extend(entry.cases),
            false => entries.push(entry),
        }
    }
    for (index, patterns) in added {
        let replaced: HashSet<&str> = patterns.iter().map(|pattern| &*pattern.text).collect();
        entries[index].cases.retain(|old| !replaced.contains(&*old.text));
        entries[index].cases.extend(patterns);
    }
    entries
}

struct Blessing<'a> {
    run: &'a Run,
    /// The cases that a new pattern may cover only if it is true of them.
    cases: Ids<'a>,
    /// The cases that an old pattern covered.
    all: Ids<'a>,
    contradicted: Contradicted<'a>,
    /// The findings in which a rerun gave other wrong values.
    unsteady: HashSet<&'a str>,
}

impl<'a> Blessing<'a> {
    /// An old entry without the cases that the run contradicts. One that served several of the
    /// run's backends is split between them.
    fn what_stands(&self, index: usize, entry: &Entry) -> Vec<Entry> {
        let ids = self.run.backends.iter().map(|backend| backend.id.as_str());
        let backends: Vec<&str> =
            ids.filter(|id| entry.applies(id, self.run.host_of(id))).collect();
        let mut copies = Vec::new();
        for &backend in &backends {
            let cases = entry.cases.iter().enumerate().flat_map(|(position, pattern)| {
                match self.contradicted.get(&((index, position), backend)) {
                    Some(gone) => self.remains(pattern, gone),
                    None => vec![pattern.clone()],
                }
            });
            let mut copy = Entry { cases: cases.collect(), ..entry.clone() };
            if backends.len() > 1 {
                copy.backend = Some(self.key(backend));
            }
            copies.push(copy);
        }
        if copies.iter().all(|copy| copy.cases == entry.cases) {
            vec![entry.clone()]
        } else {
            copies
        }
    }

    fn remains(&self, pattern: &Pattern, gone: &HashSet<&str>) -> Vec<Pattern> {
        let left = self.all.matching(pattern).filter(|id| !gone.contains(id));
        fold(&left.map(|id| (id, pattern.limit)).collect(), &self.all)
    }

    /// The deviations that `kept` does not account for.
    fn groups(&self, old: &Baseline, kept: &Baseline) -> BTreeMap<Group<'a>, Vec<&'a CaseResult>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for result in &self.run.results {
            let (case, backend) = (result.case.as_str(), result.backend.as_str());
            let host = self.run.host_of(backend);
            let status: BTreeSet<Status> =
                result.statuses().filter(|s| *s != Status::Pass).collect();
            let known = kept.known(case, backend, host);
            if status.is_empty() || !rule(result, &known, true, old.is_erratic(backend)).fails() {
                continue;
            }
            // The reason for a failure does not explain a skip, nor the reverse.
            let alike = |&entry: &usize| {
                old.entries[entry].status.iter().any(|status| status.is_deviation())
                    == status.iter().any(|status| status.is_deviation())
            };
            let was = old.places(case, backend, host).into_iter().map(|place| place.0).find(alike);
            let may_pass = result.statuses().any(|status| status == Status::Pass);
            let inherited = was.and_then(|i| old.entries[i].varies);
            let listed_together = was.is_some()
                || result.status == Status::Unsupported
                || result.status.steps_down().is_none();
            let group = Group {
                backend,
                status: status.into_iter().collect(),
                varies: inherited.or(may_pass.then_some(Varies::Run)),
                was,
                family: if listed_together { "" } else { case.split('/').next().unwrap_or(case) },
            };
            groups.entry(group).or_default().push(result);
        }
        groups
    }

    fn entry(&self, old: &Baseline, group: &Group, results: &[&CaseResult]) -> Entry {
        // What reads stray memory in one case of a finding may do so in the others on another night.
        let is_noise = |r: &CaseResult| {
            let is_unsteady = r.finding.as_deref().is_some_and(|id| self.unsteady.contains(id));
            old.is_erratic(&r.backend) && (r.unsteady || is_unsteady || is_garbage(r))
        };
        let limit = |r: &CaseResult| match r.is_flaky() || is_noise(r) {
            true => Limit::default(),
            false => Limit::of(r),
        };
        let members = results.iter().map(|result| (result.case.as_str(), limit(result))).collect();
        let was = group.was.map(|i| &old.entries[i]);
        let message = results.iter().find_map(|result| result.message.as_deref());
        let line =
            message.and_then(|text| text.lines().next()).filter(|_| !group.family.is_empty());
        let alone = self.run.backends.len() == 1;
        Entry {
            backend: match was {
                Some(was) if alone => was.backend.clone(),
                _ => Some(self.key(group.backend)),
            },
            status: group.status.clone(),
            varies: group.varies,
            example: match was {
                Some(was) if was.status == group.status => was.example.clone(),
                _ => line.map(|line| line.chars().take(LONGEST_EXAMPLE).collect()),
            },
            cases: fold(&members, &self.cases),
            cpu: was.map(|was| was.cpu.clone()).unwrap_or_default(),
            reason: was.and_then(|was| was.reason.clone()),
            comments: was.map(|was| was.comments.clone()).unwrap_or_default(),
        }
    }

    /// How an entry names a backend: without its version, unless the run has two.
    fn key(&self, id: &str) -> String {
        let versions = self.run.backends.iter().filter(|b| unversioned(&b.id) == unversioned(id));
        if versions.count() > 1 { id.to_owned() } else { unversioned(id) }
    }
}
