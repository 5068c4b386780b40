//! Writes a formula's steps in an opset other than the one that formulas use.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use opgauge_onnx::proto::{AttributeProto, AttributeValue, NodeProto};
use opgauge_onnx::{DType, signature};

use super::{Formula, Term, int};
use crate::call::FromAttribute;
use crate::error::{Result, invalid};
use crate::{Error, shape};

/// All the outputs of a node, from simpler operators.
type Spelling = for<'a> fn(Formula<'a>, &NodeProto, &[Option<&Term<'a>>]) -> Result<Vec<Term<'a>>>;

/// The spelling of an operator that came late to ONNX. The reference itself has kernels for these,
/// whose bounds also admit the ways in which engines fuse them.
pub(super) fn of(op: &str) -> Option<Spelling> {
    match op {
        "Gelu" => Some(gelu),
        "LayerNormalization" | "RMSNormalization" => Some(normalization),
        _ => None,
    }
}

/// Rewrites a step whose operator takes its axes in another way at `opset`.
pub(super) fn adapt(node: &mut NodeProto, inputs: &mut &[Option<&Term>], opset: i64) -> Result<()> {
    let version = signature::in_force(&node.op_type, opset);
    if let (Some(_), [_, Some(axes)]) = (version.and_then(|it| it.attribute("axes")), *inputs) {
        let axes = AttributeValue::Ints(axes.value()?.integers());
        node.attribute.push(AttributeProto::new("axes", axes));
        *inputs = &inputs[..1];
    }
    if node.op_type == "Softmax" && opset < 13 {
        // It then takes in all the axes from its own on, which by default is the second.
        let rank = first(inputs)?.shape()?.len();
        if shape::axis(attribute(node, "axis", -1)?, rank)? + 1 != rank {
            return Err(Error::Unsupported(format!("opset {opset} has no Softmax of one axis")));
        }
        node.attribute = vec![int("axis", rank as i64 - 1)];
    }
    Ok(())
}

fn attribute<T: FromAttribute>(node: &NodeProto, name: &str, default: T) -> Result<T> {
    node.find_attribute(name).map_or(Ok(default), |given| T::from_attribute(given.value()?))
}

fn first<'t, 'a>(inputs: &[Option<&'t Term<'a>>]) -> Result<&'t Term<'a>> {
    inputs.first().copied().flatten().ok_or_else(|| invalid!("input 0 is missing"))
}

fn gelu<'a>(
    _: Formula<'a>,
    node: &NodeProto,
    inputs: &[Option<&Term<'a>>],
) -> Result<Vec<Term<'a>>> {
    let x = first(inputs)?;
    let curve = match attribute(node, "approximate", String::new())?.as_str() {
        "tanh" => ((x + x * x * x * 0.044715) * FRAC_2_PI.sqrt()).unary("Tanh"),
        _ => (x / SQRT_2).unary("Erf"),
    };
    Ok(vec![x * 0.5 * (curve + 1.0)])
}

/// The result, the mean, and the inverse deviation.
fn normalization<'a>(
    f: Formula<'a>,
    node: &NodeProto,
    inputs: &[Option<&Term<'a>>],
) -> Result<Vec<Term<'a>>> {
    let (given, scale) = (first(inputs)?, first(inputs.get(1..).unwrap_or_default())?);
    let (rank, stash) = (given.shape()?.len(), attribute(node, "stash_type", DType::F32)?);
    let x = given.cast(if given.dtype() == DType::F64 { DType::F64 } else { stash });
    let axes = f.list(shape::axis(attribute(node, "axis", -1)?, rank)?..rank);
    let mean = x.binary("ReduceMean", &axes);
    let centred = if node.op_type == "RMSNormalization" { x } else { x - &mean };
    let variance = (&centred * &centred).binary("ReduceMean", &axes);
    let deviation = (variance + attribute(node, "epsilon", f64::from(1e-5f32))?).unary("Sqrt");
    let y = (centred / &deviation).cast(scale.dtype()) * scale;
    let bias = inputs.get(2).copied().flatten().cloned();
    Ok(vec![y.plus(bias), mean.cast(stash), deviation.unary("Reciprocal").cast(stash)])
}
