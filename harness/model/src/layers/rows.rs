//! Takes every node's output from one run on a backend, and judges each on the inputs that it got.

use std::collections::HashMap;

use opgauge_engine::Profile;
use opgauge_judge::{Criteria, Expected, Limit, judge};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::layers::Layers;
use opgauge_results::{Status, Verdict};
use opgauge_runners::Outcome;

use super::masks::saturated;
use super::row;
use crate::blame::{OnBackend, VisitedNode, marks, survey};
use crate::check::Precision;
use crate::deviation::largest;
use crate::trace::Trace;
use crate::{Dependence, Error, Lab, Operand, Piece, Step};

/// Adds the rows to `layers`, as far as there is time, and gives the model's outputs in that run.
pub(super) fn measure(
    piece: &Piece,
    precision: Precision,
    lab: Lab,
    layers: &mut Layers,
) -> Result<Option<Vec<Tensor>>, Error> {
    let trace = Trace::new(piece, lab.watch)?;
    layers.folded = trace.graph().node.len() - trace.data_nodes().count();
    let mut source = OnBackend::new(&trace, marks::fine(&trace), lab);
    // The nodes whose outputs were not seen, by the name of each. They are judged with their readers.
    let mut unseen = HashMap::<&str, Vec<Step>>::new();
    let rows = &mut layers.nodes;
    let surveyed = survey(&trace, &mut source, precision, lab.watch, &mut |visited| {
        let step = visited.step;
        let mut group: Vec<Step> = Vec::new();
        for earlier in step.node.input.iter().filter_map(|name| unseen.get(name.as_str())).flatten()
        {
            group.extend(group.iter().all(|it| it.index != earlier.index).then(|| earlier.clone()));
        }
        unseen.retain(|name, _| trace.readers(name).last().is_some_and(|&last| last > step.index));
        group.push(step.clone());
        if step.dependence != Dependence::Data {
            return;
        }
        if visited.seen.iter().all(Option::is_none) {
            if trace.with_coders([step.index]).len() > 1 || step.node.op_type == "DequantizeLinear"
            {
                unseen.extend(step.output_names().map(|name| (name, group.clone())));
            }
            return rows.push(row(
                &visited,
                Verdict::SKIPPED,
                Some("its output could not be taken".into()),
            ));
        }
        let (status, message) = verdict(&group, &visited, precision, lab.profile());
        for earlier in
            rows.iter_mut().rev().take_while(|row| group.iter().any(|it| it.index <= row.index))
        {
            if earlier.status == Status::Skipped && group.iter().any(|it| it.index == earlier.index)
            {
                (earlier.status, earlier.message) =
                    (status, Some(format!("judged with {}", step.node.label())));
            }
        }
        rows.push(row(&visited, status, message));
    });
    for row in rows {
        if let Some(failure) = source.failures.remove(&row.index) {
            (row.status, row.message) = (failure.status, failure.message);
        }
    }
    Ok(surveyed?.outputs)
}

/// The verdict on the last of the steps, together with those before it.
fn verdict(
    group: &[Step],
    visited: &VisitedNode,
    precision: Precision,
    profile: &Profile,
) -> (Verdict, Option<String>) {
    if let Err(gap) = visited.local {
        return (Verdict::SKIPPED, Some(gap.to_string()));
    }
    // A device holds a mask at the edge of its range, or beyond it.
    let held = |tensor: &Tensor| match precision.working.and_then(DType::float_format) {
        Some(format) if tensor.dtype().is_float() && visited.carries_mask => {
            saturated(tensor, format)
        }
        _ => tensor.clone(),
    };
    let seen = visited
        .step
        .output_names()
        .zip(visited.seen)
        .filter_map(|(name, it)| Some((name, held(it.as_ref()?))));
    let (names, got): (Vec<_>, Vec<_>) = seen.unzip();
    let check = Piece::of_steps(group, &names).ok().and_then(|piece| {
        // As stored values, operands that the working type does not hold are allowed their rounding.
        let stored = |it: Operand| Operand::new(&it.name, held(&it.tensor), Dependence::Constant);
        let operands: Vec<_> = piece.operands().into_iter().map(stored).collect();
        piece.with_operands(&operands).check(profile).ok()
    });
    match check.map(|check| (check.verdict(0, &got), check)) {
        None => (Verdict::SKIPPED, Some("the reference gives it no bound".into())),
        Some((verdict, _)) if verdict == Status::Pass => (verdict, None),
        Some((verdict, _))
            if verdict == Status::Imprecise
                && let Some(pass) = within_a_rounding(visited, &got) =>
        {
            (pass, None)
        }
        Some((verdict, check)) => (verdict, check.judge(&Outcome::answered([got])).message),
    }
}

/// A backend may hold a sum's operands more exactly than it shows them. That matters where they cancel.
fn within_a_rounding(visited: &VisitedNode, got: &[Tensor]) -> Option<Verdict> {
    let own = visited
        .local
        .as_ref()
        .ok()
        .filter(|_| matches!(&*visited.step.node.op_type, "Add" | "Sub" | "Sum"))?;
    let rounding = |it: &Operand| {
        Some(it.tensor.dtype().float_format()?.unit_roundoff() * largest(&it.tensor))
    };
    let atol = 2.0 * visited.step.operands.iter().filter_map(rounding).sum::<f64>();
    let expected: Vec<_> = own.iter().map(|it| Expected::from_tensor("", it)).collect();
    let criteria = Criteria { limit: Limit::Tolerance { rtol: 0.0, atol }, ..Criteria::default() };
    Some(judge(&expected, got, &criteria).verdict)
        .filter(|it| *it == Status::Pass && !visited.carries_mask)
}
