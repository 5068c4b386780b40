//! Reads a run's results as a whole: who is to blame in a graph, and the nearest thing that works.
//!
//! Everything here follows from the results alone, so merged shards get what one whole run gets.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use opgauge_onnx::DType;
use opgauge_results::{CaseResult, Run, Stage, Status};

use crate::traits;

/// Sets every result's `culprit` and `hint`, and every backend's `traits`.
pub fn diagnose(run: &mut Run) {
    let mut by_backend = HashMap::<&str, Vec<&CaseResult>>::new();
    for result in &run.results {
        by_backend.entry(&result.backend).or_default().push(result);
    }
    for backend in &mut run.backends {
        let results = by_backend.get(&*backend.id).map_or(&[][..], Vec::as_slice);
        backend.traits = traits::derive(results, &backend.profile);
    }

    let indices: HashMap<_, _> =
        by_backend.iter().map(|(&id, all)| (id, Index::new(all))).collect();
    let passed: BTreeSet<_> = (run.results.iter().filter(|result| result.status == Status::Pass))
        .map(|result| (&*result.case, &*result.backend))
        .collect();
    let on_a_sibling = |result: &CaseResult| {
        let name = &run.backend(&result.backend)?.name;
        let mut siblings = run.backends.iter().filter(|backend| backend.name == *name);
        let sibling = siblings.find(|backend| passed.contains(&(&*result.case, &*backend.id)))?;
        Some(format!("passes on {}", sibling.id))
    };
    let findings: Vec<_> = (run.results.iter())
        .map(|result| {
            if result.status.steps_down().is_none_or(|steps| steps == 0) {
                return (None, None);
            }
            let index = &indices[&*result.backend];
            let culprit = index.culprit(result);
            let hint = (index.other_form(result).or_else(|| on_a_sibling(result)))
                .or_else(|| index.parts(result, culprit))
                .or_else(|| index.other_case(result));
            (culprit.map(str::to_owned), hint)
        })
        .collect();
    for (result, (culprit, hint)) in run.results.iter_mut().zip(findings) {
        (result.culprit, result.hint) = (culprit, hint);
    }
}

/// One backend's results, arranged to find those near a given one.
struct Index<'a> {
    /// The forms of one case: its opsets and types.
    by_stem: HashMap<String, Vec<&'a CaseResult>>,
    by_ops: HashMap<&'a [String], Vec<&'a CaseResult>>,
}

impl<'a> Index<'a> {
    fn new(results: &[&'a CaseResult]) -> Self {
        let mut index = Self { by_stem: HashMap::new(), by_ops: HashMap::new() };
        for &result in results.iter().filter(|result| result.status != Status::Skipped) {
            index.by_stem.entry(stem(result)).or_default().push(result);
            index.by_ops.entry(&result.ops).or_default().push(result);
        }
        index
    }

    /// The same case in the nearest type or opset that works.
    fn other_form(&self, result: &CaseResult) -> Option<String> {
        let alike = &self.by_ops[&*result.ops];
        let same_form = |other: &CaseResult| distance(result, other) == (0, 0, 0);
        // A type with no kernel fails in every case, including those that only it has. Another case
        // at another opset shows nothing about opsets: this one may need what the later one added.
        let no_kernel = !alike.iter().any(|other| same_form(other) && has_answer(other));
        let other_types = alike.iter().filter(|other| no_kernel && other.opset == result.opset);
        let forms = self.by_stem.get(&stem(result))?.iter().chain(other_types);
        let working = forms.filter(|other| improves_on(result, other) && !same_form(other));
        let nearest = working.min_by_key(|other| (distance(result, other), other.opset))?;

        let (trouble, cure) = wording(result);
        let name = |result: &CaseResult| result.dtype.map_or("this type", DType::name);
        let (from, to) = (name(result), name(nearest));
        let (here, there) = (result.opset, nearest.opset);
        Some(match (from == to, here == there) {
            (true, _) => format!("{trouble} at opset {here}; {cure} at {there}"),
            (_, true)
                if result.status == Status::Unsupported && result.stage != Some(Stage::Convert) =>
            {
                format!("{from} has no kernel; {to} {cure}")
            }
            (_, true) => format!("{trouble} in {from}; {to} {cure}"),
            _ => format!("{trouble} in {from} at opset {here}; {to} {cure} at {there}"),
        })
    }

    /// The one operator that the evidence blames.
    fn culprit<'r>(&self, result: &'r CaseResult) -> Option<&'r str> {
        let sole = |blamed: &dyn Fn(&String) -> bool| {
            let mut blamed = result.ops.iter().filter(|op| blamed(op));
            blamed.next().filter(|_| blamed.next().is_none()).map(String::as_str)
        };
        if result.status == Status::Fallback {
            let moved = result.nodes.iter().filter(|node| node.placement.left_the_device());
            return sole(&|op| result.ops.len() == 1 || moved.clone().any(|node| node.op == *op));
        }
        if has_answer(result) {
            return None;
        }
        let words = result.message.as_deref().unwrap_or("").split(|c: char| !c.is_alphanumeric());
        sole(&|op| result.ops.len() == 1 || words.clone().any(|word| word == op)).or_else(|| {
            sole(&|op| {
                let alone = self.alone(op, result);
                !alone.is_empty() && alone.iter().all(|other| other.status == result.status)
            })
        })
    }

    /// What the graph's operators do when each is on its own.
    fn parts(&self, result: &CaseResult, culprit: Option<&str>) -> Option<String> {
        if result.ops.len() < 2 {
            return None;
        }
        let works_alone = |op: &String| {
            let alone = self.alone(op, result);
            let better = |other: &&CaseResult| improves_on(result, other);
            let verdict = match has_answer(result) {
                true => alone.iter().all(better),
                false => alone.iter().any(better),
            };
            (!alone.is_empty()).then_some(verdict)
        };
        let (trouble, cure) = wording(result);
        if result.ops.iter().all(|op| works_alone(op) == Some(true)) {
            return Some(format!("{trouble} only in this graph; each operator {cure} on its own"));
        }
        let op = result.ops.iter().find(|op| Some(op.as_str()) == culprit)?;
        match works_alone(op)? {
            true => Some(format!("{op} {cure} on its own")),
            false => Some(format!("{op} does no better on its own")),
        }
    }

    /// The case of the same operators and type that works, and whose name is nearest.
    fn other_case(&self, result: &CaseResult) -> Option<String> {
        let name = stem(result);
        let shared =
            |other| name.bytes().zip(stem(other).bytes()).take_while(|(a, b)| a == b).count();
        let nearest = (self.by_ops[&*result.ops].iter())
            .filter(|other| other.dtype == result.dtype && improves_on(result, other))
            .max_by_key(|other| {
                (other.opset == result.opset, shared(other), Reverse(&other.case))
            })?;
        Some(format!("{} {}", nearest.case, wording(result).1))
    }

    /// The results of `op` alone, in the type of `result`.
    fn alone(&self, op: &String, result: &CaseResult) -> Vec<&'a CaseResult> {
        let all = self.by_ops.get(std::slice::from_ref(op)).into_iter().flatten();
        let telling = all.filter(|other| other.status != Status::Inconclusive);
        telling.filter(|other| other.dtype == result.dtype).copied().collect()
    }
}

/// A case's id without its opset and type.
fn stem(result: &CaseResult) -> String {
    let (opset, dtype) = (result.opset.to_string(), result.dtype.map(DType::name));
    result
        .case
        .split('/')
        .filter(|&part| part != opset && Some(part) != dtype)
        .collect::<Vec<_>>()
        .join("/")
}

fn has_answer(result: &CaseResult) -> bool {
    use Status::{Fallback, Imprecise, Inconclusive, Pass, Wrong};
    matches!(*result.status, Pass | Fallback | Imprecise | Wrong | Inconclusive)
}

/// Whether `other` is free of the trouble that `result` has, and fit to be recommended.
fn improves_on(result: &CaseResult, other: &CaseResult) -> bool {
    match *other.status {
        Status::Pass => true,
        Status::Fallback | Status::Imprecise => !has_answer(result),
        _ => false,
    }
}

/// How far apart two forms are. Changing an opset is easier than changing a type, and a type
/// of the same kind is a better stand-in than another.
fn distance(a: &CaseResult, b: &CaseResult) -> (u32, u32, u64) {
    let (kind, width) = match (a.dtype, b.dtype) {
        (a, b) if a == b => (0, 0),
        (Some(a), Some(b)) => {
            // From a narrow type the wider is safer, and 32 bits are what everyone has.
            (
                if a.is_float() == b.is_float() { 1 } else { 2 },
                b.bits().abs_diff(32) * 2 + u32::from(b.name().starts_with('u')),
            )
        }
        _ => (3, 0),
    };
    (kind, width, a.opset.abs_diff(b.opset))
}

/// Words for what went wrong, and for what the nearest thing does instead.
fn wording(result: &CaseResult) -> (&'static str, &'static str) {
    match *result.status {
        Status::Unsupported => ("refused", "runs"),
        Status::Crash => ("crashes", "runs"),
        Status::Timeout => ("times out", "runs"),
        Status::Fallback => ("falls back", "stays on the device"),
        Status::Imprecise => ("imprecise", "passes"),
        Status::Wrong => ("wrong", "passes"),
        _ => ("fails", "runs"),
    }
}

#[cfg(test)]
mod tests;
