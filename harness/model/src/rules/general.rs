//! Rules for any operator: folding, fused formulas, defaults, and nodes around the node itself.

use opgauge_onnx::DType::{self, F32, I32};
use opgauge_onnx::proto::AttributeValue::{Int, Ints};
use opgauge_onnx::proto::{AttributeValue, NodeProto};
use opgauge_reference::{Decomposition, Detail, Request, decompose};

use super::site::is_foldable;
use super::{Rule, Site, Term, rule};
use crate::Dependence;

pub(crate) const FOLDING: Rule = rule(&[], "its value, as a constant", fold);

pub(super) const EXACT: &[Rule] = &[
    FOLDING,
    rule(&[], "the same, with its defaults written out", spell_defaults),
    rule(&[], "the same, with its defaults left out", omit_defaults),
];

/// For every operator that the reference has a formula for.
pub(super) const FUSED: &[Rule] = &[
    rule(&["*"], "its formula, in ONNX's own operators", |site| formula(site, Detail::Coarse)),
    rule(&["*"], "its formula, with normalisations and Gelu spelt out", |site| {
        formula(site, Detail::Fine)
    }),
];

pub(super) const AROUND: &[Rule] = &[
    rule(&[], "the same in i32, between Casts", |site| in_type(site, I32)),
    rule(&[], "the same in f32, between Casts", |site| in_type(site, F32)),
];

/// For an output that a backend gives in another shape.
pub(crate) const RESHAPING: Rule = rule(&[], "the same, and a Reshape to its own shape", |site| {
    let rank = site.step.outputs().ok()?.first()?.shape().len();
    followed_by(site, |y| y.reshape(vec![0; rank]))
});

/// For nodes that a backend gets wrong only when it fuses them.
pub(crate) const PARTING: &[Rule] = &[
    rule(&[], "the same, and two Negs that keep it from being fused", |site| {
        followed_by(site, |y| y.apply("Neg", &[]).apply("Neg", &[]))
    }),
    rule(&[], "the same, and a Max that keeps it from being fused", |site| {
        followed_by(site, |y| y.apply("Max", &[y]))
    }),
];

fn fold(site: &Site) -> Option<()> {
    let step = Some(site.step).filter(|step| step.dependence == Dependence::Constant)?;
    let computed =
        step.compute().ok().filter(|it| !it.is_in_doubt && is_foldable(step, &it.outputs))?;
    step.output_names().zip(&computed.outputs).for_each(|(name, value)| site.store(name, value));
    Some(())
}

fn formula(site: &Site, detail: Detail) -> Option<()> {
    let operand = |name: &str| {
        let operand = site.step.operands.iter().find(|operand| operand.name == name)?;
        Some((
            operand.tensor.clone(),
            operand.dependence == Dependence::Constant && !operand.guessed,
        ))
    };
    let request = Request { opset: site.opset, detail, stem: &site.stem };
    let Decomposition { nodes, constants } = decompose(site.step.node, operand, request).ok()?;
    site.extend(nodes, constants);
    Some(())
}

fn followed_by(site: &Site, then: impl FnOnce(Term) -> Term) -> Option<()> {
    let result = site.fresh(site.step.outputs().ok()?.first()?.dtype());
    let mut node = site.step.node.clone();
    *node.output.first_mut()? = result.name();
    site.extend(vec![node], Vec::new());
    then(result).give(0)
}

/// Whether `wide` has every value of `narrow`.
pub(crate) fn holds(wide: DType, narrow: DType) -> bool {
    match (wide.float_format(), narrow.float_format(), wide.integer_range(), narrow.integer_range())
    {
        (Some(wide), Some(narrow), ..) => {
            wide.precision() >= narrow.precision() && wide.max() >= narrow.max()
        }
        (Some(wide), _, _, Some(_)) => narrow.bits() <= wide.precision(),
        (_, _, Some(wide), Some(narrow)) => {
            wide.contains(narrow.start()) && wide.contains(narrow.end())
        }
        _ => false,
    }
}

/// Whether `dtype` can stand in for an operand's type: it has all its values, or the operand holds only
/// sizes, or the backend keeps no more of it.
pub(super) fn can_carry(site: &Site, position: usize, dtype: DType) -> bool {
    let Some(operand) = site.step.input(position) else { return false };
    let own = operand.tensor.dtype();
    let survives = || operand.tensor.convert(dtype).convert(own) == operand.tensor;
    holds(dtype, own)
        || (site.context.narrows && matches!((own, dtype), (DType::I64, I32) | (DType::F64, F32)))
        || (operand.dependence == Dependence::Constant
            || (operand.dependence == Dependence::Shape && !own.is_float()))
            && survives()
}

fn omit_defaults(site: &Site) -> Option<()> {
    let (given, mut node) = (site.step.node, site.step.node.clone());
    node.attribute.retain(|it| {
        let default = site.signature.attribute(&it.name).and_then(|it| it.default.clone());
        // Toolchains need the size of a window more often than they mind it.
        let implied = || implied(site, &it.name).filter(|_| it.name != "kernel_shape");
        default.or_else(implied).is_none_or(|default| it.value().ok() != Some(default))
    });
    (node != *given).then(|| site.push(node))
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
        // Reals do not round a quotient down.
        || (dtype.is_float() && !own.is_float() && ["Div", "Mod", "Pow", "ReduceMean"].contains(&&*given.op_type))
        || given.subgraphs().next().is_some()
    {
        return None;
    }
    let mut node: NodeProto = given.clone();
    for (position, name) in node.input.iter_mut().enumerate() {
        if let Some(input) = site.input(position)
            && signature.input(position)?.variable == parameter.variable
        {
            if !can_carry(site, position, dtype) {
                site.limit("values that the other type does not hold");
            }
            *name = if holds(dtype, own) { input.cast_exactly(dtype) } else { input.cast(dtype) }
                .name();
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
    // What only moves elements gives values of the first type, so a Cast back to `dtype` can be dropped.
    let moves = ["Concat", "Expand", "Gather", "Reshape", "Slice", "Transpose", "Where"]
        .contains(&&*given.op_type);
    let back = |result: Term<'_>, position| match moves || holds(own, dtype) {
        true => result.cast_exactly(own).give(position),
        false => result.cast(own).give(position),
    };
    results.into_iter().try_for_each(|(position, result)| back(result, position))
}
