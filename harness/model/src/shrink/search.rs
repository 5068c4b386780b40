//! Keeps the smallest valid model so far that fails as the first one did.

use std::collections::{BTreeSet, HashMap};

use opgauge_engine::{Check, Checked, Expect, Obstacle};
use opgauge_results::shrink::Size;
use opgauge_results::{CaseResult, Status};
use opgauge_runners::Outcome;

use super::sample::Flaws;
use super::symptom::Symptom;
use super::{Condition, Sample, elements, nodes, plainer};
use crate::{Bench, Error};

/// What the backend made of one sample.
#[derive(Clone)]
pub struct Seen {
    pub result: CaseResult,
    /// `None` if the sample holds a node outside the reference.
    pub check: Option<Check>,
    pub outcome: Outcome,
    /// It was judged as random data is, more tightly.
    pub independent: bool,
}

impl Seen {
    /// The relative error of the worst output, up to 1.
    pub(super) fn error(&self) -> f64 {
        let expected = self.check.iter().flat_map(|check| check.expected().first()).flatten();
        let truth: Vec<_> = expected.map(|output| output.to_tensor()).collect();
        let deviation =
            self.outcome.answer(0).and_then(|got| crate::deviation::of_worst(&truth, got));
        deviation.map_or(1.0, |it| it.relative.0.min(1.0))
    }

    /// `None` if the sample is not a valid model.
    pub(super) fn of(
        sample: &Sample,
        bench: Bench,
        independent: bool,
        hasty: bool,
    ) -> Result<Option<Self>, Error> {
        let case = sample.case(independent);
        let check = match Check::new(&case, bench.target.profile(), Expect::Reference) {
            Ok(check) if sample.is_symbolic() => Some(with_open_sizes(check, sample)),
            Ok(check) => Some(check),
            Err(Obstacle::Limit(_)) => None,
            Err(Obstacle::Case(_)) => return Ok(None),
        };
        let Checked { result, outcome } = match &check {
            Some(check) => bench.run_with(check, hasty)?,
            None => bench.run_unjudged("piece", &sample.piece())?,
        };
        Ok(Some(Self { result, check, outcome, independent }))
    }
}

/// The sizes that a check found for undeclared outputs hold only for these inputs.
fn with_open_sizes(check: Check, sample: &Sample) -> Check {
    let mut model = check.model().clone();
    for (output, given) in model.graph.output.iter_mut().zip(&sample.model.graph.output) {
        if given.r#type.is_none() {
            output.dims_mut().fill(Default::default());
        }
    }
    check.asked_of(model)
}

/// When a search settles for the best so far.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    /// Each attempt costs the backend a conversion.
    pub attempts: usize,
    /// Whether time is up, or the user has asked to stop.
    pub stop: &'a dyn Fn() -> bool,
}

/// What came of offering a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reply {
    /// It fails in the same way, and is now the best.
    Taken,
    /// The backend gets it right, or fails in another way.
    Differs,
    /// It is not a valid model, or the search is over.
    Untried,
}

pub struct Search<'a> {
    bench: Bench<'a>,
    pub limit: Limit<'a>,
    /// Is told the size of each smaller model that still fails.
    pub progress: &'a dyn Fn(Size),
    /// Takes a wrong shape in a part of the model as the cause of whatever the whole did wrong.
    pub follows_shapes: bool,
    /// Leaves it to the caller to confirm the last failure in a fresh process.
    pub hasty: bool,
    /// What else a smaller failure must satisfy.
    pub counts: &'a dyn Fn(&Sample, &Seen) -> bool,
    /// Those of the first failure, so that a chain of small changes cannot drift to another.
    symptom: Symptom,
    flaws: Flaws,
    declined: HashMap<u128, Reply>,
    pub(super) before: Size,
    pub(super) best: Sample,
    pub(super) seen: Seen,
    pub(super) attempts: usize,
    /// How many samples have been taken.
    steps: usize,
}

impl<'a> Search<'a> {
    /// Starts from a sample and the failure that was `seen` on it.
    pub fn new(best: Sample, seen: Seen, bench: Bench<'a>, limit: Limit<'a>) -> Self {
        Self {
            bench,
            limit,
            progress: &|_| {},
            follows_shapes: false,
            hasty: false,
            counts: &|_, _| true,
            symptom: Symptom::of(&seen.result, &best),
            flaws: best.flaws(),
            declined: HashMap::new(),
            before: best.size(),
            best,
            seen,
            attempts: 1,
            steps: 0,
        }
    }

    pub fn best(&self) -> &Sample {
        &self.best
    }

    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    pub fn attempts(&self) -> usize {
        self.attempts
    }

    pub fn is_spent(&self) -> bool {
        self.attempts >= self.limit.attempts || (self.limit.stop)()
    }

    /// Removes nodes and outputs, and takes nodes out of functions and branches, while that helps.
    pub fn reduce_nodes(&mut self) -> Result<(), Error> {
        self.repeat(|search| {
            plainer::unwrap(search)?;
            nodes::reduce(search)
        })
    }

    /// Makes the nodes that [`Self::reduce_nodes`] left plainer, and gives what the failure could not do without.
    /// With `options`, it also tries without each attribute and optional input.
    pub fn simplify(&mut self, options: bool) -> Result<BTreeSet<Condition>, Error> {
        loop {
            let known = self.steps;
            let conditions = plainer::simplify(self, options)?;
            // A plainer node may no longer need its neighbour.
            let simplified = self.steps;
            if simplified > known {
                self.reduce_nodes()?;
            }
            if self.steps == simplified {
                return Ok(conditions);
            }
        }
    }

    /// Cuts the axes of inputs and weights.
    pub fn reduce_elements(&mut self) -> Result<(), Error> {
        elements::reduce(self)
    }

    /// Does `work` until it finds nothing better.
    pub(super) fn repeat(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        loop {
            let known = self.steps;
            work(self)?;
            if self.steps == known || self.is_spent() {
                return Ok(());
            }
        }
    }

    /// Takes `sample` as the best if it is valid and fails in the same way.
    pub(super) fn offer(&mut self, sample: Sample) -> Result<Reply, Error> {
        if self.is_spent() {
            return Ok(Reply::Untried);
        }
        self.insist(sample)
    }

    /// As [`Self::offer`], even past the limit.
    pub(super) fn insist(&mut self, sample: Sample) -> Result<Reply, Error> {
        let digest = sample.digest();
        if let Some(&reply) = self.declined.get(&digest) {
            return Ok(reply);
        }
        let seen = match sample.flaws().are_within(&self.flaws) {
            true => Seen::of(&sample, self.bench, self.seen.independent, self.hasty)?,
            false => None,
        };
        self.attempts += usize::from(seen.is_some());
        if let Some(Seen { result, .. }) = seen.as_ref().filter(|_| self.follows_shapes)
            && (*result.status, result.missed) == (Status::Wrong, 0)
            && matches!(*self.seen.result.status, Status::Wrong | Status::Error)
            && sample.model.graph.node.len() < self.best.model.graph.node.len()
        {
            self.symptom = Symptom::of(result, &sample);
        }
        let reply = match seen {
            Some(seen)
                if self.symptom.is_like(&Symptom::of(&seen.result, &sample))
                    && (self.counts)(&sample, &seen) =>
            {
                (self.progress)(sample.size());
                (self.best, self.seen, self.steps) = (sample, seen, self.steps + 1);
                return Ok(Reply::Taken);
            }
            Some(_) => Reply::Differs,
            None => Reply::Untried,
        };
        self.declined.insert(digest, reply);
        Ok(reply)
    }
}
