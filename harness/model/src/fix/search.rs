//! Chooses a rewrite for a group of nodes, by trying the rules on the backend.

use opgauge_onnx::DType;
use opgauge_results::audit::{Finding, Rejection, Remedy};
use opgauge_results::{Status, Verdict};

use super::Mender;
use super::plan::{Plan, Then, plans};
use super::rescale;
use crate::audit::Found;
use crate::audit::probe::kind;
use crate::check::{self, Expectation, Precision};
use crate::edit::{Edits, Replacement};
use crate::rules::cases::{self, Limits};
use crate::rules::{self, Context, inner_steps};
use crate::{Dependence, Error, Piece, Step};

/// Each of an operator's cases costs a conversion, which takes some toolchains seconds.
const MOST_CASES: usize = 8;
/// How many plans are put to the backend for one kind of blocker.
const MOST_TRIALS: usize = 24;

#[derive(Clone, Default)]
pub(super) struct Choice {
    /// One plan, or one for each quantised or fused node of a group.
    pub plans: Option<(Vec<Plan>, Remedy)>,
    pub rejected: Vec<Rejection>,
}

pub(super) type OnCases = Result<(Limits, usize), String>;

impl Mender<'_> {
    /// The best plan for a group that was `found` to block. Without that, the group is first tried as it is.
    pub(super) fn choose(
        &mut self,
        group: &[Step],
        found: Option<&Found>,
        depth: usize,
    ) -> Result<Choice, Error> {
        let key: Vec<_> = group.iter().map(kind).chain([found.is_some().into()]).collect();
        if let Some(known) = self.choices.get(&key) {
            return Ok(known.clone());
        }
        // A rule that leads back to this kind of node finds no plan there.
        self.choices.insert(key.clone(), Choice::default());
        let choice =
            self.search(group, found, depth).inspect_err(|_| drop(self.choices.remove(&key)))?;
        self.choices.insert(key, choice.clone());
        Ok(choice)
    }

    fn search(
        &mut self,
        group: &[Step],
        found: Option<&Found>,
        depth: usize,
    ) -> Result<Choice, Error> {
        (self.lab.watch.say)(&format!("trying rewrites of {}", group[0].node.op_type));
        let mut choice = Choice::default();
        // A rewrite shows nothing on a piece that works without it. A node of constants may yet be folded.
        let Some((expectation, alone)) = self.test_bed(group, found)? else { return Ok(choice) };
        let is_on_constants = group.iter().all(|step| step.dependence == Dependence::Constant);
        let status = found
            .filter(|_| alone.is_deviation() || is_on_constants)
            .map_or(alone, |it| *it.finding.status);
        let Some(own @ 1..) = status.steps_down() else { return Ok(choice) };
        let is_miss = matches!(status, Status::Wrong | Status::Imprecise);
        let is_misshapen = found
            .and_then(|it| it.finding.message.as_deref())
            .is_some_and(|it| it.starts_with(crate::blame::MISSHAPEN));
        if let Some(plans) = self.all_as_formulas(group, &expectation)? {
            return Ok(Choice { plans: Some(plans), ..choice });
        }
        let (mut best, mut trials) = ([usize::from(own), 0], 0);
        for plan in plans(group, is_miss, is_misshapen, depth) {
            let (step, summary) = (&group[plan.position], plan.rule.summary);
            let limit = plan.rule.draft(step, &self.context).map(|draft| draft.limit);
            let is_tried = plan.then != Then::Nothing
                && choice.plans.as_ref().is_some_and(|it| it.0[0].rule.summary == summary);
            let mut reject = |why: String| {
                choice.rejected.retain(|it| it.rule != summary);
                choice.rejected.push(Rejection { rule: summary.to_owned(), why });
            };
            let Some(limit) = limit.filter(|_| !is_tried) else { continue };
            if let Some(limit) = limit.filter(|_| !self.allows_limits) {
                reject(format!("it is wrong for {limit}. --allow-limits lets it be used"));
                continue;
            }
            let Some(replacement) = self.write(plan, step, depth)? else { continue };
            trials += 1;
            if trials > MOST_TRIALS {
                break;
            }
            let is_folded = replacement.nodes.is_empty() && group.len() == 1;
            let mut edits = Edits::default();
            edits.insert(step.node, replacement);
            let finding =
                if is_folded { Finding::default() } else { self.trial(&expectation, &edits)? };
            let steps_down = if is_folded { Some(0) } else { finding.status.steps_down() };
            let Some(steps_down) = steps_down.filter(|&it| it < own) else {
                reject(format!(
                    "it is {} on the backend: {}",
                    finding.status,
                    finding.message.unwrap_or_default()
                ));
                continue;
            };
            // A backend that holds i64 in 32 bits loses large values before any rewrite meets them.
            let is_narrowed = self.context.narrows
                && step.input(0).is_some_and(|it| it.tensor.dtype() == DType::I64);
            let may_miss = self.allows_limits || plan.rule.keeps_the_operator() || is_narrowed;
            let (limits, cases) = match self.on_cases(plan, step, depth)? {
                Ok((limits, _)) if limits.misses_large_values() && !may_miss => {
                    reject(format!(
                        "on the backend it is {}. --allow-limits lets it be used",
                        limits.phrases().join(", and ")
                    ));
                    continue;
                }
                Ok(held) => held,
                Err(why) => {
                    reject(why);
                    continue;
                }
            };
            let limits: Vec<_> = limit
                .map(|it| format!("wrong for {it}"))
                .into_iter()
                .chain(limits.phrases().into_iter().map(|it| format!("{it}, on this backend")))
                .collect();
            choice.rejected.retain(|it| it.rule != summary);
            if [usize::from(steps_down), limits.len()] < best {
                best = [steps_down.into(), limits.len()];
                let more = match plan.then {
                    Then::Nothing => "",
                    Then::Mend => ", with its own blockers replaced",
                    Then::Rescale => ", with its squares rescaled",
                };
                let which = if group.len() > 1 {
                    format!("for its {}, ", step.node.op_type)
                } else {
                    String::new()
                };
                choice.plans = Some((
                    vec![plan],
                    Remedy {
                        rule: format!("{which}{summary}{more}"),
                        status: finding.status,
                        limits,
                        cases,
                    },
                ));
            }
            if best[0] == 0 && (best[1] == 0 || plan.then != Then::Nothing || depth > 0) {
                break;
            }
        }
        Ok(choice)
    }

    /// Replaces all of a group's quantised and fused nodes at once, if it has several and that cures it. A
    /// toolchain may know one of them only beside the others.
    fn all_as_formulas(
        &mut self,
        group: &[Step],
        expectation: &Expectation,
    ) -> Result<Option<(Vec<Plan>, Remedy)>, Error> {
        let (mut plans, mut edits) = (Vec::new(), Edits::default());
        for (position, step) in group.iter().enumerate() {
            let op = step.node.operator();
            let is_special = opgauge_reference::is_decomposable(&op)
                || ["uantize", "Integer", "QLinear"].iter().any(|word| op.contains(word));
            for rule in rules::candidates(&op).filter(|_| is_special) {
                let plan = Plan { position, rule, then: Then::Nothing };
                let is_new = |it: &Replacement| {
                    it.nodes.iter().all(|node| node.op_type != step.node.op_type)
                };
                if let Some(replacement) = self.write(plan, step, 0)?.filter(is_new) {
                    edits.insert(step.node, replacement);
                    plans.push(plan);
                    break;
                }
            }
        }
        let status = if plans.len() > 1 {
            self.trial(expectation, &edits)?.status
        } else {
            Verdict::SKIPPED
        };
        let (mut limits, mut cases) = (Vec::new(), 0);
        for &plan in plans.iter().filter(|_| status == Status::Pass) {
            let Ok((own, count)) = self.on_cases(plan, &group[plan.position], 0)? else {
                return Ok(None);
            };
            limits.extend(own.phrases().into_iter().map(|it| format!("{it}, on this backend")));
            cases += count;
        }
        let rule = "each of its quantised and fused nodes as its formula".to_owned();
        Ok((status == Status::Pass).then_some((plans, Remedy { rule, status, limits, cases })))
    }

    /// The piece to try rewrites on, and its status as it is. A node's example may hold other faults too.
    fn test_bed(
        &self,
        group: &[Step],
        found: Option<&Found>,
    ) -> Result<Option<(Expectation, Status)>, Error> {
        let tried = |found| -> Result<_, Error> {
            let Some(expectation) = self.expectation(group, found)? else { return Ok(None) };
            let status = *self.trial(&expectation, &Edits::default())?.status;
            Ok(Some((expectation, status)))
        };
        let is_on_sizes = matches!(group, [only] if only.dependence == Dependence::Shape);
        match is_on_sizes.then(|| tried(None)).transpose()?.flatten() {
            Some(alone) if alone.1.is_deviation() => Ok(Some(alone)),
            _ => tried(found),
        }
    }

    /// What the group should give as a model of its own.
    fn expectation(
        &self,
        group: &[Step],
        found: Option<&Found>,
    ) -> Result<Option<Expectation>, Error> {
        let is_read = |name: &&str| {
            group.iter().any(|step| step.node.input.iter().any(|input| input == name))
        };
        let ends: Vec<_> =
            group.iter().flat_map(Step::output_names).filter(|name| !is_read(name)).collect();
        let has_the_group = |it: &&Piece| {
            group
                .iter()
                .all(|step| it.model.graph.node.iter().any(|node| node.output == step.node.output))
        };
        let example = found.and_then(|it| it.example.as_ref()).filter(has_the_group).cloned();
        let Some(mut piece) = example.or_else(|| Piece::of_steps(group, &ends).ok()) else {
            return Ok(None);
        };
        if piece.inputs.is_empty() {
            piece.feed_first_operand();
        }
        Expectation::of(&piece, Precision::of(self.lab.profile(), &piece.model), self.lab.watch)
    }

    /// The verdict on the expectation's piece, once it is edited.
    fn trial(&self, expectation: &Expectation, edits: &Edits) -> Result<Finding, Error> {
        let mut piece = Piece {
            model: edits.applied(&expectation.piece.model),
            inputs: expectation.piece.inputs.clone(),
        };
        piece.declare(&expectation.truth);
        piece.drop_unread_inputs();
        let checked = self.lab.try_piece(&piece)?;
        let Some(got) = checked.outcome.answer(0) else { return Ok(checked.result.into()) };
        let mut finding = check::judge_answer(expectation, got, self.lab)?.finding;
        if checked.outcome.placement.left_the_device() {
            finding.status = finding.status.off_the_device();
        }
        Ok(finding)
    }

    /// The plan's replacement for one node. `None` if it does not apply, or what follows changes nothing.
    pub(super) fn write(
        &mut self,
        plan: Plan,
        step: &Step,
        depth: usize,
    ) -> Result<Option<Replacement>, Error> {
        // The last node of a replacement gives the first node's output, so new names need another mark.
        let context = Context {
            mark: format!("{}{}", self.context.mark, "_in".repeat(depth)),
            ..self.context.clone()
        };
        let draft =
            plan.rule.draft(step, &context).filter(|it| it.limit.is_none() || self.allows_limits);
        let Some(written) = draft.map(|draft| draft.replacement) else { return Ok(None) };
        match plan.then {
            Then::Nothing => return Ok(Some(written)),
            Then::Rescale => return rescale::inside(step, &written, &context, self.lab.watch),
            Then::Mend => {}
        }
        let (mut whole, mut stop) =
            (Replacement { nodes: Vec::new(), constants: written.constants.clone() }, Ok(()));
        inner_steps(step, &written, &mut |inner, _| {
            let own =
                self.choose(std::slice::from_ref(inner), None, depth + 1).and_then(|choice| {
                    match choice.plans {
                        Some((plans, _)) => self.write(plans[0], inner, depth + 1),
                        None => Ok(None),
                    }
                });
            whole.extend(
                own.map_err(|error| stop = Err(error))
                    .ok()?
                    .unwrap_or_else(|| Replacement::of(inner.node)),
            );
            Some(())
        });
        stop.map(|()| Some(whole).filter(|whole| whole.nodes != written.nodes))
    }

    fn on_cases(&mut self, plan: Plan, step: &Step, depth: usize) -> Result<OnCases, Error> {
        let (lab, op) = (self.lab, step.node.operator());
        let key = (
            plan.rule.summary,
            format!("{op}{}", plan.then as u8),
            step.input(0).map(|it| it.tensor.dtype()),
        );
        if plan.rule.keeps_the_operator() {
            return Ok(Ok(Default::default()));
        }
        if !self.on_cases.contains_key(&key) {
            let mut write = |step: &Step| self.write(plan, step, depth).ok().flatten();
            let cases = cases::rewritten(plan.rule, step, lab.profile(), MOST_CASES, &mut write);
            self.on_cases.insert(key.clone(), cases::on_backend(&op, &cases, lab)?);
        }
        Ok(self.on_cases[&key].clone())
    }
}
