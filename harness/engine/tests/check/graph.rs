//! Builds small cases, and judges answers to them.

use opgauge_cases::Case;
use opgauge_engine::{Check, Expect, Profile};
use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::{CaseResult, Status};
use opgauge_runners::Outcome;

pub const NAN: f64 = f64::NAN;
pub const INF: f64 = f64::INFINITY;

pub fn tensor(dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_values(dtype, shape.to_vec(), values.iter().copied()).unwrap()
}

pub fn floats(values: &[f64]) -> Tensor {
    tensor(DType::F32, &[values.len()], values)
}

pub fn integers(values: &[f64]) -> Tensor {
    tensor(DType::I64, &[values.len()], values)
}

/// The same elements as one channel of one sequence.
pub fn line(vector: Tensor) -> Tensor {
    let length = vector.len();
    vector.reshape(vec![1, 1, length]).unwrap()
}

/// A node from the space-separated names of its inputs and outputs; `_` marks an omitted one.
pub fn node(op: &str, inputs: &str, outputs: &str) -> NodeProto {
    let names = |text: &str| -> Vec<_> {
        text.split_whitespace().map(|name| name.trim_matches('_').to_owned()).collect()
    };
    NodeProto::new(op, names(inputs), names(outputs))
}

/// The inputs are called `a`, `b`, `c` and so on. The outputs are the last node's, less those whose
/// names start with `unused`.
pub fn case(opset: i64, nodes: &[NodeProto], sets: &[&[Tensor]]) -> Case {
    let names = || ('a'..='z').map(String::from);
    let outputs = nodes.last().unwrap().output.iter().filter(|name| !name.starts_with("unused"));
    let graph = GraphProto {
        input: names().take(sets[0].len()).map(ValueInfoProto::untyped).collect(),
        output: outputs.map(ValueInfoProto::untyped).collect(),
        node: nodes.to_vec(),
        ..GraphProto::default()
    };
    let sets = sets.iter().map(|set| names().zip(set.iter().cloned()).collect());
    Case::new("test", ModelProto::new(graph, opset), sets.collect())
}

pub fn check(opset: i64, nodes: &[NodeProto], inputs: &[Tensor]) -> Check {
    Check::new(&case(opset, nodes, &[inputs]), &Profile::standard(), Expect::Reference).unwrap()
}

pub fn result(check: &Check, outputs: &[Tensor]) -> CaseResult {
    check.judge(&Outcome::answered([outputs.to_vec()]))
}

/// Each of `right` passes with every element judged, and each of `wrong` is wrong.
#[track_caller]
pub fn assert_sorts<T: std::fmt::Debug>(
    check: &Check,
    outputs: impl Fn(&T) -> Vec<Tensor>,
    right: &[T],
    wrong: &[T],
) {
    for (answers, status) in [(right, Status::Pass), (wrong, Status::Wrong)] {
        for answer in answers {
            let result = result(check, &outputs(answer));
            assert_eq!(
                (*result.status, result.open),
                (status, 0),
                "{answer:?}: {:?}",
                result.message
            );
        }
    }
}

/// As [`assert_sorts`], for one output. An answer of another length changes the last axis.
#[track_caller]
pub fn assert_allows(check: &Check, right: &[&[f64]], wrong: &[&[f64]]) {
    let expected = &check.expected()[0][0];
    let output = |values: &&[f64]| {
        let mut shape = expected.shape.clone();
        if let Some((last, outer)) = shape.split_last_mut() {
            *last = values.len() / outer.iter().product::<usize>();
        }
        vec![tensor(expected.dtype, &shape, values)]
    };
    assert_sorts(check, output, right, wrong);
}
