include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let model = net::Mlp::init(&cpu, 0)?;
    let x: Tensor![65, 784] = Tensor::zeros(&cpu)?;
    model.forward(&mut Workspace::new(&cpu)?, &x)?;
    Ok(())
}
