//! The Gelu family.

use opgauge_onnx::proto::{AttributeProto, AttributeValue};

use crate::error::{Result, require};
use crate::formula::{Formula, Term};
use crate::ops::{Operator, formula};
use crate::value::Value;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    formula("BiasGelu", |f| Ok(biased(f)?.unary("Gelu"))),
    formula("FastGelu", fast_gelu),
    formula("QuickGelu", quick_gelu),
    formula("com.microsoft.Gelu", |f| Ok(f.operand(0)?.unary("Gelu"))),
];

fn biased(f: Formula) -> Result<Term> {
    if let Some(bias) = f.optional_input(1) {
        let fits = bias.rank() == 1 && f.input(0)?.shape().ends_with(bias.shape());
        require!(fits, "the bias must have one value for each place on the last axis");
    }
    Ok(f.operand(0)?.plus(f.optional(1)))
}

/// The schema gives the constants to six decimals, and kernels use both those and the exact ones.
fn fast_gelu(f: Formula) -> Result<Term> {
    let tanh = AttributeProto::new("approximate", AttributeValue::String("tanh".into()));
    let x = biased(f)?;
    let y = x.apply("Gelu", &[], &[tanh]);
    if !f.math.model.bounds {
        return Ok(y);
    }
    let stated = &x * 0.5 * ((&x * 0.797_885 + &x * &x * &x * 0.035_677).unary("Tanh") + 1.0);
    Ok(y.loosened(|y| {
        Value::zip(y.dtype(), [y, stated.value()?], |[y, stated]| {
            let gap = (y.value() - stated.value()).abs();
            y.allowing(if gap.is_finite() { gap } else { 0.0 })
        })
    }))
}

fn quick_gelu(f: Formula) -> Result<Term> {
    let x = f.operand(0)?;
    let argument = &x * f.attribute::<f64>("alpha")?;
    // An argument that overflows gives the same gate as a large one.
    let gate = argument.loosened(|x| x.map(x.dtype(), |x| x.saturated())).unary("Sigmoid");
    Ok(x * gate)
}
