//! Runs the cases on this target, and compares their results with the host's. A failure is a panic.
#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod cases;
#[cfg(target_os = "none")]
mod firmware;
#[cfg(not(target_os = "none"))]
mod webassembly;

use cases::net::Layers;
use tensor_core::Result;
use tensor_core::prelude::*;

#[cfg(feature = "too-large")]
#[model]
mod large {
    pub fn square(x: Tensor![32768]) -> f32 {
        let all = x.unsqueeze(1) * x;
        all.matmul(all).sum()
    }
}

/// Gives how many values were compared.
fn check() -> Result<usize> {
    let recorded = include_bytes!(concat!(env!("OUT_DIR"), "/results")).as_chunks().0;
    let (cpu, mut expected) = (Cpu::new(), recorded.iter().map(|&bytes| f32::from_le_bytes(bytes)));
    cases::run(&cpu, &mut |name, error, values| {
        for (position, (found, wanted)) in values.iter().zip(&mut expected).enumerate() {
            assert!(
                (found - wanted).abs() <= error * wanted.abs().max(1.0),
                "{name}: {found} at {position}, not {wanted}"
            );
        }
    })?;
    assert_eq!(expected.len(), 0);
    same_results(&cpu, &*Layers::from_image(&cpu, tensor_core::include_image!(concat!(env!("OUT_DIR"), "/image")))?)?;
    Ok(recorded.len())
}

/// `model` has come from the host, where it was made with the same seed.
fn same_results(cpu: &Cpu, model: &Layers) -> Result<()> {
    let (x, mut ws) = (cases::input(19 * 12 * 13), Workspace::new(cpu)?);
    assert_eq!(model.run(&mut ws, &x)?.to_vec()?, Layers::init(cpu, cases::SEED)?.run(&mut ws, &x)?.as_slice());
    Ok(())
}

#[cfg(not(target_os = "none"))]
fn main() {
    webassembly::main();
}
