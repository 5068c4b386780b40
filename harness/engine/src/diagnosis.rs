//! Reads a run's results as a whole: the backends' traits, each result's finding, and its hint.
//!
//! Everything here follows from the results alone, so merged shards get what one whole run gets.

use std::collections::HashMap;

use opgauge_onnx::DType;
use opgauge_results::findings::message::named_ops;
use opgauge_results::{CaseResult, Run, Status};

use crate::traits;

/// Sets every result's `finding`, `culprit` and `hint`, and every backend's `traits`.
pub fn diagnose(run: &mut Run) {
    for backend in &mut run.backends {
        let results: Vec<_> = run.results.iter().filter(|it| it.backend == backend.id).collect();
        backend.traits = traits::derive(&results, &backend.profile);
    }
    let mut passing = HashMap::<String, Vec<&CaseResult>>::new();
    for result in run.results.iter().filter(|result| result.status == Status::Pass) {
        passing.entry(stem(result)).or_default().push(result);
    }
    let hint = |result: &CaseResult| {
        let forms = passing.get(&stem(result)).filter(|_| result.status.is_deviation())?;
        other_form(result, forms).or_else(|| other_version(run, result, forms))
    };
    let hints: Vec<_> = run.results.iter().map(hint).collect();
    for (result, hint) in run.results.iter_mut().zip(hints) {
        (result.hint, result.finding) = (hint, None);
        if result.culprit.is_none() {
            result.culprit = culprit(result);
        }
    }
    run.name_findings();
}

/// The same case in the nearest type or opset in which it passes.
fn other_form(result: &CaseResult, passing: &[&CaseResult]) -> Option<String> {
    let own = passing.iter().filter(|it| it.backend == result.backend && it.ops == result.ops);
    let nearest = own.min_by_key(|other| (distance(result, other), other.opset))?;
    let dtype =
        nearest.dtype.filter(|_| nearest.dtype != result.dtype).map(|it| format!(" in {it}"));
    let opset = (nearest.opset != result.opset).then(|| format!(" at opset {}", nearest.opset));
    let form: String = dtype.into_iter().chain(opset).collect();
    (!form.is_empty()).then(|| format!("the same case passes{form}"))
}

fn other_version(run: &Run, result: &CaseResult, passing: &[&CaseResult]) -> Option<String> {
    let name = |result: &CaseResult| run.backend(&result.backend).map(|backend| &backend.name);
    let other = passing.iter().find(|it| it.case == result.case && name(it) == name(result))?;
    Some(format!("passes on {}", other.backend))
}

/// The one operator that the backend declined, failed on or moved, where it says so itself.
fn culprit(result: &CaseResult) -> Option<String> {
    let moved = |op: &&String| {
        result.nodes.iter().any(|node| node.op == **op && node.placement.left_the_device())
    };
    let ops = match *result.status {
        status if !status.is_deviation() || result.miss().is_some() => return None,
        _ if result.ops.len() == 1 => result.ops.iter().collect(),
        Status::Fallback => result.ops.iter().filter(moved).collect(),
        _ => named_ops(result),
    };
    (ops.len() == 1).then(|| ops[0].clone())
}

/// A case's id without its opset and type.
fn stem(result: &CaseResult) -> String {
    let (opset, dtype) = (result.opset.to_string(), result.dtype.map(DType::name));
    let parts = result.case.split('/').filter(|&part| part != opset && Some(part) != dtype);
    parts.collect::<Vec<_>>().join("/")
}

/// How far apart two forms are. Changing an opset is easier than changing a type, and a type
/// of the same kind is a better stand-in than another.
fn distance(a: &CaseResult, b: &CaseResult) -> (u32, u32, u64) {
    let (kind, width) = match (a.dtype, b.dtype) {
        (a, b) if a == b => (0, 0),
        // From a narrow type the wider is safer, and 32 bits are what everyone has.
        (Some(a), Some(b)) => (
            if a.is_float() == b.is_float() { 1 } else { 2 },
            b.bits().abs_diff(32) * 2 + u32::from(b.name().starts_with('u')),
        ),
        _ => (3, 0),
    };
    (kind, width, a.opset.abs_diff(b.opset))
}

#[cfg(test)]
mod tests {
    use opgauge_results::BackendRecord;

    use super::*;
    use Status::{Crash, Imprecise, Pass, Unsupported, Wrong};

    /// A result whose id, such as `Conv+Trilu/14/f32/chain`, gives its operators, opset and type.
    fn result(id: &str, status: Status) -> CaseResult {
        let parts: Vec<_> = id.split('/').collect();
        CaseResult {
            ops: parts[0].split('+').map(str::to_owned).collect(),
            opset: parts[1].parse().unwrap(),
            dtype: Some(parts[2].parse().unwrap()),
            ..CaseResult::new(id, "npu@1", status.name().parse().unwrap())
        }
    }

    fn diagnosed(results: Vec<CaseResult>) -> CaseResult {
        let backends = ["npu@1", "npu@2", "other"].map(|id| BackendRecord::new(id, "standard"));
        let mut run = Run { backends: backends.to_vec(), results, ..Run::default() };
        diagnose(&mut run);
        run.results.remove(0)
    }

    fn hint(rows: &[(&str, Status)]) -> Option<String> {
        diagnosed(rows.iter().map(|&(id, status)| result(id, status)).collect()).hint
    }

    #[test]
    fn another_opset_is_nearer_than_another_type() {
        let rows = [("Sin/22/f16/a", Unsupported), ("Sin/22/f32/a", Pass), ("Sin/11/f16/a", Pass)];
        assert_eq!(hint(&rows).unwrap(), "the same case passes at opset 11");
        assert_eq!(hint(&rows[..2]).unwrap(), "the same case passes in f32");
    }

    #[test]
    fn a_hint_never_rests_on_another_case_or_on_one_that_does_not_pass() {
        assert_eq!(hint(&[("Sin/11/f16/huge", Crash), ("Sin/11/f32/tiny", Pass)]), None);
        assert_eq!(hint(&[("Sin/11/f16/huge", Crash), ("Sin/11/f32/huge", Imprecise)]), None);
        assert_eq!(hint(&[("Sin/11/f16/huge", Wrong), ("Sin/11/f16/empty", Pass)]), None);
    }

    #[test]
    fn the_culprit_of_a_graph_is_the_operator_that_the_vendor_names() {
        let graph = result("Softmax+IsNaN/13/f32/g", Unsupported);
        assert_eq!(diagnosed(vec![graph.clone()]).culprit, None);
        let message = Some("These Op Not Support: ONNX::IsNaN".to_owned());
        assert_eq!(diagnosed(vec![CaseResult { message, ..graph }]).culprit.unwrap(), "IsNaN");
    }

    #[test]
    fn another_version_of_the_same_backend_counts_and_another_backend_does_not() {
        let on = |backend: &str| {
            let passing = CaseResult { backend: backend.into(), ..result("Trilu/14/f32/k", Pass) };
            diagnosed(vec![result("Trilu/14/f32/k", Crash), passing]).hint
        };
        assert_eq!(on("npu@2").unwrap(), "passes on npu@2");
        assert_eq!(on("other"), None);
    }
}
