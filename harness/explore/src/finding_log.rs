//! The failures so far on one backend, grouped into findings that each have a few examples.

use std::collections::{BTreeMap, BTreeSet};

use opgauge_model::shrink::Reproducer;
use opgauge_results::findings::{self, Explanation, Finding, Kind, MOST_EXAMPLES};
use xxhash_rust::xxh3::xxh3_64;

use crate::cause::{Cause, Symptom};
use crate::triage::{Example, Failure, Precedents};

/// A longer list of operators is cut short in a title or a folder's name.
const OPS_NAMED: usize = 6;

#[derive(Default)]
pub(crate) struct FindingLog {
    pub precedents: Precedents,
    /// By [`Cause::finding`].
    groups: BTreeMap<String, Group>,
}

#[derive(Default)]
struct Group {
    graphs: u64,
    ops: BTreeSet<String>,
    examples: Vec<Entry>,
}

struct Entry {
    cause: Cause,
    unfinished: bool,
    example: Example,
}

impl FindingLog {
    pub fn record(&mut self, Failure { cause, blamed, outline, unfinished, example, .. }: Failure) {
        let group = self.groups.entry(cause.finding()).or_default();
        group.graphs += 1;
        group.ops.extend(cause.ops.iter().cloned());
        if !unfinished {
            let is_new = self.precedents.examples.insert(cause.example());
            if is_new && matches!(cause.symptom, Symptom::Crash | Symptom::Timeout) {
                self.precedents.breakdowns.push((cause.clone(), blamed, outline));
            }
            self.precedents.causes.insert(outline, cause.clone());
        }
        let Some(example) = example else { return };
        let entry = Entry { cause, unfinished, example };
        let is_same = |old: &&mut Entry| old.cause.example() == entry.cause.example();
        match group.examples.iter_mut().find(is_same) {
            Some(old) if entry.obscurity() < old.obscurity() => *old = entry,
            Some(_) => {}
            None => group.examples.push(entry),
        }
        group.examples.sort_by_key(Entry::obscurity);
        group.examples.truncate(MOST_EXAMPLES);
    }

    pub fn defects(&self) -> usize {
        let best = self.groups.values().filter_map(|group| group.examples.first());
        best.filter(|entry| entry.kind() == Kind::Defect).count()
    }

    /// The findings, and the reproducer of each of their cases.
    pub fn close(self, backend: &str) -> (Vec<Finding>, Vec<(String, Reproducer)>) {
        let groups = self.groups.into_iter().filter(|(_, group)| !group.examples.is_empty());
        let (mut groups, unfinished): (Vec<_>, Vec<_>) =
            groups.partition(|(_, group)| !group.examples[0].unfinished);
        // A failure that was not shrunk to the end, and holds a known one, is taken to be that one.
        for (key, group) in unfinished {
            let cause = &group.examples[0].cause;
            let explains = |known: &Cause| {
                known.symptom == cause.symptom && known.ops.iter().all(|op| cause.ops.contains(op))
            };
            match groups.iter_mut().find(|(_, it)| it.examples.iter().any(|it| explains(&it.cause)))
            {
                Some((_, known)) => known.graphs += group.graphs,
                None => groups.push((key, group)),
            }
        }
        let (mut findings, mut reproducers) = (Vec::new(), Vec::new());
        for (key, group) in groups {
            findings.push(group.finding(backend, &key));
            let named = |entry: Entry| (entry.name(backend), entry.example.reproducer);
            reproducers.extend(group.examples.into_iter().map(named));
        }
        (findings, reproducers)
    }
}

impl Group {
    fn finding(&self, backend: &str, key: &str) -> Finding {
        let best = &self.examples[0];
        let (cause, result) = (&best.cause, &best.example.reproducer.seen.result);
        let mut subject = cause.ops[..cause.ops.len().min(OPS_NAMED)].join(" → ");
        if cause.is_shared() {
            subject = "One operator alone".to_owned();
        } else if cause.ops.len() > OPS_NAMED {
            subject += " → …";
        }
        let needs: Vec<_> = cause.main_conditions().map(ToString::to_string).collect();
        let with = if needs.is_empty() {
            String::new()
        } else {
            format!(", with {}", needs.join(" and "))
        };
        Finding {
            id: findings::id(backend, key),
            backend: backend.to_owned(),
            kind: best.kind(),
            status: *result.status,
            title: format!("{subject}: {}{with}", cause.symptom.words()),
            ops: self.ops.iter().cloned().collect(),
            cases: self.examples.iter().map(|entry| entry.name(backend)).collect(),
            example: best.name(backend),
            message: result.message.clone(),
            conditions: cause.conditions.iter().map(ToString::to_string).collect(),
            optimiser: best.example.optimiser,
            graphs: Some(self.graphs),
            unfinished: best.unfinished,
            explanation: self.explanation(backend),
        }
    }

    /// An explanation is given only if it fits every example.
    fn explanation(&self, backend: &str) -> Explanation {
        let mut leads = self.examples.iter().map(|entry| entry.example.explanation.as_ref());
        let Some(lead) = leads.next().flatten() else { return Explanation::default() };
        match leads.all(|other| other.is_some_and(|other| other.cause == lead.cause)) {
            true => Explanation::of_lead(backend, lead),
            false => Explanation::default(),
        }
    }
}

impl Entry {
    /// A model that is refused only when it is optimised is one that the optimiser broke.
    fn kind(&self) -> Kind {
        match self.cause.symptom {
            Symptom::Refusal if self.cause.is_limit() || self.example.optimiser != Some(true) => {
                Kind::Refusal
            }
            Symptom::Fallback => Kind::Fallback,
            _ => Kind::Defect,
        }
    }

    /// The least is the one to show.
    fn obscurity(&self) -> (bool, Kind, std::cmp::Reverse<u8>, usize, usize) {
        let reproducer = &self.example.reproducer;
        let gravity = std::cmp::Reverse(reproducer.seen.result.status.gravity());
        let elements = reproducer.sample.size().elements;
        (self.unfinished, self.kind(), gravity, self.cause.conditions.len(), elements)
    }

    /// Its folder's name, which is its id as a case.
    fn name(&self, backend: &str) -> String {
        let mut ops = Vec::new();
        for op in self.cause.ops.iter().filter(|_| !self.cause.is_limit()) {
            ops.extend((!ops.contains(&op.as_str())).then_some(op.as_str()));
        }
        ops.truncate(OPS_NAMED / 2);
        let stem = if ops.is_empty() {
            self.cause.symptom.words().replace(' ', "-")
        } else {
            ops.join("-")
        };
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let digest = xxh3_64(format!("{backend}\0{}", self.cause.example()).as_bytes());
        format!("{stem}-{:08x}", digest as u32)
    }
}
