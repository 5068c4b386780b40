//! Matrix products with a bias: dense layers, and a mixture of experts' grouped ones.

use opgauge_onnx::DType;

use super::matmul::matmul;
use super::{Operator, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[op("Gemm", gemm), op("GroupedMatMul", grouped_matmul)];

/// Input `position`, with its last two axes swapped if the attribute `flag` says so.
fn transposed_if(call: &Call, position: usize, flag: &str) -> Result<Value> {
    let x = call.input(position)?;
    let mut order: Vec<_> = (0..x.rank()).collect();
    if x.rank() >= 2 && call.attribute(flag)? {
        order.swap(x.rank() - 2, x.rank() - 1);
    }
    x.transpose(&order)
}

fn gemm(call: &Call) -> Result<Value> {
    let (a, b) = (transposed_if(call, 0, "transA")?, transposed_if(call, 1, "transB")?);
    let ([depth, _], dtype) = (b.dims()?, a.dtype());
    require!(a.rank() == 2 || call.version() >= 29, "A must have rank 2 in this opset");
    // The spec does not say how a fractional factor applies to integers.
    let factors: [f64; 2] = [call.attribute("alpha")?, call.attribute("beta")?];
    let as_reals = !dtype.is_float()
        && factors.iter().any(|factor| factor.fract() != 0.0)
        && call.reads("the result is made whole, and not the factors");
    let [alpha, beta] =
        factors.map(|it| call.number(if as_reals { DType::F32 } else { dtype }, it));
    // Either neighbour of such a result is right.
    let stored = |y: Num| if as_reals { y.to(call.working(dtype)).allowing(1.0) } else { y };
    let product = matmul(call.math, &a, &b)?;
    let Some(c) = call.optional_input(2) else {
        return product.map(dtype, |sum| stored(sum * alpha));
    };
    let fits = shape::broadcast(&[c.shape(), product.shape()])? == product.shape();
    require!(fits, "C of shape {:?} does not broadcast to {:?}", c.shape(), product.shape());
    // Only from opset 29 is it said that C is not read at all if beta is zero.
    let reads_c = beta.is_true()
        || beta.is_open()
        || (call.version() < 29
            && c.iter().any(|c| !c.value().is_finite())
            && call.reads("C is multiplied by a beta of zero"));
    Value::zip(dtype, [&product, c], |[sum, c]| match reads_c {
        true => stored(with_bias(call, (sum * alpha).to(alpha.working()), beta * c, depth)),
        false => stored(sum * alpha),
    })
}

/// Adds a bias to a sum of `terms` products. A backend may start its accumulator from the bias,
/// which then meets every rounding of the sum.
fn with_bias(call: &Call, sum: Num, bias: Num, terms: usize) -> Num {
    let total = sum + bias;
    if !(total.is_float() && total.is_rounded()) {
        return total;
    }
    let roundings =
        if call.math.model.independent_terms { (terms as f64).sqrt() } else { terms as f64 };
    let size = bias.value().abs();
    let in_f16 = roundings * opgauge_onnx::FloatFormat::F16.unit_roundoff() * size;
    let usual = roundings * total.working().accumulator().unit() * size;
    total.allowing(usual.max(call.math.f16_drift(in_f16, size)))
}

fn grouped_matmul(call: &Call) -> Result<Value> {
    let (x, weights, selections) =
        (call.input(0)?, transposed_if(call, 1, "transB")?, call.input(2)?);
    let ([tokens, depth], [groups, rows, columns], [selectors, chosen]) =
        (x.dims()?, weights.dims()?, selections.dims()?);
    require!(
        depth == rows && selectors == tokens,
        "the weights or the group indices do not suit input {:?}",
        x.shape()
    );
    let bias = call.optional_input(3);
    require!(
        bias.is_none_or(|bias| bias.shape() == [groups, columns]),
        "the bias must be [{groups}, {columns}]"
    );
    require!(
        selections.iter().all(|group| (0..groups as i128).contains(&group.integer())),
        "a group index is outside 0..{groups}"
    );
    Value::from_fn(x.dtype(), &[tokens, chosen, columns], |index| {
        let (token, group, column) = (index[0], selections.at(index).integer() as usize, index[2]);
        let sum =
            call.math.dot((0..depth).map(|k| (x.at(&[token, k]), weights.at(&[group, k, column]))));
        bias.map_or(sum, |bias| {
            with_bias(call, sum.to(call.working(x.dtype())), bias.at(&[group, column]), depth)
        })
    })
}
