//! What the peers' programs share. Each is called as `PROGRAM WORKLOAD SECONDS`, and prints a line of JSON.

use std::error::Error;
use std::time::Duration;
use tensor_timer::Timer;

pub const BATCH_SIZE: usize = 64;
/// Training goes round this many random batches.
pub const BATCHES: usize = 64;

pub type Outcome = Result<(), Box<dyn Error>>;

pub enum Workload {
    /// One forward pass.
    Inference(Box<dyn FnMut()>),
    /// One optimizer step on the batch of that index, which gives the loss.
    Training(Box<dyn FnMut(usize) -> f32>),
}

/// Times the workload that the arguments name. `find` gives `None` for one that the peer lacks.
pub fn run(find: impl FnOnce(&str) -> Option<Workload>) -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, seconds] = &arguments[..] else { return Err("the arguments are WORKLOAD SECONDS".into()) };
    let timer = Timer(Duration::try_from_secs_f64(seconds.parse()?)?);
    tune_process()?;
    let seconds = match find(name).ok_or(format!("this peer has no {name}"))? {
        Workload::Inference(call) => timer.median(call),
        Workload::Training(step) => time_training(timer, step),
    };
    println!(r#"{{"seconds": {seconds}}}"#);
    Ok(())
}

fn time_training(timer: Timer, mut step: impl FnMut(usize) -> f32) -> f64 {
    let (first, mut batch) = (step(0), 0);
    let seconds = timer.median(|| {
        batch = (batch + 1) % BATCHES;
        step(batch);
    });
    // Random labels are learnt only by repetition, and a slow workload may not get round the batches once.
    let last = (0..10).fold(first, |_, _| step(0));
    assert!(last < first, "the loss went from {first} to {last}");
    seconds
}

/// Gives a peer its best conditions, as `driver/timing.py` does. Threads that start later inherit them.
fn tune_process() -> Outcome {
    let threads = std::thread::available_parallelism()?;
    // SAFETY: no other thread has started. Every peer sizes its thread pool by this variable.
    unsafe { std::env::set_var("RAYON_NUM_THREADS", threads.to_string()) };

    // Otherwise glibc returns freed tensors to the kernel, and page faults slow candle and burn about threefold.
    let settings =
        [(libc::M_TRIM_THRESHOLD, i32::MAX), (libc::M_TOP_PAD, 256 << 20), (libc::M_MMAP_THRESHOLD, 32 << 20)];
    for (parameter, bytes) in settings {
        // SAFETY: no other thread has started.
        assert_eq!(unsafe { libc::mallopt(parameter, bytes) }, 1);
    }

    #[cfg(target_arch = "x86_64")]
    {
        let mxcsr: u32 = 0x1f80 | 0x8000 | 0x0040; // The default, flush-to-zero, denormals-are-zero.
        // SAFETY: a valid control word, which changes only the results of arithmetic on subnormals.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &mxcsr, options(nostack, readonly)) };
    }
    Ok(())
}
