//! Small steps from a graph that an optimiser knows to one that only looks like it.

pub(super) mod growth;
mod parameters;
mod shapes;
mod values;
pub(super) mod wiring;

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::NodeProto;

use super::prng::Prng;
use super::quantize;
use super::seeds::Seeds;
use super::sketch::Sketch;

/// Edits a sketch, which is then settled. `None` if it does not apply.
pub(super) type Mutation = fn(&mut Sketch, &mut Prng, &Seeds) -> Option<()>;

/// Each with how often to try it, and its name.
pub(super) const MUTATIONS: &[(usize, (&str, Mutation))] = &[
    (24, ("parameter", parameters::redraw)),
    (5, ("optional", parameters::optional)),
    (2, ("computed shape", parameters::computed_shape)),
    (4, ("size", shapes::size)),
    (7, ("unit axis", shapes::unit_axis)),
    (4, ("empty axis", shapes::empty_axis)),
    (5, ("shape", shapes::shape)),
    (8, ("rank", shapes::rank)),
    (10, ("broadcast", shapes::broadcast)),
    (7, ("widening", shapes::widening)),
    (7, ("type", values::dtype)),
    (2, ("casts", values::casts)),
    (8, ("constant", values::constant)),
    (2, ("range", values::range)),
    (6, ("fed or stored", values::fed_or_stored)),
    (6, ("swap", wiring::swap)),
    (8, ("other input", wiring::other_input)),
    (3, ("other operand", wiring::other_operand)),
    (3, ("same operand", wiring::same_operand)),
    (4, ("exposed", wiring::expose)),
    (2, ("removal", wiring::remove)),
    (6, ("second reader", growth::second_reader)),
    (2, ("captured", growth::captured)),
    (5, ("twin", growth::twin)),
    (6, ("insertion", growth::insert)),
    (3, ("growth", growth::grow)),
    (6, ("other operator", growth::other_operator)),
    (40, ("quantiser", quantize::vary)),
];

/// These leave a graph computing what it did, so a pass that matched it mostly still does. They
/// come on top of the other steps, each in this many graphs of a hundred.
pub(super) const RESPELLINGS: &[(usize, Mutation)] = &[
    (12, parameters::other_signs),
    (6, parameters::narrow_indices),
    (5, parameters::defaults),
    (3, parameters::empty_names),
    (10, wiring::share),
    (12, wiring::expose),
    (20, wiring::leave_unused),
];

/// A node that works on data, not on a shape or an index.
fn data_node(
    sketch: &Sketch,
    prng: &mut Prng,
    wanted: impl Fn(&NodeProto) -> bool,
) -> Option<usize> {
    let settings = sketch.settings();
    let is_free = |node: &NodeProto| {
        node.subgraphs().next().is_none() && node.output.iter().all(|it| !settings.contains(it))
    };
    prng.pick((0..sketch.len()).filter(|&at| is_free(sketch.node(at)) && wanted(sketch.node(at))))
}

/// A node and one of its slots that holds data.
fn data_slot(
    sketch: &Sketch,
    prng: &mut Prng,
    wanted: impl Fn(&str) -> bool,
) -> Option<(usize, usize)> {
    let settings = sketch.settings();
    let slots = sketch.nodes().enumerate().flat_map(|(at, node)| {
        node.input.iter().enumerate().map(move |(slot, name)| (at, slot, name))
    });
    let slots = slots.filter(|(.., it)| !it.is_empty() && !settings.contains(*it) && wanted(it));
    prng.pick(slots.map(|(at, slot, _)| (at, slot)))
}

fn data_leaf(sketch: &Sketch, prng: &mut Prng) -> Option<(String, Tensor)> {
    let name = prng.pick(sketch.data_leaves())?;
    Some((name.clone(), sketch.tensor(&name)?.clone()))
}

fn inner_value(sketch: &Sketch, prng: &mut Prng) -> Option<String> {
    let read = sketch.nodes().flat_map(NodeProto::reads);
    prng.pick(read.filter(|name| !sketch.is_leaf(name))).map(str::to_owned)
}
