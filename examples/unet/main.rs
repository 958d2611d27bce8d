//! Trains a U-Net to segment images, and draws what it makes of some that it has not seen.
//!
//! Built with `--features mpi`, it can be started as several ranks: `mpirun -n 2 target/release/examples/unet`.

mod model;
mod scenes;
mod state;
#[cfg(test)]
mod tests;
mod validation;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use model::net::{self, BATCH, SIDE};
use scenes::Scenes;
use state::State;
use std::num::NonZero;
use std::path::PathBuf;
use tensor_core::checkpoint;
use tensor_core::data::{ConcatDataset, DataLoader, Dataset, MaskFolder, Transform, random_split};
use tensor_core::distributed::ProcessGroup;
use tensor_core::prelude::*;
use tensor_core::train::{Mean, Progress};
use validation::Validation;

const LEARNING_RATE: f32 = 5e-3;
const SCENES: usize = 1700;
const DEFAULT_IMAGES: usize = 4000;

/// Images and their masks.
type Pairs = (Vec<u8>, Vec<u8>);

/// Trains a U-Net on four fifths of the images, and prints its Dice score on the rest.
#[derive(Parser)]
#[command(name = "unet")]
struct Options {
    /// Folders that each hold images/ and masks/ [default: generated scenes]
    folders: Vec<PathBuf>,
    /// Passes over the images [default: enough to see 4000]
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
    if let Some(dice) = run(&options)? {
        println!("Dice on held-out images: {dice:.3}. See {}", options.out.join("predictions.png").display());
    }
    Ok(())
}

/// Only rank 0 reads and writes the run's files, and has a score.
fn run(options: &Options) -> Result<Option<f64>> {
    let group = ProcessGroup::init()?;
    let [training, held_out] = random_split(dataset(&options.folders)?, [0.8, 0.2], 42)?;
    let (per_epoch, cpu) = (training.len(), Cpu::with_threads(group.threads()));
    ensure!(!held_out.is_empty(), "there are {per_epoch} images, but holding a fifth out takes 5");
    let loader = DataLoader::builder(training).batch_size(BATCH).shuffle(true).num_workers(1).build_sharded(&group)?;
    let (mut state, path) = (State::new(&cpu, loader)?, options.out.join("run.safetensors"));
    if group.rank() == 0 {
        std::fs::create_dir_all(&options.out).with_context(|| format!("cannot create {}", options.out.display()))?;
        if options.resume {
            checkpoint::restore(&path, &mut state.parts()).context("cannot resume")?;
        }
        println!("Training on {per_epoch} images, from step {}", state.step);
    }
    group.broadcast(&mut state.parts())?;

    let mut validation = Validation::new(&cpu, held_out)?;
    let (mut gradients, mut updating) = (Gradients::new(&state.model)?, Workspace::new(&cpu)?);
    let epochs = options.epochs.map_or(DEFAULT_IMAGES.div_ceil(per_epoch), NonZero::get);
    let (steps, stop) = ((per_epoch * epochs).div_ceil(BATCH), options.stop_at.unwrap_or(usize::MAX));
    let progress = Progress::new(state.step, epochs * state.loader.len());
    while state.loader.current_epoch() < epochs && state.step < stop {
        let (epoch, mut loss) = (state.loader.current_epoch(), Mean::default());
        while state.step < stop {
            let seen = state.loader.position();
            let Some((images, masks)) = state.loader.next_batch()? else { break };
            let count = masks.len() / (SIDE * SIDE);
            if count > 0 {
                loss.add(state.model.backward(&mut state.ws, &mut gradients, images, masks)?, count);
            }
            state.opt.lr = LEARNING_RATE * schedule::cosine_with_warm_up(seen / BATCH, steps / 20, steps);
            group.average_gradients(&mut gradients, count)?;
            state.model.update(&mut updating, &mut state.opt, &gradients)?;
            state.step += 1;
            progress.step(format_args!("loss {loss}"));
        }
        if group.rank() == 0 {
            state.save(&path)?;
            let dice = validation.dice(&state.model)?;
            progress.println(format_args!("epoch {}, step {}: Dice {dice:.3}", epoch + 1, state.step));
        }
    }
    drop(progress);
    if group.rank() != 0 {
        return Ok(None);
    }
    state.model.save(options.out.join("model.safetensors"))?;
    validation.draw(&state.model, &options.out.join("predictions.png"))?;
    validation.dice(&state.model).map(Some)
}

fn dataset(folders: &[PathBuf]) -> tensor_core::Result<ConcatDataset<Pairs>> {
    if folders.is_empty() {
        return ConcatDataset::new([Scenes(SCENES)]);
    }
    let transform = Transform::resize([SIDE; 2]);
    let parts = folders.iter().map(|folder| MaskFolder::open(folder.join("images"), folder.join("masks"), transform));
    ConcatDataset::new(parts.collect::<Result<Vec<_>, _>>()?)
}
