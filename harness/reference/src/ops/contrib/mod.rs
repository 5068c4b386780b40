//! ONNX Runtime's contrib operators, each as a formula over plain ones.
//!
//! Where their schemas are silent, ONNX Runtime's CPU kernels give the meaning.

pub(super) mod activation;
pub(super) mod attention;
pub(super) mod grouped_attention;
pub(super) mod linear;
pub(super) mod normalization;
pub(super) mod packed;
pub(super) mod quantized;
pub(super) mod quantized_linear;
pub(super) mod rotary;

use crate::Error;
use crate::error::{Result, require};
use crate::formula::{Formula, Term};
use crate::value::Value;

/// Refuses a feature that a node uses, and for which the reference has no formula.
fn not_covered(is_used: bool, feature: &str) -> Result<()> {
    if is_used { Err(Error::Unsupported(format!("{feature} is not covered"))) } else { Ok(()) }
}

/// Holds the inputs at `positions`, if given, to the schema's shape. A formula would broadcast them.
fn shaped(f: Formula, positions: &[usize], shape: &[usize]) -> Result<()> {
    for &position in positions {
        let given = f.optional_input(position).map_or(shape, Value::shape);
        require!(given == shape, "input {position} has shape {given:?}, not {shape:?}");
    }
    Ok(())
}

/// `result`, unless broadcasting has given it another shape than `operand`.
fn no_larger<'a>(result: Term<'a>, operand: &Term<'a>) -> Term<'a> {
    result.loosened(|result| {
        let shape = operand.shape()?;
        require!(result.shape() == shape, "an input does not broadcast to {shape:?}");
        Ok(result.clone())
    })
}

/// Allows a sum a further `share` of `size`, for a kernel that adds its terms in another order.
fn reordered<'a>(
    f: Formula<'a>,
    sum: Term<'a>,
    share: f64,
    size: impl FnOnce() -> Term<'a>,
) -> Term<'a> {
    if !f.math.model.bounds {
        return sum;
    }
    sum.loosened(|sum| {
        Value::zip(sum.dtype(), [sum, size().value()?], |[sum, size]| {
            let error = share * size.value().abs();
            sum.allowing(if error.is_finite() { error } else { 0.0 })
        })
    })
}

/// The share of its size that one value may lose, if a sum of `count` more terms starts from it.
fn accumulated(f: Formula, like: &Term, count: usize) -> f64 {
    let count = count as f64;
    let roundings = 1.0 + if f.math.model.independent_terms { count.sqrt() } else { count };
    roundings * f.working(like.dtype()).accumulator().unit()
}
