//! A model with its data, and the edits that keep the two in step.

use std::collections::{BTreeSet, HashMap, HashSet};

use opgauge_cases::Case;
use opgauge_engine::Check;
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{
    GraphProto, Message, ModelProto, NodeProto, TensorProto, ValueInfoProto,
};
use opgauge_results::shrink::Size;
use opgauge_runners::Inputs;
use xxhash_rust::xxh3::Xxh3;

use crate::constraints::Use;
use crate::piece::{SEPARATE_INITIALIZERS, dependencies};
use crate::{Dependence, Operand, Piece, Walk};

/// What is being shrunk: a model, and the one or more sets of inputs that it is run on in turn.
#[derive(Clone)]
pub struct Sample {
    pub model: ModelProto,
    pub sets: Vec<Inputs>,
}

/// What the reference alone says of a sample. A smaller one may have no more of either.
#[derive(Default)]
pub(super) struct Flaws {
    breaches: BTreeSet<&'static str>,
    has_nan_or_infinity: bool,
}

impl Flaws {
    pub fn are_within(&self, allowed: &Self) -> bool {
        self.breaches.is_subset(&allowed.breaches)
            && (allowed.has_nan_or_infinity || !self.has_nan_or_infinity)
    }
}

impl Sample {
    /// What a check gives to a backend.
    pub fn of_check(check: &Check) -> Self {
        Self { model: check.model().clone(), sets: check.inputs().to_vec() }
    }

    pub fn size(&self) -> Size {
        let elements = self.operands().iter().map(|operand| operand.tensor.len()).sum();
        Size { nodes: self.model.graph.node.len(), elements, bytes: self.model.encoded_len() }
    }

    /// Every node, in subgraphs and functions too, but for the calls of those functions.
    pub fn nodes(&self) -> Vec<&NodeProto> {
        let functions = self.model.functions.iter().flat_map(|function| &function.node);
        let mut nodes: Vec<_> = self.model.graph.node.iter().chain(functions).collect();
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(node.subgraphs().flat_map(|graph| &graph.node));
            next += 1;
        }
        nodes.retain(|node| self.model.function_of(node).is_none());
        nodes
    }

    pub(super) fn piece(&self) -> Piece {
        Piece { model: self.model.clone(), inputs: self.sets[0].clone() }
    }

    pub(super) fn case(&self, independent: bool) -> Case {
        let sets = self.sets.iter().cloned();
        let data_sets =
            sets.map(|inputs| opgauge_cases::DataSet { inputs, stored: None }).collect();
        Case::of(
            "piece",
            opgauge_cases::Built { model: self.model.clone(), data_sets, independent },
        )
    }

    pub(super) fn digest(&self) -> u128 {
        let mut hasher = Xxh3::new();
        hasher.update(&self.model.encode_to_vec());
        self.sets.iter().flatten().for_each(|(_, tensor)| hasher.update(tensor.bytes()));
        hasher.digest128()
    }

    /// Whether some input leaves a size open.
    pub fn is_symbolic(&self) -> bool {
        let is_fixed = |input: &ValueInfoProto| {
            input.dims().is_some_and(|dims| dims.iter().all(|dim| dim.size().is_some()))
        };
        !self.model.graph.input.iter().all(is_fixed)
    }

    /// The first set's inputs, and the weights.
    pub(super) fn operands(&self) -> Vec<Operand> {
        self.piece().operands()
    }

    /// The same graph on one set of other operands, which have the names of [`Self::operands`].
    pub(super) fn with_operands(&self, operands: &[Operand]) -> Self {
        let new: HashMap<_, _> = operands.iter().map(|it| (&*it.name, &it.tensor)).collect();
        let form = |operand: &Operand| (operand.tensor.dtype(), operand.tensor.shape().to_vec());
        let same_forms = self.operands().iter().map(form).eq(operands.iter().map(form));
        let mut sample = if same_forms { self.clone() } else { self.clone().undeclared() };
        sample.sets.truncate(1);
        for (name, tensor) in &mut sample.sets[0] {
            tensor.clone_from(new[name.as_str()]);
        }
        let graph = &mut sample.model.graph;
        for stored in &mut graph.initializer {
            if let Some(tensor) = new.get(stored.name.as_str()) {
                *stored = TensorProto::new(&stored.name, tensor);
            }
        }
        for input in graph.input.iter_mut().filter(|_| !same_forms) {
            if let Some(tensor) = new.get(input.name.as_str()) {
                *input = redeclared(input, tensor);
            }
        }
        sample
    }

    /// Forgets the shapes of all that the nodes compute, for an edit that may change them.
    pub(super) fn undeclared(mut self) -> Self {
        let graph = &mut self.model.graph;
        graph.value_info.clear();
        graph.output.iter_mut().for_each(|output| output.r#type = None);
        forget_inner_shapes(graph);
        self
    }

    /// Drops the inputs, weights and functions that nothing needs any more. `None` if no node,
    /// output or operand is left.
    pub(super) fn tidied(mut self) -> Option<Self> {
        let graph = &self.model.graph;
        let read = graph.node.iter().flat_map(NodeProto::reads);
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        let read: HashSet<_> = read.chain(outputs).map(str::to_owned).collect();
        // An import that comes before the default one may be what the failure needs.
        let first = self.model.opset_import.first().cloned();
        (self.model.functions, self.model.opset_import) = dependencies(&self.model, &graph.node);
        let lost = first.filter(|first| !self.model.opset_import.contains(first));
        self.model.opset_import.splice(0..0, lost);
        self.model.ir_version = self.model.ir_version.max(SEPARATE_INITIALIZERS);
        let graph = &mut self.model.graph;
        graph.input.retain(|input| read.contains(&input.name));
        graph.initializer.retain(|stored| read.contains(&stored.name));
        graph.sparse_initializer.retain(|stored| read.contains(&stored.values.name));
        let given: HashSet<_> = graph.node.iter().flat_map(|node| &node.output).collect();
        let outputs: HashSet<_> = graph.output.iter().map(|output| &output.name).collect();
        graph.value_info.retain(|it| given.contains(&it.name) && !outputs.contains(&it.name));
        self.sets.iter_mut().for_each(|set| set.retain(|(name, _)| read.contains(name)));
        // A converter would fold a model that has no input.
        if self.sets[0].is_empty() && !graph.initializer.is_empty() {
            let first = graph.initializer.remove(0);
            let tensor = first.to_tensor().ok()?;
            graph.input.retain(|input| input.name != first.name);
            graph.input.insert(0, ValueInfoProto::new(&first.name, tensor.dtype(), tensor.shape()));
            self.sets.iter_mut().for_each(|set| set.push((first.name.clone(), tensor.clone())));
        }
        (!self.sets[0].is_empty() && !graph.node.is_empty() && !graph.output.is_empty())
            .then_some(self)
    }

    /// The `wanted` values that the nodes read, on one set of inputs. No others are kept.
    pub(super) fn values(&self, set: usize, wanted: &HashSet<&str>) -> HashMap<String, Operand> {
        let (mut walk, mut values) = (Walk::new(&self.model, &self.sets[set]), HashMap::new());
        while let Some(step) = walk.step() {
            let read = step.operands.iter().filter(|operand| wanted.contains(&*operand.name));
            values.extend(read.map(|operand| (operand.name.clone(), operand.clone())));
            if values.len() == wanted.len() {
                break;
            }
            match step.outputs() {
                Ok(outputs) => walk.record(&step, outputs),
                Err(_) => walk.stand_in(&step),
            }
        }
        values
    }

    /// Shows `look` each node of the main graph that the reference can run, on every set.
    pub fn survey(&self, mut look: impl FnMut(&Use, &[Option<Dependence>])) {
        for set in &self.sets {
            let mut walk = Walk::new(&self.model, set);
            while let Some(step) = walk.step() {
                let Ok(given) = step.outputs() else {
                    walk.stand_in(&step);
                    continue;
                };
                let operands = || (0..step.node.input.len()).map(|position| step.input(position));
                let inputs: Vec<_> = operands().map(|it| Some(&it?.tensor)).collect();
                let origins: Vec<_> = operands().map(|it| Some(it?.dependence)).collect();
                let mut next = given.iter();
                let output = |name: &String| if name.is_empty() { None } else { next.next() };
                let outputs: Vec<_> = step.node.output.iter().map(output).collect();
                let opset = self.model.opset().unwrap_or(0);
                look(&Use { node: step.node, opset, inputs: &inputs, outputs: &outputs }, &origins);
                walk.record(&step, given);
            }
        }
    }

    pub(super) fn flaws(&self) -> Flaws {
        let mut flaws = Flaws::default();
        self.survey(|node, _| {
            flaws.breaches.extend(node.breaches());
            let reals = node.outputs.iter().flatten().filter(|it| it.dtype().is_float());
            flaws.has_nan_or_infinity |=
                reals.flat_map(|it| it.values()).any(|x| !x.to_f64().is_finite());
        });
        flaws
    }
}

/// Declares `tensor`, leaving open the sizes that `old` left open.
fn redeclared(old: &ValueInfoProto, tensor: &Tensor) -> ValueInfoProto {
    let mut new = ValueInfoProto::new(&old.name, tensor.dtype(), tensor.shape());
    for (dim, old) in new.dims_mut().iter_mut().zip(old.dims().unwrap_or_default()) {
        if old.size().is_none() {
            *dim = Default::default();
        }
    }
    new
}

fn forget_inner_shapes(graph: &mut GraphProto) {
    let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    for body in attributes.filter_map(|attribute| attribute.g.as_mut()) {
        body.value_info.clear();
        let declared = body.input.iter_mut().chain(&mut body.output);
        let types = declared.filter_map(|value| value.r#type.as_mut()?.tensor_type.as_mut());
        // A loop's counter and condition stay scalars.
        types.for_each(|it| drop(it.shape.take_if(|shape| !shape.dim.is_empty())));
        forget_inner_shapes(body);
    }
}
