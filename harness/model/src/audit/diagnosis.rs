//! Finds a model's blockers, by running it again without each cause that is found.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use opgauge_onnx::proto::NodeProto;
use opgauge_results::audit::Finding;
use opgauge_results::real::Real;
use opgauge_results::{Status, Verdict};
use opgauge_runners::{NodePlacement, Outcome};

use super::probe::{Refusals, Suspect};
use super::{header, refusal};
use crate::check::{self, Examined, Expectation, Precision, Standard};
use crate::edit::all_nodes;
use crate::fix::opset;
use crate::inline::inlined;
use crate::{Error, Lab, Piece, Subject, blame};

/// One cause can hide the next, so the model is run again without it, at most this many times.
const MOST_ROUNDS: usize = 6;
/// How long an audit spends on that and on bisections, unless the user has set a time.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Nodes,
    /// The inputs' symbolic sizes.
    Sizes,
    /// Imports that are unused or out of order.
    Imports,
    /// The opset or the IR version. The backend takes this opset.
    Opset(i64),
    /// That the model has functions of its own.
    Functions,
    Unknown,
}

/// A blocker.
pub(crate) struct Found {
    pub cause: Cause,
    /// The nodes of each place where it occurs.
    pub places: Vec<Vec<NodeProto>>,
    /// A small model that shows it, if its first place cut out may not.
    pub example: Option<Piece>,
    pub finding: Finding,
}

impl Found {
    pub(super) fn alike(nodes: Vec<NodeProto>, finding: Finding) -> Self {
        Self {
            cause: Cause::Nodes,
            places: nodes.into_iter().map(|node| vec![node]).collect(),
            example: None,
            finding,
        }
    }

    pub(super) fn of_the_model(cause: Cause, finding: &Finding, message: String) -> Self {
        Self {
            cause,
            ..Self::alike(Vec::new(), Finding { message: Some(message), ..finding.clone() })
        }
    }

    pub(super) fn untraced(finding: &Finding) -> Self {
        let message = finding.message.as_deref().unwrap_or_default();
        Self::of_the_model(
            Cause::Unknown,
            finding,
            format!("a failure was not traced to any nodes: {message}"),
        )
    }
}

/// What the experiments on a model have shown so far.
#[derive(Default)]
pub(crate) struct Diagnosis {
    pub found: Vec<Found>,
    /// What nodes do alone, though they block nothing.
    pub(super) remarks: Vec<Suspect>,
    /// When the search for further blockers ends, and whether it has.
    deadline: Option<Instant>,
    pub(super) is_partial: bool,
    /// Some form of the model has given an answer. A later refusal then comes from our cutting.
    has_run: bool,
    /// The verdict on the model without its blockers.
    pub(super) rest: Option<Verdict>,
    pub(super) with_fixed_sizes: Option<Finding>,
    /// The model at an opset that the backend takes, whose nodes the later blockers are.
    pub(super) converted: Option<opgauge_onnx::proto::ModelProto>,
    /// The search has no limit of its own.
    is_tireless: bool,
    pub(super) refusals: Refusals,
}

impl Diagnosis {
    /// A new diagnosis for a repair, which takes the time that it needs and repeats no experiment.
    pub fn continued(&self) -> Self {
        Self { is_tireless: true, refusals: self.refusals.clone(), ..Self::default() }
    }

    pub(super) fn remark(&mut self, suspects: Vec<Suspect>) {
        self.remarks.extend(suspects);
    }

    /// Finds the causes of what was `examined`. If `thorough`, it goes on to those that they hide.
    pub fn add(
        &mut self,
        examined: &Examined,
        known: Option<&Expectation>,
        thorough: bool,
        lab: Lab,
    ) -> Result<(), Error> {
        match self.rounds(examined, known, thorough, lab) {
            Err(Error::Stopped) if !lab.watch.is_stopped() => self.is_partial = true,
            other => other?,
        }
        Ok(())
    }

    /// The lab, for the time that the search for further blockers may take if the user has set none.
    pub(super) fn patient<'a>(&mut self, lab: Lab<'a>) -> Lab<'a> {
        if self.found.is_empty() { lab } else { self.hurried(lab) }
    }

    /// The lab, for what is left of [`PATIENCE`] since this was first asked for.
    pub(super) fn hurried<'a>(&mut self, lab: Lab<'a>) -> Lab<'a> {
        let own = (!self.is_tireless)
            .then(|| *self.deadline.get_or_insert_with(|| Instant::now() + PATIENCE));
        lab.until(own)
    }

    fn rounds(
        &mut self,
        examined: &Examined,
        known: Option<&Expectation>,
        thorough: bool,
        lab: Lab,
    ) -> Result<(), Error> {
        let mut rest = self.round(
            examined,
            known.filter(|it| it.draws.is_empty() && it.piece.model == examined.piece.model),
            thorough,
            lab,
        )?;
        for _ in 1..MOST_ROUNDS {
            let Some(piece) = rest.filter(|it| {
                (thorough || self.found.is_empty()) && !it.model.graph.output.is_empty()
            }) else {
                break;
            };
            let (subject, lab) = (Subject::from(piece), self.patient(lab));
            let standard = match Standard::on(&subject, lab, None) {
                Err(Error::Invalid { .. }) => break,
                standard => standard?,
            };
            let examined = standard.examine(&subject.model, lab, None)?;
            rest = self.round(
                &examined,
                standard.expectation(0).filter(|it| it.draws.is_empty()),
                thorough,
                lab,
            )?;
        }
        Ok(())
    }

    /// Finds the faults that show in their own nodes, in a model that passes as a whole.
    pub fn add_hidden(
        &mut self,
        piece: &Piece,
        precision: Precision,
        answer: &[opgauge_onnx::Tensor],
        lab: Lab,
    ) -> Result<(), Error> {
        if let Some(expectation) =
            Expectation::of(piece, precision, lab.watch)?.filter(|it| it.draws.is_empty())
        {
            let faults = blame::on_backend(&expectation, answer, lab)?;
            self.found.extend(
                faults.into_iter().filter(|fault| fault.example.is_some()).map(Found::from),
            );
        }
        Ok(())
    }

    /// Finds the causes of one verdict, and gives the model without them.
    fn round(
        &mut self,
        examined: &Examined,
        known: Option<&Expectation>,
        thorough: bool,
        lab: Lab,
    ) -> Result<Option<Piece>, Error> {
        let Examined { record, piece, answer, outcome, on_values, .. } = examined;
        let finding = &record.finding;
        if std::mem::replace(&mut self.has_run, answer.is_some()) && answer.is_none() {
            return Ok(None);
        }
        let is_cured = |other: &Piece| {
            let result = Self::verdict_on(other, known, lab)?;
            Ok::<_, Error>(
                result.1.failure.is_none() && (answer.is_none() || !result.0.status.is_failure()),
            )
        };
        let is_bad = on_values.is_deviation();
        let plain = Piece { model: inlined(&piece.model), inputs: piece.inputs.clone() };
        if is_bad && !piece.model.functions.is_empty() && is_cured(&plain)? {
            let message = "it has functions of its own, and works once they are inlined".into();
            self.found.push(Found::of_the_model(Cause::Functions, finding, message));
            return Ok(Some(plain));
        }
        let tidy =
            Piece { model: header::with_tidy_imports(&plain.model), inputs: piece.inputs.clone() };
        if is_bad && tidy.model.opset_import != plain.model.opset_import && is_cured(&tidy)? {
            self.found.push(header::imports(&piece.model, finding));
            return Ok(Some(tidy));
        }
        let Some(answer) = answer else {
            return if is_bad {
                self.refused(plain, tidy, (finding, &outcome.log), thorough, lab)
            } else {
                Ok(None)
            };
        };
        if record.placement.left_the_device() {
            if let Some(fixed) = self.sizes_that_stray(&plain, outcome, known, lab)? {
                return Ok(Some(fixed));
            }
            self.strays(&plain, outcome);
        }
        if !is_bad {
            self.rest = Some(*on_values);
            return Ok(None);
        }
        let mut own = None;
        let expectation = match known {
            Some(known) => Some(known),
            None => own
                .insert(Expectation::of(
                    &plain,
                    Precision::of(lab.profile(), &plain.model),
                    lab.watch,
                )?)
                .as_ref(),
        };
        let faults = expectation
            .map(|it| blame::on_backend(it, answer, lab))
            .transpose()?
            .unwrap_or_default();
        let nodes: Vec<_> = faults.iter().flat_map(|it| it.places.iter().flatten()).collect();
        let rest = (thorough && !nodes.is_empty())
            .then(|| refusal::without(&plain, &nodes, lab.watch))
            .transpose()?;
        self.found.extend(faults.is_empty().then(|| Found::untraced(finding)));
        self.found.extend(faults.into_iter().map(Found::from));
        Ok(rest)
    }

    /// The verdict on a variant of the model that `known` is for, and what the backend gave.
    fn verdict_on(
        piece: &Piece,
        known: Option<&Expectation>,
        lab: Lab,
    ) -> Result<(Finding, Outcome), Error> {
        let checked = lab.try_piece(piece)?;
        let finding = match (checked.outcome.answer(0), known) {
            (Some(got), Some(known)) => check::judge_answer(known, got, lab)?.finding,
            (Some(_), None) => Finding { status: Verdict::SKIPPED, ..Finding::default() },
            (None, _) => checked.result.into(),
        };
        Ok((finding, checked.outcome))
    }

    fn refused(
        &mut self,
        plain: Piece,
        tidy: Piece,
        failed: (&Finding, &str),
        thorough: bool,
        lab: Lab,
    ) -> Result<Option<Piece>, Error> {
        let Some(found) = header::refused(&plain, lab)? else {
            return refusal::causes(&plain, failed, thorough, lab, self);
        };
        let cause = found.cause;
        self.found.push(found);
        let Cause::Opset(opset) = cause else { return Ok(Some(tidy)) };
        self.converted = thorough
            .then(|| opset::converted(&plain, opset, lab.watch))
            .transpose()?
            .and_then(Result::ok);
        Ok(self.converted.clone().map(|model| Piece { model, inputs: plain.inputs }))
    }

    /// The model at fixed sizes, if fewer of its nodes then leave the device.
    fn sizes_that_stray(
        &mut self,
        piece: &Piece,
        outcome: &Outcome,
        known: Option<&Expectation>,
        lab: Lab,
    ) -> Result<Option<Piece>, Error> {
        let fixed = piece.with_fixed_inputs();
        if fixed.model.graph.input == piece.model.graph.input {
            return Ok(None);
        }
        (lab.watch.say)("running the model at fixed sizes");
        let (mut finding, theirs) = Self::verdict_on(&fixed, known, lab)?;
        let strays =
            |outcome: &Outcome| outcome.nodes.iter().filter(|node| !node.on_device).count();
        let helps = theirs.failure.is_none() && strays(&theirs) < strays(outcome);
        if theirs.placement.left_the_device() {
            finding.status = finding.status.off_the_device();
        }
        self.with_fixed_sizes = Some(finding);
        self.found.extend(helps.then(|| {
            header::sizes(piece, &Finding { status: Verdict::FALLBACK, ..Finding::default() })
        }));
        Ok(helps.then_some(fixed))
    }

    /// The nodes that the backend itself says ran elsewhere, by operator.
    fn strays(&mut self, piece: &Piece, outcome: &Outcome) {
        let nodes = all_nodes(&piece.model.graph);
        let is_known = |name: &str| {
            self.found.iter().flat_map(|it| it.places.iter().flatten()).any(|it| it.label() == name)
        };
        let strays =
            outcome.nodes.iter().filter(|placed| !placed.on_device && !is_known(&placed.node));
        let own = |placed: &NodePlacement| {
            let unnamed =
                || nodes.iter().find(|node| node.name.is_empty() && node.op_type == placed.op);
            // The toolchain may have made the node itself, and then only its name and operator are known.
            let made = || NodeProto {
                name: placed.node.clone(),
                op_type: placed.op.clone(),
                ..NodeProto::default()
            };
            nodes
                .iter()
                .find(|node| node.label() == placed.node)
                .or_else(unnamed)
                .map_or_else(made, |&node| node.clone())
        };
        let strays: Vec<_> = strays.map(|placed| (placed, own(placed))).collect();
        // What a subgraph holds goes wherever the node that holds it goes.
        let carried = strays.iter().flat_map(|it| it.1.subgraphs()).flat_map(all_nodes);
        let carried: HashSet<_> = carried.map(NodeProto::label).collect();
        let mut by_op = BTreeMap::<_, Vec<_>>::new();
        for (placed, node) in strays.iter().filter(|it| !carried.contains(it.1.label())) {
            by_op.entry((&placed.op, &placed.target)).or_default().push(node.clone());
        }
        let found = |((_, target), nodes)| {
            Found::alike(nodes, Finding::new(Verdict::FALLBACK, format!("it runs on {target}")))
        };
        self.found.extend(by_op.into_iter().map(found));
    }
}

impl Found {
    /// Whether the model gave an answer, and that answer missed.
    pub fn is_a_miss(&self) -> bool {
        matches!(*self.finding.status, Status::Wrong | Status::Imprecise)
    }
}

impl From<blame::Fault> for Found {
    fn from(fault: blame::Fault) -> Self {
        let effect = match fault.effect.error {
            f64::INFINITY => "that alone ruins the outputs".to_owned(),
            error => format!("that alone gives the outputs an error of {}", Real(error)),
        };
        let message = fault.finding.message.map(|message| format!("{message}; {effect}"));
        Found {
            cause: Cause::Nodes,
            places: fault.places,
            example: fault.example,
            finding: Finding { message, ..fault.finding },
        }
    }
}
