//! Tries the model as a whole, which shows what no single node does.

use opgauge_engine::Checked;
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;
use opgauge_results::audit::{AuditedNode, Finding};
use opgauge_results::{Status, Verdict};
use opgauge_runners::Inputs;

use crate::layers::deviation::between;
use crate::{Bench, Error, Piece, Subject};

/// The finding on the model as it is; and, if that gives no answer, with its inputs' sizes fixed.
pub(super) fn attempt(
    subject: &Subject,
    truth: Option<&[Tensor]>,
    bench: Bench,
) -> Result<(Finding, Option<Finding>), Error> {
    let as_it_is = finding(&subject.model, &subject.inputs, truth, bench)?;
    let fixed = subject.with_fixed_inputs();
    let retry = !as_it_is.status.has_answer() && fixed.graph.input != subject.model.graph.input;
    Ok((as_it_is, retry.then(|| finding(&fixed, &subject.inputs, truth, bench)).transpose()?))
}

fn finding(
    model: &ModelProto,
    inputs: &Inputs,
    truth: Option<&[Tensor]>,
    bench: Bench,
) -> Result<Finding, Error> {
    let piece = Piece { model: model.clone(), inputs: inputs.clone() };
    // The reference's bounds are costly, so they wait until there is an answer to judge.
    let Checked { result, outcome } = bench.run_unjudged("whole", &piece)?;
    let Some(got) = outcome.answer(0) else { return Ok(result.into()) };
    let error = truth.and_then(|truth| between(truth, got, false));
    let mut finding: Finding = match piece.check(bench.target.profile()) {
        Ok(check) if check.inputs()[0] == *inputs => check.judge(&outcome).into(),
        Ok(check) => bench.run(&check)?.result.into(),
        Err(gap) => {
            let message = Some(format!("it runs, but its outputs were not checked: {gap}"));
            Finding { status: Verdict::SKIPPED, stage: None, message }
        }
    };
    if let Some(error) =
        error.filter(|_| !matches!(*finding.status, Status::Pass | Status::Fallback))
    {
        let more = finding.message.map_or(String::new(), |message| format!("; {message}"));
        finding.message = Some(format!("relative error {}{more}", error.relative));
    }
    Ok(finding)
}

/// How the whole model contradicts the probes, if it does.
pub(super) fn disagreement(whole: &Finding, nodes: &[AuditedNode]) -> Option<String> {
    let worst = nodes.iter().filter_map(|node| node.finding.status.steps_down()).max().unwrap_or(0);
    let refused = |node: &AuditedNode| node.is_blocker() && !node.finding.status.has_answer();
    if whole.status.has_answer() && nodes.iter().any(refused) {
        Some(
            "it runs, though some nodes alone do not: the toolchain fuses, folds or skips them"
                .into(),
        )
    } else if whole.status == Status::Pass && worst > 0 {
        Some("it passes on these inputs, though some nodes alone do not".into())
    } else if whole.status.steps_down() > Some(worst)
        || (whole.status.is_deviation() && !whole.status.has_answer() && !nodes.iter().any(refused))
    {
        Some(
            "it does worse than any node alone; `opgauge shrink` finds the nodes behind that"
                .into(),
        )
    } else {
        None
    }
}
