//! Each operator in the interpreter, against ONNX Runtime. Opset 13's file has the faults that other importers have shipped.

use super::path;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use std::collections::BTreeSet;
use tensor_compiler::graph::Role;
use tensor_compiler::interpret::{Tensors, interpret_rounded};
use tensor_tests::{assert_close, cpu_plan, graph};

pub const FILES: [&str; 5] = ["opset9", "opset11", "opset13", "opset21", "opset29"];

/// The recorded tensors whose keys start with `file` and `kind`, in order, each with the rest of its key.
pub fn recorded<'a>(all: &'a SafeTensors, file: &str, kind: &str) -> Vec<(&'a str, TensorView<'a>)> {
    let start = format!("{file} {kind} ");
    let mut found = Vec::from_iter(all.iter().filter_map(|(key, tensor)| Some((key.strip_prefix(&start)?, tensor))));
    found.sort_by_key(|(key, _)| *key);
    found
}

/// The parameters of an entry point that takes these inputs, and the call of `forward` with them.
pub fn call(inputs: &[(&str, TensorView)]) -> (String, String) {
    let parameter = |(key, tensor): &(&str, TensorView)| {
        let sizes: String = tensor.shape().iter().map(|size| format!("{size}, ")).collect();
        format!(", x{key}: Tensor![{sizes}dtype = {}]", tensor.dtype().to_string().to_lowercase())
    };
    (
        inputs.iter().map(parameter).collect(),
        format!("self.forward({})", String::from_iter(inputs.iter().map(|(key, _)| format!("x{key},")))),
    )
}

fn numbers(tensor: &TensorView) -> Vec<f64> {
    match tensor.dtype() {
        Dtype::F32 => tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect(),
        Dtype::I32 => tensor.data().as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect(),
        _ => tensor.data().iter().copied().map(f64::from).collect(),
    }
}

#[test]
fn each_operator_gives_what_onnx_runtime_gives() {
    let bytes = std::fs::read(path("operators.safetensors")).unwrap();
    let all = SafeTensors::deserialize(&bytes).unwrap();
    for file in FILES {
        let (inputs, outputs) = (recorded(&all, file, "input"), recorded(&all, file, "output"));
        let ((parameters, forward), path) = (call(&inputs), path(&format!("{file}.onnx")));
        let shapes = Vec::from_iter(outputs.iter().map(|(key, tensor)| (key, tensor.shape())));
        let results: String =
            outputs.iter().map(|(_, tensor)| format!("Tensor![{}],", tensor.data().len() / 4)).collect();
        let source = format!(
            "mod net {{
                #[onnx({path:?})]
                pub struct Net;
                impl Net {{
                    pub fn run(&self{parameters}) -> ({results}) {{
                        {forward}.zip({shapes:?}).map(|(y, (key, shape))| {{
                            assert_eq!(y.shape(), shape, \"{{key}}\");
                            y.flatten() as f32
                        }})
                    }}
                }}
            }}"
        );
        let graph = graph(&source, "Net::run");
        cpu_plan(&graph);
        let mut given: Tensors = inputs.iter().map(|(key, tensor)| (format!("x{key}"), numbers(tensor))).collect();
        given.extend(
            graph.storages.iter().filter(|own| own.name.starts_with("random")).map(|own| (own.name.clone(), vec![7.0])),
        );
        let found = interpret_rounded(&graph, &[], &given, &|exact| (exact as f32).into(), 0);
        let (guards, results): (Vec<_>, Vec<_>) =
            graph.storages.iter().filter(|own| own.role == Role::Output).partition(|own| own.name.starts_with("guard"));
        assert!(guards.iter().zip(&graph.guards).all(|(own, guard)| found[&own.name][0] < guard.limit.bound() as f64));
        assert_eq!(results.len(), outputs.len());
        for (result, (key, expected)) in results.iter().zip(&outputs) {
            assert_close(&found[&result.name], &numbers(expected), 2e-5, &format!("{file}'s output {key}"));
        }
    }
}

#[test]
fn the_manual_lists_the_supported_operators_and_each_has_a_case() {
    let manual = include_str!("../../../../docs/onnx.md");
    let rows = manual
        .split("## Operators")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .find(|part| part.starts_with('|'))
        .unwrap()
        .lines()
        .skip(2);
    let listed: BTreeSet<&str> =
        rows.flat_map(|row| row.split('|').nth(2).unwrap().split(',').map(str::trim)).collect();
    assert_eq!(listed, tensor_onnx::operators().into_iter().collect());
    let bytes = FILES.map(|file| std::fs::read(path(&format!("{file}.onnx"))).unwrap()).concat();
    let text = String::from_utf8_lossy(&bytes);
    // A node's operator is its field 4, which has its length first.
    let untested =
        Vec::from_iter(listed.iter().filter(|name| !text.contains(&format!("\x22{}{name}", name.len() as u8 as char))));
    assert!(untested.is_empty(), "{untested:?} have no case");
}
