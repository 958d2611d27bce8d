//! Trains a classifier of small grey images, and prints its accuracy on images it has not seen.
//!
//! With no argument it uses the handwritten digits in `../data`. Given a folder with the four IDX
//! files of MNIST or Fashion-MNIST, plain or gzipped, it uses those.

mod data;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail};
use tensor_core::data::{DataLoader, Dataset};
use tensor_core::prelude::*;
use tensor_core::train::epoch;
use tensor_examples::mnist::{self, Images};

const EPOCHS: usize = 20;
const LEARNING_RATE: f32 = 2e-3;

#[model]
mod net {
    pub const SIDE: usize = 28;
    pub const CLASSES: usize = 10;
    pub const BATCH: usize = 64;

    pub struct Classifier {
        fc1: Linear![SIDE * SIDE, 256],
        fc2: Linear<256, 128>,
        fc3: Linear<128, CLASSES>,
    }

    impl Classifier {
        fn scores(&self, images: Tensor) -> Tensor {
            let x = images.flatten(1) as f32 / 255.0 - 0.5;
            let x = self.fc1(x).relu().dropout(0.1);
            self.fc3(self.fc2(x).relu())
        }

        pub fn train(
            &mut self,
            opt: &mut AdamW<Self>,
            images: Tensor![B <= BATCH, SIDE, SIDE, dtype = u8],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.scores(images), labels);
            opt.step(self, loss.backward());
            loss
        }

        pub fn accuracy(
            &self,
            images: Tensor![B <= BATCH, SIDE, SIDE, dtype = u8],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            self.scores(images).argmax(-1).eq(labels).mean()
        }
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [training, test] = match &arguments[..] {
        [] => data::bundled_digits()?,
        [folder] if !folder.to_string_lossy().starts_with('-') => mnist::read_folder(folder.as_ref())?,
        _ => bail!("usage: digits [FOLDER OF IDX FILES]"),
    };
    let (cpu, count) = (Cpu::new(), test.len());
    println!("Training on {} images, with {} on {} threads", training.len(), cpu.instruction_set(), cpu.threads());
    let model = train(&cpu, training)?;
    println!("Test accuracy: {:.2}% of {count} images", 100.0 * accuracy(&cpu, &model, test)?);
    Ok(())
}

fn train(cpu: &Cpu, images: Images) -> Result<net::Classifier> {
    let mut model = net::Classifier::init(cpu, 42)?;
    let mut opt = AdamW::new(&model)?;
    let mut ws = Workspace::new(cpu)?;
    let mut loader = DataLoader::builder(images).batch_size(net::BATCH).shuffle(true).build()?;

    let steps = EPOCHS * loader.len();
    for _ in 0..EPOCHS {
        epoch("loss", &mut loader, |(pixels, labels), step| {
            opt.lr = LEARNING_RATE * schedule::cosine_with_warm_up(step, steps / 20, steps);
            model.train(&mut ws, &mut opt, pixels, labels)
        })?;
    }
    Ok(model)
}

fn accuracy(cpu: &Cpu, model: &net::Classifier, images: Images) -> Result<f64> {
    let (mut ws, mut loader) = (Workspace::new(cpu)?, DataLoader::builder(images).batch_size(net::BATCH).build()?);
    Ok(epoch("accuracy", &mut loader, |(pixels, labels), _| model.accuracy(&mut ws, pixels, labels))?)
}
