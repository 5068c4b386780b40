//! Puts each explanation to the passing cases beside the failures that it fits.
//!
//! A case that passed gave the true answer. If the explanation predicts another, it does not always
//! hold. That takes the reference alone, so merged shards can be tested as a whole run is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use opgauge_cases::Case;
use opgauge_onnx::{DType, Tensor};
use opgauge_results::{CaseResult, LeadKind, Placement, Run, Status, TraitKind, Weight};
use rayon::prelude::*;

use super::misses::Misses;
use super::sample::Sample;
use super::{SUMS_EVIDENCE, alterations, imitation, relations};
use crate::check::describe::digest;
use crate::{Check, Expect, Profile};

/// How many passing cases are tried for one set of operators, opset and type: the smallest.
const MOST_CONTROLS: usize = 16;
const MOST_ELEMENTS: usize = 1 << 13;

type Scope<'a> = (&'a str, &'a [String], i64, Option<DType>);

fn scope(result: &CaseResult) -> Scope<'_> {
    (&result.backend, &result.ops, result.opset, result.dtype)
}

/// Records in each passing result which leads it contradicts. `cases` are those of the run.
pub fn add_controls(run: &mut Run, cases: &[Case]) {
    let cases: HashMap<_, _> = cases.iter().map(|case| (case.id(), case)).collect();
    let mut scopes = BTreeMap::<Scope, (BTreeSet<&str>, Vec<(usize, &Case)>)>::new();
    for result in run.results.iter().filter(|it| it.placement != Placement::Cpu) {
        for lead in result.diagnosis.leads.iter().filter(|it| it.kind == LeadKind::Explanation) {
            scopes.entry(scope(result)).or_default().0.insert(&lead.evidence);
        }
    }
    for (at, result) in run.results.iter().enumerate().filter(|it| it.1.status == Status::Pass) {
        let case = cases.get(&*result.case).filter(|case| case.elements() <= MOST_ELEMENTS);
        if let Some(((_, controls), case)) = scopes.get_mut(&scope(result)).zip(case) {
            controls.push((at, case));
        }
    }
    let profile = |id: &str| {
        Profile::load(run.settings.profile.as_ref().unwrap_or(&run.backend(id)?.profile)).ok()
    };
    let profiles: HashMap<_, _> =
        run.backends.iter().map(|it| (&*it.id, profile(&it.id))).collect();
    let mut tasks = Vec::new();
    for ((backend, ..), (claims, controls)) in &mut scopes {
        controls.sort_by_key(|(_, case)| case.elements());
        let Some(Some(profile)) = profiles.get(backend) else { continue };
        tasks.extend(
            controls.iter().take(MOST_CONTROLS).map(|&(at, case)| (at, case, &*claims, profile)),
        );
    }
    let test = |&(at, case, claims, profile): &(usize, _, _, _)| {
        (at, contradicted(&run.results[at], case, claims, profile).unwrap_or_default())
    };
    let outcomes: Vec<_> = tasks.par_iter().map(test).collect();
    run.results.iter_mut().for_each(|result| result.diagnosis.contradicts.clear());
    outcomes.into_iter().for_each(|(at, claims)| run.results[at].diagnosis.contradicts = claims);
}

fn contradicted(
    result: &CaseResult,
    case: &Case,
    claims: &BTreeSet<&str>,
    profile: &Profile,
) -> Option<Vec<String>> {
    // A user's case may have been edited since it was measured.
    if !case.is_generated() && result.digest != Some(digest(&case.build().ok()?)) {
        return None;
    }
    let check = Check::new(case, profile, Expect::Reference).ok()?;
    let sample = Sample::of(&check, 0);
    let truth: Vec<Tensor> = check.expected()[0].iter().map(|it| it.to_tensor()).collect();
    let misses = Misses::of(&check, 0, &truth);
    let mut found = Vec::new();
    for alteration in alterations::all(&sample) {
        let is_claimed = claims.contains(&*alteration.lead.evidence);
        let Some(answer) =
            is_claimed.then(|| imitation::answer_for(&alteration, &misses)).flatten()
        else {
            continue;
        };
        let Some(altered) = alteration.sample.check(profile) else { continue };
        let predicted: Vec<_> = altered.expected()[0].iter().map(|it| it.to_tensor()).collect();
        let would_fail =
            alteration.retyped.is_some() || check.verdict(0, &predicted) == Status::Wrong;
        if would_fail && altered.verdict(0, &answer) == Status::Wrong {
            found.push(alteration.lead.evidence);
        }
    }
    for relation in
        relations::fixed(&sample).into_iter().filter(|it| claims.contains(&*it.lead.evidence))
    {
        // Rounding may be within a wide bound, and the true answer is not what the backend gave.
        let is_tight = |point: &&super::misses::Point| point.bound <= 16.0 * point.ulp;
        if misses.points.iter().filter(is_tight).any(|point| !(relation.holds)(point)) {
            found.push(relation.lead.evidence);
        }
    }
    let sums = result
        .evidence
        .iter()
        .any(|it| (it.kind, it.weight) == (TraitKind::SumsInF16, Weight::Refutes));
    found.extend((sums && claims.contains(SUMS_EVIDENCE)).then(|| SUMS_EVIDENCE.to_owned()));
    Some(found)
}
