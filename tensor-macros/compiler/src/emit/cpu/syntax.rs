//! The items that wrap a kernel's statements.

use crate::emit::indented;

/// An expression that compiles the routine `name` for each instruction set.
pub(super) fn dispatch(name: &str, is_interleaved: bool) -> String {
    format!("Dispatch::{}::<{name}>()", if is_interleaved { "interleaved" } else { "of" })
}

pub(super) fn routine(name: &str, argument: &str, argument_type: &str, statements: &str) -> String {
    let body = indented(&indented(&format!("unsafe {{\n{}}}\n", indented(statements))));
    format!(
        "impl Routine<{argument_type}> for {name} {{\n    #[inline(always)]\n    \
         unsafe fn run<V: Vector>({argument}: &{argument_type}) {{\n{body}    }}\n}}\n"
    )
}
