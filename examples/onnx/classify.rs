//! Names what a photo shows, with the ONNX image classifier whose absolute path is in `ONNX_MODEL` when cargo builds.

use anyhow::{Result, ensure};
use std::path::Path;
use tensor_core::data::Transform;
use tensor_core::prelude::*;

const IMAGENET: &str = include_str!("../data/imagenet-classes.txt");

#[model]
mod net {
    use tensor_models::resnet::standardize;

    #[onnx(env!("ONNX_MODEL"))]
    pub struct Net;

    /// A file that takes any size gets the usual one.
    pub const SIDE: usize = if Net::input_shape(0)[2] == None { 224 } else { Net::input_shape(0)[2] };

    impl Net {
        /// Gives the probabilities of the three likeliest classes, those classes, and how many there are.
        pub fn guess(
            &self,
            pixels: Tensor![1, 3, SIDE, SIDE, dtype = u8],
        ) -> (Tensor![3], Tensor![3, dtype = u32], u32) {
            let scores = self.forward(standardize(pixels)).flatten();
            // Some files end in a softmax of their own.
            let are_probabilities = (scores.amin() >= 0.0) & ((scores.sum() - 1.0).abs() < 1e-3);
            let (probabilities, classes) = if_else(are_probabilities, scores, scores.softmax(0)).topk(3);
            (probabilities, classes, scores.numel())
        }
    }
}

fn main() -> Result<()> {
    let (photos, cpu) = (Vec::from_iter(std::env::args_os().skip(1)), Cpu::new());
    ensure!(!photos.is_empty(), "name some image files, such as examples/data/cat.jpg");
    let (model, mut ws) = (net::Net::load(&cpu, env!("ONNX_MODEL"))?, Workspace::new(&cpu)?);
    for photo in photos.iter().map(Path::new) {
        let guesses = guesses(&model, &mut ws, photo)?;
        println!("{}", photo.display());
        guesses.iter().for_each(|(name, probability)| println!("{:6.1}%  {name}", 100.0 * probability));
    }
    Ok(())
}

/// A model of a thousand classes is taken to have ImageNet's.
fn guesses(model: &net::Net, ws: &mut Workspace<net::NetGuess>, photo: &Path) -> Result<Vec<(String, f32)>> {
    let pixels = Transform::resize([net::SIDE; 2]).center_crop(0.875).read(photo)?;
    let (probabilities, classes, count) = model.guess(ws, &pixels)?;
    let name = |class: u32| {
        IMAGENET.lines().nth(class as usize).filter(|_| count == 1000).map_or(format!("class {class}"), String::from)
    };
    Ok(classes.to_vec()?.into_iter().map(name).zip(probabilities.to_vec()?).collect())
}

#[test]
fn the_bundled_model_finds_more_red_than_green_than_blue_in_the_cat() -> Result<()> {
    let (photo, cpu) = (concat!(env!("CARGO_MANIFEST_DIR"), "/data/cat.jpg"), Cpu::new());
    let guesses = guesses(&net::Net::load(&cpu, env!("ONNX_MODEL"))?, &mut Workspace::new(&cpu)?, photo.as_ref())?;
    assert_eq!(Vec::from_iter(guesses.iter().map(|(name, _)| name)), ["class 0", "class 1", "class 2"]);
    Ok(())
}
