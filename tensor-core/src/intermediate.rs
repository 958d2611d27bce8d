use alloc::vec::Vec;

/// A copy of a tensor that the model's code bound to a variable. See
/// [`Workspace::intermediate`](crate::Workspace::intermediate).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Intermediate {
    /// The sizes that it had in the last call.
    pub shape: Vec<usize>,
    /// Its elements in row-major order. Other types are converted as by `as f32`.
    pub values: Vec<f32>,
    /// The line of source that computed it.
    pub line: u32,
}
