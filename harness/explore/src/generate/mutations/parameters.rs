//! Steps that change a node's attributes and settings, or the way in which they are given.

use std::collections::BTreeMap;

use opgauge_onnx::proto::{AttributeProto, NodeProto};
use opgauge_onnx::signature::{self, Arity};
use opgauge_onnx::{DType, Tensor};

use super::data_node;
use crate::generate::prng::Prng;
use crate::generate::seeds::{self, Seeds};
use crate::generate::settings;
use crate::generate::sketch::{Sketch, Source};

/// Draws one attribute or setting again, or takes it from another of the operator's cases.
pub fn redraw(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    redraw_from(sketch, prng, seeds, 0)
}

/// The same in one of the nodes from position `first` on.
pub fn redraw_from(
    sketch: &mut Sketch,
    prng: &mut Prng,
    seeds: &Seeds,
    first: usize,
) -> Option<()> {
    let settings = sketch.settings();
    let mut choices = Vec::new();
    for (at, node) in sketch.nodes().enumerate().skip(first) {
        let signature = sketch.signature(at)?;
        let is_free = !sketch.is_foreign(at);
        if is_free && node.subgraphs().next().is_none() && !settings.contains(&node.output[0]) {
            let inputs =
                node.input.iter().zip(&signature.inputs).filter(|it| settings.contains(it.0));
            choices.extend(inputs.map(|(_, input)| (at, &input.name)));
            choices.extend(signature.attributes.iter().map(|attribute| (at, &attribute.name)));
        }
    }
    let (at, name) = prng.pick(choices)?;
    let mut site = sketch.site(at)?;
    if site.is_given(name) && prng.chance(12) && site.omit(name).is_some() {
        return Some(());
    }
    settings::draw(&mut site, prng, name).or_else(|| {
        let given = (0..4).find_map(|_| {
            let other = seeds.of_operator(prng, site.op(), DType::F32)?.build().ok()?.model;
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

/// Leaves out or adds an optional input or output.
pub fn optional(sketch: &mut Sketch, prng: &mut Prng, seeds: &Seeds) -> Option<()> {
    let is_optional = |it: &signature::Parameter| it.arity == Arity::Optional;
    let has_one = |node: &NodeProto| {
        let signature = signature::in_force(&node.operator(), sketch.opset);
        let signature = signature.filter(|it| !it.is_contrib());
        signature.is_some_and(|it| it.inputs.iter().chain(&it.outputs).any(is_optional))
    };
    let at = data_node(sketch, prng, has_one)?;
    let mut site = sketch.site(at)?;
    let (inputs, outputs) = (&site.signature.inputs, &site.signature.outputs);
    let choices = inputs.iter().chain(outputs).enumerate().filter(|it| is_optional(it.1));
    let (position, parameter) = prng.pick(choices)?;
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
        let other = seeds::sketch(seeds.of_operator(prng, site.op(), DType::F32)?, prng)?;
        let node = other.nodes().find(|node| node.operator() == site.op())?;
        let name = &signature::in_force(site.op(), other.opset)?.input(position)?.name;
        other.tensor(node.input.get(position).filter(|_| *name == parameter.name)?).cloned()
    })?;
    site.put(position, tensor);
    Some(())
}

/// Spells a stored shape as exporters do, from the sizes of values that have them.
pub fn computed_shape(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let mut at = data_node(sketch, prng, |node| matches!(&*node.op_type, "Reshape" | "Expand"))?;
    let shape = Some(sketch.site(at)?).filter(|site| site.is_leaf(1))?.ints("shape")?;
    let (known, mut parts) = (sketch.data_before(at), Vec::new());
    let (mut shapes, start) = (BTreeMap::new(), at);
    for size in shape {
        let axes = known.iter().filter_map(|name| Some((name, sketch.tensor(name)?.shape())));
        let axes =
            axes.flat_map(|(name, it)| (0..it.len()).map(move |axis| (name, axis, it[axis])));
        let source = prng.pick(axes.filter(|it| it.2 as i64 == size)).filter(|_| prng.chance(80));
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
        parts.push(match prng.below(4) {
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

/// Counts axes from the other end, in about half of the nodes.
pub fn other_signs(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let count = sketch.len();
    let mut flip = |at: usize| {
        let mut site = sketch.site(at).filter(|it| it.sketch.opset >= 11 && prng.chance(60))?;
        let name = ["axes", "axis"].into_iter().find(|name| site.takes(name))?;
        if site.signature.is_contrib() || site.slot(name).is_some_and(|slot| !site.is_leaf(slot)) {
            return None;
        }
        let (old, rank) = (site.ints(name)?, site.shape(0)?.len() as i64);
        let rank = rank + if site.op() == "Unsqueeze" { old.len() as i64 } else { 0 };
        let mut new = old.iter().map(|&axis| if axis < 0 { axis + rank } else { axis - rank });
        match name {
            _ if old.contains(&rank) || site.op() == "OneHot" => None,
            "axis" => site.set_int(name, new.next()?),
            _ => site.set_ints(name, new),
        }
    };
    (0..count).filter_map(&mut flip).last()
}

/// Gives indices and limits as i32, wherever a node takes that too.
pub fn narrow_indices(sketch: &mut Sketch, _: &mut Prng, _: &Seeds) -> Option<()> {
    let mut changed = None;
    for at in 0..sketch.len() {
        let mut site = sketch.site(at)?;
        for slot in 1..site.node().input.len() {
            let allowed = site.signature.dtypes(site.signature.input(slot)?);
            let is_index = allowed.len() == 2 && allowed.contains(&DType::I32);
            let old = site.operand(slot).filter(|it| is_index && it.dtype() == DType::I64);
            let Some(old) = old.filter(|_| site.is_leaf(slot)) else { continue };
            let values = old.values().map(|n| n.to_i128().clamp(i32::MIN.into(), i32::MAX.into()));
            site.put(slot, Tensor::from_values(DType::I32, old.shape().to_vec(), values).ok()?);
            changed = Some(());
        }
    }
    changed
}

/// Writes out every attribute that has a default, or leaves out each that is at its default.
pub fn defaults(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (writes, mut changed) = (prng.chance(50), None);
    for at in 0..sketch.len() {
        let mut site = sketch.site(at)?;
        // A cast may have only the attributes that bear on its type.
        let is_free = !site.sketch.is_foreign(at) && !site.op().starts_with("Cast");
        for attribute in site.signature.attributes.iter().filter(|_| is_free) {
            let Some(default) = &attribute.default else { continue };
            match site.node().find_attribute(&attribute.name).map(AttributeProto::value) {
                None if writes => {
                    site.set_attribute(AttributeProto::new(&attribute.name, default.clone()));
                }
                Some(Ok(given)) if !writes && given == *default => site.omit(&attribute.name)?,
                _ => continue,
            }
            changed = Some(());
        }
    }
    changed
}

/// Gives a node's last optional inputs as empty names, where it had left them out.
pub fn empty_names(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let room = |node: &NodeProto| {
        let signature = signature::in_force(&node.operator(), sketch.opset);
        signature.filter(|it| !it.is_contrib()).map_or(0, |it| it.inputs.len())
    };
    let at = data_node(sketch, prng, |node| node.input.len() < room(node))?;
    let count = room(sketch.node(at));
    let is_optional = sketch.signature(at)?.inputs[count - 1].arity == Arity::Optional;
    is_optional.then(|| sketch.node_mut(at).input.resize(count, String::new()))
}
