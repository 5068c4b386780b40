//! Streams every input of a type through one unary operator on one backend, in constant memory.
//!
//! The model is compiled once for each runner. Workers take chunks of inputs in turn, and their
//! tallies are joined in order, so what is saved is always a prefix that a later sweep can resume.

mod chunk;
mod domain;
mod operator;
mod oracle;
mod screen;
mod tally;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use opgauge_results::real::Real;
use opgauge_results::sweep::{SWEEP_FILE, Sweep};
use opgauge_results::{Placement, Run, Verdict};

use self::chunk::Chunk;
use self::domain::Domain;
pub use self::operator::Operator;
use self::oracle::Oracle;
use self::tally::Tally;
use crate::out_dir::{RUN_SIGNATURE, refuse_foreign};
use crate::semaphore::Semaphore;
use crate::{Checked, Obstacle, Settings, Target, resume};

/// Large enough to hide the cost of a message, and small enough to stay in the shared cache.
const CHUNK: u64 = 1 << 20;
const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SweepError {
    #[error("{0}")]
    Request(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] crate::Error),
}

impl From<Obstacle> for SweepError {
    fn from(obstacle: Obstacle) -> Self {
        Self::Request(obstacle.to_string())
    }
}

/// What to sweep.
pub struct SweepPlan {
    pub operator: Operator,
    /// The lowest and highest input, if not the whole type.
    pub range: Option<[f64; 2]>,
    /// The most inputs to try; a range that has more is sampled.
    pub limit: u64,
    pub target: Target,
    pub timeout: Duration,
    pub jobs: NonZeroUsize,
}

/// A sweep that is ready to carry on from its record.
pub struct Sweeper<'a> {
    plan: &'a SweepPlan,
    path: std::path::PathBuf,
    domain: Domain,
    oracle: Oracle,
    length: u64,
    settings: Settings,
    record: Sweep,
}

/// Why a chunk has no tally.
enum Halt {
    Backend(Verdict, String),
    Ours(SweepError),
}

type Found = Result<(Tally, Placement), Halt>;

impl<'a> Sweeper<'a> {
    /// Starts the backend. Nothing is written yet.
    pub fn new(plan: &'a SweepPlan, out: &Path) -> Result<Self, SweepError> {
        let SweepPlan { operator, target, .. } = plan;
        let path = out.join(SWEEP_FILE);
        refuse_foreign(&path, RUN_SIGNATURE)?;
        let domain = Domain::new(operator.dtype, plan.range, plan.limit);
        let length = domain.count().min(CHUNK);
        let oracle = Oracle::new(*operator, target.profile())?;
        // Unavailability goes into the record.
        let _ = target.start();
        let Run { format, tool_version, host, .. } = Run::start();
        let record = Sweep {
            format,
            tool_version,
            host,
            op: operator.name.to_owned(),
            opset: operator.opset,
            dtype: operator.dtype,
            backend: target.record(),
            range: plan.range.map(|range| range.map(Real)),
            exhaustive: domain.is_exhaustive(),
            planned: domain.count(),
            inputs: 0,
            status: Verdict::SKIPPED,
            message: None,
            placement: Placement::Unknown,
            max_ulp: None,
            worst_input: None,
            worst: None,
            failing: Vec::new(),
            nan_misses: 0,
            bins: Vec::new(),
        };
        let settings = Settings {
            timeout: plan.timeout,
            semaphore: Some(Arc::new(Semaphore::new(plan.jobs))),
            keep_loaded: true,
            ..Settings::default()
        };
        Ok(Self { plan, path, domain, oracle, length, settings, record })
    }

    /// Takes over, or protects, what an unfinished sweep in the same folder had found.
    pub fn follow(&mut self, earlier: crate::Earlier) -> Result<(), crate::Error> {
        self.record = resume::sweep(self.record.clone(), &self.path, earlier)?;
        Ok(())
    }

    pub fn record(&self) -> &Sweep {
        &self.record
    }

    /// Sweeps until the end, a failure of the backend or `stop`, and saves the record.
    pub fn finish(
        mut self,
        stop: &AtomicBool,
        mut report: impl FnMut(&Sweep),
    ) -> Result<Sweep, SweepError> {
        let mut record = self.record.clone();
        let halt = self.stream(&mut record, stop, &mut report).err();
        self.record = Sweep { backend: self.plan.target.record(), ..record };
        match halt {
            Some(Halt::Ours(error)) => return Err(error),
            // Whatever stopped us may have hit the backend too.
            Some(Halt::Backend(status, message)) if !stop.load(Ordering::SeqCst) => {
                (self.record.status, self.record.message) = (status, Some(message));
            }
            _ => {}
        }
        self.save(&self.record)?;
        Ok(self.record)
    }

    fn stream(
        &self,
        record: &mut Sweep,
        stop: &AtomicBool,
        report: &mut impl FnMut(&Sweep),
    ) -> Result<(), Halt> {
        let mut tally = Tally::of(record);
        if record.inputs == 0 && record.planned > self.length {
            // A first look at the whole range gives the screen an error to beat from the start.
            let (glance, _) = self.chunk(&self.domain.thinned(self.length / 16), 0, 0.0)?;
            tally.worst = glance.worst;
        }
        let next = AtomicU64::new(record.inputs);
        let max_ulp = AtomicU64::new(tally.max_ulp().to_bits());
        let halted = AtomicBool::new(false);
        let work = |sender: mpsc::Sender<(u64, Found)>| {
            while !stop.load(Ordering::SeqCst) && !halted.load(Ordering::Relaxed) {
                let start = next.fetch_add(self.length, Ordering::Relaxed);
                if start >= self.domain.count() {
                    break;
                }
                let found = self.chunk(
                    &self.domain,
                    start,
                    f64::from_bits(max_ulp.load(Ordering::Relaxed)),
                );
                halted.fetch_or(found.is_err(), Ordering::Relaxed);
                if sender.send((start, found)).is_err() {
                    break;
                }
            }
        };
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            let chunks = record.planned.div_ceil(self.length);
            let workers = Semaphore::threads_for(self.plan.jobs).min(chunks as usize);
            for sender in std::iter::repeat_n(sender, workers) {
                scope.spawn(|| work(sender));
            }
            let (mut early, mut saved) = (BTreeMap::new(), Instant::now());
            tally.record(record);
            for (start, found) in receiver {
                early.insert(start, found);
                while let Some(found) = early.remove(&record.inputs) {
                    let (next, placement) = found?;
                    tally.extend(next);
                    if !record.placement.left_the_device() {
                        record.placement = placement;
                    }
                    tally.record(record);
                }
                max_ulp.store(tally.max_ulp().to_bits(), Ordering::Relaxed);
                report(record);
                if saved.elapsed() >= SAVE_EVERY {
                    self.save(record).map_err(Halt::Ours)?;
                    saved = Instant::now();
                }
            }
            Ok(())
        })
    }

    /// Runs and judges the chunk of `domain` that begins at `start`.
    fn chunk(&self, domain: &Domain, start: u64, max_ulp: f64) -> Found {
        let positions = start..domain.count().min(start.saturating_add(self.length));
        let inputs = domain.tensor(positions.clone(), self.length as usize);
        let check = self.oracle.unjudged(&inputs).map_err(Halt::Ours)?;
        let Checked { result, outcome } = (check.run(&self.plan.target, &self.settings))
            .map_err(|cause| Halt::Backend(Verdict::SKIPPED, cause))?;
        let got = match outcome.answer(0) {
            None => return Err(Halt::Backend(result.status, result.message.unwrap_or_default())),
            Some([got]) if check.model().graph.output[0].admit(got).is_ok() => got,
            Some(_) => {
                let message = "the output has the wrong shape or type".to_owned();
                return Err(Halt::Backend(Verdict::WRONG, message));
            }
        };
        let chunk = Chunk { oracle: &self.oracle, domain, positions, inputs: &inputs, got };
        Ok((
            chunk.judge(self.oracle.function_kind(), max_ulp).map_err(Halt::Ours)?,
            result.placement,
        ))
    }

    fn save(&self, record: &Sweep) -> Result<(), SweepError> {
        Ok(record.write(&self.path).map_err(crate::Error::from)?)
    }
}

#[cfg(test)]
mod tests;
