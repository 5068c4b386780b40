//! Replaces calls of a model's own functions by their bodies, so that each node can be examined.

use std::collections::HashMap;

use opgauge_onnx::proto::{FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto};
use opgauge_onnx::signature;

/// Calls beyond these stay calls: functions that call each other can double the graph at each level.
const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 1 << 20;

pub(crate) fn inlined(model: &ModelProto) -> ModelProto {
    let mut result = model.clone();
    if model.functions.is_empty() {
        return result;
    }
    for import in model.functions.iter().flat_map(|function| &function.opset_import) {
        if OperatorSetIdProto::version_of(&result.opset_import, &import.domain).is_none() {
            result.opset_import.push(import.clone());
        }
    }
    let imports = &result.opset_import;
    let mut inliner = Inliner { model, imports, calls: 0, nodes: 0, all_inlined: true };
    result.graph.node = inliner.expand(result.graph.node, 0);
    if inliner.all_inlined {
        result.functions.clear();
    }
    result
}

struct Inliner<'a> {
    model: &'a ModelProto,
    imports: &'a [OperatorSetIdProto],
    calls: usize,
    nodes: usize,
    all_inlined: bool,
}

impl Inliner<'_> {
    fn expand(&mut self, nodes: Vec<NodeProto>, depth: usize) -> Vec<NodeProto> {
        let mut expanded = Vec::new();
        for mut node in nodes {
            self.nodes += 1;
            let called = self.model.function_of(&node);
            if let Some(function) = called.filter(|function| self.can_inline(function, depth)) {
                self.calls += 1;
                expanded.extend(self.expand(body(function, &node, self.calls), depth + 1));
                continue;
            }
            self.all_inlined &= called.is_none();
            for graph in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
                graph.node = self.expand(std::mem::take(&mut graph.node), depth + 1);
            }
            expanded.push(node);
        }
        expanded
    }

    fn can_inline(&self, function: &FunctionProto, depth: usize) -> bool {
        depth < MAX_DEPTH
            && self.nodes < MAX_NODES
            && function.node.iter().all(|node| self.keeps_meaning(node, &function.opset_import))
    }

    /// A body may be at another opset than the model, if its operators' versions are the same.
    fn keeps_meaning(&self, node: &NodeProto, own: &[OperatorSetIdProto]) -> bool {
        let opset = |imports| OperatorSetIdProto::version_of(imports, &node.domain);
        let version = |opset| signature::meant(&node.operator(), opset).map(|known| known.since);
        let is_same = opset(own).zip(opset(self.imports)).is_none_or(|(own, outer)| {
            own == outer || (version(own).is_some() && version(own) == version(outer))
        });
        let mut inner = node.subgraphs().flat_map(|graph| &graph.node);
        (is_same || self.model.function_of(node).is_some())
            && inner.all(|node| self.keeps_meaning(node, own))
    }
}

fn body(function: &FunctionProto, caller: &NodeProto, call: usize) -> Vec<NodeProto> {
    let outputs = function.output.iter().zip(&caller.output).filter(|(_, name)| !name.is_empty());
    let outer: HashMap<_, _> = function.input.iter().zip(&caller.input).chain(outputs).collect();
    let stem = format!("{}_{call}", caller.label());
    let mut graph = GraphProto { node: function.body_for(caller), ..GraphProto::default() };
    graph.rename_values(&mut |name| {
        outer.get(name).map_or_else(|| format!("{stem}/{name}"), |&name| name.clone())
    });
    for (index, node) in graph.node.iter_mut().enumerate() {
        let own =
            if node.name.is_empty() { &format!("{}_{index}", node.op_type) } else { &node.name };
        node.name = format!("{}/{own}", caller.label());
    }
    graph.node
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The operators left in an opset 13 model that calls a function of one `op` at opset 12.
    fn after_inlining(op: &str) -> Vec<String> {
        let call = NodeProto { domain: "local".into(), ..NodeProto::new("F", ["x"], ["y"]) };
        let mut model = ModelProto::new(GraphProto { node: vec![call], ..Default::default() }, 13);
        model.functions.push(FunctionProto {
            name: "F".into(),
            domain: "local".into(),
            input: vec!["a".into()],
            output: vec!["b".into()],
            node: vec![NodeProto::new(op, ["a"], ["b"])],
            opset_import: vec![OperatorSetIdProto { domain: String::new(), version: 12 }],
            ..FunctionProto::default()
        });
        inlined(&model).graph.ops()
    }

    #[test]
    fn a_body_at_another_opset_is_inlined_unless_an_operator_changed_in_between() {
        assert_eq!(after_inlining("Sin"), ["Sin"]);
        assert_eq!(after_inlining("Softmax"), ["F"]);
    }
}
