//! Changes to a model's graphs, at any depth.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};

use crate::piece::{SEPARATE_INITIALIZERS, dependencies};

/// What takes a node's place. It gives the node's outputs.
#[derive(Clone, Default)]
pub(crate) struct Replacement {
    pub nodes: Vec<NodeProto>,
    pub constants: Vec<TensorProto>,
}

impl Replacement {
    /// The node itself.
    pub fn of(node: &NodeProto) -> Self {
        Self { nodes: vec![node.clone()], constants: Vec::new() }
    }

    pub fn extend(&mut self, next: Self) {
        self.nodes.extend(next.nodes);
        self.constants.extend(next.constants);
    }
}

/// Nodes, each with its replacement.
#[derive(Clone, Default)]
pub(crate) struct Edits(HashMap<Vec<String>, Vec<(NodeProto, Replacement)>>);

impl Edits {
    /// The first replacement for a node stands.
    pub fn insert(&mut self, node: &NodeProto, replacement: Replacement) {
        self.0.entry(node.output.clone()).or_default().push((node.clone(), replacement));
    }

    pub fn extend(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, edits)| self.0.entry(key).or_default().extend(edits));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The model with the edits made, and without what they leave unused.
    pub fn applied(&self, model: &ModelProto) -> ModelProto {
        let mut model = model.clone();
        self.apply(&mut model.graph);
        if model.ir_version < SEPARATE_INITIALIZERS {
            // Weights had to be listed as inputs, and were constants all the same.
            model.graph.input = model.graph.fed_inputs().into_iter().cloned().collect();
            model.ir_version = SEPARATE_INITIALIZERS;
        }
        let used = dependencies(&model, &model.graph.node);
        model.functions = used.0;
        prune(&mut model.graph);
        model
    }

    fn apply(&self, graph: &mut GraphProto) {
        let mut stored: HashSet<_> = graph.stored_names().map(str::to_owned).collect();
        for node in std::mem::take(&mut graph.node) {
            let mut edits = self.0.get(&node.output).into_iter().flatten();
            let Some((_, Replacement { nodes, constants })) =
                edits.find(|it| is_same(&it.0, &node))
            else {
                graph.node.push(node);
                continue;
            };
            graph.node.extend_from_slice(nodes);
            let new = constants.iter().filter(|it| stored.insert(it.name.clone()));
            graph.initializer.extend(new.cloned());
        }
        bodies(graph).for_each(|body| self.apply(body));
        drop_round_trips(graph);
        give_stored_outputs(graph);
    }
}

/// Sibling subgraphs may use one name for two values. A cut-out node has been given a name.
fn is_same(a: &NodeProto, b: &NodeProto) -> bool {
    (&a.op_type, &a.input, &a.attribute) == (&b.op_type, &b.input, &b.attribute)
}

pub(crate) fn bodies(graph: &mut GraphProto) -> impl Iterator<Item = &mut GraphProto> {
    graph.node.iter_mut().flat_map(|node| &mut node.attribute).filter_map(|it| it.g.as_mut())
}

/// Every node of a graph, those of a subgraph before the node that holds it.
pub(crate) fn all_nodes(graph: &GraphProto) -> Vec<&NodeProto> {
    graph.node.iter().flat_map(|it| it.subgraphs().flat_map(all_nodes).chain([it])).collect()
}

/// Drops what no output depends on, but no input that a caller may feed.
pub(crate) fn prune(graph: &mut GraphProto) {
    let inputs = graph.input.clone();
    let names: HashSet<_> = inputs.iter().map(|input| &input.name).collect();
    let defaults = graph.initializer.iter().filter(|it| names.contains(&it.name));
    let defaults: Vec<_> = defaults.cloned().collect();
    graph.prune();
    let left: HashSet<_> = graph.stored_names().map(str::to_owned).collect();
    graph.initializer.extend(defaults.into_iter().filter(|it| !left.contains(&it.name)));
    graph.input = inputs;
}

/// Starts the description of a Cast that loses nothing. The type that it casts from follows.
pub(crate) const EXACT_CAST: &str = "exact, from type ";

/// Drops each Cast that only undoes an exact one.
fn drop_round_trips(graph: &mut GraphProto) {
    let outputs: HashSet<_> = graph.output.iter().map(|output| output.name.clone()).collect();
    let mut exact = HashMap::<String, (String, i64)>::new();
    let mut same = HashMap::<String, String>::new();
    graph.node.retain_mut(|node| {
        let ("Cast", [input], [output]) = (&*node.op_type, &node.input[..], &node.output[..])
        else {
            return true;
        };
        let input = same.get(input).unwrap_or(input).clone();
        let to = node.find_attribute("to").map(|to| to.i());
        match exact.get(&input).filter(|(_, from)| Some(*from) == to) {
            Some((source, _)) if !outputs.contains(output) => {
                same.insert(output.clone(), source.clone());
                return false;
            }
            Some((source, _)) => {
                let name = node.name.clone();
                *node = NodeProto { name, ..NodeProto::new("Identity", [source], [output]) };
            }
            None => {
                let from = node.doc_string.strip_prefix(EXACT_CAST).and_then(|it| it.parse().ok());
                exact.extend(from.map(|from| (output.clone(), (input, from))));
            }
        }
        true
    });
    if !same.is_empty() {
        graph.value_info.retain(|value| !same.contains_key(&value.name));
        graph.rename_values(&mut |name| same.get(name).unwrap_or(name).clone());
    }
}

/// Toolchains want a node behind each output, so one that was folded gets a Constant.
fn give_stored_outputs(graph: &mut GraphProto) {
    let is_output = |it: &mut TensorProto| {
        graph.output.iter().any(|output| output.name == it.name)
            && graph.input.iter().all(|input| input.name != it.name)
    };
    let constant = |it: TensorProto| {
        let node = NodeProto::new("Constant", [""; 0], [&it.name]);
        node.with("value", opgauge_onnx::proto::AttributeValue::Tensor(it.into()))
    };
    let nodes: Vec<_> = graph.initializer.extract_if(.., is_output).map(constant).collect();
    graph.node.splice(0..0, nodes);
}

/// Makes a value an input, which takes each of `values`. Gives the input's name, unless no node gives
/// the value. The node stays, until the graph is pruned.
pub(crate) fn feed_instead(
    graph: &mut GraphProto,
    name: &str,
    values: &[Tensor],
) -> Option<String> {
    fn detach(graph: &mut GraphProto, name: &str, input: &str) -> bool {
        let Some(at) = graph.node.iter().position(|it| it.output.iter().any(|it| it == name))
        else {
            return bodies(graph).any(|body| detach(body, name, input));
        };
        let outputs = graph.node[at].output.iter_mut();
        outputs.filter(|output| *output == name).for_each(|output| output.push_str("_unused"));
        let copy = NodeProto {
            name: format!("{input}_copy"),
            ..NodeProto::new("Identity", [input], [name])
        };
        graph.node.splice(at..at, (name != input).then_some(copy));
        true
    }
    let is_plain = |node: &NodeProto| {
        node.output.iter().any(|it| it == name) && graph.output.iter().all(|it| it.name != name)
    };
    let input =
        if graph.node.iter().any(is_plain) { name.to_owned() } else { format!("{name}_fed") };
    if graph.input.iter().any(|it| it.name == input) || !detach(graph, name, &input) {
        return None;
    }
    let shapes: Vec<_> = values.iter().map(Tensor::shape).collect();
    graph.value_info.retain(|value| value.name != input);
    graph.input.push(ValueInfoProto::covering(&input, values.first()?.dtype(), &shapes));
    Some(input)
}

/// A word for the names of new values, which an earlier edit has not used.
pub(crate) fn unused_mark(model: &ModelProto) -> String {
    let nodes = all_nodes(&model.graph);
    let names = nodes.iter().flat_map(|node| node.input.iter().chain(&node.output));
    let names: Vec<_> = names.filter(|name| name.contains("_fix")).collect();
    let is_unused = |mark: &String| !names.iter().any(|name| name.contains(&format!("_{mark}_")));
    (1..).map(|round| format!("fix{round}")).find(is_unused).unwrap_or_default()
}
