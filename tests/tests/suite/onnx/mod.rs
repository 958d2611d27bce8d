//! ONNX files, from `fixtures/onnx_*.py`.

mod damaged;
mod networks;
mod operators;

fn path(name: &str) -> String {
    format!("{}/fixtures/onnx/{name}", env!("CARGO_MANIFEST_DIR"))
}
