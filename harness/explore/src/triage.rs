//! Shrinks one failure as far as it takes to tell whether it is new, and a new one to the end.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use opgauge_engine::{Target, explain};
use opgauge_model::shrink::{Limit, Reproducer, Sample, Search, Seen};
use opgauge_model::{Bench, Error};
use opgauge_onnx::Tensor;
use opgauge_results::{Lead, Status};

use crate::cause::{Cause, Symptom};
use crate::experience::{Traits, digest};
use crate::reordering::excused;

/// One failure in this many is shrunk further although it looks like a known one.
const DOUBTED: u64 = 5;
/// The attempts that go into making a new example's tensors small.
const ATTEMPTS_ON_ELEMENTS: usize = 24;

/// What earlier failures on a backend came to.
#[derive(Clone, Default)]
pub(crate) struct Precedents {
    /// The cause that the last failure with each [`outline`] turned out to have.
    pub causes: HashMap<u64, Cause>,
    /// The examples that need no further reproducer, by [`Cause::example`].
    pub examples: HashSet<String>,
    /// Each crash and timeout that has an example, with its traits and its [`outline`].
    pub breakdowns: Vec<(Cause, Traits, u64)>,
}

pub(crate) struct Failure {
    pub cause: Cause,
    /// The traits of the nodes that it needs.
    pub blamed: Traits,
    pub outline: u64,
    /// The search ended early, so the cause may hold more than the failure needs.
    pub unfinished: bool,
    /// Absent if the cause has an example already.
    pub example: Option<Example>,
    pub attempts: usize,
}

pub(crate) struct Example {
    pub reproducer: Reproducer,
    /// Whether it passes with the backend's optimiser off, if that can be told.
    pub optimiser: Option<bool>,
    /// The mistake with which the reference gives the same answer.
    pub explanation: Option<Lead>,
}

pub(crate) struct Triage<'a> {
    pub bench: Bench<'a>,
    pub unoptimised: Option<&'a Target>,
    pub precedents: &'a Precedents,
    pub is_swamped: bool,
    pub stop: &'a dyn Fn() -> bool,
}

impl Triage<'_> {
    /// The status to count for a graph, and its failure if it has one. `number` is the graph's.
    pub fn run(
        &self,
        number: u64,
        sample: &Sample,
        seen: Seen,
    ) -> Result<(Status, Option<Failure>), Error> {
        let status = *seen.result.status;
        let Some(symptom) = Symptom::of(&seen) else { return Ok((status, None)) };
        let profile = self.bench.target.profile();
        if let Some(status) = excused(sample, &seen, profile) {
            return Ok((status, None));
        }
        // Each of those costs a new process, or the whole timeout.
        let (attempts, is_dear) = match symptom {
            Symptom::Timeout => (8, true),
            Symptom::Crash => (30, true),
            _ => (200, false),
        };
        if is_dear
            && !number.is_multiple_of(DOUBTED)
            && let Some(known) = self.presumed(symptom, sample)
        {
            return Ok((status, Some(known)));
        }
        let limit = Limit { attempts, stop: self.stop };
        // A gross fault must not be shrunk to a rounding that happens to miss too.
        // Nor may an error be shrunk to a model that the reference cannot vouch for.
        let counts = |sample: &Sample, seen: &Seen| {
            seen.check.is_some() && excused(sample, seen, profile).is_none()
        };
        let mut search = Search::new(sample.clone(), seen, self.bench, limit);
        (search.follows_shapes, search.hasty, search.counts) = (true, true, &counts);
        search.reduce_nodes()?;
        let symptom = |search: &Search| Symptom::of(search.seen()).unwrap_or(symptom);
        let (blamed, outline) =
            (Traits::of(search.best()), outline(symptom(&search), search.best(), !self.is_swamped));
        let mut cause = Cause::new(symptom(&search), search.best(), BTreeSet::new());
        // Outside ONNX's own domain, no text says which smaller forms are still valid.
        let is_rigid = search.best().nodes().iter().any(|node| !node.in_default_domain());
        let precedent = self.precedents.causes.get(&outline);
        let doubted = DOUBTED * if self.is_swamped || is_dear { 4 } else { 1 };
        match precedent.filter(|_| !number.is_multiple_of(doubted)) {
            _ if cause.is_limit() => {}
            Some(known) => cause = known.clone(),
            None => {
                let conditions = search.simplify(!is_dear && !is_rigid && !self.is_swamped)?;
                cause = Cause::new(symptom(&search), search.best(), conditions);
            }
        }
        let is_new = !self.precedents.examples.contains(&cause.example());
        let unfinished = is_new && search.is_spent() && !cause.is_limit();
        let mut example = None;
        if is_new {
            if !is_dear && !is_rigid {
                search.limit.attempts =
                    search.attempts() + ATTEMPTS_ON_ELEMENTS / if self.is_swamped { 8 } else { 1 };
                search.reduce_elements()?;
            }
            let reproducer = search.reproducer();
            if !self.repeats(&reproducer.seen)? {
                return Ok((Status::Inconclusive, None));
            }
            let optimiser = self.is_the_optimiser(&reproducer.seen);
            let Seen { check, result, outcome, .. } = &reproducer.seen;
            let explanation = check.as_ref().and_then(|it| explain(it, result, outcome, profile));
            example = Some(Example { reproducer, optimiser, explanation });
        }
        let attempts = search.attempts();
        Ok((status, Some(Failure { cause, blamed, outline, unfinished, example, attempts })))
    }

    /// A known breakdown whose nodes are all in the graph is taken to be this one, with no attempt.
    fn presumed(&self, symptom: Symptom, sample: &Sample) -> Option<Failure> {
        let (traits, mut known) = (Traits::of(sample), self.precedents.breakdowns.iter());
        let (cause, blamed, outline) =
            known.find(|(cause, part, _)| cause.symptom == symptom && traits.holds(part))?.clone();
        Some(Failure { cause, blamed, outline, unfinished: false, example: None, attempts: 1 })
    }

    /// An earlier graph may have left the process in a bad state, or the machine may have been busy.
    fn repeats(&self, seen: &Seen) -> Result<bool, Error> {
        let status = *seen.result.status;
        match seen.check.as_ref().filter(|_| status.is_failure() && !status.has_answer()) {
            Some(check) => Ok(self.bench.run(check)?.result.status.is_failure()),
            None => Ok(true),
        }
    }

    fn is_the_optimiser(&self, seen: &Seen) -> Option<bool> {
        let bench = Bench { target: self.unoptimised?, ..self.bench };
        match *bench.run_with(seen.check.as_ref()?, true).ok()?.result.status {
            Status::Pass => Some(true),
            status if status == *seen.result.status => Some(false),
            // A backend that then refuses the model, or fails in another way, has not said.
            _ => None,
        }
    }
}

/// All that could make a failure another finding, as far as it shows once the nodes are few.
/// With `options`, also all that could make it another example.
fn outline(symptom: Symptom, sample: &Sample, options: bool) -> u64 {
    let (graph, mut nodes) = (&sample.model.graph, Vec::new());
    sample.survey(|it, _| {
        let form = |tensor: &Option<&Tensor>| tensor.map(|it| (it.dtype(), it.is_empty()));
        let operands: Vec<_> = it.inputs.iter().map(form).collect();
        let has_scales = it.node.op_type.contains("uantize")
            && it.inputs.get(1).copied().flatten().is_some_and(|scale| !scale.shape().is_empty());
        let given = it.node.attribute.iter().filter(|_| options);
        let given: BTreeSet<_> = given.map(|attribute| &attribute.name).collect();
        nodes.push(digest((
            given,
            it.node.operator(),
            operands,
            it.outputs.first().map(form),
            has_scales,
        )));
    });
    let inner: Vec<_> = sample.nodes().into_iter().map(|node| node.operator()).collect();
    let form = (sample.sets.len(), sample.is_symbolic(), sample.model.functions.len());
    digest((symptom, nodes, inner, form, graph.output.len()))
}
