//! What one pass shows of a model's structure, and the parts that can be cut from it.

use std::collections::{BTreeSet, HashMap, HashSet};

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};

use crate::piece::{SEPARATE_INITIALIZERS, dependencies};
use crate::walk::extent;
use crate::{Dependence, Error, Piece, Step, Walk, Watch};

/// Nodes of the main graph, by index.
pub(crate) type Nodes = BTreeSet<usize>;

pub(crate) struct Trace<'a> {
    pub piece: &'a Piece,
    dependence: Vec<Dependence>,
    forms: HashMap<&'a str, Form>,
    producers: HashMap<&'a str, usize>,
    /// The nodes that read each value's elements, and not only its shape.
    readers: HashMap<&'a str, Vec<usize>>,
}

pub(crate) struct Form {
    pub dtype: DType,
    pub shape: Vec<usize>,
    extent: Dependence,
}

impl Form {
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }
}

impl<'a> Trace<'a> {
    pub fn new(piece: &'a Piece, watch: Watch) -> Result<Self, Error> {
        let (dependence, forms, producers, readers) = Default::default();
        let mut trace = Self { piece, dependence, forms, producers, readers };
        walk(piece, watch, |step, outputs| {
            trace.dependence.push(step.dependence);
            for (name, tensor) in step.output_names().zip(outputs) {
                let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
                trace.forms.insert(name, Form { dtype, shape, extent: extent(step) });
            }
            trace.producers.extend(step.node.output.iter().map(|name| (name.as_str(), step.index)));
            for name in
                step.node.reads().into_iter().filter(|_| step.dependence == Dependence::Data)
            {
                trace.readers.entry(name).or_default().push(step.index);
            }
            true
        })?;
        trace.producers.remove("");
        Ok(trace)
    }

    pub fn graph(&self) -> &'a GraphProto {
        &self.piece.model.graph
    }

    pub fn node(&self, index: usize) -> &'a NodeProto {
        &self.graph().node[index]
    }

    /// Whether the node's results vary with the model's inputs, and not only with their sizes.
    pub fn is_data(&self, index: usize) -> bool {
        self.dependence[index] == Dependence::Data
    }

    pub fn data_nodes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.dependence.len()).filter(|&index| self.is_data(index))
    }

    pub fn form(&self, name: &str) -> Option<&Form> {
        self.forms.get(name)
    }

    pub fn producer(&self, name: &str) -> Option<usize> {
        self.producers.get(name).copied()
    }

    pub fn readers(&self, name: &str) -> &[usize] {
        self.readers.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn is_output(&self, name: &str) -> bool {
        self.graph().output.iter().any(|output| output.name == name)
    }

    /// The data nodes behind a value, back to the values that `is_known`.
    pub fn cone(&self, name: &str, is_known: impl Fn(&str) -> bool) -> Nodes {
        let (mut cone, mut pending) = (Nodes::new(), Vec::from_iter(self.producer(name)));
        while let Some(index) = pending.pop() {
            if self.is_data(index) && cone.insert(index) {
                let reads = self.node(index).reads().into_iter().filter(|name| !is_known(name));
                pending.extend(reads.filter_map(|name| self.producer(name)));
            }
        }
        cone
    }

    /// The nodes with their dequantisers and quantisers, since a backend takes such a group as one.
    pub fn with_coders(&self, nodes: impl IntoIterator<Item = usize>) -> Nodes {
        let is = |op: &'static str| move |&index: &usize| self.node(index).op_type == op;
        let group = |index: usize| {
            let node = self.node(index);
            let is_coder = node.op_type.ends_with("uantizeLinear");
            let before = node.input.iter().filter_map(|name| self.producer(name));
            let after = node.output.iter().flat_map(|name| self.readers(name)).copied();
            let before: Vec<_> =
                before.filter(is("DequantizeLinear")).filter(|_| !is_coder).collect();
            let after: Vec<_> =
                after.filter(is("QuantizeLinear")).filter(|_| !before.is_empty()).collect();
            before.into_iter().chain(after).chain([index])
        };
        nodes.into_iter().flat_map(group).collect()
    }

    /// What `kept` gives to the other nodes, or as the model's outputs. Unless it `shows_all` of that, a
    /// value that it also reads itself is left out, since showing it would part a fusion.
    fn ends(&self, kept: &Nodes, shows_all: bool) -> Vec<&'a str> {
        let outputs = kept
            .iter()
            .filter(|&&index| self.is_data(index))
            .flat_map(|&index| &self.node(index).output);
        let is_end = |name: &&str| {
            let readers = self.readers(name);
            let inside = readers.iter().filter(|it| kept.contains(it)).count();
            self.is_output(name) || (inside < readers.len() && (shows_all || inside == 0))
        };
        outputs
            .map(String::as_str)
            .filter(is_end)
            .filter(|name| self.forms.contains_key(name))
            .collect()
    }

    /// `kept` with the nodes that make its constants, sizes and containers, and what all those read
    /// from other nodes.
    fn closure(&self, kept: &Nodes) -> (Nodes, BTreeSet<&'a str>) {
        let (mut nodes, mut fed) = (kept.clone(), BTreeSet::new());
        let mut pending: Vec<_> = kept.iter().copied().collect();
        while let Some(index) = pending.pop() {
            for name in self.node(index).reads() {
                match self.producer(name).filter(|producer| !nodes.contains(producer)) {
                    Some(producer) if self.is_data(producer) && self.forms.contains_key(name) => {
                        fed.insert(name);
                    }
                    Some(producer) => pending.extend(nodes.insert(producer).then_some(producer)),
                    None => {}
                }
            }
        }
        fed.retain(|name| self.producer(name).is_some_and(|it| !nodes.contains(&it)));
        (nodes, fed)
    }

    /// The nodes as a model with these `outputs`, which is fed what `value` gives for other nodes'
    /// results. Zeros serve where it gives nothing, as for a value of which only the shape is read.
    pub fn part(
        &self,
        kept: &Nodes,
        outputs: &[&str],
        value: impl Fn(&str) -> Option<Tensor>,
    ) -> Piece {
        let (whole, (nodes, fed)) = (self.graph(), self.closure(kept));
        let nodes: Vec<_> = nodes.into_iter().map(|index| named(self.node(index))).collect();
        let read: HashSet<_> = nodes.iter().flat_map(NodeProto::reads).collect();
        let is_read = |name: &String| read.contains(name.as_str());
        let mut graph = GraphProto {
            name: "part".into(),
            input: whole.input.iter().filter(|it| is_read(&it.name)).cloned().collect(),
            initializer: whole.initializer.iter().filter(|it| is_read(&it.name)).cloned().collect(),
            output: outputs.iter().map(|name| self.declaration(name)).collect(),
            ..GraphProto::default()
        };
        let sparse = whole.sparse_initializer.iter().filter(|it| is_read(&it.values.name));
        graph.sparse_initializer = sparse.cloned().collect();
        let mut inputs: Vec<_> =
            self.piece.inputs.iter().filter(|it| is_read(&it.0)).cloned().collect();
        for name in fed {
            let form = &self.forms[name];
            let zeros = || {
                Tensor::from_bytes(form.dtype, form.shape.clone(), vec![0; form.bytes()].into())
                    .ok()
            };
            if let Some(tensor) = value(name).or_else(zeros) {
                graph.input.push(ValueInfoProto::new(name, tensor.dtype(), tensor.shape()));
                inputs.push((name.to_owned(), tensor));
            }
        }
        let model = ModelProto {
            ir_version: self.piece.model.ir_version,
            producer_name: self.piece.model.producer_name.clone(),
            opset_import: self.piece.model.opset_import.clone(),
            functions: dependencies(&self.piece.model, &nodes).0,
            graph: GraphProto { node: nodes, ..graph },
            ..ModelProto::default()
        };
        let mut piece = Piece { model, inputs };
        if piece.model.ir_version < SEPARATE_INITIALIZERS {
            piece.model.graph.input = piece.model.graph.fed_inputs().into_iter().cloned().collect();
            piece.model.ir_version = SEPARATE_INITIALIZERS;
        }
        piece
    }

    /// Each set of nodes as a model of its own, fed the true values. They cost one pass in all.
    pub fn cut(&self, sets: &[Nodes], watch: Watch) -> Result<Vec<Piece>, Error> {
        self.cut_showing(sets, false, watch)
    }

    /// As [`Self::cut`], for one set that gives all that the other nodes read of it.
    pub fn cut_open(&self, kept: Nodes, watch: Watch) -> Result<Piece, Error> {
        Ok(self.cut_showing(&[kept], true, watch)?.remove(0))
    }

    fn cut_showing(
        &self,
        sets: &[Nodes],
        shows_all: bool,
        watch: Watch,
    ) -> Result<Vec<Piece>, Error> {
        let wanted: HashSet<_> = sets.iter().flat_map(|kept| self.closure(kept).1).collect();
        let mut values = HashMap::new();
        if !wanted.is_empty() {
            walk(self.piece, watch, |step, outputs| {
                let given = step.output_names().zip(outputs.iter().cloned());
                values.extend(given.filter(|(name, _)| wanted.contains(name)));
                values.len() < wanted.len()
            })?;
        }
        let piece =
            |kept| self.part(kept, &self.ends(kept, shows_all), |name| values.get(name).cloned());
        Ok(sets.iter().map(piece).collect())
    }

    /// The model's own declaration of a value, or else one that leaves open the sizes that may vary.
    pub fn declaration(&self, name: &str) -> ValueInfoProto {
        let own = self
            .graph()
            .output
            .iter()
            .find(|output| output.name == name && output.r#type.is_some());
        own.cloned().unwrap_or_else(|| {
            let Some(form) = self.form(name) else { return ValueInfoProto::untyped(name) };
            let mut value = ValueInfoProto::new(name, form.dtype, &form.shape);
            if form.extent != Dependence::Constant {
                value.dims_mut().fill(Default::default());
            }
            value
        })
    }
}

/// Placement is reported by name, so every node needs one.
pub(crate) fn named(node: &NodeProto) -> NodeProto {
    NodeProto { name: node.label().to_owned(), ..node.clone() }
}

/// Shows `each` the main graph's nodes with their true outputs, until it returns false.
fn walk<'a>(
    piece: &'a Piece,
    watch: Watch,
    mut each: impl FnMut(&Step<'a>, &[Tensor]) -> bool,
) -> Result<(), Error> {
    let mut walk = Walk::new(&piece.model, &piece.inputs);
    while let Some(step) = walk.step() {
        watch.go_on()?;
        let outputs = step.outputs().inspect(|outputs| walk.record(&step, outputs.clone()));
        let outputs = outputs.unwrap_or_else(|_| {
            walk.stand_in(&step);
            step.output_names().map_while(|name| Some(walk.value(name)?.tensor.clone())).collect()
        });
        if !each(&step, &outputs) {
            break;
        }
    }
    Ok(())
}
