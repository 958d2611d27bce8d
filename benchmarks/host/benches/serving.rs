//! What the executor adds to a request, and what sharing a model and a `Cpu` costs in throughput.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::diamond::{self, Parts, WIDTH};
use tensor_tests::random;
use tensor_timer::Timer;

/// They read one element, so that a copy of the input would be all of the time.
#[model]
mod net {
    pub fn first(x: Tensor![N <= 25_000_000]) -> Tensor![1] {
        x[..1] * 2.0
    }
}

fn main() -> Result<()> {
    let cpu = Cpu::with_threads(2);
    let (mut own, executor) = (Workspace::new(&cpu)?, Executor::new(4, || Workspace::new(&cpu))?);
    for (size, floats) in [("1 KB", 250), ("100 MB", 25_000_000)] {
        let x = random(0, floats);
        let direct = Timer::BRIEF.try_median(|| net::first(&mut own, black_box(&x)).map(drop))?;
        let lent = Timer::BRIEF.try_median(|| net::first(&mut executor.lease(), black_box(&x)).map(drop))?;
        println!("{size}: {:.0} ns directly, {:.0} ns through the executor", direct * 1e9, lent * 1e9);
    }
    println!("join: {:.0} ns", Timer::BRIEF.median(|| cpu.join(|| (), || ()).0) * 1e9);

    for batch in [1, 8, 64] {
        // Threads, workspaces and the `Cpu`'s threads. The first three use two threads in all.
        let setups = [(1, 1, 2), (2, 2, 1), (2, 2, 2), (8, 8, 2), (8, 4, 2), (8, 2, 2)];
        let mut rates = [0.0; 6];
        for _ in 0..5 {
            for (best, (threads, capacity, pool)) in rates.iter_mut().zip(setups) {
                *best = throughput(batch, threads, capacity, &Cpu::with_threads(pool))?.max(*best);
            }
        }
        let two_threads = rates[..3].iter().copied().fold(0.0, f64::max);
        println!("batch {batch}: two threads serve at best {two_threads:.0} a second");
        for (rate, (threads, capacity, pool)) in rates.iter().zip(setups) {
            println!("  {threads} callers, {capacity} workspaces, a Cpu of {pool}: {:.0}%", 100.0 * rate / two_threads);
        }
    }
    Ok(())
}

/// Requests a second through the diamond.
fn throughput(batch: usize, threads: usize, capacity: usize, cpu: &Cpu) -> Result<f64> {
    let (model, executor) = (diamond::net::Diamond::init(cpu, 0)?, Executor::new(capacity, || Parts::new(cpu))?);
    let (x, served, start) = (random(0, batch * WIDTH), AtomicUsize::new(0), Instant::now());
    let client = || {
        let (mut out, mut own) = (vec![0.0; batch], 0);
        while start.elapsed() < Duration::from_millis(200) {
            executor.lease().request(cpu, &model, &x, 0, &mut out).expect("the request fits");
            own += 1;
        }
        served.fetch_add(own, Relaxed);
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(client)));
    Ok(served.into_inner() as f64 / start.elapsed().as_secs_f64())
}
