//! `--opset`: writes a whole model at another opset, keeping its meaning.

use opgauge_engine::Profile;
use opgauge_onnx::proto::{ModelProto, OperatorSetIdProto};
use opgauge_onnx::{Tensor, signature};
use opgauge_reference::{ErrorModel, Expected};
use opgauge_results::Status;

use super::respell::respell;
use crate::edit::{Edits, Replacement, unused_mark};
use crate::pass::visit;
use crate::rules::{self, Context, Site, inner_steps};
use crate::{Error, Piece, Step, Walk, Watch};

/// A formula may hold operators that need one too, to this depth.
const DEEPEST: usize = 3;

/// The model at `opset`, or the reason why some node cannot be written there.
pub(crate) fn converted(
    piece: &Piece,
    opset: i64,
    watch: Watch,
) -> Result<Result<ModelProto, String>, Error> {
    (watch.say)(&format!("writing the model at opset {opset}"));
    let model = &piece.model;
    if let Some(function) = model.functions.first() {
        return Ok(Err(format!("its function {} cannot be inlined", function.name)));
    }
    let context = Context { mark: unused_mark(model), narrows: false };
    let (mut edits, mut stuck, mut has_containers) = (Edits::default(), Vec::new(), false);
    visit(Walk::new(model, &piece.inputs), watch, &mut |it| {
        has_containers |= it.step.has_containers();
        match replacement(it.step, it.outputs.as_deref().ok(), opset, &context, 0) {
            Ok(Some(replacement)) => edits.insert(it.step.node, replacement),
            Ok(None) => {}
            Err(()) => stuck.push(it.step.node),
        }
        Ok(())
    })?;
    if let Some(node) = stuck.first() {
        let more =
            if stuck.len() > 1 { format!(", or {} more", stuck.len() - 1) } else { String::new() };
        return Ok(Err(format!(
            "there is no equivalent for node `{}` ({}){more}",
            node.label(),
            node.op_type
        )));
    }
    let mut model = edits.applied(model);
    set_opset(&mut model, opset);
    // Which operators may carry a sequence shows only in the whole.
    let new = Piece { model, inputs: piece.inputs.clone() };
    match has_containers.then(|| new.evaluate(&ErrorModel::default())) {
        Some(Err(opgauge_reference::Error::Invalid(cause))) => Ok(Err(cause)),
        _ => Ok(Ok(new.model)),
    }
}

/// Changes only what the model says that it imports, and its IR version.
pub(crate) fn set_opset(model: &mut ModelProto, opset: i64) {
    model.opset_import.retain(|import| !matches!(&*import.domain, "" | "ai.onnx"));
    model.opset_import.insert(0, OperatorSetIdProto { domain: String::new(), version: opset });
    let stated = model.ir_version;
    model.set_lowest_ir_version();
    // Before version 4, an input with a default would become a constant.
    model.ir_version = model.ir_version.max(stated.min(4));
}

/// What stands for the node at `opset`. `None` if it can stay as it is.
fn replacement(
    step: &Step,
    outputs: Option<&[Tensor]>,
    opset: i64,
    context: &Context,
    depth: usize,
) -> Result<Option<Replacement>, ()> {
    let (node, op) = (step.node, step.node.operator());
    let version = |opset| signature::meant(&op, opset).map(|it| (it.since, it.deprecated));
    let holds_a_graph = node.subgraphs().next().is_some()
        && (op != "Scan" || opset.min(step.model.opset().ok_or(())?) > 8);
    if !node.in_default_domain()
        || version(opset) == step.model.opset().and_then(version)
        || (holds_a_graph && version(opset).is_some())
    {
        return Ok(None);
    }
    let is_sound =
        |it: &Replacement| outputs.is_none_or(|outputs| means_the_same(step, outputs, it, opset));
    let site = Site::new(step, context).ok_or(())?.at(opset);
    if let Some(respelt) = respell(&site).map(|()| site.finish().replacement).filter(is_sound) {
        return Ok(
            Some(respelt).filter(|it| !(it.constants.is_empty() && it.nodes == [node.clone()]))
        );
    }
    let rules = rules::candidates(&op).filter(|_| depth < DEEPEST);
    let drafts =
        rules.filter_map(|rule| rule.draft(step, context)).filter(|draft| draft.limit.is_none());
    let mut lowered = drafts.filter_map(|draft| {
        let mut whole =
            Replacement { nodes: Vec::new(), constants: draft.replacement.constants.clone() };
        inner_steps(step, &draft.replacement, &mut |inner, outputs| {
            // Its own output keeps the node's name, so new names need another mark.
            let context = Context { mark: format!("{}_{depth}", context.mark), narrows: false };
            let own = replacement(inner, Some(outputs), opset, &context, depth + 1).ok()?;
            whole.extend(own.unwrap_or_else(|| Replacement::of(inner.node)));
            Some(())
        })?;
        Some(whole).filter(is_sound)
    });
    lowered.next().map(Some).ok_or(())
}

/// Whether the replacement is valid at `opset`, and gives what the node does on its own operands.
fn means_the_same(step: &Step, outputs: &[Tensor], replacement: &Replacement, opset: i64) -> bool {
    let Ok(piece) = step.piece() else { return step.is_deferred() };
    let mut edits = Edits::default();
    edits.insert(step.node, replacement.clone());
    let mut new = Piece { model: edits.applied(&piece.model), inputs: piece.inputs.clone() };
    set_opset(&mut new.model, opset);
    // The reference has no values for random nodes, but refuses those that are not valid.
    let got: Vec<_> = match new.evaluate(&ErrorModel::default()) {
        Ok(got) => got.iter().map(Expected::to_tensor).collect(),
        Err(error) => {
            return crate::random::is_random(step.node)
                && matches!(error, opgauge_reference::Error::Unsupported(_));
        }
    };
    let is_right = || {
        let verdict = piece.check(&Profile::standard()).map(|check| check.verdict(0, &got));
        verdict.is_ok_and(|verdict| matches!(*verdict, Status::Pass | Status::Inconclusive))
    };
    got == outputs || is_right()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use opgauge_cases::{Opsets, Selection, Tier, select};
    use opgauge_engine::{Check, Expect};
    use rayon::prelude::*;

    use super::*;
    use crate::inline::inlined;
    use crate::rules::cases::on_paper;

    /// Converts each case of the tier that is at a later opset, and judges it by its own bounds.
    fn lowered(tier: Tier, opset: i64) -> (usize, BTreeMap<String, usize>) {
        let opsets = Opsets::default();
        let cases = select(&Selection { tier, opsets, ..Selection::default() }).unwrap();
        let lowered = |case: &opgauge_cases::Case| {
            let check = Check::new(case, &Profile::standard(), Expect::Reference).ok()?;
            let piece = Piece { model: inlined(check.model()), inputs: check.inputs()[0].clone() };
            let Ok(model) = converted(&piece, opset, Watch::NONE).unwrap() else {
                return Some(Err(case.id().split('/').next()?.to_owned()));
            };
            let before = on_paper(&check).map(|got| check.verdict(0, &got)).ok()?;
            let check = check.asked_of(model);
            let after = on_paper(&check).map(|got| check.verdict(0, &got).to_string());
            let is_as_good = before != Status::Pass || after.as_deref() == Ok("pass");
            Some(Ok((!is_as_good).then(|| format!("{} {after:?}", case.id()))))
        };
        let all: Vec<_> =
            cases.par_iter().filter(|case| case.opset() > opset).filter_map(lowered).collect();
        let failures: Vec<_> = all.iter().flatten().flatten().collect();
        assert!(failures.is_empty(), "at opset {opset}: {failures:#?}");
        let mut refused = BTreeMap::new();
        all.iter()
            .filter_map(|it| it.clone().err())
            .for_each(|op| *refused.entry(op).or_default() += 1);
        (all.iter().flatten().count(), refused)
    }

    #[test]
    fn the_smoke_cases_that_can_be_lowered_still_pass() {
        assert!(lowered(Tier::Smoke, 11).0 > 20);
    }

    #[test]
    #[ignore = "slow"]
    fn every_case_that_can_be_lowered_still_passes() {
        for opset in [11, 13] {
            let (accepted, refused) = lowered(Tier::Standard, opset);
            println!(
                "opset {opset}: {accepted} accepted, {} not: {refused:?}",
                refused.values().sum::<usize>()
            );
        }
    }
}
