//! RNN, GRU and LSTM: each one's step, as the spec's equations.

mod activation;
mod layer;

use self::layer::{CellKind, run};
use super::{Operator, multi};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::Result;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] =
    &[multi("GRU", gru), multi("LSTM", lstm), multi("RNN", rnn)];

fn rnn(call: &Call) -> Result<Vec<Value>> {
    run(call, &CellKind { gates: 1, states: 1, activations: &["Tanh"] }, |step, state| {
        vec![step.gate(0, &state[0]).into_iter().map(|x| step.activate(0, x)).collect()]
    })
}

fn gru(call: &Call) -> Result<Vec<Value>> {
    let linear_before_reset: bool = call.attribute("linear_before_reset")?;
    let cell = CellKind { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"] };
    run(call, &cell, |step, state| {
        let old = &state[0];
        let [z, r] = [0, 1].map(|gate| step.gate(gate, old));
        let r = step.each(|n| step.activate(0, r[n]));
        let h = if linear_before_reset {
            let recurrent = step.recurrent_part(2, old);
            step.each(|n| step.input_part(2, n) + r[n] * recurrent[n])
        } else {
            step.gate(2, &step.each(|n| r[n] * old[n]))
        };
        vec![step.each(|n| {
            let (z, h) = (step.activate(0, z[n]), step.activate(1, h[n]));
            blend(z, old[n], h)
        })]
    })
}

/// `(1 - z) * new + z * old`. The error of `z` counts once, as it is the same in both terms.
fn blend(z: Num, old: Num, new: Num) -> Num {
    let (held, gap) = (z.sample(0.0), (old.value() - new.value()).abs() + new.bound());
    // It is also computed as `new + z * (old - new)`, which rounds terms as large as the gap.
    let error = z.bound() * gap + z.working().rounding(gap);
    ((1.0 - held) * new + held * old).allowing(error)
}

fn lstm(call: &Call) -> Result<Vec<Value>> {
    let coupled: bool = call.attribute("input_forget")?;
    // The spec clips "the input of activations", which is read as the gates' alone, or as h's too.
    let clips_cell = call.optional_attribute::<f64>("clip")?.is_some()
        && call.reads("`clip` applies to the cell's state too");
    let cell = CellKind { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"] };
    run(call, &cell, |step, state| {
        let old = &state[1];
        let [i, o, f, c] = [0, 1, 2, 3].map(|gate| step.gate(gate, &state[0]));
        let new = step.each(|n| {
            let i = step.activate(0, step.with_peephole(0, n, i[n], old[n]));
            let c = step.activate(1, c[n]);
            // Coupled, the cell forgets as much as it takes in: the forget gate is 1 − i.
            if coupled {
                return blend(i, c, old[n]);
            }
            step.activate(0, step.with_peephole(2, n, f[n], old[n])) * old[n] + i * c
        });
        let hidden = step.each(|n| {
            let h = if clips_cell {
                step.activate(2, new[n])
            } else {
                step.activate_unclipped(2, new[n])
            };
            step.activate(0, step.with_peephole(1, n, o[n], new[n])) * h
        });
        vec![hidden, new]
    })
}
