//! The part of a result that describes its case, whichever backend ran it.

use opgauge_cases::{Built, Case};
use opgauge_onnx::proto::{AttributeProto, AttributeValue, Message, NodeProto};
use opgauge_results::{CaseResult, Input, Node, Verdict};
use xxhash_rust::xxh3::Xxh3;

/// A whole model given as a case has thousands of nodes, which no report could draw.
const MAX_NODES: usize = 64;
const MAX_ATTRIBUTE_CHARS: usize = 60;

/// A result for no backend yet, with what is known without building the case.
pub(crate) fn label(case: &Case) -> CaseResult {
    CaseResult {
        ops: case.ops().to_vec(),
        opset: case.opset(),
        dtype: case.dtype(),
        why: Some(case.why()).filter(|why| !why.is_empty()).map(str::to_owned),
        ..CaseResult::new(case.id(), "", Verdict::SKIPPED)
    }
}

/// As [`label`], with the case's inputs and graph.
pub(crate) fn describe(case: &Case, built: &Built) -> CaseResult {
    let inputs =
        built.data_sets.iter().take(1).flat_map(|set| &set.inputs).map(|(name, tensor)| Input {
            name: name.clone(),
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
        });
    let nodes = &built.model.graph.node;
    CaseResult {
        inputs: inputs.collect(),
        nodes: if nodes.len() <= MAX_NODES { nodes.iter().map(node).collect() } else { Vec::new() },
        ..label(case)
    }
}

/// A digest of the model, the inputs and any stored outputs.
pub(crate) fn digest(built: &Built) -> String {
    let mut hasher = Xxh3::new();
    hasher.update(&built.model.encode_to_vec());
    for set in &built.data_sets {
        let inputs = set.inputs.iter().map(|(_, tensor)| tensor);
        for tensor in inputs.chain(set.stored.iter().flatten()) {
            hasher.update(format!("{}{:?}", tensor.dtype(), tensor.shape()).as_bytes());
            hasher.update(tensor.bytes());
        }
    }
    format!("{:016x}", hasher.digest())
}

/// A node as results and reports show it.
pub fn node(node: &NodeProto) -> Node {
    Node {
        name: node.label().to_owned(),
        op: node.operator().into_owned(),
        inputs: node.input.clone(),
        outputs: node.output.clone(),
        attributes: node.attribute.iter().map(attribute).collect(),
        ..Node::default()
    }
}

fn attribute(attribute: &AttributeProto) -> String {
    let value = match attribute.value() {
        Ok(AttributeValue::Int(value)) => value.to_string(),
        Ok(AttributeValue::Float(value)) => format!("{value:?}"),
        Ok(AttributeValue::String(value)) => value,
        Ok(AttributeValue::Ints(values)) => format!("{values:?}"),
        Ok(AttributeValue::Floats(values)) => format!("{values:?}"),
        Ok(AttributeValue::Strings(values)) => format!("[{}]", values.join(", ")),
        Ok(AttributeValue::Tensor(tensor)) => {
            tensor.to_tensor().map_or("…".to_owned(), |tensor| format!("{tensor:?}"))
        }
        _ => "…".to_owned(),
    };
    match value.char_indices().nth(MAX_ATTRIBUTE_CHARS) {
        Some((end, _)) => format!("{}={}…", attribute.name, &value[..end]),
        None => format!("{}={value}", attribute.name),
    }
}
