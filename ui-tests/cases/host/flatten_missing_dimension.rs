use tensor_core::prelude::*;
use tensor_core::shape::Axis;

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let a: Tensor![2, 3] = Tensor::zeros(&cpu)?;
    a.view().flatten(Axis::<1>, Axis::<2>)?;
    Ok(())
}
