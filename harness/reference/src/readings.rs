//! Where the spec can be read in several ways, evaluates a model under each of them in turn.
//!
//! A kernel asks [`Call::reads`](crate::call::Call::reads) whether the spec is to be read in some
//! other way. Each question that an evaluation meets leads to one more evaluation, in which the
//! answer is yes for every node of that operator.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;

use crate::error::Result;
use crate::{Error, ErrorModel, Expected, propagation};

/// Evaluations of one model on one set of inputs.
const MAX_READINGS: usize = 32;

/// The outputs of `model` under the first reading that gives any, in the graph's order.
pub fn evaluate(
    model: &ModelProto,
    inputs: &[(String, Tensor)],
    errors: &ErrorModel,
) -> Result<Vec<Expected>> {
    Readings::first(model, inputs, errors).map(|(outputs, _)| outputs)
}

/// An operator, and another way to read its spec.
type Question = (&'static str, &'static str);

/// The answers to some questions. That to any other is no.
#[derive(Clone, Debug, Default)]
pub struct Reading(Vec<(Question, bool)>);

/// What is read in another way than usual.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let taken = self.0.iter().filter(|(_, yes)| *yes);
        let parts: Vec<_> = taken.map(|((op, way), _)| format!("in {op}, {way}")).collect();
        f.write_str(&parts.join("; "))
    }
}

/// The readings that have not been evaluated yet.
#[derive(Clone, Debug, Default)]
pub struct Readings {
    left: VecDeque<Reading>,
    evaluated: usize,
}

impl Readings {
    /// As [`evaluate`], with the readings that are left.
    pub fn first(
        model: &ModelProto,
        inputs: &[(String, Tensor)],
        errors: &ErrorModel,
    ) -> Result<(Vec<Expected>, Self)> {
        opgauge_onnx::calls::check(model)?;
        let mut readings = Self::default();
        let outputs = match readings.under(Reading::default(), model, inputs, errors, &[]) {
            Err(invalid @ Error::Invalid(_)) => match readings.next(model, inputs, errors, &[]) {
                Some((_, Ok(outputs))) => outputs,
                _ => return Err(invalid),
            },
            other => other?,
        };
        Ok((outputs, readings))
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    /// The outputs under the next reading in which the model is valid. Where the spec leaves the
    /// order of an output's elements to the backend, they follow `answer` as far as it is allowed.
    pub fn next(
        &mut self,
        model: &ModelProto,
        inputs: &[(String, Tensor)],
        errors: &ErrorModel,
        answer: &[Tensor],
    ) -> Option<(Reading, Result<Vec<Expected>>)> {
        loop {
            let reading = self.left.pop_front()?;
            if self.evaluated == MAX_READINGS {
                self.left.clear();
                let cause = format!("the spec has over {MAX_READINGS} readings of the model");
                return Some((reading, Err(Error::Declined(cause))));
            }
            match self.under(reading.clone(), model, inputs, errors, answer) {
                Err(Error::Invalid(_)) => {}
                outputs => return Some((reading, outputs)),
            }
        }
    }

    fn under(
        &mut self,
        reading: Reading,
        model: &ModelProto,
        inputs: &[(String, Tensor)],
        errors: &ErrorModel,
        answer: &[Tensor],
    ) -> Result<Vec<Expected>> {
        let settled = reading.0.len();
        let reader = Reader { reading: Mutex::new(reading), answer };
        let outputs = propagation::outputs(model, inputs, errors, &reader);
        let Reading(met) = reader.reading.into_inner().unwrap_or_else(PoisonError::into_inner);
        let branch = |i: usize| Reading([&met[..i], &[(met[i].0, true)]].concat());
        self.left.extend((settled..met.len()).map(branch));
        self.evaluated += 1;
        outputs
    }
}

/// Answers the kernels' questions during one evaluation, and notes the new ones.
#[derive(Default)]
pub(crate) struct Reader<'a> {
    reading: Mutex<Reading>,
    /// The backend's outputs; empty if there are none yet.
    pub answer: &'a [Tensor],
}

impl Reader<'_> {
    pub fn reads(&self, question: Question) -> bool {
        let mut reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        let known = reading.0.iter().find(|(asked, _)| *asked == question).map(|(_, yes)| *yes);
        reading.0.extend(known.is_none().then_some((question, false)));
        known.unwrap_or(false)
    }
}
