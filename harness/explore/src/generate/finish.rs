//! Turns a sketch into a model, in one of the ways in which exporters write the same graph.

use std::collections::{BTreeMap, BTreeSet};

use opgauge_model::shrink::Sample;
use opgauge_onnx::proto::{
    AttributeProto, AttributeValue, Dimension, FunctionProto, GraphProto, ModelProto, NodeProto,
    OperatorSetIdProto, TensorProto, ValueInfoProto,
};
use opgauge_onnx::{DType, Tensor, signature};

use super::data;
use super::prng::Prng;
use super::sketch::{Sketch, Source};
use super::storage::{constant_node, initializer};

/// By this, a later exploration knows the graphs that an earlier one kept.
pub(crate) const GRAPH_NAME: &str = "explored";
const LOCAL_DOMAIN: &str = "local";

/// The lower `fixity` is, from 99 down, the fewer reasons it takes to make sizes symbolic.
pub(super) fn finish(sketch: &mut Sketch, prng: &mut Prng, fixity: usize) -> Option<Sample> {
    let is_fed =
        |sketch: &Sketch, name: &str| sketch.value(name).is_some_and(|it| it.source == Source::Fed);
    let leaves = sketch.leaves();
    if !leaves.iter().any(|name| is_fed(sketch, name)) {
        let first = sketch.data_leaves().into_iter().chain(leaves.first().cloned()).next()?;
        sketch.set(&first, sketch.tensor(&first)?.clone(), Source::Fed);
    }
    let (fed, stored): (Vec<_>, Vec<_>) = leaves.into_iter().partition(|name| is_fed(sketch, name));
    let has_shape = sketch.nodes().any(|node| node.op_type == "Shape");
    let symbols = if !sketch.has_foreign() && fixity < if has_shape { 60 } else { 14 } {
        symbols(sketch, prng, &fed)
    } else {
        BTreeSet::new()
    };
    let writer = Writer { sketch, is_symbolic: !symbols.is_empty() };

    let mut graph = GraphProto { name: GRAPH_NAME.into(), ..GraphProto::default() };
    let (mut inputs, are_named) = (Vec::new(), prng.chance(70));
    for name in &fed {
        let tensor = sketch.tensor(name)?;
        let mut input = ValueInfoProto::new(name, tensor.dtype(), tensor.shape());
        for (dim, size) in input.dims_mut().iter_mut().zip(tensor.shape()) {
            if symbols.contains(size) {
                let dim_param = are_named.then(|| format!("n{size}"));
                *dim = Dimension { dim_param, ..Dimension::default() };
            }
        }
        graph.input.push(input);
        inputs.push((name.clone(), tensor.clone()));
    }
    let as_nodes = prng.of([0, 0, 0, 0, 0, 0, 0, 0, 50, 100]);
    let as_defaults = if prng.chance(4) { 50 } else { 0 };
    let (is_typed, is_plain) = (prng.chance(25), sketch.opset >= 12 && prng.chance(20));
    let constant = signature::in_force("Constant", sketch.opset)?;
    for name in &stored {
        let tensor = sketch.tensor(name)?;
        if prng.chance(as_nodes) && constant.primary_dtypes().contains(&tensor.dtype()) {
            graph.node.push(constant_node(name, tensor, is_plain));
            continue;
        }
        graph.initializer.push(initializer(name, tensor, is_typed));
        if prng.chance(as_defaults) {
            graph.input.push(ValueInfoProto::new(name, tensor.dtype(), tensor.shape()));
        }
    }
    graph.node.extend(sketch.nodes().cloned());
    let outputs = Some(sketch.outputs()).filter(|outputs| !outputs.is_empty())?;
    graph.output = outputs.iter().map(|name| writer.declare(name)).collect::<Option<_>>()?;

    let mut sets = vec![inputs];
    if writer.is_symbolic && prng.chance(50) {
        sets.extend(other_sizes(sketch, prng, &fed, &symbols));
    }
    let mut sample = Sample { model: ModelProto::new(graph, sketch.opset), sets };
    match prng.below(100) {
        draw if draw < 5 || sketch.nested.is_some() => drop(writer.nest(&mut sample, prng)),
        5..17 => {
            let inner =
                sketch.nodes().flat_map(|node| &node.output).filter(|it| !outputs.contains(it));
            sample.model.graph.value_info = inner.filter_map(|name| writer.declare(name)).collect();
        }
        _ => {}
    }
    number_nodes(&mut sample.model.graph, &mut 0);
    // A node's name is optional, and a pass may take it for the key to the node.
    if prng.chance(20) {
        sample.model.graph.node.iter_mut().for_each(|node| node.name.clear());
    }
    sample.model.set_lowest_ir_version();
    // A cast or a quantiser may give a type that nothing declares.
    let computed = sketch.nodes().flat_map(|node| &node.output).filter_map(|it| sketch.tensor(it));
    let versions = computed.map(|tensor| tensor.dtype().since_ir());
    sample.model.ir_version = versions.fold(sample.model.ir_version, i64::max);
    Some(sample)
}

/// The sizes to declare by a name.
fn symbols(sketch: &Sketch, prng: &mut Prng, fed: &[String]) -> BTreeSet<usize> {
    let settings = sketch.settings();
    let sizes = |are_settings: bool| -> BTreeSet<usize> {
        let names = fed.iter().filter(|name| settings.contains(*name) == are_settings);
        names.filter_map(|name| sketch.tensor(name)).flat_map(Tensor::shape).copied().collect()
    };
    let share = prng.of([40, 100]);
    sizes(false).difference(&sizes(true)).copied().filter(|_| prng.chance(share)).collect()
}

/// Inputs with another size for one symbol, if the same model takes them.
fn other_sizes(
    sketch: &Sketch,
    prng: &mut Prng,
    fed: &[String],
    symbols: &BTreeSet<usize>,
) -> Option<Vec<(String, Tensor)>> {
    let (mut other, old, new) = (sketch.clone(), *prng.pick(symbols)?, data::size(prng));
    for name in fed {
        let tensor = sketch.tensor(name).filter(|tensor| tensor.shape().contains(&old));
        let Some(tensor) = tensor else { continue };
        let shape: Vec<_> =
            tensor.shape().iter().map(|&it| if it == old { new } else { it }).collect();
        other.replace(name, data::like(prng, tensor, &shape)?);
    }
    other.recompute()?;
    let rank = |sketch: &Sketch, name: &String| sketch.tensor(name).map(|it| it.shape().len());
    let mut computed = sketch.nodes().flat_map(|node| &node.output);
    computed.all(|name| rank(sketch, name) == rank(&other, name)).then_some(())?;
    fed.iter().map(|name| Some((name.clone(), other.tensor(name)?.clone()))).collect()
}

fn number_nodes(graph: &mut GraphProto, count: &mut usize) {
    for node in &mut graph.node {
        node.name = format!("node{count}");
        *count += 1;
        let bodies = node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut());
        bodies.for_each(|body| number_nodes(body, count));
    }
}

struct Writer<'a> {
    sketch: &'a Sketch,
    is_symbolic: bool,
}

impl Writer<'_> {
    /// A computed value, whose sizes are unknown if those of the inputs are.
    fn declare(&self, name: &str) -> Option<ValueInfoProto> {
        let tensor = self.sketch.tensor(name)?;
        let mut declared = ValueInfoProto::new(name, tensor.dtype(), tensor.shape());
        if self.is_symbolic {
            declared.dims_mut().fill(Dimension::default());
        }
        Some(declared)
    }

    /// Moves a run of nodes into a function, a branch or a loop's body.
    fn nest(&self, sample: &mut Sample, prng: &mut Prng) -> Option<()> {
        let graph = &sample.model.graph;
        let constants = graph.node.len() - self.sketch.len();
        let chosen = self.sketch.nested.as_ref().and_then(|name| self.sketch.producer(name));
        let first = constants + chosen.unwrap_or_else(|| prng.below(self.sketch.len()));
        let run = first..graph.node.len().min(first + prng.of([1, 2, 2, 3, 4]));
        let later = graph.node[run.end..].iter().flat_map(NodeProto::reads);
        let needed: BTreeSet<_> =
            later.chain(graph.output.iter().map(|it| it.name.as_str())).collect();
        let nodes = &graph.node[run.clone()];
        let given: Vec<_> = nodes.iter().flat_map(|node| &node.output).cloned().collect();
        let results: Vec<_> =
            given.iter().filter(|it| needed.contains(it.as_str())).cloned().collect();
        let tensors: Vec<_> =
            results.iter().map(|it| self.sketch.tensor(it)).collect::<Option<_>>()?;
        let carried = signature::in_force("If", self.sketch.opset)?;
        let can_carry =
            |tensor: &&Tensor| carried.dtypes(&carried.outputs[0]).contains(&tensor.dtype());
        if self.sketch.opset < 11 || tensors.is_empty() || !tensors.iter().all(can_carry) {
            return None;
        }
        let output = results.iter().map(|name| self.declare(name)).collect::<Option<_>>()?;
        let mut body = GraphProto {
            name: "body".into(),
            node: nodes.to_vec(),
            output,
            ..GraphProto::default()
        };
        let kind = if chosen.is_some() { prng.of([2, 3, 3]) } else { prng.below(7) };
        // ONNX cannot infer the types that a function gives if it does not know its operators.
        if kind < 2 && !self.sketch.has_foreign() {
            let call = function(&mut sample.model, prng, body);
            sample.model.graph.node.splice(run, [call]);
            return Some(());
        }

        let graph = &mut sample.model.graph;
        graph.node.drain(run.clone());
        if prng.chance(50) {
            let outside = graph.node.iter().flat_map(NodeProto::reads);
            let outside: BTreeSet<_> =
                outside.chain(graph.input.iter().map(|it| it.name.as_str())).collect();
            body.initializer
                .extend(graph.initializer.extract_if(.., |it| !outside.contains(&*it.name)));
        }
        body.rename_values(&mut |name| {
            if given.contains(name) { format!("{name}_in") } else { name.clone() }
        });
        let zeros = |tensor: &Tensor| data::filled(tensor.dtype(), tensor.shape(), 0.0);
        let zeros: Vec<_> =
            tensors.iter().map(|it| zeros(it).unwrap_or_else(|| (*it).clone())).collect();
        let is_then = kind == 2 || prng.chance(50);
        let mut control = vec![("go", Tensor::scalar(DType::Bool, is_then))];
        let node = if kind == 2 {
            control.push(("trips", Tensor::scalar(DType::I64, prng.between(1, 2))));
            looped(graph, body, &results, &zeros)
        } else {
            branched(body, &results, &zeros, is_then)
        };
        graph.node.insert(run.start, node);
        for (name, tensor) in control {
            if prng.chance(35) {
                graph.initializer.push(TensorProto::new(name, &tensor));
            } else {
                graph.input.push(ValueInfoProto::new(name, tensor.dtype(), &[]));
                sample.sets.iter_mut().for_each(|set| set.push((name.to_owned(), tensor.clone())));
            }
        }
        Some(())
    }
}

/// Adds `body` to the model's functions, and gives its call. Some attributes come from the call.
fn function(model: &mut ModelProto, prng: &mut Prng, mut body: GraphProto) -> NodeProto {
    let input: Vec<_> = body.captures().into_iter().map(str::to_owned).collect();
    let output: Vec<_> = body.output.iter().map(|output| output.name.clone()).collect();
    number_nodes(&mut body, &mut 0);
    let mut passed = BTreeMap::new();
    let attributes = body.node.iter_mut().flat_map(|node| &mut node.attribute);
    for attribute in attributes.filter(|attribute| attribute.g.is_none() && prng.chance(40)) {
        let name = format!("{}{}", attribute.name, passed.len());
        let (own, r#type) = (attribute.name.clone(), attribute.r#type);
        let reference =
            AttributeProto { name: own, r#type, ref_attr_name: name.clone(), ..Default::default() };
        passed.insert(
            name.clone(),
            AttributeProto { name, ..std::mem::replace(attribute, reference) },
        );
    }
    model.functions.push(FunctionProto {
        name: "Part".into(),
        domain: LOCAL_DOMAIN.into(),
        input: input.clone(),
        output: output.clone(),
        attribute: passed.keys().cloned().collect(),
        node: body.node,
        opset_import: model.opset_import.clone(),
        ..FunctionProto::default()
    });
    model.opset_import.push(OperatorSetIdProto { domain: LOCAL_DOMAIN.into(), version: 1 });
    let attribute = passed.into_values().collect();
    NodeProto { domain: LOCAL_DOMAIN.into(), attribute, ..NodeProto::new("Part", input, output) }
}

/// An If that takes `body`. Its other branch gives zeros.
fn branched(body: GraphProto, results: &[String], zeros: &[Tensor], is_then: bool) -> NodeProto {
    let mut other = GraphProto { name: "other".into(), ..GraphProto::default() };
    for (output, zeros) in body.output.iter().zip(zeros) {
        let name = format!("{}_else", output.name);
        other.node.push(constant_node(&name, zeros, false));
        other.output.push(ValueInfoProto { name, ..output.clone() });
    }
    let (then, otherwise) = if is_then { (body, other) } else { (other, body) };
    NodeProto::new("If", ["go"], results)
        .with("then_branch", AttributeValue::Graph(then.into()))
        .with("else_branch", AttributeValue::Graph(otherwise.into()))
}

/// A Loop that carries the results of `body`, from zeros.
fn looped(
    graph: &mut GraphProto,
    mut body: GraphProto,
    results: &[String],
    zeros: &[Tensor],
) -> NodeProto {
    let mut inputs = vec!["trips".to_owned(), "go".to_owned()];
    body.input = vec![
        ValueInfoProto::new("trip", DType::I64, &[]),
        ValueInfoProto::new("going", DType::Bool, &[]),
    ];
    for (output, zeros) in body.output.iter().zip(zeros) {
        inputs.push(format!("{}_first", output.name));
        graph.initializer.push(TensorProto::new(format!("{}_first", output.name), zeros));
        body.input.push(ValueInfoProto { name: format!("{}_last", output.name), ..output.clone() });
    }
    body.node.push(NodeProto::new("Identity", ["going"], ["again"]));
    body.output.insert(0, ValueInfoProto::new("again", DType::Bool, &[]));
    NodeProto::new("Loop", inputs, results).with("body", AttributeValue::Graph(body.into()))
}
