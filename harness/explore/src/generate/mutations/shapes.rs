//! Steps that change the shapes of inputs and weights.

use std::collections::BTreeMap;

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::NodeProto;

use super::{data_leaf, data_node};
use crate::generate::prng::Prng;
use crate::generate::seeds::Seeds;
use crate::generate::sketch::{Sketch, Source};
use crate::generate::{data, graft, operands};

/// Changes one size wherever it occurs, or only in what is fed.
fn resized(sketch: &mut Sketch, prng: &mut Prng, new: Option<usize>) -> Option<()> {
    let mut leaves = sketch.data_leaves();
    if prng.chance(25) {
        leaves.retain(|name| sketch.value(name).is_some_and(|it| it.source == Source::Fed));
    }
    let sizes = leaves.iter().filter_map(|name| sketch.tensor(name)).flat_map(Tensor::shape);
    let sizes: Vec<_> = sizes.copied().filter(|&size| size > 1).collect();
    let (old, other) = (prng.pick(sizes.iter().copied())?, prng.pick(sizes)?);
    let new = new
        .unwrap_or_else(|| if other != old && prng.chance(45) { other } else { data::size(prng) });
    graft::resize(sketch, prng, &leaves, &BTreeMap::from([(old, new)])).filter(|()| old != new)
}

pub fn size(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    resized(sketch, prng, None)
}

/// Sets one axis of one leaf, mostly of the main input.
fn set_axis(sketch: &mut Sketch, prng: &mut Prng, size: impl Fn(usize) -> usize) -> Option<()> {
    let name =
        if prng.chance(60) { graft::main_input(sketch)? } else { data_leaf(sketch, prng)?.0 };
    let old = sketch.tensor(&name)?;
    let mut shape = old.shape().to_vec();
    let axis = prng.pick((0..shape.len()).filter(|&axis| size(shape[axis]) != shape[axis]))?;
    shape[axis] = size(shape[axis]);
    sketch.replace(&name, data::like(prng, old, &shape)?);
    Some(())
}

pub fn unit_axis(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    match prng.below(10) {
        0..3 => resized(sketch, prng, Some(1)),
        3 | 4 => set_axis(sketch, prng, |size| size.max(2)),
        _ => set_axis(sketch, prng, |_| 1),
    }
}

pub fn empty_axis(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    if prng.chance(30) { resized(sketch, prng, Some(0)) } else { set_axis(sketch, prng, |_| 0) }
}

pub fn shape(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let old = sketch.tensor(&graft::main_input(sketch)?)?.shape().len();
    let rank = if prng.chance(60) { old } else { data::rank(prng) };
    let shape = data::shape(prng, rank);
    graft::reshape(sketch, prng, &shape)
}

pub fn rank(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (name, old) = data_leaf(sketch, prng)?;
    let mut shape = old.shape().to_vec();
    let highest = sketch.tensor(&graft::main_input(sketch)?)?.shape().len();
    match prng.below(9) {
        // A pass that asks only for one element, or for the last sizes, loses the axes that these add.
        4 if shape.len() <= highest => (shape.len()..=highest).for_each(|_| shape.insert(0, 1)),
        5 if shape.len() > 1 => drop(shape.drain(..shape.len() - prng.of([1, 2]))),
        6 => shape.clear(),
        0 if !shape.is_empty() => drop(shape.remove(0)),
        1 if !shape.is_empty() => drop(shape.pop()),
        2 => shape.insert(0, prng.of([2, 3])),
        3 => shape.push(1),
        _ => (0..prng.of([1, 1, 2, 3, 4])).for_each(|_| shape.insert(0, 1)),
    }
    sketch.replace(&name, data::like(prng, &old, &shape)?);
    Some(())
}

/// Gives an operand another of the shapes that broadcast.
pub fn broadcast(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let has_leaf = |node: &NodeProto| node.input.iter().any(|name| sketch.is_leaf(name));
    let is_wanted = |node: &NodeProto| {
        let op = node.op_type.as_str();
        (operands::broadcasts(op) || matches!(op, "Gemm" | "MatMul")) && has_leaf(node)
    };
    let at = data_node(sketch, prng, is_wanted)?;
    let mut site = sketch.site(at)?;
    let slots = 0..site.node().input.len();
    let slot = prng.pick(slots.clone().filter(|&slot| site.is_leaf(slot)))?;
    let other = site.shape(prng.pick(slots.filter(|&other| other != slot))?)?;
    let shape = match site.op() {
        "Gemm" if slot < 2 => return None,
        "Gemm" => operands::broadcasting(prng, site.sketch.tensor(&site.output())?.shape()),
        "MatMul" => {
            let own = site.shape(slot).filter(|own| own.len() > 1)?;
            let batch = operands::broadcasting(prng, &other[..other.len().saturating_sub(2)]);
            [&batch, &own[own.len() - 2..]].concat()
        }
        _ => operands::broadcasting(prng, &other),
    };
    site.resize(prng, slot, &shape);
    Some(())
}

/// Leaves one operand as it is and cuts an axis of all else to 1, so that the operand widens its node.
pub fn widening(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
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
    let (kept, size) = prng.pick(sizes.filter(|(_, size)| *size > 1))?;
    let others: Vec<_> = sketch.data_leaves().into_iter().filter(|name| *name != kept).collect();
    graft::resize(sketch, prng, &others, &BTreeMap::from([(size, 1)]))
}
