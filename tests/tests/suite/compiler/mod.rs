//! The compiler on its own: each stage as text, its verifiers, and the seams that the language does not reach yet.

mod autocast;
mod narrow;
mod quantized;
mod seams;
mod stages;
mod verifiers;

use tensor_compiler::graph::Graph;

/// The traced graph of the entry point `f` among `items`.
fn traced(items: &str) -> Graph {
    let graphs = tensor_frontend::graphs(&format!("mod m {{ {items} }}")).unwrap_or_else(|error| panic!("{error}"));
    graphs.into_iter().find(|(path, _)| path.ends_with('f')).expect("there is an `f`").1
}
