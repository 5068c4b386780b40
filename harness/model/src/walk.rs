//! Takes a model node by node, keeping only the values that later nodes still read.
//!
//! The caller computes each node's outputs, so that it can round them, or take them from a backend.

use std::collections::HashMap;

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto};
use opgauge_reference::{ErrorModel, Expected, is_decomposable};
use opgauge_runners::Inputs;

use crate::Piece;
use crate::inputs::{Sizes, noise};

/// What a value depends on, from the least variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// Weights, constants and fixed sizes alone.
    Constant,
    /// Also the sizes of symbolic dimensions.
    Shape,
    /// The model's inputs.
    Data,
}

/// A value that a node reads.
#[derive(Clone, Debug)]
pub struct Operand {
    pub name: String,
    pub tensor: Tensor,
    pub origin: Origin,
    /// What its shape depends on.
    pub extent: Origin,
    /// It derives from a stand-in, so it is not what the real model would hold.
    pub guessed: bool,
}

impl Operand {
    /// A value of a fixed shape.
    pub fn new(name: &str, tensor: Tensor, origin: Origin) -> Self {
        Self { name: name.to_owned(), tensor, origin, extent: Origin::Constant, guessed: false }
    }
}

/// Why the reference gives no outputs for a node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    #[error("the value of `{0}` is not known")]
    Operand(String),
    #[error(transparent)]
    Reference(#[from] opgauge_reference::Error),
}

/// One node, with the values that it reads.
#[derive(Clone)]
pub struct Step<'a> {
    pub index: usize,
    pub node: &'a NodeProto,
    /// Its distinct inputs, then what its subgraphs capture. Unknown ones are left out.
    pub operands: Vec<Operand>,
    /// That of its outputs.
    pub origin: Origin,
    pub model: &'a ModelProto,
    unknown: Option<&'a str>,
}

impl<'a> Step<'a> {
    /// What the node's input at `position` holds, unless it is omitted.
    pub fn input(&self, position: usize) -> Option<&Operand> {
        let name = self.node.input.get(position)?;
        self.operands.iter().find(|operand| operand.name == *name)
    }

    /// The names of the node's outputs, without the omitted ones.
    pub fn output_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.node.output.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The node as a model.
    pub fn piece(&self) -> Result<Piece, Gap> {
        if let Some(name) = self.unknown {
            return Err(Gap::Operand(name.to_owned()));
        }
        let (nodes, outputs) = (vec![self.node.clone()], &self.node.output);
        Ok(Piece::new(self.model, nodes, &self.operands, outputs))
    }

    /// What the reference says of the node's outputs, leaving out omitted ones.
    pub fn evaluate(&self, errors: &ErrorModel) -> Result<Vec<Expected>, Gap> {
        Ok(self.piece()?.evaluate(errors)?)
    }

    /// The true outputs, each rounded once to its type.
    pub fn outputs(&self) -> Result<Vec<Tensor>, Gap> {
        // A constant may be a weight too large to compute with.
        let stored = self.node.find_attribute("value").and_then(|value| value.t.as_ref());
        if let Some(stored) = stored.filter(|_| self.node.op_type == "Constant") {
            return Ok(vec![stored.to_tensor().map_err(opgauge_reference::Error::from)?]);
        }
        Ok(self.evaluate(&ErrorModel::default())?.iter().map(Expected::to_tensor).collect())
    }
}

/// Call [`Self::step`], then [`Self::record`] or [`Self::stand_in`], until there are no more steps.
pub struct Walk<'a> {
    model: &'a ModelProto,
    graph: &'a GraphProto,
    next: usize,
    values: HashMap<&'a str, Operand>,
    last_reader: HashMap<&'a str, usize>,
    sizes: Sizes,
}

impl<'a> Walk<'a> {
    pub fn new(model: &'a ModelProto, inputs: &Inputs) -> Self {
        let declared = model.graph.fed_inputs();
        let given = inputs.iter().map(|(name, tensor)| {
            let dims = declared.iter().find(|it| it.name == *name).and_then(|it| it.dims());
            let fixed = dims.is_some_and(|dims| dims.iter().all(|dim| dim.size().is_some()));
            let extent = if fixed { Origin::Constant } else { Origin::Shape };
            Operand { extent, ..Operand::new(name, tensor.clone(), Origin::Data) }
        });
        Self { sizes: Sizes::of(&declared, inputs), ..Self::within(model, &model.graph, given) }
    }

    /// Walks one of the model's graphs, which is `given` its inputs and all that it captures.
    pub fn within(
        model: &'a ModelProto,
        graph: &'a GraphProto,
        given: impl IntoIterator<Item = Operand>,
    ) -> Self {
        let (values, sizes) = Default::default();
        let mut walk =
            Self { model, graph, next: 0, values, last_reader: last_readers(graph), sizes };
        let dense = graph.initializer.iter().map(|proto| proto.to_tensor());
        let sparse = graph.sparse_initializer.iter().map(|proto| proto.to_tensor());
        let stored = graph.stored_names().zip(dense.chain(sparse));
        let stored = stored
            .filter_map(|(name, tensor)| Some(Operand::new(name, tensor.ok()?, Origin::Constant)));
        stored.chain(given).for_each(|operand| walk.bind(operand));
        walk
    }

    /// The next node.
    pub fn step(&mut self) -> Option<Step<'a>> {
        let (index, node) = (self.next, self.graph.node.get(self.next)?);
        self.next += 1;
        let (mut operands, mut unknown) = (Vec::<Operand>::new(), None);
        let reads = node.reads();
        for &name in &reads {
            match self.values.get(name) {
                Some(_) if operands.iter().any(|operand| operand.name == name) => {}
                Some(operand) => operands.push(operand.clone()),
                None => unknown = unknown.or(Some(name)),
            }
        }
        for name in reads.into_iter().filter(|name| self.last_reader[name] == index) {
            self.values.remove(name);
        }
        let read = operands.iter().map(|operand| operand.origin).max().unwrap_or(Origin::Constant);
        let origin = match node.op_type.as_str() {
            _ if unknown.is_some() || is_random(node) => Origin::Data,
            "Shape" | "Size" => operands.first().map_or(read, |operand| operand.extent),
            _ => read,
        };
        Some(Step { index, node, operands, origin, model: self.model, unknown })
    }

    /// Keeps a step's outputs, of which omitted ones are left out.
    pub fn record(&mut self, step: &Step, outputs: Vec<Tensor>) {
        let guessed = step.operands.iter().any(|operand| operand.guessed);
        let extent = extent(step);
        for (name, tensor) in step.output_names().zip(outputs) {
            self.bind(Operand { extent, guessed, ..Operand::new(name, tensor, step.origin) });
        }
    }

    /// Makes up the outputs that nothing could compute, so that the rest can still be examined:
    /// noise of the declared type and shape, or else the node's first operand.
    pub fn stand_in(&mut self, step: &Step) {
        let graph = self.graph;
        for name in step.output_names() {
            let declared = graph.value_info.iter().chain(&graph.output).find(|it| it.name == name);
            let Ok(dtype) = declared.map_or(Ok(None), |declared| declared.dtype()) else {
                continue;
            };
            let first = step.operands.first().map(|operand| &operand.tensor);
            let tensor = match (dtype, declared.and_then(|declared| self.sizes.shape(declared))) {
                (Some(dtype), Some(shape)) => noise(name, dtype, &shape).ok(),
                _ => first.map(|first| first.convert(dtype.unwrap_or(first.dtype()))),
            };
            if let Some(tensor) = tensor {
                let operand = Operand::new(name, tensor, Origin::Data);
                self.bind(Operand { extent: Origin::Data, guessed: true, ..operand });
            }
        }
    }

    /// The graph's outputs, once the walk is over, unless one is unknown or rests on a stand-in.
    pub fn outputs(&self) -> Option<Vec<Tensor>> {
        let values = self.graph.output.iter().map(|output| self.values.get(output.name.as_str()));
        values.map(|value| value.filter(|it| !it.guessed).map(|it| it.tensor.clone())).collect()
    }

    fn bind(&mut self, operand: Operand) {
        if let Some((&name, _)) = self.last_reader.get_key_value(operand.name.as_str()) {
            self.values.insert(name, operand);
        }
    }
}

/// The index of the last node that reads each value; past the end for the graph's outputs.
pub(crate) fn last_readers(graph: &GraphProto) -> HashMap<&str, usize> {
    let mut readers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        readers.extend(node.reads().into_iter().map(|name| (name, index)));
    }
    readers.extend(graph.output.iter().map(|output| (output.name.as_str(), usize::MAX)));
    readers
}

/// What the shapes of a step's outputs depend on.
fn extent(step: &Step) -> Origin {
    // The first input whose values, and not only whose shape, size the outputs.
    let sizing = match step.node.op_type.as_str() {
        "GroupQueryAttention" => 6,
        _ if is_decomposable(&step.node.operator()) => usize::MAX,
        _ if !step.node.in_default_domain() => 0,
        "Shape" | "Size" => return Origin::Constant,
        "If" | "Loop" | "Scan" => return step.origin,
        "BlackmanWindow" | "ConstantOfShape" | "HammingWindow" | "HannWindow"
        | "MelWeightMatrix" | "NonMaxSuppression" | "NonZero" | "Range" | "Unique" => 0,
        "AffineGrid" | "CenterCropPad" | "Col2Im" | "Compress" | "DFT" | "Expand" | "MaxUnpool"
        | "OneHot" | "Pad" | "Reshape" | "Resize" | "STFT" | "Slice" | "Split" | "Squeeze"
        | "Tile" | "TopK" | "Unsqueeze" | "Upsample" => 1,
        op if op.starts_with("Reduce") => 1,
        _ => usize::MAX,
    };
    let sizes = (sizing..step.node.input.len()).filter_map(|at| Some(step.input(at)?.origin));
    sizes.chain(step.operands.iter().map(|it| it.extent)).max().unwrap_or(Origin::Constant)
}

fn is_random(node: &NodeProto) -> bool {
    node.op_type.starts_with("Random")
        || matches!(node.op_type.as_str(), "Bernoulli" | "Dropout" | "Multinomial")
}
