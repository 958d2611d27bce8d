//! A binary of its own, so that no other test allocates meanwhile.

use std::sync::Barrier;
use tensor_core::prelude::*;
use tensor_tests::diamond::{self, Parts};
use tensor_tests::{Target, allocations, device, random};

#[global_allocator]
static ALLOCATOR: allocations::Counting = allocations::Counting;

#[model]
mod net {
    pub struct Mlp {
        layers: (Linear<200, 120>, Gelu, Dropout, Linear<120, 10>),
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 64, 200]) -> Tensor![B, 10] {
            self.layers(x).softmax(-1)
        }

        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 200], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.layers(x), y);
            opt.step(self, loss.backward());
            loss
        }

        pub fn gather(&mut self, kept: &mut Gradients<Self>, x: Tensor![B <= 64, 200]) {
            kept.add(self.layers(x).square().mean().backward());
        }

        pub fn apply(&mut self, opt: &mut Adam<Self>, kept: &Gradients<Self>, average: &mut Self, limit: f32) {
            opt.step(self, kept.clip_norm(limit));
            average.lerp_(self, 0.01);
        }
    }

    pub struct Stream {
        conv: CausalConv1d<300, 40, 3>,
        norm: BatchNorm1d<40>,
        past: History![[300], 2000],
    }

    impl Stream {
        #[mode(eval)]
        pub fn step(&mut self, x: Tensor![1, 300, 8]) -> f32 {
            self.norm(self.conv.stream(x)).sum() + (self.past.extend(x) * hann_window(2008)).sum()
        }
    }

    /// Everything here boxes a scalar in bindings to other frameworks.
    pub struct Scalars {
        norm: BatchNorm1d<3>,
    }

    impl Scalars {
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![2, 3], slope: f32) -> f32 {
            let loss = (self.norm(x * 2.0 + slope).leaky_relu(0.2) - arange(3) as f32 / 3.0).square().mean();
            opt.step(self, loss.backward());
            loss
        }
    }
}

#[test]
fn nothing_is_allocated_or_kept() {
    #[cfg(target_os = "linux")]
    if std::env::var_os(FIRST_CALL).is_some() {
        return a_ready_stream_takes_no_page_fault_and_refreshes_its_tables_in_place();
    }
    assert_eq!(allocations::during(|| drop(std::hint::black_box(Box::new(1)))), 1, "the counter counts");
    calls_allocate_nothing_from_the_first_one_on();
    a_million_steps_leave_memory_flat();
    #[cfg(target_os = "linux")]
    make_a_first_call_in_a_new_process();
    requests_allocate_nothing_and_an_idle_executor_sleeps();
    dropping_returns_everything();
}

fn calls_allocate_nothing_from_the_first_one_on() {
    let target = device();
    let mut model = net::Mlp::init(&target, 0).unwrap();
    let mut opt = Adam::new(&model).unwrap();
    let (mut training, mut inference) = (Workspace::new(&target).unwrap(), Workspace::new(&target).unwrap());
    let (mut gathering, mut applying) = (Workspace::new(&target).unwrap(), Workspace::new(&target).unwrap());
    let (mut kept, mut average) = (Gradients::new(&model).unwrap(), model.to(&target).unwrap());
    opt.group("*.bias").unwrap();
    let (x, y, mut out) = (random(0, 64 * 200), [3; 64], [0.0; 640]);

    let count = allocations::during(|| {
        for batch in (1..=64).rev().step_by(9) {
            let (x, out) = (&x[..batch * 200], &mut out[..batch * 10]);
            model.train(&mut training, &mut opt, x, &y[..batch]).unwrap();
            model.forward(&mut inference, x).unwrap().copy_to(out).unwrap();
            model.forward(&mut inference, x).unwrap().transpose(0, 1).unwrap().copy_to(out).unwrap();
            model.forward_into(&mut inference, x, out).unwrap();
            opt.group("*.bias").unwrap().lr_scale = schedule::cosine(batch, 64, 0.1);
            model.gather(&mut gathering, &mut kept, x).unwrap();
            model.apply(&mut applying, &mut opt, &kept, &mut average, 1.0).unwrap();
            kept.zero().unwrap();
            if batch == 55 {
                // Long enough for the workers to park.
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        // With no backward pass to follow, a tape would grow here.
        for _ in 0..if cfg!(feature = "cuda") { 10 } else { 10_000 } {
            model.forward(&mut inference, &x[..200]).unwrap();
        }
    });
    assert_eq!(count, 0);
}

fn a_million_steps_leave_memory_flat() {
    // The emulator takes milliseconds for each.
    let (steps, target) = (if cfg!(feature = "cuda") { 100 } else { 1_000_000 }, device());
    let mut model = net::Scalars::init(&target, 0).unwrap();
    let (mut opt, mut ws, x) = (Sgd::new(&model).unwrap(), Workspace::new(&target).unwrap(), random(0, 6));
    opt.momentum = 0.9;
    let mut train = |steps: usize| {
        let count =
            allocations::during(|| (0..steps).for_each(|_| _ = model.train(&mut ws, &mut opt, &x, 0.5).unwrap()));
        assert_eq!(count, 0);
        memory_stats::memory_stats().unwrap().physical_mem
    };
    let (early, late) = (train(steps / 10), train(steps - steps / 10));
    // A leak of one byte a step would be 900 KB.
    assert!(late < early + (256 << 10), "resident memory grew from {early} to {late} bytes");
    assert_eq!(model.get("norm.num_batches_tracked").unwrap(), [steps as f32]);
}

fn requests_allocate_nothing_and_an_idle_executor_sleeps() {
    let (target, cpu) = (device(), Cpu::with_threads(2));
    let (model, executor) =
        (diamond::net::Diamond::init(&target, 0).unwrap(), Executor::new(2, || Parts::new(&target)).unwrap());
    let (x, all_threads) = (random(0, 64 * diamond::WIDTH), Barrier::new(5));
    let batch = if cfg!(feature = "cuda") { 1 } else { 64 };
    let requests = || {
        for _ in 0..3 {
            executor.lease().request(&cpu, &model, &x[..batch * diamond::WIDTH], 0, &mut [0.0; 64][..batch]).unwrap();
        }
    };
    assert_eq!(allocations::during(requests), 0);
    // A part has room for its result, and none to copy an input to. On a GPU the driver's copies are counted.
    assert!(cfg!(feature = "cuda") || executor.lease().right.bytes() == size_of_val(&x[..]));

    let meet = || _ = all_threads.wait();
    let client = || {
        meet();
        meet();
        requests();
        meet();
        meet();
        drop(executor.lease());
    };
    std::thread::scope(|scope| {
        let clients = [(); 4].map(|()| scope.spawn(client));
        meet();
        assert_eq!(allocations::during(|| (0..2).for_each(|_| meet())), 0, "also when threads wait");
        let all = (executor.lease(), executor.lease());
        meet();
        #[cfg(target_os = "linux")]
        wait_until_other_threads_sleep();
        drop(all);
        // A scope alone does not wait for its threads to free their memory, which a later count would see.
        clients.into_iter().for_each(|client| client.join().unwrap());
    });
}

/// A thread that spins, yields or polls never lets these counts settle.
#[cfg(target_os = "linux")]
fn wait_until_other_threads_sleep() {
    let own = std::fs::canonicalize("/proc/thread-self").unwrap();
    let activity = || -> Vec<String> {
        let threads = std::fs::read_dir(own.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
        let statuses =
            threads.filter(|thread| *thread != own).map(|thread| std::fs::read_to_string(thread.join("status")));
        let is_activity = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        statuses.map(|status| status.unwrap().lines().filter(is_activity).collect()).collect()
    };
    let has_settled = || {
        let before = activity();
        std::thread::sleep(std::time::Duration::from_millis(50));
        before.len() >= 5 && before.iter().all(|thread| thread.contains("sleeping")) && activity() == before
    };
    assert!((0..200).any(|_| has_settled()), "{:?}", activity());
}

/// This variable is set in a process that only makes a stream's first call.
#[cfg(target_os = "linux")]
const FIRST_CALL: &str = "TENSOR_TEST_FIRST_CALL";
#[cfg(target_os = "linux")]
const DISTURBED: &str = "the system moved pages during the call";

/// A page that the system moves faults however ready it was, so such a run says nothing. Another needs a new process,
/// where no earlier call has touched the code.
#[cfg(target_os = "linux")]
fn make_a_first_call_in_a_new_process() {
    for _ in 0..10 {
        let run = std::process::Command::new(std::env::current_exe().unwrap()).env(FIRST_CALL, "1").output().unwrap();
        let output = String::from_utf8_lossy(&run.stdout) + String::from_utf8_lossy(&run.stderr);
        if !output.contains(DISTURBED) {
            return assert!(run.status.success() && output.contains("1 passed"), "{output}");
        }
    }
    panic!("in every run, {DISTURBED}");
}

/// The tests' kernels are unoptimised, so they need more stack than the 64 KiB that `make_ready` touches.
#[cfg(target_os = "linux")]
#[inline(never)]
fn touch_stack() {
    std::hint::black_box(&mut [0u8; 512 << 10]);
}

/// The kernel's counts of the pages that it has migrated, merged or reclaimed, for all processes.
#[cfg(target_os = "linux")]
fn pages_moved() -> String {
    let is_a_move = |line: &&str| ["pgmigrate", "thp_collapse", "pgsteal"].iter().any(|name| line.starts_with(name));
    std::fs::read_to_string("/proc/vmstat").unwrap_or_default().lines().filter(is_a_move).collect()
}

#[cfg(target_os = "linux")]
fn a_ready_stream_takes_no_page_fault_and_refreshes_its_tables_in_place() {
    let faults = || {
        // SAFETY: zeros are a valid `rusage`, which the call fills.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) }, 0);
        usage.ru_minflt + usage.ru_majflt
    };
    let (cpu, x) = (Cpu::with_threads(1), random(0, 2400));
    let (mut model, mut ws) = (net::Stream::init(&cpu, 0).unwrap(), Workspace::new(&cpu).unwrap());
    touch_stack();
    let (moved, at_first) = (pages_moved(), faults());
    model.make_ready();
    ws.make_ready();
    let when_ready = faults();
    model.step(&mut ws, &x).unwrap();
    let at_last = faults();
    if at_last != when_ready {
        // The kernel counts a batch of pages once it has moved them all.
        std::thread::sleep(std::time::Duration::from_millis(20));
        assert!(pages_moved() == moved, "{DISTURBED}");
    }
    assert!(when_ready > at_first && at_last == when_ready, "{at_first}, {when_ready} and {at_last} faults");
    let mappings = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let awaits_merging = |line: &str| line.starts_with("VmFlags") && line.split(' ').any(|flag| flag == "hg");
    assert!(!mappings.lines().any(awaits_merging), "ready memory may still be merged into huge pages");
    model.set("norm.weight", &[2.0; 40]).unwrap();
    assert_eq!(allocations::during(|| _ = model.step(&mut ws, &x).unwrap()), 0);
}

fn dropping_returns_everything() {
    let make_and_drop = || {
        let target = device();
        let mut model = net::Scalars::init(&target, 0).unwrap();
        let (mut opt, kept) = (Sgd::new(&model).unwrap(), Gradients::new(&model).unwrap());
        let (executor, x) = (Executor::new(2, || Workspace::new(&target)).unwrap(), Tensor::zeros(&target).unwrap());
        let x: &Tensor![2, 3, device = Target] = &x;
        opt.group("*.bias").unwrap();
        drop((target, kept));
        model.train(&mut executor.lease(), &mut opt, x, 0.5).unwrap();
    };
    // The first round may set up what a library keeps for the whole process.
    make_and_drop();
    assert_eq!(allocations::kept_after(|| (0..10).for_each(|_| make_and_drop())), 0);
}
