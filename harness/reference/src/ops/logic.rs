//! Comparisons, tests, Boolean algebra and selection.

use std::cmp::Ordering;

use opgauge_onnx::DType;

use super::{Operator, binary, op, unary};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::Result;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("And", |call| binary(call, |a, b| a.select(b, Num::bool(false)))),
    op("Equal", equal),
    op("Greater", |call| compare(call, Ordering::is_gt)),
    op("GreaterOrEqual", |call| compare(call, Ordering::is_ge)),
    op("IsInf", is_inf),
    op("IsNaN", |call| classify(call, f64::is_nan)),
    op("Less", |call| compare(call, Ordering::is_lt)),
    op("LessOrEqual", |call| compare(call, Ordering::is_le)),
    op("Not", |call| unary(call, not)),
    op("Or", |call| binary(call, |a, b| a.select(Num::bool(true), b))),
    op("Where", select),
    op("Xor", |call| binary(call, |a, b| a.select(not(b), b))),
];

fn not(x: Num) -> Num {
    x.select(Num::bool(false), Num::bool(true))
}

fn compare(call: &Call, test: fn(Ordering) -> bool) -> Result<Value> {
    Value::zip(DType::Bool, [call.input(0)?, call.input(1)?], |[a, b]| a.compare(b, test))
}

fn equal(call: &Call) -> Result<Value> {
    let Some(reaches) = call.reaches()? else { return compare(call, Ordering::is_eq) };
    let operands = [call.input(0)?, call.input(1)?, &reaches[0], &reaches[1]];
    Value::zip(DType::Bool, operands, |[a, b, near_a, near_b]| {
        let drawn = a.compare(b, Ordering::is_eq);
        if near_a.may_meet(near_b) { Num::bool(true).after(drawn) } else { drawn }
    })
}

fn classify(call: &Call, test: impl Fn(f64) -> bool + Sync) -> Result<Value> {
    call.input(0)?.map(DType::Bool, |x| Num::bool(test(x.value())).open_if(x.operand().is_open()))
}

fn is_inf(call: &Call) -> Result<Value> {
    let negative: bool = call.attribute("detect_negative")?;
    let positive: bool = call.attribute("detect_positive")?;
    classify(call, |x| x.is_infinite() && if x < 0.0 { negative } else { positive })
}

fn select(call: &Call) -> Result<Value> {
    let operands = [call.input(0)?, call.input(1)?, call.input(2)?];
    Value::zip(operands[1].dtype(), operands, |[condition, x, y]| condition.select(x, y))
}
