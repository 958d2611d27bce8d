//! The start of the tests in WebAssembly, and those that need the standard library.

use crate::cases::net::Layers;
use tensor_core::Result;
use tensor_core::checkpoint::Checkpoint;
use tensor_core::prelude::*;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// `run.mjs` prints so many bytes of UTF-8.
    fn print(text: *const u8, length: usize);
}

fn say(text: &str) {
    // SAFETY: the host only reads those bytes.
    unsafe { print(text.as_ptr(), text.len()) }
}

pub fn main() {
    std::panic::set_hook(Box::new(|info| say(&info.to_string())));
    let cpu = Cpu::with_threads(4);
    checkpoints_are_bytes(&cpu).unwrap();
    assert_eq!((cpu.threads(), cpu.join(|| 1, || 2)), (1, (1, 2)));
    say(&format!("{} values agree with {}", crate::check().unwrap(), cpu.instruction_set()));
}

fn checkpoints_are_bytes(cpu: &Cpu) -> Result<()> {
    let bytes = include_bytes!(concat!(env!("OUT_DIR"), "/safetensors"));
    let model = Layers::load(cpu, &Checkpoint::from_bytes(bytes)?)?;
    crate::same_results(cpu, &model)?;
    assert!(model.to_bytes()? == bytes);
    assert!(model.save("model.safetensors").is_err() && Layers::load(cpu, "model.safetensors").is_err());

    // With 32 bits these offsets would wrap around to 0 and 8, which fit.
    let header = r#"{"w":{"dtype":"F32","shape":[2],"data_offsets":[4294967296,4294967304]}}"#;
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 8]].concat();
    assert!(Checkpoint::from_bytes(&file).is_err());
    Ok(())
}
