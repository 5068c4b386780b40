//! One case's check, to which altered references are put as backends.

use std::sync::LazyLock;

use opgauge_cases::Case;
use opgauge_engine::{Check, Expect, Obstacle, Profile};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;
use opgauge_reference::{Emulation, Error, ErrorModel, Expected, evaluate};
use opgauge_results::{CaseResult, Status};
use opgauge_runners::Outcome;

use crate::faults::SeededFault;

static STANDARD: LazyLock<Profile> = LazyLock::new(Profile::standard);

/// What a case makes of a fault, from the least telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Missed,
    /// The fault leaves no valid model, as when weights no longer fit without their `group`.
    NoAnswer,
    Caught,
}

pub struct CaseUnderTest(Check);

impl CaseUnderTest {
    pub fn new(case: &Case) -> Result<Self, Obstacle> {
        Check::new(case, &STANDARD, Expect::Reference).map(Self)
    }

    pub fn is_conclusive(&self) -> bool {
        let mut sets = self.0.expected().iter().enumerate();
        sets.all(|(set, expected)| self.0.verdict(set, &tensors(expected)) == Status::Pass)
    }

    pub fn under_variant(&self, variant: Emulation) -> CaseResult {
        self.answered_by(self.0.model(), variant)
    }

    /// The result when another model stands in for the case's own.
    pub fn answered_by(&self, model: &ModelProto, variant: Emulation) -> CaseResult {
        let errors = ErrorModel { emulation: Some(variant), ..ErrorModel::default() };
        let answer =
            |inputs: &Vec<_>| tensors(&evaluate(model, inputs, &errors).unwrap_or_default());
        self.0.judge(&Outcome::answered(self.0.inputs().iter().map(answer)))
    }

    /// Only an answer that the judge fails counts. A model that the fault makes invalid has none.
    pub fn fails_under(&self, fault: &SeededFault) -> bool {
        self.effect_of(fault) == Effect::Caught
    }

    pub fn effect_of(&self, fault: &SeededFault) -> Effect {
        let effect = |set: usize| {
            let (mut model, mut inputs) = (self.0.model().clone(), self.0.inputs()[set].clone());
            let mut outputs = match fault.spoil_case(&mut model, &mut inputs) {
                false => tensors(&self.0.expected()[set]),
                true => {
                    model.graph.output.iter_mut().for_each(|output| output.r#type = None);
                    match evaluate(&model, &inputs, &ErrorModel::default()) {
                        Ok(outputs) => tensors(&outputs),
                        Err(Error::Panicked(cause)) => panic!("{fault:?}: {cause}"),
                        Err(_) => return Effect::NoAnswer,
                    }
                }
            };
            fault.spoil_outputs(&mut outputs);
            if self.0.verdict(set, &outputs).is_failure() { Effect::Caught } else { Effect::Missed }
        };
        (0..self.0.inputs().len()).map(effect).max().unwrap_or(Effect::Missed)
    }
}

fn tensors(outputs: &[Expected]) -> Vec<Tensor> {
    outputs.iter().map(Expected::to_tensor).collect()
}
