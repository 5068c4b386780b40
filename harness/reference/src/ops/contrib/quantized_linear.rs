//! Matrix products, and an LSTM, whose weights are held in 8 bits.
//!
//! Each multiplies reals. That admits integer kernels, which are exact, and those that dequantise.

use opgauge_onnx::DType;

use super::no_larger;
use super::quantized::requantized;
use crate::arithmetic::Num;
use crate::error::{Result, require};
use crate::formula::{Formula, Term};
use crate::ops::{Operator, formula, multi_formula};
use crate::value::Value;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    multi_formula("DynamicQuantizeLSTM", dynamic_lstm),
    formula("DynamicQuantizeMatMul", dynamic_matmul),
    formula("MatMulIntegerToFloat", |f| {
        let product = product(Codes::at(f, [0, 2, 4])?, Codes::at(f, [1, 3, 5])?);
        with_bias(f, product.cast(f.input(2)?.dtype()), 6)
    }),
    formula("QGemm", gemm),
];

/// A quantised operand. Its scale and its zero point broadcast from the last axis.
pub(super) struct Codes<'a> {
    codes: Term<'a>,
    scale: Term<'a>,
    zero_point: Option<Term<'a>>,
}

impl<'a> Codes<'a> {
    pub fn at(f: Formula<'a>, [codes, scale, zero_point]: [usize; 3]) -> Result<Self> {
        let (codes, scale) = (f.operand(codes)?, f.operand(scale)?.cast(DType::F32));
        Ok(Self { codes, scale, zero_point: f.optional(zero_point) })
    }

    fn centred(&self) -> Term<'a> {
        let zero_points = self.zero_point.iter().map(|zero_point| zero_point.cast(DType::F32));
        let codes = self.codes.cast(DType::F32);
        no_larger(zero_points.fold(codes, |codes, zero_point| codes - zero_point), &self.codes)
    }

    fn real(&self) -> Term<'a> {
        no_larger(self.centred() * &self.scale, &self.codes)
    }
}

/// The product of two quantised operands, in f32.
pub(super) fn product<'a>(a: Codes<'a>, b: Codes<'a>) -> Term<'a> {
    let unscaled = a.centred().binary("MatMul", b.real());
    no_larger(&unscaled * a.scale, &unscaled)
}

/// Adds the input at `position`, which has a value for each column.
fn with_bias<'a>(f: Formula<'a>, y: Term<'a>, position: usize) -> Result<Term<'a>> {
    let columns = f.input(1)?.shape().last().copied().unwrap_or(1);
    let is_row = |bias: &Value| bias.len() == columns && bias.shape().ends_with(&[columns]);
    require!(f.optional_input(position).is_none_or(is_row), "the bias must have {columns} values");
    Ok(no_larger(y.clone().plus(f.optional(position)), &y))
}

fn dynamic_matmul(f: Formula) -> Result<Term> {
    if f.reads("A keeps its precision") {
        let b = Codes::at(f, [1, 2, 3])?.real();
        return with_bias(f, f.operand(0)?.binary("MatMul", b), 4);
    }
    let [codes, scale, zero_point] = f.step("DynamicQuantizeLinear", &[Some(&f.operand(0)?)], &[]);
    let codes = codes.loosened(|codes| f.carry_codes(codes.clone(), codes));
    let a = Codes { codes, scale, zero_point: Some(zero_point) };
    with_bias(f, product(a, Codes::at(f, [1, 2, 3])?), 4)
}

fn gemm(f: Formula) -> Result<Term> {
    let arranged = |positions, flag| {
        let given = Codes::at(f, positions)?;
        given.codes.dims::<2>()?;
        let order = if f.attribute(flag)? { [1, 0] } else { [0, 1] };
        Result::Ok(Codes { codes: given.codes.transpose(&order), ..given })
    };
    let (a, b) = (arranged([0, 1, 2], "transA")?, arranged([3, 4, 5], "transB")?);
    // The bias is held on the scale of the product.
    let bias = f.optional(6).map(|c| c.cast(DType::F32) * (&a.scale * &b.scale));
    let product = product(a, b);
    let y = no_larger(product.clone().plus(bias), &product) * f.attribute::<f64>("alpha")?;
    if f.optional_input(7).is_some() { requantized(f, y, 7) } else { Ok(y) }
}

/// An LSTM on the dequantised weights. A kernel also quantises the input and each hidden state to
/// 8 bits, in groups of rows that depend on its threads. That is allowed for, and not expected.
fn dynamic_lstm(f: Formula) -> Result<Vec<Term>> {
    let weights = |positions| {
        let Codes { codes, scale, zero_point } = Codes::at(f, positions)?;
        codes.dims::<3>()?;
        let (scale, zero_point) =
            (scale.reshape(&[0, 1, -1]), zero_point.map(|it| it.reshape(&[0, 1, -1])));
        Result::Ok(Codes { codes, scale, zero_point }.real().transpose(&[0, 2, 1]))
    };
    let (x, w, r) = (f.operand(0)?, weights([1, 8, 9])?, weights([2, 10, 11])?);
    let [directions, rows, _] = w.dims()?;
    let zero = f.number(DType::F32, 0);
    let no_bias = || Value::from_fn(DType::F32, &[directions, 2 * rows], |_| zero);
    let bias = f.optional(3).unwrap_or_else(|| f.constant(no_bias()));
    let attributes = f.passed(&[
        "activation_alpha",
        "activation_beta",
        "activations",
        "clip",
        "direction",
        "hidden_size",
        "input_forget",
    ])?;
    let rest = [4, 5, 6, 7].map(|position| f.optional(position));
    let lstm = |bias: &_| -> [Term; 3] {
        let inputs =
            [&x, &w, &r, bias].map(Some).into_iter().chain(rest.iter().map(Option::as_ref));
        f.step("LSTM", &inputs.collect::<Vec<_>>(), &attributes)
    };
    let outputs = lstm(&bias);
    if !f.math.model.bounds {
        return Ok(outputs.into());
    }
    let fed_back = (x.dims::<3>()?[0] > 1).then_some(outputs[0].value()?);
    let states = fed_back.into_iter().chain(f.optional_input(5)).flat_map(Value::iter);
    let errors = [(w.value()?, half_step(x.value()?.iter())), (r.value()?, half_step(states))];
    require!(
        bias.shape()? == [directions, 2 * rows],
        "B must have two values for each gate's unit"
    );
    // The first half of the bias is added to X·W and the second to H·R, so they carry those errors.
    let uncertain = bias.loosened(|bias| {
        Value::from_fn(bias.dtype(), bias.shape(), |index| {
            let (weights, error) = errors[index[1] / rows];
            let row = (0..weights.shape()[2]).map(|k| weights.at(&[index[0], index[1] % rows, k]));
            bias.at(index).allowing(error * row.map(|weight| weight.value().abs()).sum::<f64>())
        })
    });
    Ok(lstm(&uncertain).into())
}

/// The largest error of holding `values` in 8 bits.
fn half_step(values: impl Iterator<Item = Num>) -> f64 {
    let span = |(low, high): (f64, f64), x: Num| (low.min(x.value()), high.max(x.value()));
    let (low, high) = values.fold((0.0, 0.0), span);
    (high - low) / 255.0 / 2.0
}
