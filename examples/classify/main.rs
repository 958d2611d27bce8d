//! Names what a photo shows, with a published ResNet-18.

use anyhow::Result;
use clap::Parser;
use std::path::{Path, PathBuf};
use tensor_core::prelude::*;
use tensor_examples::pretrained::{TRANSFORM, Weights};

const CLASS_NAMES: &str = include_str!("../data/imagenet-classes.txt");

#[model]
mod net {
    use tensor_models::resnet::{ResNet18, SIDE, standardize};

    pub type Classifier = ResNet18<1000>;

    pub fn probabilities(model: &Classifier, pixels: Tensor![1, 3, SIDE, SIDE, dtype = u8]) -> Tensor![1000] {
        model.forward(standardize(pixels))[0].softmax(-1)
    }
}

/// Prints the five likeliest of ImageNet's classes for each photo.
#[derive(Parser)]
#[command(name = "classify")]
struct Options {
    /// Image files, such as examples/data/cat.jpg
    #[arg(required = true)]
    photos: Vec<PathBuf>,
    #[command(flatten)]
    weights: Weights,
}

fn main() -> Result<()> {
    let (options, cpu) = (Options::parse(), Cpu::new());
    let model = net::Classifier::load(&cpu, options.weights.path()?)?;
    let mut ws = Workspace::new(&cpu)?;
    for photo in &options.photos {
        let guesses = guesses(&model, &mut ws, photo)?;
        println!("{}", photo.display());
        guesses[..5].iter().for_each(|(name, probability)| println!("{:6.1}%  {name}", 100.0 * probability));
    }
    Ok(())
}

/// Every class and its probability, the likeliest first.
fn guesses(
    model: &net::Classifier,
    ws: &mut Workspace<net::Probabilities>,
    photo: &Path,
) -> Result<Vec<(&'static str, f32)>> {
    let probabilities = net::probabilities(ws, model, &TRANSFORM.read(photo)?)?.to_vec()?;
    let mut guesses: Vec<_> = CLASS_NAMES.lines().zip(probabilities).collect();
    guesses.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    Ok(guesses)
}

#[test]
#[ignore = "needs the weights: set RESNET18_WEIGHTS, or use the feature `hub`"]
fn a_cat_is_named_as_timm_names_it() -> Result<()> {
    let (photo, cpu) = (concat!(env!("CARGO_MANIFEST_DIR"), "/data/cat.jpg"), Cpu::new());
    let model = net::Classifier::load(&cpu, Options::parse_from(["classify", photo]).weights.path()?)?;
    let guesses = guesses(&model, &mut Workspace::new(&cpu)?, photo.as_ref())?;
    assert_eq!(guesses.len(), 1000);
    // From timm with bilinear resizing. It crops after resizing, so its pixels differ a little.
    for (guess, (name, probability)) in guesses.iter().zip([("Egyptian cat", 0.949), ("tabby", 0.024)]) {
        assert!(guess.0 == name && (guess.1 - probability).abs() < 0.02, "{guess:?} is not {name} at {probability}");
    }
    Ok(())
}
