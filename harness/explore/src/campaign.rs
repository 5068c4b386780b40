//! Checks graph after graph on several threads, and learns from each result.
//!
//! Graphs are handed out in rounds. Each round is steered by all that came of the rounds before the
//! last one, so the graphs do not depend on which thread finishes first.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU64, NonZeroUsize};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use opgauge_engine::{Check, Checked, Expect, Target};
use opgauge_model::Bench;
use opgauge_model::shrink::{Reproducer, Seen};
use opgauge_results::Status;
use opgauge_results::explore::Exploration;
use opgauge_results::findings::Findings;

use crate::book::Book;
use crate::experience::Traits;
use crate::triage::{Failure, Precedents, Triage};
use crate::{Error, Experience, Generator, Graph, folder};

/// How soon a request to stop is noticed while every backend is busy.
const PATIENCE: Duration = Duration::from_millis(100);
const WORKER_STACK: usize = 16 << 20;

pub struct Plan {
    pub generator: Generator,
    /// Each graph goes to all of them, and they take turns at steering.
    pub backends: Vec<Backend>,
    pub extent: Extent,
    pub jobs: NonZeroUsize,
    /// Where to write every graph.
    pub keep_all: Option<PathBuf>,
}

pub struct Backend {
    pub target: Target,
    /// The same with its optimiser off, if that can be done.
    pub unoptimised: Option<Target>,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Graphs(NonZeroU64),
    Until(Instant),
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub graphs: u64,
    pub defects: usize,
}

pub struct Explored {
    pub plan: Arc<Plan>,
    pub record: Exploration,
    pub findings: Findings,
    /// Each case of the findings, with the position of its backend in the plan.
    pub reproducers: Vec<(String, usize, Reproducer)>,
}

/// What one round knows of each backend.
type Knowledge = Vec<(Experience, Precedents)>;

/// What came of one graph.
struct Outcome {
    ops: Vec<String>,
    traits: Traits,
    /// For each backend that is still available.
    results: Vec<Option<(Status, Option<Failure>)>>,
}

/// Once `stop` is set it returns what it has, without waiting for the graphs in flight.
pub fn explore(
    plan: Plan,
    stop: &AtomicBool,
    mut report: impl FnMut(Progress),
) -> Result<Explored, Error> {
    let plan = Arc::new(plan);
    let (tasks, outcomes, ended) = spawn(&plan)?;
    let mut state = State::new(&plan);
    let (count, deadline) = match plan.extent {
        Extent::Graphs(count) => (count.get(), None),
        Extent::Until(deadline) => (u64::MAX, Some(deadline)),
    };
    // The last moments are for the searches that are under way.
    let last_start = deadline.map(|end| end - end.saturating_duration_since(Instant::now()) / 40);
    let is_past = |moment: Option<Instant>| moment.is_some_and(|it| Instant::now() >= it);
    let (mut tasks, mut waiting) = (Some(tasks), BTreeMap::new());
    let (mut issued, mut last_round, mut done) = (0, 0, 0);
    let mut complete = true;
    while done < count && !is_past(deadline) {
        if let Some(tasks) = tasks.as_ref().filter(|_| done >= last_round && issued < count) {
            let knowledge = Arc::new(state.knowledge());
            last_round = issued;
            let least = if deadline.is_some() { plan.jobs.get().max(8) as u64 } else { 8 };
            issued = count.min(issued + (issued / 16).clamp(least, least.max(512)));
            (last_round..issued).for_each(|it| drop(tasks.send((it, Arc::clone(&knowledge)))));
            continue;
        }
        // With a count, outcomes are taken in order. Against the clock, none waits for a slow one.
        let next = if deadline.is_some() {
            waiting.pop_first().map(|it| it.1)
        } else {
            waiting.remove(&done)
        };
        if let Some(outcome) = next {
            match outcome {
                // One graph that we cannot make or judge must not cost the findings so far.
                Err(Error::NoGraph | Error::Panicked { .. }) if state.record.graphs > 0 => {
                    state.skip()
                }
                outcome => state.record(outcome?),
            }
            done += 1;
            report(state.progress());
            continue;
        }
        if is_past(last_start) && tasks.take().is_some() {
            ended.store(true, Ordering::SeqCst);
        }
        let received = outcomes.recv_timeout(PATIENCE);
        // Whatever stopped us may have hit the backends too, so their last words do not count.
        let is_gone = |it: &Backend| it.target.unavailable().is_some();
        if stop.load(Ordering::SeqCst) || plan.backends.iter().all(is_gone) {
            complete = false;
            break;
        }
        match received {
            Ok((number, outcome)) => drop(waiting.insert(number, outcome)),
            Err(mpsc::RecvTimeoutError::Timeout) => report(state.progress()),
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
        }
    }
    ended.store(true, Ordering::SeqCst);
    waiting.into_values().flatten().for_each(|outcome| state.record(outcome));
    Ok(state.close(plan, complete))
}

type Tasks = mpsc::Sender<(u64, Arc<Knowledge>)>;
type Outcomes = mpsc::Receiver<(u64, Result<Outcome, Error>)>;

/// Starts the workers. Once the flag is set, they start no more graphs.
fn spawn(plan: &Arc<Plan>) -> Result<(Tasks, Outcomes, Arc<AtomicBool>), Error> {
    let (tasks, queue): (Tasks, _) = mpsc::channel();
    let (sender, outcomes) = mpsc::channel();
    let (queue, ended) = (Arc::new(Mutex::new(queue)), Arc::new(AtomicBool::new(false)));
    let last_attempt = match plan.extent {
        Extent::Until(end) => Some(end - end.saturating_duration_since(Instant::now()) / 120),
        Extent::Graphs(_) => None,
    };
    for _ in 0..plan.jobs.get() {
        let (plan, queue, sender) = (Arc::clone(plan), Arc::clone(&queue), sender.clone());
        let ended = Arc::clone(&ended);
        let work = move || {
            let take = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
            let stop = || last_attempt.is_some_and(|moment| Instant::now() >= moment);
            while let Some((number, knowledge)) = take().filter(|_| !ended.load(Ordering::SeqCst)) {
                let outcome =
                    catch_unwind(AssertUnwindSafe(|| plan.examine(number, &knowledge, &stop)));
                let outcome = outcome.unwrap_or(Err(Error::Panicked { graph: number }));
                if sender.send((number, outcome)).is_err() {
                    break;
                }
            }
        };
        thread::Builder::new().stack_size(WORKER_STACK).spawn(work).map_err(Error::Thread)?;
    }
    Ok((tasks, outcomes, ended))
}

impl Plan {
    fn examine(
        &self,
        number: u64,
        knowledge: &Knowledge,
        stop: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        let (experience, _) = &knowledge[number as usize % knowledge.len()];
        let graph = self.generator.graph(number, experience).ok_or(Error::NoGraph)?;
        let case = graph.case(&format!("{number:06}"));
        let Graph { sample, traits } = graph;
        let (mut results, mut check) = (Vec::new(), None::<Check>);
        for (backend, (experience, precedents)) in self.backends.iter().zip(knowledge) {
            let profile = backend.target.profile();
            let rule = profile.rule(case.ops(), case.dtype());
            let same = check.take().filter(|check| *check.rule() == rule);
            check = same.or_else(|| Check::new(&case, profile, Expect::Reference).ok());
            let Some(check) = &check else {
                results.push(Some((Status::Skipped, None)));
                continue;
            };
            let bench = Bench { target: &backend.target, timeout: backend.timeout };
            let triage = Triage {
                bench,
                unoptimised: backend.unoptimised.as_ref(),
                precedents,
                is_swamped: experience.is_swamped(),
                stop,
            };
            let result = bench.run_with(check, true).and_then(|Checked { result, outcome }| {
                let seen = Seen { result, check: Some(check.clone()), outcome, independent: false };
                triage.run(number, &sample, seen)
            });
            // The only error is that the backend has become unavailable, which its record will say.
            results.push(result.ok());
        }
        if let Some(dir) = &self.keep_all {
            folder::keep(&dir.join(case.id()), &sample, check.as_ref())?;
        }
        let ops = sample.nodes().iter().map(|node| node.operator().into_owned()).collect();
        Ok(Outcome { ops, traits, results })
    }
}

/// All that is kept from graph to graph.
struct State {
    record: Exploration,
    operators: BTreeSet<String>,
    backends: Vec<(Experience, Book)>,
}

impl State {
    fn new(plan: &Plan) -> Self {
        Self {
            record: Exploration::new(plan.generator.seed()),
            operators: BTreeSet::new(),
            backends: plan.backends.iter().map(|_| Default::default()).collect(),
        }
    }

    fn knowledge(&self) -> Knowledge {
        let known =
            |(experience, book): &(Experience, Book)| (experience.clone(), book.precedents.clone());
        self.backends.iter().map(known).collect()
    }

    fn progress(&self) -> Progress {
        let defects = self.backends.iter().map(|(_, book)| book.defects()).sum();
        Progress { graphs: self.record.graphs, defects }
    }

    fn skip(&mut self) {
        self.record.graphs += 1;
        *self.record.statuses.entry(Status::Skipped).or_default() += self.backends.len() as u64;
    }

    fn record(&mut self, Outcome { ops, traits, results }: Outcome) {
        self.record.graphs += 1;
        self.operators.extend(ops);
        for ((experience, book), result) in self.backends.iter_mut().zip(results) {
            let Some((status, failure)) = result else { continue };
            *self.record.statuses.entry(status).or_default() += 1;
            let attempts = failure.as_ref().map_or(0, |failure| failure.attempts as u64 - 1);
            self.record.attempts += attempts;
            experience.tried(&traits, attempts);
            match failure {
                Some(failure) => {
                    experience.blame(&failure.blamed);
                    book.record(failure);
                }
                // The adapter cannot carry such a graph.
                None if status == Status::Skipped => experience.blame(&traits),
                // Even a wide bound would have shown a gross fault.
                None => experience.passed(&traits),
            }
        }
    }

    fn close(self, plan: Arc<Plan>, complete: bool) -> Explored {
        let (mut findings, mut reproducers) = (Vec::new(), Vec::new());
        for (position, (_, book)) in self.backends.into_iter().enumerate() {
            let (found, cases) = book.close(plan.backends[position].target.backend().id());
            findings.extend(found);
            reproducers.extend(cases.into_iter().map(|(name, it)| (name, position, it)));
        }
        let record = Exploration {
            complete,
            backends: plan.backends.iter().map(|backend| backend.target.record()).collect(),
            operators: self.operators,
            ..self.record
        };
        Explored { plan, record, findings: Findings::new(findings).sorted(), reproducers }
    }
}
