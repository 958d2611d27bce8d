//! What loading needs of a source. A safetensors file, a whole `Checkpoint` and another rank each provide it.

use crate::element::NumberFormat;
use crate::error::Result;
use crate::slot::{Grid, Order, Piece, Rounded};

/// A set of named tensors.
pub(crate) trait Tensors {
    /// What messages call it.
    fn origin(&self) -> &str;

    /// The keys of its tensors, sorted.
    fn keys(&self) -> Vec<&str>;

    fn info(&self, key: &str) -> Option<TensorInfo<'_>>;

    /// Fills `numbers` with a piece of a tensor that it has, in that tensor's format and this machine's byte order.
    fn read(&self, key: &str, piece: &Piece, numbers: &mut [u8]) -> Result<()>;

    /// Gives a piece of a tensor that has a `grid`, with the codes and scales that it is stored in.
    fn read_rounded(&self, key: &str, _: &Piece, _: &mut Rounded) -> Result<()> {
        unreachable!("`{key}` has no codes")
    }

    /// A source that cannot seek says `Portable`. `fill` then reads each piece once, in a sequence that both can know.
    fn order(&self) -> Order {
        Order::Stored
    }

    fn has(&self, key: &str) -> bool {
        self.info(key).is_some()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TensorInfo<'a> {
    pub format: NumberFormat,
    pub shape: &'a [usize],
    /// A quantised weight has this, and reads as `f32`.
    pub grid: Option<Grid>,
    /// What messages call the place that holds it, such as one shard of several.
    pub origin: &'a str,
}
