//! A backend under test: the profile that judges it, and a pool of its runners.

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use opgauge_results::{BackendRecord, BackendStatus, Host};
use opgauge_runners::{Backend, FailureKind, Info, Job, Outcome, Runner};

use crate::{Profile, ProfileError};

/// A backend that any number of threads can give jobs to. Runners start as they are needed.
pub struct Target {
    backend: Backend,
    profile: Profile,
    pool: Mutex<Pool>,
    returned: Condvar,
    unoptimised: OnceLock<Option<Box<Target>>>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Runner>,
    /// The runners that exist or are starting.
    count: usize,
    /// Set once a further runner has failed to start, as on a device that admits one process.
    full: bool,
    info: Option<Info>,
    unavailable: Option<String>,
}

impl Target {
    /// Without a `profile`, the backend's own default applies.
    pub fn new(backend: Backend, profile: Option<&Profile>) -> Result<Self, ProfileError> {
        let profile = profile.cloned().map_or_else(|| Profile::load(backend.profile()), Ok)?;
        let (pool, returned, unoptimised) = Default::default();
        Ok(Self { backend, profile, pool, returned, unoptimised })
    }

    /// The same backend and runners under another profile.
    pub fn judged_by(self, profile: Profile) -> Self {
        Self { profile, unoptimised: OnceLock::new(), ..self }
    }

    /// The same backend with its graph optimiser off, if it has a switch for that.
    pub(crate) fn unoptimised(&self) -> Option<&Self> {
        let make =
            || Self::new(self.backend.unoptimised()?, Some(&self.profile)).ok().map(Box::new);
        self.unoptimised.get_or_init(make).as_deref()
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Starts a runner if there is none. The error is why the backend is unavailable.
    pub fn start(&self) -> Result<(), String> {
        self.lease().map(drop)
    }

    /// Why the backend is unavailable, if it has turned out to be.
    pub fn unavailable(&self) -> Option<String> {
        self.pool().unavailable.clone()
    }

    /// Runs a job on a free runner. The error is why the backend is unavailable, and is final.
    pub(crate) fn run(&self, job: &Job) -> Result<Outcome, String> {
        let mut lease = self.lease()?;
        let outcome = lease.runner.as_mut().expect("held until dropped").run(job);
        match &outcome.failure {
            Some(failure) if failure.kind == FailureKind::Unavailable => {
                Err(self.pool().unavailable.get_or_insert_with(|| failure.message.clone()).clone())
            }
            _ => Ok(outcome),
        }
    }

    /// What is known of the backend so far.
    pub fn record(&self) -> BackendRecord {
        let (backend, pool) = (&self.backend, self.pool());
        let info = pool.info.as_ref();
        BackendRecord {
            status: match pool.unavailable {
                Some(_) => BackendStatus::Unavailable,
                None => BackendStatus::Ok,
            },
            message: pool.unavailable.clone(),
            profile_digest: self.profile.digest().map(str::to_owned),
            name: backend.name().to_owned(),
            version: (backend.version().map(str::to_owned))
                .or_else(|| info.and_then(|info| info.version.clone())),
            spec: Some(backend.spec()).filter(|spec| spec != backend.id()),
            options: backend.options().clone(),
            device: info.and_then(|info| info.device.clone()),
            simulated: backend.simulated(info),
            host: (info.and_then(|info| backend.machine(info)))
                .map(|it| Host::described(&it.os, &it.arch, &it.cpuinfo)),
            components: info.map(|info| info.components.clone()).unwrap_or_default(),
            ..BackendRecord::new(backend.id(), self.profile.name())
        }
    }

    /// Stops the runners that are not at work.
    pub(crate) fn stop_idle(&self) {
        self.unoptimised.get().into_iter().flatten().for_each(|other| other.stop_idle());
        let mut pool = self.pool();
        pool.count -= pool.idle.len();
        pool.full = false;
        pool.idle.clear();
    }

    fn lease(&self) -> Result<Lease<'_>, String> {
        let mut pool = self.pool();
        loop {
            if let Some(cause) = &pool.unavailable {
                return Err(cause.clone());
            }
            if let Some(runner) = pool.idle.pop() {
                return Ok(Lease { target: self, runner: Some(runner) });
            }
            // The first runner starts alone, so that a backend that cannot start fails once.
            if pool.count > 0 && (pool.full || pool.info.is_none()) {
                pool = self.returned.wait(pool).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            pool.count += 1;
            drop(pool);
            let started = self.backend.start();
            pool = self.pool();
            match started {
                Ok(runner) => {
                    pool.info.get_or_insert_with(|| runner.info().clone());
                    pool.idle.push(runner);
                }
                Err(unavailable) => {
                    pool.count -= 1;
                    pool.full = true;
                    if pool.count == 0 {
                        pool.unavailable = Some(unavailable.message);
                    }
                }
            }
            self.returned.notify_all();
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A runner that goes back to its pool when dropped.
struct Lease<'a> {
    target: &'a Target,
    runner: Option<Runner>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.target.pool().idle.extend(self.runner.take());
        self.target.returned.notify_all();
    }
}
