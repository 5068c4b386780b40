//! Steps that change which values the nodes read, and which are outputs.

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::NodeProto;

use super::{data_node, data_slot, inner_value};
use crate::generate::data;
use crate::generate::prng::Prng;
use crate::generate::seeds::Seeds;
use crate::generate::sketch::{Sketch, Source};

/// A node, and two of its slots that hold data of one type.
fn two_slots(sketch: &Sketch, prng: &mut Prng) -> Option<(usize, usize, usize)> {
    let at = data_node(sketch, prng, |node| node.input.len() > 1)?;
    let (inputs, settings) = (&sketch.node(at).input, sketch.settings());
    let dtype = |slot: usize| sketch.tensor(&inputs[slot]).map(Tensor::dtype);
    let slots =
        (0..inputs.len()).filter(|&it| dtype(it).is_some() && !settings.contains(&inputs[it]));
    let slots = prng.shuffled(slots);
    let (&first, rest) = slots.split_first()?;
    Some((at, first, *rest.iter().find(|&&slot| dtype(slot) == dtype(first))?))
}

pub fn swap(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (at, first, second) = two_slots(sketch, prng)?;
    sketch.node_mut(at).input.swap(first, second);
    Some(())
}

/// A pattern of two nodes often takes for granted which input of the second the first one feeds.
pub fn other_input(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (at, from, to, producer) = (0..6).find_map(|_| {
        let (at, from, to) = two_slots(sketch, prng)?;
        Some((at, from, to, sketch.producer(&sketch.node(at).input[from])?))
    })?;
    let (mut moved, operand) = (sketch.node(producer).clone(), sketch.node(at).input[to].clone());
    // A node on a constant may be folded before any pattern meets it.
    if sketch.is_leaf(&operand) && prng.chance(60) {
        sketch.set(&operand, sketch.tensor(&operand)?.clone(), Source::Fed);
    }
    let before = std::mem::replace(moved.input.first_mut()?, operand);
    moved.output.iter_mut().for_each(|name| *name = sketch.name());
    sketch.node_mut(at).input[to].clone_from(&moved.output[0]);
    if prng.chance(60) {
        let old = std::mem::replace(&mut sketch.node_mut(at).input[from], before);
        sketch.insert(at, moved);
        return drop_if_unread(sketch, &old);
    }
    sketch.insert(at, moved);
    Some(())
}

fn drop_if_unread(sketch: &mut Sketch, name: &str) -> Option<()> {
    let is_read = sketch.nodes().flat_map(NodeProto::reads).any(|read| read == name);
    if let Some(at) =
        sketch.producer(name).filter(|&it| !is_read && sketch.node(it).output.len() == 1)
    {
        sketch.remove(at);
    }
    Some(())
}

/// Reads another value of the graph, or an input of its own, where a pattern wants one value twice.
pub fn other_operand(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (at, slot) = data_slot(sketch, prng, |_| true)?;
    let name = sketch.node(at).input[slot].clone();
    let old = sketch.tensor(&name)?.clone();
    let fits = |other: &String| {
        let is_like = |it: &Tensor| {
            it.dtype() == old.dtype() && (old.len() == 1 || it.shape() == old.shape())
        };
        *other != name && sketch.tensor(other).is_some_and(is_like)
    };
    let known = sketch.data_before(at).into_iter().chain(sketch.data_leaves());
    let new = match prng.pick(known.filter(fits)) {
        Some(other) if prng.chance(70) => other,
        _ => sketch
            .leaf(data::like(prng, &old, old.shape())?, prng.of([Source::Fed, Source::Stored])),
    };
    sketch.site(at)?.wire(slot, &new);
    Some(())
}

pub fn expose(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let count = sketch.exposed.len();
    for _ in 0..prng.of([1, 1, 1, 2, 4]) {
        sketch.exposed.insert(inner_value(sketch, prng)?);
    }
    (sketch.exposed.len() > count).then_some(())
}

pub fn remove(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let at = data_node(sketch, prng, |node| node.output.len() == 1).filter(|_| sketch.len() > 2)?;
    let node = sketch.remove(at);
    sketch.rewire(at, &node.output[0], node.input.first()?);
    Some(())
}

/// A pass that rewires one input of a node often forgets that the same value may feed another.
pub fn same_operand(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (at, first, second) = two_slots(sketch, prng)?;
    let inputs = &sketch.node(at).input;
    let (from, to) = if sketch.is_leaf(&inputs[first]) { (second, first) } else { (first, second) };
    let name = Some(inputs[from].clone()).filter(|name| *name != inputs[to])?;
    let old = std::mem::replace(&mut sketch.node_mut(at).input[to], name);
    drop_if_unread(sketch, &old)
}

/// Stores equal constants once, as exporters do. A pass that edits one in place then harms the rest.
pub fn share(sketch: &mut Sketch, _: &mut Prng, _: &Seeds) -> Option<()> {
    let is_stored =
        |name: &String| sketch.value(name).is_some_and(|it| it.source == Source::Stored);
    let stored: Vec<_> = sketch.leaves().into_iter().filter(is_stored).collect();
    let mut changed = None;
    for (at, name) in stored.iter().enumerate() {
        let is_equal = |other: &&String| sketch.tensor(other) == sketch.tensor(name);
        if let Some(first) = stored[..at].iter().find(is_equal) {
            sketch.rewire(0, name, first);
            changed = Some(());
        }
    }
    changed
}

/// Leaves one of several results unread and no output, for an optimiser to drop.
pub fn leave_unused(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let outputs = Some(sketch.outputs()).filter(|outputs| outputs.len() > 1)?;
    let name = prng.pick(outputs.into_iter().filter(|name| !sketch.exposed.contains(name)))?;
    let has_siblings = sketch.node(sketch.producer(&name)?).output.len() > 1;
    (has_siblings || prng.chance(15)).then(|| _ = sketch.unused.insert(name))
}
