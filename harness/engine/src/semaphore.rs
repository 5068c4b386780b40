//! Limits how many backend jobs run at once, so that more threads can prepare and judge beside them.

use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// A fixed number of permits, which threads take and give back.
pub struct Semaphore {
    free: Mutex<usize>,
    returned: Condvar,
}

/// Given back when dropped.
pub(crate) struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    pub(crate) fn new(jobs: NonZeroUsize) -> Self {
        Self { free: Mutex::new(jobs.get()), returned: Condvar::new() }
    }

    /// How many threads keep `jobs` runners busy: for each, one waits for it while another works.
    /// One job gets one thread, so that the backend meets the cases in order.
    pub(crate) fn threads_for(jobs: NonZeroUsize) -> usize {
        if jobs == NonZeroUsize::MIN { 1 } else { jobs.get().saturating_mul(2) }
    }

    pub(crate) fn take(&self) -> Permit<'_> {
        let waited = self.returned.wait_while(self.free(), |free| *free == 0);
        *waited.unwrap_or_else(PoisonError::into_inner) -= 1;
        Permit(self)
    }

    fn free(&self) -> MutexGuard<'_, usize> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free() += 1;
        self.0.returned.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    #[test]
    fn no_more_permits_are_held_at_once_than_there_are() {
        let semaphore = Semaphore::new(NonZeroUsize::new(2).unwrap());
        let (held, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            for _ in 0..200 {
                let _permit = semaphore.take();
                most.fetch_max(held.fetch_add(1, SeqCst) + 1, SeqCst);
                thread::yield_now();
                held.fetch_sub(1, SeqCst);
            }
        };
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
        assert!((1..=2).contains(&most.into_inner()));
        let _both = (semaphore.take(), semaphore.take());
        assert_eq!(*semaphore.free(), 0);
    }
}
