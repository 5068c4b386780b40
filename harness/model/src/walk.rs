//! Takes a model node by node, keeping only the values that later nodes still read.
//!
//! The caller computes each node's outputs, so that it can round them, or take them from a backend.
//! A sequence or an optional is not kept as a value. The nodes that make it are kept instead, and
//! run again as a part of each node that reads it.

use std::collections::{BTreeMap, HashMap, HashSet};

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto};
use opgauge_onnx::{Tensor, signature};
use opgauge_reference::{ErrorModel, Expected, Readings, is_decomposable};
use opgauge_runners::Inputs;

use crate::Piece;
use crate::inputs::{Sizes, noise};
use crate::piece::SEPARATE_INITIALIZERS;
use crate::random::{self, is_random};

/// What a value depends on, from the least variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependence {
    /// Weights, constants and fixed sizes alone.
    Constant,
    /// Also inputs that have a default value, and that a caller may yet feed.
    Default,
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
    pub dependence: Dependence,
    /// What its shape depends on.
    pub extent: Dependence,
    /// It derives from a stand-in, so it is not what the real model would hold.
    pub guessed: bool,
}

impl Operand {
    /// A value of a fixed shape.
    pub fn new(name: &str, tensor: Tensor, dependence: Dependence) -> Self {
        Self {
            name: name.to_owned(),
            tensor,
            dependence,
            extent: Dependence::Constant,
            guessed: false,
        }
    }
}

/// Why the reference gives no outputs for a node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    #[error("the value of `{0}` is not known")]
    Operand(String),
    #[error("it reads or gives a sequence or an optional, and cannot be cut out by itself")]
    Container,
    #[error(transparent)]
    Reference(#[from] opgauge_reference::Error),
}

/// A node's true outputs, each rounded once to its type.
#[derive(Default)]
pub struct Computed {
    pub outputs: Vec<Tensor>,
    /// Some of them were rounded, so a backend's may differ.
    pub is_rounded: bool,
    /// The spec allows other answers too.
    pub is_in_doubt: bool,
}

/// One node, with the values that it reads.
#[derive(Clone)]
pub struct Step<'a> {
    pub index: usize,
    pub node: &'a NodeProto,
    /// Its distinct inputs, then what its subgraphs capture. Unknown ones are left out.
    pub operands: Vec<Operand>,
    /// That of its outputs.
    pub dependence: Dependence,
    pub model: &'a ModelProto,
    unknown: Option<&'a str>,
    /// The nodes that make the containers that it reads, by index. `operands` has theirs too.
    sources: BTreeMap<usize, &'a NodeProto>,
    /// The outputs that are containers.
    containers: Vec<&'a str>,
}

impl<'a> Step<'a> {
    /// What the node's input at `position` holds, unless it is omitted.
    pub fn input(&self, position: usize) -> Option<&Operand> {
        let name = self.node.input.get(position)?;
        self.operands.iter().find(|operand| operand.name == *name)
    }

    /// The names of the node's outputs, without the omitted ones and the containers.
    pub fn output_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let (names, containers) =
            (self.node.output.iter().map(String::as_str), self.containers.clone());
        names.filter(move |name| !name.is_empty() && !containers.contains(name))
    }

    pub fn has_containers(&self) -> bool {
        !(self.sources.is_empty() && self.containers.is_empty())
    }

    /// Whether all that it gives are containers, so that it is examined with the nodes that read them.
    pub fn is_deferred(&self) -> bool {
        !self.containers.is_empty() && self.output_names().next().is_none()
    }

    /// The node as a model.
    pub fn piece(&self) -> Result<Piece, Gap> {
        if let Some(name) = self.unknown {
            return Err(Gap::Operand(name.to_owned()));
        }
        if self.is_deferred() {
            return Err(Gap::Container);
        }
        let nodes = self.sources.values().copied().chain([self.node]).cloned().collect();
        Ok(Piece::new(self.model, nodes, &self.operands, &self.output_names().collect::<Vec<_>>()))
    }

    /// What the reference says of the node's outputs, leaving out omitted ones.
    pub fn evaluate(&self, errors: &ErrorModel) -> Result<Vec<Expected>, Gap> {
        Ok(self.piece()?.evaluate(errors)?)
    }

    /// The true outputs, each rounded once to its type.
    pub fn outputs(&self) -> Result<Vec<Tensor>, Gap> {
        Ok(self.compute()?.outputs)
    }

    pub fn compute(&self) -> Result<Computed, Gap> {
        if let Some(outputs) = self.given_outright()? {
            return Ok(Computed { outputs, ..Computed::default() });
        }
        let piece = self.piece()?;
        let (expected, others) =
            Readings::first(&piece.model, &piece.inputs, &ErrorModel::default())?;
        let has_choices = |it: &Expected| !it.alternatives.is_empty() || it.has_open_elements();
        Ok(Computed {
            outputs: expected.iter().map(Expected::to_tensor).collect(),
            is_rounded: expected.iter().any(|it| !it.exact),
            is_in_doubt: !others.is_empty() || expected.iter().any(has_choices),
        })
    }

    /// The outputs of a node that needs no computing.
    fn given_outright(&self) -> Result<Option<Vec<Tensor>>, Gap> {
        if self.unknown.is_some() {
            return Ok(None);
        }
        // A constant may be a weight too large to compute with.
        let stored = self.node.find_attribute("value").and_then(|value| value.t.as_ref());
        if let Some(stored) = stored.filter(|_| self.node.op_type == "Constant") {
            return Ok(Some(vec![stored.to_tensor().map_err(opgauge_reference::Error::from)?]));
        }
        Ok(random::draw(self).map(|it| vec![it]).or(self.is_deferred().then(Vec::new)))
    }
}

/// Call [`Self::step`], then [`Self::record`] or [`Self::stand_in`], until there are no more steps.
pub struct Walk<'a> {
    model: &'a ModelProto,
    graph: &'a GraphProto,
    next: usize,
    values: HashMap<&'a str, Operand>,
    /// The step that gives each container.
    containers: HashMap<&'a str, Step<'a>>,
    last_reader: HashMap<&'a str, usize>,
    sizes: Sizes,
}

impl<'a> Walk<'a> {
    pub fn new(model: &'a ModelProto, inputs: &Inputs) -> Self {
        let declared = model.graph.fed_inputs();
        let given = inputs.iter().map(|(name, tensor)| {
            let dims = declared.iter().find(|it| it.name == *name).and_then(|it| it.dims());
            let fixed = dims.is_some_and(|dims| dims.iter().all(|dim| dim.size().is_some()));
            let extent = if fixed { Dependence::Constant } else { Dependence::Shape };
            Operand { extent, ..Operand::new(name, tensor.clone(), Dependence::Data) }
        });
        Self { sizes: Sizes::of(&declared, inputs), ..Self::within(model, &model.graph, given) }
    }

    /// Walks one of the model's graphs, which is `given` its inputs and all that it captures.
    pub fn within(
        model: &'a ModelProto,
        graph: &'a GraphProto,
        given: impl IntoIterator<Item = Operand>,
    ) -> Self {
        let (values, containers, sizes) = Default::default();
        let mut walk = Self {
            model,
            graph,
            next: 0,
            values,
            containers,
            last_reader: last_readers(graph),
            sizes,
        };
        let dense = graph.initializer.iter().map(|proto| proto.to_tensor());
        let sparse = graph.sparse_initializer.iter().map(|proto| proto.to_tensor());
        let stored = graph.stored_names().zip(dense.chain(sparse));
        let inputs = graph.input.iter().filter(|_| model.ir_version >= SEPARATE_INITIALIZERS);
        let inputs: HashSet<_> = inputs.map(|input| input.name.as_str()).collect();
        let stored = stored.filter_map(|(name, tensor)| {
            let may_be_fed = inputs.contains(name);
            let dependence = if may_be_fed { Dependence::Default } else { Dependence::Constant };
            Some(Operand::new(name, tensor.ok()?, dependence))
        });
        stored.chain(given).for_each(|operand| walk.bind(operand));
        walk
    }

    /// The next node.
    pub fn step(&mut self) -> Option<Step<'a>> {
        let (index, node) = (self.next, self.graph.node.get(self.next)?);
        self.next += 1;
        let (mut operands, mut unknown) = (Vec::<Operand>::new(), None);
        let reads = node.reads();
        let mut sources = BTreeMap::new();
        for &name in &reads {
            let found = match (self.values.get(name), self.containers.get(name)) {
                (Some(operand), _) => std::slice::from_ref(operand),
                (None, Some(giver)) => {
                    sources.extend(giver.sources.iter().chain([(&giver.index, &giver.node)]));
                    &giver.operands[..]
                }
                (None, None) => {
                    unknown = unknown.or(Some(name));
                    continue;
                }
            };
            for operand in found {
                if operands.iter().all(|known| known.name != operand.name) {
                    operands.push(operand.clone());
                }
            }
        }
        // A source may give tensors too, and those are then computed again.
        operands
            .retain(|it| sources.values().all(|node: &&NodeProto| !node.output.contains(&it.name)));
        let outputs = node.output.iter().enumerate().filter(|&(position, _)| {
            gives_container(node, position, &|name| self.containers.contains_key(name))
        });
        let containers = outputs.map(|(_, name)| name.as_str()).collect();
        for name in reads.into_iter().filter(|name| self.last_reader[name] == index) {
            self.values.remove(name);
            self.containers.remove(name);
        }
        let read =
            operands.iter().map(|operand| operand.dependence).max().unwrap_or(Dependence::Constant);
        let dependence = match node.op_type.as_str() {
            _ if unknown.is_some() || is_random(node) => Dependence::Data,
            "Shape" | "Size" => operands.first().map_or(read, |operand| operand.extent),
            _ => read,
        };
        Some(Step {
            index,
            node,
            operands,
            dependence,
            model: self.model,
            unknown,
            sources,
            containers,
        })
    }

    /// Keeps a step's outputs, of which omitted ones are left out.
    pub fn record(&mut self, step: &Step<'a>, outputs: Vec<Tensor>) {
        let guessed = step.operands.iter().any(|operand| operand.guessed);
        let extent = extent(step);
        self.containers.extend(step.containers.iter().map(|&name| (name, step.clone())));
        for (name, tensor) in step.output_names().zip(outputs) {
            self.bind(Operand { extent, guessed, ..Operand::new(name, tensor, step.dependence) });
        }
    }

    /// A value that a later node still reads.
    pub fn value(&self, name: &str) -> Option<&Operand> {
        self.values.get(name)
    }

    /// Makes up the outputs that nothing could compute, so that the rest can still be examined:
    /// noise of the declared type and shape, or else the node's first input, if that is a tensor.
    pub fn stand_in(&mut self, step: &Step) {
        let graph = self.graph;
        for name in step.output_names() {
            let declared = graph.value_info.iter().chain(&graph.output).find(|it| it.name == name);
            let Ok(dtype) = declared.map_or(Ok(None), |declared| declared.dtype()) else {
                continue;
            };
            let first = step.input(0).map(|operand| &operand.tensor);
            let tensor = match (dtype, declared.and_then(|declared| self.sizes.shape(declared))) {
                (Some(dtype), Some(shape)) => noise(name, dtype, &shape).ok(),
                _ => first.map(|first| first.convert(dtype.unwrap_or(first.dtype()))),
            };
            if let Some(tensor) = tensor {
                let operand = Operand::new(name, tensor, Dependence::Data);
                self.bind(Operand { extent: Dependence::Data, guessed: true, ..operand });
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
pub(crate) fn extent(step: &Step) -> Dependence {
    // The first input whose values, and not only whose shape, size the outputs.
    let sizing = match step.node.op_type.as_str() {
        "GroupQueryAttention" => 6,
        _ if is_decomposable(&step.node.operator()) => usize::MAX,
        _ if !step.node.in_default_domain() => 0,
        "Shape" | "Size" => return Dependence::Constant,
        _ if step.has_containers() => return step.dependence,
        "If" | "Loop" | "Scan" => return step.dependence,
        "BlackmanWindow" | "ConstantOfShape" | "HammingWindow" | "HannWindow"
        | "MelWeightMatrix" | "NonMaxSuppression" | "NonZero" | "Range" | "Unique" => 0,
        "AffineGrid" | "CenterCropPad" | "Col2Im" | "Compress" | "DFT" | "Expand" | "MaxUnpool"
        | "OneHot" | "Pad" | "Reshape" | "Resize" | "STFT" | "Slice" | "Split" | "Squeeze"
        | "Tile" | "TopK" | "Unsqueeze" | "Upsample" => 1,
        op if op.starts_with("Reduce") => 1,
        _ => usize::MAX,
    };
    let sizes = (sizing..step.node.input.len()).filter_map(|at| Some(step.input(at)?.dependence));
    sizes.chain(step.operands.iter().map(|it| it.extent)).max().unwrap_or(Dependence::Constant)
}

/// Whether the node's output at `position` is a sequence or an optional, given which names are.
fn gives_container(node: &NodeProto, position: usize, is_container: &dyn Fn(&str) -> bool) -> bool {
    let passes_on = |input: usize| node.input.get(input).is_some_and(|name| is_container(name));
    let of_branch = |graph: &GraphProto| {
        let Some(output) = graph.output.get(position) else { return false };
        let mut nodes = graph.node.iter();
        let giver =
            nodes.find_map(|it| Some((it, it.output.iter().position(|o| *o == output.name)?)));
        output.container().is_some()
            || giver.is_some_and(|(giver, at)| gives_container(giver, at, is_container))
    };
    match &*node.operator() {
        "Identity" => passes_on(0),
        "Loop" => passes_on(position + 2),
        "If" => node.subgraphs().any(of_branch),
        // What it gives may be a tensor, but is just as well examined with the next node.
        "OptionalGetElement" => true,
        op => signature::history(op).last().is_some_and(|version| {
            version.output(position).is_some_and(|formal| version.needs_container(formal))
        }),
    }
}
