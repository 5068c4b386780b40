//! Builds and runs small models.

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Scalar, Tensor};
use opgauge_reference::{Error, ErrorModel, Expected, evaluate};

pub fn tensor<T: Into<Scalar> + Copy>(dtype: DType, shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_values(dtype, shape.to_vec(), values.iter().copied()).unwrap()
}

pub fn f32s(shape: &[usize], values: &[f64]) -> Tensor {
    tensor(DType::F32, shape, values)
}

/// A node from the space-separated names of its inputs and outputs; `_` marks an omitted one.
pub fn node(op: &str, inputs: &str, outputs: &str) -> NodeProto {
    let names = |text: &str| -> Vec<_> {
        text.split_whitespace().map(|name| name.trim_matches('_').to_owned()).collect()
    };
    NodeProto::new(op, names(inputs), names(outputs))
}

/// A model whose inputs are called `a`, `b`, `c` and so on, and whose outputs are the last node's.
pub fn model(opset: i64, nodes: Vec<NodeProto>, inputs: usize) -> ModelProto {
    let graph = GraphProto {
        input: input_names().take(inputs).map(ValueInfoProto::untyped).collect(),
        output: nodes.last().unwrap().output.iter().map(ValueInfoProto::untyped).collect(),
        node: nodes,
        ..GraphProto::default()
    };
    ModelProto::new(graph, opset)
}

fn input_names() -> impl Iterator<Item = String> {
    ('a'..='z').map(String::from)
}

/// Bounds from rounding alone, with no allowance for the elementary functions.
pub fn rounding_only() -> ErrorModel {
    ErrorModel { bounds: true, ..ErrorModel::default() }
}

pub fn run_model(
    model: &ModelProto,
    inputs: &[Tensor],
    errors: &ErrorModel,
) -> Result<Vec<Expected>, Error> {
    evaluate(model, &input_names().zip(inputs.iter().cloned()).collect::<Vec<_>>(), errors)
}

/// Every output of one node, or its error.
pub fn try_run(opset: i64, node: NodeProto, inputs: &[Tensor]) -> Result<Vec<Expected>, Error> {
    run_model(&model(opset, vec![node], inputs.len()), inputs, &rounding_only())
}

/// The first output of one node.
pub fn run(opset: i64, node: NodeProto, inputs: &[Tensor]) -> Expected {
    try_run(opset, node, inputs).unwrap().remove(0)
}

pub fn values(output: &Expected) -> Vec<f64> {
    output.elements().map(|element| element.value.to_f64()).collect()
}

pub fn bounds(output: &Expected) -> Vec<f64> {
    output.elements().map(|element| element.bound).collect()
}

/// Everything that one element may be, the reference's own answer first.
pub fn allowed(output: &Expected, offset: usize) -> Vec<f64> {
    let others = output.alternatives.iter().filter(|(at, _)| *at == offset).map(|(_, it)| *it);
    std::iter::once(output.get(offset)).chain(others).map(|it| it.value.to_f64()).collect()
}
