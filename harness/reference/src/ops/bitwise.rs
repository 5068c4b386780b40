//! Operators on the bits of integers, in two's complement.

use opgauge_onnx::Scalar;

use super::{Operator, binary, op, unary};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("BitShift", bit_shift),
    op("BitwiseAnd", |call| binary(call, |a, b| pattern(a.integer() & b.integer(), a, b))),
    op("BitwiseNot", |call| unary(call, |x| pattern(!x.integer(), x, x))),
    op("BitwiseOr", |call| binary(call, |a, b| pattern(a.integer() | b.integer(), a, b))),
    op("BitwiseXor", |call| binary(call, |a, b| pattern(a.integer() ^ b.integer(), a, b))),
];

/// The low bits of a result, which is open if either operand is in any doubt.
fn pattern(bits: i128, a: Num, b: Num) -> Num {
    a.constant(Scalar::Int(bits).stored_as(a.working().dtype)).open_if(a.bound() + b.bound() > 0.0)
}

fn bit_shift(call: &Call) -> Result<Value> {
    let shift: fn(i128, u32) -> i128 = match call.attribute::<String>("direction")?.as_str() {
        "LEFT" => |x, amount| x << amount,
        "RIGHT" => |x, amount| x >> amount,
        other => return Err(invalid!("direction `{other}` must be LEFT or RIGHT")),
    };
    let width = call.input(0)?.dtype().bits();
    binary(call, |x, y| {
        let amount = u32::try_from(y.integer()).map_or(width, |amount| amount.min(width));
        let by = |amount: u32| pattern(shift(x.integer(), amount), x, y);
        // Only from opset 28 does the spec say what a shift by the whole width gives. Processors
        // read as many of the amount's low bits as their registers need, or a byte of them.
        let unsaid = amount == width && call.version() < 28;
        let low_bits = |modulus: u32| (y.integer().rem_euclid(modulus.into()) as u32).min(width);
        let moduli = [width, 32, 64, 256].into_iter().filter(|&modulus| unsaid && modulus >= width);
        by(amount).or(moduli.map(|modulus| by(low_bits(modulus))))
    })
}
