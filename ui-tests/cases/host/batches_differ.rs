include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let mut model = net::Mlp::init(&cpu, 0)?;
    let mut opt = Adam::new(&model)?;
    let x: Tensor![32, 784] = Tensor::zeros(&cpu)?;
    let y: Tensor![16, dtype = u32] = Tensor::zeros(&cpu)?;
    model.train(&mut Workspace::new(&cpu)?, &mut opt, &x, &y)?;
    Ok(())
}
