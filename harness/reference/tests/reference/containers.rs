//! Sequences and optionals, inside a graph and at its boundary.

use opgauge_onnx::proto::AttributeValue::{Graph, Int};
use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{Container, DType, Tensor, container};
use opgauge_reference::{Error, Expected, evaluate};

use crate::graph::{bounds, f32s, model, node, rounding_only, run_model, values};

fn run(nodes: Vec<NodeProto>, inputs: &[Tensor]) -> Result<Vec<Expected>, Error> {
    run_model(&model(18, nodes, inputs.len()), inputs, &rounding_only())
}

fn flat(outputs: &[Expected]) -> Vec<(&str, Vec<f64>)> {
    outputs.iter().map(|output| (&*output.name, values(output))).collect()
}

#[test]
fn a_sequence_comes_out_as_its_length_and_its_tensors() {
    let inputs = [f32s(&[5], &[1.0, 2.0, 3.0, 4.0, 5.0]), Tensor::scalar(DType::I64, 3)];
    let outputs = run(vec![node("SplitToSequence", "a b", "s")], &inputs).unwrap();
    let parts = [("s.length", vec![2.0]), ("s[0]", vec![1.0, 2.0, 3.0]), ("s[1]", vec![4.0, 5.0])];
    assert_eq!(flat(&outputs), parts);
}

#[test]
fn a_position_counts_from_either_end_and_only_an_insertion_may_be_past_the_last() {
    let at = |op: &str, operands: &str, position: i64| {
        let inputs =
            [f32s(&[2], &[1.0, 2.0]), f32s(&[1], &[9.0]), Tensor::scalar(DType::I64, position)];
        let joined = node("ConcatFromSequence", "t", "y").with("axis", Int(0));
        let nodes = vec![node("SplitToSequence", "a", "s"), node(op, operands, "t"), joined];
        run(nodes, &inputs).ok().map(|outputs| values(&outputs[0]))
    };
    assert_eq!(at("SequenceInsert", "s b c", -1), Some(vec![1.0, 9.0, 2.0]));
    assert_eq!(at("SequenceInsert", "s b c", 2), Some(vec![1.0, 2.0, 9.0]));
    assert_eq!(at("SequenceErase", "s c", -2), Some(vec![2.0]));
    assert_eq!(at("SequenceErase", "s c", 2).or(at("SequenceInsert", "s b c", 3)), None);
}

#[test]
fn an_operator_on_tensors_refuses_a_sequence() {
    let nodes = vec![node("SequenceConstruct", "a", "s"), node("Neg", "s", "y")];
    let error = run(nodes, &[f32s(&[1], &[1.0])]).unwrap_err();
    assert!(matches!(&error, Error::Invalid(cause) if cause.contains("a sequence")), "{error}");
}

#[test]
fn a_rounding_in_a_mapped_body_still_widens_the_bound() {
    let body = model(18, vec![node("Reciprocal", "a", "r")], 1).graph;
    let map = node("SequenceMap", "s", "t").with("body", Graph(body.into()));
    let outputs =
        run(vec![node("SequenceConstruct", "a", "s"), map], &[f32s(&[1], &[3.0])]).unwrap();
    let error = f64::from(1.0_f32 / 3.0) - 1.0 / 3.0;
    assert!((error.abs()..1e-6).contains(&bounds(&outputs[1])[0]));
}

#[test]
fn an_optional_that_holds_nothing_differs_from_one_with_an_empty_sequence() {
    let mut model = model(18, vec![node("OptionalHasElement", "a", "y")], 1);
    model.graph.input[0].r#type = Some(Container::OptionalSequence.of(DType::F32));
    let has = |items| evaluate(&model, &container::flatten("a", items), &rounding_only()).unwrap();
    assert_eq!([values(&has(None)[0]), values(&has(Some(Vec::new()))[0])], [[0.0], [1.0]]);
}
