//! Every interleaving of the thread pool's protocol and the executor's, with their own source on loom's primitives.

// No device takes part, so the run on CUDA would only repeat this one.
#![cfg(any(clippy, not(feature = "cuda")))]

#[path = "../../kernels/src/pool/seat.rs"]
mod seat;
#[path = "../../tensor-core/src/executor/shelf.rs"]
mod shelf;
#[path = "../../kernels/src/pool/team.rs"]
mod team;
#[path = "../../kernels/src/pool/threads.rs"]
#[expect(dead_code)]
mod threads;

use tensor_kernels::Share;

mod sync {
    use loom::sync::atomic::Ordering;
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr};
    pub use loom::sync::{Arc, Condvar, Mutex, MutexGuard};
    pub use loom::thread;
    use std::cell::Cell;

    thread_local!(pub static IS_SEQUENTIAL: Cell<bool> = const { Cell::new(false) });

    fn order(asked: Ordering) -> Ordering {
        if IS_SEQUENTIAL.get() { Ordering::SeqCst } else { asked }
    }

    /// Loom's atomics, which can be made sequentially consistent.
    macro_rules! atomics {
        ($($name:ident: $value:ty),*) => {$(
            pub struct $name(loom::sync::atomic::$name);

            #[allow(dead_code, reason = "each type uses only some")]
            impl $name {
                pub fn new(value: $value) -> $name {
                    let atomic = $name(value.into());
                    if IS_SEQUENTIAL.get() {
                        atomic.store(value, Ordering::SeqCst);
                    }
                    atomic
                }

                pub fn load(&self, asked: Ordering) -> $value {
                    self.0.load(order(asked))
                }

                pub fn store(&self, value: $value, asked: Ordering) {
                    self.0.store(value, order(asked));
                }

                pub fn fetch_add(&self, value: $value, asked: Ordering) -> $value {
                    self.0.fetch_add(value, order(asked))
                }

                pub fn compare_exchange(&self, old: $value, new: $value, hit: Ordering, miss: Ordering) -> Result<$value, $value> {
                    self.0.compare_exchange(old, new, order(hit), order(miss))
                }
            }
        )*};
    }
    atomics!(AtomicU8: u8, AtomicUsize: usize);

    /// Nobody waits before taking another's share, which makes the most conflicts.
    pub const SPINS_BEFORE_STEALING: u32 = 0;

    pub fn spin(_: u32, _: impl Fn() -> bool) -> bool {
        false
    }

    pub fn spin_until(done: impl Fn() -> bool) {
        while !done() {
            thread::yield_now();
        }
    }
}

/// A worker loses its core once, after as many phases as the test says.
mod contention {
    use super::sync::{spin_until, thread};
    use std::cell::Cell;

    // Loom runs all of a test's threads on one of the system's, so this is the test's own.
    thread_local!(pub static PHASES_HELD: Cell<usize> = const { Cell::new(usize::MAX) });

    pub struct Contention(Cell<usize>);

    impl Contention {
        pub fn new() -> Contention {
            Contention(Cell::new(PHASES_HELD.get()))
        }

        pub fn is_high(&self) -> bool {
            self.0.get() == 0
        }

        pub fn yield_if_due(&self) {
            self.0.set(self.0.get() - 1);
        }

        pub fn spin_until(&self, done: impl Fn() -> bool) {
            spin_until(|| self.is_high() || done());
        }

        /// Parks at once, so that a lost wake-up is a deadlock.
        pub fn rest_until(&self, done: impl Fn() -> bool) {
            while !done() {
                thread::park();
            }
        }

        pub fn back_off(&self, _: impl Fn() -> bool) {}

        pub fn probe(&self) {
            self.0.set(usize::MAX);
        }
    }
}

/// Every job asks for every thread, which makes the most conflicts.
mod demand {
    pub struct Demand;

    impl Demand {
        pub fn new() -> Demand {
            Demand
        }

        pub fn share<T>(&self, threads: usize, work: impl FnOnce(usize) -> T) -> T {
            work(threads)
        }
    }

    pub fn give<T>(_: usize, work: impl FnOnce() -> T) -> T {
        work()
    }
}

use loom::cell::UnsafeCell;
use shelf::Shelf;
use std::time::Duration;
use sync::{Arc, thread};
use threads::Pool;

fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// Stale reads multiply the pool's interleavings some hundred times. So its orderings are checked with one preemption,
/// and its protocol with several.
fn explore_pool(model: impl Fn() + Copy + Send + Sync + 'static) {
    for (is_sequential, preemptions) in [(true, 3), (false, 1)] {
        sync::IS_SEQUENTIAL.set(is_sequential);
        explore(preemptions, model);
    }
}

/// Plain memory, whose every unordered access loom reports.
#[derive(Default)]
struct Cells([UnsafeCell<usize>; 3]);

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Cells {}

impl Cells {
    fn add(&self, index: usize, amount: usize) {
        self.0[index].with_mut(|cell| unsafe { *cell += amount });
    }

    fn sum(&self) -> usize {
        self.0.iter().map(|cell| cell.with(|cell| unsafe { *cell })).sum()
    }
}

/// Shares see the caller's writes and those of the phase before, and then the caller sees theirs.
fn exchange(pool: &Pool) {
    let (before, during, after) = (Cells::default(), Cells::default(), Cells::default());
    before.add(0, 1);
    pool.run(&|member| {
        let second = |share: Share| {
            assert_eq!(during.sum(), share.count);
            after.add(share.index, 1);
        };
        let has_stayed = member.phase(|share| during.add(share.index, before.sum())) && member.phase(second);
        assert!(has_stayed || member.index != 0);
    });
    assert_eq!(after.sum(), during.sum());
}

#[test]
fn a_worker_leaves_a_job_and_may_come_back() {
    contention::PHASES_HELD.set(1);
    explore_pool(|| exchange(&Pool::always_dividing(2)));
    contention::PHASES_HELD.set(usize::MAX);
}

#[test]
fn a_worker_serves_one_job_after_another() {
    explore_pool(|| {
        let pool = Pool::always_dividing(2);
        exchange(&pool);
        exchange(&pool);
    });
}

#[test]
fn two_callers_compete_for_a_worker() {
    explore_pool(|| {
        let pool = Arc::new(Pool::always_dividing(2));
        let shared = Arc::clone(&pool);
        let rival = thread::spawn(move || exchange(&shared));
        exchange(&pool);
        rival.join().unwrap();
    });
}

#[test]
fn the_sides_of_a_join_run_jobs_of_their_own() {
    explore_pool(|| {
        let (pool, cells) = (Pool::always_dividing(2), Cells::default());
        let side = |index| {
            exchange(&pool);
            cells.add(index, 1);
        };
        pool.join(|| side(0), || side(1));
        assert_eq!(cells.sum(), 2);
    });
}

#[test]
fn a_panic_ends_the_phase_and_frees_the_worker() {
    for culprit in 0..2 {
        explore_pool(move || {
            let pool = Pool::always_dividing(2);
            let job = |member: &team::Member| {
                assert!(!member.phase(|share| {
                    if share.index == culprit {
                        std::panic::resume_unwind(Box::new("planted"));
                    }
                }));
            };
            let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pool.run(&job))).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"planted"));
            exchange(&pool);
        });
    }
}

#[test]
fn no_waiter_is_forgotten_and_no_item_lost() {
    for (capacity, owed_after) in [1, 2].into_iter().flat_map(|items| [(items, Duration::ZERO), (items, Duration::MAX)])
    {
        explore(3, move || {
            let shelf = Arc::new(Shelf::new(vec![0; capacity], owed_after));
            let request = |shelf: &Shelf<usize>, patience| shelf.take(patience).map(|uses| shelf.put_back(uses + 1));
            let others = [None, None, Some(Duration::ZERO)].map(|patience| {
                let shelf = Arc::clone(&shelf);
                thread::spawn(move || request(&shelf, patience))
            });
            (0..2).for_each(|_| request(&shelf, None).unwrap());
            let served = 2 + others.into_iter().filter_map(|other| other.join().unwrap()).count();
            let left: Vec<usize> = std::iter::from_fn(|| shelf.take(Some(Duration::ZERO))).collect();
            assert!(served >= 4);
            assert_eq!((left.len(), left.iter().sum()), (capacity, served));
        });
    }
}
