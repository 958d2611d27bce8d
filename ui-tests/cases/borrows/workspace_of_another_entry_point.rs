include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let mut model = net::Mlp::init(&cpu, 0)?;
    let mut opt = Adam::new(&model)?;
    let mut ws = Workspace::new(&cpu)?;
    model.forward(&mut ws, &[0.0; 784])?;
    model.train(&mut ws, &mut opt, &[0.0; 784], &[0])?;
    Ok(())
}
