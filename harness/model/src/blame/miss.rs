//! Tells whether a part of a unit has the unit's own fault.

use opgauge_onnx::Tensor;

use super::{ALIKE, LocalError};
use crate::check::{Expectation, Precision, judge_answer};
use crate::deviation::of_worst;
use crate::{Error, Lab, Piece, Walk, pass};

/// A unit that is cut out, with the wrong answer that the backend gives for it.
pub(super) struct Miss<'m> {
    unit: Expectation,
    answer: Vec<Tensor>,
    is_misshapen: bool,
    lab: Lab<'m>,
}

impl<'m> Miss<'m> {
    /// `None` unless the unit misses by about as much as it did in the real graph.
    pub fn of(
        piece: &Piece,
        local_error: &LocalError,
        precision: Precision,
        lab: Lab<'m>,
    ) -> Result<Option<Self>, Error> {
        let Some(unit) = Expectation::of(piece, precision, lab.watch)? else { return Ok(None) };
        let mut miss =
            Self { unit, answer: Vec::new(), is_misshapen: local_error.delta.is_none(), lab };
        let Some((answer, is_misshapen)) = miss.ask(piece, &miss.unit.truth)? else {
            return Ok(None);
        };
        let error = of_worst(&miss.unit.truth, &answer).map_or(f64::INFINITY, |it| it.relative.0);
        let misses = match miss.is_misshapen {
            true => is_misshapen,
            false => {
                error * ALIKE >= local_error.relative.min(1.0)
                    && judge_answer(&miss.unit, &answer, lab)?.finding.status.is_failure()
            }
        };
        miss.answer = answer;
        Ok(misses.then_some(miss))
    }

    /// The backend's answer in the true shapes where it can take them, and whether it had others.
    fn ask(&self, piece: &Piece, truth: &[Tensor]) -> Result<Option<(Vec<Tensor>, bool)>, Error> {
        let mut piece = piece.clone();
        piece.declare(truth);
        let outcome = self.lab.try_piece(&piece)?.outcome;
        let Some(pairs) = outcome.answer(0).map(|got| got.iter().zip(truth)) else {
            return Ok(None);
        };
        let like = |(got, truth): (&Tensor, &Tensor)| {
            got.reshape(truth.shape().to_vec()).unwrap_or_else(|_| got.clone())
        };
        Ok(Some((
            pairs.clone().map(like).collect(),
            pairs.into_iter().any(|(got, truth)| got.shape() != truth.shape()),
        )))
    }

    /// Whether some of the unit's nodes have the same fault: with the backend's answer for them and the
    /// reference for the rest, the unit must go wrong as it did. Any other fault of theirs is our doing.
    pub fn lies_in(&self, part: &Piece) -> Result<bool, Error> {
        let Self { unit, answer, lab, .. } = self;
        let Some(own) = Expectation::of(part, unit.precision, lab.watch)? else { return Ok(false) };
        let Some((got, is_misshapen)) = self.ask(part, &own.truth)? else { return Ok(false) };
        if self.is_misshapen {
            return Ok(is_misshapen);
        }
        let mut is_used = false;
        let replayed = pass::run(
            Walk::new(&unit.piece.model, &unit.piece.inputs),
            lab.watch,
            &mut |step, it| {
                for (name, tensor) in step.output_names().zip(&mut it.outputs) {
                    let theirs = part
                        .model
                        .graph
                        .output
                        .iter()
                        .zip(&got)
                        .find(|(output, _)| output.name == name);
                    if let Some((_, theirs)) = theirs.filter(|(_, it)| {
                        (it.dtype(), it.shape()) == (tensor.dtype(), tensor.shape())
                    }) {
                        (*tensor, is_used) = (theirs.clone(), true);
                    }
                }
            },
        );
        // The nodes of a loop run many times, so no one answer can stand for them.
        if !is_used {
            return Ok(judge_answer(&own, &got, *lab)?.finding.status.is_failure());
        }
        let distance =
            |a: &[Tensor], b: &[Tensor]| of_worst(a, b).map_or(f64::INFINITY, |it| it.relative.0);
        let Ok(replayed) = replayed else { return Ok(false) };
        let (error, theirs) = (distance(&unit.truth, answer), distance(&unit.truth, &replayed));
        Ok(if error.is_finite() {
            distance(answer, &replayed) <= error.min(1.0) / 2.0
        } else {
            !theirs.is_finite()
        })
    }
}
