//! Writes a judgement into a result: its figures, its worst elements, its plot and its evidence.

mod evidence;
mod metrics;
mod operands;
mod plot;
#[cfg(test)]
mod tests;
mod worst;

use opgauge_judge::{Comparison, Grade, Judgement, Measured, Quirk};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::CaseResult;

pub use operands::Aligned;
pub(crate) use worst::describe as describe_element;

/// `inputs` are only shown beside the worst elements, and searched for evidence of traits.
pub(crate) fn record(result: &mut CaseResult, judgement: &Judgement, inputs: &[(String, Tensor)]) {
    (result.status, result.message) = (judgement.verdict, judgement.reason.clone());
    let outputs: Vec<_> =
        judgement.outputs.iter().map(|output| Aligned::new(output, inputs)).collect();
    result.missed = judgement.count(Measured::is_miss);
    result.open = judgement.count(|element| element.grade == Grade::Open);
    result.metrics = metrics::of(&judgement.outputs);
    result.notes = notes(judgement);
    result.evidence = evidence::of(&outputs);
    if let Some(output) = worst::output(&outputs) {
        result.worst = worst::elements(output);
        result.miss_span = worst::miss_span(output);
        result.plot = has_sizes(output).then(|| plot::of(output));
    }
    if let Some(worst) = result.worst.first().filter(|_| result.missed > 0) {
        let (missed, judged) = (result.missed, judgement.count(|it| it.grade != Grade::Open));
        result.message =
            Some(format!("{missed} of {judged} elements missed; the worst is {worst}"));
    }
}

/// Strings are right or wrong, and their errors have no size to plot or to sum up.
fn has_sizes(output: &Comparison) -> bool {
    output.expected.dtype != DType::String
}

/// What was noticed but not failed.
fn notes(judgement: &Judgement) -> Vec<String> {
    let note = |quirk, text: &str| {
        let passed = judgement.count(|element| element.quirk == Some(quirk) && !element.is_miss());
        (passed > 0).then(|| format!("{text}: {passed}"))
    };
    let notes = [
        note(Quirk::Flushed, "subnormal results flushed to zero"),
        note(Quirk::SignOfZero, "zeros of the other sign"),
        note(Quirk::OutOfRange, "results outside the function's range"),
    ];
    notes.into_iter().flatten().collect()
}
