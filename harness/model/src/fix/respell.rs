//! Writes a node as the version of its operator that another opset has.
//!
//! Most versions only add an attribute, or turn one into an input. The signatures say which, and the
//! few changes of meaning are listed here.

use opgauge_onnx::proto::AttributeValue::{self, Float, Floats, Int, Ints};
use opgauge_onnx::proto::{AttributeKind, NodeProto};
use opgauge_onnx::signature::{self, Signature};
use opgauge_onnx::{DType, Tensor};

use crate::rules::Site;

/// The opset in which each value of an attribute first has a meaning.
const NEW_VALUES: [(&str, &str, i64); 5] = [
    ("coordinate_transformation_mode", "half_pixel_symmetric", 19),
    ("mode", "wrap", 19),
    ("reduction", "max", 18),
    ("reduction", "min", 18),
    ("coordinate_transformation_mode", "tf_half_pixel_for_nn", i64::MAX),
];

/// Writes the site's node in the site's opset. `None` if the version there cannot say the same.
pub(super) fn respell(site: &Site) -> Option<()> {
    let mut node = site.step.node.clone();
    node.op_type = match node.op_type.as_str() {
        "Scatter" if site.opset >= 11 => "ScatterElements".into(),
        "Upsample" if site.opset >= 10 => "Resize".into(),
        _ => node.op_type,
    };
    let new = signature::in_force(&node.op_type, site.opset).filter(|new| !new.deprecated)?;
    let is_unknown = |&(name, value, since): &(&str, &str, i64)| {
        site.opset < since
            && site.text(name).as_deref() == Some(value)
            && !(since == i64::MAX && new.since == 11)
    };
    let outputs = site.step.outputs().unwrap_or_default();
    let is_typed = |(at, it): (usize, &Tensor)| {
        new.output(at).is_some_and(|formal| new.takes(formal, None, it.dtype()))
    };
    if NEW_VALUES.iter().any(is_unknown)
        || !(site.step.has_containers() || outputs.iter().enumerate().all(is_typed))
    {
        return None;
    }
    keep_meaning(site, new, &mut node)?;
    inputs_to_attributes(site, new, &mut node)?;
    attributes_to_inputs(site, new, &mut node)?;
    for old in site
        .signature
        .attributes
        .iter()
        .filter(|old| node.find_attribute(&old.name).is_none())
        .collect::<Vec<_>>()
    {
        let differs = |default: &AttributeValue| {
            new.attribute(&old.name).is_some_and(|new| new.default.as_ref() != Some(default))
        };
        if let Some(default) = old.default.clone().filter(differs) {
            node = node.with(&old.name, default);
        }
    }
    if site.opset < 11 {
        // Axes could not yet count from the end.
        let rank = site.rank(0).unwrap_or(0)
            + if node.op_type == "Unsqueeze" { site.integers("axes")?.len() as i64 } else { 0 };
        let axes = node.attribute.iter_mut().filter(|it| matches!(&*it.name, "axis" | "axes"));
        axes.flat_map(|it| it.i.iter_mut().chain(&mut it.ints))
            .filter(|axis| **axis < 0)
            .for_each(|axis| *axis += rank);
    }
    while node.input.last().is_some_and(String::is_empty) {
        node.input.pop();
    }
    site.extend(vec![node], Vec::new());
    Some(())
}

fn remove(node: &mut NodeProto, name: &str) {
    node.attribute.retain(|attribute| attribute.name != name);
}

fn set(node: &mut NodeProto, name: &str, value: AttributeValue) {
    *node = std::mem::take(node).with(name, value);
}

fn text(value: &str) -> AttributeValue {
    AttributeValue::String(value.into())
}

/// Deals with what the signatures do not show.
fn keep_meaning(site: &Site, new: &Signature, node: &mut NodeProto) -> Option<()> {
    let crosses = |since: i64| (site.signature.since < since) != (new.since < since);
    let is_lowered = new.since < site.signature.since;
    match node.op_type.as_str() {
        // Before opset 13 these take in all the axes from their own on, so only the last means the same.
        "Hardmax" | "LogSoftmax" | "Softmax" if crosses(13) => {
            let last = site.rank(0)? - 1;
            (site.integer("axis")?.checked_rem_euclid(last + 1)? == last)
                .then(|| set(node, "axis", Int(last)))?;
        }
        "DequantizeLinear" | "QuantizeLinear" if new.since < 13 => {
            site.rank(1).filter(|&rank| rank == 0).map(|_| remove(node, "axis"))?;
        }
        "DFT" if crosses(20) && site.step.input(2).is_none() => {
            set(node, "axis", Int(site.integer("axis").unwrap_or(-2)))
        }
        "Dropout" if crosses(12) && is_lowered => {
            let is_inference =
                site.step.input(2).is_none() || site.fixed(2)?.values().all(|it| it.to_i128() == 0);
            // Before opset 12, engines differ on what the mask holds.
            (is_inference && node.output.iter().skip(1).all(String::is_empty))
                .then(|| node.input.truncate(1))?;
            remove(node, "seed");
        }
        "Gemm" if new.since < 11 && site.input(2).is_none() => {
            node.input =
                vec![node.input[0].clone(), node.input[1].clone(), site.input(0)?.number(0).name()];
        }
        "GridSample" if crosses(20) => {
            let mode = site.text("mode")?.replace("bi", "");
            let prefix = if is_lowered && mode != "nearest" { "bi" } else { "" };
            (site.rank(0)? == 4).then(|| set(node, "mode", text(&format!("{prefix}{mode}"))))?;
        }
        "GroupNormalization" | "Scan" => return None,
        "MeanVarianceNormalization" if crosses(29) => return None,
        "Pad" if new.since < 18 && site.step.input(3).is_some() => {
            let (pads, axes) = (site.integers("pads")?, site.integers("axes")?);
            let [before, after] =
                [0, axes.len()].map(|first| spread(site, &axes, pads.get(first..)?, 0));
            node.input[1] = site.list([before?, after?].concat()).name();
            node.input.truncate(3);
        }
        // The two readings of a zero differ only for an empty tensor.
        "Reshape" if crosses(14) && is_lowered && site.integer("allowzero") == Some(1) => {
            site.step
                .input(1)?
                .tensor
                .values()
                .all(|size| size.to_i128() != 0)
                .then(|| remove(node, "allowzero"))?;
        }
        "Resize" => resize(site, new, node)?,
        "RoiAlign" if crosses(16) => {
            match (is_lowered, site.text("coordinate_transformation_mode")) {
                (false, _) => {
                    set(node, "coordinate_transformation_mode", text("output_half_pixel"))
                }
                (true, mode) => (mode? == "output_half_pixel")
                    .then(|| remove(node, "coordinate_transformation_mode"))?,
            }
        }
        "Split"
            if crosses(18)
                && site.step.input(1).is_none()
                && node.find_attribute("split").is_none() =>
        {
            let parts = site.step.outputs().ok()?;
            match is_lowered {
                true => parts
                    .iter()
                    .all(|it| it.shape() == parts[0].shape())
                    .then(|| remove(node, "num_outputs"))?,
                false => set(node, "num_outputs", Int(node.output.len() as i64)),
            }
        }
        op if op.starts_with("Reduce") && new.attribute("axes").is_some() => {
            let is_empty = site.integers("axes")?.is_empty();
            (!is_empty || site.integer("noop_with_empty_axes") != Some(1))
                .then(|| remove(node, "noop_with_empty_axes"))?;
            node.input.truncate(if is_empty { 1 } else { 2 });
        }
        _ => {}
    }
    Some(())
}

/// A value for every axis: those of `values` on `axes`, and `neutral` elsewhere.
fn spread<T: Copy>(site: &Site, axes: &[i64], values: &[T], neutral: T) -> Option<Vec<T>> {
    let mut all = vec![neutral; site.rank(0)? as usize];
    for (axis, &value) in axes.iter().zip(values) {
        all[axis.checked_rem_euclid(site.rank(0)?)? as usize] = value;
    }
    Some(all)
}

fn resize(site: &Site, new: &Signature, node: &mut NodeProto) -> Option<()> {
    const OLD: [(&str, &str); 2] =
        [("coordinate_transformation_mode", "asymmetric"), ("nearest_mode", "floor")];
    if site.signature.since < 11 {
        let scales = match site.attribute("scales") {
            Some(Floats(scales)) => {
                site.constant(&Tensor::vector(DType::F32, scales.into_iter().map(f64::from)))
            }
            _ => site.input(1)?,
        };
        remove(node, "scales");
        node.input = vec![node.input[0].clone(), scales.name()];
        if new.since < 11 {
            return Some(());
        }
        node.input.insert(1, String::new());
        OLD.into_iter().for_each(|(name, value)| set(node, name, text(value)));
    } else if new.since < 11 {
        return None;
    }
    node.input.resize(4, String::new());
    if let Some(axes) = site.integers("axes").filter(|axes| new.since < 18 && !axes.is_empty()) {
        let (scales, is_plain) =
            (site.fixed(2)?.to_f64s(), site.step.input(1).is_none_or(|roi| roi.tensor.is_empty()));
        let scales =
            spread(site, &axes, &scales, 1.0).filter(|_| is_plain && !scales.is_empty())?;
        node.input[2] = site.constant(&Tensor::vector(DType::F32, scales)).name();
        remove(node, "axes");
    }
    // At opset 11 the region and the scales are always given, if only as empty tensors.
    let is_sized =
        !node.input[3].is_empty() && site.step.input(3).is_some_and(|it| !it.tensor.is_empty());
    if new.since >= 13 && is_sized {
        node.input[2].clear();
    }
    for name in node.input[1..3].iter_mut().filter(|name| name.is_empty() && new.since < 13) {
        *name = site.constant(&Tensor::vector(DType::F32, [0.0; 0])).name();
    }
    Some(())
}

/// The same setting may have two names, as an attribute and as an input.
fn is_same_setting(attribute: &str, input: &str) -> bool {
    attribute.eq_ignore_ascii_case(input) || (attribute, input) == ("value", "constant_value")
}

fn inputs_to_attributes(site: &Site, new: &Signature, node: &mut NodeProto) -> Option<()> {
    for position in
        (0..node.input.len()).rev().take_while(|&position| new.input(position).is_none())
    {
        if node.input.pop()?.is_empty() {
            continue;
        }
        let (name, value) = (&site.signature.input(position)?.name, site.fixed(position)?);
        let Some(attribute) = new.attributes.iter().find(|it| is_same_setting(&it.name, name))
        else {
            // Steps of one are what a version with no steps takes.
            value.values().all(|step| name == "steps" && step.to_i128() == 1).then_some(())?;
            continue;
        };
        let (mut wholes, mut reals) = (
            value.values().map(|it| it.to_i128() as i64),
            value.values().map(|it| it.to_f64() as f32),
        );
        let value = match attribute.kind {
            AttributeKind::Int => Int(wholes.next()?),
            AttributeKind::Ints => Ints(Some(wholes.collect()).filter(|_| !value.is_empty())?),
            AttributeKind::Float => Float(reals.next()?),
            AttributeKind::Floats => Floats(reals.collect()),
            _ => return None,
        };
        set(node, &attribute.name, value);
    }
    Some(())
}

fn attributes_to_inputs(site: &Site, new: &Signature, node: &mut NodeProto) -> Option<()> {
    let lost: Vec<_> =
        node.attribute.extract_if(.., |it| new.attribute(&it.name).is_none()).collect();
    for attribute in lost {
        let value = attribute.value().ok()?;
        let Some(position) =
            new.inputs.iter().position(|it| is_same_setting(&attribute.name, &it.name))
        else {
            let default =
                site.signature.attribute(&attribute.name).and_then(|it| it.default.as_ref());
            let is_neutral =
                attribute.name == "dilations" && attribute.ints.iter().all(|&n| n == 1);
            (is_neutral || default == Some(&value)).then_some(())?;
            continue;
        };
        let real = if node.op_type == "Dropout" { DType::F32 } else { site.input(0)?.dtype };
        let tensor = match value {
            Int(n) if node.op_type == "TopK" => Tensor::vector(DType::I64, [n]),
            Int(n) => Tensor::scalar(DType::I64, n),
            Ints(all) => Tensor::vector(DType::I64, all),
            Float(x) => Tensor::scalar(real, f64::from(x)),
            Floats(all) => Tensor::vector(DType::F32, all.into_iter().map(f64::from)),
            _ => return None,
        };
        node.input.resize(node.input.len().max(position + 1), String::new());
        node.input[position] = site.constant(&tensor).name();
    }
    Some(())
}
