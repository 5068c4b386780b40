//! Matrix products and convolutions, fused with transposes, a factor or an activation.

use opgauge_onnx::proto::{AttributeProto, AttributeValue};

use super::{accumulated, not_covered, reordered};
use crate::error::{Result, require};
use crate::formula::{Formula, Term};
use crate::ops::{Operator, formula};

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    formula("FusedConv", fused_conv),
    formula("FusedGemm", fused_gemm),
    formula("FusedMatMul", fused_matmul),
];

/// The activations that can be fused, each with the attributes that its parameters stand for.
const ACTIVATIONS: &[(&str, &[&str])] = &[
    ("Elu", &["alpha"]),
    ("HardSigmoid", &["alpha", "beta"]),
    ("HardSwish", &[]),
    ("LeakyRelu", &["alpha"]),
    ("Relu", &[]),
    ("Selu", &["alpha", "gamma"]),
    ("Sigmoid", &[]),
    ("Softplus", &[]),
    ("Softsign", &[]),
    ("Tanh", &[]),
    ("ThresholdedRelu", &["alpha"]),
];

/// Applies the node's activation. `parameter` gives each of its parameters by position and name.
fn activated<'a>(
    f: Formula<'a>,
    x: Term<'a>,
    parameter: impl Fn(usize, &str) -> Result<Option<f64>>,
) -> Result<Term<'a>> {
    let Some(op) = f.optional_attribute::<String>("activation")? else { return Ok(x) };
    let needed = |position, name: &str| {
        let given = parameter(position, name)?;
        require!(given.is_some(), "the activation {op} needs its {name}");
        Ok(given.unwrap_or_default())
    };
    if op == "Clip" {
        let [low, high] = [needed(0, "min")?, needed(1, "max")?].map(|it| f.scalar(x.dtype(), it));
        return Ok(x.apply("Clip", &[&low, &high], &[]));
    }
    let known = ACTIVATIONS.iter().find(|known| known.0 == op);
    not_covered(known.is_none(), &format!("the activation `{op}`"))?;
    let mut attributes = Vec::new();
    for (position, &name) in known.into_iter().flat_map(|known| known.1).enumerate() {
        let value = AttributeValue::Float(needed(position, name)? as f32);
        attributes.push(AttributeProto::new(name, value));
    }
    Ok(x.apply(&op, &[], &attributes))
}

fn fused_conv(f: Formula) -> Result<Term> {
    let window =
        f.passed(&["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"])?;
    let (x, w, bias) = (f.operand(0)?, f.operand(1)?, f.optional(2));
    let [y] = f.step("Conv", &[Some(&x), Some(&w), bias.as_ref()], &window);
    let fits = f.optional_input(3).is_none_or(|z| y.shape() == Ok(z.shape()));
    require!(fits, "Z must have the shape of the output, {:?}", y.shape()?);
    let parameters: Vec<f64> = f.optional_attribute("activation_params")?.unwrap_or_default();
    let y = match f.optional(3) {
        Some(z) => {
            // A kernel may start its sums from Z, and add the bias last.
            let size = || {
                let [x, w] = [&x, &w].map(|it| it.unary("Abs"));
                let bias = bias.as_ref().map(|it| it.unary("Abs"));
                let [terms] = f.step("Conv", &[Some(&x), Some(&w), bias.as_ref()], &window);
                terms + z.unary("Abs")
            };
            let count = w.shape()?.iter().skip(1).product();
            reordered(f, y + &z, accumulated(f, &z, count), size)
        }
        None => y,
    };
    activated(f, y, |position, _| Ok(parameters.get(position).copied()))
}

fn fused_gemm(f: Formula) -> Result<Term> {
    let (a, b, c) = (f.operand(0)?, f.operand(1)?, f.optional(2));
    let attributes = f.passed(&["alpha", "beta", "transA", "transB"])?;
    let [y] = f.step("Gemm", &[Some(&a), Some(&b), c.as_ref()], &attributes);
    activated(f, y, |_, name| f.optional_attribute(&format!("activation_{name}")))
}

fn fused_matmul(f: Formula) -> Result<Term> {
    let arranged = |position, [batch, matrix]: [&str; 2]| {
        let x = f.operand(position)?;
        let rank = x.shape()?.len();
        let mut order: Vec<_> = (0..rank).collect();
        if f.attribute(batch)? {
            require!(rank >= 3, "`{batch}` needs an input of rank 3 or more");
            order[..rank - 1].rotate_left(1);
        }
        if rank >= 2 && f.attribute(matrix)? {
            order.swap(rank - 2, rank - 1);
        }
        Ok(x.transpose(&order))
    };
    let (a, b) = (arranged(0, ["transBatchA", "transA"])?, arranged(1, ["transBatchB", "transB"])?);
    let (product, alpha) = (a.binary("MatMul", b), f.attribute::<f64>("alpha")?);
    Ok(if alpha == 1.0 { product } else { product * alpha })
}
