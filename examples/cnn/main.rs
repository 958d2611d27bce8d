//! Trains a small convolutional network on a folder of IDX files, by default Fashion-MNIST's: with augmentation,
//! validation, a log for TensorBoard and early stopping. Started again, it resumes from `target/cnn`.

use std::path::{Path, PathBuf};
use tensor_core::data::{DataLoader, random_split};
use tensor_core::prelude::*;
use tensor_core::train::{EarlyStopping, Parts, Run, epoch};
use tensor_examples::mnist;

const EPOCHS: usize = 6;

#[model]
mod net {
    pub const BATCH: usize = 64;

    pub struct Cnn {
        conv1: Conv2d![1, 32, 3, padding = 1],
        conv2: Conv2d![32, 64, 3, padding = 1],
        fc1: Linear![64 * 7 * 7, 128],
        fc2: Linear<128, 10>,
    }

    impl Cnn {
        fn scores(&self, images: Tensor) -> Tensor {
            let images = images.unsqueeze(1).random_crop(28, padding = 1).random_horizontal_flip();
            let x = (images as f32 / 255.0 - 0.29) / 0.35;
            let x = self.conv1(x).relu().max_pool2d(2);
            let x = self.conv2(x).relu().max_pool2d(2);
            self.fc2(self.fc1(x.flatten(1)).relu())
        }

        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            images: Tensor![B <= BATCH, 28, 28, dtype = u8],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.scores(images), labels);
            opt.step(self, loss.backward());
            loss
        }

        pub fn accuracy(
            &self,
            images: Tensor![B <= BATCH, 28, 28, dtype = u8],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            self.scores(images).argmax(-1).eq(labels).mean()
        }
    }
}

fn main() -> anyhow::Result<()> {
    let folder: PathBuf = std::env::args_os().nth(1).unwrap_or(mnist::DEBIAN_FASHION_MNIST.into()).into();
    let out = Path::new("target/cnn").join(std::path::absolute(&folder)?.file_name().unwrap_or_default());
    println!("Test accuracy: {:.2}%", 100.0 * trained_accuracy(&folder, &out)?);
    Ok(())
}

fn trained_accuracy(folder: &Path, out: &Path) -> anyhow::Result<f64> {
    let ([images, test], cpu) = (mnist::read_folder(folder)?, Cpu::new());
    let [training, held_out] = random_split(images, [0.9, 0.1], 42)?;
    let mut loader = DataLoader::builder(training).batch_size(net::BATCH).shuffle(true).build()?;
    let mut validation = DataLoader::builder(held_out).batch_size(net::BATCH).build()?;
    let (mut model, steps) = (net::Cnn::init(&cpu, 42)?, EPOCHS * loader.len());
    let (mut opt, mut ws, mut scoring) = (Adam::new(&model)?, Workspace::new(&cpu)?, Workspace::new(&cpu)?);
    let parts: Parts = &mut [("model", &mut model), ("opt", &mut opt), ("ws", &mut ws), ("data", &mut loader)];
    let mut run = Run::open(out, EarlyStopping::maximizing(2), parts)?;
    while run.goes_on(EPOCHS) {
        let loss = epoch("loss", &mut loader, |(pixels, labels), step| {
            opt.lr = 4e-3 * schedule::cosine_with_warm_up(step, steps / 20, steps);
            model.train(&mut ws, &mut opt, pixels, labels)
        })?;
        let accuracy = epoch("accuracy", &mut validation, |(x, y), _| model.accuracy(&mut scoring, x, y))?;
        run.report(&[("loss", loss), ("accuracy", accuracy)])?;
        run.keep_best(accuracy, &model)?;
        run.end_epoch(&[("model", &model), ("opt", &opt), ("ws", &ws), ("data", &loader)])?;
    }
    let best = net::Cnn::load(&cpu, run.best_path())?;
    let mut test = DataLoader::builder(test).batch_size(net::BATCH).build()?;
    Ok(epoch("accuracy", &mut test, |(x, y), _| best.accuracy(&mut scoring, x, y))?)
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn fashion_mnist_is_recognised() -> anyhow::Result<()> {
    let accuracy = trained_accuracy(mnist::DEBIAN_FASHION_MNIST.as_ref(), tempfile::tempdir()?.path())?;
    assert!(accuracy >= 0.9, "{accuracy}");
    Ok(())
}
