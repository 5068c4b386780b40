//! Finds the reading of the spec under which an answer does best.

use std::borrow::Cow;

use opgauge_judge::{Expected, Judgement, Measured, Verdict, judge};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;
use opgauge_reference::{ErrorModel, Readings};
use opgauge_results::Status;

use super::Check;

/// What is needed to evaluate a case again, which is done only for an answer that does not pass.
pub(super) struct OtherReadings {
    pub model: ModelProto,
    pub errors: ErrorModel,
    /// For each data set.
    pub left: Vec<Readings>,
}

impl Check {
    /// Shows `read` the judgement of one data set's outputs, and a note if that is under another
    /// reading than the first.
    pub(super) fn under_best_reading<T>(
        &self,
        set: usize,
        got: &[Tensor],
        read: impl FnOnce(Judgement, Option<String>) -> T,
    ) -> T {
        let (first, criteria) = (&self.expected()[set], &self.rule().criteria);
        let judgement = judge(first, got, criteria);
        let others = self.other_readings.as_deref().filter(|_| judgement.verdict != Status::Pass);
        let Some(OtherReadings { model, errors, left }) = others else {
            return read(judgement, None);
        };
        let mut best = (rank(&judgement), Cow::Borrowed(first), None);
        let (mut left, mut unknown) = (left[set].clone(), None);
        drop(judgement);
        while best.0.0 > 0
            && let Some((reading, outputs)) = left.next(model, &self.inputs()[set], errors, got)
        {
            match outputs.map(|outputs| described_like(first, outputs)) {
                Ok(outputs) => {
                    let rank = rank(&judge(&outputs, got, criteria));
                    if rank < best.0 {
                        best = (rank, Cow::Owned(outputs), Some(reading));
                    }
                }
                Err(error) => unknown = Some(error),
            }
        }
        let mut judgement = judge(&best.1, got, criteria);
        if let Some(error) = unknown.filter(|_| judgement.verdict.is_failure()) {
            let reason = format!("the answer may be right under another reading: {error}");
            let reason = Some(reason);
            judgement = Judgement { verdict: Verdict::INCONCLUSIVE, reason, outputs: Vec::new() };
        }
        read(judgement, best.2.map(|reading| format!("judged by the reading that {reading}")))
    }
}

/// Lower is better. Among failures, the nearest miss explains most.
fn rank(judgement: &Judgement) -> (u8, bool, u64) {
    (judgement.verdict.gravity(), judgement.outputs.is_empty(), judgement.count(Measured::is_miss))
}

/// Takes over what [`Check::element_by_element`] made of the first reading's outputs.
fn described_like(first: &[Expected], mut outputs: Vec<Expected>) -> Vec<Expected> {
    for (output, first) in outputs.iter_mut().zip(first) {
        (output.compound, output.exact) = (first.compound, output.exact && first.exact);
    }
    outputs
}
