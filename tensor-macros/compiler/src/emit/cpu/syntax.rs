//! The items that wrap a kernel's statements.

use super::sharing::OWN_NUMBER;
use crate::emit::indented;

/// Declares the type of a routine. With a module each, rustc can compile them side by side.
pub(super) fn declaration() -> String {
    let (module, name) = (format!("routine{OWN_NUMBER}"), format!("Routine{OWN_NUMBER}"));
    format!("mod {module} {{ pub struct {name}; }}\nuse {module}::{name};\n")
}

/// An expression that compiles a routine for each instruction set.
pub(super) fn dispatch(number: &str, is_interleaved: bool) -> String {
    format!("Dispatch::{}::<Routine{number}>()", if is_interleaved { "interleaved" } else { "of" })
}

pub(super) fn routine(argument: &str, argument_type: &str, statements: &str) -> String {
    format!(
        "impl Routine<{argument_type}> for Routine{OWN_NUMBER} {{\n    #[inline(always)]\n    \
         unsafe fn run<V: Vector>({argument}: &{argument_type}) {{\n{}    }}\n}}\n",
        indented(&indented(&unsafe_block(statements)))
    )
}

/// A function that uses no vectors, and so is compiled once.
pub(super) fn launcher(number: usize, statements: &str) -> String {
    format!("unsafe fn launch{number}(call: &Call) {{\n{}}}\n", indented(&unsafe_block(statements)))
}

pub(super) fn unsafe_block(statements: &str) -> String {
    format!("unsafe {{\n{}}}\n", indented(statements))
}
