//! Trains the classifier of the web page and the firmware on the bundled digits, and rewrites its weights.

#[path = "src/net.rs"]
mod net;

use anyhow::Result;
use net::net::{BATCH, Sketch};
use tensor_core::prelude::*;

const WEIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/portable/sketch/weights.safetensors");
const STEPS: usize = 2000;

/// Each row has 64 levels and then a digit. Every fifth is held out.
fn rows(is_held_out: bool) -> Result<Vec<Vec<u8>>> {
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(&include_bytes!("../../data/digits.csv.gz")[..]))?;
    let lines = text.lines().zip(0..).filter(|(_, number)| (number % 5 == 0) == is_held_out);
    lines.map(|(line, _)| line.split(',').map(|field| Ok(field.parse()?)).collect()).collect()
}

fn accuracy(cpu: &Cpu, model: &Sketch) -> Result<f32> {
    let (rows, mut ws, mut right) = (rows(true)?, Workspace::new(cpu)?, 0.0);
    for row in &rows {
        right += f32::from(model.classify(&mut ws, &row[..64])?.0 == u32::from(row[64]));
    }
    Ok(right / rows.len() as f32)
}

fn main() -> Result<()> {
    let (cpu, rows, mut random) = (Cpu::new(), rows(false)?, fastrand::Rng::with_seed(0));
    let mut model = Sketch::init(&cpu, 42)?;
    let (mut opt, mut ws) = (Adam::new(&model)?, Workspace::new(&cpu)?);
    for step in 0..STEPS {
        let batch = random.choose_multiple(&rows, BATCH);
        let images = Vec::from_iter(batch.iter().flat_map(|row| &row[..64]).copied());
        opt.lr = 5e-3 * schedule::cosine(step, STEPS, 0.0);
        model.train(&mut ws, &mut opt, &images, &Vec::from_iter(batch.iter().map(|row| u32::from(row[64]))))?;
    }
    println!("Test accuracy: {:.1}%", 100.0 * accuracy(&cpu, &model)?);
    Ok(model.save(WEIGHTS)?)
}

#[test]
fn the_bundled_weights_recognise_held_out_digits() -> Result<()> {
    let cpu = Cpu::new();
    assert!(accuracy(&cpu, &Sketch::load(&cpu, WEIGHTS)?)? > 0.97);
    Ok(())
}
