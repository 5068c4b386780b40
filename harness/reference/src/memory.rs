//! Keeps the cases that are checked side by side within one budget of memory, whatever their number.
//!
//! A thread opens a [`Meter`] for its case, and the large allocations that it then makes are
//! counted. Small cases share a pool. A case that does not fit there waits to be the one large case,
//! which never waits again, so that some case can always finish. Whether a case is refused depends
//! on that case alone. A thread without a meter is neither counted nor limited.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::Error;

/// Bytes that one case may hold.
pub const MAX_CASE_BYTES: usize = 5 << 29;
const OVER_THE_LIMIT: &str = "the case needs more than the limit of 2.5 GiB of memory";
/// Bytes that all the cases but the large one may hold together.
const SHARED_BYTES: usize = 1 << 29;
/// Smaller allocations are not worth counting.
const SMALLEST_COUNTED: usize = 1 << 12;

static POOL: Pool = Pool::new(SHARED_BYTES);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Mutex<Usage>>>> = const { RefCell::new(None) };
}

struct Pool {
    free: Mutex<Free>,
    freed: Condvar,
}

struct Free {
    bytes: usize,
    has_large_case: bool,
}

impl Pool {
    const fn new(bytes: usize) -> Self {
        Self { free: Mutex::new(Free { bytes, has_large_case: false }), freed: Condvar::new() }
    }
}

/// One case's memory.
struct Usage {
    pool: &'static Pool,
    held: usize,
    limit: usize,
    /// Taken from the pool. `None` for the large case.
    granted: Option<usize>,
}

impl Usage {
    fn make_room(&mut self, bytes: usize) -> Result<(), Error> {
        let needed = self.held.saturating_add(bytes);
        if needed > self.limit {
            return Err(Error::Declined(OVER_THE_LIMIT.to_owned()));
        }
        let Some(granted) = self.granted.filter(|&granted| granted < needed) else { return Ok(()) };
        let must_wait = |free: &mut Free| free.bytes < needed - granted && free.has_large_case;
        let waited = self.pool.freed.wait_while(lock(&self.pool.free), must_wait);
        let mut free = waited.unwrap_or_else(PoisonError::into_inner);
        free.bytes += granted;
        if needed <= free.bytes {
            (free.bytes, self.granted) = (free.bytes - needed, Some(needed));
        } else {
            (free.has_large_case, self.granted) = (true, None);
            self.pool.freed.notify_all();
        }
        Ok(())
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        let mut free = lock(&self.pool.free);
        match self.granted {
            Some(granted) => free.bytes += granted,
            None => free.has_large_case = false,
        }
        self.pool.freed.notify_all();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts this thread's memory until it is dropped. A thread has one at a time.
pub struct Meter(());

impl Meter {
    pub fn open() -> Self {
        Self::limited_to(MAX_CASE_BYTES)
    }

    /// For work that is worth nothing if it needs more than `bytes`.
    pub fn limited_to(bytes: usize) -> Self {
        Self::within(&POOL, bytes)
    }

    fn within(pool: &'static Pool, limit: usize) -> Self {
        CURRENT.set(Some(Arc::new(Mutex::new(Usage { pool, held: 0, limit, granted: Some(0) }))));
        Self(())
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        CURRENT.set(None);
    }
}

/// Bytes that count on a meter until the last clone is dropped.
#[derive(Clone, Default)]
pub struct Reservation {
    _bytes: Option<Arc<Reserved>>,
}

struct Reserved(Arc<Mutex<Usage>>, usize);

impl Drop for Reserved {
    fn drop(&mut self) {
        lock(&self.0).held -= self.1;
    }
}

impl std::fmt::Debug for Reservation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Reservation")
    }
}

/// Waits until there is room for `bytes` more. Fails at once if the case would be past its limit.
pub fn reserve(bytes: usize) -> Result<Reservation, Error> {
    let usage = (bytes >= SMALLEST_COUNTED).then(|| CURRENT.with_borrow(Clone::clone)).flatten();
    let Some(usage) = usage else { return Ok(Reservation::default()) };
    {
        let mut usage = lock(&usage);
        usage.make_room(bytes)?;
        usage.held += bytes;
    }
    Ok(Reservation { _bytes: Some(Arc::new(Reserved(usage, bytes))) })
}

/// As [`reserve`], for bytes that are about to be allocated and are counted later.
pub(crate) fn make_room(bytes: usize) -> Result<(), Error> {
    reserve(bytes).map(drop)
}

pub(crate) fn is_over_the_limit(error: &Error) -> bool {
    matches!(error, Error::Declined(cause) if cause.ends_with(OVER_THE_LIMIT))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    #[test]
    fn a_case_may_hold_exactly_the_limit_and_gets_back_what_it_drops() {
        static POOL: Pool = Pool::new(0);
        assert!(reserve(usize::MAX).is_ok(), "there is no limit without a meter");
        let _meter = Meter::within(&POOL, MAX_CASE_BYTES);
        let (gib, half) = (reserve(1 << 30).unwrap(), reserve(1 << 29).unwrap());
        assert!(is_over_the_limit(&reserve((1 << 30) + 1).unwrap_err()));
        assert!(reserve(1 << 30).is_ok());
        drop((gib, half));
        assert!(reserve(5 << 29).is_ok());
    }

    #[test]
    fn a_meter_may_have_a_lower_limit() {
        let _meter = Meter::limited_to(1 << 20);
        assert!(reserve(1 << 20).is_ok() && reserve((1 << 20) + 1).is_err());
    }

    #[test]
    fn many_growing_cases_never_hold_more_than_the_pool_and_one_large_case() {
        const STEP: usize = 1 << 20;
        static POOL: Pool = Pool::new(6 * STEP);
        let (held, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let step = |_| {
            let reservation = reserve(STEP).unwrap();
            most.fetch_max(held.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::yield_now();
            reservation
        };
        let case = |steps| {
            let _meter = Meter::within(&POOL, MAX_CASE_BYTES);
            let _all: Vec<_> = (0..steps).map(step).collect();
            held.fetch_sub(steps, SeqCst);
        };
        thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(|| (1..=10).for_each(case)))));
        assert!((10..=6 + 10).contains(&most.into_inner()));
        assert_eq!(lock(&POOL.free).bytes, 6 * STEP);
    }
}
