use tensor_core::prelude::*;
use tensor_core::{concat, shape::Axis};

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let a: Tensor![2, 3] = Tensor::zeros(&cpu)?;
    let b: Tensor![2, 4] = Tensor::zeros(&cpu)?;
    concat(&cpu, (&a, &b), Axis::<0>)?;
    Ok(())
}
