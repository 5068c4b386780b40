//! A few nodes of a model, cut out as a model of their own.

use std::collections::HashSet;

use opgauge_cases::{Built, Case, DataSet};
use opgauge_engine::{Check, Expect, Obstacle, Profile};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{
    FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto,
    ValueInfoProto,
};
use opgauge_reference::{ErrorModel, Expected, evaluate};
use opgauge_runners::Inputs;

use crate::trace::named;
use crate::{Dependence, Gap, Operand, Step};

/// The first IR version in which an initializer need not be an input too.
pub(crate) const SEPARATE_INITIALIZERS: i64 = 4;

/// Its weights are shared with the model that it came from.
#[derive(Clone)]
pub struct Piece {
    pub model: ModelProto,
    pub inputs: Inputs,
}

impl Piece {
    /// Data is fed; weights and sizes are stored, as a converter sees them. The outputs have no
    /// type until a check gives them one.
    pub fn new(
        whole: &ModelProto,
        nodes: Vec<NodeProto>,
        operands: &[Operand],
        outputs: &[impl AsRef<str>],
    ) -> Self {
        let (mut graph, mut inputs) = (GraphProto::default(), Inputs::new());
        for operand in operands {
            let Operand { name, tensor, .. } = operand;
            if operand.dependence == Dependence::Data {
                graph.input.push(ValueInfoProto::new(name, tensor.dtype(), tensor.shape()));
                inputs.push((name.clone(), tensor.clone()));
            } else {
                graph.initializer.push(TensorProto::new(name, tensor));
            }
        }
        let outputs = outputs.iter().map(AsRef::as_ref).filter(|name| !name.is_empty());
        graph.output = outputs.map(ValueInfoProto::untyped).collect();
        // Some faults come from the imports, or from their order, so all of them stay.
        let (functions, opset_import) = (dependencies(whole, &nodes).0, whole.opset_import.clone());
        let model = ModelProto {
            ir_version: whole.ir_version.max(SEPARATE_INITIALIZERS),
            producer_name: "opgauge".into(),
            graph: GraphProto { name: "piece".into(), node: nodes, ..graph },
            functions,
            opset_import,
            ..ModelProto::default()
        };
        Self { model, inputs }
    }

    /// The steps' nodes, over the operands that none of them gives.
    pub fn of_steps(steps: &[Step], outputs: &[&str]) -> Result<Self, Gap> {
        let (mut nodes, mut operands) = (Vec::<NodeProto>::new(), Vec::<Operand>::new());
        for step in steps {
            let own = step.piece()?.model.graph.node.into_iter().map(|node| named(&node));
            nodes.extend(own.filter(|node| !nodes.contains(node)).collect::<Vec<_>>());
            for operand in &step.operands {
                let is_known = operands.iter().any(|it| it.name == operand.name)
                    || nodes.iter().any(|node| node.output.contains(&operand.name));
                operands.extend((!is_known).then(|| operand.clone()));
            }
        }
        Ok(Self::new(steps.last().ok_or(Gap::Container)?.model, nodes, &operands, outputs))
    }

    /// Its inputs and its weights.
    pub fn operands(&self) -> Vec<Operand> {
        let fed =
            self.inputs.iter().map(|(name, it)| Operand::new(name, it.clone(), Dependence::Data));
        let stored = self.model.graph.initializer.iter().filter_map(|proto| {
            Some(Operand::new(&proto.name, proto.to_tensor().ok()?, Dependence::Constant))
        });
        fed.chain(stored).collect()
    }

    /// The same nodes and outputs over other operands.
    pub fn with_operands(&self, operands: &[Operand]) -> Self {
        let graph = &self.model.graph;
        let outputs: Vec<_> = graph.output.iter().map(|output| &output.name).collect();
        Self::new(&self.model, graph.node.clone(), operands, &outputs)
    }

    /// Drops the nodes that no output depends on, and the inputs that are then not read.
    pub fn drop_unread_inputs(&mut self) {
        let graph = &mut self.model.graph;
        graph.prune();
        let read: HashSet<_> =
            graph.node.iter().flat_map(NodeProto::reads).map(str::to_owned).collect();
        graph.input.retain(|input| read.contains(&input.name));
        self.inputs.retain(|input| read.contains(&input.0));
    }

    /// Keeps a converter from folding a piece that has no input.
    pub fn feed_first_operand(&mut self) {
        let mut operands = self.operands();
        if let Some(first) = operands.first_mut() {
            first.dependence = Dependence::Data;
            *self = self.with_operands(&operands);
        }
    }

    /// What the reference says of the outputs.
    pub fn evaluate(&self, errors: &ErrorModel) -> Result<Vec<Expected>, opgauge_reference::Error> {
        evaluate(&self.model, &self.inputs, errors)
    }

    /// `independent` says that the data was drawn at random, which tightens the bounds of sums.
    pub fn case(&self, name: &str, independent: bool) -> Case {
        let data_sets = vec![DataSet { inputs: self.inputs.clone(), stored: None }];
        Case::of(name, Built { model: self.model.clone(), data_sets, independent })
    }

    /// Real activations are not independent draws, so sums get their worst-case bound.
    pub fn check(&self, profile: &Profile) -> Result<Check, Obstacle> {
        Check::new(&self.case("piece", false), profile, Expect::Reference)
    }

    /// What a check of one data set gives to a backend.
    pub fn of_check(check: &Check) -> Self {
        Self { model: check.model().clone(), inputs: check.inputs()[0].clone() }
    }

    /// Gives each output that has no type that of its true value.
    pub fn declare(&mut self, truth: &[Tensor]) {
        for (output, truth) in self.model.graph.output.iter_mut().zip(truth) {
            if output.r#type.is_none() {
                *output = ValueInfoProto::new(&output.name, truth.dtype(), truth.shape());
            }
        }
    }
}

/// The functions and domains that `nodes` need. A backend may refuse a model for an unused one.
pub(crate) fn dependencies(
    whole: &ModelProto,
    nodes: &[NodeProto],
) -> (Vec<FunctionProto>, Vec<OperatorSetIdProto>) {
    let (mut functions, mut domains) = (Vec::<&FunctionProto>::new(), vec!["", "ai.onnx"]);
    let mut pending: Vec<_> = nodes.iter().collect();
    while let Some(node) = pending.pop() {
        domains.push(&node.domain);
        pending.extend(node.subgraphs().flat_map(|graph| &graph.node));
        let called = whole.function_of(node);
        if let Some(new) = called.filter(|new| !functions.iter().any(|f| std::ptr::eq(*f, *new))) {
            functions.push(new);
            pending.extend(&new.node);
        }
    }
    let imports = whole.opset_import.iter().filter(|import| domains.contains(&&*import.domain));
    (functions.into_iter().cloned().collect(), imports.cloned().collect())
}
