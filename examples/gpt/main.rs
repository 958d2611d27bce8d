//! Trains a small GPT on the bytes of a text, and prints what it writes along the way.

mod model;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use model::net;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use tensor_core::prelude::*;
use tensor_core::train::Progress;

const LEARNING_RATE: f32 = 5e-3;
const TEMPERATURE: f32 = 0.6;
const SAMPLE_BYTES: usize = 240;
const REPORTS: usize = 4;
/// A context, and the byte after it.
const WINDOW: usize = net::CONTEXT + 1;

/// Trains on the first nine tenths of a text, and prints samples and the loss on the rest.
#[derive(Parser)]
#[command(name = "gpt")]
struct Options {
    /// A text file [default: this project's docs]
    file: Option<PathBuf>,
    /// Batches to train on
    #[arg(long, default_value = "2000")]
    steps: NonZero<usize>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let text = match &options.file {
        Some(file) => read(file)?,
        None => docs()?,
    };
    train(&Cpu::new(), &text, options.steps.get())?;
    Ok(())
}

fn train(cpu: &Cpu, text: &[u8], steps: usize) -> Result<net::Gpt> {
    ensure!(text.len() >= 10 * WINDOW, "the text has {} bytes, but needs at least {}", text.len(), 10 * WINDOW);
    let (training, held_out) = text.split_at(text.len() - text.len() / 10);
    println!("Training on {} bytes", training.len());

    let mut model = net::Gpt::init(cpu, 42)?;
    let (mut opt, mut ws) = (AdamW::new(&model)?, Workspace::new(cpu)?);
    let (mut rng, mut windows) = (fastrand::Rng::with_seed(42), [0; net::BATCH * WINDOW]);
    let progress = Progress::new(0, steps);
    for step in 0..steps {
        for window in windows.chunks_mut(WINDOW) {
            window.copy_from_slice(&training[rng.usize(..=training.len() - WINDOW)..][..WINDOW]);
        }
        opt.lr = LEARNING_RATE * schedule::warm_up(step, steps / 20, 0.01) * schedule::cosine(step, steps, 0.1);
        let loss = model.train(&mut ws, &mut opt, &windows)?;
        progress.step(format_args!("loss {loss:.3}"));

        let done = step + 1;
        if done % steps.div_ceil(REPORTS) == 0 || done == steps {
            let (held_out_loss, sample) = (mean_loss(cpu, &model, held_out)?, sample(cpu, &model, b"The ")?);
            progress.println(format_args!("\n--- step {done}: loss {loss:.3}, held out {held_out_loss:.3}\n{sample}"));
        }
    }
    Ok(model)
}

/// In nats a byte, over the text's whole windows.
fn mean_loss(cpu: &Cpu, model: &net::Gpt, text: &[u8]) -> Result<f32> {
    let (text, mut ws, mut total) = (&text[..text.len() / WINDOW * WINDOW], Workspace::new(cpu)?, 0.0);
    for windows in text.chunks(net::BATCH * WINDOW) {
        total += model.loss(&mut ws, windows)? * windows.len() as f32;
    }
    Ok(total / text.len() as f32)
}

fn sample(cpu: &Cpu, model: &net::Gpt, prompt: &[u8]) -> Result<String> {
    let (mut text, mut ws) = (prompt.to_vec(), Workspace::new(cpu)?);
    for _ in 0..SAMPLE_BYTES {
        let context = &text[text.len().saturating_sub(net::CONTEXT)..];
        text.push(model.next(&mut ws, context, TEMPERATURE)?.try_into()?);
    }
    // A young model draws any byte, and a terminal would obey some of them.
    Ok(String::from_utf8_lossy(&text).replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""))
}

fn docs() -> Result<Vec<u8>> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
    let entries =
        std::fs::read_dir(folder).with_context(|| format!("cannot list {folder}; name a text file instead"))?;
    let mut pages = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    Ok(pages.iter().map(|page| read(page)).collect::<Result<Vec<_>>>()?.concat())
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
