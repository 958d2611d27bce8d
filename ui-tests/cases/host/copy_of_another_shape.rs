use tensor_core::prelude::*;

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let a: Tensor![2, 3] = Tensor::zeros(&cpu)?;
    let mut b: Tensor![2, 4] = Tensor::zeros(&cpu)?;
    b.copy_from_view(&a)?;
    Ok(())
}
