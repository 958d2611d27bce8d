//! Prints an ONNX file as a `#[model]` module, to keep and edit.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use tensor_onnx::Model;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let printed = match &arguments[..] {
        [path, outputs @ ..] if !path.as_encoded_bytes().starts_with(b"-") => print(path.as_ref(), outputs),
        _ => Err("usage: onnx-source MODEL.onnx [OUTPUT]... > src/net.rs".into()),
    };
    printed.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn print(path: &Path, outputs: &[OsString]) -> Result<(), String> {
    let outputs = Vec::from_iter(outputs.iter().map(|output| output.to_string_lossy().into_owned()));
    let source = Model::open(path).and_then(|model| model.ending_at(&outputs)?.source("Net"));
    let source = source.map_err(|why| format!("cannot import {}: {why}", path.display()))?;
    let items: String = source.lines().map(|line| format!("    {line}").trim_end().to_string() + "\n").collect();
    write!(std::io::stdout(), "use tensor_core::model;\n\n#[model]\npub mod net {{\n{items}}}\n")
        .map_err(|error| error.to_string())
}
