//! The generated code that stores a matmul's sums, and what it is given.

use super::prefetch::PrefetchQueue;
use crate::call::Call;
use crate::dispatch::Dispatch;
use crate::lanes::element;
use crate::simd::Vector;
use core::ops::Range;

/// What becomes of a matmul's sums.
pub struct Epilogue {
    pub code: Dispatch<Block>,
    /// Queues the memory that `code` will touch for a batch's rows and columns.
    pub footprint: unsafe fn(&Call, isize, Range<isize>, Range<isize>, &mut PrefetchQueue),
}

/// Finished sums. `columns` starts at a multiple of `PANEL`, and each row can be read to the next multiple.
pub struct Block {
    pub call: Call,
    pub batch: isize,
    pub rows: Range<isize>,
    pub columns: Range<isize>,
    pub(super) values: *const f32,
    /// The floats from one row to the next.
    pub(super) pitch: isize,
}

impl Block {
    /// # Safety
    /// The position is inside the block, and `column` is a multiple of `V::LANES`.
    #[inline(always)]
    pub unsafe fn load<V: Vector>(&self, row: isize, column: isize) -> V {
        unsafe { V::load(element(self.values, (row - self.rows.start) * self.pitch + column - self.columns.start)) }
    }
}
