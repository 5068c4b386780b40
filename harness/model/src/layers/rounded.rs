//! `--as`: the reference stands in for a device that holds every tensor in a 16-bit type.
//!
//! Each node is computed exactly and then rounded, so whatever goes wrong is the type's doing.

use std::collections::HashMap;

use opgauge_judge::{Criteria, Expected, Limit, Verdict, judge};
use opgauge_onnx::{DType, FloatFormat, Tensor};
use opgauge_results::layers::{Layer, Layers};
use opgauge_results::real::Real;

use super::deviation::{between, reals};
use super::masks::{Masks, is_masked, saturated};
use super::{layer, record, skipped};
use crate::{Dependence, Error, Step, Subject, Walk};

/// Storing an output loses more than this share of it only if it lies among the subnormals.
const UNDERFLOW: f64 = 1.0 / 32.0;

/// `dtype` is a float type. `progress` is told how many of the graph's nodes are done.
pub fn rounded(subject: &Subject, dtype: DType, progress: impl Fn(usize)) -> Result<Layers, Error> {
    let mut device = Device::new(dtype);
    let mut exact = Walk::new(&subject.model, &subject.inputs);
    let mut narrow = Walk::new(&subject.model, &subject.inputs);
    let (mut masks, mut nodes) = (Masks::default(), Vec::new());
    while let (Some(step), Some(drifted)) = (exact.step(), narrow.step()) {
        progress(step.index);
        let truth = match step.outputs() {
            Ok(truth) => truth,
            Err(gap) => {
                subject.tolerate(&step, &gap)?;
                nodes.push(skipped(&step, &gap));
                exact.stand_in(&step);
                narrow.stand_in(&drifted);
                continue;
            }
        };
        let carries_mask = masks.follow(&step, &truth);
        // Converters fold the other nodes at full precision, and round them when they are read.
        let mut held = truth.clone();
        if step.dependence == Dependence::Data && !step.is_deferred() {
            let (row, outputs) = device.measure(&step, &drifted, &truth, &masks, carries_mask);
            nodes.push(row);
            held = outputs.unwrap_or(held);
        }
        exact.record(&step, truth);
        narrow.record(&drifted, held);
    }

    let both = exact.outputs().zip(narrow.outputs());
    let mut layers = Layers {
        rounded_to: Some(dtype),
        outputs: both.and_then(|(truth, got)| between(&truth, &got, false)),
        ..record(subject, nodes)
    };
    layers.notes.extend(device.notes());
    Ok(layers)
}

struct Device {
    dtype: DType,
    format: &'static FloatFormat,
    /// The constants beyond the type's range, other than masks.
    clamped: Vec<String>,
    clamped_a_mask: bool,
}

impl Device {
    fn new(dtype: DType) -> Self {
        let format = dtype.float_format().unwrap_or(&FloatFormat::F64);
        Self { dtype, format, clamped: Vec::new(), clamped_a_mask: false }
    }

    /// A node's row, and its outputs when it reads what the nodes before it gave.
    fn measure(
        &mut self,
        step: &Step,
        drifted: &Step,
        truth: &[Tensor],
        masks: &Masks,
        carries_mask: bool,
    ) -> (Layer, Option<Vec<Tensor>>) {
        let (mut alone, mut drifted) = (step.clone(), drifted.clone());
        let (mut constants, mut overflowed_input) = (HashMap::new(), None);
        for operand in &mut alone.operands {
            let is_mask = masks.carries(&operand.name, &operand.tensor);
            let is_constant = operand.dependence != Dependence::Data;
            if self.is_out_of_range(&operand.tensor) {
                match (is_mask, is_constant) {
                    (true, _) => self.clamped_a_mask = true,
                    (false, true) => self.clamped.push(operand.name.clone()),
                    (false, false) => overflowed_input = Some(operand.name.clone()),
                }
            }
            operand.tensor = self.store(&operand.tensor, is_mask || is_constant);
            if is_constant {
                constants.insert(operand.name.clone(), operand.tensor.clone());
            }
        }
        for operand in &mut drifted.operands {
            let is_mask = masks.carries(&operand.name, &operand.tensor);
            let stored = constants.remove(&operand.name);
            operand.tensor = stored.unwrap_or_else(|| self.store(&operand.tensor, is_mask));
        }
        let (isolated, accumulated) = (self.run(&alone), self.run(&drifted));

        let (status, message) = match overflowed_input {
            Some(name) if masks.is_computed(&name) => {
                (Verdict::INCONCLUSIVE, Some("its input has already overflowed".to_owned()))
            }
            Some(name) => (Verdict::WRONG, Some(format!("input {name} overflows {}", self.dtype))),
            None => self.verdict(truth, isolated.as_deref().unwrap_or(truth), carries_mask),
        };
        let deviation = |got: &Option<Vec<Tensor>>| between(truth, got.as_ref()?, carries_mask);
        let row = Layer {
            isolated: deviation(&isolated),
            accumulated: deviation(&accumulated),
            ..layer(step, status, message)
        };
        (row, accumulated)
    }

    /// Cancellation is not held against a node: it only reveals the rounding of its inputs.
    fn verdict(
        &self,
        truth: &[Tensor],
        got: &[Tensor],
        carries_mask: bool,
    ) -> (Verdict, Option<String>) {
        let dtype = self.dtype;
        let pairs = truth.iter().zip(got).flat_map(|(truth, got)| reals(truth).zip(reals(got)));
        let lost = pairs.filter(|&(truth, got)| {
            truth.is_finite() && !got.is_finite() && !(carries_mask && is_masked(truth))
        });
        let (count, largest) =
            lost.fold((0, 0.0f64), |(count, largest), it| (count + 1, largest.max(it.0.abs())));
        let elements: usize = truth.iter().map(Tensor::len).sum();
        if count > 0 {
            let message = match largest > self.format.max() {
                true => format!(
                    "{count} of {elements} elements overflow {dtype}: the largest is {}, and the limit {}",
                    Real(largest),
                    Real(self.format.max())
                ),
                false => format!(
                    "{count} of {elements} elements become NaN or infinite once its inputs are {dtype}"
                ),
            };
            return (Verdict::WRONG, Some(message));
        }
        let stored: Vec<_> = truth.iter().map(|tensor| self.store(tensor, false)).collect();
        match between(truth, &stored, carries_mask).map(|loss| loss.relative) {
            Some(loss) if loss.0 > UNDERFLOW => {
                let share = Real(100.0 * loss.0);
                (
                    Verdict::IMPRECISE,
                    Some(format!("its output underflows {dtype}, losing {share}%")),
                )
            }
            _ => {
                // What is left is whether the type holds the output, to within one rounding.
                let (rtol, atol) = (self.format.unit_roundoff(), self.format.min_positive());
                let criteria =
                    Criteria { limit: Limit::Tolerance { rtol, atol }, ..Criteria::default() };
                let clamped = |tensor| {
                    if carries_mask {
                        saturated(tensor, self.format)
                    } else {
                        Tensor::clone(tensor)
                    }
                };
                let truth: Vec<_> = truth.iter().map(clamped).collect();
                let expected: Vec<_> =
                    truth.iter().map(|it| Expected::from_tensor("", it)).collect();
                let held: Vec<_> = truth.iter().map(|tensor| self.store(tensor, false)).collect();
                let judgement = judge(&expected, &held, &criteria);
                (judgement.verdict, judgement.reason)
            }
        }
    }

    fn run(&self, step: &Step) -> Option<Vec<Tensor>> {
        Some(step.outputs().ok()?.iter().map(|tensor| self.store(tensor, false)).collect())
    }

    fn is_out_of_range(&self, tensor: &Tensor) -> bool {
        let overflows = |x: f64| x.abs() > self.format.max() && self.format.round(x).is_infinite();
        is_wide(tensor) && reals(tensor).any(|x| x.is_finite() && overflows(x))
    }

    /// The values that the device would hold, in the tensor's own type.
    fn store(&self, tensor: &Tensor, saturate: bool) -> Tensor {
        if !is_wide(tensor) {
            return tensor.clone();
        }
        let limit = if saturate { self.format.max() } else { f64::INFINITY };
        let round =
            |x: f64| self.format.round(if x.is_finite() { x.clamp(-limit, limit) } else { x });
        let values = reals(tensor).map(round);
        let bits = |x: f64| match tensor.dtype() {
            DType::F32 => (x as f32).to_bits().into(),
            _ => x.to_bits(),
        };
        Tensor::from_bits(tensor.dtype(), tensor.shape().to_vec(), values.map(bits))
            .expect("the shape is unchanged")
    }

    fn notes(mut self) -> impl Iterator<Item = String> {
        let dtype = self.dtype;
        self.clamped.sort();
        self.clamped.dedup();
        let mask = self.clamped_a_mask.then(|| {
            format!("a mask lies beyond {dtype}, and was clamped to its range, as converters do")
        });
        let clamped = self.clamped.into_iter();
        clamped
            .map(move |name| format!("constant {name} was clamped to the range of {dtype}"))
            .chain(mask)
    }
}

fn is_wide(tensor: &Tensor) -> bool {
    matches!(tensor.dtype(), DType::F32 | DType::F64)
}
