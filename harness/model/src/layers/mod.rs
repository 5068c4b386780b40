//! `model layers`: the verdict on a model, what its error comes from, and the error at each node.

mod against;
pub(crate) mod masks;
mod rounded;
mod rows;

use std::path::Path;

use opgauge_engine::{RUN_SIGNATURE, refuse_foreign};
use opgauge_results::layers::{LAYERS_FILE, Layer, Layers};
use opgauge_results::{FORMAT, Host, Status, Verdict};

use crate::blame::{self, Fault, VisitedNode};
use crate::check::{self, Examined, Expectation, Precision, Standard};
use crate::deviation::{between, of_worst};
use crate::error::was_stopped;
use crate::inline::inlined;
use crate::{Error, Lab, Piece, Subject};
pub use against::against;
pub use rounded::rounded;

/// Fails if `dir` holds someone else's files under the names that `model layers` writes.
pub fn claim(dir: &Path) -> Result<(), Error> {
    refuse_foreign(&dir.join(LAYERS_FILE), RUN_SIGNATURE)?;
    Ok(refuse_foreign(&dir.join("layers.html"), &["content=\"opgauge\""])?)
}

pub fn on_backend(subject: &Subject, lab: Lab) -> Result<Layers, Error> {
    let mut layers = Layers { check: Some(check::stopped(subject, Some(lab))), ..record(subject) };
    layers.stopped = was_stopped(measure(subject, lab, &mut layers))?;
    layers.backend = Some(lab.bench.target.record());
    Ok(layers)
}

fn measure(subject: &Subject, lab: Lab, layers: &mut Layers) -> Result<(), Error> {
    let standard = Standard::on(subject, lab, None)?;
    let Examined { record, piece, sample, answer, outcome, .. } =
        standard.examine(&subject.model, lab, None)?;
    let (is_wrong, piece) =
        (record.finding.status.is_failure(), Piece { model: inlined(&piece.model), ..piece });
    layers.check = Some(record);
    let truth = standard.expectation(sample).map(|it| &it.truth);
    layers.unchanged = truth.zip(answer.as_ref()).and_then(|(truth, got)| of_worst(truth, got));
    let precision = Precision::of(lab.profile(), &piece.model);
    if let Some(answer) = answer.filter(|_| is_wrong) {
        let mut own = None;
        let expectation = match standard.expectation(sample) {
            Some(known) if known.draws.is_empty() => Some(known),
            _ => own.insert(Expectation::of(&piece, precision, lab.watch)?).as_ref(),
        };
        if let Some(expectation) = expectation {
            accuse(layers, &blame::on_backend(expectation, &answer, lab)?);
        }
    }
    let outputs = rows::measure(&piece, precision, lab, layers);
    for row in layers.nodes.iter_mut() {
        let stray =
            outcome.nodes.iter().find(|placed| placed.node == row.name && !placed.on_device);
        if let Some(stray) = stray.filter(|_| row.status == Status::Pass) {
            (row.status, row.message) =
                (row.status.off_the_device(), Some(format!("it ran on {}", stray.target)));
        }
    }
    mark_culprits(layers);
    layers.outputs = truth.zip(outputs?).and_then(|(truth, got)| of_worst(truth, &got));
    Ok(())
}

/// The record before anything is measured.
fn record(subject: &Subject) -> Layers {
    Layers {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        host: Some(Host::detect()),
        model: subject.path.display().to_string(),
        notes: subject.notes.clone(),
        ..Layers::default()
    }
}

fn accuse(layers: &mut Layers, faults: &[Fault]) {
    layers.culprits = faults.iter().map(Fault::culprit).collect();
    layers.first_culprit = layers.culprits.first().and_then(|it| it.nodes.first()).cloned();
}

/// A culprit's nodes may all pass once each one's output is taken, since that parts them.
fn mark_culprits(layers: &mut Layers) {
    for culprit in &layers.culprits {
        let mut rows: Vec<_> =
            layers.nodes.iter_mut().filter(|row| culprit.nodes.contains(&row.name)).collect();
        if rows.iter().all(|row| !row.status.is_failure()) {
            for row in &mut rows {
                (row.status, row.message) = (culprit.status, Some(culprit.message.clone()));
            }
        }
    }
}

/// A node's row, with its errors if its outputs were seen.
fn row(visited: &VisitedNode, status: Verdict, message: Option<String>) -> Layer {
    let VisitedNode { step, local, truth, seen, carries_mask } = *visited;
    let error = |wanted: &[_]| {
        let pairs = wanted
            .iter()
            .cloned()
            .zip(seen)
            .filter_map(|(wanted, seen)| Some((wanted, seen.clone()?)));
        let (wanted, seen): (Vec<_>, Vec<_>) = pairs.unzip();
        between(&wanted, &seen, carries_mask).filter(|_| !seen.is_empty())
    };
    let (name, op) = (step.node.label().to_owned(), step.node.operator().into_owned());
    let (isolated, accumulated) = (local.as_deref().ok().and_then(error), error(truth));
    Layer { index: step.index, name, op, status, message, isolated, accumulated }
}
