//! Checks graph after graph on several threads, and learns from each result.
//!
//! Graphs are handed out in rounds. Each round is steered by all that came of the rounds before the
//! last one, so the graphs do not depend on which thread finishes first.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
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

use crate::experience::Traits;
use crate::finding_log::FindingLog;
use crate::generate::BLOCK;
use crate::screening::screen;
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
    results: Vec<Option<Answer>>,
}

struct Answer {
    status: Status,
    failure: Option<Failure>,
    /// What the backend took, if it ran the graph alone and against the clock.
    time: Option<Duration>,
}

/// A graph that is ready to run.
struct Trial {
    number: u64,
    graph: Graph,
    /// For each backend. Those that judge alike share one.
    checks: Vec<Option<Arc<Check>>>,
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
            let is_slow = knowledge.iter().any(|it| it.0.is_slow());
            let step = if is_slow { BLOCK } else { 1 };
            let least = if deadline.is_some() { plan.jobs.get() as u64 * step } else { 0 }.max(8);
            let end = issued + (issued / 16).clamp(least, least.max(512));
            let end = count.min(end.next_multiple_of(step));
            while issued < end {
                let next = (issued + 1).next_multiple_of(step);
                drop(tasks.send((issued..next, Arc::clone(&knowledge))));
                issued = next;
            }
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

type Tasks = mpsc::Sender<(Range<u64>, Arc<Knowledge>)>;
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
            let is_on = || !ended.load(Ordering::SeqCst);
            while let Some((numbers, knowledge)) = take().filter(|_| is_on()) {
                let prepare =
                    |number| (number, guarded(number, || plan.prepare(number, &knowledge)));
                let trials: Vec<_> = numbers.map(prepare).collect();
                let ready: Vec<_> = trials.iter().filter_map(|it| it.1.as_ref().ok()).collect();
                let cleared = plan.screen(&ready, &knowledge, &|| !is_on());
                let is_cleared = |number| cleared.iter().all(|it| it.contains_key(&number));
                for (number, trial) in trials.into_iter().filter(|it| is_on() || is_cleared(it.0)) {
                    let examine = || plan.examine(trial?, &cleared, &knowledge, &stop);
                    if sender.send((number, guarded(number, examine))).is_err() {
                        return;
                    }
                }
            }
        };
        thread::Builder::new().stack_size(WORKER_STACK).spawn(work).map_err(Error::Thread)?;
    }
    Ok((tasks, outcomes, ended))
}

fn guarded<T>(graph: u64, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Error::Panicked { graph }))
}

impl Backend {
    fn bench(&self) -> Bench<'_> {
        Bench { target: &self.target, timeout: self.timeout }
    }
}

impl Plan {
    fn prepare(&self, number: u64, knowledge: &Knowledge) -> Result<Trial, Error> {
        let (experience, _) = &knowledge[number as usize % knowledge.len()];
        let graph = self.generator.graph(number, experience).ok_or(Error::NoGraph)?;
        let (case, mut checks) = (graph.case(&name(number)), Vec::<Option<Arc<Check>>>::new());
        for profile in self.backends.iter().map(|backend| backend.target.profile()) {
            let rule = profile.rule(case.ops(), case.dtype());
            let same = checks.iter().flatten().find(|check| *check.rule() == rule).cloned();
            let new = || Check::new(&case, profile, Expect::Reference).ok().map(Arc::new);
            checks.push(same.or_else(new));
        }
        Ok(Trial { number, graph, checks })
    }

    /// For each backend, the statuses of the graphs that it got right side by side.
    fn screen(
        &self,
        trials: &[&Trial],
        knowledge: &Knowledge,
        stop: &dyn Fn() -> bool,
    ) -> Vec<BTreeMap<u64, Status>> {
        let cleared = |(at, (experience, _)): (usize, &(Experience, Precedents))| {
            // One graph that is refused takes the others with it.
            let is_likely = |it: &&&Trial| experience.prospect(&it.graph.traits).chance > 0.6;
            let trials = trials.iter().filter(|_| trials.len() > 1 && experience.is_slow());
            let parts = trials.filter(is_likely);
            let parts = parts.filter_map(|it| Some((it.number, it.checks[at].as_deref()?)));
            guarded(0, || Ok(screen(self.backends[at].bench(), parts, stop))).unwrap_or_default()
        };
        knowledge.iter().enumerate().map(cleared).collect()
    }

    fn examine(
        &self,
        Trial { number, graph: Graph { sample, traits }, checks }: Trial,
        cleared: &[BTreeMap<u64, Status>],
        knowledge: &Knowledge,
        stop: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        let answer = |(at, backend): (usize, &Backend)| {
            let unrun = |status| Some(Answer { status, failure: None, time: None });
            let Some(check) = checks[at].as_deref() else { return unrun(Status::Skipped) };
            if let Some(&status) = cleared[at].get(&number) {
                return unrun(status);
            }
            let ((experience, precedents), bench) = (&knowledge[at], backend.bench());
            let (unoptimised, is_swamped) = (backend.unoptimised.as_ref(), experience.is_swamped());
            let triage = Triage { bench, unoptimised, precedents, is_swamped, stop };
            // The only error is that the backend has become unavailable, which its record will say.
            let Checked { result, outcome } = bench.run_with(check, true).ok()?;
            // How slow a backend is depends on the machine, so it must not bear on a count.
            let time = matches!(self.extent, Extent::Until(_)).then_some(outcome.backend_time);
            if result.status == Status::Pass {
                return Some(Answer { status: Status::Pass, failure: None, time });
            }
            let seen = Seen { result, check: Some(check.clone()), outcome, independent: false };
            let (status, failure) = triage.run(number, &sample, seen).ok()?;
            Some(Answer { status, failure, time })
        };
        let results = self.backends.iter().enumerate().map(answer).collect();
        if let Some(dir) = &self.keep_all {
            let check = checks.last().and_then(Option::as_deref);
            folder::keep(&dir.join(name(number)), &sample, check)?;
        }
        let ops = sample.nodes().iter().map(|node| node.operator().into_owned()).collect();
        Ok(Outcome { ops, traits, results })
    }
}

fn name(number: u64) -> String {
    format!("{number:06}")
}

/// All that is kept from graph to graph.
struct State {
    record: Exploration,
    operators: BTreeSet<String>,
    backends: Vec<(Experience, FindingLog)>,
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
        let known = |(experience, finding_log): &(Experience, FindingLog)| {
            (experience.clone(), finding_log.precedents.clone())
        };
        self.backends.iter().map(known).collect()
    }

    fn progress(&self) -> Progress {
        let defects = self.backends.iter().map(|(_, finding_log)| finding_log.defects()).sum();
        Progress { graphs: self.record.graphs, defects }
    }

    fn skip(&mut self) {
        self.record.graphs += 1;
        *self.record.statuses.entry(Status::Skipped).or_default() += self.backends.len() as u64;
    }

    fn record(&mut self, Outcome { ops, traits, results }: Outcome) {
        self.record.graphs += 1;
        self.operators.extend(ops);
        for ((experience, finding_log), result) in self.backends.iter_mut().zip(results) {
            let Some(Answer { status, failure, time }) = result else { continue };
            time.into_iter().for_each(|time| experience.took(time));
            *self.record.statuses.entry(status).or_default() += 1;
            let attempts = failure.as_ref().map_or(0, |failure| failure.attempts as u64 - 1);
            self.record.attempts += attempts;
            experience.tried(&traits, attempts);
            match failure {
                Some(failure) => {
                    experience.blame(&failure.blamed);
                    finding_log.record(failure);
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
        for (position, (_, finding_log)) in self.backends.into_iter().enumerate() {
            let (found, cases) = finding_log.close(plan.backends[position].target.backend().id());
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
