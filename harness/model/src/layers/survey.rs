//! The reference's side of `model layers`: walks the model, and hands on its nodes in batches.

use opgauge_engine::{Check, Obstacle, Profile};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::Expected;
use opgauge_results::layers::Layer;

use super::deviation::reals;
use super::masks::{Masks, saturated};
use super::skipped;
use crate::{Dependence, Error, Gap, Step, Subject, Walk};

/// A batch ends once its nodes' outputs have this many elements. Each costs about 50 bytes.
const BATCH_ELEMENTS: usize = 1 << 21;
/// Or once its weights have this many bytes, of which sending it makes a copy.
const BATCH_WEIGHTS: usize = 1 << 25;
/// Or at this many nodes, since converters slow down on graphs with many outputs.
const BATCH_NODES: usize = 256;

/// A node, with all that is needed to judge it.
pub(super) struct Probe<'a> {
    /// With the reference's inputs.
    pub step: Step<'a>,
    pub truth: Vec<Tensor>,
    /// With those inputs as the profile has them rounded.
    pub alone: Step<'a>,
    /// What is expected of `alone`.
    pub check: Check,
    /// Its values, as tensors.
    pub nearest: Vec<Tensor>,
    pub carries_mask: bool,
    /// Rounding took an input out of range, which is an earlier node's doing.
    pub inherits_overflow: bool,
}

/// What is left when the walk is over.
pub(super) struct Survey {
    /// The nodes that the reference cannot compute.
    pub skipped: Vec<Layer>,
    /// The graph's outputs, if all are known.
    pub outputs: Option<Vec<Tensor>>,
}

/// Calls `send` with each batch, until it returns false.
pub(super) fn survey<'a>(
    subject: &'a Subject,
    profile: &Profile,
    send: impl Fn(Vec<Probe<'a>>) -> bool,
) -> Result<Survey, Error> {
    let (mut walk, mut masks) = (Walk::new(&subject.model, &subject.inputs), Masks::default());
    let (mut gaps, mut batch, mut elements, mut weights) = (Vec::new(), Vec::new(), 0, 0);
    while let Some(step) = walk.step() {
        let computed = match step.dependence {
            // A batch holds single nodes. The later ones still get this one's true outputs.
            Dependence::Data if step.has_containers() => step.outputs().map(|outputs| {
                gaps.push(skipped(&step, &Gap::Container));
                (outputs, None)
            }),
            Dependence::Data => {
                probe(&step, profile, &masks).map(|it| (it.truth.clone(), Some(it)))
            }
            _ => step.outputs().map(|outputs| (outputs, None)),
        };
        let (outputs, probe) = match computed {
            Ok(computed) => computed,
            Err(gap) => {
                subject.tolerate(&step, &gap)?;
                gaps.push(skipped(&step, &gap));
                walk.stand_in(&step);
                continue;
            }
        };
        let carries_mask = masks.follow(&step, &outputs);
        walk.record(&step, outputs);
        let Some(probe) = probe else { continue };
        let stored = step.operands.iter().filter(|operand| operand.dependence != Dependence::Data);
        weights += stored.map(|operand| operand.tensor.bytes().len()).sum::<usize>();
        elements += probe.truth.iter().map(Tensor::len).sum::<usize>();
        batch.push(Probe { carries_mask, ..probe });
        if elements >= BATCH_ELEMENTS || weights >= BATCH_WEIGHTS || batch.len() >= BATCH_NODES {
            (elements, weights) = (0, 0);
            if !send(std::mem::take(&mut batch)) {
                break;
            }
        }
    }
    send(batch);
    Ok(Survey { skipped: gaps, outputs: walk.outputs() })
}

fn probe<'a>(step: &Step<'a>, profile: &Profile, masks: &Masks) -> Result<Probe<'a>, Gap> {
    let dtype = step.operands.first().map(|operand| operand.tensor.dtype());
    let rule = profile.rule(&[step.node.operator().into_owned()], dtype);
    let errors = rule.error_model(false);
    let (mut alone, mut inherits_overflow) = (step.clone(), false);
    let narrow = errors.working.and_then(DType::float_format);
    for (operand, format) in alone.operands.iter_mut().filter_map(|it| Some((it, narrow?))) {
        if masks.carries(&operand.name, &operand.tensor) {
            operand.tensor = rule.prepare_input(&saturated(&operand.tensor, format));
        } else if operand.dependence == Dependence::Data {
            let rounded = rule.prepare_input(&operand.tensor);
            inherits_overflow |= (reals(&operand.tensor).zip(reals(&rounded)))
                .any(|(before, after)| before.is_finite() && !after.is_finite());
            operand.tensor = rounded;
        }
    }
    let piece = alone.piece()?;
    let check = piece.check(profile).map_err(|obstacle| match obstacle {
        // Only the reference's own error tells a limit from an operator that it lacks.
        Obstacle::Limit(reason) => piece
            .evaluate(&Default::default())
            .err()
            .unwrap_or(opgauge_reference::Error::Unsupported(reason)),
        Obstacle::Case(error) => opgauge_reference::Error::Invalid(error.to_string()),
    })?;
    let nearest: Vec<_> = check.expected()[0].iter().map(Expected::to_tensor).collect();
    let truth = if narrow.is_some() { step.outputs()? } else { nearest.clone() };
    let step = step.clone();
    Ok(Probe { step, truth, alone, check, nearest, carries_mask: false, inherits_overflow })
}
