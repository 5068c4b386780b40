//! Keeps a runner process alive across jobs, so that whatever it does costs at most one of them.

mod log;
mod process;
mod session;
mod shapes;
mod watchdog;

use session::Session;
pub(crate) use watchdog::{SCRATCH_VARIABLE, WATCHDOG_SCRIPT};

use crate::{Backend, Failure, FailureKind, Info, Job, Outcome, Unavailable};

/// The seconds to wait before each new connection to a board that was lost.
const RECONNECTIONS: [u64; 4] = [0, 2, 10, 30];

/// A supervised backend. Dropping it kills its processes and removes its files, and so does the
/// death of this process.
#[derive(Debug)]
pub struct Runner {
    backend: Backend,
    info: Info,
    session: Option<Session>,
}

impl Runner {
    pub(crate) fn start(backend: Backend) -> Result<Self, Unavailable> {
        let session = Session::start(&backend)?;
        Ok(Self { backend, info: session.info.clone(), session: Some(session) })
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Runs a job. A failure that an earlier job might have caused is tried again in a fresh
    /// process, and the second outcome stands.
    pub fn run(&mut self, job: &Job) -> Outcome {
        let used = !job.hasty && self.session.as_ref().is_some_and(|session| session.used);
        let first = self.attempt(job);
        let stands = |kind| kind == FailureKind::Error && self.backend.manifest().errors_stand;
        match &first.failure {
            Some(failure) if used && failure.kind.is_breakdown() && !stands(failure.kind) => {
                // A runner that has outlived a crash has a fresh fork ready.
                self.session.take_if(|_| failure.kind != FailureKind::Crash);
                let second = self.attempt(job);
                let repeated = second.failure_kind() == Some(failure.kind);
                Outcome { unconfirmed: (!repeated).then(|| failure.clone()), ..second }
            }
            _ => first,
        }
    }

    /// A lost connection says nothing of the backend, so the job starts again on a new one.
    fn attempt(&mut self, job: &Job) -> Outcome {
        let mut pauses = RECONNECTIONS.into_iter();
        loop {
            let started = self.session.take().map_or_else(|| Session::start(&self.backend), Ok);
            let (outcome, lost) = match started {
                Ok(mut session) => {
                    let outcome = session.run(job);
                    let died =
                        outcome.failure_kind() == Some(FailureKind::Crash) && !session.info.forks;
                    let lost = session.lost;
                    self.session = (!session.broken && !died).then_some(session);
                    (outcome, lost)
                }
                Err(unavailable) => (never_started(unavailable), self.backend.board().is_some()),
            };
            match pauses.next().filter(|_| lost) {
                Some(seconds) => std::thread::sleep(std::time::Duration::from_secs(seconds)),
                None => return outcome,
            }
        }
    }
}

fn never_started(Unavailable { message }: Unavailable) -> Outcome {
    let failure = Failure { kind: FailureKind::Unavailable, stage: None, message };
    Outcome { failure: Some(failure), ..Outcome::default() }
}
