//! Finds the failure that a search starts from.

use opgauge_results::Status;
use opgauge_results::check::ModelCheck;
use opgauge_results::shrink::Size;

use super::{Sample, Seen};
use crate::check::{Expectation, Precision, Standard};
use crate::inline::inlined;
use crate::{Error, Lab, Piece, Subject, blame};

/// A model of more nodes than this is not judged as a case if it passes, since that is slow.
const MOST_NODES: usize = 32;

pub struct Start {
    /// The verdict on a user's model. A generated case is judged as `run` judges it.
    pub check: Option<ModelCheck>,
    pub(super) failure: Option<(Sample, Seen)>,
    pub(super) status: Status,
    pub(super) before: Size,
    /// The operators of the culprit. A model without one of them would fail for another reason.
    pub(super) ops: Vec<String>,
    /// Its relative error. One far smaller would be another fault too.
    pub(super) error: f64,
}

pub fn start(subject: &Subject, lab: Lab) -> Result<Start, Error> {
    let sample =
        |piece: &Piece| Sample { model: piece.model.clone(), sets: vec![piece.inputs.clone()] };
    let failing = |sample: Sample| {
        lab.watch.go_on()?;
        let seen = Seen::of(&sample, lab.bench, subject.independent, false)?;
        Ok::<_, Error>(seen.map(|seen| (sample, seen)))
    };
    let whole = Sample { model: subject.model.clone(), sets: subject.samples.clone() };
    let before = whole.size();
    if !subject.path.exists() {
        let seen = failing(whole)?.ok_or_else(|| Error::Invalid {
            path: subject.path.clone(),
            cause: "it is not a valid model".into(),
        })?;
        let status = *seen.1.result.status;
        return Ok(Start {
            check: None,
            failure: status.is_deviation().then_some(seen),
            status,
            before,
            ops: Vec::new(),
            error: 0.0,
        });
    }
    let standard = Standard::on(subject, lab, None)?;
    let examined = standard.examine(&subject.model, lab, None)?;
    let (status, piece) = (*examined.record.finding.status, &examined.piece);
    let mut start = Start {
        check: Some(examined.record.clone()),
        failure: None,
        status,
        before,
        ops: Vec::new(),
        error: 0.0,
    };
    let is_small = piece.model.graph.node.len() <= MOST_NODES;
    let shows_it = |(_, seen): &(Sample, Seen)| {
        seen.result.status.is_deviation() && seen.result.status.has_answer() == status.has_answer()
    };
    let plain = Piece { model: inlined(&piece.model), inputs: piece.inputs.clone() };
    if let Some(answer) = examined.answer.as_ref().filter(|_| status.is_failure())
        && let Some(expectation) =
            Expectation::of(&plain, Precision::of(lab.profile(), &plain.model), lab.watch)?
    {
        for fault in blame::on_backend(&expectation, answer, lab)? {
            let Some(example) = fault.example.filter(|it| !it.inputs.is_empty()) else { continue };
            start.failure = failing(sample(&example.with_fixed_inputs()))?.filter(shows_it);
            if start.failure.is_some() {
                start.ops = fault.places[0].iter().map(|node| node.op_type.clone()).collect();
                start.error = start.failure.as_ref().map_or(0.0, |(_, seen)| seen.error());
                return Ok(start);
            }
        }
    }
    // A small model is also judged as a case, whose bounds are tighter, so that all that `run` finds can be shrunk.
    if is_small || status.is_deviation() {
        let required = Sample { model: subject.model.clone(), sets: standard.samples.clone() };
        for whole in [sample(&piece.with_fixed_inputs()), sample(piece), required] {
            start.failure = failing(whole)?.filter(|it| {
                it.1.result.status.is_deviation() && (shows_it(it) || !status.is_deviation())
            });
            if start.failure.is_some() || !status.is_deviation() {
                break;
            }
        }
    }
    Ok(start)
}
