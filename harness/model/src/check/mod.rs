//! `model check`: whether the unchanged model converts, where it runs, and whether it is right.

mod expectation;
mod noise;
mod spread;

use std::path::Path;

use opgauge_engine::{Checked, RUN_SIGNATURE, refuse_foreign};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;
use opgauge_results::audit::Finding;
use opgauge_results::check::{CHECK_FILE, ModelCheck, Sample};
use opgauge_results::real::Real;
use opgauge_results::{FORMAT, Host, Status, Verdict};
use opgauge_runners::{Inputs, Outcome};

use crate::deviation::reals;
use crate::inline::inlined;
use crate::pass::Halt;
use crate::{Error, Gap, Lab, Piece, Subject, Watch, random};
pub(crate) use expectation::{AnswerVerdict, Expectation};
pub(crate) use noise::{Precision, is_heavy, requantises};

/// Up to this many nodes, a model may be judged as a case is, at the cost of seventeen passes.
const MOST_NODES_OF_A_CASE: usize = 64;

/// Fails if `dir` holds someone else's file under the name that `model check` writes.
pub fn claim(dir: &Path) -> Result<(), Error> {
    Ok(refuse_foreign(&dir.join(CHECK_FILE), RUN_SIGNATURE)?)
}

/// The verdict on the subject's model. One that is stopped is `skipped`.
pub fn check(subject: &Subject, lab: Lab, min_cosine: Option<f64>) -> Result<ModelCheck, Error> {
    let examined =
        Standard::on(subject, lab, min_cosine).and_then(|it| it.examine(&subject.model, lab, None));
    match examined {
        Err(Error::Stopped) => Ok(stopped(subject, Some(lab))),
        examined => Ok(examined?.record),
    }
}

/// The record of a model that there was no time to judge.
pub(crate) fn stopped(subject: &Subject, lab: Option<Lab>) -> ModelCheck {
    ModelCheck {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        host: Some(Host::detect()),
        model: subject.path.display().to_string(),
        backend: lab.map(|lab| lab.bench.target.record()),
        finding: Finding::new(Verdict::SKIPPED, "the work was stopped before there was a verdict"),
        made_up: subject.made_up.clone(),
        ..ModelCheck::default()
    }
}

/// What a model, or any rewrite of it, should give on each of its samples.
pub(crate) struct Standard<'a> {
    pub subject: &'a Subject,
    pub samples: Vec<Inputs>,
    /// For each sample, unless the reference cannot run the model.
    pub expectations: Result<Vec<Expectation>, Gap>,
    min_cosine: Option<f64>,
}

/// A model's verdict, with what lies behind it.
pub(crate) struct Examined {
    pub record: ModelCheck,
    /// The model and the sample that the verdict is from. Its random nodes are fed, if it ran.
    pub piece: Piece,
    pub sample: usize,
    /// The verdict on the values, wherever they were computed.
    pub on_values: Verdict,
    /// The backend's outputs for that sample.
    pub answer: Option<Vec<Tensor>>,
    pub outcome: Outcome,
}

impl<'a> Standard<'a> {
    pub fn on(subject: &'a Subject, lab: Lab, min_cosine: Option<f64>) -> Result<Self, Error> {
        let precision = Precision::of(lab.profile(), &subject.model);
        Ok(Self { min_cosine, ..Self::new(subject, precision, lab.watch)? })
    }

    /// Fails if the model breaks the spec or a limit on a sample that it must take.
    pub fn new(subject: &'a Subject, precision: Precision, watch: Watch) -> Result<Self, Error> {
        use opgauge_reference::Error::{Declined, Invalid};
        let (model, mut all) = (inlined(&subject.model), Vec::new());
        for (index, inputs) in subject.samples.iter().enumerate() {
            (watch.say)(&format!("computing the true outputs of sample {}", index + 1));
            let piece = Piece { model: model.clone(), inputs: inputs.clone() };
            match Expectation::new(piece, precision, watch) {
                Ok(expectation) => all.push(expectation),
                Err(Halt::Stopped) => return Err(Error::Stopped),
                Err(Halt::Gap(_)) if index >= subject.required => {}
                Err(Halt::Gap(gap @ Gap::Reference(Invalid(_) | Declined(_)))) => {
                    let advice = if subject.made_up.is_empty() {
                        ""
                    } else {
                        ". Some inputs were made up: try --inputs"
                    };
                    return Err(Error::Invalid {
                        path: subject.path.clone(),
                        cause: format!("{gap}{advice}"),
                    });
                }
                Err(Halt::Gap(gap)) => {
                    let samples = subject.samples[..subject.required].to_vec();
                    return Ok(Self { subject, samples, expectations: Err(gap), min_cosine: None });
                }
            }
        }
        let samples = all.iter().map(|it| it.piece.inputs.clone()).collect();
        Ok(Self { subject, samples, expectations: Ok(all), min_cosine: None })
    }

    /// The same outputs, held to another precision.
    pub fn at(mut self, precision: Precision) -> Self {
        self.expectations.iter_mut().flatten().for_each(|it| it.hold_to(precision));
        self
    }

    pub fn expectation(&self, sample: usize) -> Option<&Expectation> {
        self.expectations.as_ref().ok()?.get(sample)
    }

    /// The samples as `model` takes them: without the inputs that it has had frozen.
    pub fn samples_for(&self, model: &ModelProto) -> Vec<Inputs> {
        let frozen = |name: &String| {
            self.subject.frozen.iter().any(|it| it.0 == *name)
                && model.graph.input.iter().all(|input| input.name != *name)
        };
        let taken = |inputs: &Inputs| inputs.iter().filter(|it| !frozen(&it.0)).cloned().collect();
        self.samples.iter().map(taken).collect()
    }

    /// Runs `model` on every sample through one load, and judges it. `keep_in` receives the toolchain's
    /// converted files.
    pub fn examine(
        &self,
        model: &ModelProto,
        lab: Lab,
        keep_in: Option<&Path>,
    ) -> Result<Examined, Error> {
        (lab.watch.say)("running the whole model");
        let (mut model, mut samples) = (model.clone(), self.samples_for(model));
        let Checked { mut result, mut outcome } = lab.run_samples(&model, &samples, keep_in)?;
        let mut record = stopped(self.subject, Some(lab));
        describe(&mut record, &outcome);
        let draws: Vec<_> = self.expectations.iter().flatten().map(|it| &it.draws).collect();
        if outcome.failure.is_none() && draws.iter().any(|draws| !draws.is_empty()) {
            let (plain, own) = (inlined(&model), samples);
            (model, samples) = random::fed(&plain, &own, &draws);
            let fed = lab.run_samples(&model, &samples, None)?;
            (result, outcome.answers) = (fed.result, fed.outcome.answers);
            outcome.answers.resize(own.len(), None);
            // Draws of several sizes make an input symbolic, and that is not the model's fault.
            let unanswered = outcome.answers.iter_mut().enumerate().filter(|it| it.1.is_none());
            for (at, answer) in unanswered.filter(|_| own.len() > 1) {
                let (model, inputs) = random::fed(&plain, &own[at..=at], &draws[at..=at]);
                *answer = lab.run_samples(&model, &inputs, None)?.outcome.answers.pop().flatten();
            }
            record.notes.push(
                "to compare values, the random nodes were given the reference's draws".into(),
            );
            if let Some(failure) = fed.outcome.failure {
                let message =
                    format!("it runs, but not with its random nodes fed: {}", failure.message);
                (result.status, result.stage, result.message) =
                    (Verdict::SKIPPED, None, Some(message));
            }
        }
        let sample =
            self.rule(&mut record, &outcome.answers, &result.into(), Some(lab), lab.watch)?;
        let on_values = record.finding.status;
        if record.placement.left_the_device() {
            record.finding.status = record.finding.status.off_the_device();
        }
        let answer = outcome.answers.get(sample).cloned().flatten();
        outcome.answers.clear();
        let piece = Piece { model, inputs: samples.swap_remove(sample) };
        Ok(Examined { record, piece, sample, on_values, answer, outcome })
    }

    /// Judges each sample's answer into `record`, and gives the worst sample. One with no answer has
    /// the `failure`.
    pub fn rule(
        &self,
        record: &mut ModelCheck,
        answers: &[Option<Vec<Tensor>>],
        failure: &Finding,
        lab: Option<Lab>,
        watch: Watch,
    ) -> Result<usize, Error> {
        let (mut verdicts, mut rows) = (Vec::new(), (0, 0));
        for (index, inputs) in self.samples.iter().enumerate() {
            (watch.say)(&format!("judging sample {}", index + 1));
            let unjudged = |finding| AnswerVerdict { finding, deviation: None, noise: None };
            let verdict = match (answers.get(index).and_then(Option::as_ref), &self.expectations) {
                (None, _) => unjudged(failure.clone()),
                (Some(_), Err(gap)) => unjudged(Finding::new(
                    Verdict::SKIPPED,
                    format!("the reference cannot run it: {gap}"),
                )),
                (Some(got), Ok(all)) => {
                    let (same, all_rows) = top1(&all[index].truth, got).unwrap_or_default();
                    rows = (rows.0 + same, rows.1 + all_rows);
                    match lab.filter(|_| self.min_cosine.is_none()) {
                        Some(lab) => judge_answer(&all[index], got, lab)?,
                        None => all[index].judge(got, self.min_cosine, watch)?,
                    }
                }
            };
            record.samples.push(Sample {
                shapes: inputs
                    .iter()
                    .map(|(name, it)| (name.clone(), it.shape().to_vec()))
                    .collect(),
                finding: verdict.finding.clone(),
                cosine: verdict.deviation.and_then(|it| it.cosine),
                relative_error: verdict.deviation.map(|it| it.relative),
            });
            verdicts.push(verdict);
        }
        // A made-up sample that shows nothing does not outweigh one that passes.
        let has_pass = verdicts.iter().any(|it| it.finding.status == Status::Pass);
        let weight = |(index, it): (usize, &AnswerVerdict)| {
            let is_void = has_pass
                && it.finding.status.steps_down().is_none()
                && (index >= self.subject.required
                    || self.subject.made_up.len() == self.samples[0].len());
            (!is_void, it.finding.status.gravity(), it.deviation.map_or(0.0, |it| it.relative.0))
        };
        let weights: Vec<_> = verdicts.iter().enumerate().map(weight).collect();
        let worst = (0..weights.len()).fold(0, |a, b| if weights[b] > weights[a] { b } else { a });
        let AnswerVerdict { finding, deviation, noise } = verdicts.swap_remove(worst);
        (record.finding, record.rounding_error) = (finding, noise.map(Real));
        record.cosine = deviation.and_then(|it| it.cosine);
        record.relative_error = deviation.map(|it| it.relative);
        record.top1 = (rows.1 > 0).then(|| rows.0 as f64 / rows.1 as f64);
        Ok(worst)
    }
}

/// The verdict on a backend's answer.
///
/// Noise knows only one reading of the spec, and bounds that follow the formulas are tighter. So a
/// miss under an unsure reading is judged again as a case is, and so is a small quantised model.
pub(crate) fn judge_answer(
    expectation: &Expectation,
    got: &[Tensor],
    lab: Lab,
) -> Result<AnswerVerdict, Error> {
    let verdict = expectation.judge(got, None, lab.watch)?;
    let nodes = &expectation.piece.model.graph.node;
    let is_acquittable = verdict.finding.status.is_failure() && expectation.is_in_doubt;
    let is_lenient = !verdict.finding.status.is_failure()
        && verdict.noise.is_some()
        && nodes.len() <= MOST_NODES_OF_A_CASE
        && nodes.iter().any(requantises);
    let check = (is_acquittable || is_lenient).then(|| expectation.piece.check(lab.profile()).ok());
    let Some(check) = check.flatten() else { return Ok(verdict) };
    let result = check.judge(&Outcome::answered([got.to_vec()]));
    let is_taken = match *result.status {
        Status::Pass => true,
        Status::Inconclusive => is_acquittable && result.open > 0,
        _ => {
            is_lenient
                && result.status.is_failure()
                && check.inputs()[0] == expectation.piece.inputs
        }
    };
    Ok(if is_taken { AnswerVerdict { finding: result.into(), ..verdict } } else { verdict })
}

/// Records where the model ran, and how long it took.
fn describe(record: &mut ModelCheck, outcome: &Outcome) {
    record.placement = outcome.placement;
    for node in &outcome.nodes {
        match node.on_device {
            true => record.on_device += 1,
            false => *record.off_device.entry(node.op.clone()).or_default() += 1,
        }
    }
    record.load_s = outcome.load_time.map(|time| time.as_secs_f64());
    record.latency_s = outcome.latencies.iter().min().map(|time| time.as_secs_f64());
    record.notes.clone_from(&outcome.notes);
}

/// In how many of the first output's rows the largest element is where it should be, and of how many.
pub(crate) fn top1(truth: &[Tensor], got: &[Tensor]) -> Option<(usize, usize)> {
    let (truth, got) = (truth.first()?, got.first()?);
    let is_scores =
        truth.dtype().is_float() && truth.shape() == got.shape() && truth.shape().len() <= 3;
    let width = *truth.shape().last().filter(|&&width| width > 1 && is_scores)?;
    let best =
        |row: &[f64]| (0..width).fold(0, |best, at| if row[at] > row[best] { at } else { best });
    let [truth, got] = [truth, got].map(|it| reals(it).collect::<Vec<_>>());
    let rows = truth.chunks(width).zip(got.chunks(width));
    Some((
        rows.filter(|(truth, got)| truth[best(truth)] == truth[best(got)]).count(),
        truth.len() / width,
    ))
}
