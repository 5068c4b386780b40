//! Asks the backend which feature of a case its failure needs.

use std::cell::Cell;

use opgauge_results::findings::symptom;
use opgauge_results::{Lead, LeadKind};

use super::alterations::wrong_default;
use super::features::{self, Feature, Sort};
use super::misses::Misses;
use super::sample::Sample;
use super::{Failure, Lab, copy, fails_alike, is_cured};

/// How many features are tried alone, when taking several away gave some other failure.
const MOST_ALONE: usize = 4;
/// A smaller error may come and go with any change to the case.
const CLEAR_OF_BOUND: f64 = 16.0;

#[derive(Clone, Copy, PartialEq)]
enum Reply {
    Cured,
    Alike,
    Other,
}

/// Only the features of the `wanted` sorts are tried.
pub(super) fn needed(
    lab: &Lab,
    failure: &Failure,
    misses: Option<&Misses>,
    wanted: &dyn Fn(&Sort) -> bool,
) -> Option<Lead> {
    // A crash that comes and goes would seem to be cured by anything.
    if failure.result.is_flaky() {
        return None;
    }
    let focus = misses.and_then(|it| it.missed().next()).map_or(0, |point| point.offset);
    let mut candidates = features::all(&failure.sample, failure.check, focus);
    candidates.retain(|it| wanted(&it.sort));
    let result = failure.result;
    if result.metrics.bound_used.is_some_and(|used| used < CLEAR_OF_BOUND)
        && result.miss().is_some()
    {
        candidates.retain(|it| it.sort == Sort::Values && !result.diagnosis.slight);
    }
    // Each form lacks one more feature than the last.
    let mut forms: Vec<(&Feature, Sample)> = Vec::new();
    for candidate in &candidates {
        let last = forms.last().map_or(&failure.sample, |(_, form)| form);
        let form = (candidate.remove)(last).filter(|form| form.values().is_some());
        forms.extend(form.map(|form| (candidate, form)));
    }
    let ask = |form: &Sample| match lab.run(form) {
        Some((_, it)) if is_cured(result, &it.result) => Reply::Cured,
        Some((_, it)) if fails_alike(result, &it.result) => Reply::Alike,
        _ => Reply::Other,
    };
    let was_alone = Cell::new(false);
    let alone = |among: &[(&'_ Feature, Sample)]| {
        let is_needed = |it: &Feature| {
            (it.remove)(&failure.sample).is_some_and(|form| ask(&form) == Reply::Cured)
        };
        let given = among.iter().enumerate().filter(|it| !matches!(it.1.0.sort, Sort::Omitted(_)));
        let found = given.take(MOST_ALONE).find(|it| is_needed(it.1.0)).map(|it| it.0);
        was_alone.set(found.is_some());
        found
    };
    let found = match ask(&forms.last()?.1) {
        Reply::Alike => return None,
        Reply::Other if forms.len() == 1 => return None,
        Reply::Other => alone(&forms)?,
        Reply::Cured => {
            // The first form that passes is among these. The type is last, and is most often it.
            let (mut low, mut high) = (0, forms.len() - 1);
            let mut next =
                if forms[high].0.sort == Sort::Type { high.saturating_sub(1) } else { high / 2 };
            while low < high {
                match ask(&forms[next].1) {
                    Reply::Cured => high = next,
                    Reply::Alike => low = next + 1,
                    Reply::Other
                        if forms[high].0.sort == Sort::Type && alone(&forms[high..]).is_some() =>
                    {
                        low = high
                    }
                    Reply::Other => {
                        high = low + alone(&forms[low..=high])?;
                        low = high;
                    }
                }
                next = low.midpoint(high);
            }
            high
        }
    };
    let (feature, cured) = &forms[found];
    let before = found.checked_sub(1).map_or(&failure.sample, |at| &forms[at].1);
    let is_of_values = feature.sort == Sort::Values && misses.is_some();
    let is_lost = is_of_values && copy::loses_values(lab, failure, before, cured);
    // Writing out a default leaves the case as it was.
    let is_plainer = forms[..found].iter().any(|it| !matches!(it.0.sort, Sort::Omitted(_)));
    let lead = lead(feature, is_plainer && !was_alone.get(), failure, misses);
    Some(match is_lost {
        true => Lead {
            cause: format!("wrong values {}, which a plain copy loses too", feature.words),
            evidence: format!("{} A lone Flatten gets just those values wrong.", lead.evidence),
            local: false,
            ..lead
        },
        false => lead,
    })
}

/// `is_plainer` says that the case had lost other features first.
fn lead(feature: &Feature, is_plainer: bool, failure: &Failure, misses: Option<&Misses>) -> Lead {
    let subject = if is_plainer { "A plainer form of it fails too, and" } else { "It" };
    let evidence = format!("{subject} passes {}.", feature.without);
    if let Sort::Omitted(name) = &feature.sort {
        return match misses {
            Some(_) => Lead::new(LeadKind::Explanation, wrong_default(name), evidence),
            None => {
                let cause = format!("{} if `{name}` is left out", symptom(failure.result));
                Lead::new(LeadKind::Condition, cause, evidence)
            }
        };
    }
    let overflows =
        misses.is_some_and(|it| it.missed().any(|point| !point.got.to_f64().is_finite()));
    let local = match feature.sort {
        Sort::Values | Sort::Own | Sort::Edge => misses.is_some(),
        // A narrow type shows up each kernel's own overflows and roundings.
        Sort::Type => {
            failure.result.diagnosis.slight
                || (overflows && failure.check.case().dtype().is_some_and(|it| it.is_float()))
        }
        _ => false,
    };
    let cause = format!("{} {}", symptom(failure.result), feature.words);
    Lead { local, ..Lead::new(LeadKind::Condition, cause, evidence) }
}
