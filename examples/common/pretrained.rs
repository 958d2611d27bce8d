//! The published weights of ResNet-18.

use crate::hub::Repository;
use anyhow::Result;
use std::path::PathBuf;
use tensor_core::data::Transform;
use tensor_models::resnet;

const RESNET18: Repository =
    Repository { owner: "timm", name: "resnet18.a1_in1k", revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf" };

/// The size and crop that the weights were published with.
pub const TRANSFORM: Transform = Transform::resize([resnet::SIDE; 2]).center_crop(0.95);

/// The command-line option that says where the weights are.
#[derive(clap::Args)]
pub struct Weights {
    /// A folder with the model.safetensors of timm/resnet18.a1_in1k (by default it is downloaded, once)
    #[arg(long, value_name = "FOLDER", env = "RESNET18_WEIGHTS")]
    weights: Option<PathBuf>,
}

impl Weights {
    /// The file, which is downloaded to Hugging Face's cache if no folder was given.
    pub fn path(&self) -> Result<PathBuf> {
        RESNET18.file(self.weights.as_deref(), "model.safetensors")
    }
}
