//! Turns a diagnosis into the content of audit.json.

use std::collections::HashMap;

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto};
use opgauge_results::audit::{Audit, AuditedNode, Blocker, Finding};
use opgauge_results::check::ModelCheck;
use opgauge_results::{FORMAT, Host, Status, Verdict};

use super::{Diagnosis, Found};
use crate::Subject;
use crate::fix::Mending;

/// `mendings` has one for each of the diagnosis's blockers.
pub(crate) fn record(
    subject: &Subject,
    model: &ModelProto,
    check: ModelCheck,
    diagnosis: &Diagnosis,
    mendings: &[Mending],
) -> Audit {
    let mut blockers: Vec<Blocker> = Vec::new();
    let mut rows = HashMap::new();
    for suspect in &diagnosis.remarks {
        let Finding { status, message, .. } = &suspect.finding;
        let message = format!(
            "it blocks nothing that was seen, though alone it gives {status}: {}",
            message.as_deref().unwrap_or_default()
        );
        let finding = Finding::new(Verdict::INCONCLUSIVE, message);
        rows.extend(suspect.nodes.iter().map(|node| {
            (&node.output, AuditedNode { finding: finding.clone(), ..AuditedNode::default() })
        }));
    }
    for (found, mending) in diagnosis.found.iter().zip(mendings) {
        let new = blocker(model, found, mending);
        let (finding, instead, rejected) =
            (new.finding.clone(), new.instead.clone(), new.rejected.clone());
        let row = AuditedNode { finding, instead, rejected, ..AuditedNode::default() };
        rows.extend(found.places.iter().flatten().map(|node| (&node.output, row.clone())));
        add_blocker(&mut blockers, new);
    }
    let others = match diagnosis.rest {
        Some(status) if status == Status::Pass => Finding { status, stage: None, message: None },
        _ => Finding::new(Verdict::SKIPPED, "no run in which it took part could be judged right"),
    };
    let mut nodes = Vec::new();
    list(&model.graph, None, &mut |node, within| {
        let row = rows
            .get(&node.output)
            .cloned()
            .unwrap_or_else(|| AuditedNode { finding: others.clone(), ..AuditedNode::default() });
        let (name, op) = (node.label().to_owned(), node.operator().into_owned());
        nodes.push(AuditedNode { name, op, within: within.map(|it| it.label().to_owned()), ..row });
    });
    let is_together = diagnosis
        .found
        .iter()
        .any(|found| found.places.first().is_some_and(|place| place.len() > 1));
    let disagreement = match diagnosis.remarks.is_empty() {
        false => Some(
            "some nodes are refused alone, and block nothing that was seen: the toolchain may fuse or fold them",
        ),
        true => is_together.then_some("some nodes fail only together"),
    };
    Audit {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        host: Some(Host::detect()),
        model: check.model.clone(),
        backend: check.backend.clone().expect("an audit has a backend"),
        notes: subject.notes.clone(),
        whole: check.finding.clone(),
        check,
        blockers,
        stopped: diagnosis.is_partial,
        with_fixed_sizes: diagnosis.with_fixed_sizes.clone(),
        disagreement: disagreement.map(str::to_owned),
        nodes,
    }
}

fn list<'a>(
    graph: &'a GraphProto,
    within: Option<&'a NodeProto>,
    each: &mut dyn FnMut(&'a NodeProto, Option<&'a NodeProto>),
) {
    for node in &graph.node {
        node.subgraphs().for_each(|body| list(body, Some(node), each));
        each(node, within);
    }
}

/// Adds a blocker to a list, or its nodes to one there that has the same story.
pub(crate) fn add_blocker(blockers: &mut Vec<Blocker>, new: Blocker) {
    fn story(it: &Blocker) -> impl PartialEq {
        (it.finding.status, it.finding.stage, it.instead.as_ref().map(|it| &it.rule))
    }
    let is_a_miss = matches!(*new.finding.status, Status::Wrong | Status::Imprecise);
    let is_alike = |known: &&mut Blocker| {
        let has_one_repair = new.instead.is_some() && known.finding.message == new.finding.message;
        story(known) == story(&new) && (known.ops == new.ops || has_one_repair)
    };
    match blockers.iter_mut().find(is_alike).filter(|_| !new.nodes.is_empty() && !is_a_miss) {
        Some(known) => {
            known.nodes.extend(new.nodes);
            known.ops.extend(
                new.ops.into_iter().filter(|op| !known.ops.contains(op)).collect::<Vec<_>>(),
            );
        }
        None => blockers.push(new),
    }
}

pub(crate) fn blocker(model: &ModelProto, found: &Found, mending: &Mending) -> Blocker {
    let (mut nodes, mut ops) = (Vec::new(), Vec::new());
    for node in found.places.iter().flatten() {
        for (list, word) in
            [(&mut nodes, node.label().to_owned()), (&mut ops, node.operator().into_owned())]
        {
            list.extend((!list.contains(&word)).then_some(word));
        }
    }
    let mut finding = found.finding.clone();
    let mut choices = found.places.iter().flatten().filter(|node| node.op_type == "If");
    if let Some(input) = choices.find_map(|node| deciding_input(&model.graph, node.input.first()?))
    {
        let advice = format!(
            "Only input `{input}` decides the branch: give `model fix` --freeze {input}=VALUE"
        );
        finding.message = Some(format!(
            "{}. {advice}",
            finding.message.unwrap_or_default().trim_end_matches('.')
        ));
    }
    Blocker {
        nodes,
        ops,
        finding,
        instead: mending.remedy.clone(),
        rejected: mending.rejected.clone(),
    }
}

/// The one input that a value of the main graph comes from, if that is a single number.
fn deciding_input<'a>(graph: &'a GraphProto, name: &'a str) -> Option<&'a str> {
    let mut sources = std::collections::HashSet::from([name]);
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|output| sources.contains(output.as_str())) {
            sources.extend(node.reads());
        }
    }
    let inputs: Vec<_> = graph
        .fed_inputs()
        .into_iter()
        .filter(|input| sources.contains(input.name.as_str()))
        .collect();
    let [only] = inputs[..] else { return None };
    only.dims()?.iter().all(|dim| dim.size() == Some(1)).then_some(&only.name)
}
