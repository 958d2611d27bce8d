use tensor_core::prelude::*;
use tensor_core::shape::Axis;

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let image: Tensor![3, 32, 32] = Tensor::zeros(&cpu)?;
    image.view().flatten(Axis::<0>, Axis::<2>)?;
    Ok(())
}
