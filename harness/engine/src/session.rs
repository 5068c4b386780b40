//! Measures many cases in parallel, and keeps each result in the journal as it finishes.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use opgauge_cases::Case;
use opgauge_results::{CaseResult, Journal, Malformed, Run};

use crate::resume::Earlier;
use crate::semaphore::Semaphore;
use crate::{
    CaseError, Checked, Error, OutDir, Settings, Target, add_controls, check, diagnose, resume,
};

/// How soon a request to stop is noticed while every backend is busy.
const PATIENCE: Duration = Duration::from_millis(100);
/// Deeply nested graphs are walked recursively, and deserve the main thread's room.
const WORKER_STACK: usize = 16 << 20;

/// What a run is to measure.
pub struct Plan {
    pub cases: Vec<Case>,
    pub targets: Vec<Target>,
    /// How many cases are with a backend at once.
    pub jobs: NonZeroUsize,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Cases with a result on every available backend.
    pub done: usize,
    /// Results that `--check` would fail on.
    pub failures: usize,
}

/// A run that has ended, whether or not it is complete.
pub struct Finished {
    pub run: Run,
    /// The cases that have no result because they are malformed, in order of id.
    pub malformed: Vec<CaseError>,
}

/// A run with its backends started and its journal open.
pub struct Session {
    plan: Plan,
    out: OutDir,
    run: Run,
    journal: Journal,
}

impl Session {
    /// Starts the backends and opens the journal. `header` holds what is known before that.
    pub fn open(plan: Plan, header: Run, out: OutDir, earlier: Earlier) -> Result<Self, Error> {
        out.refuse_exploration()?;
        let now = start_backends(&plan, header)?;
        let dir = out.path();
        if earlier == Earlier::Replace {
            return Self::begin(plan, now, out);
        }
        // It comes first, since its lock keeps us from reading a run that is in progress.
        let journal = if earlier == Earlier::Resume { Journal::resume(dir)? } else { None };
        let then = Run::read(dir).ok();
        if let Some((mut journal, so_far)) = journal {
            resume::same_run(&so_far, &now, dir)?;
            if then.as_ref().is_none_or(Run::is_unfinished)
                && !resume::has_every_result(&so_far, &plan.cases)
            {
                let run = resume::carry_over(so_far, now, &plan.cases);
                run.backends.iter().try_for_each(|backend| journal.append_backend(backend))?;
                out.remove_reports()?;
                return Ok(Self { plan, out, run, journal });
            }
        } else if then.as_ref().is_some_and(resume::was_cut_short) {
            Journal::refuse_if_in_use(dir)?;
            return Err(Error::Unfinished { path: dir.to_owned() });
        }
        then.iter().try_for_each(|then| resume::protect_results(then, &now, dir))?;
        Self::begin(plan, now, out)
    }

    fn begin(plan: Plan, run: Run, out: OutDir) -> Result<Self, Error> {
        // The journal comes first: its lock keeps us away from the files of a run in progress.
        let journal = Journal::create(out.path(), &run)?;
        out.remove_reports()?;
        out.remove_logs();
        Ok(Self { plan, out, run, journal })
    }

    /// The run so far.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Measures what is left. Once `stop` is set it returns an incomplete run at once, without
    /// waiting for the cases in flight.
    pub fn finish(
        self,
        settings: Settings,
        stop: &AtomicBool,
        mut report: impl FnMut(Progress),
    ) -> Result<Finished, Error> {
        let Self { plan, out, mut run, mut journal } = self;
        let work = Arc::new(Work::new(plan, settings, &run));
        let mut progress = Progress {
            done: work.plan.cases.len() - work.tasks.len(),
            failures: run.results.iter().filter(|result| result.status.is_failure()).count(),
        };
        report(progress);

        let finished = work.spawn().map_err(stopped)?;
        let mut malformed = Vec::new();
        while !run.complete {
            let received = finished.recv_timeout(PATIENCE);
            // Whatever stopped us may have hit the backends too, so their last words do not count.
            if stop.load(Ordering::SeqCst) {
                break;
            }
            match received {
                Ok((_, Ok(all))) => {
                    for checked in all {
                        let result = keep(checked, &out, &mut journal)?;
                        progress.failures += usize::from(result.status.is_failure());
                        run.results.push(result);
                    }
                    progress.done += 1;
                }
                Ok((case, Err(error))) => {
                    malformed.push((case, error));
                    progress.done += 1;
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => run.complete = true,
            }
            report(progress);
        }

        for (target, record) in work.plan.targets.iter().zip(&mut run.backends) {
            if record.is_available() && target.unavailable().is_some() {
                *record = target.record();
                journal.append_backend(record).map_err(stopped)?;
            }
            target.stop_idle();
        }
        run.sort();
        if run.complete {
            add_controls(&mut run, &work.plan.cases);
        }
        diagnose(&mut run);
        malformed.sort_by_key(|&(case, _)| case);
        // A run that was stopped meets them again when it is resumed.
        if run.complete {
            let record = |(case, error): &(usize, CaseError)| Malformed {
                case: work.plan.cases[*case].id().to_owned(),
                message: error.to_string(),
            };
            run.malformed = malformed.iter().map(record).collect();
            run.complete = malformed.is_empty();
        }
        Ok(Finished { run, malformed: malformed.into_iter().map(|(_, error)| error).collect() })
    }
}

fn start_backends(plan: &Plan, header: Run) -> Result<Run, Error> {
    let mut ids = HashSet::new();
    if let Some(twice) = plan.targets.iter().find(|target| !ids.insert(target.backend().id())) {
        return Err(Error::DuplicateBackend { id: twice.backend().id().to_owned() });
    }
    thread::scope(|scope| {
        for target in &plan.targets {
            scope.spawn(|| target.start());
        }
    });
    Ok(Run { backends: plan.targets.iter().map(Target::record).collect(), ..header })
}

fn keep(checked: Checked, out: &OutDir, journal: &mut Journal) -> Result<CaseResult, Error> {
    let Checked { mut result, outcome } = checked;
    // A backend that found this machine's disk full has not been measured.
    let on_full_disk = |text: &&String| text.contains("No space left on device");
    if let Some(message) = result.message.as_ref().filter(on_full_disk) {
        return Err(stopped(format_args!("{} on {}: {message}", result.case, result.backend)));
    }
    result.log = out.write_log(&result, &outcome.log).map_err(stopped)?;
    journal.append(&result).map_err(stopped)?;
    Ok(result)
}

fn stopped(cause: impl ToString) -> Error {
    Error::Stopped { cause: cause.to_string() }
}

/// The cases that are left, which workers take in turn.
struct Work {
    plan: Plan,
    settings: Settings,
    /// Indices of a case and of the targets that lack a result for it.
    tasks: Vec<(usize, Vec<usize>)>,
    next: AtomicUsize,
}

type Done = (usize, Result<Vec<Checked>, CaseError>);

impl Work {
    fn new(plan: Plan, settings: Settings, run: &Run) -> Self {
        let done: HashSet<_> = run.results.iter().map(|r| (&*r.case, &*r.backend)).collect();
        let lacking = |case: &Case| -> Vec<usize> {
            let lacks = |&target: &usize| !done.contains(&(case.id(), &*run.backends[target].id));
            (0..plan.targets.len()).filter(lacks).collect()
        };
        let tasks = plan.cases.iter().map(lacking).enumerate();
        let tasks = tasks.filter(|(_, targets)| !targets.is_empty()).collect();
        let settings =
            Settings { semaphore: Some(Arc::new(Semaphore::new(plan.jobs))), ..settings };
        Self { plan, settings, tasks, next: AtomicUsize::new(0) }
    }

    /// Starts the workers, which end when the work does or when the receiver is dropped.
    fn spawn(self: &Arc<Self>) -> std::io::Result<mpsc::Receiver<Done>> {
        let workers = Semaphore::threads_for(self.plan.jobs).min(self.tasks.len());
        let (sender, receiver) = mpsc::sync_channel(workers);
        for _ in 0..workers {
            let (work, sender) = (Arc::clone(self), sender.clone());
            thread::Builder::new().stack_size(WORKER_STACK).spawn(move || {
                while work.take().is_some_and(|done| sender.send(done).is_ok()) {}
            })?;
        }
        Ok(receiver)
    }

    fn take(&self) -> Option<Done> {
        let (index, targets) = self.tasks.get(self.next.fetch_add(1, Ordering::Relaxed))?;
        let case = &self.plan.cases[*index];
        let targets = targets.iter().map(|&target| &self.plan.targets[target]);
        let targets: Vec<_> = targets.filter(|target| target.unavailable().is_none()).collect();
        if targets.is_empty() {
            return Some((*index, Ok(Vec::new())));
        }
        let measured = catch_unwind(AssertUnwindSafe(|| check(case, &targets, &self.settings)));
        Some((*index, measured.unwrap_or(Err(CaseError::Panicked { case: case.id().to_owned() }))))
    }
}
