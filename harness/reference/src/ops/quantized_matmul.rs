//! Matrix products of quantised operands.

use opgauge_onnx::DType;

use super::matmul::matmul;
use super::quantization::Quantizer;
use super::{Operator, op};
use crate::call::Call;
use crate::error::{Result, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("MatMulInteger", |call| centred_product(call, [0, 2], [1, 3])),
    op("QLinearMatMul", qlinear_matmul),
];

/// A scale or zero point of the left operand, where a vector has one value for each row.
fn per_row(parameter: &Value) -> Result<Value> {
    match *parameter.shape() {
        [1] => parameter.reshape(&[]),
        [rows] => parameter.reshape(&[rows, 1]),
        _ => Ok(parameter.clone()),
    }
}

/// One of the right operand, where a vector has one value for each column.
fn per_column(parameter: &Value) -> Result<Value> {
    if parameter.shape() == [1] { parameter.reshape(&[]) } else { Ok(parameter.clone()) }
}

/// The product of two operands less their zero points, each given as those two inputs' positions.
/// It is in i32 if both are integers.
fn centred_product(call: &Call, a: [usize; 2], b: [usize; 2]) -> Result<Value> {
    let floats = call.input(a[0])?.dtype().is_float() || call.input(b[0])?.dtype().is_float();
    let dtype = if floats { DType::F32 } else { DType::I32 };
    let working = call.working(dtype);
    let centred = |[data, zero_point]: [usize; 2], spread: fn(&Value) -> Result<Value>| {
        let x = call.input(data)?;
        let Some(zero_point) = call.optional_input(zero_point) else {
            return call.carry_codes(x.map(dtype, |x| x.to(working))?, x);
        };
        let centred = Value::zip(dtype, [x, &spread(zero_point)?], |[x, zero]| {
            x.to(working) - zero.to(working)
        })?;
        require!(
            centred.shape() == x.shape(),
            "a zero point of {:?} does not suit {:?}",
            zero_point.shape(),
            x.shape()
        );
        call.carry_codes(centred, x)
    };
    matmul(call.math, &centred(a, per_row)?, &centred(b, per_column)?)
}

fn qlinear_matmul(call: &Call) -> Result<Value> {
    let product = centred_product(call, [0, 2], [3, 5])?;
    let (a_scale, b_scale) = (per_row(call.input(1)?)?, per_column(call.input(4)?)?);
    let (y_scale, y_zero_point) = (call.input(6)?.single()?, call.input(7)?);
    let fits =
        shape::broadcast(&[product.shape(), a_scale.shape(), b_scale.shape()])? == product.shape();
    require!(fits, "the scales do not suit a product of shape {:?}", product.shape());
    let (quantizer, zero_point) =
        (Quantizer::new(call, y_zero_point.dtype())?, y_zero_point.single()?);
    Value::zip(y_zero_point.dtype(), [&product, &a_scale, &b_scale], |[sum, a_scale, b_scale]| {
        let quotient = sum * (a_scale.widened() * b_scale / y_scale);
        quantizer.code(quotient, zero_point, quotient.is_rounded())
    })
}
