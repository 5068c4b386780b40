//! Repairs a model in rounds, and keeps its best form.

use opgauge_engine::Profile;
use opgauge_onnx::DType;
use opgauge_onnx::proto::ModelProto;
use opgauge_results::Status;
use opgauge_results::audit::{Blocker, Finding};
use opgauge_results::check::ModelCheck;
use opgauge_results::layers::Deviation;
use tempfile::TempDir;

use super::{Mender, Mending, Request, half, opset, specialise};
use crate::audit::{self, Cause, Diagnosis, header};
use crate::check::{self, Examined, Expectation, Precision, Standard};
use crate::deviation::power_below;
use crate::edit::Edits;
use crate::inline::inlined;
use crate::{Error, Lab, Piece, Subject};

/// A repair can bring the next blocker to light, as when a model that was refused turns out wrong.
const MOST_ROUNDS: usize = 12;
/// An error above this may be rounding, and yet hide a fault.
const NOISY: f64 = 1.0 / 32.0;

/// Orders verdicts from the best, by their samples from the worst. An error counts by its power of two,
/// so that noise decides nothing.
pub(super) fn standing(check: &ModelCheck) -> (Vec<u8>, usize, u64) {
    let rank = |finding: &Finding| match *finding.status {
        Status::Pass => 0,
        Status::Fallback => 1,
        Status::Inconclusive | Status::Skipped => 2,
        Status::Imprecise => 3,
        Status::Wrong => 4,
        _ => 5,
    };
    let failed = check.samples.iter().map(|it| rank(&it.finding)).filter(|&rank| rank > 2);
    let mut ranks: Vec<_> = failed.collect();
    ranks.sort_unstable_by(|a, b| b.cmp(a));
    let rank = rank(&check.finding);
    ranks.push(rank.min(2));
    let error = check
        .relative_error
        .filter(|_| rank > 2)
        .map_or(0, |error| power_below(error.0.min(1.0)).to_bits());
    (ranks, check.off_device.values().sum(), error)
}

/// How far a form of the model is from the original, both on the reference.
#[derive(Clone, Copy, Default)]
pub(super) struct Difference {
    pub deviation: Option<Deviation>,
    pub top1: Option<f64>,
}

/// A form of the model, with its verdict.
pub(super) struct State {
    pub model: ModelProto,
    pub record: ModelCheck,
    /// What the toolchain converted it to.
    pub kept: Option<TempDir>,
    pub changes: Vec<String>,
    pub repairs: Vec<Blocker>,
    pub difference: Difference,
    /// What still blocks it.
    pub diagnosis: Diagnosis,
    pub mendings: Vec<Mending>,
}

impl State {
    pub fn new(model: ModelProto, record: ModelCheck, kept: Option<TempDir>) -> Self {
        let (changes, repairs, difference, diagnosis, mendings) = Default::default();
        Self { model, record, kept, changes, repairs, difference, diagnosis, mendings }
    }
}

pub(super) struct Work<'a> {
    pub subject: &'a Subject,
    pub lab: Lab<'a>,
    pub request: Request,
    pub before: ModelCheck,
    pub best: Option<State>,
    /// The best state has what the user asked for.
    pub is_asked: bool,
}

impl Work<'_> {
    pub fn run(&mut self) -> Result<(), Error> {
        let (subject, lab) = (self.subject, self.lab);
        let mut standard = Standard::on(subject, lab, self.request.min_cosine)?;
        let (mut examined, mut kept) = self.examine(&standard, &subject.model)?;
        self.before = examined.record.clone();
        let (mut model, mut changes) = self.as_asked(&standard)?;
        let (mut repairs, mut mender, mut difference) =
            (Vec::new(), Mender::new(lab, self.request.allows_limits), Difference::default());
        if self.request.as_f16 {
            standard = standard.at(Precision::rounding_to(DType::F16));
        }
        if !changes.is_empty() {
            difference = self
                .difference(&standard, &model)?
                .map_err(|cause| Error::Invalid { path: subject.path.clone(), cause })?;
            (examined, kept) = self.examine(&standard, &model)?;
            self.is_asked = true;
        }
        let first = Diagnosis::default();
        for round in 0..=MOST_ROUNDS {
            // Of models that are refused, the later has fewer reasons to be.
            let is_best = self
                .best
                .as_ref()
                .is_none_or(|best| standing(&examined.record) <= standing(&best.record));
            if is_best {
                let state = State::new(model.clone(), examined.record.clone(), kept.take());
                self.best = Some(State {
                    changes: changes.clone(),
                    repairs: repairs.clone(),
                    difference,
                    ..state
                });
            }
            let inputs = standard.samples_for(&model);
            let piece = Piece { model: inlined(&model), inputs: inputs[examined.sample].clone() };
            let (mut diagnosis, mut mendings) = (first.continued(), Vec::new());
            // Quantisers can blow any rounding up until it hides a small fault. Once the model has been
            // changed anyway, such a fault is repaired too, if its own nodes show it.
            let is_noisy = examined.on_values == Status::Pass
                && !repairs.is_empty()
                && !self.request.as_f16
                && examined.record.relative_error.is_some_and(|error| error.0 > NOISY);
            if is_noisy
                && let Some((expectation, answer)) =
                    standard.expectation(examined.sample).zip(examined.answer.as_ref())
            {
                diagnosis.add_hidden(&piece, expectation.precision, answer, lab)?;
                mendings = mender.mend(&piece, &inputs, &diagnosis.found)?;
                (diagnosis.found, mendings) = diagnosis
                    .found
                    .into_iter()
                    .zip(mendings)
                    .filter(|it| it.1.remedy.is_some())
                    .unzip();
            }
            // The blockers that others hide are looked for only once those have no repair.
            for is_thorough in [false, true]
                .into_iter()
                .filter(|_| !is_noisy || examined.record.finding.status != Status::Pass)
            {
                diagnosis = first.continued();
                diagnosis.add(
                    &examined,
                    standard.expectation(examined.sample),
                    is_thorough,
                    lab,
                )?;
                mendings = mender.mend(&piece, &inputs, &diagnosis.found)?;
                let needs_the_user =
                    diagnosis.found.iter().all(|found| found.cause == Cause::Sizes);
                if needs_the_user || mendings.iter().any(|mending| mending.remedy.is_some()) {
                    break;
                }
            }
            let repaired = self.repaired(&piece, &diagnosis, &mut mendings)?;
            let done = diagnosis.found.iter().zip(&mendings).filter(|it| it.1.remedy.is_some());
            for (found, mending) in done {
                audit::add_blocker(&mut repairs, audit::blocker(&piece.model, found, mending));
            }
            if let Some(best) = self.best.as_mut().filter(|_| is_best) {
                (best.diagnosis, best.mendings) = (diagnosis, mendings);
            }
            let Some(next) = repaired.filter(|_| round < MOST_ROUNDS) else { break };
            match self.difference(&standard, &next)? {
                Ok(small) => (model, difference) = (next, small),
                Err(why) => {
                    changes.push(format!("A further repair was dropped: {why}"));
                    self.best.iter_mut().for_each(|best| best.changes.clone_from(&changes));
                    break;
                }
            }
            (examined, kept) = self.examine(&standard, &model)?;
        }
        Ok(())
    }

    fn examine(
        &self,
        standard: &Standard,
        model: &ModelProto,
    ) -> Result<(Examined, Option<TempDir>), Error> {
        let kept = TempDir::with_prefix("opgauge-").map_err(Error::io(&std::env::temp_dir()))?;
        Ok((standard.examine(model, self.lab, Some(kept.path()))?, Some(kept)))
    }

    /// The model with the changes that the flags ask for, and a line on each.
    fn as_asked(&self, standard: &Standard) -> Result<(ModelProto, Vec<String>), Error> {
        let (subject, watch, mut changes) = (self.subject, self.lab.watch, Vec::new());
        let mut model = subject.model.clone();
        if !(subject.chosen.is_empty() && subject.frozen.is_empty()) {
            model = specialise::specialised(&inlined(&model), subject, watch)?;
            changes.extend(
                (!subject.chosen.is_empty())
                    .then(|| "Its inputs are declared at the sizes that --shape gave".to_owned()),
            );
            changes.extend(
                subject
                    .frozen
                    .iter()
                    .map(|(name, _)| format!("Its input `{name}` is now a constant")),
            );
        }
        if let Some(opset) = self.request.opset {
            let piece = Piece {
                model: inlined(&model),
                inputs: standard.samples_for(&model).swap_remove(0),
            };
            model = opset::converted(&piece, opset, watch)?.map_err(|cause| Error::Opset {
                path: subject.path.clone(),
                opset,
                cause,
            })?;
            changes.push(format!("It is written at opset {opset}"));
        }
        if self.request.as_f16 {
            let (half, kept) =
                half::converted(&inlined(&model), &standard.samples_for(&model), watch)?;
            changes
                .push(format!("It computes in f16, but for {kept} of its nodes, which need f32"));
            model = half;
        }
        Ok((model, changes))
    }

    /// The piece's model with the mendings made, unless there are none.
    fn repaired(
        &self,
        piece: &Piece,
        diagnosis: &Diagnosis,
        mendings: &mut [Mending],
    ) -> Result<Option<ModelProto>, Error> {
        let mut edits = Edits::default();
        mendings.iter().for_each(|mending| edits.extend(mending.edits.clone()));
        let mut model = edits.applied(&piece.model);
        if mendings.iter().any(|mending| mending.fixes_sizes) {
            model = specialise::folded(model, &piece.inputs, self.lab.watch)?;
        }
        for (found, mending) in diagnosis.found.iter().zip(mendings.iter_mut()) {
            let Cause::Opset(opset) = found.cause else { continue };
            match opset::converted(
                &Piece { model: model.clone(), inputs: piece.inputs.clone() },
                opset,
                self.lab.watch,
            )? {
                Ok(converted) => model = converted,
                Err(why) => mending.rejected.extend(
                    mending
                        .remedy
                        .take()
                        .map(|it| opgauge_results::audit::Rejection { rule: it.rule, why }),
                ),
            }
        }
        Ok(mendings
            .iter()
            .any(|mending| mending.remedy.is_some())
            .then(|| header::with_tidy_imports(&model)))
    }

    /// How far `model` is from the original on the reference, or why it is too far to be used.
    fn difference(
        &self,
        standard: &Standard,
        model: &ModelProto,
    ) -> Result<Result<Difference, String>, Error> {
        let (watch, mut worst) = (self.lab.watch, Difference::default());
        (watch.say)("comparing the new model with the original");
        let precision = Precision::of(&Profile::standard(), model);
        for (expectation, inputs) in
            standard.expectations.iter().flatten().zip(standard.samples_for(model))
        {
            let Some(new) =
                Expectation::of(&Piece { model: model.clone(), inputs }, precision, watch)?
            else {
                return Ok(Err(
                    "the reference cannot run the rewritten model; please report this".into()
                ));
            };
            let verdict = expectation.judge(&new.truth, None, watch)?;
            if verdict.finding.status.is_failure() && !self.request.as_f16 {
                return Ok(Err(format!(
                    "the rewritten model differs from the original: {}",
                    verdict.finding.message.unwrap_or_default()
                )));
            }
            let top1 = check::top1(&expectation.truth, &new.truth)
                .map(|(same, all)| same as f64 / all.max(1) as f64);
            worst.top1 = worst.top1.into_iter().chain(top1).reduce(f64::min);
            worst.deviation = worst
                .deviation
                .into_iter()
                .chain(verdict.deviation)
                .max_by(|a, b| a.relative.0.total_cmp(&b.relative.0));
        }
        Ok(Ok(worst))
    }
}
