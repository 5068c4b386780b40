//! Small steps from a graph that an optimiser knows to one that only looks like it.

use std::collections::BTreeMap;

use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::signature::{self, Arity};
use opgauge_onnx::{DType, Tensor};

use super::dice::Dice;
use super::seeds::{self, Seeds};
use super::settings::{self, TYPES};
use super::sketch::{Sketch, Source};
use super::{data, graft, operands, quantize};

/// Edits a sketch, which is then settled. `None` if it does not apply.
pub(super) type Mutation = fn(&mut Sketch, &mut Dice, &Seeds) -> Option<()>;

/// Each with how often to try it, and its name.
pub(super) const MUTATIONS: &[(usize, (&str, Mutation))] = &[
    (22, ("parameter", parameter)),
    (8, ("size", size)),
    (7, ("unit axis", unit_axis)),
    (4, ("empty axis", empty_axis)),
    (6, ("shape", shape)),
    (5, ("rank", rank)),
    (10, ("broadcast", broadcast)),
    (7, ("widening", widening)),
    (7, ("type", dtype)),
    (2, ("casts", casts)),
    (7, ("constant", constant)),
    (6, ("fed or stored", fed_or_stored)),
    (5, ("swap", swap)),
    (3, ("other input", other_input)),
    (3, ("other operand", other_operand)),
    (5, ("exposed", expose)),
    (6, ("second reader", second_reader)),
    (3, ("twin", twin)),
    (4, ("optional", optional)),
    (8, ("insertion", insert)),
    (6, ("growth", grow)),
    (6, ("other operator", other_operator)),
    (2, ("removal", remove)),
    (3, ("computed shape", computed_shape)),
    (40, ("quantiser", quantize::vary)),
];

/// Optimisers merge these and move them past one another, renumbering their axes as they go.
const MOVERS: &[(usize, &str)] = &[
    (14, "Transpose"),
    (8, "Reshape"),
    (3, "ReduceSum"),
    (3, "ReduceMean"),
    (3, "ReduceMax"),
    (2, "ReduceMin"),
    (3, "Unsqueeze"),
    (3, "Squeeze"),
    (2, "Slice"),
    (2, "Gather"),
    (1, "Concat"),
    (1, "Expand"),
    (1, "Softmax"),
    (1, "ArgMax"),
];

/// A node that works on data, not on a shape or an index.
fn data_node(
    sketch: &Sketch,
    dice: &mut Dice,
    wanted: impl Fn(&NodeProto) -> bool,
) -> Option<usize> {
    let settings = sketch.settings();
    let is_free = |node: &NodeProto| {
        node.subgraphs().next().is_none() && node.output.iter().all(|it| !settings.contains(it))
    };
    dice.pick((0..sketch.len()).filter(|&at| is_free(sketch.node(at)) && wanted(sketch.node(at))))
}

/// A node and one of its slots that holds data.
fn data_slot(
    sketch: &Sketch,
    dice: &mut Dice,
    wanted: impl Fn(&str) -> bool,
) -> Option<(usize, usize)> {
    let settings = sketch.settings();
    let slots = sketch.nodes().enumerate().flat_map(|(at, node)| {
        node.input.iter().enumerate().map(move |(slot, name)| (at, slot, name))
    });
    let slots = slots.filter(|(.., it)| !it.is_empty() && !settings.contains(*it) && wanted(it));
    dice.pick(slots.map(|(at, slot, _)| (at, slot)))
}

fn data_leaf(sketch: &Sketch, dice: &mut Dice) -> Option<(String, Tensor)> {
    let name = dice.pick(sketch.data_leaves())?;
    Some((name.clone(), sketch.tensor(&name)?.clone()))
}

fn inner_value(sketch: &Sketch, dice: &mut Dice) -> Option<String> {
    let read = sketch.nodes().flat_map(NodeProto::reads);
    dice.pick(read.filter(|name| !sketch.is_leaf(name))).map(str::to_owned)
}

/// Draws one attribute or setting again, or takes it from another of the operator's cases.
fn parameter(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let settings = sketch.settings();
    let mut choices = Vec::new();
    for (at, node) in sketch.nodes().enumerate() {
        let signature = sketch.signature(at)?;
        if node.subgraphs().next().is_none() && !settings.contains(&node.output[0]) {
            let inputs =
                node.input.iter().zip(&signature.inputs).filter(|it| settings.contains(it.0));
            choices.extend(inputs.map(|(_, input)| (at, &input.name)));
            choices.extend(signature.attributes.iter().map(|attribute| (at, &attribute.name)));
        }
    }
    let (at, name) = dice.pick(choices)?;
    let mut site = sketch.site(at)?;
    if site.is_given(name) && dice.chance(12) && site.omit(name).is_some() {
        return Some(());
    }
    settings::draw(&mut site, dice, name).or_else(|| {
        let given = (0..4).find_map(|_| {
            let other = seeds.of_operator(dice, site.op(), DType::F32)?.build().ok()?.model;
            let is_alike =
                signature::in_force(site.op(), other.opset()?)?.since <= site.signature.since;
            let node = other.graph.node.iter().find(|node| node.operator() == site.op())?;
            let given = node.find_attribute(name).filter(|_| is_alike).cloned();
            given.filter(|given| site.node().find_attribute(name) != Some(given))
        })?;
        site.set_attribute(given);
        Some(())
    })
}

/// Changes one size wherever it occurs, or only in what is fed.
fn resized(sketch: &mut Sketch, dice: &mut Dice, new: Option<usize>) -> Option<()> {
    let mut leaves = sketch.data_leaves();
    if dice.chance(25) {
        leaves.retain(|name| sketch.value(name).is_some_and(|it| it.source == Source::Fed));
    }
    let sizes = leaves.iter().filter_map(|name| sketch.tensor(name)).flat_map(Tensor::shape);
    let sizes: Vec<_> = sizes.copied().filter(|&size| size > 1).collect();
    let (old, other) = (dice.pick(sizes.iter().copied())?, dice.pick(sizes)?);
    let new = new
        .unwrap_or_else(|| if other != old && dice.chance(45) { other } else { data::size(dice) });
    graft::resize(sketch, dice, &leaves, &BTreeMap::from([(old, new)])).filter(|()| old != new)
}

fn size(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    resized(sketch, dice, None)
}

/// Sets one axis of one leaf, mostly of the main input.
fn set_axis(sketch: &mut Sketch, dice: &mut Dice, size: impl Fn(usize) -> usize) -> Option<()> {
    let name =
        if dice.chance(60) { graft::main_input(sketch)? } else { data_leaf(sketch, dice)?.0 };
    let old = sketch.tensor(&name)?;
    let mut shape = old.shape().to_vec();
    let axis = dice.pick((0..shape.len()).filter(|&axis| size(shape[axis]) != shape[axis]))?;
    shape[axis] = size(shape[axis]);
    sketch.replace(&name, data::like(dice, old, &shape)?);
    Some(())
}

fn unit_axis(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    match dice.below(10) {
        0..3 => resized(sketch, dice, Some(1)),
        3 | 4 => set_axis(sketch, dice, |size| size.max(2)),
        _ => set_axis(sketch, dice, |_| 1),
    }
}

fn empty_axis(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    if dice.chance(30) { resized(sketch, dice, Some(0)) } else { set_axis(sketch, dice, |_| 0) }
}

pub(super) fn shape(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let old = sketch.tensor(&graft::main_input(sketch)?)?.shape().len();
    let rank = if dice.chance(60) { old } else { data::rank(dice) };
    let shape = data::shape(dice, rank);
    graft::reshape(sketch, dice, &shape)
}

fn rank(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let (name, old) = data_leaf(sketch, dice)?;
    let mut shape = old.shape().to_vec();
    match dice.below(6) {
        0 if !shape.is_empty() => drop(shape.remove(0)),
        1 if !shape.is_empty() => drop(shape.pop()),
        2 => shape.insert(0, dice.of([2, 3])),
        3 => shape.push(1),
        _ => (0..dice.of([1, 1, 2, 3, 4])).for_each(|_| shape.insert(0, 1)),
    }
    sketch.replace(&name, data::like(dice, &old, &shape)?);
    Some(())
}

/// Gives an operand another of the shapes that broadcast.
fn broadcast(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let has_leaf = |node: &NodeProto| node.input.iter().any(|name| sketch.is_leaf(name));
    let is_wanted = |node: &NodeProto| {
        let op = node.op_type.as_str();
        (operands::broadcasts(op) || matches!(op, "Gemm" | "MatMul")) && has_leaf(node)
    };
    let at = data_node(sketch, dice, is_wanted)?;
    let mut site = sketch.site(at)?;
    let slots = 0..site.node().input.len();
    let slot = dice.pick(slots.clone().filter(|&slot| site.is_leaf(slot)))?;
    let other = site.shape(dice.pick(slots.filter(|&other| other != slot))?)?;
    let shape = match site.op() {
        "Gemm" if slot < 2 => return None,
        "Gemm" => operands::broadcasting(dice, site.sketch.tensor(&site.output())?.shape()),
        "MatMul" => {
            let own = site.shape(slot).filter(|own| own.len() > 1)?;
            let batch = operands::broadcasting(dice, &other[..other.len().saturating_sub(2)]);
            [&batch, &own[own.len() - 2..]].concat()
        }
        _ => operands::broadcasting(dice, &other),
    };
    site.resize(dice, slot, &shape);
    Some(())
}

/// Leaves one operand as it is and cuts an axis of all else to 1, so that the operand widens its node.
fn widening(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let nodes = sketch.nodes().filter(|node| operands::broadcasts(&node.op_type));
    let leaves = nodes.flat_map(|node| &node.input).filter(|name| sketch.is_leaf(name));
    let main = graft::main_input(sketch)?;
    let sizes = leaves.filter(|name| **name != main).flat_map(|name| {
        sketch
            .tensor(name)
            .into_iter()
            .flat_map(Tensor::shape)
            .map(move |&size| (name.clone(), size))
    });
    let (kept, size) = dice.pick(sizes.filter(|(_, size)| *size > 1))?;
    let others: Vec<_> = sketch.data_leaves().into_iter().filter(|name| *name != kept).collect();
    graft::resize(sketch, dice, &others, &BTreeMap::from([(size, 1)]))
}

fn dtype(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let name =
        if dice.chance(80) { graft::main_input(sketch)? } else { data_leaf(sketch, dice)?.0 };
    let (from, to) = (sketch.tensor(&name)?.dtype(), *dice.weighted(TYPES));
    graft::retype(sketch, from, to);
    (from != to).then_some(())
}

/// Computes a run of nodes in another type, between two casts.
fn casts(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let (first, slot) = data_slot(sketch, dice, |_| true)?;
    let last = dice.pick(first..sketch.len())?;
    let (operand, result) =
        (sketch.node(first).input[slot].clone(), sketch.node(last).output[0].clone());
    let (back, inner) = (sketch.tensor(&result)?.dtype(), sketch.name());
    sketch.node_mut(last).output[0].clone_from(&inner);
    sketch.add(last + 1, "Cast", &[&inner])?.set_int("to", back.code().into());
    sketch.node_mut(last + 1).output[0] = result;
    let mut cast = sketch.add(first, "Cast", &[&operand])?;
    cast.set_int("to", dice.weighted(TYPES).code().into());
    let converted = cast.output();
    sketch.rewire(first + 1, &operand, &converted);
    Some(())
}

/// Optimisers look for constants such as 0, 1 and 2, and for tensors that hold one value throughout.
fn constant(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let is_stored = |name: &str| sketch.value(name).is_some_and(|it| it.source == Source::Stored);
    let (at, slot) = data_slot(sketch, dice, is_stored)?;
    let mut site = sketch.site(at)?;
    let old = site.operand(slot).filter(|old| !old.is_empty())?;
    let mut values = old.to_f64s();
    let special = dice.of([0.0, 0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0, 6.0, -2.0]);
    match dice.below(8) {
        0 => values.iter_mut().for_each(|x| *x = -*x),
        1 => {
            let factor = dice.of([0.5, 0.99, 1.001, 1.05, 2.0]);
            values.iter_mut().for_each(|x| *x *= factor);
        }
        2 => values[dice.below(old.len())] = special,
        3 => values[..old.len() - usize::from(old.len() > 1)].fill(special),
        _ => values.fill(special),
    }
    let new = Tensor::from_values(DType::F64, old.shape().to_vec(), values).ok()?;
    site.put(slot, data::retyped(&new, old.dtype()));
    Some(())
}

fn fed_or_stored(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let leaves = if dice.chance(75) { sketch.data_leaves() } else { sketch.leaves() };
    let name = dice.pick(leaves)?;
    let old = sketch.value(&name)?.clone();
    let source = if old.source == Source::Fed { Source::Stored } else { Source::Fed };
    sketch.set(&name, old.tensor, source);
    Some(())
}

/// A node, and two of its slots that hold data of one type.
fn two_slots(sketch: &Sketch, dice: &mut Dice) -> Option<(usize, usize, usize)> {
    let at = data_node(sketch, dice, |node| node.input.len() > 1)?;
    let (inputs, settings) = (&sketch.node(at).input, sketch.settings());
    let dtype = |slot: usize| sketch.tensor(&inputs[slot]).map(Tensor::dtype);
    let slots =
        (0..inputs.len()).filter(|&it| dtype(it).is_some() && !settings.contains(&inputs[it]));
    let slots = dice.shuffled(slots);
    let (&first, rest) = slots.split_first()?;
    Some((at, first, *rest.iter().find(|&&slot| dtype(slot) == dtype(first))?))
}

fn swap(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let (at, first, second) = two_slots(sketch, dice)?;
    sketch.node_mut(at).input.swap(first, second);
    Some(())
}

/// A pattern of two nodes often takes for granted which input of the second the first one feeds.
fn other_input(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let (at, first, second) = two_slots(sketch, dice)?;
    let producer = |slot: usize| sketch.producer(&sketch.node(at).input[slot]);
    let (from, to) = if producer(first).is_some() { (first, second) } else { (second, first) };
    let mut moved = sketch.node(producer(from)?).clone();
    let before = std::mem::replace(moved.input.first_mut()?, sketch.node(at).input[to].clone());
    moved.output.iter_mut().for_each(|name| *name = sketch.name());
    sketch.node_mut(at).input[to].clone_from(&moved.output[0]);
    if dice.chance(40) {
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
fn other_operand(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let (at, slot) = data_slot(sketch, dice, |_| true)?;
    let name = sketch.node(at).input[slot].clone();
    let old = sketch.tensor(&name)?.clone();
    let fits = |other: &String| {
        let is_like = |it: &Tensor| {
            it.dtype() == old.dtype() && (old.len() == 1 || it.shape() == old.shape())
        };
        *other != name && sketch.tensor(other).is_some_and(is_like)
    };
    let new = match dice.pick(sketch.data_before(at).into_iter().filter(fits)) {
        Some(other) if dice.chance(70) => other,
        _ => sketch
            .leaf(data::like(dice, &old, old.shape())?, dice.of([Source::Fed, Source::Stored])),
    };
    sketch.site(at)?.wire(slot, &new);
    Some(())
}

pub(super) fn expose(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let name = inner_value(sketch, dice)?;
    sketch.exposed.insert(name).then_some(())
}

/// Adds one node that reads `anchor`, at position `at`, and gives its first output.
pub(super) fn attach(
    sketch: &mut Sketch,
    dice: &mut Dice,
    seeds: &Seeds,
    anchor: &str,
    at: usize,
) -> Option<String> {
    let dtype = sketch.tensor(anchor)?.dtype();
    let takes = |op: &&str| {
        signature::in_force(op, sketch.opset).is_some_and(|it| {
            it.inputs.iter().take(2).any(|input| it.dtypes(input).contains(&dtype))
        })
    };
    let op = (0..12).find_map(|_| seeds.popular_operator(dice).filter(takes))?;
    attach_one(sketch, dice, seeds, op, anchor, at)
}

fn attach_one(
    sketch: &mut Sketch,
    dice: &mut Dice,
    seeds: &Seeds,
    op: &str,
    anchor: &str,
    at: usize,
) -> Option<String> {
    let dtype = sketch.tensor(anchor)?.dtype();
    let scion = seeds::sketch(seeds.of_operator(dice, op, dtype)?, dice)?;
    let last = graft::graft(sketch, dice, scion, anchor, at)?;
    let mut site = sketch.site(last)?;
    if last == at {
        settings::redraw(&mut site, dice, 60);
        if operands::broadcasts(op) && site.is_leaf(1) && dice.chance(60) {
            let shape = operands::broadcasting(dice, &site.shape(0)?);
            site.resize(dice, 1, &shape);
        }
    }
    site.node().output.iter().find(|name| !name.is_empty()).cloned()
}

fn second_reader(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let name =
        if dice.chance(80) { inner_value(sketch, dice)? } else { data_leaf(sketch, dice)?.0 };
    attach(sketch, dice, seeds, &name, sketch.len()).map(drop)
}

/// Adds a node after the last one, or after any other.
pub(super) fn grow(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let mut values = sketch.data_before(sketch.len());
    let anchor = if dice.chance(85) { values.pop()? } else { dice.pick(values)? };
    attach(sketch, dice, seeds, &anchor, sketch.len()).map(drop)
}

/// Adds a node that reads `anchor`, and that moves, drops or adds axes.
pub(super) fn attach_mover(
    sketch: &mut Sketch,
    dice: &mut Dice,
    seeds: &Seeds,
    anchor: &str,
) -> Option<()> {
    // Two of a kind are what optimisers merge most.
    let last = sketch.nodes().next_back().map(|node| node.op_type.as_str());
    let same =
        MOVERS.iter().map(|it| it.1).find(|op| Some(*op) == last).filter(|_| dice.chance(18));
    let (op, at) = (same.unwrap_or_else(|| *dice.weighted(MOVERS)), sketch.len());
    attach_one(sketch, dice, seeds, op, anchor, at)?;
    let mut site = sketch.site(sketch.len() - 1)?;
    settings::redraw_misfits(&mut site, dice, true);
    site.set_int("keepdims", dice.of([0, 0, 1]));
    Some(())
}

pub(super) fn grow_layout(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let anchor = sketch.data_before(sketch.len()).pop()?;
    attach_mover(sketch, dice, seeds, &anchor)
}

/// Adds a whole pattern after the last node.
pub(super) fn splice(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let anchor = sketch.data_before(sketch.len()).pop()?;
    let scion = seeds::sketch(seeds.pattern(dice, sketch.tensor(&anchor)?.dtype())?, dice)?;
    graft::graft(sketch, dice, scion, &anchor, sketch.len()).map(drop)
}

/// Puts a node between an operand and its reader.
fn insert(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let (at, slot) = data_slot(sketch, dice, |_| true)?;
    let (name, count) = (sketch.node(at).input[slot].clone(), sketch.len());
    let output = match dice.below(8) {
        0 => sketch.add(at, "Identity", &[&name])?.output(),
        _ => attach(sketch, dice, seeds, &name, at)?,
    };
    let reader = at + sketch.len() - count;
    if dice.chance(50) {
        sketch.rewire(reader, &name, &output);
    }
    sketch.site(reader)?.wire(slot, &output);
    Some(())
}

/// Copies a run of nodes, and mostly changes a parameter in it, for an optimiser to take as equal.
fn twin(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let first = data_node(sketch, dice, |_| true)?;
    let (mut names, end) = (BTreeMap::new(), sketch.len());
    for at in first..=dice.pick(first..end.min(first + 4))? {
        let mut copy =
            Some(sketch.node(at).clone()).filter(|it| it.subgraphs().next().is_none())?;
        for name in &mut copy.input {
            *name = names.get(name).unwrap_or(name).clone();
        }
        for name in copy.output.iter_mut().filter(|name| !name.is_empty()) {
            let new = sketch.name();
            names.insert(std::mem::replace(name, new.clone()), new);
        }
        sketch.insert(sketch.len(), copy);
    }
    settings::redraw(&mut sketch.site(end)?, dice, 40);
    Some(())
}

/// Leaves out or adds an optional input or output.
fn optional(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let is_optional = |it: &signature::Parameter| it.arity == Arity::Optional;
    let has_one = |node: &NodeProto| {
        let signature = signature::in_force(&node.operator(), sketch.opset);
        signature.is_some_and(|it| it.inputs.iter().chain(&it.outputs).any(is_optional))
    };
    let at = data_node(sketch, dice, has_one)?;
    let mut site = sketch.site(at)?;
    let (inputs, outputs) = (&site.signature.inputs, &site.signature.outputs);
    let choices = inputs.iter().chain(outputs).enumerate().filter(|it| is_optional(it.1));
    let (position, parameter) = dice.pick(choices)?;
    if let Some(position) = position.checked_sub(inputs.len()) {
        let fresh = site.sketch.name();
        let outputs = &mut site.node_mut().output;
        outputs.resize(outputs.len().max(position + 1), String::new());
        // BatchNormalization's further outputs would put it in training mode.
        let is_new = outputs[position].is_empty() && !parameter.name.contains("mean");
        outputs[position] = fresh;
        return (is_new && !parameter.name.contains("var")).then_some(());
    }
    if site.operand(position).is_some() {
        return site.omit(&parameter.name);
    }
    let tensor = (0..4).find_map(|_| {
        let other = seeds::sketch(seeds.of_operator(dice, site.op(), DType::F32)?, dice)?;
        let node = other.nodes().find(|node| node.operator() == site.op())?;
        let name = &signature::in_force(site.op(), other.opset)?.input(position)?.name;
        other.tensor(node.input.get(position).filter(|_| *name == parameter.name)?).cloned()
    })?;
    site.put(position, tensor);
    Some(())
}

/// Puts an operator with the same kind of parameters in a node's place.
fn other_operator(sketch: &mut Sketch, dice: &mut Dice, seeds: &Seeds) -> Option<()> {
    let at = data_node(sketch, dice, |_| true)?;
    let (old, opset) = (sketch.signature(at)?, sketch.opset);
    let is_reduction = |op: &str| op.starts_with("Reduce");
    let is_alike = |new: &&signature::Signature| {
        let fit = |it: &signature::Attribute| !it.required || old.attribute(&it.name).is_some();
        let same_count = new.inputs.len() == old.inputs.len() && !is_reduction(&new.op);
        new.op != old.op
            && !new.is_contrib()
            && new.attributes.iter().all(fit)
            && operands::broadcasts(&new.op) == operands::broadcasts(&old.op)
            && match is_reduction(&old.op) {
                true => is_reduction(&new.op),
                false => operands::broadcasts(&old.op) || same_count,
            }
    };
    let new = (0..60)
        .find_map(|_| signature::in_force(seeds.popular_operator(dice)?, opset).filter(is_alike))?;
    let axes = sketch.site(at)?.ints("axes").filter(|_| is_reduction(&new.op));
    let NodeProto { mut input, output, mut attribute, .. } = sketch.remove(at);
    attribute.retain(|given| new.attribute(&given.name).is_some());
    // An operand that was data must not become a shape or a count.
    let was_setting = sketch.settings();
    input.truncate(if axes.is_some() { 1 } else { usize::MAX });
    sketch.insert(at, NodeProto { attribute, ..NodeProto::new(&*new.op, input.clone(), output) });
    let is_setting = sketch.settings();
    if input.iter().any(|name| is_setting.contains(name) && !was_setting.contains(name)) {
        return None;
    }
    axes.map_or(Some(()), |axes| sketch.site(at)?.set_ints("axes", axes))
}

fn remove(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let at = data_node(sketch, dice, |node| node.output.len() == 1).filter(|_| sketch.len() > 2)?;
    let node = sketch.remove(at);
    sketch.rewire(at, &node.output[0], node.input.first()?);
    Some(())
}

/// Spells a stored shape as exporters do, from the sizes of values that have them.
fn computed_shape(sketch: &mut Sketch, dice: &mut Dice, _: &Seeds) -> Option<()> {
    let mut at = data_node(sketch, dice, |node| matches!(&*node.op_type, "Reshape" | "Expand"))?;
    let shape = Some(sketch.site(at)?).filter(|site| site.is_leaf(1))?.ints("shape")?;
    let (known, mut parts) = (sketch.data_before(at), Vec::new());
    let (mut shapes, start) = (BTreeMap::new(), at);
    for size in shape {
        let axes = known.iter().filter_map(|name| Some((name, sketch.tensor(name)?.shape())));
        let axes =
            axes.flat_map(|(name, it)| (0..it.len()).map(move |axis| (name, axis, it[axis])));
        let source = dice.pick(axes.filter(|it| it.2 as i64 == size)).filter(|_| dice.chance(80));
        let Some((name, axis, _)) = source else {
            parts.push(sketch.leaf(Tensor::vector(DType::I64, [size]), Source::Stored));
            continue;
        };
        let mut add = |op: &str, input: &str, parameters: &[(&str, Tensor)]| {
            let mut site = sketch.add(at, op, &[input])?;
            parameters.iter().try_for_each(|(name, value)| site.set(name, value.clone()))?;
            at += 1;
            Some(site.output())
        };
        if !shapes.contains_key(name) {
            shapes.insert(name, add("Shape", name, &[])?);
        }
        let list = |n: usize| Tensor::vector(DType::I64, [n]);
        parts.push(match dice.below(4) {
            0 => add("Slice", &shapes[name], &[("starts", list(axis)), ("ends", list(axis + 1))])?,
            1 => add("Gather", &shapes[name], &[("indices", list(axis))])?,
            _ => {
                let index = [("indices", Tensor::scalar(DType::I64, axis))];
                let size = add("Gather", &shapes[name], &index)?;
                add("Unsqueeze", &size, &[("axes", list(0))])?
            }
        });
    }
    let parts: Vec<_> = parts.iter().map(String::as_str).collect();
    let mut joined = sketch.add(at, "Concat", &parts).filter(|_| at > start)?;
    joined.set_int("axis", 0);
    let output = joined.output();
    sketch.site(at + 1)?.wire(1, &output);
    Some(())
}
