//! Turns a batch of nodes into one model for a backend, with every node's outputs marked.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{ModelProto, NodeProto, ValueInfoProto};

use super::survey::Probe;
use crate::{Operand, Piece};

/// The nodes cut apart: each reads the reference's values, and nothing reads what it gives.
pub(super) fn apart(whole: &ModelProto, probes: &[&Probe]) -> Piece {
    let nodes = probes.iter().map(|probe| {
        let mut node = named(probe);
        for (slot, name) in node.output.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
            *name = format!("opgauge_{}_{slot}", probe.step.index);
        }
        node
    });
    let operands = probes.iter().flat_map(|probe| &probe.alone.operands).cloned();
    piece(whole, probes, nodes.collect(), operands)
}

/// Whether the nodes agree on the value of each operand, as they must to share a model. Only a
/// profile whose working type varies by operator can make them disagree.
pub(super) fn fit_together(probes: &[&Probe]) -> bool {
    let working = |probe: &&Probe| probe.check.rule().error_model(false).working;
    probes.windows(2).all(|pair| working(&pair[0]) == working(&pair[1]))
}

/// The nodes joined as in the model. What they read from earlier nodes comes from `carried`.
pub(super) fn joined(
    whole: &ModelProto,
    probes: &[&Probe],
    carried: &HashMap<&str, Tensor>,
) -> Piece {
    let inner: HashSet<_> = probes.iter().flat_map(|probe| probe.step.output_names()).collect();
    let operands = probes.iter().flat_map(|probe| &probe.step.operands);
    let outer = operands.filter(|operand| !inner.contains(operand.name.as_str()));
    let nodes = probes.iter().map(|probe| named(probe)).collect();
    piece(whole, probes, nodes, outer.map(|operand| as_carried(operand, carried)))
}

pub(super) fn as_carried(operand: &Operand, carried: &HashMap<&str, Tensor>) -> Operand {
    let tensor = carried.get(operand.name.as_str()).unwrap_or(&operand.tensor).clone();
    Operand { tensor, ..operand.clone() }
}

/// Deals a backend's outputs out to the nodes. `None` if there are too many or too few.
pub(super) fn deal<'t>(probes: &[&Probe], mut got: &'t [Tensor]) -> Option<Vec<&'t [Tensor]>> {
    let shares = probes.iter().map(|probe| got.split_off(..probe.truth.len()));
    shares.collect::<Option<_>>().filter(|_| got.is_empty())
}

/// Placement is reported by name, so every node needs one.
fn named(probe: &Probe) -> NodeProto {
    NodeProto { name: probe.step.node.label().to_owned(), ..probe.step.node.clone() }
}

fn piece(
    whole: &ModelProto,
    probes: &[&Probe],
    nodes: Vec<NodeProto>,
    operands: impl Iterator<Item = Operand>,
) -> Piece {
    let mut seen = HashSet::new();
    let operands: Vec<_> = operands.filter(|operand| seen.insert(operand.name.clone())).collect();
    let outputs: Vec<_> = nodes.iter().flat_map(|node| &node.output).cloned().collect();
    let mut piece = Piece::new(whole, nodes, &operands, &outputs);
    let truths = probes.iter().flat_map(|probe| &probe.truth);
    for (output, truth) in piece.model.graph.output.iter_mut().zip(truths) {
        *output = ValueInfoProto::new(&output.name, truth.dtype(), truth.shape());
    }
    piece
}
