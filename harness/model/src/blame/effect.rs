//! What some local errors do to a model's outputs: the reference runs it again, and makes just those.

use std::collections::HashMap;

use opgauge_onnx::Tensor;

use super::survey::LocalError;
use crate::check::Expectation;
use crate::deviation::{mapped, of_worst, reals};
use crate::pass::{self, Halt};
use crate::{Error, Walk, Watch};

/// Errors below this add up, so that one can be taken from another. Larger ones mask each other.
const LINEAR: f64 = 0.25;

pub(crate) struct Effects<'e> {
    pub expectation: &'e Expectation,
    /// The outputs whose error is to be explained.
    pub answer: &'e [Tensor],
    pub local_errors: &'e [LocalError<'e>],
    pub watch: Watch<'e>,
}

/// What a set of local errors does by itself.
pub(crate) struct Effect {
    /// By position in [`Effects::local_errors`].
    pub local_errors: Vec<usize>,
    pub outputs: Vec<Tensor>,
    /// Their relative error. It is infinite if they are misshapen or lost.
    pub error: f64,
}

impl Effects<'_> {
    pub fn total(&self) -> f64 {
        self.error(self.answer)
    }

    fn error(&self, outputs: &[Tensor]) -> f64 {
        of_worst(&self.expectation.truth, outputs).map_or(f64::INFINITY, |it| it.relative.0)
    }

    pub fn of(&self, local_errors: Vec<usize>) -> Result<Effect, Error> {
        (self.watch.say)("measuring what each fault does to the outputs");
        let deltas = local_errors
            .iter()
            .map(|&at| Some((self.local_errors[at].value, self.local_errors[at].delta.as_ref()?)));
        let Some(deltas) = deltas.collect::<Option<HashMap<_, _>>>() else {
            return Ok(Effect { local_errors, outputs: Vec::new(), error: f64::INFINITY });
        };
        let piece = &self.expectation.piece;
        let replayed =
            pass::run(Walk::new(&piece.model, &piece.inputs), self.watch, &mut |step, it| {
                for (name, tensor) in step.output_names().zip(&mut it.outputs) {
                    if let Some(delta) = deltas.get(name).filter(|it| it.shape() == tensor.shape())
                    {
                        let mut delta = reals(delta);
                        *tensor = mapped(tensor, |_, x| x + delta.next().unwrap_or(0.0));
                    }
                }
            });
        let outputs = match replayed {
            Err(Halt::Stopped) => return Err(Error::Stopped),
            replayed => replayed.unwrap_or_default(),
        };
        Ok(Effect { local_errors, error: self.error(&outputs), outputs })
    }

    /// The part of the error that goes away without `effect`, which is one of `all`.
    pub fn share(&self, effect: &Effect, all: &[&Effect]) -> Result<f64, Error> {
        let total = self.total();
        let left = if total < LINEAR && effect.error < LINEAR {
            let less = |((answer, alone), truth): ((&Tensor, &Tensor), &Tensor)| {
                let mut parts = reals(alone).zip(reals(truth)).map(|(alone, truth)| alone - truth);
                mapped(answer, |_, x| x - parts.next().filter(|it| it.is_finite()).unwrap_or(0.0))
            };
            let triples = self.answer.iter().zip(&effect.outputs).zip(&self.expectation.truth);
            self.error(&triples.map(less).collect::<Vec<_>>())
        } else if all.iter().map(|it| it.error).sum::<f64>() < total.min(1.0) / 4.0 {
            // What is known does not account for the error.
            total.min(1.0) - effect.error
        } else {
            let others = all
                .iter()
                .flat_map(|it| &it.local_errors)
                .filter(|at| !effect.local_errors.contains(at));
            match others.copied().collect::<Vec<_>>() {
                others if others.is_empty() => 0.0,
                others => self.of(others)?.error,
            }
        };
        // An answer that is all error cannot be more so.
        Ok((1.0 - left.min(1.0) / total.clamp(f64::MIN_POSITIVE, 1.0)).clamp(0.0, 1.0))
    }
}
