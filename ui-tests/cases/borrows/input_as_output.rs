include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let mut x: Tensor![4, 4] = Tensor::zeros(&cpu)?;
    net::symmetric_into(&mut Workspace::new(&cpu)?, &x, &mut x)?;
    Ok(())
}
