//! Asks whether a miss is only what reordered arithmetic gives.
//!
//! The reference's bounds follow a graph as it is written. An optimiser may fairly compute
//! `(x + a) × b` as `x × b + a × b`, which rounds otherwise, and differs much where `x + a` cancels.
//! Any such order gives the true result of operands that are each a rounding away, so the answer is
//! judged again against a graph that rounds every operand once more.

use opgauge_cases::Case;
use opgauge_engine::{Check, Expect, Profile};
use opgauge_model::shrink::{Sample, Seen};
use opgauge_onnx::proto::{GraphProto, NodeProto, TensorProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::Status;

/// Whether optimisers merge and reorder the node by algebra, or kernels its steps.
fn is_algebraic(node: &NodeProto) -> bool {
    const KINDS: [&str; 5] = ["AveragePool", "Conv", "Gemm", "MatMul", "Normalization"];
    const OTHERS: [&str; 10] = [
        "Add",
        "DequantizeLinear",
        "Div",
        "Einsum",
        "Mean",
        "Mul",
        "ReduceMean",
        "ReduceSum",
        "Sub",
        "Sum",
    ];
    OTHERS.contains(&&*node.op_type) || KINDS.iter().any(|kind| node.op_type.contains(kind))
}

/// The judge's verdict once there is room to reorder, unless it is still a failure.
pub(crate) fn excused(sample: &Sample, seen: &Seen, profile: &Profile) -> Option<Status> {
    if seen.result.missed == 0 || !sample.nodes().into_iter().any(is_algebraic) {
        return None;
    }
    let flat = sample.flattened();
    let mut reals = Vec::new();
    flat.survey(|it, _| {
        let operands = it.node.input.iter().zip(it.inputs).filter(|_| is_algebraic(it.node));
        let operands = operands.filter_map(|(name, it)| Some((name.clone(), (*it)?.dtype())));
        reals.extend(operands.filter(|(_, dtype)| dtype.is_float()));
    });
    let mut model = flat.model;
    reals.sort();
    reals.dedup();
    reals.iter().for_each(|(name, dtype)| round_again(&mut model.graph, name, *dtype));
    let check = Check::new(&Case::new("reordered", model, flat.sets), profile, Expect::Reference);
    Some(*check.ok()?.judge(&seen.outcome).status).filter(|status| !status.is_failure())
}

/// Makes the algebraic readers of a value read it times a constant and over that constant.
fn round_again(graph: &mut GraphProto, name: &str, dtype: DType) {
    let [factor, scaled, rounded] =
        ["factor", "scaled", "rounded"].map(|it| format!("{name} {it}"));
    let is_reader =
        |node: &NodeProto| is_algebraic(node) && node.input.iter().any(|input| input == name);
    let Some(first) = graph.node.iter().position(is_reader) else { return };
    let inputs = graph.node.iter_mut().filter(|node| is_reader(node)).flat_map(|it| &mut it.input);
    inputs.filter(|input| *input == name).for_each(|input| input.clone_from(&rounded));
    graph.initializer.push(TensorProto::new(&factor, &Tensor::scalar(dtype, 0.9)));
    let product = NodeProto::new("Mul", [name, &factor], [&scaled]);
    graph.node.splice(first..first, [product, NodeProto::new("Div", [scaled, factor], [rounded])]);
}
