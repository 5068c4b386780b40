//! Puts one node to the backend, on the values that it has in the model.

use std::hash::{DefaultHasher, Hash, Hasher};

use opgauge_onnx::proto::{AttributeValue, Message, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::audit::Finding;
use opgauge_results::{Status, Verdict};

use crate::{Bench, Dependence, Error, Piece, Step};

/// Constant integers up to this many are settings, such as axes, and count as attributes do.
const LONGEST_SETTING: usize = 8;

/// Equal for nodes that one probe can speak for: those alike in operator, attributes, and their
/// operands' types, ranks and origins.
pub(super) fn kind(step: &Step) -> u64 {
    let (node, mut hasher) = (step.node, DefaultHasher::new());
    (&node.domain, &node.op_type, step.dependence).hash(&mut hasher);
    node.output.iter().for_each(|name| name.is_empty().hash(&mut hasher));
    for attribute in &node.attribute {
        match attribute.t.as_ref().filter(|_| node.op_type == "Constant") {
            Some(value) => (value.data_type, value.dims.len()).hash(&mut hasher),
            None => attribute.encode_to_vec().hash(&mut hasher),
        }
    }
    for position in 0..node.input.len() {
        let described = step.input(position).map(|operand| {
            let tensor = &operand.tensor;
            let is_setting = (position > 0 && operand.dependence == Dependence::Constant)
                && (tensor.dtype() == DType::I64 && tensor.len() <= LONGEST_SETTING);
            let form = (tensor.dtype(), tensor.shape().len(), tensor.is_empty());
            (form, operand.dependence, operand.extent, is_setting.then_some(tensor))
        });
        described.hash(&mut hasher);
    }
    if step.has_containers() {
        step.operands.iter().for_each(|operand| operand.tensor.dtype().hash(&mut hasher));
    }
    hasher.finish()
}

pub(super) fn run(step: &Step, bench: Bench) -> Result<Finding, Error> {
    let skipped =
        |why: String| Finding { status: Verdict::SKIPPED, stage: None, message: Some(why) };
    let try_piece = |piece: Piece| match piece.check(bench.target.profile()) {
        Ok(check) => bench.run(&check).map(|checked| Finding::from(checked.result)),
        Err(error) => Ok(skipped(error.to_string())),
    };
    let mut piece = match step.piece() {
        Ok(piece) => piece,
        Err(gap) => return Ok(skipped(gap.to_string())),
    };
    let wrapped = on_a_live_path(piece.clone(), step);
    if step.dependence == Dependence::Data {
        // A node that changes nothing is dropped, and the empty model that is left is refused.
        let alone = try_piece(piece)?;
        if alone.status != Status::Error {
            return Ok(alone);
        }
        return Ok(Some(try_piece(wrapped)?)
            .filter(|it| it.status == Status::Pass)
            .unwrap_or(alone));
    }
    // A converter may fold such a node or compute it, and it is no blocker if either way works.
    let folded = try_piece(wrapped)?;
    piece.feed_first_operand();
    if folded.status == Status::Pass || piece.inputs.is_empty() {
        Ok(folded)
    } else {
        try_piece(piece)
    }
}

/// Adds the node's output to an input, so that something is left if the node is folded away.
fn on_a_live_path(mut piece: Piece, step: &Step) -> Piece {
    let first = step.outputs().ok().and_then(|outputs| outputs.into_iter().next());
    let (Some(name), Some(value)) = (step.output_names().next(), first) else { return piece };
    let [live, real, sum] = ["live", "real", "sum"].map(|role| format!("{name}_{role}"));
    let shape = if value.shape().is_empty() { vec![1] } else { value.shape().to_vec() };
    let Ok(zeros) = Tensor::from_values(DType::F32, shape, vec![0.0; value.len()]) else {
        return piece;
    };
    let graph = &mut piece.model.graph;
    let to = AttributeValue::Int(DType::F32.code().into());
    let cast = NodeProto::new("Cast", [name], [&real]).with("to", to);
    let cast = (value.dtype() != DType::F32).then_some(cast);
    let add =
        NodeProto::new("Add", [live.as_str(), if cast.is_some() { &real } else { name }], [&sum]);
    let named = |node: NodeProto| NodeProto { name: node.label().to_owned(), ..node };
    graph.node.extend(cast.into_iter().chain([add]).map(named));
    graph.input.push(ValueInfoProto::new(&live, DType::F32, zeros.shape()));
    graph.output = vec![ValueInfoProto::untyped(sum)];
    piece.inputs.push((live, zeros));
    piece
}
