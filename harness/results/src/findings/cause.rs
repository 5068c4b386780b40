//! Settles the cause of each deviating result, from its leads and those of the results beside it.
//!
//! Only results of the same operators are consulted. `--op` selects all of those or none, so a run
//! of one operator settles each cause as the whole run does.

use std::collections::HashMap;

use super::message::{gist, is_memory_fault, is_telling, named_ops};
use crate::{CaseResult, Lead, LeadKind, Miss, Placement, Status};

/// Why one result deviates.
pub(super) struct Cause<'a> {
    /// What all the results of its finding have, and no others.
    pub key: String,
    /// Completes a title that opens with the operators.
    pub words: String,
    pub lead: Option<&'a Lead>,
    /// The operators at fault, or all those of a graph in which none could be singled out.
    pub ops: Vec<&'a String>,
    /// Whether `ops` are at fault only together.
    pub is_graph: bool,
    /// The passing cases beside it that would have failed if the lead always held.
    pub exceptions: Vec<&'a str>,
}

/// Each deviating result of one backend, with its cause.
pub(super) fn settle<'a>(results: &[&'a CaseResult]) -> Vec<(&'a CaseResult, Cause<'a>)> {
    let mut beside = HashMap::<&[String], Neighbours>::new();
    for &result in results {
        beside.entry(&result.ops).or_default().add(result);
    }
    let deviating = results.iter().filter(|result| result.status.is_deviation());
    deviating.map(|&result| (result, beside[&*result.ops].cause(result))).collect()
}

/// What a failure looks like, in the few words that need no experiment. Ids are made from these.
pub fn symptom(result: &CaseResult) -> &'static str {
    match *result.status {
        Status::Wrong if result.miss() == Some(Miss::Misshapen) => "wrong shape or type",
        Status::Wrong if !result.diagnosis.slight => "wrong values",
        Status::Wrong | Status::Imprecise => "imprecise values",
        Status::Crash if is_memory_fault(result) => "memory fault",
        Status::Crash => "crash",
        Status::Timeout => "no answer in time",
        Status::Unsupported => "refused",
        Status::Fallback => "leaves the device for the CPU",
        _ => "error",
    }
}

/// The results of one set of operators.
#[derive(Default)]
struct Neighbours<'a> {
    /// How many of them each cause fits well.
    witnesses: HashMap<&'a str, usize>,
    /// How many missed with no lead at all.
    undescribed: usize,
    contradicting: Vec<&'a CaseResult>,
}

impl<'a> Neighbours<'a> {
    fn add(&mut self, result: &'a CaseResult) {
        let firm = result.diagnosis.leads.iter().filter(|lead| !lead.weak);
        let mut causes: Vec<_> = firm.map(|lead| lead.cause.as_str()).collect();
        self.undescribed +=
            usize::from(result.miss().is_some() && result.diagnosis.leads.is_empty());
        causes.sort_unstable();
        causes.dedup();
        causes.into_iter().for_each(|cause| *self.witnesses.entry(cause).or_default() += 1);
        self.contradicting.extend((!result.diagnosis.contradicts.is_empty()).then_some(result));
    }

    fn exceptions(&self, result: &CaseResult, lead: &Lead) -> Vec<&'a str> {
        let alike = self.contradicting.iter().filter(|other| {
            (other.opset, other.dtype) == (result.opset, result.dtype)
                && other.diagnosis.contradicts.contains(&lead.evidence)
        });
        alike.map(|other| other.case.as_str()).collect()
    }

    /// Of the leads that fit equally well, the one that fits the most cases beside it.
    fn best_lead(&self, result: &'a CaseResult) -> Option<&'a Lead> {
        let witnesses = |lead: &Lead| self.witnesses.get(&*lead.cause).copied().unwrap_or(0);
        // Among failures that nothing describes, one will show some pattern by chance.
        let needed = |lead: &Lead| {
            if lead.kind == LeadKind::Pattern && self.undescribed > 1 { 2 } else { 1 }
        };
        let leads = result.diagnosis.leads.iter().filter(|lead| witnesses(lead) >= needed(lead));
        leads.min_by_key(|lead| {
            let says_least = lead.kind == LeadKind::Condition;
            let is_contradicted = !self.exceptions(result, lead).is_empty();
            (says_least, lead.weak, is_contradicted, std::cmp::Reverse(witnesses(lead)))
        })
    }

    fn cause(&self, result: &'a CaseResult) -> Cause<'a> {
        let lead = self.best_lead(result);
        let (ops, is_graph) = suspects(result);
        let (words, is_local) = match lead {
            Some(lead) => (lead.cause.clone(), lead.local),
            None => (symptom(result).to_owned(), !is_telling(result)),
        };
        let mut key = match *result.status {
            Status::Crash | Status::Error | Status::Unsupported if lead.is_none() => {
                let is_mute = is_memory_fault(result) && is_local;
                format!("{words}: {}", if is_mute { String::new() } else { gist(result) })
            }
            _ => words.clone(),
        };
        if is_local {
            let names: Vec<_> = ops.iter().map(|op| op.as_str()).collect();
            key += &format!("; {}", names.join(" "));
        }
        // The CPU's kernels are not the device's, and neither are their faults.
        let is_astray = result.placement == Placement::Cpu && result.miss().is_some();
        let place = if is_astray { ", on the CPU that it falls back to" } else { "" };
        Cause {
            key: key + place,
            words: words + place,
            lead,
            ops,
            is_graph,
            exceptions: lead.map(|lead| self.exceptions(result, lead)).unwrap_or_default(),
        }
    }
}

/// The operators to blame, and whether that is a whole graph for want of anything narrower.
fn suspects(result: &CaseResult) -> (Vec<&String>, bool) {
    let is_coder = |op: &&String| matches!(op.as_str(), "QuantizeLinear" | "DequantizeLinear");
    let mut ops: Vec<&String> = match *result.status {
        Status::Fallback => {
            let moved = |op: &&String| {
                result.nodes.iter().any(|it| it.op == **op && it.placement.left_the_device())
            };
            result.ops.iter().filter(moved).collect()
        }
        _ if result.culprit.is_some() => result.culprit.iter().collect(),
        Status::Unsupported => named_ops(result),
        _ => Vec::new(),
    };
    // A graph's first and last quantisers stay on the CPU wherever the rest runs.
    if result.status == Status::Fallback && !ops.iter().all(is_coder) {
        ops.retain(|op| !is_coder(op));
    }
    let is_named = !ops.is_empty();
    if !is_named {
        ops.extend(result.ops.iter().filter(|op| *op != "Constant" || result.ops.len() == 1));
    }
    let is_graph = ops.len() > 1 && (!is_named || result.status == Status::Fallback);
    (ops, is_graph)
}
