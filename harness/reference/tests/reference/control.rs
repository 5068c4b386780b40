//! Loops and scans, and the limit on their trips.

use opgauge_onnx::proto::AttributeValue::{Graph, Int, Ints};
use opgauge_onnx::proto::{GraphProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::Error;

use crate::graph::{bounds, f32s, node, tensor, try_run, values};

/// `host` with a body. Every output of the body is declared as an f32 scalar.
fn with_body(host: NodeProto, inputs: &str, nodes: Vec<NodeProto>, outputs: &str) -> NodeProto {
    let body = GraphProto {
        input: inputs.split(' ').map(ValueInfoProto::untyped).collect(),
        output: outputs.split(' ').map(|name| ValueInfoProto::new(name, DType::F32, &[])).collect(),
        node: nodes,
        ..GraphProto::default()
    };
    host.with("body", Graph(body.into()))
}

/// Doubles its state and stacks the old one. `condition` is the node that gives `again`.
fn doubling(inputs: &str, condition: NodeProto) -> NodeProto {
    let nodes = vec![condition, node("Add", "x x", "twice")];
    with_body(node("Loop", inputs, "last all"), "i go x", nodes, "again twice x")
}

fn operands(trips: i64) -> [Tensor; 3] {
    [Tensor::scalar(DType::I64, trips), Tensor::scalar(DType::Bool, true), f32s(&[], &[1.0])]
}

#[test]
fn the_bodys_condition_counts_only_if_the_loop_has_one() {
    let stacked = |inputs| {
        let stopping = doubling(inputs, node("Not", "go", "again"));
        values(&try_run(13, stopping, &operands(3)).unwrap()[1])
    };
    assert_eq!(stacked("a b c"), [1.0]);
    assert_eq!(stacked("a _ c"), [1.0, 2.0, 4.0]);
}

#[test]
fn a_loop_with_no_trips_keeps_its_state_and_stacks_nothing() {
    let idle = doubling("a b c", node("Identity", "go", "again"));
    let outputs = try_run(13, idle, &operands(0)).unwrap();
    assert_eq!((values(&outputs[0]), &outputs[1].shape[..]), (vec![1.0], &[0][..]));
}

#[test]
fn an_endless_loop_is_refused_before_it_starts_if_that_can_be_seen_and_at_the_limit_if_not() {
    let refusal = |condition| match try_run(13, doubling("a b c", condition), &operands(i64::MAX)) {
        Err(Error::Declined(cause)) => cause,
        other => panic!("{other:?}"),
    };
    assert!(refusal(node("Identity", "go", "again")).contains("would run past the limit of 32768"));
    assert!(refusal(node("Or", "go go", "again")).contains("runs past the limit of 32768"));
}

#[test]
fn scan_8_reverses_each_sample_within_its_length_and_leaves_the_rest_open() {
    let scan = node("Scan", "a b c", "last all")
        .with("num_scan_inputs", Int(1))
        .with("directions", Ints(vec![1]));
    let scan = with_body(scan, "total x", vec![node("Add", "total x", "next")], "next next");
    let inputs = [
        tensor(DType::I64, &[2], &[3, 2]),
        f32s(&[2], &[0.0, 100.0]),
        f32s(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
    ];
    let outputs = try_run(8, scan, &inputs).unwrap();
    assert_eq!(values(&outputs[0]), [6.0, 109.0]);
    assert_eq!(values(&outputs[1])[..5], [3.0, 5.0, 6.0, 105.0, 109.0]);
    assert_eq!(bounds(&outputs[1])[4..], [0.0, f64::INFINITY]);
}
