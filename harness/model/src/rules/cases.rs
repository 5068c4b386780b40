//! Holds a rule to its operator's own cases, by the one check.

use opgauge_cases::{Opsets, Selection, Tier, select};
use opgauge_engine::{Check, Profile};
use opgauge_onnx::proto::{AttributeKind, NodeProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::Status;
use rayon::prelude::*;

use super::Rule;
pub(crate) use super::limits::Limits;
use crate::edit::Replacement;
use crate::{Bench, Error, Lab, Step, Walk};

const LARGEST_CASE: usize = 1 << 14;
/// Such a case has this part of a model's timeout, since a toolchain may hang on several in a row.
const TIMEOUT_DIVISOR: u32 = 4;

/// One of an operator's cases, with a rule applied.
pub(crate) struct Rewritten {
    pub id: String,
    /// What is expected is the original's.
    pub task: Check,
    pub operands: Vec<(String, Tensor)>,
}

/// Up to `most` built-in cases of the node's operator, type and opset, half of them with NaN or infinity,
/// each with the replacement that `write` gives for its node.
pub(crate) fn rewritten(
    rule: &Rule,
    step: &Step,
    profile: &Profile,
    most: usize,
    write: &mut dyn FnMut(&Step) -> Option<Replacement>,
) -> Vec<Rewritten> {
    let op = step.node.operator();
    let selection = Selection {
        globs: vec![format!("{op}/*")],
        dtypes: step.input(0).map(|it| it.tensor.dtype()).into_iter().collect(),
        opsets: Opsets::Only(step.model.opset().into_iter().collect()),
        tier: Tier::Full,
        ..Selection::default()
    };
    let cases = select(&selection).unwrap_or_default();
    let small =
        cases.iter().filter(|case| case.elements() <= LARGEST_CASE && case.ops().len() == 1);
    let rewritten = small.filter_map(|case| {
        let built = case.build().ok().filter(|built| built.model.graph.node.len() == 1)?;
        let theirs = Walk::new(&built.model, &built.data_sets.first()?.inputs).step()?;
        // Where the operator stays, its faults under other settings are not the rule's.
        let alike = !rule.keeps_the_operator()
            || (sets_no_more_than(theirs.node, step.node) && !has_wide_settings(&theirs));
        if !alike || kind(&theirs) != kind(step) || (has_empty(&theirs) && !has_empty(step)) {
            return None;
        }
        let task = task(&theirs, &write(&theirs)?, profile)?;
        let operands = theirs
            .operands
            .iter()
            .map(|it| (it.name.clone(), task.rule().prepare_input(&it.tensor)));
        Some(Rewritten { id: case.id().to_owned(), operands: operands.collect(), task })
    });
    let (mut chosen, plain): (Vec<_>, Vec<_>) = rewritten.partition(is_special);
    chosen.truncate(most / 2);
    let stride = plain.len().div_ceil(most - chosen.len()).max(1);
    chosen.extend(plain.into_iter().step_by(stride));
    chosen
}

/// What is expected of the node, asked of its replacement.
fn task(step: &Step, replacement: &Replacement, profile: &Profile) -> Option<Check> {
    let mut piece = step.piece().ok()?;
    let check = piece.check(profile).ok()?;
    let graph = &mut piece.model.graph;
    graph.node.clone_from(&replacement.nodes);
    graph.initializer.extend_from_slice(&replacement.constants);
    graph.prune();
    Some(check.asked_of(piece.model))
}

/// What a backend makes of the cases: where it misses and how many it answered, or why the rule is no good.
pub(crate) fn on_backend(
    op: &str,
    cases: &[Rewritten],
    lab: Lab,
) -> Result<Result<(Limits, usize), String>, Error> {
    let timeout = lab.bench.timeout / TIMEOUT_DIVISOR;
    let lab = Lab { bench: Bench { timeout, ..lab.bench }, ..lab };
    let checked =
        cases.par_iter().map(|case| lab.try_check(&case.task)).collect::<Result<Vec<_>, _>>()?;
    let (mut limits, mut answered) = (Limits::default(), Vec::new());
    for (case, checked) in cases.iter().zip(&checked) {
        let (id, status) = (&case.id, *checked.result.status);
        match checked.outcome.answer(0) {
            Some(got) if limits.absorb(&case.task, &case.operands, got) => answered.push(case),
            Some(_) => return Ok(Err(format!("the backend gets it wrong on {id}"))),
            None if matches!(status, Status::Crash | Status::Timeout) => {
                return Ok(Err(format!("the backend gives {status} for it on {id}")));
            }
            None => {}
        }
    }
    let is_a_test = matches!(op, "IsNaN" | "IsInf");
    Ok(if is_a_test && limits.misses_special_values() {
        Err(format!("on the backend it is {}", limits.phrases().join(", and ")))
    } else if is_a_test && !answered.iter().any(|case| is_special(case)) {
        Err("the backend ran it on no case with NaN or infinity".into())
    } else {
        Ok((limits, answered.len()))
    })
}

/// The outputs of a backend that rounds every operation correctly.
#[cfg(test)]
pub(crate) fn on_paper(task: &Check) -> Result<Vec<Tensor>, String> {
    use opgauge_reference::{Emulation, ErrorModel, Expected};
    let errors = ErrorModel {
        working: task.rule().error_model(false).working,
        emulation: Some(Emulation::default()),
        ..ErrorModel::default()
    };
    let outputs =
        crate::Piece::of_check(task).evaluate(&errors).map_err(|error| error.to_string())?;
    Ok(outputs.iter().map(Expected::to_tensor).collect())
}

fn is_special(case: &Rewritten) -> bool {
    let mut values = case.operands.iter().flat_map(|(_, tensor)| tensor.values());
    values.any(|value| !value.to_f64().is_finite())
}

/// What a case must share with a node to say anything about it. Scalars and empty tensors break
/// toolchains in ways of their own.
fn kind(step: &Step) -> (Option<DType>, bool) {
    let data = step.input(usize::from(step.node.op_type == "Where")).map(|it| &it.tensor);
    (data.map(Tensor::dtype), data.is_some_and(|it| it.is_empty() || it.shape().is_empty()))
}

fn has_empty(step: &Step) -> bool {
    step.operands.iter().any(|operand| operand.tensor.is_empty())
}

/// Whether `case` sets only attributes that `node` sets, and its modes and flags alike.
fn sets_no_more_than(case: &NodeProto, node: &NodeProto) -> bool {
    let is_mode = |kind| [AttributeKind::Int as i32, AttributeKind::String as i32].contains(&kind);
    case.attribute.iter().all(|theirs| {
        let ours = node.find_attribute(&theirs.name);
        ours.is_some_and(|ours| {
            !is_mode(ours.r#type) || (ours.i(), ours.s()) == (theirs.i(), theirs.s())
        })
    })
}

/// Whether an index, step or size needs more than 32 bits.
fn has_wide_settings(step: &Step) -> bool {
    let others = step.operands.iter().skip(1).map(|operand| &operand.tensor);
    let settings = others.filter(|tensor| tensor.dtype() != step.operands[0].tensor.dtype());
    let mut integers = settings.filter(|it| it.dtype() == DType::I64).flat_map(Tensor::values);
    integers.any(|n| i32::try_from(n.to_i128()).is_err())
}
