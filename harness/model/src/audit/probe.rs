//! Puts one node of each kind to the backend alone. That only says where to look: a toolchain may fuse,
//! fold or skip in the real graph what it refuses here.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use opgauge_engine::Checked;
use opgauge_onnx::proto::{AttributeValue, GraphProto, Message, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::audit::Finding;
use opgauge_results::{Status, Verdict};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use crate::blame::MISSHAPEN;
use crate::pass::visit;
use crate::trace::named;
use crate::{Dependence, Error, Gap, Lab, Piece, Step, Walk};

/// How many nodes wait for the backend at a time, each with its operands.
const BATCH: usize = 16;
/// Constant integers up to this many are settings, such as axes, and count as attributes do.
const LONGEST_SETTING: usize = 8;

/// Equal for nodes that one probe can speak for: those alike in operator, attributes, and their
/// operands' types, ranks and origins.
pub(crate) fn kind(step: &Step) -> u64 {
    let (node, mut hasher) = (step.node, DefaultHasher::new());
    (&node.domain, &node.op_type, step.model.opset(), step.dependence).hash(&mut hasher);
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

/// A probe on a batch of one does not speak for a later sample with a batch of two.
fn with_unit_sizes(kind: u64, step: &Step) -> u64 {
    let mut hasher = DefaultHasher::new();
    kind.hash(&mut hasher);
    let sizes = step.operands.iter().flat_map(|operand| operand.tensor.shape());
    sizes.for_each(|&size| (size == 1).hash(&mut hasher));
    hasher.finish()
}

/// Why a backend gave no answer, with what it printed.
pub(super) type Refusal = (Finding, String);

/// What the backend has said to each kind of node and to each piece. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Refusals(Arc<Mutex<HashMap<u64, Option<Refusal>>>>);

impl Refusals {
    /// Why a piece gives no answer.
    pub fn of(&self, piece: &Piece, lab: Lab) -> Result<Option<Refusal>, Error> {
        if piece.model.graph.output.is_empty() {
            return Ok(None);
        }
        let mut hasher = Xxh3::new();
        let GraphProto { node, input, output, .. } = &piece.model.graph;
        // Weights go by their names, which is enough within one model.
        node.iter().for_each(|it| it.encode_to_vec().hash(&mut hasher));
        input.iter().chain(output).for_each(|it| it.encode_to_vec().hash(&mut hasher));
        (piece.model.opset(), &piece.inputs).hash(&mut hasher);
        self.known_or(hasher.finish(), || {
            let Checked { result, outcome } = lab.try_piece(piece)?;
            Ok(result.status.is_deviation().then(|| (result.into(), outcome.log)))
        })
    }

    fn known_or(
        &self,
        key: u64,
        ask: impl FnOnce() -> Result<Option<Refusal>, Error>,
    ) -> Result<Option<Refusal>, Error> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(refusal) = known().get(&key) {
            return Ok(refusal.clone());
        }
        ask().inspect(|refusal| drop(known().insert(key, refusal.clone())))
    }
}

/// Nodes of one kind that the backend refuses alone, or gives a result of the wrong size.
pub(super) struct Suspect {
    pub nodes: Vec<NodeProto>,
    pub finding: Finding,
}

/// The refused kinds of node, in running order. Nodes that hold subgraphs are not tried.
pub(super) fn suspects(piece: &Piece, known: &Refusals, lab: Lab) -> Result<Vec<Suspect>, Error> {
    let (mut members, mut waiting, mut refused) =
        (HashMap::<u64, Vec<_>>::new(), Vec::new(), Vec::new());
    let mut flush = |waiting: &mut Vec<(u64, Step)>| -> Result<(), Error> {
        let findings = waiting.par_iter().map(|(kind, step)| {
            let ask = || Ok(refusal(step, lab)?.map(|it| (it, String::new())));
            Ok(known.known_or(with_unit_sizes(*kind, step), ask)?.map(|it| (*kind, it.0)))
        });
        refused.extend(findings.collect::<Result<Vec<_>, Error>>()?.into_iter().flatten());
        waiting.clear();
        Ok(())
    };
    visit(Walk::new(&piece.model, &piece.inputs), lab.watch, &mut |it| {
        // Operands that the reference finds invalid are stand-ins, or lie in a branch not taken.
        let is_valid = matches!(
            it.outputs,
            Ok(_) | Err(Gap::Reference(opgauge_reference::Error::Unsupported(_)))
        );
        if is_valid && it.step.node.subgraphs().next().is_none() {
            let alike = members.entry(kind(it.step)).or_default();
            waiting.extend(alike.is_empty().then(|| (kind(it.step), it.step.clone())));
            alike.push(it.step.node);
        }
        if waiting.len() >= BATCH {
            (lab.watch.say)(&format!("trying {} alone", it.step.node.op_type));
            flush(&mut waiting)?;
        }
        Ok(())
    })?;
    flush(&mut waiting)?;
    let suspect = |(kind, finding)| Suspect {
        nodes: members[&kind].iter().copied().cloned().collect(),
        finding,
    };
    Ok(refused.into_iter().map(suspect).collect())
}

/// Why the backend gives no answer for the node, if it gives none. An answer of the wrong size counts as
/// none, since it stops the nodes that read it.
fn refusal(step: &Step, lab: Lab) -> Result<Option<Finding>, Error> {
    let outputs = step.outputs().unwrap_or_default();
    let refusal = |piece: &Piece| {
        let Checked { result, outcome } = lab.try_piece(&declared(piece, step, &outputs))?;
        let mut pairs = outcome.answer(0).into_iter().flatten().zip(&outputs);
        Ok::<_, Error>(match result.status.is_deviation() {
            true => Some(Finding::from(result)),
            false => pairs
                .any(|(got, due)| !step.has_containers() && got.len() != due.len())
                .then(|| Finding::new(Verdict::WRONG, MISSHAPEN.to_owned())),
        })
    };
    let Ok(mut piece) = step.piece() else { return Ok(None) };
    piece.model.graph.node.iter_mut().for_each(|node| *node = named(node));
    let wrapped = on_a_live_path(piece.clone(), step);
    if step.dependence == Dependence::Data && !piece.inputs.is_empty() {
        // A node that changes nothing is dropped, and the empty model that is left is refused.
        return match refusal(&piece)? {
            Some(alone) if alone.status == Status::Error => Ok(refusal(&wrapped)?.and(Some(alone))),
            alone => Ok(alone),
        };
    }
    // A converter may fold such a node or compute it, and either way will do.
    let Some(folded) = refusal(&wrapped)? else { return Ok(None) };
    piece.feed_first_operand();
    if piece.inputs.is_empty() { Ok(Some(folded)) } else { refusal(&piece) }
}

/// Converters need the types of the outputs. Where the reference has none, the model's own serve.
fn declared(piece: &Piece, step: &Step, outputs: &[Tensor]) -> Piece {
    let (mut piece, whole) = (piece.clone(), &step.model.graph);
    piece.declare(outputs);
    for output in piece.model.graph.output.iter_mut().filter(|output| output.r#type.is_none()) {
        let own = whole.value_info.iter().chain(&whole.output).find(|own| own.name == output.name);
        output.r#type = own.and_then(|own| own.r#type.clone());
    }
    piece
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
    graph.node.extend(cast.iter().chain([&add]).map(named));
    graph.input.push(ValueInfoProto::new(&live, DType::F32, zeros.shape()));
    graph.output = vec![ValueInfoProto::new(sum, DType::F32, zeros.shape())];
    piece.inputs.push((live, zeros));
    piece
}
