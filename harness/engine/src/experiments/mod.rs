//! Finds out by experiment why one case fails on one backend.
//!
//! The reference is asked first, since it costs no time on a device: does it give the backend's
//! answer if it makes some mistake on purpose? Only if it does not is the backend asked again, with
//! one node of the graph, or with one feature of the case taken away. Each result's leads depend
//! on its case and the backend alone, so no selection or shard changes them.

mod alterations;
mod conditions;
mod controls;
mod copy;
mod features;
mod imitation;
mod misses;
mod parts;
mod positions;
mod relations;
mod sample;

use opgauge_onnx::Tensor;
use opgauge_reference::memory;
use opgauge_results::findings::{message, symptom};
use opgauge_results::{CaseResult, Lead, LeadKind, Placement, Status, TraitKind, Weight};
use opgauge_runners::Outcome;

use crate::{Check, Checked, Profile, Settings, Target};
pub use controls::add_controls;
use features::Sort;
use misses::Misses;
use sample::Sample;

/// Larger cases would take as long to diagnose as the rest of a run.
const MOST_ELEMENTS: usize = 1 << 21;
const MOST_NODES: usize = 64;
/// For each element of an output: the copies of it that the search for a cause holds.
const OUTPUT_BYTES: usize = 256;
const SUMS_EVIDENCE: &str =
    "The errors are as large as those of the reference when it sums in f16.";

/// A backend that experiments are put to.
struct Lab<'a> {
    target: &'a Target,
    settings: Settings,
}

/// A failure that is being diagnosed.
struct Failure<'a> {
    check: &'a Check,
    result: &'a CaseResult,
    /// The data set that failed, alone.
    sample: Sample,
    set: usize,
    answer: Option<&'a [Tensor]>,
}

/// Records the leads of a failure in its result.
pub(crate) fn diagnose(check: &Check, checked: &mut Checked, target: &Target, settings: &Settings) {
    let Some(failure) = Failure::new(check, &checked.result, &checked.outcome) else { return };
    let elements: usize = check.expected()[failure.set].iter().map(|output| output.len()).sum();
    let Ok(_memory) = memory::reserve(elements * OUTPUT_BYTES) else { return };
    let settings = Settings { reruns: None, hasty: true, experiments: false, ..settings.clone() };
    let diagnosed = Lab { target, settings }.diagnosed(&failure);
    (checked.result.diagnosis, checked.result.culprit) = (diagnosed.diagnosis, diagnosed.culprit);
}

/// The explanation that predicts a wrong answer, if the reference alone can find one.
pub fn explain(
    check: &Check,
    result: &CaseResult,
    outcome: &Outcome,
    profile: &Profile,
) -> Option<Lead> {
    let leads = Failure::new(check, result, outcome)?.imitations(profile).leads;
    leads.into_iter().find(|lead| lead.kind == LeadKind::Explanation && !lead.weak)
}

impl<'a> Failure<'a> {
    fn new(check: &'a Check, result: &'a CaseResult, outcome: &'a Outcome) -> Option<Self> {
        let is_small = check.case().elements() <= MOST_ELEMENTS
            && check.model().graph.node.len() <= MOST_NODES;
        // Each experiment on a timeout would take as long again.
        if !result.status.is_failure() || result.status == Status::Timeout || !is_small {
            return None;
        }
        let has_failed = |&set: &usize| match outcome.answer(set) {
            Some(got) => result.status.has_answer() && check.verdict(set, got) == *result.status,
            None => !result.status.has_answer(),
        };
        let sets = check.expected().len();
        let set = (0..sets).find(|set| sets == 1 || has_failed(set))?;
        let answer = outcome.answer(set).filter(|_| result.status.has_answer());
        Some(Self { check, result, sample: Sample::of(check, set), set, answer })
    }

    fn imitations(&self, profile: &Profile) -> imitation::Found {
        let Some(got) = self.answer else { return imitation::Found::default() };
        imitation::search(&self.sample, &Misses::of(self.check, self.set, got), profile)
    }

    /// What the evidence for the backend's traits says of this result.
    fn habits(&self, misses: &Misses) -> impl Iterator<Item = Lead> {
        // Narrow sums spoil every element, where other faults of that size spoil a few.
        let off = misses.points.iter().filter(|it| misses::distance(it.want, it.got) > it.ulp);
        let is_confined = off.count() * 3 < misses.points.len().max(4);
        let explaining = self.result.evidence.iter().filter(|it| it.weight == Weight::Explains);
        explaining.filter_map(move |evidence| {
            let (cause, words, weak) = match evidence.kind {
                TraitKind::SumsInF16 => {
                    ("running totals are kept in f16", SUMS_EVIDENCE, is_confined)
                }
                TraitKind::F32At11Bits => {
                    (relations::AT_11_BITS, "About 11 bits of each result are right.", true)
                }
                _ => return None,
            };
            let lead = Lead::new(LeadKind::Explanation, cause, words);
            Some(Lead { weak, habit: Some(evidence.kind), ..lead })
        })
    }
}

fn is_settled(leads: &[Lead]) -> bool {
    leads.iter().any(|lead| !lead.weak)
}

fn is_explained(leads: &[Lead]) -> bool {
    leads.iter().any(|lead| !lead.weak && lead.kind == LeadKind::Explanation)
}

impl Lab<'_> {
    /// The failure's result, with its diagnosis and its culprit.
    fn diagnosed(&self, failure: &Failure) -> CaseResult {
        let mut result = failure.result.clone();
        result.diagnosis.special = features::has_special_data(&failure.sample);
        if message::is_telling(&result) {
            return result;
        }
        let misses = failure.answer.map(|got| Misses::of(failure.check, failure.set, got));
        result.diagnosis.slight = misses.as_ref().is_some_and(Misses::are_slight);
        let mut leads = Vec::new();
        if let Some(misses) = &misses {
            result.diagnosis.special |= features::misses_only_extremes(misses);
            let found = imitation::search(&failure.sample, misses, self.target.profile());
            (leads, result.culprit) = (found.leads, found.culprit);
            if !is_settled(&leads) {
                leads.extend(positions::leads(misses).filter_map(|it| self.confirmed(failure, it)));
            }
            if !is_settled(&leads) {
                leads.extend(failure.habits(misses));
            }
        }
        let failure =
            &Failure { result: &result.clone(), sample: failure.sample.clone(), ..*failure };
        if !is_settled(&leads) {
            leads.extend(self.optimiser(failure));
        }
        // The nodes after a faulty one turn its mistake into any sort of pattern.
        if !is_explained(&leads)
            && !leads.iter().any(|lead| lead.kind == LeadKind::Condition)
            && let Some(part) = parts::failing_part(self, failure)
            && (!is_settled(&leads) || is_settled(&part.diagnosis.leads))
        {
            leads.retain(|lead| lead.weak);
            result.diagnosis.leads = parts::inherited(&part).chain(leads).collect();
            // The fault of a node with subgraphs may be in those, whose operators must then be named too.
            let holds_others =
                result.ops.iter().any(|op| result.nodes.iter().all(|it| it.op != *op))
                    && matches!(part.ops.first().map(String::as_str), Some("If" | "Loop" | "Scan"));
            result.culprit = part.ops.first().filter(|_| !holds_others).cloned();
            return result;
        }
        if !is_settled(&leads) {
            leads.extend(conditions::needed(self, failure, misses.as_ref(), &|_| true));
        } else if leads.iter().all(|lead| lead.kind == LeadKind::Pattern || lead.weak) {
            // A wrong default makes many patterns, and may be none that the reference was given.
            // A window that overhangs the edge spoils the end of each row, as a remainder does.
            let is_tail = leads.iter().any(|lead| lead.cause == positions::TAIL);
            let wanted = |it: &Sort| matches!(it, Sort::Omitted(_)) || is_tail && *it == Sort::Edge;
            if let Some(lead) = conditions::needed(self, failure, misses.as_ref(), &wanted) {
                leads = vec![lead];
            }
        }
        if !is_settled(&leads) {
            leads.extend(misses.as_ref().and_then(positions::uniform));
        }
        result.diagnosis.leads = leads;
        result
    }

    /// A miss at the end of an elementwise output may be due to the value there, and not its place.
    fn confirmed(&self, failure: &Failure, lead: Lead) -> Option<Lead> {
        let padded = features::padded(&failure.sample, failure.check);
        let Some(padded) = padded.filter(|_| lead.cause == positions::TAIL) else {
            return Some(lead);
        };
        let Some((check, checked)) = self.run(&padded) else { return Some(lead) };
        let evidence = match checked.outcome.answer(0) {
            _ if is_cured(failure.result, &checked.result) => "It passes with longer rows.",
            Some(got) if positions::tail(&Misses::of(&check, 0, got)).is_some() => {
                "With longer rows, the misses move to the new end."
            }
            Some(_) => return None,
            None => return Some(lead),
        };
        Some(Lead { evidence: format!("{} {evidence}", lead.evidence), weak: false, ..lead })
    }

    fn optimiser(&self, failure: &Failure) -> Option<Lead> {
        let checked = failure.check.run(self.target.unoptimised()?, &self.settings).ok()?;
        let cause = format!("{} with the optimiser on", symptom(failure.result));
        let lead = Lead::new(LeadKind::Condition, cause, "It passes with the optimiser off.");
        is_cured(failure.result, &checked.result).then_some(Lead { local: true, ..lead })
    }

    fn run(&self, sample: &Sample) -> Option<(Check, Checked)> {
        let check = sample.check(self.target.profile())?;
        let checked = check.run(self.target, &self.settings).ok()?;
        Some((check, checked))
    }
}

/// Whether an experiment came out right where the failure happened. The CPU does not speak for the
/// device.
fn is_cured(failure: &CaseResult, experiment: &CaseResult) -> bool {
    experiment.status == Status::Pass
        || (experiment.status == Status::Fallback && failure.placement == experiment.placement)
}

/// Whether an experiment failed as the case did.
fn fails_alike(failure: &CaseResult, experiment: &CaseResult) -> bool {
    let is_misshapen = |it: &CaseResult| it.miss() == Some(opgauge_results::Miss::Misshapen);
    let on_cpu = |it: &CaseResult| it.placement == Placement::Cpu;
    match failure.miss() {
        Some(_) => {
            experiment.miss().is_some()
                && is_misshapen(failure) == is_misshapen(experiment)
                && on_cpu(failure) == on_cpu(experiment)
        }
        None => failure.status == experiment.status,
    }
}
