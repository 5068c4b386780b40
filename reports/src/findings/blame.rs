//! Decides which operator of a failing graph is at fault, from how each one does alone.
//!
//! A graph is put down to an operator only if that operator has the same symptom, as badly, in the
//! same type and version. Otherwise the graph is a finding of its own, as a bad fusion should be.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use opgauge_onnx::DType;
use opgauge_results::{CaseResult, Placement, Status};

use super::Cause;
use crate::table::{QUANTISED, Subject, Table, rank};

/// Each version of an operator is tested at the opset nearest to this one.
const USUAL_OPSET: i64 = 11;

/// How one operator did alone, in one type and opset.
#[derive(Default)]
struct Record<'a> {
    cases: usize,
    symptoms: Vec<(&'a Cause, Status)>,
}

/// How every operator did alone on one backend.
pub struct Blame<'a> {
    alone: HashMap<(&'a str, Option<DType>), BTreeMap<i64, Record<'a>>>,
}

impl<'a> Blame<'a> {
    pub fn new(
        table: &'a Table,
        backend: usize,
        causes: &'a [(usize, &CaseResult, Cause)],
    ) -> Self {
        let mut blame = Self { alone: HashMap::new() };
        for (row, result) in table.column(backend) {
            blame.record(&table.rows[row].subject, result).cases += 1;
        }
        for (row, result, cause) in causes {
            blame.record(&table.rows[*row].subject, result).symptoms.push((cause, *result.status));
        }
        blame
    }

    fn record(&mut self, subject: &'a Subject, result: &CaseResult) -> &mut Record<'a> {
        let versions = self.alone.entry((subject.name(), result.dtype)).or_default();
        versions.entry(result.opset).or_default()
    }

    /// The subjects to blame for one cause of one result.
    pub fn subjects(&self, own: &Subject, result: &CaseResult, cause: &Cause) -> Vec<String> {
        if result.ops.len() == 1 {
            return vec![own.name().to_owned()];
        }
        let named: BTreeSet<&String> = match cause {
            Cause::LeftDevice => {
                let moved = result.nodes.iter().filter(|node| node.placement == Placement::Cpu);
                moved.map(|node| &node.op).collect()
            }
            Cause::Refusal { .. } | Cause::Failure { .. } => result.culprit.iter().collect(),
            _ => BTreeSet::new(),
        };
        let suspect = |op: &String| {
            let quantised = own.name().ends_with(QUANTISED).then(|| format!("{op}{QUANTISED}"));
            let mut forms = [op.clone()].into_iter().chain(quantised);
            forms.find_map(|form| Some((self.likelihood(&form, result, cause)?, form)))
        };
        // Toolchains move a node's neighbours along with it, so prefer those that move alone too.
        let known: Vec<String> = named.iter().filter_map(|op| Some(suspect(op)?.1)).collect();
        if !known.is_empty() {
            return known;
        }
        if !named.is_empty() {
            return named.into_iter().cloned().collect();
        }
        let likeliest = result.ops.iter().filter_map(suspect).max_by(|a, b| a.0.total_cmp(&b.0));
        vec![likeliest.map_or_else(|| short_name(own, result), |(_, subject)| subject)]
    }

    /// The share of `op`'s own cases that have the graph's symptom, if any do.
    fn likelihood(&self, op: &str, graph: &CaseResult, cause: &Cause) -> Option<f64> {
        let versions = self.alone.get(&(op, graph.dtype))?;
        let (_, record) = match graph.opset {
            opset if opset >= USUAL_OPSET => versions.range(..=opset).next_back(),
            opset => versions.range(opset..).next(),
        }?;
        let alike = |(symptom, status): &&(&Cause, Status)| {
            *symptom == cause
                && (*cause == Cause::LeftDevice || rank(*status) <= rank(*graph.status))
        };
        let count = record.symptoms.iter().filter(alike).count();
        (count > 0).then(|| count as f64 / record.cases as f64)
    }
}

/// A graph of many operators goes by the name in its id, where the id is `NAME/OPSET/…`.
fn short_name(own: &Subject, result: &CaseResult) -> String {
    const LONGEST: usize = 40;
    let named = result.case.split_once(&format!("/{}/", result.opset));
    named.filter(|_| own.name().len() > LONGEST).map_or(own.name(), |(name, _)| name).to_owned()
}
