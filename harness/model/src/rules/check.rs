//! Tries each rule on a node's own data and on its operator's cases, and chooses the best.

use opgauge_cases::{Opsets, Selection, Tier, select};
use opgauge_engine::Check;
use opgauge_onnx::proto::{AttributeKind, NodeProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::{Emulation, ErrorModel, Expected};
use opgauge_results::audit::{Rejection, Remedy};
use opgauge_results::{Status, Verdict};
use opgauge_runners::Outcome;
use rayon::prelude::*;

use super::general::FOLDING;
use super::limits::Limits;
use super::{Replacement, Rule, candidates};
use crate::{Bench, Dependence, Error, Piece, Step, Walk};

/// Each case costs a conversion, which takes some toolchains seconds.
const MOST_CASES: usize = 40;
const LARGEST_CASE: usize = 1 << 16;

pub(crate) struct Checker<'a> {
    pub bench: Bench<'a>,
    /// Goes into every new name, and occurs in none of the model's.
    pub mark: String,
    /// Whether a replacement may hold only at the present sizes of symbolic dimensions.
    pub may_pin: bool,
}

/// The best rule that holds for a node, if any does, and why those before it did not.
#[derive(Clone, Default)]
pub(crate) struct Choice {
    pub rule: Option<(&'static Rule, Remedy)>,
    pub rejected: Vec<Rejection>,
}

/// A rule that holds, after its place in the order of preference; or why it does not hold.
type Candidate = Result<([usize; 4], Remedy), String>;

/// One of an operator's cases, with a rule applied.
pub(super) struct Rewritten {
    pub id: String,
    /// What is expected is the original's.
    pub task: Check,
    pub operands: Vec<(String, Tensor)>,
}

impl Checker<'_> {
    /// `status` is the node's own on the backend, which a replacement must better.
    pub fn choose(&self, step: &Step, status: Status) -> Result<Choice, Error> {
        let (mut choice, mut best) = (Choice::default(), [usize::MAX; 4]);
        for rule in candidates(&step.node.operator()) {
            match self.try_rule(rule, step, status)? {
                Some(Ok((rank, remedy))) if rank < best => {
                    (best, choice.rule) = (rank, Some((rule, remedy)));
                }
                Some(Err(why)) => choice.rejected.push(rule.rejection(why)),
                _ => {}
            }
            if best == [0; 4] {
                break;
            }
        }
        Ok(choice)
    }

    /// The replacement for one node, unless it would miss on that node's data by the reference.
    pub fn replacement(&self, rule: &Rule, step: &Step) -> Result<Replacement, String> {
        let replacement = rule.draft(step, &self.mark).ok_or("it does not apply to this node")?;
        if replacement.pins_sizes && !self.may_pin {
            return Err("it needs fixed sizes: choose them with --shape".into());
        }
        if let Some(task) = self.task(step, &replacement).filter(|_| rule.summary != FOLDING) {
            let verdict = task.judge(&Outcome::answered([on_paper(&task)?]));
            if verdict.status == Status::Wrong {
                let detail = verdict.message.unwrap_or_default();
                return Err(format!("it is no equivalent on this node's data: {detail}"));
            }
        }
        Ok(replacement)
    }

    /// `None` if the rule does not apply, or needs operators that the opset lacks.
    fn try_rule(
        &self,
        rule: &Rule,
        step: &Step,
        status: Status,
    ) -> Result<Option<Candidate>, Error> {
        let Some(replacement) = rule.draft(step, &self.mark) else { return Ok(None) };
        let Some(task) = self.task(step, &replacement) else { return Ok(None) };
        if on_paper(&task).is_err() {
            return Ok(None);
        }
        if let Err(why) = self.replacement(rule, step) {
            return Ok(Some(Err(why)));
        }
        let (pins, summary) = (replacement.pins_sizes, rule.summary.to_owned());
        let mut remedy =
            Remedy { rule: summary, status: Verdict::SKIPPED, limits: Vec::new(), cases: 0, pins };
        if rule.summary == FOLDING {
            return Ok(Some(Ok(([0, 0, 0, pins.into()], remedy))));
        }
        let own = self.bench.run(&task)?.result;
        let steps_down = own.status.steps_down().unwrap_or(0);
        if own.status.steps_down().is_none() || Some(steps_down) >= status.steps_down() {
            let message = own.message.unwrap_or_default();
            return Ok(Some(Err(format!("it is {} on the backend: {message}", own.status))));
        }
        Ok(Some(self.on_cases(rule, step)?.map(|(limits, cases)| {
            (remedy.status, remedy.limits, remedy.cases) = (own.status, limits.phrases(), cases);
            let flaws = [limits.is_imprecise().into(), remedy.limits.len()];
            ([steps_down.into(), flaws[0], flaws[1], pins.into()], remedy)
        })))
    }

    /// The rule's limits and the number of cases that showed them, or why it does not hold.
    fn on_cases(&self, rule: &Rule, step: &Step) -> Result<Result<(Limits, usize), String>, Error> {
        let cases = self.cases(rule, step);
        let mut limits = Limits::default();
        for Rewritten { id, task, operands } in &cases {
            if !on_paper(task).is_ok_and(|got| limits.absorb(task, operands, &got)) {
                return Ok(Err(format!("it is no equivalent on {id}")));
            }
        }
        let outcomes = cases.par_iter().map(|case| self.bench.run(&case.task));
        let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;
        let answered = cases
            .iter()
            .zip(&outcomes)
            .filter_map(|(case, it)| Some((case, it.outcome.answer(0)?)));
        for (Rewritten { id, task, operands }, got) in answered.clone() {
            if !limits.absorb(task, operands, got) {
                return Ok(Err(format!("the backend gets it wrong on {id}")));
            }
        }
        let is_a_test = matches!(step.node.op_type.as_str(), "IsNaN" | "IsInf");
        Ok(if is_a_test && limits.misses_special_values() {
            Err(format!("on the backend it is {}", limits.phrases().join(", and ")))
        } else if cases.iter().any(is_special) && !answered.clone().any(|it| is_special(it.0)) {
            Err("the backend ran it on no case with NaN or infinity".into())
        } else {
            Ok((limits, answered.count()))
        })
    }

    /// The built-in cases of the node's operator, type and opset to which the rule applies.
    pub(super) fn cases(&self, rule: &Rule, step: &Step) -> Vec<Rewritten> {
        let op = step.node.operator();
        let selection = Selection {
            globs: vec![format!("{op}/*")],
            dtypes: step.input(0).map(|first| first.tensor.dtype()).into_iter().collect(),
            opsets: Opsets::Only(step.model.opset().into_iter().collect()),
            tier: Tier::Full,
            ..Selection::default()
        };
        let cases = select(&selection).unwrap_or_default();
        let small = cases.iter().filter(|case| case.elements() <= LARGEST_CASE);
        let rewritten = small.filter_map(|case| {
            let built = case.build().ok().filter(|built| built.model.graph.node.len() == 1)?;
            let theirs = Walk::new(&built.model, &built.data_sets.first()?.inputs).step()?;
            // Where the operator stays, its faults under other settings are not the rule's.
            let alike = !rule.ops.is_empty()
                || (sets_no_more_than(theirs.node, step.node) && !has_wide_settings(&theirs));
            if !alike || kind(&theirs) != kind(step) {
                return None;
            }
            let task = self.task(&theirs, &rule.draft(&theirs, &self.mark)?)?;
            let operands = theirs.operands.iter();
            let operands =
                operands.map(|it| (it.name.clone(), task.rule().prepare_input(&it.tensor)));
            Some(Rewritten { id: case.id().to_owned(), operands: operands.collect(), task })
        });
        let (mut chosen, plain): (Vec<_>, Vec<_>) = rewritten.partition(is_special);
        chosen.truncate(MOST_CASES / 2);
        let stride = plain.len().div_ceil(MOST_CASES - chosen.len()).max(1);
        chosen.extend(plain.into_iter().step_by(stride));
        chosen
    }

    /// What is expected of the node, asked of its replacement.
    fn task(&self, step: &Step, replacement: &Replacement) -> Option<Check> {
        let mut piece = step.piece().ok()?;
        if step.dependence != Dependence::Data {
            piece.feed_first_operand();
        }
        let check = piece.check(self.bench.target.profile()).ok()?;
        let graph = &mut piece.model.graph;
        graph.node.clone_from(&replacement.nodes);
        graph.initializer.extend_from_slice(&replacement.constants);
        graph.prune();
        Some(check.asked_of(piece.model))
    }
}

/// The outputs of a backend that rounds every operation correctly.
pub(super) fn on_paper(task: &Check) -> Result<Vec<Tensor>, String> {
    let errors = ErrorModel {
        working: task.rule().error_model(false).working,
        emulation: Some(Emulation::default()),
        ..ErrorModel::default()
    };
    let outputs = Piece::of_check(task).evaluate(&errors).map_err(|error| error.to_string())?;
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
