//! Times whole calls against ceilings that are measured in the same run.
//!
//! `cargo bench --bench speed [-- NAME]` runs the rows whose names contain `NAME`.

mod timing;
mod workloads;

use std::hint::black_box;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_kernels::generated::{Dispatch, Routine, Vector};
use tensor_kernels::{Isa, Pool};
use timing::seconds;
use workloads::{FLOATS, batches, net, random};

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let wanted = |name: &str| name.contains(&filter);
    let cpu = Cpu::new();
    println!("{cpu:?}");

    if wanted("policy") {
        let (model, mut ws) = (net::Policy::init(&cpu, 0)?, Workspace::new(&cpu)?);
        let (x, mut action) = (random(32), [0.0; 8]);
        let time = seconds(|| model.act_into(&mut ws, black_box(&x), black_box(&mut action)))?;
        println!("policy: {:.0} ns", time * 1e9);
    }
    if wanted("chain") {
        let (x, y, mut out, mut ws) = (random(FLOATS), random(FLOATS), random(FLOATS), Workspace::new(&cpu)?);
        let time = seconds(|| net::chain_into(&mut ws, &x, &y, 0.2, &mut out))?;
        let (rate, ceiling) = (12.0 * x.len() as f64 / time, copy_rate(&cpu, &x, &mut out)?);
        println!("chain: {:.2} ms, {:.1} GB/s, {:.0}% of memcpy", time * 1e3, rate / 1e9, 100.0 * rate / ceiling);
    }
    if wanted("mlp") {
        let mut model = net::Mlp::init(&cpu, 0)?;
        let (mut opt, mut ws) = (Adam::new(&model)?, Workspace::new(&cpu)?);
        let batches = batches();
        let mut batches = batches.iter().cycle();
        // By the second figure, the moments of dead units have decayed past the normal floats.
        for name in ["mlp", "mlp, 20,000 steps later"] {
            let mut step = || batches.next().map_or(Ok(()), |(x, y)| model.train(&mut ws, &mut opt, x, y).map(drop));
            (0..if name == "mlp" { 0 } else { 20_000 }).try_for_each(|_| step())?;
            report(&cpu, name, 64 * (2 * 784 * 256 + 3 * 256 * 128 + 3 * 128 * 10), step)?;
        }
    }

    macro_rules! products {
        ($($layer:ident: $rows:literal x $inputs:literal x $outputs:literal),*) => {$(
            let name = concat!("product ", $rows, "x", $inputs, "x", $outputs);
            if wanted(name) {
                let (mut layer, work) = (net::$layer::init(&cpu, 0)?, $rows * $inputs * $outputs);
                let x = <Tensor![$rows, $inputs]>::from_slice(&cpu, &random($rows * $inputs))?;
                let dy = <Tensor![$rows, $outputs]>::from_slice(&cpu, &random($rows * $outputs))?;
                let mut ws = (Workspace::new(&cpu)?, Workspace::new(&cpu)?, Workspace::new(&cpu)?);
                report(&cpu, &format!("{name} forward"), work, || layer.forward(&mut ws.0, &x).map(drop))?;
                report(&cpu, &format!("{name} input gradient"), work, || layer.input_gradient(&mut ws.1, &dy).map(drop))?;
                report(&cpu, &format!("{name} weight gradient"), work, || layer.weight_gradient(&mut ws.2, &x, &dy))?;
            }
        )*};
    }
    products!(Shallow: 64 x 784 x 256, Wide: 128 x 384 x 1536, Tall: 1024 x 128 x 512, Large: 1024 x 1024 x 1024, Awkward: 250 x 333 x 301);
    Ok(())
}

fn report(cpu: &Cpu, name: &str, multiply_adds: usize, call: impl FnMut() -> Result<()>) -> Result<()> {
    let time = seconds(call)?;
    let (rate, peak) = (2.0 * multiply_adds as f64 / time, peak_rate(cpu)?);
    println!(
        "{name}: {:.3} ms, {:.0} GFLOP/s, {:.0}% of {:.0}",
        time * 1e3,
        rate / 1e9,
        100.0 * rate / peak,
        peak / 1e9
    );
    Ok(())
}

/// Bytes read and written a second, by one `memcpy` on each thread.
fn copy_rate(cpu: &Cpu, source: &[f32], target: &mut [f32]) -> Result<f64> {
    let share = source.len().div_ceil(cpu.threads());
    let time = seconds(|| {
        let pieces = source.chunks(share).zip(target.chunks_mut(share));
        std::thread::scope(|scope| pieces.for_each(|(from, to)| drop(scope.spawn(|| to.copy_from_slice(from)))));
        Ok(())
    })?;
    Ok(2.0 * size_of_val(source) as f64 / time)
}

/// Floating-point operations a second, of multiply-adds in registers on every thread.
fn peak_rate(cpu: &Cpu) -> Result<f64> {
    const CHAINS: usize = 12;
    const FLOATS: usize = 1 << 22;
    struct Spin;
    impl Routine<f32> for Spin {
        #[inline(always)]
        unsafe fn run<V: Vector>(factor: &f32) {
            let (factor, mut sums) = (V::splat(*factor), black_box([V::splat(1.0); CHAINS]));
            for _ in 0..FLOATS / V::LANES {
                for sum in &mut sums {
                    *sum = factor.mul_add(factor, *sum);
                }
            }
            black_box(sums);
        }
    }
    let (pool, isa) = (Pool::new(cpu.threads()), Isa::best());
    let time = seconds(|| {
        // SAFETY: the routine touches no memory.
        pool.run(&|_| unsafe { Dispatch::of::<Spin>().run(isa, &black_box(1e-3)) });
        Ok(())
    })?;
    Ok((2 * CHAINS * FLOATS * cpu.threads()) as f64 / time)
}
