//! Feeds the subgraphs of If, Loop and Scan, so that their nodes can be examined too.

use opgauge_onnx::{DType, Tensor};

use crate::slice::slice;
use crate::{Dependence, Operand, Step, Walk};

/// A walk of each of the node's subgraphs on its first trip, after the index of its attribute.
pub(super) fn walks<'a>(step: &Step<'a>) -> Vec<(usize, Walk<'a>)> {
    let graphs = step.node.attribute.iter().enumerate();
    let walks = graphs.filter_map(|(index, attribute)| {
        let graph = attribute.g.as_ref()?;
        let captures = graph.captures();
        let captured = step.operands.iter().filter(|it| captures.contains(it.name.as_str()));
        let fed = graph.fed_inputs().into_iter().enumerate().filter_map(|(position, input)| {
            let operand = Operand::new(&input.name, first_trip(step, position)?, Dependence::Data);
            let extent = step.input(position).map_or(Dependence::Constant, |outer| outer.extent);
            // What a Loop carries may grow from trip to trip.
            let grows = step.node.op_type == "Loop" && position > 1;
            Some(Operand { extent: if grows { Dependence::Data } else { extent }, ..operand })
        });
        Some((index, Walk::within(step.model, graph, captured.cloned().chain(fed))))
    });
    walks.collect()
}

/// What the body's input at `position` holds at first.
fn first_trip(step: &Step, position: usize) -> Option<Tensor> {
    let attribute = |name| step.node.find_attribute(name);
    match (step.node.op_type.as_str(), position) {
        ("Loop", 0) => Some(Tensor::scalar(DType::I64, 0)),
        ("Loop", 1) => Some(Tensor::scalar(DType::Bool, true)),
        ("Scan", _) if step.model.opset() < Some(9) => None,
        ("Scan", _) => {
            let whole = &step.input(position)?.tensor;
            let scanned = usize::try_from(attribute("num_scan_inputs")?.i()).ok()?;
            let states = step.node.input.len().checked_sub(scanned)?;
            let Some(nth) = position.checked_sub(states) else { return Some(whole.clone()) };
            let axis = attribute("scan_input_axes").and_then(|axes| axes.ints.get(nth).copied());
            let mut shape = whole.shape().to_vec();
            let axis = axis.unwrap_or(0).checked_rem_euclid(shape.len() as i64)? as usize;
            shape.remove(axis);
            slice(whole, axis, 0..1)?.reshape(shape).ok()
        }
        _ => Some(step.input(position)?.tensor.clone()),
    }
}
