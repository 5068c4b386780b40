//! The operators that a spec uses, and the opsets at which it therefore has cases.

use opgauge_onnx::signature::{self, Signature};

use crate::format::line::Node;
use crate::format::source::{Mistake, Place};
use crate::format::spec::{Body, Spec};
use crate::format::tree::{Entry, Item};

pub(crate) const QUANTIZERS: [&str; 2] = ["QuantizeLinear", "DequantizeLinear"];

pub(crate) fn check_known(op: &str, place: &Place) -> Result<(), Mistake> {
    if signature::history(op).is_empty() {
        return Err(place.unknown("operator", op, signature::operators()));
    }
    Ok(())
}

/// The distinct operators of the top-level graph, in order of first use.
pub(crate) fn top_level(spec: &Spec) -> Vec<&str> {
    match &spec.body {
        Body::Operator { op, .. } => vec![op],
        Body::Graph(lines) => distinct(lines.iter().map(|line| line.op.as_str())),
    }
}

pub(crate) fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}

/// Every ONNX operator in the model, with those of the subgraphs and functions that it reaches.
pub(crate) fn all(spec: &Spec) -> Result<Vec<&str>, Mistake> {
    let (mut ops, mut seen) = (Vec::new(), Vec::new());
    let mut lines: Vec<&Node> = Vec::new();
    let mut named: Vec<&Entry> = Vec::new();
    match &spec.body {
        Body::Operator { op, attrs } => {
            ops.push(op.as_str());
            named.extend(attrs);
        }
        Body::Graph(nodes) => lines.extend(nodes),
    }
    loop {
        let reached = if let Some(line) = lines.pop() {
            named.extend(&line.named);
            let function =
                spec.functions.iter().find(|function| function.name.eq_ignore_ascii_case(&line.op));
            if function.is_none() {
                check_known(&line.op, &line.place)?;
                ops.push(&line.op);
            }
            function
        } else if let Some(Entry { item, .. }) = named.pop() {
            spec.graphs.iter().find(|graph| Item::is(item, &graph.name))
        } else {
            return Ok(distinct(ops));
        };
        if let Some(graph) = reached.filter(|&graph| !seen.contains(&std::ptr::from_ref(graph))) {
            seen.push(std::ptr::from_ref(graph));
            lines.extend(&graph.nodes);
        }
    }
}

/// The versions of `ops` at an opset, if all of them can be used there.
pub(crate) fn versions(ops: &[&str], opset: i64) -> Option<Vec<&'static Signature>> {
    ops.iter().map(|op| signature::in_force(op, opset).filter(|v| !v.deprecated)).collect()
}

/// Of `opsets`, the one nearest to 11 for each combination of versions. The nearest comes first.
pub(crate) fn chosen_opsets(ops: &[&str], opsets: &[i64]) -> Vec<i64> {
    let preferred = signature::preferred_opset(crate::selection::OPSETS);
    let mut opsets = opsets.to_vec();
    opsets.sort_by_key(|&opset| ((opset - preferred).abs(), opset));
    let mut covered: Vec<(i64, i64)> = Vec::new();
    opsets.retain(|&opset| {
        if covered.iter().any(|&(since, until)| (since..=until).contains(&opset)) {
            return false;
        }
        let Some(versions) = versions(ops, opset) else { return false };
        let meet =
            |(since, until): (i64, i64), v: &&Signature| (since.max(v.since), until.min(v.until));
        covered.push(versions.iter().fold((0, i64::MAX), meet));
        true
    });
    opsets
}

/// The last opset up to `opset` at which one of `ops` changed its inputs, outputs or attributes.
pub(crate) fn last_change(ops: &[&str], opset: i64) -> i64 {
    let of_one = |op: &&str| {
        let changes = signature::history(op).windows(2).rev();
        let mut changes = changes.filter(|pair| pair[1].since <= opset);
        changes.find(|pair| !has_same_interface(&pair[0], &pair[1])).map_or(0, |pair| pair[1].since)
    };
    ops.iter().map(of_one).max().unwrap_or(0)
}

fn has_same_interface(old: &Signature, new: &Signature) -> bool {
    let parameters = |v: &Signature| v.inputs.iter().chain(&v.outputs).map(|p| p.arity).collect();
    let arities: [Vec<_>; 2] = [old, new].map(parameters);
    let mut attributes = old.attributes.iter().zip(&new.attributes);
    arities[0] == arities[1]
        && old.attributes.len() == new.attributes.len()
        && attributes.all(|(a, b)| a.name == b.name && a.default == b.default)
}
