//! Gathers a run's deviating results into findings, and puts each into words.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use opgauge_onnx::DType;

use super::cause::{Cause, settle};
use super::message::is_telling;
use super::{Explanation, Finding, Findings, Kind, id};
use crate::real::Real;
use crate::{BackendRecord, CaseResult, LeadKind, Placement, Run, Status};

/// How many operators a title names.
const NAMED: usize = 3;
const LONGEST_QUOTE: usize = 90;

type Member<'a> = (&'a CaseResult, Cause<'a>);

impl Run {
    /// Gives each deviating result that lacks it the id of its finding.
    pub fn name_findings(&mut self) {
        let mut ids = BTreeMap::new();
        for backend in &self.backends {
            for (id, members) in self.groups(backend) {
                let place = |(it, _): &Member| (it.backend.clone(), it.case.clone());
                ids.extend(members.iter().map(|member| (place(member), id.clone())));
            }
        }
        for result in self.results.iter_mut().filter(|it| it.status.is_deviation()) {
            result.finding = ids.remove(&(result.backend.clone(), result.case.clone()));
        }
    }

    /// Every backend's findings, in the order of the backends and then worst first.
    pub fn findings(&self) -> Findings {
        let mut all = Vec::new();
        for backend in &self.backends {
            let groups = self.groups(backend).into_iter();
            let mut found: Vec<_> = groups
                .map(|(id, members)| (reach(&members), self.finding(backend, id, &members)))
                .collect();
            found.sort_by_key(|(reach, finding)| (finding.harm(), Reverse(*reach)));
            all.extend(found.into_iter().map(|(_, finding)| finding));
        }
        Findings::new(all)
    }

    fn groups<'a>(&'a self, backend: &'a BackendRecord) -> BTreeMap<String, Vec<Member<'a>>> {
        let name = backend.origin.as_ref().map_or(&backend.id, |origin| &origin.id);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (result, cause) in settle(&self.results_of(&backend.id).collect::<Vec<_>>()) {
            let id = result.finding.clone().unwrap_or_else(|| id(name, &cause.key));
            groups.entry(id).or_default().push((result, cause));
        }
        groups
    }

    fn finding(&self, backend: &BackendRecord, id: String, members: &[Member]) -> Finding {
        let (example, cause) =
            members.iter().min_by_key(|it| obscurity(it)).expect("a group has a member");
        let status = members.iter().map(|(it, _)| it.status).reduce(|a, b| a.or_graver(b));
        let habit = cause.lead.and_then(|lead| lead.habit);
        let habit = backend.traits.iter().find(|known| Some(known.kind) == habit);
        // An explanation stands if there is an operator none of whose passing cases contradicts it.
        let doubted: BTreeSet<_> =
            members.iter().filter(|it| !it.1.exceptions.is_empty()).map(|it| &it.0.ops).collect();
        let explains = cause.lead.is_some_and(|lead| lead.kind == LeadKind::Explanation);
        let stands = explains && members.iter().any(|it| !doubted.contains(&it.0.ops));

        let mut evidence: Vec<String> = Vec::new();
        evidence.extend(cause.lead.map(|lead| lead.evidence.clone()).filter(|it| !it.is_empty()));
        let exceptions: BTreeSet<_> = members.iter().flat_map(|it| &it.1.exceptions).collect();
        evidence.extend(exceptions.first().map(|first| match exceptions.len() {
            1 => format!("That does not always hold: {first} passes."),
            count => format!("That does not always hold: {first} and {} more pass.", count - 1),
        }));
        evidence.extend(extent(example).filter(|_| !explains));
        let profile = habit.and_then(|known| known.profile.as_ref());
        evidence.extend(profile.map(|name| format!("--profile {name} allows for this.")));

        let gross = || members.iter().map(|it| it.0).filter(|result| is_gross(result));
        let kind = match *example.status {
            Status::Unsupported => Kind::Refusal,
            Status::Fallback => Kind::Fallback,
            _ if habit.is_some() => Kind::Limit,
            _ => Kind::Defect,
        };
        let status = status.map_or(*example.status, |it| *it);
        let subjects = subjects(members);
        let ops: BTreeSet<_> = subjects.iter().flatten().copied().cloned().collect();
        Finding {
            backend: backend.id.clone(),
            kind,
            status,
            title: format!("{}: {}", names(&subjects), predicate(example, cause, stands)),
            ops: ops.into_iter().collect(),
            cases: members.iter().map(|(result, _)| result.case.clone()).collect(),
            example: example.case.clone(),
            message: example.message.clone(),
            conditions: Vec::new(),
            optimiser: None,
            graphs: None,
            unfinished: false,
            explanation: Explanation {
                cause: cause.lead.filter(|_| stands).map(|lead| lead.cause.clone()),
                evidence,
                special: gross().next().is_some() && gross().all(|it| it.diagnosis.special),
                slight: status == Status::Wrong && gross().next().is_none(),
                reproduce: Some(self.shrink_command(example, &id)),
                same_as: None,
            },
            id,
        }
    }
}

fn is_gross(result: &CaseResult) -> bool {
    result.status == Status::Wrong && !result.diagnosis.slight
}

/// How many models a finding is likely to reach: its plain cases in the usual types, then all.
fn reach(members: &[Member]) -> (usize, usize) {
    let is_plain = |(result, _): &&Member| {
        matches!(result.dtype, Some(DType::F32 | DType::F16))
            && !result.diagnosis.special
            && (is_gross(result) || result.miss().is_none())
            && result.placement != Placement::Cpu
    };
    (members.iter().filter(is_plain).count(), members.len())
}

/// Orders a finding's results so that the least is its smallest clear example.
fn obscurity<'a>((result, cause): &Member<'a>) -> impl Ord + use<'a> {
    let leads = result.diagnosis.leads.iter().filter(|lead| !lead.weak);
    let is_ambiguous = leads.clone().any(|lead| !cause.key.starts_with(&lead.cause));
    let is_doubtful = cause.lead.is_some_and(|lead| lead.weak) || !cause.exceptions.is_empty();
    let is_partial = cause.lead.is_some_and(|lead| lead.partial);
    let rarity =
        [DType::F32, DType::F16, DType::I32].iter().position(|it| Some(*it) == result.dtype);
    let options: usize =
        result.nodes.iter().map(|node| node.attributes.len() + node.inputs.len()).sum();
    let size = result.inputs.iter().map(|input| input.shape.iter().product::<usize>());
    let size = size.fold(0, usize::saturating_add);
    (
        (result.is_flaky(), is_doubtful, is_partial, !is_gross(result), result.diagnosis.special),
        (result.ops.len(), is_ambiguous, rarity.unwrap_or(usize::MAX)),
        (result.nodes.len(), options, size <= 1, size, result.opset.abs_diff(11)),
    )
}

/// The operators at fault, each as a list of one, the most affected first. Failing any, the graphs.
fn subjects<'a>(members: &[Member<'a>]) -> Vec<Vec<&'a String>> {
    let has_lone = members.iter().any(|(_, cause)| !cause.is_graph);
    let mut counts = BTreeMap::<Vec<&String>, usize>::new();
    for (_, cause) in members.iter().filter(|(_, cause)| cause.is_graph != has_lone) {
        for subject in cause.ops.chunks(if has_lone { 1 } else { usize::MAX }) {
            *counts.entry(subject.to_vec()).or_default() += 1;
        }
    }
    let mut subjects: Vec<_> = counts.into_iter().collect();
    subjects.sort_by_key(|(_, count)| Reverse(*count));
    subjects.into_iter().map(|(subject, _)| subject).collect()
}

/// `Conv, MaxPool and 2 more`, or `Pad + Conv`.
fn names(subjects: &[Vec<&String>]) -> String {
    let name = |ops: &Vec<&String>| {
        let mut names: Vec<_> = ops.iter().map(|op| op.as_str()).collect();
        let coders = ["QuantizeLinear", "DequantizeLinear"];
        let is_quantised = names.len() > 2 && coders.iter().all(|op| names.contains(op));
        names.retain(|op| !is_quantised || !coders.contains(op));
        let more = if names.len() > 2 * NAMED { " + …" } else { "" };
        names.truncate(2 * NAMED);
        format!("{}{more}{}", names.join(" + "), if is_quantised { " (QDQ)" } else { "" })
    };
    let named: Vec<_> = subjects.iter().take(NAMED).map(name).collect();
    match subjects.len() - named.len() {
        _ if named.is_empty() => "A model".to_owned(),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn predicate(example: &CaseResult, cause: &Cause, stands: bool) -> String {
    let words = &cause.words;
    match cause.lead.map(|lead| lead.kind) {
        Some(LeadKind::Explanation) if stands => words.clone(),
        Some(LeadKind::Explanation) => format!("cause unknown; only some cases act as if {words}"),
        None if example.status == Status::Fallback => words.clone(),
        None if is_telling(example) => match quote(example) {
            Some(quote) => format!("{words}, with “{quote}”"),
            None => words.clone(),
        },
        _ => format!("{words} (cause unknown)"),
    }
}

/// The end of the message, where vendors put the cause.
fn quote(result: &CaseResult) -> Option<String> {
    let message = result.message.as_deref()?.trim();
    let excess = message.chars().count().saturating_sub(LONGEST_QUOTE);
    let start = message.char_indices().nth(excess).map_or(0, |(at, _)| at);
    let end = &message[start..];
    Some(match end.split_once(' ').filter(|_| start > 0) {
        Some((_, whole_words)) => format!("…{whole_words}"),
        None => end.to_owned(),
    })
}

/// Where among its inputs an elementwise example misses.
fn extent(example: &CaseResult) -> Option<String> {
    let plot = example.plot.as_ref()?;
    let [first, last] = plot.reach?.missed.map(Real);
    Some(match plot.curve.as_ref().and_then(|curve| curve.breakdown()) {
        Some(from) if from <= first.0 => format!("Most inputs miss from |x| = {first}."),
        Some(from) => {
            format!("The first miss is at |x| = {first}, and most inputs miss from {}.", Real(from))
        }
        None if first == last => format!("It misses at |x| = {first}."),
        None => format!("The misses lie between |x| = {first} and {last}."),
    })
}
