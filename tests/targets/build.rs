//! Records the host's results, which the target must give too.

extern crate alloc;

#[path = "src/cases.rs"]
mod cases;

use std::path::Path;
use tensor_core::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=memory.x");
    if std::env::var("CARGO_CFG_TARGET_OS")? == "none" {
        println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
        println!("cargo::rustc-link-arg=-Tlink.x");
    }
    let (out, cpu, mut floats) = (std::env::var("OUT_DIR")?, Cpu::new(), Vec::new());
    cases::run(&cpu, &mut |_, _, values| floats.extend(values.iter().flat_map(|value| value.to_le_bytes())))?;
    let model = cases::net::Layers::init(&cpu, cases::SEED)?;
    for (name, bytes) in [("results", floats), ("image", model.to_image()?), ("safetensors", model.to_bytes()?)] {
        std::fs::write(Path::new(&out).join(name), bytes)?;
    }
    Ok(())
}
