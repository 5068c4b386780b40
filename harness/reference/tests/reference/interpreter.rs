//! Model-local functions, and what is said of models that cannot run.

use opgauge_onnx::DType;
use opgauge_onnx::proto::AttributeValue::{Float, Int};
use opgauge_onnx::proto::{AttributeProto, FunctionProto, NodeProto};
use opgauge_reference::Error::{Declined, Invalid, Unsupported};

use crate::graph::{f32s, model, node, rounding_only, run_model, tensor, try_run, values};

fn local(name: &str, inputs: &str) -> NodeProto {
    NodeProto { domain: "local".into(), ..node(name, inputs, "y") }
}

fn function(name: &str, body: NodeProto) -> FunctionProto {
    let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let (input, output) = (names(&["x", "k"]), names(&["y"]));
    FunctionProto {
        name: name.into(),
        domain: "local".into(),
        input,
        output,
        node: vec![body],
        ..Default::default()
    }
}

#[test]
fn a_function_takes_its_callers_attributes_and_omitted_inputs() {
    let mut body = node("Trilu", "x k", "y");
    body.attribute.push(AttributeProto {
        name: "upper".into(),
        ref_attr_name: "side".into(),
        ..Default::default()
    });
    let result = |call: NodeProto| {
        let mut model = model(14, vec![call], 1);
        model.functions.push(function("Part", body.clone()));
        values(
            &run_model(&model, &[f32s(&[2, 2], &[1.0, 2.0, 3.0, 4.0])], &rounding_only()).unwrap()
                [0],
        )
    };
    assert_eq!(result(local("Part", "a")), [1.0, 2.0, 0.0, 4.0]);
    assert_eq!(result(local("Part", "a").with("side", Int(0))), [1.0, 0.0, 3.0, 4.0]);
}

#[test]
fn a_function_that_calls_itself_is_invalid() {
    let mut model = model(14, vec![local("Again", "a")], 1);
    model.functions.push(function("Again", local("Again", "x")));
    let error = run_model(&model, &[f32s(&[], &[1.0])], &rounding_only()).unwrap_err();
    assert!(matches!(error, Invalid(message) if message.contains("calls itself")));
}

#[test]
fn a_model_that_breaks_the_spec_is_invalid_and_its_node_is_named() {
    let (x, n) = (f32s(&[2], &[1.0, 2.0]), tensor(DType::I32, &[2], &[1, 2]));
    let faults = [
        (node("Sin", "b", "y"), "cannot be i32"),
        (node("Add", "a b", "y"), "must be f32"),
        (node("Add", "a", "y"), "`B` is missing"),
        (node("Sin", "z", "y"), "`z` is used"),
        (node("Softmax", "a", "y").with("axis", Int(1)), "axis 1 is outside"),
        (node("Softmax", "a", "y").with("axes", Int(0)), "did you mean `axis`"),
        (node("Trilu", "a", "y"), "does not exist at opset 13"),
    ];
    for (node, cause) in faults {
        let error = try_run(13, node, &[x.clone(), n.clone()]).unwrap_err();
        assert!(
            matches!(&error, Invalid(message) if message.contains("node `y`") && message.contains(cause)),
            "{error}"
        );
    }
}

#[test]
fn a_valid_model_beyond_the_reference_is_unsupported() {
    for node in [local("Custom", "a"), node("RandomNormalLike", "a", "y")] {
        assert!(matches!(try_run(13, node, &[f32s(&[], &[1.0])]), Err(Unsupported(_))));
    }
}

#[test]
fn empty_names_at_the_end_of_a_node_are_omitted_inputs_and_outputs() {
    let [x, one, zero] = [3.0, 1.0, 0.0].map(|value| f32s(&[1], &[value]));
    let batch = node("BatchNormalization", "a b c c b", "y _ _ _ _").with("epsilon", Float(0.0));
    let mut normalizing = model(9, vec![batch], 3);
    normalizing.graph.output.truncate(1);
    let inputs = [x.clone().reshape(vec![1, 1]).unwrap(), one.clone(), zero];
    assert_eq!(values(&run_model(&normalizing, &inputs, &rounding_only()).unwrap()[0]), [3.0]);
    assert_eq!(values(&try_run(13, node("Sum", "a b _", "y"), &[x, one]).unwrap()[0]), [4.0]);
}

#[test]
fn a_repeated_axis_is_reduced_once_and_leaves_a_slice_undefined() {
    let list = |values: &[i64]| tensor(DType::I64, &[values.len()], values);
    let x = f32s(&[1, 3], &[1.0, 2.0, 4.0]);
    let sum = try_run(13, node("ReduceSum", "a b", "y"), &[x.clone(), list(&[1, -1])]);
    assert_eq!(values(&sum.unwrap()[0]), [7.0]);
    let squeezed = try_run(13, node("Squeeze", "a b", "y"), &[x.clone(), list(&[0, -2])]);
    assert_eq!(squeezed.unwrap()[0].shape, [3]);
    let slice = try_run(13, node("Slice", "a b b b", "y"), &[x, list(&[1, 1])]);
    assert!(matches!(slice, Err(Declined(cause)) if cause.contains("undefined")));
}

#[test]
fn a_result_past_the_limit_on_elements_is_declined() {
    let shape = tensor(DType::I64, &[2], &[1 << 14, 1 << 14]);
    let filled = try_run(13, node("ConstantOfShape", "a", "y"), &[shape]);
    assert!(matches!(filled, Err(Declined(cause)) if cause.contains("over the limit")));
}
