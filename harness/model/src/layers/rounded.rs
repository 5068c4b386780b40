//! `--as`: the reference stands in for a device that holds every tensor in a 16-bit type.
//!
//! Each node is computed exactly and then rounded, so whatever goes wrong is the type's doing.

use opgauge_judge::{Criteria, Expected, Limit, Verdict, judge};
use opgauge_onnx::{DType, FloatFormat, Tensor};
use opgauge_reference::Error::Invalid;
use opgauge_results::audit::Finding;
use opgauge_results::layers::Layers;
use opgauge_results::real::Real;

use super::masks::{is_masked, saturated};
use super::{accuse, record, row};
use crate::blame::{self, Effects, Source, VisitedNode};
use crate::check::{self, Precision, Standard};
use crate::deviation::{between, largest, mapped, of_worst, reals};
use crate::error::was_stopped;
use crate::pass::{self, Halt};
use crate::trace::Trace;
use crate::{Dependence, Error, Gap, Piece, Step, Subject, Walk, Watch};

/// A node loses more than this share of its output only through the range of the type.
const LOSS: f64 = 1.0 / 32.0;

/// `dtype` is a float type.
pub fn rounded(subject: &Subject, dtype: DType, watch: Watch) -> Result<Layers, Error> {
    let mut layers = Layers { rounded_to: Some(dtype), ..record(subject) };
    layers.stopped = was_stopped(measure(subject, Device::new(dtype), watch, &mut layers))?;
    Ok(layers)
}

fn measure(
    subject: &Subject,
    mut device: Device,
    watch: Watch,
    layers: &mut Layers,
) -> Result<(), Error> {
    let (precision, dtype) = (Precision::rounding_to(device.dtype), device.dtype);
    let check = layers.check.insert(check::stopped(subject, None));
    check.rounded_to = Some(dtype);
    let standard = Standard::new(subject, precision, watch)?;
    let model = crate::inline::inlined(&subject.model);
    let piece = |inputs: &_| Piece { model: model.clone(), inputs: Clone::clone(inputs) };
    let answers = standard.samples.iter().map(|inputs| device.run(&piece(inputs), watch));
    let answers = answers.collect::<Result<Vec<_>, _>>()?;
    let failure = match answers.iter().find_map(|answer| answer.as_ref().err()) {
        // The true model is valid, so rounding has changed some size or index.
        Some(gap @ Gap::Reference(Invalid(_))) if standard.expectations.is_ok() => {
            Finding::new(Verdict::WRONG, format!("in {dtype} it does not run: {gap}"))
        }
        _ => Finding::new(Verdict::SKIPPED, format!("the reference cannot run it in {dtype}")),
    };
    let answers: Vec<_> = answers.into_iter().map(Result::ok).collect();
    let sample = standard.rule(check, &answers, &failure, None, watch)?;
    let is_wrong = check.finding.status.is_failure();

    let piece = piece(&standard.samples[sample]);
    let (trace, judge, mut clamped_a_mask) = (Trace::new(&piece, watch)?, device, false);
    layers.folded = trace.graph().node.len() - trace.data_nodes().count();
    let survey = blame::survey(&trace, &mut device, precision, watch, &mut |visited| {
        if visited.step.dependence == Dependence::Data && !visited.step.is_deferred() {
            let (status, message) = judge.verdict(&visited);
            clamped_a_mask |= visited.carries_mask && judge.unheld(visited.step).is_some();
            layers.nodes.push(row(&visited, status, message));
        }
    })?;
    if clamped_a_mask {
        layers.notes.push(format!(
            "a mask lies beyond {dtype}, and was clamped to its range, as converters do"
        ));
    }
    // Other inputs may make an overflow matter, so the first is named even if these outputs survive it.
    let first = layers.nodes.iter().find(|row| row.status.is_failure()).map(|row| row.name.clone());
    layers.first_culprit.clone_from(&first);
    let Some((expectation, answer)) = standard.expectation(sample).zip(answers[sample].as_ref())
    else {
        return Ok(());
    };
    layers.outputs = of_worst(&expectation.truth, answer);
    if is_wrong {
        let effects = Effects { expectation, answer, local_errors: &survey.local_errors, watch };
        let mut faults = blame::suspects(&trace, &survey, &effects)?;
        for fault in &mut faults {
            let own = layers.nodes.iter().find(|row| row.name == fault.places[0][0].label());
            let message =
                own.filter(|row| row.status.is_failure()).and_then(|row| row.message.clone());
            fault.finding.message = message.or(fault.finding.message.take());
        }
        accuse(layers, &blame::ranked(faults, &effects)?);
    }
    layers.first_culprit = first.or(layers.first_culprit.take());
    Ok(())
}

#[derive(Clone, Copy)]
struct Device {
    dtype: DType,
    format: &'static FloatFormat,
}

impl<'a> Source<'a> for Device {
    fn give(&mut self, step: &Step<'a>) -> Result<Vec<Option<Tensor>>, Error> {
        Ok(self.outputs(step).into_iter().flatten().map(Some).collect())
    }
}

impl Device {
    fn new(dtype: DType) -> Self {
        Self { dtype, format: dtype.float_format().unwrap_or(&FloatFormat::F64) }
    }

    fn run(&self, piece: &Piece, watch: Watch) -> Result<Result<Vec<Tensor>, Gap>, Error> {
        (watch.say)(&format!("running the model in {}", self.dtype));
        let outputs = pass::run_with(Walk::new(&piece.model, &piece.inputs), watch, &mut |step| {
            // Converters fold the other nodes at full precision, and round them when they are read.
            self.outputs(step).filter(|_| step.dependence == Dependence::Data)
        });
        match outputs {
            Err(Halt::Stopped) => Err(Error::Stopped),
            Err(Halt::Gap(gap)) => Ok(Err(gap)),
            Ok(outputs) => Ok(Ok(outputs)),
        }
    }

    /// Constants are clamped to the type's range, as converters do.
    fn outputs(&self, step: &Step) -> Option<Vec<Tensor>> {
        let mut step = step.clone();
        for operand in &mut step.operands {
            let is_constant = operand.dependence != Dependence::Data;
            operand.tensor = self.store(&operand.tensor, is_constant);
        }
        Some(step.outputs().ok()?.iter().map(|tensor| self.store(tensor, false)).collect())
    }

    /// The values that the device would hold, in the tensor's own type.
    fn store(&self, tensor: &Tensor, saturate: bool) -> Tensor {
        let limit = if saturate { self.format.max() } else { f64::INFINITY };
        match tensor.dtype() {
            DType::F32 | DType::F64 => mapped(tensor, |_, x| {
                self.format.round(if x.is_finite() { x.clamp(-limit, limit) } else { x })
            }),
            _ => tensor.clone(),
        }
    }

    /// An operand that lies beyond the type's range, in words.
    fn unheld(&self, step: &Step) -> Option<String> {
        let reals = step.operands.iter().filter(|it| it.tensor.dtype().is_float());
        let mut sizes = reals.map(|operand| (operand, largest(&operand.tensor)));
        let (operand, size) = sizes.find(|it| self.format.round(it.1).is_infinite())?;
        let role = if operand.dependence == Dependence::Data { "input" } else { "constant" };
        Some(format!("{role} {} does not fit {}: {}", operand.name, self.dtype, self.beyond(size)))
    }

    fn beyond(&self, size: f64) -> String {
        let limit = self.format.max();
        let limit = if limit < 1e6 { limit.to_string() } else { Real(limit).to_string() };
        format!("the largest is {}, and the limit {limit}", Real(size))
    }

    /// Cancellation is not held against a node: it only reveals the rounding of its inputs.
    fn verdict(&self, visited: &VisitedNode) -> (Verdict, Option<String>) {
        let VisitedNode { step, carries_mask, .. } = *visited;
        let (dtype, got): (_, Vec<_>) =
            (self.dtype, visited.seen.iter().flatten().cloned().collect());
        let own = match visited.local {
            Ok(own) => own,
            Err(gap @ Gap::Reference(Invalid(_))) if !visited.truth.is_empty() => {
                let message = format!("its inputs have already gone wrong in {dtype}: {gap}");
                return (Verdict::INCONCLUSIVE, Some(message));
            }
            Err(gap) => {
                return (Verdict::SKIPPED, Some(format!("{gap}; later nodes are fed a stand-in")));
            }
        };
        let is_spoilt =
            between(visited.truth, own, carries_mask).is_some_and(|it| it.non_finite > 0);
        let loss = |got: &[Tensor]| between(own, got, carries_mask).map_or(0.0, |it| it.relative.0);
        let pairs = own.iter().zip(&got).flat_map(|(own, got)| reals(own).zip(reals(got)));
        let lost = pairs.filter(|&(own, got)| {
            own.is_finite() && !got.is_finite() && !(carries_mask && is_masked(own))
        });
        let (count, size) =
            lost.fold((0, 0.0f64), |(count, size), it| (count + 1, size.max(it.0.abs())));
        let elements: usize = own.iter().map(Tensor::len).sum();
        let stored: Vec<_> = own.iter().map(|tensor| self.store(tensor, carries_mask)).collect();
        let (status, message) = match self.unheld(step).filter(|_| loss(&got) > LOSS) {
            _ if is_spoilt => {
                (Verdict::INCONCLUSIVE, "its input has already overflowed".to_owned())
            }
            Some(unheld) => (Verdict::WRONG, unheld),
            None if size > self.format.max() => (
                Verdict::WRONG,
                format!("{count} of {elements} elements overflow {dtype}: {}", self.beyond(size)),
            ),
            None if count > 0 => (
                Verdict::WRONG,
                format!(
                    "{count} of {elements} elements become NaN or infinite once its inputs are {dtype}"
                ),
            ),
            None if loss(&stored) > LOSS => (
                Verdict::IMPRECISE,
                format!("its output underflows {dtype}, losing {}%", Real(100.0 * loss(&stored))),
            ),
            None => return self.holds(own, &stored, carries_mask),
        };
        (status, Some(message))
    }

    /// Whether the type holds the outputs, to within one rounding.
    fn holds(
        &self,
        own: &[Tensor],
        stored: &[Tensor],
        carries_mask: bool,
    ) -> (Verdict, Option<String>) {
        let (rtol, atol) = (self.format.unit_roundoff(), self.format.min_positive());
        let criteria = Criteria { limit: Limit::Tolerance { rtol, atol }, ..Criteria::default() };
        let expected = |it: &Tensor| match carries_mask && it.dtype().is_float() {
            true => Expected::from_tensor("", &saturated(it, self.format)),
            false => Expected::from_tensor("", it),
        };
        let expected: Vec<_> = own.iter().map(expected).collect();
        let judgement = judge(&expected, stored, &criteria);
        (judgement.verdict, judgement.reason)
    }
}
