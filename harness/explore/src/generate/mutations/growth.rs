//! Steps that add nodes, or put other operators in their place.

use std::collections::BTreeMap;

use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::signature;

use super::{data_leaf, data_node, data_slot, inner_value, parameters};
use crate::generate::prng::Prng;
use crate::generate::seeds::{self, Seeds};
use crate::generate::sketch::{Sketch, Source};
use crate::generate::{data, graft, operands, settings};

/// Optimisers merge these and move them past one another, renumbering their axes as they go.
const MOVERS: &[(usize, &str)] = &[
    (28, "Transpose"),
    (16, "Reshape"),
    (5, "ReduceSum"),
    (5, "ReduceMean"),
    (5, "ReduceMax"),
    (3, "ReduceMin"),
    (1, "ReduceProd"),
    (1, "ReduceL1"),
    (1, "ReduceL2"),
    (6, "Unsqueeze"),
    (6, "Squeeze"),
    (6, "Slice"),
    (5, "Gather"),
    (3, "Concat"),
    (3, "Expand"),
    (2, "Split"),
    (2, "Pad"),
    (2, "Tile"),
    (2, "Softmax"),
    (2, "MatMul"),
    (1, "Flatten"),
    (1, "ArgMax"),
    (1, "Add"),
    (1, "Mul"),
];

/// Optimisers push these through the nodes after them, until they meet one that undoes them.
const BRACKETS: &[(usize, (&str, &str))] = &[
    (12, ("Transpose", "Transpose")),
    (3, ("Reshape", "Reshape")),
    (3, ("Cast", "Cast")),
    (1, ("Unsqueeze", "Squeeze")),
    (1, ("Pad", "Slice")),
];

/// Adds one node that reads `anchor`, at position `at`, and gives its first output.
pub fn attach(
    sketch: &mut Sketch,
    prng: &mut Prng,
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
    let op = (0..12).find_map(|_| seeds.popular_operator(prng).filter(takes))?;
    attach_one(sketch, prng, seeds, op, anchor, at)
}

fn attach_one(
    sketch: &mut Sketch,
    prng: &mut Prng,
    seeds: &Seeds,
    op: &str,
    anchor: &str,
    at: usize,
) -> Option<String> {
    let dtype = sketch.tensor(anchor)?.dtype();
    let scion = seeds::sketch(seeds.of_operator(prng, op, dtype)?, prng)?;
    let last = graft::graft(sketch, prng, scion, anchor, at)?;
    let mut site = sketch.site(last)?;
    if last == at {
        settings::redraw(&mut site, prng, 60);
        if operands::broadcasts(op) && site.is_leaf(1) && prng.chance(60) {
            let shape = operands::broadcasting(prng, &site.shape(0)?);
            site.resize(prng, 1, &shape);
        }
    }
    site.node().output.iter().find(|name| !name.is_empty()).cloned()
}

pub fn second_reader(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let name =
        if prng.chance(80) { inner_value(sketch, prng)? } else { data_leaf(sketch, prng)?.0 };
    attach(sketch, prng, seeds, &name, sketch.len()).map(drop)
}

/// Adds a node after the last one, or after any other.
pub fn grow(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let mut values = sketch.data_before(sketch.len());
    let anchor = if prng.chance(85) { values.pop()? } else { prng.pick(values)? };
    attach(sketch, prng, seeds, &anchor, sketch.len()).map(drop)
}

/// Adds a node that reads `anchor`, and that moves, drops or adds axes.
pub fn attach_mover(
    sketch: &mut Sketch,
    prng: &mut Prng,
    seeds: &Seeds,
    anchor: &str,
) -> Option<()> {
    // Two of a kind are what optimisers merge most.
    let last = sketch.nodes().next_back().map(|node| node.op_type.as_str());
    let same =
        MOVERS.iter().map(|it| it.1).find(|op| Some(*op) == last).filter(|_| prng.chance(18));
    let (op, at) = (same.unwrap_or_else(|| *prng.weighted(MOVERS)), sketch.len());
    attach_one(sketch, prng, seeds, op, anchor, at)?;
    let mut site = sketch.site(sketch.len() - 1)?;
    settings::redraw_misfits(&mut site, prng, true);
    site.set_int("keepdims", prng.of([0, 0, 1]));
    Some(())
}

pub fn grow_layout(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let anchor = sketch.data_before(sketch.len()).pop()?;
    attach_mover(sketch, prng, seeds, &anchor)
}

/// Adds a whole pattern after the last node.
pub fn splice(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let anchor = sketch.data_before(sketch.len()).pop()?;
    let scion = seeds::sketch(seeds.pattern(prng, sketch.tensor(&anchor)?.dtype())?, prng)?;
    graft::graft(sketch, prng, scion, &anchor, sketch.len()).map(drop)
}

/// Puts a node between an operand and its reader.
pub fn insert(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let (at, slot) = data_slot(sketch, prng, |_| true)?;
    let (name, count) = (sketch.node(at).input[slot].clone(), sketch.len());
    // A pass that removes an idle node may run between the steps of another.
    let output = match prng.below(8) {
        0 => sketch.add(at, "Identity", &[&name])?.output(),
        2 => sketch.add(at, "Dropout", &[&name])?.output(),
        1 => {
            let dtype = sketch.tensor(&name)?.dtype();
            let mut site = sketch.add(at, "Cast", &[&name])?;
            site.set_int("to", dtype.code().into()).map(|()| site.output())?
        }
        _ => attach(sketch, prng, seeds, &name, at)?,
    };
    let reader = at + sketch.len() - count;
    if prng.chance(50) {
        sketch.rewire(reader, &name, &output);
    }
    sketch.site(reader)?.wire(slot, &output);
    Some(())
}

/// Copies a run of nodes, and mostly changes a parameter in it, for an optimiser to take as equal.
/// Or the copy reads other data through the same weights, which a pass may then fold into twice.
pub fn twin(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let first = data_node(sketch, prng, |_| true)?;
    let (mut names, end) = (BTreeMap::new(), sketch.len());
    let has_own_data = prng.chance(35);
    if has_own_data {
        let name = sketch.node(first).input.first()?.clone();
        let old = sketch.tensor(&name)?;
        names.insert(name, sketch.leaf(data::like(prng, old, old.shape())?, Source::Fed));
    }
    for at in first..=prng.pick(first..end.min(first + 4))? {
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
    if !has_own_data && prng.chance(80) {
        parameters::redraw_from(sketch, prng, seeds, end);
    }
    Some(())
}

/// Puts an operator with the same kind of parameters in a node's place.
pub fn other_operator(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let at = data_node(sketch, prng, NodeProto::in_default_domain)?;
    let (old, opset) = (sketch.signature(at)?, sketch.opset);
    let is_reduction = |op: &str| op.starts_with("Reduce");
    let is_alike = |new: &&signature::Signature| {
        let fit = |it: &signature::Attribute| !it.required || old.attribute(&it.name).is_some();
        let same_count = new.inputs.len() == old.inputs.len() && !is_reduction(&new.op);
        new.op != old.op
            && !new.is_contrib()
            && new.domain.is_empty()
            && new.attributes.iter().all(fit)
            && operands::broadcasts(&new.op) == operands::broadcasts(&old.op)
            && match is_reduction(&old.op) {
                true => is_reduction(&new.op),
                false => operands::broadcasts(&old.op) || same_count,
            }
    };
    let new = (0..60)
        .find_map(|_| signature::in_force(seeds.popular_operator(prng)?, opset).filter(is_alike))?;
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

/// Gives an inner value a second reader inside a subgraph, where a pass may not look for one.
pub fn captured(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let name =
        if prng.chance(75) { inner_value(sketch, prng)? } else { prng.pick(sketch.leaves())? };
    sketch.nested = Some(sketch.add(sketch.len(), "Identity", &[&name])?.output());
    Some(())
}

/// Adds a node that reads `anchor`, any operator after that, and a node that undoes the first.
pub fn bracket(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds, anchor: &str) -> Option<()> {
    let ((open, close), first) = (*prng.weighted(BRACKETS), sketch.len());
    let mut site = sketch.add(first, open, &[anchor])?;
    settings::redraw(&mut site, prng, 100);
    let (order, axes, mut inner) = (site.ints("perm"), site.ints("axes"), site.output());
    for _ in 0..prng.of([1, 1, 1, 2]) {
        sketch.settle(prng)?;
        inner = attach(sketch, prng, seeds, &inner, sketch.len())?;
    }
    sketch.settle(prng)?;
    let before = sketch.tensor(anchor)?.clone();
    let mut site = sketch.add(sketch.len(), close, &[&inner])?;
    settings::redraw(&mut site, prng, 100);
    let rank = site.shape(0)?.len();
    match (close, order.filter(|order| order.len() == rank && prng.chance(75)), axes) {
        ("Transpose", Some(order), _) => {
            let mut back: Vec<_> = (0..rank as i64).collect();
            back.sort_by_key(|&axis| order[axis as usize]);
            site.set_ints("perm", back)
        }
        ("Squeeze", _, Some(axes)) => site.set_ints("axes", axes),
        ("Cast", ..) => site.set_int("to", before.dtype().code().into()),
        _ => Some(()),
    }
}
