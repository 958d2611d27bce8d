//! Times making tensors against `Box`, and copying views against `memcpy`. `tensors.py` times PyTorch on the same views.
//!
//! `cargo bench -p tensor-host-benchmarks --bench tensors [-- create|copy]`

use std::hint::black_box;
use tensor_core::prelude::*;
use tensor_core::shape::{Axis, Dynamic};
use tensor_core::{Result, Strided, concat};
use tensor_timer::Timer;

const FLOATS: usize = 12_000_000;

type Rank4<'a> = Strided<'a, (Dynamic, Dynamic, Dynamic, Dynamic), f32, Cpu>;

/// A name, a shape, a permutation, and then a dimension, start and length to narrow to.
type Case = (&'static str, [usize; 4], [usize; 4], [usize; 3]);

const SAME: [usize; 4] = [0, 1, 2, 3];
const CASES: [Case; 13] = [
    ("contiguous", [1, 1, 3000, 4000], SAME, [0, 0, 1]),
    ("contiguous at an offset", [1, 1, 1, FLOATS + 3], SAME, [3, 3, FLOATS]),
    ("transposed", [1, 1, 3000, 4000], [0, 1, 3, 2], [0, 0, 1]),
    ("transposed, 2048 wide", [1, 1, 5856, 2048], [0, 1, 3, 2], [0, 0, 1]),
    ("NCHW to NHWC, 3 channels", [16, 3, 500, 500], [0, 2, 3, 1], [0, 0, 16]),
    ("NHWC to NCHW, 3 channels", [16, 500, 500, 3], [0, 3, 1, 2], [0, 0, 16]),
    ("NCHW to NHWC, 64 channels", [12, 64, 125, 125], [0, 2, 3, 1], [0, 0, 12]),
    ("NHWC to NCHW, 64 channels", [12, 125, 125, 64], [0, 3, 1, 2], [0, 0, 12]),
    ("heads and positions swapped", [25, 625, 12, 64], [0, 2, 1, 3], [0, 0, 25]),
    ("reversed dimensions", [50, 60, 40, 100], [3, 2, 1, 0], [0, 0, 100]),
    ("narrowed to 4000 of 5000", [1, 1, 3000, 5000], SAME, [3, 500, 4000]),
    ("narrowed to 3 of 4", [1, 1, 4_000_000, 4], SAME, [3, 1, 3]),
    ("narrowed to 1 of 2", [1, 1, FLOATS, 2], SAME, [3, 1, 1]),
];

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    if "create".contains(&filter) {
        create(&Cpu::with_threads(1));
    }
    if "copy".contains(&filter) {
        copy()?;
    }
    Ok(())
}

fn create(cpu: &Cpu) {
    for (order, threads) in [("forward", 1), ("reverse", 1), ("shuffled", 1), ("forward", 2), ("shuffled", 4)] {
        let [small, large] = [70_000, 700_000].map(|count| {
            let mut positions: Vec<usize> = (0..count / threads).collect();
            match order {
                "reverse" => positions.reverse(),
                "shuffled" => fastrand::Rng::with_seed(0).shuffle(&mut positions),
                _ => {}
            }
            let boxes = make_and_drop(threads, &positions, || Box::new(0f32));
            (make_and_drop(threads, &positions, || <Tensor![1]>::zeros(cpu).expect("there is memory")), boxes)
        });
        println!(
            "{order}, {threads} threads: 70,000 in {:.2} ms, {:.2}x Box; 700,000 take {:.1}x as long (Box: {:.1}x)",
            small.0 * 1e3,
            small.0 / small.1,
            large.0 / small.0,
            large.1 / small.1
        );
    }
}

/// The seconds that the slowest thread takes to fill a list, and then to empty it in the order of `positions`.
fn make_and_drop<T>(threads: usize, positions: &[usize], make: impl Fn() -> T + Sync) -> f64 {
    let work = || {
        let mut list: Vec<Option<T>> = positions.iter().map(|_| None).collect();
        Timer::BRIEF.median(|| {
            list.iter_mut().for_each(|place| *place = Some(make()));
            black_box(&mut list);
            positions.iter().for_each(|&position| list[position] = None);
            // A larger request makes glibc merge the freed blocks now, so that no run inherits another's order.
            drop(black_box(Vec::<u8>::with_capacity(4096)));
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().expect("no thread panics")).fold(0.0, f64::max)
    })
}

fn copy() -> Result<()> {
    let data: Vec<f32> = (0..2 * FLOATS).map(|index| index as f32).collect();
    let (cpus, mut target) = ([1, 2].map(Cpu::with_threads), vec![1.0; FLOATS]);
    println!("{:30} 1 thread  2 threads  memcpy  (ms)", "");
    for (name, shape, dims, [dim, start, length]) in CASES {
        let (mut times, mut memcpy) = (Vec::new(), 0.0);
        for cpu in &cpus {
            let tensor = concat(cpu, [View::from_slice(&data[..shape.iter().product()], shape)?], Axis::<0>)?;
            let view: Rank4 = tensor.view().permute(dims)?.narrow(dim, start, length)?;
            let target = &mut target[..view.shape().iter().product()];
            times.push(Timer::BRIEF.median(|| view.copy_to(black_box(target)).expect("the lengths are equal")));
            let source = &tensor.as_slice()[..target.len()];
            memcpy = Timer::BRIEF.median(|| black_box(&mut *target).copy_from_slice(source));
        }
        println!("{name:30} {:8.2} {:10.2} {:7.2}", times[0] * 1e3, times[1] * 1e3, memcpy * 1e3);
    }
    Ok(())
}
