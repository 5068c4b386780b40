//! The one check: a case and a backend go in, and a result comes out.
//!
//! [`Check::new`] asks the reference what to expect, [`Check::run`] asks the backend, and
//! [`Check::judge`] puts the two before the judge. No other code runs a backend or makes a result.

pub(crate) mod describe;
mod judging;
mod narrow_sums;
mod placement;
mod prepare;
mod readings;
mod reruns;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opgauge_cases::Case;
use opgauge_reference::memory::{self, MAX_CASE_BYTES, Meter};
use opgauge_results::{CaseResult, Status, Timings};
use opgauge_runners::{Job, Outcome};

use crate::semaphore::Semaphore;
use crate::{CaseError, Rule, Target, experiments};
pub use prepare::{Check, Expect, Obstacle};
pub use reruns::Reruns;

/// For each element of a case's inputs and weights: itself, and its copy on the way to a backend.
const DATA_BYTES: usize = 16;

/// How cases are checked.
#[derive(Clone)]
pub struct Settings {
    pub expect: Expect,
    /// The time allowed for each case, the backend's start-up aside.
    pub timeout: Duration,
    pub reruns: Option<Reruns>,
    /// Shared by the threads that check, if they outnumber the jobs that may run at once.
    pub semaphore: Option<Arc<Semaphore>>,
    /// Leaves the model loaded, for the next case that has the same id.
    pub keep_loaded: bool,
    /// Takes a failure as it comes, for a caller that confirms only those that matter.
    pub hasty: bool,
    /// Diagnoses each failure by experiment.
    pub experiments: bool,
    /// A folder that is to receive what the toolchain converts the model to.
    pub keep_in: Option<PathBuf>,
}

impl Settings {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            expect: Expect::default(),
            timeout: Self::DEFAULT_TIMEOUT,
            reruns: None,
            semaphore: None,
            keep_loaded: false,
            hasty: false,
            experiments: false,
            keep_in: None,
        }
    }
}

/// A result, and what the backend gave and printed for it.
pub struct Checked {
    pub result: CaseResult,
    pub outcome: Outcome,
}

/// Checks a case on each target, under that target's profile. A target that is unavailable gives
/// nothing, and [`Target::unavailable`] says why.
pub fn check(
    case: &Case,
    targets: &[&Target],
    settings: &Settings,
) -> Result<Vec<Checked>, CaseError> {
    let _meter = Meter::open();
    // A folder's own files may be of any size, so they make a case wait but never refuse it.
    let _data = memory::reserve(case.elements().saturating_mul(DATA_BYTES).min(MAX_CASE_BYTES / 8));
    let clock = Instant::now();
    let built = match case.build() {
        Ok(built) => built,
        Err(error) => return skip(&describe::label(case), targets, error.into()),
    };
    let described =
        CaseResult { digest: Some(describe::digest(&built)), ..describe::describe(case, &built) };
    let building = clock.elapsed();

    let mut all = Vec::new();
    for (rule, targets) in by_rule(case, targets) {
        match Check::of_built(case, &built, described.clone(), &rule, settings.expect) {
            Ok(mut check) => {
                check.preparing += building;
                all.extend(targets.iter().filter_map(|target| check.run(target, settings).ok()));
            }
            Err(obstacle) => all.extend(skip(&described, &targets, obstacle)?),
        }
    }
    Ok(all)
}

/// The reference is evaluated once for all the targets that share a rule.
fn by_rule<'a>(case: &Case, targets: &[&'a Target]) -> Vec<(Rule, Vec<&'a Target>)> {
    let mut groups: Vec<(Rule, Vec<_>)> = Vec::new();
    for &target in targets {
        let rule = target.profile().rule(case.ops(), case.dtype());
        match groups.iter_mut().find(|(known, _)| *known == rule) {
            Some((_, group)) => group.push(target),
            None => groups.push((rule, vec![target])),
        }
    }
    groups
}

fn skip(
    described: &CaseResult,
    targets: &[&Target],
    obstacle: Obstacle,
) -> Result<Vec<Checked>, CaseError> {
    let reason = match obstacle {
        Obstacle::Limit(reason) => reason,
        Obstacle::Case(error) => return Err(error),
    };
    let skipped = |target: &&Target| {
        let backend = target.backend().id().to_owned();
        let result = CaseResult { backend, message: Some(reason.clone()), ..described.clone() };
        Checked { result, outcome: Outcome::default() }
    };
    Ok(targets.iter().map(skipped).collect())
}

impl Check {
    /// Runs the case on `target` and judges what comes back. The error is why the target is
    /// unavailable, and is final.
    pub fn run(&self, target: &Target, settings: &Settings) -> Result<Checked, String> {
        let mut first = self.once(target, settings)?;
        if let Some(reruns) = &settings.reruns {
            // A new process has confirmed that crash already.
            let hasty = settings.hasty || first.result.status == Status::Crash;
            let settings = Settings { hasty, ..settings.clone() };
            reruns.measure_again(&mut first, target, || self.once(target, &settings).ok());
        }
        if settings.experiments && settings.expect == Expect::Reference {
            let clock = Instant::now();
            experiments::diagnose(self, &mut first, target, settings);
            if let Some(timings) =
                first.result.timings.as_mut().filter(|_| first.result.status.is_failure())
            {
                timings.experiments_s = clock.elapsed().as_secs_f64();
            }
        }
        Ok(first)
    }

    fn once(&self, target: &Target, settings: &Settings) -> Result<Checked, String> {
        let calibration = target.backend().wants_calibration().then(|| self.case.calibration());
        let fixed_models = target.backend().needs_fixed_shapes().then(|| self.fixed_models());
        let job = Job {
            fixed_models: fixed_models.as_deref().unwrap_or_default(),
            // The case has been built once, so this cannot fail; the inputs would stand in.
            calibration: calibration.as_ref().and_then(|sets| sets.as_deref().ok()).unwrap_or(&[]),
            keep_loaded: settings.keep_loaded,
            hasty: settings.hasty,
            keep_in: settings.keep_in.as_deref(),
            ..Job::new(self.case.id(), self.model(), self.inputs(), settings.timeout)
        };
        let permit = settings.semaphore.as_deref().map(Semaphore::take);
        let clock = Instant::now();
        let outcome = target.run(&job)?;
        drop(permit);

        let mut result = self.judge(&outcome);
        result.backend = target.backend().id().to_owned();
        result.timings = Some(Timings {
            backend_s: outcome.backend_time.as_secs_f64(),
            total_s: (self.preparing + clock.elapsed()).as_secs_f64(),
            experiments_s: 0.0,
        });
        Ok(Checked { result, outcome })
    }
}
