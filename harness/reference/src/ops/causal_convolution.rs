//! Depthwise convolution over time, with the samples that the next call needs as its state.

use super::activation::self_gated;
use super::slicing::join;
use super::{Operator, multi};
use crate::Function;
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[multi("CausalConvWithState", causal_convolution)];

fn causal_convolution(call: &Call) -> Result<Vec<Value>> {
    let (x, weight, bias) = (call.input(0)?, call.input(1)?, call.optional_input(2));
    let (math, dtype) = (call.math, x.dtype());
    let ([batch, channels, length], [_, _, taps]) = (x.dims()?, weight.dims()?);
    require!(
        weight.shape()[..2] == [channels, 1] && taps > 0,
        "weights of shape {:?} do not fit {channels} channels",
        weight.shape()
    );
    require!(bias.is_none_or(|b| b.shape() == [channels]), "bias must have shape [{channels}]");
    let dilation: usize = call.optional_attribute("dilation")?.unwrap_or(1);
    require!(dilation > 0, "dilation must be at least 1");
    let history = (taps - 1).saturating_mul(dilation);
    let silu = match call.attribute::<String>("activation")?.as_str() {
        "none" => false,
        "silu" | "swish" => true,
        other => return Err(invalid!("activation `{other}` must be none, silu or swish")),
    };
    let state_shape = [batch, channels, history];
    let past = match call.optional_input(3) {
        Some(past) => past.clone(),
        None => Value::from_fn(dtype, &state_shape, |_| call.number(dtype, 0))?,
    };
    require!(past.shape() == state_shape, "past_state must have shape {state_shape:?}");
    let padded = join(&[&past, x], 2)?;

    let working = call.working(dtype);
    let output = Value::from_fn(dtype, x.shape(), |index| {
        let (b, c, t) = (index[0], index[1], index[2]);
        let pairs =
            (0..taps).map(|j| (weight.at(&[c, 0, j]), padded.at(&[b, c, t + j * dilation])));
        let mut z = math.dot(pairs.clone());
        if let Some(bias) = bias {
            // The bias may start the sum, or be added once the sum has been stored.
            let stored = z.to(working).bound() - z.bound();
            z = math.dot(pairs.chain([(bias.get(c), Num::exact(working, 1.0))])).allowing(stored);
        }
        if !silu {
            return z.into();
        }
        let z = z.to(working);
        self_gated(z, math.apply(Function::Sigmoid, z))
    })?;
    Ok(vec![output, padded.take(2, history, |i| length + i)?])
}
