//! Attention whose scores and probabilities pass through the model's own subgraphs.

use opgauge_onnx::DType;

use super::matmul::matmul;
use super::softmax::softmax;
use super::{Operator, op};
use crate::call::Call;
use crate::error::{Result, require};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[op("FlexAttention", attention)];

fn attention(call: &Call) -> Result<Value> {
    let (q, k, v) = (call.input(0)?, call.input(1)?, call.input(2)?);
    let ([_, heads, _, width], [_, kv_heads, keys, _]) = (q.dims()?, k.dims()?);
    require!(
        kv_heads > 0 && heads % kv_heads == 0 && v.dims::<4>()?[1] == kv_heads,
        "{heads} query heads cannot share the heads of K {:?} and V {:?}",
        k.shape(),
        v.shape()
    );
    let shared = |x: &Value| x.take(1, heads, |head| head / (heads / kv_heads));
    let usual = if q.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    let precision = call.optional_attribute("softmax_precision")?.unwrap_or(usual);
    require!(precision.is_float(), "softmax_precision cannot be {precision}");
    let (own, inner) = (call.working(q.dtype()), call.working(precision));
    let scale = call.optional_attribute("scale")?.unwrap_or(1.0 / (width as f64).sqrt());
    // The spec's function body finds the scale in f32, whatever the type.
    let scale = call.number(DType::F32, scale).to(own);

    let products = matmul(call.math, q, &shared(k)?.transpose(&[0, 1, 3, 2])?)?;
    let scores = products.map(precision, |product| (product.to(own) * scale).to(inner))?;
    let scores = modified(call, "score_mod", scores)?;
    let weights = scores.map_lines(precision, 3, keys, |row| softmax(call.math, row))?;
    let weights = modified(call, "prob_mod", weights)?.map(q.dtype(), |weight| weight.to(own))?;
    matmul(call.math, &weights, &shared(v)?)
}

fn modified(call: &Call, name: &str, x: Value) -> Result<Value> {
    let Ok(graph) = call.graph(name) else { return Ok(x) };
    let mut outputs = call.run_graph(graph, vec![x.clone()])?;
    let is_alike = |y: &Value| (y.dtype(), y.shape()) == (x.dtype(), x.shape());
    require!(
        outputs.len() == 1 && is_alike(&outputs[0]),
        "`{name}` must give one tensor, of the type and shape that it takes"
    );
    Ok(outputs.remove(0))
}
