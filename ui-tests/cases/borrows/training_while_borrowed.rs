include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let mut model = net::Mlp::init(&cpu, 0)?;
    let mut opt = Adam::new(&model)?;
    let reader = &model;
    model.train(&mut Workspace::new(&cpu)?, &mut opt, &[0.0; 784], &[0])?;
    reader.forward(&mut Workspace::new(&cpu)?, &[0.0; 784])?;
    Ok(())
}
