//! Threads for jobs that share nothing.

use std::sync::{Mutex, PoisonError};
use std::thread;

use eddy_core::learner::Job;

/// Returns when all are done. The calling thread is one of the `threads`.
pub fn run(threads: usize, jobs: Vec<Job>) {
    let (helpers, jobs) = (threads.min(jobs.len()).saturating_sub(1), Mutex::new(jobs.into_iter()));
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || std::iter::from_fn(next).for_each(|job| job());
    thread::scope(|scope| {
        (0..helpers).for_each(|_| drop(scope.spawn(work)));
        work();
    });
}
