//! The two ways through a model: as it runs, and over every node that it holds.

use opgauge_onnx::proto::{GraphProto, NodeProto};
use opgauge_onnx::{DType, Tensor};

use crate::slice::slice;
use crate::walk::Computed;
use crate::{Dependence, Error, Gap, Operand, Step, Walk, Watch};

/// Why a pass gives no outputs.
#[derive(Debug)]
pub(crate) enum Halt {
    Gap(Gap),
    Stopped,
}

/// Runs a graph, and gives its outputs. `each` may change what a node gives. It sees the nodes of the
/// branch that an If takes, and then the If; a loop is one node.
pub(crate) fn run(
    walk: Walk,
    watch: Watch,
    each: &mut dyn FnMut(&Step, &mut Computed),
) -> Result<Vec<Tensor>, Halt> {
    run_graph(walk, watch, &mut |_| None, each)
}

/// Runs a graph in which `instead` may give a node's outputs in the reference's place.
pub(crate) fn run_with(
    walk: Walk,
    watch: Watch,
    instead: &mut dyn FnMut(&Step) -> Option<Vec<Tensor>>,
) -> Result<Vec<Tensor>, Halt> {
    run_graph(walk, watch, instead, &mut |_, _| {})
}

fn run_graph(
    mut walk: Walk,
    watch: Watch,
    instead: &mut dyn FnMut(&Step) -> Option<Vec<Tensor>>,
    each: &mut dyn FnMut(&Step, &mut Computed),
) -> Result<Vec<Tensor>, Halt> {
    while let Some(step) = walk.step() {
        watch.go_on().or(Err(Halt::Stopped))?;
        let inside =
            taken(&step).map(|branch| run_graph(body(&step, branch), watch, instead, each));
        let mut computed = match inside.or_else(|| instead(&step).map(Ok)) {
            Some(Ok(outputs)) => Computed { outputs, ..Computed::default() },
            Some(Err(Halt::Stopped)) => return Err(Halt::Stopped),
            _ => step.compute().map_err(Halt::Gap)?,
        };
        each(&step, &mut computed);
        walk.record(&step, computed.outputs);
    }
    walk.outputs().ok_or(Halt::Gap(Gap::Container))
}

/// The branch that an If takes.
pub(crate) fn taken<'a>(step: &Step<'a>) -> Option<&'a GraphProto> {
    let condition =
        step.input(0).filter(|_| step.node.op_type == "If" && !step.has_containers())?;
    let holds = Some(&condition.tensor).filter(|it| it.len() == 1)?.bits(0) != 0;
    step.node.find_attribute(if holds { "then_branch" } else { "else_branch" })?.g.as_ref()
}

/// A node that [`visit`] has come to.
pub(crate) struct Visited<'s, 'a> {
    pub step: &'s Step<'a>,
    pub outputs: &'s Result<Vec<Tensor>, Gap>,
    /// The node whose subgraph holds it.
    pub within: Option<&'a NodeProto>,
}

/// Shows `each` every node, those of a subgraph before the node that holds it: both branches of an
/// If, and the first trip of a loop. Past a node that cannot be computed, the values are stand-ins.
pub(crate) fn visit<'a>(
    walk: Walk<'a>,
    watch: Watch,
    each: &mut dyn FnMut(Visited<'_, 'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    visit_within(walk, None, watch, each)
}

fn visit_within<'a>(
    mut walk: Walk<'a>,
    within: Option<&'a NodeProto>,
    watch: Watch,
    each: &mut dyn FnMut(Visited<'_, 'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    while let Some(step) = walk.step() {
        watch.go_on()?;
        for graph in step.node.subgraphs() {
            visit_within(body(&step, graph), Some(step.node), watch, each)?;
        }
        let outputs = step.outputs();
        each(Visited { step: &step, outputs: &outputs, within })?;
        match outputs {
            Ok(outputs) => walk.record(&step, outputs),
            Err(_) => walk.stand_in(&step),
        }
    }
    Ok(())
}

/// A walk of one of the node's subgraphs, on its first trip.
fn body<'a>(step: &Step<'a>, graph: &'a GraphProto) -> Walk<'a> {
    Walk::within(step.model, graph, body_operands(step, graph))
}

/// What one of the node's subgraphs captures, and what it is first fed.
pub(crate) fn body_operands(step: &Step, graph: &GraphProto) -> Vec<Operand> {
    let captures = graph.captures();
    let captured = step.operands.iter().filter(|it| captures.contains(it.name.as_str()));
    let fed = graph.fed_inputs().into_iter().enumerate().filter_map(|(position, input)| {
        let operand = Operand::new(&input.name, first_trip(step, position)?, Dependence::Data);
        let extent = step.input(position).map_or(Dependence::Constant, |outer| outer.extent);
        // What a Loop carries may grow from trip to trip.
        let grows = step.node.op_type == "Loop" && position > 1;
        Some(Operand { extent: if grows { Dependence::Data } else { extent }, ..operand })
    });
    captured.cloned().chain(fed).collect()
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
