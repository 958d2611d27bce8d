//! Trains a U-Net to segment images, and draws what it makes of some that it has not seen.

mod model;
mod scenes;
mod state;
#[cfg(test)]
mod tests;
mod validation;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use model::net;
use scenes::Scenes;
use state::State;
use std::num::NonZero;
use std::path::PathBuf;
use tensor_core::data::{ConcatDataset, DataLoader, Dataset, MaskFolder, Transform, random_split};
use tensor_core::prelude::*;
use tensor_examples::training::{progress_bar, schedule};
use validation::Validation;

const LEARNING_RATE: f32 = 5e-3;
const SCENES: usize = 1700;
const DEFAULT_STEPS: usize = 1000;

/// Images and their masks.
type Pairs = (Vec<u8>, Vec<u8>);

/// Trains a U-Net on four fifths of the images, and prints its Dice score on the rest.
#[derive(Parser)]
#[command(name = "unet")]
struct Options {
    /// Folders that each hold images/ and masks/ [default: generated scenes]
    folders: Vec<PathBuf>,
    /// Passes over the images [default: enough for 1000 steps]
    #[arg(long)]
    epochs: Option<NonZero<usize>>,
    /// The folder for the checkpoint, the model and predictions.png
    #[arg(long, value_name = "FOLDER", default_value = "target/unet")]
    out: PathBuf,
    /// Go on from the checkpoint. Give the same folders and epochs as before
    #[arg(long)]
    resume: bool,
    /// Save and stop once the run has taken so many steps
    #[arg(long, value_name = "STEPS")]
    stop_at: Option<usize>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let dice = run(&options)?;
    println!("Dice on held-out images: {dice:.3}. See {}", options.out.join("predictions.png").display());
    Ok(())
}

fn run(options: &Options) -> Result<f64> {
    let [training, held_out] = random_split(dataset(&options.folders)?, [0.8, 0.2], 42)?;
    ensure!(!held_out.is_empty(), "there are {} images, but holding a fifth out takes 5", training.len());
    std::fs::create_dir_all(&options.out).with_context(|| format!("cannot create {}", options.out.display()))?;
    let cpu = Cpu::new();
    let (mut state, checkpoint) = (State::new(&cpu)?, options.out.join("run.safetensors"));
    if options.resume {
        state.restore(&checkpoint).context("cannot resume")?;
    }
    println!("Training on {} images, from step {}", training.len(), state.step);

    let mut loader = DataLoader::builder(training).batch_size(net::BATCH).shuffle(true).num_workers(1).build()?;
    let mut validation = Validation::new(&cpu, held_out)?;
    let per_epoch = loader.len();
    let steps = per_epoch * options.epochs.map_or(DEFAULT_STEPS.div_ceil(per_epoch), NonZero::get);
    let stop = options.stop_at.unwrap_or(steps).min(steps);
    let progress = progress_bar(steps).with_position(state.step as u64);
    while state.step < stop {
        let epoch = state.step / per_epoch;
        let mut batches = loader.epoch(epoch).skip(state.step % per_epoch);
        while state.step < stop
            && let Some((images, masks)) = batches.next_batch()?
        {
            state.opt.lr = LEARNING_RATE * schedule(state.step, steps);
            let loss = state.model.train(&mut state.ws, &mut state.opt, images, masks)?;
            state.step += 1;
            progress.set_message(format!("loss {loss:.4}"));
            progress.inc(1);
        }
        state.save(&checkpoint)?;
        let dice = validation.dice(&state.model)?;
        progress.suspend(|| println!("epoch {}, step {}: Dice {dice:.3}", epoch + 1, state.step));
    }
    progress.finish_and_clear();
    state.model.save(options.out.join("model.safetensors"))?;
    validation.draw(&state.model, &options.out.join("predictions.png"))?;
    validation.dice(&state.model)
}

fn dataset(folders: &[PathBuf]) -> tensor_core::Result<ConcatDataset<Pairs>> {
    if folders.is_empty() {
        return ConcatDataset::new([Scenes(SCENES)]);
    }
    let transform = Transform::resize([net::SIDE; 2]);
    let parts = folders.iter().map(|folder| MaskFolder::open(folder.join("images"), folder.join("masks"), transform));
    ConcatDataset::new(parts.collect::<Result<Vec<_>, _>>()?)
}
