use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tensor_kernels::Pool;

/// Every member must see all the others' writes after each barrier. Gives how many took part.
fn lockstep(pool: &Pool) -> usize {
    let (arrived, members) = (AtomicUsize::new(0), AtomicUsize::new(0));
    pool.run(&|member| {
        members.fetch_or(1 << member.index, Relaxed);
        for round in 1..=20 {
            arrived.fetch_add(1, Relaxed);
            assert!(member.barrier());
            assert_eq!(arrived.load(Relaxed), round * member.count);
            assert!(member.barrier());
        }
    });
    members.into_inner().count_ones() as usize
}

#[test]
fn barriers_hold_with_more_threads_than_cores() {
    for threads in [1, 2, 3, 8] {
        let pool = Pool::new(threads);
        (0..10).for_each(|_| assert_eq!(lockstep(&pool), threads));
    }
}

#[test]
fn parked_workers_wake() {
    let pool = Pool::new(3);
    for pause in [400, 500, 600, 20_000] {
        std::thread::sleep(Duration::from_micros(pause));
        assert_eq!(lockstep(&pool), 3);
    }
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
    let pool = Pool::new(3);
    for culprit in 0..3 {
        let job = || {
            pool.run(&|member| {
                assert!(member.index != culprit, "planted");
                assert!(!member.barrier());
            })
        };
        let payload = catch_unwind(AssertUnwindSafe(job)).unwrap_err();
        assert_eq!(payload.downcast_ref::<&str>(), Some(&"planted"));
        assert_eq!(lockstep(&pool), 3);
    }
}

#[test]
fn a_caller_that_finds_the_pool_busy_runs_alone() {
    let pool = Pool::new(2);
    pool.run(&|_| assert_eq!(lockstep(&pool), 1));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| assert!((1..=2).contains(&lockstep(&pool)))));
        }
    });
}

#[test]
fn the_sides_of_a_join_run_at_once_and_divide_the_workers() {
    let (pool, meeting) = (Pool::new(6), Barrier::new(2));
    let side = || {
        meeting.wait();
        lockstep(&pool)
    };
    (0..10).for_each(|_| assert_eq!(pool.join(side, side), (3, 3)));
    assert_eq!(lockstep(&pool), 6);
}

#[test]
fn joins_nest_and_pass_on_panics_with_any_number_of_threads() {
    for threads in 1..=4 {
        let pool = Pool::new(threads);
        assert_eq!(pool.join(|| pool.join(|| 1, || 2), || pool.join(|| 3, || 4)), ((1, 2), (3, 4)));
        for culprits in [[true, false], [false, true], [true, true]] {
            let job = || pool.join(|| assert!(!culprits[0], "planted"), || assert!(!culprits[1], "planted"));
            assert_eq!(catch_unwind(AssertUnwindSafe(job)).unwrap_err().downcast_ref::<&str>(), Some(&"planted"));
            assert_eq!(lockstep(&pool), threads);
        }
    }
}
