//! One step of gradient descent, from ONNX's training domain.

use super::{Operator, multi};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] =
    &[multi("Adagrad", adagrad), multi("Adam", adam), multi("Momentum", momentum)];

/// The learning rate, and how many steps have been made.
fn schedule(call: &Call) -> Result<(Num, Num)> {
    let dtype = call.input(2)?.dtype();
    let steps = call.number(dtype, call.input(1)?.single()?.integer());
    Ok((call.input(0)?.single()?.to(call.working(dtype)), steps))
}

fn numbers<const N: usize>(call: &Call, names: [&str; N]) -> Result<[Num; N]> {
    let mut numbers = [Num::int(0); N];
    for (number, name) in numbers.iter_mut().zip(names) {
        *number = call.number(call.input(2)?.dtype(), call.attribute::<f64>(name)?);
    }
    Ok(numbers)
}

/// Applies `update` to each optimised tensor. The inputs and the outputs come role by role: first
/// every tensor, then every gradient, and so on.
fn each<const IN: usize, const OUT: usize>(
    call: &Call,
    update: impl Fn([Num; IN]) -> [Num; OUT] + Sync,
) -> Result<Vec<Value>> {
    let inputs = call.inputs_from(2)?;
    require!(inputs.len() % IN == 0, "it takes {IN} inputs for each optimised tensor");
    let count = inputs.len() / IN;
    let output = |position: usize| {
        let operands: [_; IN] = std::array::from_fn(|role| inputs[role * count + position % count]);
        Value::zip(operands[0].dtype(), operands, |elements| update(elements)[position / count])
    };
    (0..count * OUT).map(output).collect()
}

fn adagrad(call: &Call) -> Result<Vec<Value>> {
    let (math, (rate, steps)) = (call.math, schedule(call)?);
    let [decay, epsilon, norm] = numbers(call, ["decay_factor", "epsilon", "norm_coefficient"])?;
    let rate = rate / (1.0 + steps * decay);
    each(call, |[x, gradient, squares]| {
        let gradient = norm * x + gradient;
        let squares = squares + gradient.square();
        [x - rate * gradient / (math.sqrt(squares) + epsilon), squares]
    })
}

fn adam(call: &Call) -> Result<Vec<Value>> {
    let (math, (mut rate, steps)) = (call.math, schedule(call)?);
    let [alpha, beta, epsilon, norm, post] =
        numbers(call, ["alpha", "beta", "epsilon", "norm_coefficient", "norm_coefficient_post"])?;
    if steps.value() > 0.0 {
        rate = rate * math.sqrt(1.0 - math.pow(beta, steps)) / (1.0 - math.pow(alpha, steps));
    }
    each(call, |[x, gradient, mean, squares]| {
        let gradient = norm * x + gradient;
        let mean = alpha * mean + (1.0 - alpha) * gradient;
        let squares = beta * squares + (1.0 - beta) * gradient * gradient;
        [(1.0 - post) * (x - rate * mean / (math.sqrt(squares) + epsilon)), mean, squares]
    })
}

fn momentum(call: &Call) -> Result<Vec<Value>> {
    let (rate, steps) = schedule(call)?;
    let [alpha, beta, norm] = numbers(call, ["alpha", "beta", "norm_coefficient"])?;
    let beta = if steps.value() > 0.0 { beta } else { beta.constant(1) };
    let looks_ahead = match &*call.attribute::<String>("mode")? {
        "standard" => false,
        "nesterov" => true,
        other => return Err(invalid!("mode cannot be `{other}`")),
    };
    each(call, |[x, gradient, velocity]| {
        let gradient = norm * x + gradient;
        let velocity = alpha * velocity + beta * gradient;
        [x - rate * if looks_ahead { gradient + alpha * velocity } else { velocity }, velocity]
    })
}
