//! Teaches a published ResNet-18 new classes, by training a new head on its frozen features.

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use clap::Parser;
use std::num::NonZero;
use std::path::PathBuf;
use tensor_core::data::{DataLoader, Dataset, ImageFolder, Subset, random_split};
use tensor_core::prelude::*;
use tensor_core::train::epoch;
use tensor_examples::pretrained::{TRANSFORM, Weights};

const LEARNING_RATE: f32 = 2e-2;

#[model]
mod net {
    use tensor_models::resnet::{ResNet18, SIDE, standardize};

    pub const BATCH: usize = 8;
    /// A shape is fixed when the crate builds, so the head has room for this many and uses the first few.
    pub const MAX_CLASSES: usize = 256;
    /// ResNet-18 gives this many features for an image.
    const FEATURES: usize = 512;

    pub struct Tuned {
        #[frozen]
        backbone: ResNet18<0>,
        head: Linear<FEATURES, MAX_CLASSES>,
        classes: Buffer![dtype = u32],
    }

    impl Tuned {
        fn scores(&self, pixels: Tensor) -> Tensor {
            let features = self.backbone(standardize(pixels));
            self.head(features).masked_fill(arange(MAX_CLASSES) >= self.classes, f32::NEG_INFINITY)
        }

        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            pixels: Tensor![B <= BATCH, 3, SIDE, SIDE, dtype = u8],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.scores(pixels), labels);
            opt.step(self, loss.backward());
            loss
        }

        pub fn accuracy(
            &self,
            pixels: Tensor![B <= BATCH, 3, SIDE, SIDE, dtype = u8],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            self.scores(pixels).argmax(-1).eq(labels).mean()
        }
    }
}

/// Trains on four fifths of a folder's images, and prints the accuracy on the rest.
#[derive(Parser)]
#[command(name = "finetune")]
struct Options {
    /// A folder with a sub-folder of images for each class
    folder: PathBuf,
    /// Passes over the images
    #[arg(long, default_value = "3")]
    epochs: NonZero<usize>,
    /// The folder for model.safetensors and classes.txt
    #[arg(long, value_name = "FOLDER", default_value = "target/finetune")]
    out: PathBuf,
    #[command(flatten)]
    weights: Weights,
}

fn main() -> Result<()> {
    let accuracy = run(&Options::parse())?;
    println!("Accuracy on held-out images: {:.1}%", 100.0 * accuracy);
    Ok(())
}

fn run(options: &Options) -> Result<f64> {
    let (images, folder) = (ImageFolder::open(&options.folder, TRANSFORM)?, options.folder.display());
    let (classes, most) = (images.classes().to_vec(), net::MAX_CLASSES);
    ensure!((2..=most).contains(&classes.len()), "{folder} has {} classes, but needs 2 to {most}", classes.len());
    let [training, held_out] = random_split(images, [0.8, 0.2], 42)?;
    ensure!(!held_out.is_empty(), "{folder} has {} images, but needs at least 5", training.len());
    std::fs::create_dir_all(&options.out)?;

    let cpu = Cpu::new();
    let mut model = net::Tuned::init(&cpu, 42)?;
    let weights = options.weights.path()?;
    let skipped = model.load_matching(&weights, "backbone")?;
    ensure!(skipped == ["fc.bias", "fc.weight"], "{} is not a ResNet-18: {skipped:?} do not fit", weights.display());
    let missing: Vec<_> = model.unfilled_keys().into_iter().filter(|key| key.starts_with("backbone.")).collect();
    ensure!(missing.is_empty(), "{} is not a whole ResNet-18: it lacks {missing:?}", weights.display());
    model.set("classes", &[classes.len() as f32])?;

    println!("Training on {} images of {}", training.len(), classes.join(", "));
    train(&cpu, &mut model, training, options.epochs.get())?;
    model.save(options.out.join("model.safetensors"))?;
    std::fs::write(options.out.join("classes.txt"), classes.join("\n") + "\n")?;
    println!("Saved the model in {}", options.out.display());
    accuracy(&cpu, &model, held_out)
}

fn train(cpu: &Cpu, model: &mut net::Tuned, images: Subset<ImageFolder>, epochs: usize) -> Result<()> {
    let (mut opt, mut ws) = (Adam::new(model)?, Workspace::new(cpu)?);
    let mut loader = DataLoader::builder(images).batch_size(net::BATCH).shuffle(true).num_workers(1).build()?;
    let steps = epochs * loader.len();
    for _ in 0..epochs {
        epoch("loss", &mut loader, |(pixels, labels), step| {
            opt.lr = LEARNING_RATE * schedule::cosine_with_warm_up(step, steps / 20, steps);
            model.train(&mut ws, &mut opt, pixels, labels)
        })?;
    }
    Ok(())
}

fn accuracy(cpu: &Cpu, model: &net::Tuned, images: Subset<ImageFolder>) -> Result<f64> {
    let mut ws = Workspace::new(cpu)?;
    let mut loader = DataLoader::builder(images).batch_size(net::BATCH).num_workers(1).build()?;
    Ok(epoch("accuracy", &mut loader, |(pixels, labels), _| model.accuracy(&mut ws, pixels, labels))?)
}
