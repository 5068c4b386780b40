//! What a model should give for one sample, and how far from that a sound backend may be.
//!
//! The allowance comes from runs with noise. They are made only while an answer misses, so a close
//! answer costs one pass.

use std::sync::{Mutex, PoisonError};

use opgauge_judge::{Criteria, Element, Expected, Limit, Verdict, judge};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::Status;
use opgauge_results::audit::Finding;
use opgauge_results::layers::Deviation;
use opgauge_results::real::Real;
use opgauge_runners::Inputs;

use super::noise::{FLOOR, Noise, Precision, requantises};
use super::spread::spread;
use crate::deviation::{between, largest, of_worst, reals};
use crate::pass::{self, Halt};
use crate::random::is_random;
use crate::slice::slice;
use crate::{Dependence, Error, Piece, Walk, Watch};

/// An element's bound, in multiples of its spread.
const MARGIN: f64 = 6.0;
/// A miss is final after this many runs if it is `CLEAR` times the bound, and else after the most.
const FEWEST_RUNS: usize = 2;
const MOST_RUNS: usize = 4;
const CLEAR: f64 = 6.0;
/// An error within this share of an output's size is small: a miss is then only imprecise.
const SMALL: f64 = 1.0 / 32.0;
/// If rounding alone costs a model more than this, only a small error shows that it is right.
const TOO_SENSITIVE: f64 = 0.25;
/// How many elements the judge is given at a time.
const CHUNK: usize = 1 << 16;

pub(crate) struct Expectation {
    pub piece: Piece,
    pub truth: Vec<Tensor>,
    /// What the model's random nodes gave, by output.
    pub draws: Inputs,
    /// The spec allows some node other answers too.
    pub is_in_doubt: bool,
    pub precision: Precision,
    /// Some node turns reals into integers, which rounding may tip.
    decides: bool,
    quantises: bool,
    /// The first node whose result does not fit its own 16-bit type.
    overflow: Option<String>,
    /// The outputs that a bounded function gives, such as a probability.
    bounded: Vec<String>,
    runs: Mutex<Runs>,
}

#[derive(Default)]
struct Runs {
    quiet: Vec<Vec<Tensor>>,
    /// A run with its noise at the margin, and one with the opposite noise.
    loud: Vec<Vec<Tensor>>,
}

/// The verdict on one answer.
#[derive(Clone)]
pub(crate) struct AnswerVerdict {
    pub finding: Finding,
    pub deviation: Option<Deviation>,
    /// The relative error of a run with noise, if one was needed.
    pub noise: Option<f64>,
}

impl Expectation {
    pub fn new(piece: Piece, precision: Precision, watch: Watch) -> Result<Self, Halt> {
        let (mut draws, mut bounded, mut overflow) = (Inputs::new(), Vec::new(), None);
        let (mut is_in_doubt, mut decides, mut quantises) = (false, false, false);
        let truth = pass::run(Walk::new(&piece.model, &piece.inputs), watch, &mut |step, it| {
            let (node, op) = (step.node, step.node.op_type.as_str());
            let names = step.output_names().map(str::to_owned);
            is_in_doubt |= it.is_in_doubt;
            if is_random(node) {
                draws.extend(names.zip(it.outputs.iter().cloned()));
            } else if matches!(op, "Sigmoid" | "Tanh" | "HardSigmoid") {
                bounded.extend(names);
            }
            let mut operands = step.operands.iter();
            if !operands.any(|it| it.dependence == Dependence::Data && it.tensor.dtype().is_float())
            {
                return;
            }
            quantises |= requantises(node);
            decides |= step.dependence == Dependence::Data
                && !op.contains("Quantize")
                && (matches!(op, "Ceil" | "Floor" | "Mod" | "Round" | "Sign" | "Hardmax")
                    || it.outputs.iter().any(|output| !output.dtype().is_float()));
            let is_lost =
                |it: &Tensor| it.dtype() == DType::F16 && reals(it).any(|x| x == f64::INFINITY);
            if overflow.is_none() && it.outputs.iter().any(is_lost) {
                overflow = Some(node.label().to_owned());
            }
        })?;
        let runs = Mutex::default();
        Ok(Self {
            piece,
            truth,
            draws,
            is_in_doubt,
            precision,
            decides,
            quantises,
            overflow,
            bounded,
            runs,
        })
    }

    /// `None` if the reference cannot run the piece.
    pub fn of(piece: &Piece, precision: Precision, watch: Watch) -> Result<Option<Self>, Error> {
        match Self::new(piece.clone(), precision, watch) {
            Err(Halt::Stopped) => Err(Error::Stopped),
            other => Ok(other.ok()),
        }
    }

    pub fn hold_to(&mut self, precision: Precision) {
        (self.precision, self.runs) = (precision, Mutex::default());
    }

    /// With `min_cosine`, that takes the place of the derived bounds of real outputs.
    pub fn judge(
        &self,
        got: &[Tensor],
        min_cosine: Option<f64>,
        watch: Watch,
    ) -> Result<AnswerVerdict, Error> {
        let runs = &mut *self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        let run = |seed: usize, gain: f64| match (Noise {
            precision: self.precision,
            seed: seed as u64,
            gain,
        })
        .run(&self.piece, watch)
        {
            Ok(outputs) => Ok(outputs),
            Err(Halt::Gap(_)) => Ok(Vec::new()),
            Err(Halt::Stopped) => Err(Error::Stopped),
        };
        let is_given = matches!(self.precision.criteria.limit, Limit::Tolerance { .. });
        let mut worst = self.worst(got, runs, min_cosine);
        while worst.finding.status.is_failure() && !is_given && !worst.is_final {
            let count = runs.quiet.len();
            if count < FEWEST_RUNS || (count < MOST_RUNS && worst.excess < CLEAR) {
                runs.quiet.push(run(count, 1.0)?);
            } else if self.decides && runs.loud.is_empty() {
                runs.loud = vec![run(0, MARGIN)?, run(0, -MARGIN)?];
            } else {
                break;
            }
            worst = self.worst(got, runs, min_cosine);
        }
        let mut finding = worst.finding;
        if let Some(node) = self.overflow.as_ref().filter(|_| finding.status.is_failure()) {
            let message = format!(
                "the model overflows f16 at {node}, so its outputs depend on what a backend keeps in f32"
            );
            finding = Finding::new(Verdict::INCONCLUSIVE, message);
        }
        let noise = runs.quiet.iter().filter_map(|run| of_worst(&self.truth, run));
        let noise = noise.map(|it| it.relative.0).reduce(f64::max);
        Ok(AnswerVerdict { finding, deviation: of_worst(&self.truth, got), noise })
    }

    fn worst(&self, got: &[Tensor], runs: &Runs, min_cosine: Option<f64>) -> Judged {
        if got.len() != self.truth.len() {
            let message =
                format!("the backend gave {} outputs, not {}", got.len(), self.truth.len());
            return Judged::outright(Verdict::WRONG, message);
        }
        let outputs = got.iter().enumerate().map(|(k, got)| self.output(k, got, runs, min_cosine));
        let gravity = |it: &Judged| (it.finding.status.gravity(), it.excess);
        let graver = |a: Judged, b: Judged| if gravity(&b) > gravity(&a) { b } else { a };
        outputs
            .reduce(graver)
            .unwrap_or_else(|| Judged::outright(Verdict::INCONCLUSIVE, "there is no output".into()))
    }

    fn output(&self, k: usize, got: &Tensor, runs: &Runs, min_cosine: Option<f64>) -> Judged {
        let (truth, name) = (&self.truth[k], &self.piece.model.graph.output[k].name);
        let fits = |it: &&Tensor| (it.dtype(), it.shape()) == (truth.dtype(), truth.shape());
        let [quiet, loud] = [&runs.quiet, &runs.loud].map(|runs| -> Vec<_> {
            runs.iter().filter_map(|run| run.get(k)).filter(fits).collect()
        });
        let is_unsteady = quiet.len() + loud.len() < runs.quiet.len() + runs.loud.len();
        let Some(deviation) =
            between(&self.truth[k..=k], std::slice::from_ref(got), false).filter(|_| fits(&got))
        else {
            let form = |it: &Tensor| format!("{}{:?}", it.dtype(), it.shape());
            let message = format!("output {name} is {}, not {}", form(got), form(truth));
            return match is_unsteady && got.shape().len() == truth.shape().len() {
                true => Judged::outright(
                    Verdict::INCONCLUSIVE,
                    message + ", but rounding alone can change its shape",
                ),
                false => {
                    Judged { is_final: !self.decides, ..Judged::outright(Verdict::WRONG, message) }
                }
            };
        };
        let (error, dtype) = (deviation.relative.0, truth.dtype());
        if let Some(least) = min_cosine.filter(|_| dtype.is_float() && largest(truth) > 0.0) {
            return by_cosine(name, truth, got, deviation, least);
        }
        let mut judged = self.elements(name, truth, got, &quiet, &loud);
        let noise = quiet
            .iter()
            .filter_map(|&run| between(&self.truth[k..=k], std::slice::from_ref(run), false));
        let noise = noise.map(|it| it.relative.0).fold(0.0, f64::max);
        let Criteria { min_cosine, min_sqnr_db, limit, .. } = self.precision.criteria;
        let falls_short = min_cosine
            .is_some_and(|least| deviation.cosine.is_some_and(|it| it < least))
            || min_sqnr_db.is_some_and(|least| -20.0 * pxfm::f_log10(error) < least);
        let is_derived = dtype.is_float() && !matches!(limit, Limit::Tolerance { .. });
        let is_large = is_derived && error > SMALL && !self.bounded.contains(name);
        judged.finding = match *judged.finding.status {
            Status::Pass if falls_short && dtype.is_float() => {
                judged.is_final = true;
                Finding::new(
                    Verdict::IMPRECISE,
                    format!(
                        "output {name} is below the profile's least cosine or SQNR, though within what rounding may do"
                    ),
                )
            }
            Status::Pass if is_large && (noise > TOO_SENSITIVE || error > 2.0 * noise) => {
                let message = format!(
                    "rounding alone can change output {name} so much that this error shows nothing"
                );
                Finding::new(Verdict::INCONCLUSIVE, message)
            }
            Status::Wrong if is_unsteady && quiet.is_empty() && !runs.loud.is_empty() => {
                let message = format!("rounding alone can change the shape of output {name}");
                Finding::new(Verdict::INCONCLUSIVE, message)
            }
            Status::Imprecise if is_large => Finding { status: Verdict::WRONG, ..judged.finding },
            _ => judged.finding,
        };
        judged
    }

    fn bounds(&self, name: &str, truth: &Tensor, quiet: &[&Tensor], loud: &[&Tensor]) -> Vec<f64> {
        let (dtype, precision) = (truth.dtype(), self.precision);
        let is_codes = self.quantises && dtype.is_integer() && dtype.bits() <= 16;
        if !(dtype.is_float() || is_codes) {
            return vec![0.0; truth.len()];
        }
        let steps = match precision.criteria.limit {
            Limit::Quantized { steps, .. } => steps * precision.step(truth),
            _ => f64::from(is_codes),
        };
        // A kernel may stop short of zero, by the least normal value or, at the end of its range, by more.
        let tiniest = precision.format(dtype).map_or(0.0, |format| {
            match self.bounded.iter().any(|it| it == name) {
                true => FLOOR * format.unit_roundoff(),
                false => (4.0 * f64::from(f32::MIN_POSITIVE)).max(format.min_positive()),
            }
        });
        let mut bounds = spread(truth, quiet);
        for (bound, x) in bounds.iter_mut().zip(reals(truth)) {
            let own = if x.is_finite() { precision.amplitude(dtype) * x.abs() } else { 0.0 };
            *bound = (MARGIN * *bound).max(own).max(tiniest) + steps;
        }
        for run in loud {
            let distances = reals(run).zip(reals(truth)).map(|(a, b)| (a - b).abs());
            let pairs = bounds.iter_mut().zip(distances).filter(|pair| pair.1.is_finite());
            pairs.for_each(|(bound, distance)| *bound = bound.max(1.25 * distance));
        }
        bounds
    }

    /// Puts every element before the judge. A miss is imprecise if it is small beside the output.
    fn elements(
        &self,
        name: &str,
        truth: &Tensor,
        got: &Tensor,
        quiet: &[&Tensor],
        loud: &[&Tensor],
    ) -> Judged {
        let (dtype, count, bounds) =
            (truth.dtype(), truth.len(), self.bounds(name, truth, quiet, loud));
        let limit = match self.precision.criteria.limit {
            Limit::Quantized { .. } => Limit::default(),
            limit => limit,
        };
        let criteria = Criteria { limit, flush_subnormals: true, ..Criteria::default() };
        let squares = reals(truth).filter(|x| x.is_finite()).map(|x| x * x).sum::<f64>();
        let size = (squares / count.max(1) as f64).sqrt();
        let (mut verdict, mut missed, mut is_small, mut worst) = (None, 0, true, (0.0, 0));
        for start in (0..count.max(1)).step_by(CHUNK) {
            let range = start..count.min(start + CHUNK);
            let part = |it: &Tensor| slice(&it.reshape(vec![count]).ok()?, 0, range.clone());
            let (Some(values), Some(got)) = (part(truth), part(got)) else { continue };
            let mut expected =
                Expected::new(name, dtype, &[range.len()], values, bounds[range.clone()].to_vec());
            expected.working = self
                .precision
                .working
                .filter(|_| matches!(dtype, DType::F32 | DType::F64))
                .unwrap_or(dtype);
            expected.requantized = true;
            for run in quiet.iter().chain(loud).filter(|_| !dtype.is_float()) {
                let tipped = range.clone().filter(|&at| run.bits(at) != truth.bits(at));
                let other = |at| (at - start, Element { value: run.get(at), bound: 0.0 });
                expected.alternatives.extend(tipped.map(other));
            }
            let (expected, got) = ([expected], [got]);
            let judgement = judge(&expected, &got, &criteria);
            verdict = Some(
                verdict.map_or(judgement.verdict, |it: Verdict| it.or_graver(judgement.verdict)),
            );
            let elements = judgement.outputs.iter().flat_map(|output| &output.elements);
            for (at, miss) in range.zip(elements).filter(|it| it.1.is_miss()) {
                missed += 1;
                is_small &=
                    dtype.is_float() && miss.error <= miss.bound + SMALL * (miss.scale + size);
                worst = if miss.bound_used() > worst.0 { (miss.bound_used(), at) } else { worst };
            }
        }
        let (excess, at) = worst;
        let finding = match missed {
            0 => Finding {
                status: verdict.unwrap_or(Verdict::INCONCLUSIVE),
                stage: None,
                message: None,
            },
            _ => {
                let [got, truth] = [got, truth].map(|it| shown(it, at));
                let message = format!(
                    "{missed} of the {count} elements of output {name} are off: the worst is {got}, not {truth}"
                );
                Finding::new(if is_small { Verdict::IMPRECISE } else { Verdict::WRONG }, message)
            }
        };
        Judged { finding, excess, is_final: false }
    }
}

/// The verdict on one output.
struct Judged {
    finding: Finding,
    /// The largest miss, in multiples of its bound.
    excess: f64,
    /// No further run could change it.
    is_final: bool,
}

impl Judged {
    fn outright(status: Verdict, message: String) -> Self {
        Self { finding: Finding::new(status, message), excess: f64::INFINITY, is_final: true }
    }
}

/// A cosine is blind to scale, so the error must also be no more than twice what it implies.
fn by_cosine(name: &str, truth: &Tensor, got: &Tensor, deviation: Deviation, least: f64) -> Judged {
    let (cosine, error) = (deviation.cosine.unwrap_or(0.0), deviation.relative);
    let status = if error.0 <= SMALL { Verdict::IMPRECISE } else { Verdict::WRONG };
    if cosine < least {
        return Judged::outright(status, format!("the cosine of output {name} is below {least}"));
    }
    if error.0 > 2.0 * (2.0 * (1.0 - least)).sqrt() {
        let message =
            format!("output {name} has the cosine asked for, but a relative error of {error}");
        return Judged::outright(status, message);
    }
    let limit = Limit::Tolerance { rtol: 0.0, atol: deviation.max_abs.0 };
    let (expected, got) = ([Expected::from_tensor(name, truth)], [got.clone()]);
    let status = judge(&expected, &got, &Criteria { limit, ..Criteria::default() }).verdict;
    Judged { finding: Finding { status, stage: None, message: None }, excess: 0.0, is_final: true }
}

fn shown(tensor: &Tensor, at: usize) -> String {
    match tensor.get(at) {
        opgauge_onnx::Scalar::Float(x) if x.is_finite() => format!("{:?}", x as f32),
        opgauge_onnx::Scalar::Float(x) => Real(x).to_string(),
        whole => whole.to_string(),
    }
}
