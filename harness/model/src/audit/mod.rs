//! `model audit`: every node that a backend refuses, moves or gets wrong, and what works instead.

mod bodies;
mod probe;
mod whole;

use std::collections::HashMap;
use std::path::Path;

use opgauge_engine::Checked;
use opgauge_engine::{RUN_SIGNATURE, refuse_foreign};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::ModelProto;
use opgauge_results::audit::{AUDIT_FILE, Audit, AuditedNode, Finding};
use opgauge_results::{FORMAT, Host, Verdict};

use crate::inline::inlined;
use crate::rules::{Checker, Choice, Replacement};
use crate::{Bench, Error, Gap, Step, Subject, Walk};

/// Where a node is: its index, after the node's and the attribute's of each graph around it.
pub(crate) type Place = Vec<usize>;

/// Fails if `dir` holds someone else's file under the name that `model audit` writes.
pub fn claim(dir: &Path) -> Result<(), Error> {
    Ok(refuse_foreign(&dir.join(AUDIT_FILE), RUN_SIGNATURE)?)
}

/// `progress` is told of each node of the main graph, by its index and operator.
pub fn audit(
    subject: &Subject,
    bench: Bench,
    progress: &dyn Fn(usize, &str),
) -> Result<Audit, Error> {
    let mut auditor = Auditor::new(subject, bench, progress);
    let survey = auditor.survey(&inlined(&subject.model))?;
    auditor.conclude(subject, survey)
}

/// What one walk over a model finds.
#[derive(Default)]
pub(crate) struct Survey {
    pub nodes: Vec<AuditedNode>,
    pub edits: HashMap<Place, Replacement>,
    /// The graph's true outputs, if all are known.
    pub outputs: Option<Vec<Tensor>>,
}

pub(crate) struct Auditor<'a> {
    subject: &'a Subject,
    checker: Checker<'a>,
    progress: &'a dyn Fn(usize, &str),
    /// What the first node of each kind showed.
    probed: HashMap<u64, (Finding, Choice)>,
}

impl<'a> Auditor<'a> {
    pub fn new(subject: &'a Subject, bench: Bench<'a>, progress: &'a dyn Fn(usize, &str)) -> Self {
        let checker = Checker { bench, mark: String::new(), may_pin: subject.sized };
        Self { subject, checker, progress, probed: HashMap::new() }
    }

    /// Examines a model that takes the subject's inputs. No kind of node is probed twice.
    pub fn survey(&mut self, model: &ModelProto) -> Result<Survey, Error> {
        self.checker.mark = unused_mark(model);
        let (mut survey, mut walk) = (Survey::default(), Walk::new(model, &self.subject.inputs));
        self.visit(&mut walk, &[], &mut survey)?;
        Ok(Survey { outputs: walk.outputs(), ..survey })
    }

    /// Tries the surveyed model as a whole, and completes the record.
    pub fn conclude(&self, surveyed: &Subject, survey: Survey) -> Result<Audit, Error> {
        let bench = self.checker.bench;
        let (whole, with_fixed_sizes) = whole::attempt(surveyed, survey.outputs.as_deref(), bench)?;
        Ok(Audit {
            format: FORMAT,
            tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            host: Some(Host::detect()),
            model: surveyed.path.display().to_string(),
            backend: bench.target.record(),
            notes: surveyed.notes.clone(),
            probes: self.probed.len(),
            disagreement: whole::disagreement(&whole, &survey.nodes),
            whole,
            with_fixed_sizes,
            nodes: survey.nodes,
        })
    }

    fn visit(
        &mut self,
        walk: &mut Walk,
        graph: &[usize],
        survey: &mut Survey,
    ) -> Result<(), Error> {
        while let Some(step) = walk.step() {
            if graph.is_empty() {
                (self.progress)(step.index, &step.node.op_type);
            }
            let (place, first_inside) = ([graph, &[step.index]].concat(), survey.nodes.len());
            for (attribute, mut body) in bodies::walks(&step) {
                self.visit(&mut body, &[&place[..], &[attribute]].concat(), survey)?;
            }
            let inside = &mut survey.nodes[first_inside..];
            let holds_a_blocker = inside.iter().any(AuditedNode::is_blocker);
            for node in inside {
                node.within.get_or_insert_with(|| step.node.label().to_owned());
            }

            let (name, op) = (step.node.label().to_owned(), step.node.operator().into_owned());
            let mut row = AuditedNode { name, op, ..AuditedNode::default() };
            let outputs = match step.outputs() {
                Ok(outputs) => {
                    let edit = self.examine(&step, holds_a_blocker, &mut row)?;
                    survey.edits.extend(edit.map(|edit| (place, edit)));
                    Some(outputs)
                }
                Err(gap) => {
                    if graph.is_empty() {
                        self.subject.tolerate(&step, &gap)?;
                    }
                    self.bridge(&step, &gap, &mut row)?
                }
            };
            match outputs {
                Some(outputs) => walk.record(&step, outputs),
                None => walk.stand_in(&step),
            }
            survey.nodes.push(row);
        }
        Ok(())
    }

    /// Fills in a node's row, and gives its replacement if it needs and has one.
    fn examine(
        &mut self,
        step: &Step,
        holds_a_blocker: bool,
        row: &mut AuditedNode,
    ) -> Result<Option<Replacement>, Error> {
        let kind = probe::kind(step);
        if !self.probed.contains_key(&kind) {
            let finding = probe::run(step, self.checker.bench)?;
            let choice =
                match finding.status.is_deviation() && !holds_a_blocker && !step.has_containers() {
                    true => self.checker.choose(step, *finding.status)?,
                    false => Choice::default(),
                };
            self.probed.insert(kind, (finding, choice));
        }
        let (finding, choice) = self.probed[&kind].clone();
        (row.finding, row.rejected) = (finding, choice.rejected);
        let Some((rule, remedy)) = choice.rule else { return Ok(None) };
        match self.checker.replacement(rule, step) {
            Ok(replacement) => {
                row.instead = Some(remedy);
                Ok(Some(replacement))
            }
            Err(why) => {
                row.rejected.push(rule.rejection(why));
                Ok(None)
            }
        }
    }

    /// A node outside the reference is still put to the backend, whose outputs then serve.
    fn bridge(
        &self,
        step: &Step,
        gap: &Gap,
        row: &mut AuditedNode,
    ) -> Result<Option<Vec<Tensor>>, Error> {
        let message = Some(format!("not checked: {gap}"));
        row.finding = Finding { status: Verdict::SKIPPED, stage: None, message };
        // Operands that the reference finds invalid were made up, or lie in a branch not taken.
        let is_outside = matches!(gap, Gap::Reference(opgauge_reference::Error::Unsupported(_)));
        let Some(mut piece) = step.piece().ok().filter(|_| is_outside) else { return Ok(None) };
        piece.declare_as_in(&step.model.graph);
        let Checked { result, outcome } = self.checker.bench.run_unjudged("piece", &piece)?;
        let finding = Finding::from(result);
        if finding.status.is_deviation() {
            row.finding = finding;
        }
        let outputs = outcome.answer(0).filter(|got| got.len() == step.output_names().count());
        Ok(outputs.map(<[Tensor]>::to_vec))
    }
}

/// A word for the names of new values, which an earlier fix has not used.
fn unused_mark(model: &ModelProto) -> String {
    let mut names = Vec::new();
    model.graph.clone().rename_values(&mut |name| {
        names.extend(name.contains("_fix").then(|| name.clone()));
        String::new()
    });
    let is_unused = |mark: &String| !names.iter().any(|name| name.contains(&format!("_{mark}_")));
    (1..).map(|round| format!("fix{round}")).find(is_unused).unwrap_or_default()
}
