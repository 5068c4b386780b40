//! A model with one set of inputs, and the edits that experiments make to the two.

use opgauge_cases::{Built, Case, DataSet};
use opgauge_judge::Expected;
use opgauge_onnx::proto::{ModelProto, NodeProto, TensorProto, ValueInfoProto};
use opgauge_onnx::signature::{self, Signature};
use opgauge_onnx::{DType, Scalar, Tensor};
use opgauge_reference::{ErrorModel, evaluate};
use opgauge_runners::Inputs;

use crate::{Check, Expect, Profile};

/// Its inputs are declared at their own sizes, and its outputs not at all.
#[derive(Clone)]
pub(super) struct Sample {
    id: String,
    pub model: ModelProto,
    pub inputs: Inputs,
    independent: bool,
}

impl Sample {
    pub fn of(check: &Check, set: usize) -> Self {
        let mut model = check.model().clone();
        model.graph.value_info.clear();
        model.graph.output.iter_mut().for_each(|output| output.r#type = None);
        // A backend that looks up stored answers by id must not find the case's own.
        let id = format!("{}~experiment", check.case().id());
        let inputs = check.inputs()[set].clone();
        Self { id, model, inputs, independent: check.has_independent_data() }.declared()
    }

    pub fn declared(mut self) -> Self {
        for declared in &mut self.model.graph.input {
            if let Some((name, tensor)) = self.inputs.iter().find(|it| it.0 == declared.name) {
                *declared = ValueInfoProto::new(name, tensor.dtype(), tensor.shape());
            }
        }
        self
    }

    /// `None` if the reference does not accept it.
    pub fn check(&self, profile: &Profile) -> Option<Check> {
        let data_sets = vec![DataSet { inputs: self.inputs.clone(), stored: None }];
        let built = Built { model: self.model.clone(), data_sets, independent: self.independent };
        Check::new(&Case::of(&self.id, built), profile, Expect::Reference).ok()
    }

    /// The true outputs, which are much quicker to get without their bounds.
    pub fn values(&self) -> Option<Vec<Expected>> {
        evaluate(&self.model, &self.inputs, &ErrorModel::default()).ok()
    }

    pub fn nodes(&self) -> &[NodeProto] {
        &self.model.graph.node
    }

    pub fn signature(&self, node: &NodeProto) -> Option<&'static Signature> {
        let opset = match node.in_default_domain() {
            true => self.model.opset(),
            false => self.model.opset_of(&node.domain),
        };
        signature::meant(&node.operator(), opset?)
    }

    /// The inputs, then the weights.
    pub fn operands(&self) -> impl Iterator<Item = (&str, Tensor)> {
        let fed = self.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()));
        let stored = self.model.graph.initializer.iter();
        fed.chain(stored.filter_map(|proto| Some((proto.name.as_str(), proto.to_tensor().ok()?))))
    }

    pub fn operand(&self, name: &str) -> Option<Tensor> {
        self.operands().find(|it| it.0 == name).map(|it| it.1)
    }

    /// Whether an operand holds values to compute with, and not axes, indices or a scale.
    pub fn is_data(&self, name: &str, tensor: &Tensor) -> bool {
        let reads_as_data = |node: &NodeProto| {
            let Some(signature) = self.signature(node) else { return false };
            let main = signature.input(usize::from(node.op_type == "Where"));
            let mut places = node.input.iter().enumerate().filter(|it| it.1 == name);
            places.any(|(at, _)| {
                signature
                    .input(at)
                    .zip(main)
                    .is_some_and(|(own, main)| own.variable == main.variable)
            })
        };
        tensor.dtype() != DType::String
            && ((tensor.dtype().is_float() && tensor.len() > 8)
                || self.nodes().iter().any(reads_as_data))
    }

    /// With the operands that `change` gives. `None` if that leaves all as they were.
    pub fn with_operands(&self, change: impl Fn(&str, &Tensor) -> Option<Tensor>) -> Option<Self> {
        let changed = |name: &str, old: &Tensor| change(name, old).filter(|new| new != old);
        let (mut sample, mut differs) = (self.clone(), false);
        for (name, tensor) in &mut sample.inputs {
            if let Some(new) = changed(name, tensor) {
                (*tensor, differs) = (new, true);
            }
        }
        for proto in &mut sample.model.graph.initializer {
            if let Some(new) = proto.to_tensor().ok().and_then(|old| changed(&proto.name, &old)) {
                (*proto, differs) = (TensorProto::new(&proto.name, &new), true);
            }
        }
        differs.then(|| sample.declared())
    }

    /// With each element of the data replaced that `change` gives a value for.
    pub fn with_values(
        &self,
        change: impl Fn(DType, usize, Scalar) -> Option<Scalar>,
    ) -> Option<Self> {
        self.with_operands(|name, tensor| {
            self.is_data(name, tensor)
                .then(|| mapped(tensor, |at, x| change(tensor.dtype(), at, x)))
        })
    }

    /// With the data of one type in another.
    pub fn retyped(&self, from: DType, to: DType) -> Option<Self> {
        self.with_operands(|name, tensor| {
            let is_moved =
                tensor.dtype() == from && (from.is_float() || self.is_data(name, tensor));
            is_moved.then(|| tensor.convert(to))
        })
    }

    /// With `edit` made to each node of `op`. `None` if that changes none.
    pub fn with_nodes(&self, op: &str, edit: impl Fn(&mut NodeProto)) -> Option<Self> {
        let mut sample = self.clone();
        for node in sample.model.graph.node.iter_mut().filter(|node| node.operator() == op) {
            edit(node);
            while node.input.pop_if(|name| name.is_empty()).is_some() {}
        }
        (sample.nodes() != self.nodes()).then(|| sample.pruned())
    }

    /// Without the operands that nothing reads.
    pub fn pruned(mut self) -> Self {
        let graph = &mut self.model.graph;
        graph.prune();
        let read = graph.node.iter().flat_map(NodeProto::reads);
        let read: Vec<_> = read.chain(graph.output.iter().map(|output| &*output.name)).collect();
        let unread =
            graph.input.iter().map(|it| it.name.clone()).filter(|it| !read.contains(&&**it));
        let unread: Vec<_> = unread.collect();
        graph.input.retain(|input| !unread.contains(&input.name));
        self.inputs.retain(|(name, _)| !unread.contains(name));
        self
    }
}

/// The elements for which `change` gives nothing keep their bits.
pub(super) fn mapped(tensor: &Tensor, change: impl Fn(usize, Scalar) -> Option<Scalar>) -> Tensor {
    let dtype = tensor.dtype();
    let bits = |at| change(at, tensor.get(at)).map_or(tensor.bits(at), |new| new.to_bits(dtype));
    Tensor::from_bits(dtype, tensor.shape().to_vec(), (0..tensor.len()).map(bits))
        .expect("the shape is unchanged")
}
