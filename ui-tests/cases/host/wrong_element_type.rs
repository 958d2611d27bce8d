include!("../../support/models.rs");

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let model = net::Mlp::init(&cpu, 0)?;
    let pixels = vec![0u8; 784];
    model.forward(&mut Workspace::new(&cpu)?, &pixels)?;
    Ok(())
}
