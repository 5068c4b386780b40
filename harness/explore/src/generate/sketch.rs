//! A graph in the making, with the true value of everything in it.
//!
//! Edits are free to break it. [`Sketch::settle`] then asks the reference about each node that they
//! touched, and refits the ones that no longer hold. So no operator needs rules for its shapes here.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use opgauge_model::constraints::Use;
use opgauge_onnx::proto::{GraphProto, Message, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::signature::{self, Parameter, Signature};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::memory::Meter;
use opgauge_reference::{ErrorModel, Expected, evaluate};
use xxhash_rust::xxh3::Xxh3;

use super::data::{self, MOST_ELEMENTS};
use super::prng::Prng;
use super::site::Site;
use super::{operands, settings};

/// The reference runs a graph many times to find its bounds, so all its results together stay small.
const MOST_COMPUTED: usize = 12_000;
/// A node that needs more would give too large a result, so it is given up before it takes the memory.
const MOST_BYTES: usize = 1 << 22;
const MOST_NODES: usize = 64;
const HIGHEST_RANK: usize = 6;

/// Inputs that say what to do, though their type could hold data.
const SETTINGS: &[&str] = &[
    "M",
    "cond",
    "delta",
    "depth",
    "limit",
    "lower_edge_hertz",
    "ratio",
    "roi",
    "rois",
    "scales",
    "start",
    "training_mode",
    "upper_edge_hertz",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Fed,
    Stored,
    Computed,
}

#[derive(Clone)]
pub(super) struct Value {
    pub tensor: Tensor,
    pub source: Source,
}

#[derive(Clone)]
struct Node {
    proto: NodeProto,
    /// What it read when it was last evaluated.
    read: Option<Vec<Tensor>>,
    edited: bool,
}

#[derive(Clone, Default)]
pub(super) struct Sketch {
    pub opset: i64,
    nodes: Vec<Node>,
    values: BTreeMap<String, Value>,
    /// Values that are outputs although nodes read them.
    pub exposed: BTreeSet<String>,
    /// Values that are no outputs although nothing reads them.
    pub unused: BTreeSet<String>,
    /// The value whose node must be written inside a subgraph.
    pub nested: Option<String>,
    names: usize,
}

impl Sketch {
    pub fn new(opset: i64) -> Self {
        Self { opset, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = &NodeProto> + Clone {
        self.nodes.iter().map(|node| &node.proto)
    }

    pub fn node(&self, at: usize) -> &NodeProto {
        &self.nodes[at].proto
    }

    pub fn node_mut(&mut self, at: usize) -> &mut NodeProto {
        self.nodes[at].edited = true;
        &mut self.nodes[at].proto
    }

    pub fn insert(&mut self, at: usize, proto: NodeProto) {
        self.nodes.insert(at, Node { proto, read: None, edited: true });
    }

    pub fn remove(&mut self, at: usize) -> NodeProto {
        self.nodes.remove(at).proto
    }

    /// Inserts a node with one output, and gives it for its parameters to be set.
    pub fn add(&mut self, at: usize, op: &str, inputs: &[&str]) -> Option<Site<'_>> {
        let output = self.name();
        self.insert(at, NodeProto::new(op, inputs.iter().copied(), [output]));
        self.site(at)
    }

    /// `None` if the operator does not exist at this opset.
    pub fn site(&mut self, at: usize) -> Option<Site<'_>> {
        let signature = self.signature(at)?;
        Some(Site { sketch: self, at, signature })
    }

    pub fn signature(&self, at: usize) -> Option<&'static Signature> {
        signature::in_force(&self.node(at).operator(), self.opset)
    }

    /// Whether the operator is ONNX Runtime's or of `ai.onnx.ml`, where no text says in full which
    /// operands and attributes go together.
    pub fn is_foreign(&self, at: usize) -> bool {
        !self.node(at).in_default_domain() || self.signature(at).is_none_or(Signature::is_contrib)
    }

    pub fn has_foreign(&self) -> bool {
        (0..self.len()).any(|at| self.is_foreign(at))
    }

    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        Some(&self.value(name)?.tensor)
    }

    pub fn is_leaf(&self, name: &str) -> bool {
        self.value(name).is_some_and(|value| value.source != Source::Computed)
    }

    pub fn set(&mut self, name: &str, tensor: Tensor, source: Source) {
        self.values.insert(name.to_owned(), Value { tensor, source });
    }

    /// Gives an input or a weight other values.
    pub fn replace(&mut self, name: &str, tensor: Tensor) {
        self.values.get_mut(name).into_iter().for_each(|value| value.tensor = tensor.clone());
    }

    pub fn leaf(&mut self, tensor: Tensor, source: Source) -> String {
        let name = self.name();
        self.set(&name, tensor, source);
        name
    }

    /// The inputs and weights that some node reads, in order of first use.
    pub fn leaves(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let read = self.nodes().flat_map(NodeProto::reads);
        read.filter(|name| self.is_leaf(name) && seen.insert(*name)).map(str::to_owned).collect()
    }

    /// Those of the [`Self::leaves`] that hold data, not settings.
    pub fn data_leaves(&self) -> Vec<String> {
        let settings = self.settings();
        self.leaves().into_iter().filter(|name| !settings.contains(name)).collect()
    }

    /// The values that decide a shape, an axis, an index or a branch, and all that those come from.
    pub fn settings(&self) -> BTreeSet<String> {
        // Nothing here can draw a string.
        let strings = self.values.iter().filter(|(_, it)| it.tensor.dtype() == DType::String);
        let mut settings: BTreeSet<_> = strings.map(|(name, _)| name.clone()).collect();
        for (at, node) in self.nodes.iter().map(|node| &node.proto).enumerate().rev() {
            let Some(signature) = self.signature(at) else { continue };
            let gives_one = node.output.iter().any(|name| settings.contains(name))
                && !matches!(&*node.op_type, "Shape" | "Size");
            if gives_one || node.subgraphs().next().is_some() {
                settings.extend(node.reads().into_iter().map(str::to_owned));
            }
            let is_one =
                |slot: usize| signature.input(slot).is_some_and(|it| is_setting(signature, it));
            let slots = node.input.iter().enumerate();
            settings.extend(slots.filter(|slot| is_one(slot.0)).map(|slot| slot.1.clone()));
        }
        settings
    }

    /// The data that a node at position `before` could read: what is fed, or computed earlier.
    pub fn data_before(&self, before: usize) -> Vec<String> {
        let settings = self.settings();
        let is_fed = |name: &String| self.values[name].source == Source::Fed;
        let computed = self.nodes().take(before).flat_map(|node| &node.output).cloned();
        let all = self.leaves().into_iter().filter(is_fed).chain(computed);
        all.filter(|name| self.values.contains_key(name) && !settings.contains(name)).collect()
    }

    pub fn producer(&self, name: &str) -> Option<usize> {
        self.nodes().position(|node| node.output.iter().any(|output| output == name))
    }

    /// What no node reads, and what is exposed.
    pub fn outputs(&self) -> Vec<String> {
        let read: BTreeSet<_> = self.nodes().flat_map(NodeProto::reads).collect();
        let given = self.nodes().flat_map(|node| &node.output).filter(|name| !name.is_empty());
        given
            .filter(|&it| !read.contains(it.as_str()) || self.exposed.contains(it))
            .filter(|&it| !self.unused.contains(it))
            .cloned()
            .collect()
    }

    /// Makes every node from position `from` on read `new` in place of `old`.
    pub fn rewire(&mut self, from: usize, old: &str, new: &str) {
        for at in from..self.len() {
            if self.node(at).input.iter().any(|name| name == old) {
                let inputs = self.node_mut(at).input.iter_mut();
                inputs.filter(|name| *name == old).for_each(|name| new.clone_into(name));
            }
        }
    }

    /// The same for sketches that an optimiser could not tell apart, whatever their opsets.
    pub fn outline(&self) -> u64 {
        /// Passes look at the values of constants up to this size.
        const SMALL: usize = 8;
        let mut hasher = Xxh3::new();
        let names: Vec<_> =
            self.nodes().flat_map(|node| node.input.iter().chain(&node.output)).collect();
        for node in self.nodes() {
            node.op_type.hash(&mut hasher);
            node.attribute.iter().for_each(|given| given.encode_to_vec().hash(&mut hasher));
        }
        for name in &names {
            let first_use = names.iter().position(|other| other == name);
            (first_use, self.exposed.contains(*name), self.unused.contains(*name))
                .hash(&mut hasher);
            let Some(Value { tensor, source }) = self.value(name) else { continue };
            (source, tensor.dtype(), tensor.shape()).hash(&mut hasher);
            match source {
                Source::Stored if tensor.len() <= SMALL => tensor.bytes().hash(&mut hasher),
                Source::Computed => {}
                _ => data::range(tensor)
                    .map(|(low, high)| [low, high].map(|x| x.round() as i64))
                    .hash(&mut hasher),
            }
        }
        hasher.digest()
    }

    /// Shows `look` each node of a settled sketch, and which of its operands depend on what is fed.
    pub fn survey(&self, look: &mut dyn FnMut(&Use, &[bool])) {
        let fed = self.values.iter().filter(|(_, value)| value.source == Source::Fed);
        let mut varying: BTreeSet<_> = fed.map(|(name, _)| name).collect();
        for node in self.nodes() {
            let tensors = |names: &[String]| -> Vec<_> {
                names.iter().map(|name| self.tensor(name)).collect()
            };
            let (inputs, outputs) = (&tensors(&node.input), &tensors(&node.output));
            let vary: Vec<_> = node.input.iter().map(|name| varying.contains(name)).collect();
            look(&Use { node, opset: self.opset, inputs, outputs }, &vary);
            if vary.contains(&true) && !matches!(&*node.op_type, "Shape" | "Size") {
                varying.extend(node.output.iter().filter(|name| !name.is_empty()));
            }
        }
    }

    /// Brings every value up to date, and refits each node that needs it. `None` if one is past that.
    pub fn settle(&mut self, prng: &mut Prng) -> Option<()> {
        self.settle_with(|sketch, at| {
            (0..4).find_map(|attempt| {
                let mut site = sketch.site(at)?;
                if attempt > 0 {
                    settings::redraw_misfits(&mut site, prng, attempt > 1);
                }
                operands::fit(&mut site, prng, attempt > 2);
                sketch.evaluate(at)
            })
        })
    }

    /// As [`Self::settle`], but changes no node.
    pub fn recompute(&mut self) -> Option<()> {
        self.settle_with(|_, _| None)
    }

    fn settle_with(&mut self, mut refit: impl FnMut(&mut Self, usize) -> Option<()>) -> Option<()> {
        let mut computed = 0;
        for at in 0..Some(self.len()).filter(|&count| count <= MOST_NODES)? {
            self.evaluate(at).or_else(|| refit(self, at))?;
            let outputs = self.node(at).output.iter().filter_map(|name| self.tensor(name));
            computed += outputs.map(Tensor::len).sum::<usize>();
            if computed > MOST_COMPUTED {
                return None;
            }
        }
        Some(())
    }

    /// Whether a node that was valid on the `old` operands may be given the `new`.
    fn may_read(&self, at: usize, old: &[Tensor], new: &[Tensor]) -> bool {
        let form = |tensor: &Tensor| (tensor.dtype(), tensor.shape().to_vec());
        let same_from =
            |first| old.iter().skip(first).map(form).eq(new.iter().skip(first).map(form));
        let rank = |all: &[Tensor]| all.first().map(|tensor| tensor.shape().len());
        // A subgraph declares types and shapes, which nothing here would bring up to date.
        if self.node(at).subgraphs().next().is_some() {
            return same_from(0);
        }
        let has_its_type = self.signature(at).is_some_and(Signature::is_contrib)
            || old.first().map(Tensor::dtype) == new.first().map(Tensor::dtype);
        !self.is_foreign(at) || (has_its_type && same_from(1) && rank(old) == rank(new))
    }

    /// Computes a node's outputs, unless it is invalid or they would be hard to judge.
    fn evaluate(&mut self, at: usize) -> Option<()> {
        let Node { proto, read: before, edited } = &self.nodes[at];
        let names = proto.reads();
        let read: Vec<_> =
            names.iter().map(|it| self.tensor(it).cloned()).collect::<Option<_>>()?;
        if !edited && before.as_ref() == Some(&read) {
            return Some(());
        }
        if before.as_ref().is_some_and(|before| !self.may_read(at, before, &read)) {
            return None;
        }
        let wanted = proto.output.iter().filter(|name| !name.is_empty());
        let output = wanted.map(ValueInfoProto::untyped).collect();
        let graph = GraphProto { node: vec![proto.clone()], output, ..GraphProto::default() };
        let inputs: Vec<_> = names.iter().map(|it| (*it).to_owned()).zip(read.clone()).collect();
        let model = ModelProto::new(graph, self.opset);
        let _meter = Meter::limited_to(MOST_BYTES);
        let expected = evaluate(&model, &inputs, &ErrorModel::default()).ok()?;
        if !expected.iter().all(|output| is_judgeable(output, &read)) {
            return None;
        }
        let results: Vec<_> = expected.iter().map(Expected::to_tensor).collect();
        let operands: Vec<_> = proto.input.iter().map(|name| self.tensor(name)).collect();
        let mut next = results.iter();
        let result = |name: &String| if name.is_empty() { None } else { next.next() };
        let outputs: Vec<_> = proto.output.iter().map(result).collect();
        let node = Use { node: proto, opset: self.opset, inputs: &operands, outputs: &outputs };
        if self.signature(at).is_none() || node.breaches().next().is_some() {
            return None;
        }
        for (output, tensor) in expected.iter().zip(results) {
            self.set(&output.name, tensor, Source::Computed);
        }
        (self.nodes[at].read, self.nodes[at].edited) = (Some(read), false);
        Some(())
    }
}

fn is_setting(signature: &Signature, parameter: &Parameter) -> bool {
    // The forms that these may take are particular to each operator, and only its cases know them.
    let is_particular =
        ["_scale", "_zero_point", "_threshold"].iter().any(|it| parameter.name.ends_with(it));
    SETTINGS.contains(&parameter.name.as_str())
        || (is_particular && !matches!(&*signature.op, "QuantizeLinear" | "DequantizeLinear"))
        || signature.dtypes(parameter).iter().all(|it| matches!(it, DType::I32 | DType::I64))
}

/// Small, with no NaN and nothing that the spec leaves open. A mask's infinity may pass through.
fn is_judgeable(output: &Expected, operands: &[Tensor]) -> bool {
    let limit = data::limit(output.dtype);
    let is_inherited = |x: f64| {
        let is_as_large = |it: &Tensor| it.values().any(|y| y.to_f64().abs() >= x.abs() / 2.0);
        // In 16 bits such a value rounds by whole units, and no bound can follow that through Softmax.
        let is_sure = output.dtype.bits() > 16 || output.exact || x.is_infinite();
        output.dtype.is_float() && is_sure && operands.iter().any(is_as_large)
    };
    let mut largest = 0.0f64;
    output.len() <= MOST_ELEMENTS
        && output.shape.len() <= HIGHEST_RANK
        && output.elements().all(|element| {
            largest = largest.max(element.value.to_f64().abs());
            !element.is_open() && !element.value.to_f64().is_nan()
        })
        && (largest <= limit || is_inherited(largest))
}
