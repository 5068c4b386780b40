//! The check, applied to chosen elements of a sweep.

use std::ops::RangeInclusive;

use opgauge_cases::Case;
use opgauge_judge::{Criteria, Expected, Limit, Measured, Verdict};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ValueInfoProto;
use opgauge_results::sweep::Sample;

use super::SweepError;
use super::operator::{FunctionKind, INPUT, Operator};
use crate::details::describe_element;
use crate::{Aligned, Check, Expect, Profile};

pub(super) struct Oracle {
    operator: Operator,
    profile: Profile,
    /// On inputs where a periodic function is large, so that its bound is fewest ULPs.
    probe: Check,
}

impl Oracle {
    pub fn new(operator: Operator, profile: &Profile) -> Result<Self, SweepError> {
        let inputs = Tensor::vector(operator.dtype, [1.0, std::f64::consts::FRAC_PI_2]);
        let probe = check(operator, profile, &inputs)?;
        if matches!(probe.rule().criteria.limit, Limit::Quantized { .. }) {
            return Err(SweepError::Request(format!(
                "the {} profile judges whole tensors, not single inputs; choose another --profile",
                profile.name()
            )));
        }
        Ok(Self { operator, profile: profile.clone(), probe })
    }

    /// A chunk for the backend. Its answers are judged later, as the screen picks them.
    pub fn unjudged(&self, inputs: &Tensor) -> Result<Check, SweepError> {
        let mut model = self.operator.model(inputs.len());
        let Expected { name, dtype, .. } = self.probed();
        model.graph.output[0] = ValueInfoProto::new(name, *dtype, inputs.shape());
        let case = Case::new(self.operator.id(), model, feed(inputs));
        Ok(Check::new(&case, &self.profile, Expect::Nothing)?)
    }

    pub fn check(&self, inputs: &Tensor) -> Result<Check, SweepError> {
        check(self.operator, &self.profile, inputs)
    }

    /// The verdict on the elements at `offsets`, and each of them as it was measured.
    pub fn judge(
        &self,
        inputs: &Tensor,
        got: &Tensor,
        offsets: &[usize],
    ) -> Result<(Verdict, Vec<Measured>), SweepError> {
        if offsets.is_empty() {
            return Ok((Verdict::SKIPPED, Vec::new()));
        }
        Ok(measure(&self.check(&gather(inputs, offsets))?, gather(got, offsets)))
    }

    /// One element, in decimal and bits.
    pub fn sample(
        &self,
        inputs: &Tensor,
        got: &Tensor,
        offset: usize,
    ) -> Result<Sample, SweepError> {
        let inputs = [(INPUT.to_owned(), gather(inputs, &[offset]))];
        let mut element = self.check(&inputs[0].1)?.judgement(0, &[gather(got, &[offset])], |it| {
            describe_element(&Aligned::new(&it.outputs[0], &inputs), 0)
        });
        let input = element.inputs.pop().unwrap_or_default();
        Ok(Sample { input, expected: element.expected, got: element.got, bound: element.bound })
    }

    fn probed(&self) -> &Expected {
        &self.probe.expected()[0][0]
    }

    /// What the screen may assume: nothing, if inputs are rounded before they are used.
    pub fn function_kind(&self) -> FunctionKind {
        if self.probed().working == self.operator.dtype {
            self.operator.function_kind
        } else {
            FunctionKind::Piecewise
        }
    }

    /// The least bound of a periodic function, in ULPs, given some of its elements nearby.
    pub fn tightest_bound(&self, nearby: &[Measured]) -> f64 {
        let (_, probes) = measure(&self.probe, self.probed().to_tensor());
        probes
            .iter()
            .chain(nearby)
            .map(|element| element.bound / element.ulp)
            .fold(f64::MAX, f64::min)
    }

    /// Whether the profile could fail one of these answers however close it is to the true value.
    pub fn may_object_to(&self, mut answers: impl Iterator<Item = f64>) -> bool {
        const ANY: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;
        let Criteria { signed_zero, function_range, .. } = self.probe.rule().criteria;
        let range = self.probed().range.clone().filter(|_| function_range).unwrap_or(ANY);
        (signed_zero || function_range)
            && answers.any(|got| (signed_zero && got == 0.0) || !range.contains(&got))
    }
}

fn check(operator: Operator, profile: &Profile, inputs: &Tensor) -> Result<Check, SweepError> {
    let case = Case::new(operator.id(), operator.model(inputs.len()), feed(inputs));
    let check = Check::new(&case, profile, Expect::Reference)?;
    Ok(check.element_by_element(operator.function_kind == FunctionKind::Piecewise))
}

/// `got` has the shape and type that `check` expects.
fn measure(check: &Check, got: Tensor) -> (Verdict, Vec<Measured>) {
    check.judgement(0, &[got], |mut it| (it.verdict, it.outputs.swap_remove(0).elements))
}

fn feed(inputs: &Tensor) -> Vec<Vec<(String, Tensor)>> {
    vec![vec![(INPUT.to_owned(), inputs.clone())]]
}

fn gather(tensor: &Tensor, offsets: &[usize]) -> Tensor {
    let bits = offsets.iter().map(|&offset| tensor.bits(offset));
    Tensor::from_bits(tensor.dtype(), vec![offsets.len()], bits)
        .expect("one element for each offset")
}
