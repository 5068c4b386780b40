//! Follows a model beside another computation of it, and sees what error each stretch adds.
//!
//! Where the other's value is seen, the reference goes on from that. So the difference at the next
//! value that is seen is the doing of the nodes in between, and not of those before them.

use std::collections::HashSet;

use opgauge_onnx::{DType, Tensor};

use crate::check::Precision;
use crate::deviation::{between, reals};
use crate::layers::masks::Masks;
use crate::trace::Trace;
use crate::{Dependence, Error, Gap, Step, Walk, Watch};

/// The errors that are kept take no more bytes than this. The smallest are dropped first.
const MOST_BYTES: usize = 1 << 27;

/// Another computation of the model: a backend, a 16-bit device, or a quantised form of it.
pub(crate) trait Source<'a> {
    /// Is called before the node at `index`, when `walk` holds all that it and later nodes read.
    fn prepare(&mut self, _index: usize, _walk: &Walk<'a>) -> Result<(), Error> {
        Ok(())
    }

    /// Its value of each of the step's outputs, where that can be seen.
    fn give(&mut self, step: &Step<'a>) -> Result<Vec<Option<Tensor>>, Error>;
}

/// One node, as the survey passes it.
pub(crate) struct VisitedNode<'s, 'a> {
    /// With the operands that the source had, as far as those were seen.
    pub step: &'s Step<'a>,
    /// What it should give for those.
    pub local: &'s Result<Vec<Tensor>, Gap>,
    /// What it gives in the true model.
    pub truth: &'s [Tensor],
    pub seen: &'s [Option<Tensor>],
    pub carries_mask: bool,
}

/// An error that the nodes behind a value add to it.
pub(crate) struct LocalError<'a> {
    pub value: &'a str,
    /// Its RMS over that of the value.
    pub relative: f64,
    /// What was seen, less what should have been. `None` if the shapes differ.
    pub delta: Option<Tensor>,
}

#[derive(Default)]
pub(crate) struct Survey<'a> {
    /// Those that are more than one rounding.
    pub local_errors: Vec<LocalError<'a>>,
    pub seen: HashSet<&'a str>,
    pub outputs: Option<Vec<Tensor>>,
}

pub(crate) fn survey<'a>(
    trace: &Trace<'a>,
    source: &mut dyn Source<'a>,
    precision: Precision,
    watch: Watch,
    each: &mut dyn FnMut(VisitedNode<'_, 'a>),
) -> Result<Survey<'a>, Error> {
    let walk = || Walk::new(&trace.piece.model, &trace.piece.inputs);
    let (mut exact, mut drifted, mut masks) = (walk(), walk(), Masks::default());
    let (mut survey, count) = (Survey::default(), trace.graph().node.len());
    while let Some(true_step) = exact.step() {
        watch.go_on()?;
        (watch.say)(&format!("measuring node {} of {count}", true_step.index + 1));
        source.prepare(true_step.index, &drifted)?;
        let Some(step) = drifted.step() else { break };
        let (truth, local) = rayon::join(
            || true_step.outputs(),
            || (step.dependence == Dependence::Data).then(|| step.outputs()),
        );
        let local = local.unwrap_or_else(|| truth.clone());
        let seen =
            if step.dependence == Dependence::Data { source.give(&step)? } else { Vec::new() };
        let (true_outputs, own) =
            (truth.as_deref().unwrap_or_default(), local.as_deref().unwrap_or_default());
        let carries_mask = masks.follow(&true_step, true_outputs);
        // A backend may add an axis of 1 inside a model, and do no harm by it.
        let like_its_own = |(at, seen): (usize, Option<Tensor>)| match (seen, own.get(at)) {
            (Some(seen), Some(own)) => {
                Some(seen.reshape(own.shape().to_vec()).unwrap_or(seen).convert(own.dtype()))
            }
            (seen, _) => seen,
        };
        let seen: Vec<_> = seen.into_iter().enumerate().map(like_its_own).collect();
        each(VisitedNode {
            step: &step,
            local: &local,
            truth: true_outputs,
            seen: &seen,
            carries_mask,
        });

        let mut held = own.to_vec();
        let is_spoilt = step.operands.iter().zip(&true_step.operands).any(|(it, truth)| {
            it.tensor != truth.tensor && has_special(&it.tensor) && !has_special(&truth.tensor)
        });
        for ((name, seen), own) in step.output_names().zip(&seen).zip(&mut held) {
            let Some(seen) = seen else { continue };
            survey.seen.insert(name);
            survey
                .keep(local_error(name, own, seen, precision, carries_mask).filter(|_| !is_spoilt));
            if seen.shape() == own.shape() {
                own.clone_from(seen);
            }
        }
        match (
            &local,
            &truth,
            seen.into_iter().collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()),
        ) {
            (Ok(_), ..) => drifted.record(&step, held),
            (_, _, Some(seen)) => {
                exact.record(&true_step, truth.unwrap_or_else(|_| seen.clone()));
                drifted.record(&step, seen);
                continue;
            }
            (_, Ok(truth), _) => drifted.record(&step, truth.clone()),
            _ => drifted.stand_in(&step),
        }
        match truth {
            Ok(truth) => exact.record(&true_step, truth),
            Err(_) => exact.stand_in(&true_step),
        }
    }
    Ok(Survey { outputs: drifted.outputs(), ..survey })
}

impl<'a> Survey<'a> {
    fn keep(&mut self, local_error: Option<LocalError<'a>>) {
        let Some(local_error) = local_error else { return };
        self.local_errors.push(local_error);
        let bytes =
            |local_error: &LocalError| local_error.delta.as_ref().map_or(0, |it| it.bytes().len());
        while self.local_errors.len() > 1
            && self.local_errors.iter().map(bytes).sum::<usize>() > MOST_BYTES
        {
            let by_size = |a: &usize, b: &usize| {
                self.local_errors[*a].relative.total_cmp(&self.local_errors[*b].relative)
            };
            let least = (0..self.local_errors.len()).rev().min_by(by_size).unwrap_or(0);
            self.local_errors.remove(least);
        }
    }
}

/// Whether it holds NaN or +∞. A mask may well be −∞.
fn has_special(tensor: &Tensor) -> bool {
    tensor.dtype().is_float() && reals(tensor).any(|x| x.is_nan() || x == f64::INFINITY)
}

fn local_error<'a>(
    value: &'a str,
    own: &Tensor,
    seen: &Tensor,
    precision: Precision,
    carries_mask: bool,
) -> Option<LocalError<'a>> {
    if own == seen {
        return None;
    }
    let Some(deviation) =
        between(std::slice::from_ref(own), std::slice::from_ref(seen), carries_mask)
    else {
        return Some(LocalError { value, relative: f64::INFINITY, delta: None });
    };
    // A mask that the device cannot hold stays one, at whatever size.
    let edge = precision.format(own.dtype()).map_or(f64::INFINITY, |format| format.max());
    let is_same = |a: f64, b: f64| {
        a == b || !a.is_finite() || (carries_mask && a <= -edge && b <= -edge / 2.0)
    };
    let pairs = || {
        reals(own)
            .zip(reals(seen))
            .map(|(a, b)| if is_same(a, b) { (0.0, 0.0) } else { (a, b - a) })
    };
    let size = (pairs().map(|it| it.0 * it.0).sum::<f64>() / own.len() as f64).sqrt();
    let is_rounding =
        |(x, delta): (f64, f64)| delta.abs() <= precision.amplitude(own.dtype()) * (x.abs() + size);
    if pairs().all(is_rounding) {
        return None;
    }
    let delta = Tensor::from_values(DType::F32, own.shape().to_vec(), pairs().map(|it| it.1)).ok();
    Some(LocalError { value, relative: deviation.relative.0, delta })
}
