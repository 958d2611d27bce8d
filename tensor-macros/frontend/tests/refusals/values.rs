//! Runs a module's entry point in the interpreter, so that a case needs no rustc.

use tensor_compiler::graph::{Graph, Stage};
use tensor_compiler::interpret::{Tensors, interpret_rounded};
use tensor_compiler::target::CPU;

/// The graph of the entry point `run`, or the module's errors, one a line.
pub fn graph(items: &str) -> Result<Graph, String> {
    let lines = |error: syn::Error| error.into_iter().map(|own| own.to_string()).collect::<Vec<_>>().join("\n");
    let graphs = tensor_frontend::graphs(&format!("mod m {{ {items} }}")).map_err(lines)?;
    let (_, graph) = graphs.into_iter().find(|(path, _)| path.ends_with("run")).expect("the module has a `run`");
    tensor_compiler::verify::graph(&graph, Stage::Traced, &CPU).map(|()| graph)
}

/// What a call writes, computed in `f32`, or the rule that refuses its sizes. Whatever is not `given` holds ones.
pub fn call(graph: &Graph, dims: &[usize], given: &[(&str, &[f64])]) -> Result<Tensors, String> {
    let number = |size: &tensor_compiler::size::Size| size.evaluate(&|dim| dims[dim.index] as i64);
    if let Some(broken) = graph.requirements.iter().find(|own| number(&own.slack) < 0) {
        return Err(broken.rule.clone());
    }
    let inputs = graph.storages.iter().enumerate().map(|(position, storage)| {
        let length = storage.shape.iter().map(number).product::<i64>() as usize;
        let filler = if storage.name.starts_with("random.") { 12345.0 * position as f64 } else { 1.0 };
        let values = given.iter().find(|(name, _)| *name == storage.name);
        (storage.name.clone(), values.map_or(vec![filler; length], |(_, values)| values[..length].to_vec()))
    });
    Ok(interpret_rounded(graph, dims, &inputs.collect(), &|exact| (exact as f32).into(), 0))
}

/// Whole numbers must be equal, and others within a few roundings.
pub fn are_close(got: &[f64], expected: &[f64]) -> bool {
    let is_close = |(&got, &expected): (&f64, &f64)| {
        let is_exact = !expected.is_finite() || expected.fract() == 0.0 && expected.abs() <= u32::MAX.into();
        got == expected || got.is_nan() && expected.is_nan() || !is_exact && (got / expected - 1.0).abs() < 2e-6
    };
    got.len() == expected.len() && got.iter().zip(expected).all(is_close)
}
