include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let model = net::Mlp::init(&cpu, 0)?;
    let mut ws = Workspace::new(&cpu)?;
    let first = model.forward(&mut ws, &[0.0; 784])?;
    model.forward(&mut ws, &[1.0; 784])?;
    println!("{:?}", first.as_slice());
    Ok(())
}
