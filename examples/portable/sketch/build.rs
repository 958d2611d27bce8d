//! Turns the checkpoint into an image, which the target reads where it lies.

#[path = "src/net.rs"]
mod net;

use std::path::Path;
use tensor_core::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=weights.safetensors");
    let image = net::net::Sketch::load(&Cpu::new(), "weights.safetensors")?.to_image()?;
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("sketch.image"), image)?)
}
