//! Prints an ONNX file as a `#[model]` module, to keep and edit.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use tensor_onnx::Model;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let printed = match &arguments[..] {
        [path] if !path.as_encoded_bytes().starts_with(b"-") => print(path.as_ref()),
        _ => Err("usage: onnx-source MODEL.onnx > src/net.rs".into()),
    };
    printed.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn print(path: &Path) -> Result<(), String> {
    let source = Model::open(path).and_then(|model| model.source("Net"));
    let source = source.map_err(|why| format!("cannot import {}: {why}", path.display()))?;
    let items: String = source.lines().map(|line| format!("    {line}").trim_end().to_string() + "\n").collect();
    write!(std::io::stdout(), "use tensor_core::model;\n\n#[model]\npub mod net {{\n{items}}}\n")
        .map_err(|error| error.to_string())
}
