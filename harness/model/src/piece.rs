//! A few nodes of a model, cut out as a model of their own.

use opgauge_cases::{Built, Case, DataSet};
use opgauge_engine::{Check, Expect, Obstacle, Profile};
use opgauge_onnx::proto::{
    FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto,
    ValueInfoProto,
};
use opgauge_reference::{ErrorModel, Expected, evaluate};
use opgauge_runners::Inputs;

use crate::{Dependence, Operand};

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
        let (functions, opset_import) = dependencies(whole, &nodes);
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

    /// Gives the outputs whatever types `graph` declares for them.
    pub fn declare_as_in(&mut self, graph: &GraphProto) {
        for output in &mut self.model.graph.output {
            let mut declared = graph.value_info.iter().chain(&graph.output);
            if let Some(declared) = declared.find(|declared| declared.name == output.name) {
                output.r#type.clone_from(&declared.r#type);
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
