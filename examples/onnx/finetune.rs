//! Gives an ONNX image classifier a new head, and trains all of it on a folder that has a sub-folder for each class.
//!
//! When cargo builds, `ONNX_MODEL` has the file's absolute path, and `ONNX_FEATURES` names the value that the old head reads.

use anyhow::{Context, Result, ensure};
use std::path::Path;
use tensor_core::data::{DataLoader, Dataset, ImageFolder, Transform, random_split};
use tensor_core::prelude::*;
use tensor_core::train::epoch;

const EPOCHS: usize = 3;

#[model]
mod net {
    use tensor_models::resnet::standardize;

    #[onnx(env!("ONNX_MODEL"), outputs = [env!("ONNX_FEATURES")])]
    struct Backbone;

    const DECLARED: [Option<usize>; 4] = Backbone::input_shape(0);
    pub const SIDE: usize = if DECLARED[2] == None { 224 } else { DECLARED[2] };
    /// A file that was exported for one image at a time cannot take more.
    pub const BATCH: usize = if DECLARED[0] == None { 8 } else { 1 };
    /// The head has room for this many, and uses the first few.
    pub const MAX_CLASSES: usize = 64;
    const MAX_FEATURES: usize = 4096;

    pub struct Tuned {
        backbone: Backbone,
        #[init(weight = zeros, bias = zeros)]
        head: Linear<MAX_FEATURES, MAX_CLASSES>,
        classes: Buffer![dtype = u32],
    }

    impl Tuned {
        fn scores(&self, pixels: Tensor) -> Tensor {
            let features = self.backbone(standardize(pixels)).flatten(1);
            let scores = linear(features, self.head.weight.narrow(1, 0, features.size(1)), self.head.bias);
            scores.masked_fill(arange(MAX_CLASSES) >= self.classes, f32::NEG_INFINITY)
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

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("name a folder that has a sub-folder of images for each class")?;
    let out = Path::new("target/onnx-finetune");
    let accuracy = tuned_accuracy(folder.as_ref(), out)?;
    println!("Accuracy on a held-out fifth of the images: {:.1}%. The model is in {}", 100.0 * accuracy, out.display());
    Ok(())
}

fn tuned_accuracy(folder: &Path, out: &Path) -> Result<f64> {
    let images = ImageFolder::open(folder, Transform::resize([net::SIDE; 2]).center_crop(0.875))?;
    let classes = images.classes().to_vec();
    let is_enough = (2..=net::MAX_CLASSES).contains(&classes.len()) && images.len() >= 5;
    ensure!(is_enough, "{} needs 2 to {} classes, and at least 5 images", folder.display(), net::MAX_CLASSES);
    let loaders = random_split(images, [0.8, 0.2], 42)?
        .map(|part| DataLoader::builder(part).batch_size(net::BATCH).shuffle(true).build());
    let ([training, held_out], cpu) = (loaders, Cpu::new());
    let (mut training, mut model) = (training?, net::Tuned::init(&cpu, 42)?);
    std::fs::create_dir_all(out)?;
    model.load_matching(env!("ONNX_MODEL"), "backbone")?;
    model.set("classes", &[classes.len() as f32])?;

    let (mut opt, mut ws, mut scoring) = (Adam::new(&model)?, Workspace::new(&cpu)?, Workspace::new(&cpu)?);
    opt.lr = 3e-3;
    // An exported network has lost its batch norms, so it bears only small steps.
    opt.group("backbone.*")?.lr = Some(1e-5);
    for _ in 0..EPOCHS {
        let loss = epoch("loss", &mut training, |(pixels, labels), _| model.train(&mut ws, &mut opt, pixels, labels))?;
        println!("loss {loss:.4}");
    }
    model.save(out.join("model.safetensors"))?;
    std::fs::write(out.join("classes.txt"), classes.join("\n") + "\n")?;
    Ok(epoch("accuracy", &mut held_out?, |(pixels, labels), _| model.accuracy(&mut scoring, pixels, labels))?)
}

#[test]
fn the_bundled_model_learns_to_tell_yellow_from_purple() -> Result<()> {
    let (folder, out) = (tempfile::tempdir()?, tempfile::tempdir()?);
    for (class, [green, blue]) in [("yellow", [230, 20]), ("purple", [20, 230])] {
        std::fs::create_dir(folder.path().join(class))?;
        for red in 170..190 {
            let path = folder.path().join(format!("{class}/{red}.png"));
            image::RgbImage::from_pixel(8, 8, image::Rgb([red, green, blue])).save(path)?;
        }
    }
    assert_eq!(tuned_accuracy(folder.path(), out.path())?, 1.0);
    Ok(())
}
