//! Records what came of a job: the gravest of its failure and the verdicts on its data sets.

use opgauge_judge::{Judgement, Verdict, plain_pass};
use opgauge_onnx::Tensor;
use opgauge_results::real::Real;
use opgauge_results::{CaseResult, Status};
use opgauge_runners::{Failure, FailureKind, Outcome};

use super::{Check, placement};
use crate::details;

impl Check {
    /// The result of a backend that gave `outcome`, but for that backend's id and timings.
    pub fn judge(&self, outcome: &Outcome) -> CaseResult {
        let answered = |set: usize| match outcome.answers.get(set) {
            Some(Some(got)) => Some(self.judge_set(set, got)),
            _ if outcome.failure.is_some() => None,
            _ => Some(self.judge_set(set, &[])),
        };
        let sets: Vec<_> = (0..self.expected().len()).filter_map(answered).collect();
        let open = sets.iter().map(|result| result.open).max().unwrap_or(0);
        let failed = outcome.failure.as_ref().map(|failure| self.failed(failure));
        let gravest =
            sets.into_iter().chain(failed).reduce(|a, b| match badness(&b) > badness(&a) {
                true => b,
                false => a,
            });
        let mut result = gravest.unwrap_or_else(|| CaseResult {
            message: Some("the answer was not judged".to_owned()),
            ..self.described.clone()
        });
        if result.status.has_answer() {
            result.open = open;
            let outranked = outcome.failure.iter();
            result.notes.extend(outranked.map(|it| format!("another data set: {}", it.message)));
        }
        placement::record(&mut result, outcome);
        let unconfirmed = outcome.unconfirmed.iter();
        for first in unconfirmed.filter(|first| verdict_of(first.kind) != result.status) {
            result.flaky.push(*verdict_of(first.kind));
            result.notes.push(format!("a fresh process did not repeat this: {}", first.message));
        }
        result.notes.extend(outcome.notes.iter().chain(&self.described.notes).cloned());
        result.notes.dedup();
        result.vendor_cosine = outcome.vendor_cosine.map(Real);
        result
    }

    /// The verdict alone on one data set's outputs, which is quicker than the whole result.
    pub fn verdict(&self, set: usize, got: &[Tensor]) -> Verdict {
        plain_pass(&self.expected()[set], got, &self.rule().criteria)
            .unwrap_or_else(|| self.judgement(set, got, |judgement| judgement.verdict))
    }

    /// Shows `read` the judgement of one data set's outputs, element by element.
    pub fn judgement<T>(&self, set: usize, got: &[Tensor], read: impl FnOnce(Judgement) -> T) -> T {
        self.under_best_reading(set, got, |judgement, _| read(judgement))
    }

    fn judge_set(&self, set: usize, got: &[Tensor]) -> CaseResult {
        let mut result = self.described.clone();
        result.elements = self.expected()[set].iter().map(|output| output.len() as u64).sum();
        self.under_best_reading(set, got, |judgement, reading| {
            details::record(&mut result, &judgement, &self.inputs()[set]);
            if !judgement.outputs.is_empty() {
                result.elements = judgement.count(|_| true);
            }
            result.notes.extend(reading);
        });
        result.evidence.extend(self.narrow_sums(set, got));
        result.worst.iter_mut().for_each(|element| element.data_set = set);
        if self.inputs().len() > 1 {
            result.message = result.message.map(|message| format!("data set {set}: {message}"));
        }
        result
    }

    fn failed(&self, failure: &Failure) -> CaseResult {
        CaseResult {
            status: verdict_of(failure.kind),
            stage: failure.stage,
            message: Some(failure.message.clone()),
            notes: Vec::new(),
            ..self.described.clone()
        }
    }
}

fn verdict_of(kind: FailureKind) -> Verdict {
    match kind {
        FailureKind::Unsupported => Verdict::UNSUPPORTED,
        FailureKind::Error | FailureKind::Unavailable => Verdict::ERROR,
        FailureKind::Crash => Verdict::CRASH,
        FailureKind::Timeout => Verdict::TIMEOUT,
        FailureKind::Skipped => Verdict::SKIPPED,
    }
}

fn badness(result: &CaseResult) -> (u8, Option<f64>) {
    let misshapen = result.status == Status::Wrong && result.missed == 0;
    let bound_used = if misshapen { Some(f64::INFINITY) } else { result.metrics.bound_used };
    (result.status.gravity(), bound_used)
}
