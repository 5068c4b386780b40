//! Operators that are one elementary function.

use super::{Operator, op, unary};
use crate::Function::{self, *};
use crate::call::Call;
use crate::error::Result;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Acos", |call| apply(call, Acos)),
    op("Acosh", |call| apply(call, Acosh)).within(0.0, f64::INFINITY),
    op("Asin", |call| apply(call, Asin)),
    op("Asinh", |call| apply(call, Asinh)),
    op("Atan", |call| apply(call, Atan)),
    op("Atanh", |call| apply(call, Atanh)),
    op("Cos", |call| apply(call, Cos)).within(-1.0, 1.0),
    op("Cosh", |call| apply(call, Cosh)).within(1.0, f64::INFINITY),
    op("Erf", |call| apply(call, Erf)).within(-1.0, 1.0),
    op("Exp", |call| apply(call, Exp)).within(0.0, f64::INFINITY),
    op("Expm1", |call| apply(call, Expm1)).within(-1.0, f64::INFINITY),
    op("Log", |call| apply(call, Log)),
    op("Log1p", |call| apply(call, Log1p)),
    op("Sigmoid", |call| apply(call, Sigmoid)).within(0.0, 1.0),
    op("Sin", |call| apply(call, Sin)).within(-1.0, 1.0),
    op("Sinh", |call| apply(call, Sinh)),
    op("Softplus", |call| apply(call, Softplus)).within(0.0, f64::INFINITY),
    op("Sqrt", |call| apply(call, Sqrt)).within(0.0, f64::INFINITY),
    op("Tan", |call| apply(call, Tan)),
    op("Tanh", |call| apply(call, Tanh)).within(-1.0, 1.0),
];

fn apply(call: &Call, function: Function) -> Result<Value> {
    unary(call, |x| x.flushed_or_not(|x| call.math.apply(function, x)))
}
