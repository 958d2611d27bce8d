//! ONNX files, from `fixtures/onnx_*.py`.

mod damaged;
mod networks;
mod operators;

fn path(name: &str) -> String {
    format!("{}/fixtures/onnx-files/{name}", env!("CARGO_MANIFEST_DIR"))
}
