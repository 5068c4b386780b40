//! Searches for the one or two mistakes with which the reference gives the backend's answer.

use opgauge_judge::Expected;
use opgauge_onnx::{DType, Tensor};
use opgauge_results::{Lead, LeadKind, Status};

use super::alterations::{self, Alteration, IGNORED, LEFT_OUT};
use super::misses::{Misses, distance, has_distinct};
use super::sample::Sample;
use super::{is_explained, positions, relations};
use crate::{Check, Profile};

/// How many alterations that explain a part of an answer are followed up.
const MOST_FOLLOWED: usize = 3;

#[derive(Default)]
pub(super) struct Found {
    pub leads: Vec<Lead>,
    /// The operator that the firm leads concern, if they concern one.
    pub culprit: Option<String>,
}

pub(super) fn search(sample: &Sample, misses: &Misses, profile: &Profile) -> Found {
    search_within(sample, misses, profile, true)
}

fn search_within(sample: &Sample, misses: &Misses, profile: &Profile, deeper: bool) -> Found {
    let (mut whole, mut partial) = (Vec::new(), Vec::new());
    for alteration in alterations::all(sample) {
        let Some(got) = answer_for(&alteration, misses) else { continue };
        let Some((fit, reaches_all)) = screen(&alteration, misses, &got) else {
            // No one mistake gives the shape of an answer that has two.
            let may_help = misses.is_misshapen && alteration.lead.cause.ends_with(IGNORED);
            partial.extend((deeper && may_help).then_some((alteration, got, Fit::Unknown)));
            continue;
        };
        // A bound may grow so wide that a miss passes without having been predicted.
        let check = reaches_all.then(|| alteration.sample.check(profile)).flatten();
        match check.map(|check| *check.verdict(0, &got)) {
            Some(Status::Pass) => whole.push((alteration, fit == Fit::Chance)),
            Some(Status::Inconclusive) => whole.push((alteration, true)),
            _ => partial.push((alteration, got, fit)),
        }
    }
    let relations = relations::leads(sample, misses);
    if deeper && whole.iter().all(|(_, weak)| *weak) && !is_explained(&relations) {
        partial.sort_by_key(|it| std::cmp::Reverse(it.2));
        let followed = partial.into_iter().take(MOST_FOLLOWED);
        whole.extend(followed.filter_map(|(it, got, fit)| in_part(it, &got, fit, misses, profile)));
    }

    // Mistakes in two operators may come to the same, and then only the backend can say which it is.
    let mut ops = whole.iter().filter(|(_, weak)| !weak).filter_map(|(it, _)| it.op.as_ref());
    let culprit = ops.next().cloned();
    let is_ambiguous = ops.any(|op| Some(op) != culprit.as_ref());
    let leads = whole.into_iter().map(|(it, weak)| Lead { weak: weak || is_ambiguous, ..it.lead });
    let mut leads: Vec<_> = leads.chain(relations).collect();
    // What is fitted to the answer says less than what predicted it.
    if is_explained(&leads) {
        leads.retain(|lead| lead.kind == LeadKind::Explanation);
    }
    Found { leads, culprit: culprit.filter(|_| !is_ambiguous) }
}

/// An alteration that accounts for a part of an answer, and whether it does so only weakly. Two
/// causes may meet in one case, so the rest is searched for another.
fn in_part(
    mut alteration: Alteration,
    got: &[Tensor],
    fit: Fit,
    misses: &Misses,
    profile: &Profile,
) -> Option<(Alteration, bool)> {
    let check = alteration.retyped.is_none().then(|| alteration.sample.check(profile))??;
    let rest = Misses::of(&check, 0, got);
    if alteration.is_partial {
        let others = relations::leads(&alteration.sample, &rest);
        let is_completed = others.iter().any(|it| it.cause == alteration.lead.cause);
        return is_completed.then_some((alteration, fit == Fit::Chance));
    }
    let forms = |check: &Check, set: usize| -> Vec<_> {
        check.expected()[set].iter().map(|it| it.shape.clone()).collect()
    };
    if fit == Fit::Unknown && forms(&check, 0) == forms(misses.check, misses.set) {
        return None;
    }
    let others = search_within(&alteration.sample, &rest, profile, false).leads;
    let other =
        others.into_iter().find(|it| !it.weak && !it.local && it.cause != alteration.lead.cause);
    let is_fewer = misses.is_misshapen || rest.missed().count() < misses.missed().count();
    let other = other.or_else(|| positions::tail(&rest).filter(|_| is_fewer));
    let is_close = fit == Fit::Close && alteration.lead.cause != LEFT_OUT;
    let weak = fit == Fit::Chance || (other.is_none() && !is_close);
    alteration.lead.partial = true;
    let evidence = &mut alteration.lead.evidence;
    *evidence = evidence.replace("The answer is", "The answer is largely");
    evidence.extend(other.map(|other| format!(" Besides that, {}.", other.cause)));
    (fit != Fit::Unknown || !weak).then_some((alteration, weak))
}

/// The answer in the types of the altered model, if it fits them.
pub(super) fn answer_for(alteration: &Alteration, misses: &Misses) -> Option<Vec<Tensor>> {
    let Some((from, to)) = alteration.retyped else { return Some(misses.got.to_vec()) };
    let converted = |tensor: &Tensor| {
        let other = if tensor.dtype() == from { tensor.convert(to) } else { tensor.clone() };
        let back = other.convert(tensor.dtype());
        let is_kept = back.values().zip(tensor.values()).all(|(a, b)| distance(a, b) == 0.0);
        is_kept.then_some(other)
    };
    misses.got.iter().map(converted).collect()
}

/// How well an alteration predicts the elements that it changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It does not give the answer's shape.
    Unknown,
    /// They are so few or so plain that it could be chance.
    Chance,
    Fair,
    /// They are many, and nearly all are predicted closely, whatever else is wrong.
    Close,
}

/// A quick test, without bounds: the fit, and whether it reaches every miss. `None` if the
/// alteration comes no nearer to the answer.
fn screen(alteration: &Alteration, misses: &Misses, got: &[Tensor]) -> Option<(Fit, bool)> {
    let answers = || misses.missed().map(|point| point.got);
    let is_elementwise = misses.check.expected()[misses.set].iter().all(|it| it.elementwise);
    if alteration.lead.cause == LEFT_OUT && is_elementwise {
        return None;
    }
    if misses.is_misshapen && (alteration.retyped.is_some() || alteration.is_partial) {
        return None;
    }
    if let Some((DType::F32 | DType::F64, _)) = alteration.retyped {
        let telling = answers().filter(|it| it.to_f64().is_finite() && it.to_f64().fract() != 0.0);
        return Some((if has_distinct(telling, 4) { Fit::Fair } else { Fit::Chance }, true));
    }
    if alteration.is_partial || alteration.retyped.is_some() {
        let is_telling = has_distinct(answers(), 3);
        return Some((if is_telling { Fit::Fair } else { Fit::Chance }, true));
    }
    let values = alteration.sample.values()?;
    let has_form =
        |(want, got): (&Expected, &Tensor)| want.shape == got.shape() && want.dtype == got.dtype();
    if values.len() != got.len() || !values.iter().zip(got).all(has_form) {
        return None;
    }
    if misses.is_misshapen {
        return Some((Fit::Fair, true));
    }

    let (mut changed, mut nearer, mut reached, mut close, mut is_rich) = (0, 0, 0, 0, false);
    for point in &misses.points {
        let predicted = values[point.output].get(point.offset);
        let change = distance(predicted.value, point.want);
        if predicted.is_open() || change <= point.bound {
            // A small change may still carry an element that was at its bound across it.
            reached +=
                usize::from(point.missed && distance(point.want, point.got) <= 2.0 * point.bound);
            continue;
        }
        let left = distance(predicted.value.stored_as(point.dtype), point.got);
        let is_within = |reach: f64| left == 0.0 || left.is_finite() && left <= point.bound + reach;
        let size = point.got.to_f64().abs();
        changed += 1;
        if point.missed && is_within(change / 4.0) {
            (nearer, reached) = (nearer + 1, reached + 1);
            close += usize::from(change.is_finite() && is_within(change.min(size) / 64.0));
            is_rich |= size.is_finite() && (size.fract() != 0.0 || size > 16.0);
        } else if !point.missed && is_within(0.0) {
            changed -= 1;
        }
    }
    if nearer == 0 || (changed - nearer > 1 && nearer * 4 < changed * 3) {
        return None;
    }
    let is_varied = has_distinct(misses.points.iter().map(|point| point.got), 2);
    // Nothing else turns just the NaNs of an input into what 0 would give.
    let is_particular = alteration.op.is_none() && alteration.lead.cause != LEFT_OUT;
    let fit = match () {
        _ if close >= 16 && close * 10 >= changed * 9 && has_distinct(answers(), 8) => Fit::Close,
        _ if is_particular || is_rich || (is_varied && nearer >= 2) => Fit::Fair,
        _ => Fit::Chance,
    };
    Some((fit, reached == answers().count()))
}
