//! Trains the denoiser on generated hums in white noise. It writes the weights to `target/denoiser`, and beside them
//! a noisy signal and what the network makes of it whole, as raw floats.

mod net;

use anyhow::Result;
use net::net::{BATCH, Denoiser, FRAME, LENGTH};
use std::f32::consts::TAU;
use std::path::Path;
use tensor_core::prelude::*;

const RATE: f32 = 16_000.0;

/// A batch of noisy signals, and the same without their noise. Each has the harmonics of a gliding pitch, and pauses.
fn signals(random: &mut fastrand::Rng) -> [Vec<f32>; 2] {
    let (mut noisy, mut clean) = (Vec::new(), Vec::new());
    for _ in 0..BATCH {
        let (pitch, glide, pace) = (100.0 + 200.0 * random.f32(), random.f32() - 0.5, 2.0 + 3.0 * random.f32());
        let (offset, noise) = (TAU * random.f32(), 0.1 + 0.5 * random.f32());
        for time in (0..LENGTH).map(|sample| sample as f32 / RATE) {
            let phase = TAU * pitch * time * (1.0 + glide * time);
            let hum: f32 = [1.0, 2.0, 3.0, 4.0f32].map(|harmonic| (harmonic * phase).sin() / harmonic).iter().sum();
            let sample = 0.3 * hum * (TAU * pace * time + offset).sin().max(0.0);
            clean.push(sample);
            noisy.push(sample + noise * (random.f32() - 0.5));
        }
    }
    [noisy, clean]
}

/// The model, and by how many decibels it lowers the noise in signals that it has not heard.
fn trained(cpu: &Cpu, steps: usize) -> Result<(Denoiser, f32)> {
    let (mut model, mut random) = (Denoiser::init(cpu, 42)?, fastrand::Rng::with_seed(1));
    let (mut opt, mut ws) = (Adam::new(&model)?, Workspace::new(cpu)?);
    for step in 0..steps {
        let [noisy, clean] = signals(&mut random);
        opt.lr = 1e-2 * schedule::cosine_with_warm_up(step, steps / 10, steps);
        model.train(&mut ws, &mut opt, &noisy, &clean)?;
    }
    let [noisy, clean] = signals(&mut random);
    let denoised = model.whole(&mut Workspace::new(cpu)?, &noisy)?.to_vec()?;
    let error = |all: &[f32], delay: usize| -> f32 {
        let pairs = all
            .chunks(LENGTH)
            .zip(clean.chunks(LENGTH))
            .flat_map(|(own, clean)| own[delay..].iter().zip(&clean[..LENGTH - FRAME]));
        pairs.map(|(sample, wanted)| (sample - wanted).powi(2)).sum()
    };
    Ok((model, 10.0 * (error(&noisy, 0) / error(&denoised, FRAME)).log10()))
}

fn main() -> Result<()> {
    let (cpu, out) = (Cpu::new(), Path::new("target/denoiser"));
    let steps = std::env::args().nth(1).map_or(Ok(300), |text| text.parse())?;
    let (model, gain) = trained(&cpu, steps)?;
    std::fs::create_dir_all(out)?;
    model.save(out.join("weights.safetensors"))?;
    let noisy = &signals(&mut fastrand::Rng::with_seed(2))[0][..LENGTH];
    for (name, samples) in
        [("noisy.f32", noisy), ("denoised.f32", model.whole(&mut Workspace::new(&cpu)?, noisy)?.as_slice())]
    {
        std::fs::write(out.join(name), Vec::from_iter(samples.iter().flat_map(|sample| sample.to_ne_bytes())))?;
    }
    println!("The noise falls by {gain:.1} dB. The weights are in {}", out.display());
    Ok(())
}

#[test]
fn it_learns_to_lower_the_noise() -> Result<()> {
    let (_, gain) = trained(&Cpu::new(), 30)?;
    assert!(gain > 6.0, "{gain} dB");
    Ok(())
}
