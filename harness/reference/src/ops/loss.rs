//! Classification losses.

use super::softmax::log_softmax;
use super::{Operator, multi, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("NegativeLogLikelihoodLoss", |call| likelihood_loss(call, call.input(0)?)),
    multi("SoftmaxCrossEntropyLoss", cross_entropy_loss),
];

fn cross_entropy_loss(call: &Call) -> Result<Vec<Value>> {
    let scores = call.input(0)?;
    let classes = shape::axis(1, scores.rank())?;
    let logs = scores.map_lines(scores.dtype(), classes, scores.shape()[classes], |row| {
        log_softmax(call.math, row)
    })?;
    Ok(vec![likelihood_loss(call, &logs)?, logs])
}

fn likelihood_loss(call: &Call, logs: &Value) -> Result<Value> {
    let (targets, weights, dtype) = (call.input(1)?, call.optional_input(2), logs.dtype());
    let classes = logs.shape()[shape::axis(1, logs.rank())?];
    require!(
        targets.shape() == shape::without(logs.shape(), &[1]),
        "targets {:?} do not suit {:?}",
        targets.shape(),
        logs.shape()
    );
    require!(
        weights.is_none_or(|weights| weights.shape() == [classes]),
        "there must be {classes} weights"
    );
    let ignored = call.optional_attribute::<i64>("ignore_index")?;
    let class = |target: i64| {
        let class = usize::try_from(target).ok().filter(|&class| class < classes);
        (Some(target) != ignored)
            .then(|| class.ok_or_else(|| invalid!("target {target} is outside 0..{classes}")))
            .transpose()
    };
    let chosen = targets.integers().into_iter().map(class).collect::<Result<Vec<_>>>()?;

    let weight = |class: usize| weights.map_or(call.number(dtype, 1), |weights| weights.get(class));
    let area: usize = logs.shape()[2..].iter().product();
    let loss = |(sample, class): (usize, &Option<usize>)| match *class {
        Some(class) => {
            -logs.get((sample / area * classes + class) * area + sample % area) * weight(class)
        }
        None => call.number(dtype, 0),
    };
    let losses: Vec<Num> = chosen.iter().enumerate().map(loss).collect();
    let total = match call.attribute::<String>("reduction")?.as_str() {
        "none" => return Value::new(dtype, targets.shape(), losses),
        "sum" => call.math.sum(losses).into(),
        "mean" => {
            let total_weight = call.math.sum(chosen.iter().flatten().map(|&class| weight(class)));
            // The spec does not say what the mean of nothing is.
            let working = call.working(dtype);
            (call.math.sum(losses).to(working.accumulator()) / total_weight.to(working))
                .or_if(!total_weight.is_true(), [0.0])
        }
        other => return Err(invalid!("`{other}` is not a reduction")),
    };
    Value::from_offsets(dtype, &[], |_| total.clone())
}
