//! Runs the thread pool's own source under loom, which tries every interleaving with a few preemptions, and
//! every value that the orderings let a load see.
//! It reports a data race on the tasks' cells, or a deadlock.

#![cfg(test)]
#![allow(dead_code, reason = "the models do not call all of the pool")]

#[path = "../../src/team/pending.rs"]
mod pending;
#[path = "../../src/team/pool.rs"]
mod pool;
#[path = "../../src/team/signal.rs"]
mod signal;
#[path = "../../src/team/trace.rs"]
mod trace;

/// Stands in for src/team/sync.rs.
mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicUsize, fence};
    pub use loom::sync::{Condvar, Mutex, MutexGuard};
    pub use loom::thread;

    /// Loom's macro lacks the `const` form.
    macro_rules! model_local {
        (static $name:ident: $kind:ty = const $value:block;) => {
            loom::thread_local!(static $name: $kind = $value);
        };
    }
    pub(crate) use model_local as thread_local;

    /// One slot, so that callers both reuse it and find it taken.
    pub const MAX_LOOPS: usize = 1;

    /// Polling longer would reach no other state.
    pub fn poll_briefly(ready: impl Fn() -> bool) -> bool {
        ready()
    }
}

use std::sync::Arc;

use loom::cell::UnsafeCell;
use pending::Pending;
use pool::Pool;

/// Plain memory, which only the pool's orderings protect.
#[derive(Default)]
struct Counter(UnsafeCell<u32>);

// SAFETY: loom panics at a conflicting access before it happens.
unsafe impl Sync for Counter {}

impl Counter {
    fn increment(&self) -> u32 {
        // SAFETY: see above.
        self.0.with_mut(|count| unsafe {
            *count += 1;
            *count
        })
    }
}

fn model(workers: usize, preemptions: usize, body: fn(&Arc<Pool>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        let pool = Pool::start(workers);
        body(&pool);
        pool.close();
    });
}

/// The caller writes each cell before the loop and after it, and one task in between.
fn run_a_loop(pool: &Pool, tasks: usize) {
    let cells: Vec<Counter> = (0..tasks).map(|_| Counter::default()).collect();
    cells.iter().for_each(|cell| assert_eq!(cell.increment(), 1));
    pool.run(tasks, &|index| assert_eq!(cells[index].increment(), 2));
    cells.iter().for_each(|cell| assert_eq!(cell.increment(), 3));
}

#[test]
fn a_slot_serves_one_loop_after_another() {
    model(1, 2, |pool| (0..2).for_each(|_| run_a_loop(pool, 2)));
}

#[test]
fn two_workers_share_a_loop() {
    model(2, 1, |pool| run_a_loop(pool, 2));
}

#[test]
fn two_callers_compete_for_a_slot() {
    model(1, 1, |pool| {
        let other = Arc::clone(pool);
        let other = loom::thread::spawn(move || run_a_loop(&other, 2));
        run_a_loop(pool, 2);
        other.join().unwrap();
    });
}

#[test]
fn a_job_may_wait_for_a_job_that_runs_a_loop() {
    model(1, 2, |pool| {
        let inner = Arc::clone(pool);
        let first = Pending::new(Some(Arc::clone(pool)), Box::new(move || run_a_loop(&inner, 2)), false);
        Pending::new(Some(Arc::clone(pool)), Box::new(move || first.wait()), true).wait();
    });
}
