//! Runs each batch of nodes on a backend twice: cut apart, and joined to the batches before it.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc;
use std::thread;

use opgauge_engine::Checked;
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;
use opgauge_results::layers::{Deviation, Layer, Layers};
use opgauge_results::{Status, Verdict};
use opgauge_runners::Outcome;

use super::survey::{Probe, survey};
use super::{batch, deviation, layer, masks, record};
use crate::walk::last_readers;
use crate::{Bench, Error, Piece, Subject};

/// The first few misses are confirmed in a model of their own, in case their batch caused them.
const MISSES_CONFIRMED: usize = 8;
/// The unchanged model disagrees with its parts if its error is this many times theirs.
const DISAGREEMENT: f64 = 10.0;
/// Relative errors below this never disagree: fusing nodes may move one that far.
const NEGLIGIBLE: f64 = 1e-4;

/// `progress` is told how many of the graph's nodes are done.
pub fn on_backend(
    subject: &Subject,
    bench: Bench,
    progress: impl Fn(usize),
) -> Result<Layers, Error> {
    let mut gauge = Gauge::new(&subject.model, bench);
    let (survey, unchanged) = thread::scope(|scope| {
        // The reference works one batch ahead of the backend, and no further.
        let (sender, batches) = mpsc::sync_channel(1);
        let profile = bench.target.profile();
        let walker = scope.spawn(move || survey(subject, profile, |it| sender.send(it).is_ok()));
        let whole = Piece { model: subject.with_fixed_inputs(), inputs: subject.inputs.clone() };
        let unchanged = bench.run_unjudged("unchanged", &whole)?;
        for batch in batches {
            gauge.measure(&batch)?;
            batch.last().into_iter().for_each(|last| progress(last.step.index + 1));
        }
        let survey = walker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok::<_, Error>((survey?, unchanged))
    })?;

    let Gauge { rows, carried, notes, .. } = gauge;
    let mut nodes: Vec<_> = rows.into_values().chain(survey.skipped).collect();
    nodes.sort_by_key(|node| node.index);
    let mut layers = Layers { backend: Some(bench.target.record()), ..record(subject, nodes) };
    layers.notes.extend(notes);
    if let Some(truth) = &survey.outputs {
        let outputs = subject.model.graph.output.iter().zip(truth);
        let built_up = outputs.map(|(it, truth)| carried.get(&*it.name).unwrap_or(truth).clone());
        layers.outputs = deviation::between(truth, &built_up.collect::<Vec<_>>(), false);
        layers.unchanged =
            unchanged.outcome.answer(0).and_then(|got| deviation::between(truth, got, false));
    }
    layers.notes.extend(remark_on_unchanged(&layers, &unchanged));
    Ok(layers)
}

/// Marking every output stops a backend from fusing nodes, which may be where its fault is.
fn remark_on_unchanged(layers: &Layers, unchanged: &Checked) -> Option<String> {
    if let Some(failure) = &unchanged.outcome.failure {
        let status = unchanged.result.status;
        return Some(format!("the model as a whole gives {status}: {}", failure.message));
    }
    let parts = layers.outputs?.relative;
    let how = match layers.unchanged {
        None => "gives outputs of other shapes".to_owned(),
        Some(Deviation { relative, .. })
            if relative.0 > (DISAGREEMENT * parts.0).max(NEGLIGIBLE) =>
        {
            format!("has an error of {relative}, against {parts} with every output marked")
        }
        Some(_) => return None,
    };
    Some(format!(
        "the model as a whole {how}. The fault is in how nodes are combined: `opgauge shrink` finds which"
    ))
}

struct Gauge<'a> {
    model: &'a ModelProto,
    bench: Bench<'a>,
    /// By the node's index.
    rows: HashMap<usize, Layer>,
    /// What the backend gave for the values that later nodes read.
    carried: HashMap<&'a str, Tensor>,
    last_reader: HashMap<&'a str, usize>,
    /// Operators that have spoilt a batch, and so get a model for each node.
    suspects: HashSet<&'a str>,
    confirmed: usize,
    notes: Vec<String>,
}

impl<'a> Gauge<'a> {
    fn new(model: &'a ModelProto, bench: Bench<'a>) -> Self {
        let last_reader = last_readers(&model.graph);
        let (rows, carried, suspects, notes) = Default::default();
        Self { model, bench, rows, carried, last_reader, suspects, confirmed: 0, notes }
    }

    fn measure(&mut self, batch: &[Probe<'a>]) -> Result<(), Error> {
        let probes: Vec<_> = batch.iter().collect();
        self.isolate(&probes)?;
        // A node that the backend cannot run breaks the chain, and the reference bridges the gap.
        let runs = |probe: &Probe| self.rows[&probe.step.index].status.has_answer();
        let stretches: Vec<_> =
            probes.chunk_by(|a, b| runs(a) && runs(b)).map(|it| (runs(it[0]), it)).collect();
        for (runs, stretch) in stretches {
            match runs {
                true => self.accumulate(stretch)?,
                false => self.bridge(stretch[0]),
            }
        }
        let done = batch.last().map_or(0, |last| last.step.index);
        self.carried.retain(|name, _| self.last_reader.get(name).is_some_and(|&last| last > done));
        Ok(())
    }

    /// Gives each node its row. A batch that fails is halved until the nodes at fault stand alone.
    fn isolate(&mut self, probes: &[&Probe<'a>]) -> Result<(), Error> {
        let (suspects, rest): (Vec<&Probe>, Vec<_>) =
            probes.iter().partition(|probe| self.suspects.contains(&*probe.step.node.op_type));
        match probes {
            [] => return Ok(()),
            [only] => return self.isolate_one(only),
            _ if !suspects.is_empty() => {
                suspects.iter().try_for_each(|probe| self.isolate_one(probe))?;
                return self.isolate(&rest);
            }
            _ => {}
        }
        let outcome = batch::fit_together(probes).then(|| self.run_apart(probes)).transpose()?;
        let shares =
            outcome.as_ref().and_then(|it| Some((it, batch::deal(probes, it.answer(0)?)?)));
        let Some((outcome, shares)) = shares else {
            let (front, back) = probes.split_at(probes.len() / 2);
            self.isolate(front)?;
            return self.isolate(back);
        };
        for (probe, got) in probes.iter().zip(shares) {
            let row = verdict(probe, got, outcome);
            if row.status.is_failure() && self.confirmed < MISSES_CONFIRMED {
                self.confirmed += 1;
                self.isolate_one(probe)?;
            } else {
                self.rows.insert(row.index, row);
            }
        }
        Ok(())
    }

    fn isolate_one(&mut self, probe: &Probe<'a>) -> Result<(), Error> {
        let outcome = self.run_apart(&[probe])?;
        let row = match outcome.answer(0) {
            Some(got) => verdict(probe, got, &outcome),
            None => {
                self.suspects.insert(&probe.step.node.op_type);
                let result = probe.check.judge(&outcome);
                layer(&probe.step, result.status, result.message)
            }
        };
        self.rows.insert(row.index, row);
        Ok(())
    }

    fn run_apart(&mut self, probes: &[&Probe]) -> Result<Outcome, Error> {
        let piece = batch::apart(self.model, probes);
        let outcome = self.bench.run_unjudged("isolated", &piece)?.outcome;
        outcome.notes.iter().for_each(|note| self.note(note));
        Ok(outcome)
    }

    fn accumulate(&mut self, probes: &[&Probe<'a>]) -> Result<(), Error> {
        let piece = batch::joined(self.model, probes, &self.carried);
        let outcome = self.bench.run_unjudged("accumulated", &piece)?.outcome;
        match (outcome.answer(0).and_then(|got| batch::deal(probes, got)), probes) {
            (Some(shares), _) => {
                probes.iter().zip(shares).for_each(|(it, got)| self.carry(it, got))
            }
            (None, [only]) => self.bridge(only),
            (None, _) => {
                let (front, back) = probes.split_at(probes.len() / 2);
                self.accumulate(front)?;
                self.accumulate(back)?;
            }
        }
        Ok(())
    }

    fn bridge(&mut self, probe: &Probe<'a>) {
        self.note("where the backend cannot run a node, the reference carries the error across it");
        let mut step = probe.step.clone();
        step.operands.iter_mut().for_each(|it| *it = batch::as_carried(it, &self.carried));
        if let Ok(outputs) = step.outputs() {
            self.carry(probe, &outputs);
        }
    }

    /// An output of the wrong form is not carried on: its readers get the reference's.
    fn carry(&mut self, probe: &Probe<'a>, got: &[Tensor]) {
        if let Some(row) = self.rows.get_mut(&probe.step.index) {
            row.accumulated = deviation::between(&probe.truth, got, probe.carries_mask);
        }
        for ((name, truth), got) in probe.step.output_names().zip(&probe.truth).zip(got) {
            if (truth.dtype(), truth.shape()) == (got.dtype(), got.shape()) {
                self.carried.insert(name, got.clone());
            }
        }
    }

    fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.to_owned());
        }
    }
}

/// Judges what a node gave for the reference's inputs.
fn verdict(probe: &Probe, got: &[Tensor], outcome: &Outcome) -> Layer {
    let Probe { check, nearest, carries_mask, .. } = probe;
    let got: Vec<_> = match *carries_mask && got.len() == nearest.len() {
        true => nearest.iter().zip(got).map(|(truth, got)| masks::forgiven(truth, got)).collect(),
        false => got.to_vec(),
    };
    let (status, message) = match check.verdict(0, &got) {
        _ if probe.inherits_overflow => {
            (Verdict::INCONCLUSIVE, Some("its input has already overflowed".to_owned()))
        }
        verdict if verdict == Status::Pass => (verdict, None),
        verdict => (verdict, check.judge(&Outcome::answered([got.clone()])).message),
    };
    let mut row = layer(&probe.step, status, message);
    row.isolated = deviation::between(nearest, &got, *carries_mask);
    let stray = outcome.nodes.iter().find(|placed| placed.node == row.name && !placed.on_device);
    if let (Status::Pass, Some(stray)) = (*status, stray) {
        (row.status, row.message) =
            (status.off_the_device(), Some(format!("it ran on {}", stray.target)));
    }
    row
}
