//! Moves nodes from one sketch to another, and from one opset to another.

use std::collections::BTreeMap;

use opgauge_onnx::proto::{AttributeValue, GraphProto};
use opgauge_onnx::{DType, Tensor, signature};

use super::data;
use super::prng::Prng;
use super::sketch::{Sketch, Source};

/// Spells every node as `opset` does. Its meaning may change, and the reference will say how.
pub(super) fn change_opset(sketch: &mut Sketch, opset: i64) -> Option<()> {
    let before = std::mem::replace(&mut sketch.opset, opset);
    for at in (0..sketch.len()).filter(|_| before != opset) {
        let node = sketch.node_mut(at).clone();
        let old = signature::in_force(&node.operator(), before)?;
        let mut site = sketch.site(at).filter(|_| node.subgraphs().next().is_none())?;
        if site.signature.since == old.since {
            continue;
        }
        let kept = site.signature.inputs.len();
        for (slot, name) in node.input.iter().enumerate().rev() {
            if site.signature.input(slot).is_none() && slot >= kept {
                let parameter = old.input(slot)?.name.replace("constant_", "").to_lowercase();
                let tensor = site.sketch.tensor(name).filter(|_| site.is_leaf(slot)).cloned();
                site.wire(slot, "");
                if !name.is_empty() {
                    site.set(&parameter, tensor?)?;
                }
            }
        }
        for given in node.attribute.iter().filter(|it| site.signature.attribute(&it.name).is_none())
        {
            site.node_mut().attribute.retain(|attribute| attribute.name != given.name);
            let name = if given.name == "value" { "constant_value" } else { &given.name };
            let tensor = match given.value().ok()? {
                AttributeValue::Ints(list) => Tensor::vector(DType::I64, list),
                AttributeValue::Int(n) if name == "k" => Tensor::vector(DType::I64, [n]),
                AttributeValue::Int(n) => Tensor::scalar(DType::I64, n),
                AttributeValue::Floats(list) => {
                    Tensor::vector(DType::F32, list.into_iter().map(f64::from))
                }
                AttributeValue::Float(x) => Tensor::scalar(DType::F32, f64::from(x)),
                _ => continue,
            };
            site.set(name, tensor);
        }
        // Opset 11 wants an empty tensor where later ones want no input.
        for name in ["roi", "scales"].into_iter().filter(|_| opset >= 13) {
            if site.slot(name).and_then(|slot| site.operand(slot)).is_some_and(Tensor::is_empty) {
                site.omit(name);
            }
        }
        if !site.is_given("split") {
            site.set_int("num_outputs", node.output.len() as i64);
        }
    }
    Some(())
}

/// The leaf that holds the sketch's main data.
pub(super) fn main_input(sketch: &Sketch) -> Option<String> {
    let leaves = sketch.data_leaves();
    let is_fed = |name: &&String| sketch.value(name).is_some_and(|it| it.source == Source::Fed);
    leaves.iter().find(is_fed).or(leaves.first()).cloned()
}

/// Converts all the data of one type to another.
pub(super) fn retype(sketch: &mut Sketch, from: DType, to: DType) {
    for name in sketch.data_leaves().into_iter().filter(|_| from != to) {
        if let Some(old) = sketch.tensor(&name).filter(|old| old.dtype() == from) {
            sketch.replace(&name, data::retyped(old, to));
        }
    }
}

/// Gives the `leaves` other sizes, and the shapes that name those sizes with them.
pub(super) fn resize(
    sketch: &mut Sketch,
    prng: &mut Prng,
    leaves: &[String],
    sizes: &BTreeMap<usize, usize>,
) -> Option<()> {
    let new = |size: usize| sizes.get(&size).copied().unwrap_or(size);
    for name in leaves {
        let old = sketch.tensor(name)?;
        let shape: Vec<_> = old.shape().iter().map(|&size| new(size)).collect();
        if shape != old.shape() {
            sketch.replace(name, data::like(prng, old, &shape)?);
        }
    }
    for at in 0..sketch.len() {
        let mut site = sketch.site(at)?;
        if site.slot("shape").is_some_and(|slot| site.is_leaf(slot)) {
            let old = site.ints("shape")?;
            let follow = |&n: &i64| usize::try_from(n).map_or(n, |size| new(size) as i64);
            let shape: Vec<_> = old.iter().map(follow).collect();
            if shape != old {
                site.set_ints("shape", shape);
            }
        }
    }
    Some(())
}

/// Gives the main input this shape, and the other leaves the sizes that go with it.
pub(super) fn reshape(sketch: &mut Sketch, prng: &mut Prng, shape: &[usize]) -> Option<()> {
    let main = main_input(sketch)?;
    let old = sketch.tensor(&main)?.shape().to_vec();
    let has_old_shape = |name: &String| sketch.tensor(name).is_some_and(|it| it.shape() == old);
    let is_twin = |name: &String| *name == main || (old.len() > 1 && has_old_shape(name));
    let (twins, others): (Vec<_>, Vec<_>) = sketch.data_leaves().into_iter().partition(is_twin);
    let pairs = old.iter().copied().rev().zip(shape.iter().copied().rev()).rev();
    resize(sketch, prng, &others, &pairs.filter(|pair| pair.0 > 1).collect())?;
    for name in twins {
        sketch.replace(&name, data::like(prng, sketch.tensor(&name)?, shape)?);
    }
    Some(())
}

/// Puts the nodes of `scion` at position `at`, reading `anchor` in place of their main input. Gives
/// the position of the last of them.
pub(super) fn graft(
    sketch: &mut Sketch,
    prng: &mut Prng,
    mut scion: Sketch,
    anchor: &str,
    at: usize,
) -> Option<usize> {
    change_opset(&mut scion, sketch.opset)?;
    let (main, tensor) = (main_input(&scion)?, sketch.tensor(anchor)?.clone());
    // Neither kind of node can be fitted to other operands.
    let is_rigid = |at: usize| scion.is_foreign(at) || scion.node(at).subgraphs().next().is_some();
    if (0..scion.len()).any(is_rigid) {
        return None;
    }
    let dtype = scion.tensor(&main)?.dtype();
    retype(&mut scion, dtype, tensor.dtype());
    reshape(&mut scion, prng, tensor.shape())?;

    let mut names = BTreeMap::from([(main, anchor.to_owned())]);
    let known = sketch.data_before(at);
    for name in scion.leaves() {
        let value = scion.value(&name)?;
        let form = |it: &Tensor| (it.dtype(), it.shape().to_vec());
        let fits = |other: &&String| sketch.tensor(other).map(form) == Some(form(&value.tensor));
        let shared = prng.pick(known.iter().filter(fits)).cloned();
        let shared = shared.filter(|_| value.source == Source::Fed && prng.chance(40));
        let stored = if prng.chance(40) { Source::Stored } else { value.source };
        let new = || shared.unwrap_or_else(|| sketch.leaf(value.tensor.clone(), stored));
        names.entry(name).or_insert_with(new);
    }
    let mut graph = GraphProto { node: scion.nodes().cloned().collect(), ..GraphProto::default() };
    graph.rename_values(&mut |name| {
        names.entry(name.clone()).or_insert_with(|| sketch.name()).clone()
    });
    sketch.exposed.extend(scion.exposed.iter().filter_map(|name| names.get(name).cloned()));
    let last = (at + graph.node.len()).checked_sub(1)?;
    (at..).zip(graph.node).for_each(|(at, node)| sketch.insert(at, node));
    Some(last)
}
