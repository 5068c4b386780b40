//! Finds the fewest nodes of a failing piece that still fail, looking inside subgraphs too.

use opgauge_onnx::proto::{AttributeValue, GraphProto, NodeProto, TensorProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};

use crate::edit::{Edits, Replacement};
use crate::pass::{body_operands, taken, visit};
use crate::trace::{Nodes, Trace};
use crate::{Dependence, Error, Piece, Walk, Watch};

/// Up to this many nodes, each is also tried for removal by itself.
const FEW: usize = 8;

/// Whether a piece shows the failure.
pub(crate) type Fails<'f> = &'f dyn Fn(&Piece) -> Result<bool, Error>;

/// The nodes that a failure needs, and a piece that shows it.
#[derive(Clone)]
pub(crate) struct Narrowed {
    pub nodes: Vec<NodeProto>,
    pub piece: Piece,
    /// They fail only inside a branch or a loop.
    pub needs_a_subgraph: bool,
}

/// `piece` is known to fail.
pub(crate) fn narrow(piece: &Piece, fails: Fails, watch: Watch) -> Result<Narrowed, Error> {
    let trace = Trace::new(piece, watch)?;
    let (mut nodes, mut best): (Vec<_>, _) = (trace.data_nodes().collect(), piece.clone());
    let mut keeps = |kept: &[usize]| -> Result<bool, Error> {
        let part = trace.cut_open(trace.with_coders(kept.iter().copied()), watch)?;
        let still_fails =
            !part.model.graph.output.is_empty() && !part.inputs.is_empty() && fails(&part)?;
        if still_fails {
            best = part;
        }
        Ok(still_fails)
    };
    let count = least(nodes.len(), |count| keeps(&nodes[..count]))?;
    nodes.truncate(count);
    let count = least(nodes.len(), |count| keeps(&nodes[nodes.len() - count..]))?;
    nodes.drain(..nodes.len() - count);
    for at in (1..nodes.len().saturating_sub(1)).rev().filter(|_| count <= 4 * FEW) {
        let rest = [&nodes[..at], &nodes[at + 1..]].concat();
        if keeps(&rest)? {
            nodes = rest;
        }
    }
    let narrowed = without_needless_constants(best, fails, watch)?;
    Ok(inside(&narrowed, fails, watch)?.unwrap_or(narrowed))
}

/// The least count from 1 that `holds`, by bisection. It holds for `most`.
fn least(most: usize, mut holds: impl FnMut(usize) -> Result<bool, Error>) -> Result<usize, Error> {
    let (mut low, mut high) = (0, most);
    while high > low + 1 {
        let middle = low.midpoint(high);
        *(if holds(middle)? { &mut high } else { &mut low }) = middle;
    }
    Ok(high)
}

/// Stores the results of the nodes on constants and sizes, as far as the failure survives that.
fn without_needless_constants(piece: Piece, fails: Fails, watch: Watch) -> Result<Narrowed, Error> {
    let (mut folds, is_quantised) =
        (Vec::new(), piece.model.graph.ops().iter().any(|op| op == "QuantizeLinear"));
    visit(Walk::new(&piece.model, &piece.inputs), watch, &mut |it| {
        let stays = it.step.node.op_type == "Constant"
            || (is_quantised && it.step.node.op_type == "DequantizeLinear");
        if let (Ok(outputs), None, false) =
            (it.outputs, it.within, stays || it.step.dependence == Dependence::Data)
        {
            let constants =
                it.step.output_names().zip(outputs).map(|(name, it)| TensorProto::new(name, it));
            folds.push((
                it.step.node,
                Replacement { nodes: Vec::new(), constants: constants.collect() },
                it.step.dependence,
            ));
        }
        Ok(())
    })?;
    let keeping = |count: usize| {
        let mut edits = Edits::default();
        folds[..folds.len() - count]
            .iter()
            .for_each(|(node, value, _)| edits.insert(node, value.clone()));
        let mut folded = Piece { model: edits.applied(&piece.model), inputs: piece.inputs.clone() };
        folded.drop_unread_inputs();
        folded
    };
    let whole = |piece: Piece| {
        let nodes = piece.model.graph.node.iter().filter(|node| node.op_type != "Constant");
        Narrowed { nodes: nodes.cloned().collect(), piece, needs_a_subgraph: false }
    };
    if folds.is_empty() || fails(&keeping(0))? {
        return Ok(whole(keeping(0)));
    }
    let count = least(folds.len(), |count| fails(&keeping(count)))?;
    // Of a long computation on sizes, the node to name is the one whose stored result ends the failure.
    let (first, _, dependence) = &folds[folds.len() - count];
    let mut narrowed = whole(keeping(count));
    if *dependence == Dependence::Shape && count > FEW {
        narrowed.nodes = vec![(*first).clone()];
    }
    Ok(narrowed)
}

/// The nodes in a subgraph that fail, if the narrowed piece ends in a node that holds one.
fn inside(outer: &Narrowed, fails: Fails, watch: Watch) -> Result<Option<Narrowed>, Error> {
    let (model, mut bodies) = (&outer.piece.model, Vec::new());
    visit(Walk::new(model, &outer.piece.inputs), watch, &mut |it| {
        let graphs = it.step.node.subgraphs().filter(|_| it.within.is_none());
        let mut graphs: Vec<_> = graphs.collect();
        graphs.sort_by_key(|&graph| taken(it.step) != Some(graph));
        for graph in graphs {
            let outputs: Vec<_> = graph.output.iter().map(|output| &output.name).collect();
            let mut body =
                Piece::new(model, graph.node.clone(), &body_operands(it.step, graph), &outputs);
            body.model.graph.initializer.extend_from_slice(&graph.initializer);
            bodies.push(body);
        }
        Ok(())
    })?;
    for body in bodies {
        let trace = Trace::new(&body, watch)?;
        let body = trace.cut(&[trace.data_nodes().collect::<Nodes>()], watch)?.remove(0);
        if body.model.graph.output.is_empty() || body.inputs.is_empty() {
            continue;
        }
        if fails(&body)? {
            return narrow(&body, fails, watch).map(Some);
        }
        let fails_in_a_branch = |piece: &Piece| fails(&in_a_branch(piece));
        // If a branch fails whatever it holds, the fault is the If's own.
        if fails_in_a_branch(&body)? && !fails_in_a_branch(&harmless(&body))? {
            let narrowed = narrow(&body, &fails_in_a_branch, watch)?;
            return Ok(Some(Narrowed {
                piece: in_a_branch(&narrowed.piece),
                needs_a_subgraph: true,
                ..narrowed
            }));
        }
    }
    Ok(None)
}

/// One Relu, under the piece's imports.
pub(crate) fn harmless(piece: &Piece) -> Piece {
    let x = Tensor::from_values(DType::F32, vec![1, 2, 2, 2], (0..8).map(|at| f64::from(at) - 2.5));
    let x = x.expect("eight values fill the shape");
    let node = NodeProto { name: "relu".into(), ..NodeProto::new("Relu", ["x"], ["y"]) };
    let mut harmless = Piece::new(
        &piece.model,
        vec![node],
        &[crate::Operand::new("x", x.clone(), Dependence::Data)],
        &["y"],
    );
    harmless.declare(&[x]);
    harmless
}

/// The piece's nodes as both branches of an If, whose condition comes from a new input.
fn in_a_branch(piece: &Piece) -> Piece {
    let (mut wrapped, graph) = (piece.clone(), &piece.model.graph);
    let branch = |side: &str| {
        let (node, output) = (graph.node.clone(), graph.output.clone());
        let mut branch = GraphProto { name: side.into(), node, output, ..GraphProto::default() };
        let is_own = |name: &String| graph.node.iter().any(|node| node.output.contains(name));
        branch.rename_values(&mut |name| {
            if is_own(name) { format!("{name}_{side}") } else { name.clone() }
        });
        branch.node.iter_mut().filter(|_| side == "else").for_each(|node| node.name += "_else");
        AttributeValue::Graph(branch.into())
    };
    let [flag, zero, holds] = ["branch_flag", "branch_zero", "branch_holds"];
    let choice = NodeProto::new("If", [holds], graph.output.iter().map(|output| &output.name));
    let choice = choice.with("then_branch", branch("then")).with("else_branch", branch("else"));
    let graph = &mut wrapped.model.graph;
    graph.node = [NodeProto::new("Greater", [flag, zero], [holds]), choice]
        .iter()
        .map(crate::trace::named)
        .collect();
    graph.initializer.push(TensorProto::new(zero, &Tensor::vector(DType::F32, [0.0])));
    graph.input.push(ValueInfoProto::new(flag, DType::F32, &[1]));
    wrapped.inputs.push((flag.into(), Tensor::vector(DType::F32, [1.0])));
    wrapped
}
