//! Looks for the node of a failing graph that fails by itself, on the values that it has there.

use std::collections::HashMap;

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{NodeProto, TensorProto, ValueInfoProto};
use opgauge_results::findings::symptom;
use opgauge_results::{CaseResult, Lead, LeadKind, Miss, Status};

use super::sample::Sample;
use super::{Failure, Lab, fails_alike};

/// How many nodes are given to the backend.
const MOST_TRIED: usize = 12;

/// The diagnosed result of the first node that fails alone as the graph does.
pub(super) fn failing_part(lab: &Lab, failure: &Failure) -> Option<CaseResult> {
    let (sample, whole) = (&failure.sample, failure.result);
    let nodes: Vec<_> = sample.nodes().iter().filter(|node| node.op_type != "Constant").collect();
    if nodes.len() < 2 {
        return None;
    }
    let values = inner_values(sample)?;
    // Between quantisers, a device may run a node in integers, which says nothing of it in floats.
    let is_coder = |node: &NodeProto| node.op_type.ends_with("uantizeLinear");
    let is_fused = |node: &NodeProto| {
        !is_coder(node)
            && nodes.iter().any(|it| is_coder(it))
            && lab.target.profile().name() != "standard"
    };
    let mut seen = Vec::new();
    let mut is_new = |node: &NodeProto| {
        let types: Vec<_> = node
            .input
            .iter()
            .map(|it| values.get(it).map(|it| (it.dtype(), it.shape().to_vec())))
            .collect();
        let form = (node.op_type.clone(), node.attribute.clone(), types);
        !seen.contains(&form) && {
            seen.push(form);
            true
        }
    };
    let tried = nodes.iter().filter(|node| !is_fused(node) && is_new(node)).take(MOST_TRIED);
    tried.filter_map(|node| lab.run(&alone(sample, node, &values)?)).find_map(|(check, checked)| {
        let part = &checked.result;
        // A wrong shape inside a graph may lead to anything after it.
        let is_alike = fails_alike(whole, part) || part.miss() == Some(Miss::Misshapen);
        let part =
            lab.diagnosed(&Failure::new(&check, part, &checked.outcome).filter(|_| is_alike)?);
        let is_mild = |it: &CaseResult| it.status == Status::Imprecise || it.diagnosis.slight;
        (is_mild(whole) || !is_mild(&part)).then_some(part)
    })
}

/// A part's leads, as those of its graph.
pub(super) fn inherited(part: &CaseResult) -> impl Iterator<Item = Lead> + use<> {
    let op = part.ops.first().cloned().unwrap_or_default();
    let mut leads = part.diagnosis.leads.clone();
    if !super::is_settled(&leads) && part.miss().is_some() {
        leads.push(Lead { local: true, ..Lead::new(LeadKind::Condition, symptom(part), "") });
    }
    leads.into_iter().map(move |lead| {
        let evidence = format!("{op} fails alone on the same values. {}", lead.evidence);
        Lead { evidence: evidence.trim_end().to_owned(), ..lead }
    })
}

/// The true value of each tensor that a node reads.
fn inner_values(sample: &Sample) -> Option<HashMap<String, Tensor>> {
    let mut exposed = sample.clone();
    let names = sample.nodes().iter().flat_map(|node| &node.output).filter(|it| !it.is_empty());
    exposed.model.graph.output = names.map(ValueInfoProto::untyped).collect();
    let computed = exposed.values()?.into_iter().map(|it| (it.name.clone(), it.to_tensor()));
    Some(sample.operands().map(|(name, it)| (name.to_owned(), it)).chain(computed).collect())
}

fn alone(sample: &Sample, node: &NodeProto, values: &HashMap<String, Tensor>) -> Option<Sample> {
    let mut part = sample.clone();
    let is_constant = |name: &str| {
        sample.model.graph.stored_names().any(|stored| stored == name)
            || sample.nodes().iter().any(|it| it.op_type == "Constant" && it.output == [name])
    };
    let graph = &mut part.model.graph;
    (graph.node, graph.input, graph.initializer) = (vec![node.clone()], Vec::new(), Vec::new());
    graph.output =
        node.output.iter().filter(|it| !it.is_empty()).map(ValueInfoProto::untyped).collect();
    part.inputs.clear();
    let mut names = Vec::new();
    for name in node.reads() {
        if names.contains(&name) {
            continue;
        }
        let tensor = values.get(name)?;
        // A converter would fold a model that has no input.
        if is_constant(name) && !names.is_empty() {
            graph.initializer.push(TensorProto::new(name, tensor));
        } else {
            graph.input.push(ValueInfoProto::new(name, tensor.dtype(), tensor.shape()));
            part.inputs.push((name.to_owned(), tensor.clone()));
        }
        names.push(name);
    }
    part.model.ir_version = part.model.ir_version.max(4);
    Some(part)
}
