//! Rules for any operator: folding, writing out defaults, and casts around a missing type.

use opgauge_onnx::DType::{self, F32, I32};
use opgauge_onnx::proto::AttributeValue::{Int, Ints};
use opgauge_onnx::proto::{AttributeValue, NodeProto};
use opgauge_reference::ErrorModel;

use super::{Rule, Site, rule};
use crate::Dependence;

/// Folding must not swell the model.
const LARGEST_FOLDED: usize = 1 << 26;

pub(super) const FOLDING: &str = "its value, as a constant";

pub(super) const EXACT: &[Rule] = &[
    rule(&[], FOLDING, fold),
    rule(&[], "the same, with its defaults written out", spell_defaults),
];

pub(super) const CASTS: &[Rule] = &[
    rule(&[], "the same in i32, between Casts", |site| in_type(site, I32)),
    rule(&[], "the same in f32, between Casts", |site| in_type(site, F32)),
];

fn fold(site: &Site) -> Option<()> {
    let step = site.step;
    site.rely_on(step.dependence)
        .filter(|()| step.operands.iter().all(|operand| !operand.guessed))?;
    let read = step.operands.iter().filter(|operand| operand.dependence != Dependence::Data);
    let allowed = LARGEST_FOLDED + read.map(|operand| operand.tensor.bytes().len()).sum::<usize>();
    for output in step.evaluate(&ErrorModel::default()).ok()? {
        let value = output.to_tensor();
        if value.bytes().len() > allowed || output.elements().any(|element| element.is_open()) {
            return None;
        }
        site.store(&output.name, &value);
    }
    Some(())
}

fn spell_defaults(site: &Site) -> Option<()> {
    let given = site.step.node;
    let mut node = given.clone();
    for attribute in &site.signature.attributes {
        let value = attribute.default.clone().or_else(|| implied(site, &attribute.name));
        if let (None, Some(value)) = (given.find_attribute(&attribute.name), value) {
            node = node.with(&attribute.name, value);
        }
    }
    if given.op_type == "Trilu" && site.step.input(1).is_none() {
        node.input = vec![given.input.first()?.clone(), site.list([0]).number(0).name()];
    }
    (node != *given).then(|| site.push(node))
}

/// The defaults that the spec gives in words, because they depend on the rank.
fn implied(site: &Site, attribute: &str) -> Option<AttributeValue> {
    let (node, rank) = (site.step.node, site.step.input(0)?.tensor.shape().len());
    let is_window = node.op_type.contains("Conv") || node.op_type.contains("Pool");
    let spatial = rank.checked_sub(2).filter(|_| is_window);
    let automatic = node.find_attribute("auto_pad").is_some_and(|mode| mode.s() != b"NOTSET");
    Some(match (attribute, node.op_type.as_str()) {
        ("strides" | "dilations", _) => Ints(vec![1; spatial?]),
        ("pads", _) if !automatic && node.find_attribute("output_shape").is_none() => {
            Ints(vec![0; 2 * spatial?])
        }
        ("kernel_shape", "Conv" | "ConvTranspose") => {
            let weights = site.fixed_shape(site.step.input(1)?)?;
            Ints(weights.get(2..)?.iter().map(|&size| size as i64).collect())
        }
        ("perm", "Transpose") => Ints((0..rank as i64).rev().collect()),
        ("axes", op) if op.starts_with("Reduce") && rank > 0 => Ints((0..rank as i64).collect()),
        ("end", "Shape") => Int(rank as i64),
        _ => return None,
    })
}

/// Casts the tensors that share the type of the node's data to `dtype`, and the results back.
fn in_type(site: &Site, dtype: DType) -> Option<()> {
    let (signature, given) = (site.signature, site.step.node);
    let data = usize::from(given.op_type == "Where");
    let (parameter, own) = (signature.input(data)?, site.input(data)?.dtype);
    let converts = given.op_type.contains("Cast") || given.op_type.contains("uantize");
    let fits =
        signature.dtypes(parameter).contains(&dtype) && (dtype.is_float() || !own.is_float());
    if own == dtype
        || own == DType::String
        || !fits
        || converts
        || given.subgraphs().next().is_some()
    {
        return None;
    }
    let mut node: NodeProto = given.clone();
    for (position, name) in node.input.iter_mut().enumerate() {
        if let Some(input) = site.input(position)
            && signature.input(position)?.variable == parameter.variable
        {
            *name = input.cast(dtype).name();
        }
    }
    let mut results = Vec::new();
    for (position, name) in node.output.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
        if signature.output(position)?.variable == parameter.variable {
            let result = site.fresh(dtype);
            *name = result.name();
            results.push((position, result));
        }
    }
    site.push(node);
    results.into_iter().try_for_each(|(position, result)| result.cast(own).give(position))
}
