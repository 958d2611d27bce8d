//! What a routine for matmuls is given, and how it hands sums to the epilogue.

use super::blocks::BlockSizes;
use super::epilogue::{Block, Epilogue};
use super::matmul::{Batch, Batches, Matmul};
use super::operands::{Lhs, Rhs};
use super::partition::Part;
use super::prefetch::PrefetchQueue;
use crate::call::Call;
use core::ops::Range;
use tensor_abi::PANEL;

/// A task is valid if its first four fields meet the contract of `Matmul::run`, and `part` lies inside the results.
pub struct Task {
    pub matmul: Matmul,
    pub call: Call,
    pub batches: Batches,
    pub epilogue: &'static Epilogue,
    pub blocks: &'static BlockSizes,
    /// The results to compute in place of this thread's share.
    pub part: Option<Part>,
}

/// One batch of a task, with its operands moved to their places.
pub struct BatchTask<'a> {
    pub task: &'a Task,
    pub index: usize,
    pub lhs: Lhs,
    pub rhs: Rhs,
    /// The part of k that the batch sums.
    pub k: Range<usize>,
}

impl Task {
    /// # Safety
    /// The task is valid, and has that batch.
    #[inline(always)]
    pub unsafe fn batch(&self, index: usize) -> BatchTask<'_> {
        debug_assert!(index < self.matmul.batches);
        let Batch { lhs_offset, rhs_offset, k } = unsafe { (self.batches)(&self.call, index as isize) };
        debug_assert!(k.start >= 0 && (1..=self.matmul.k).contains(&k.len()), "a batch sums over {k:?}");
        let (lhs, rhs) = (self.matmul.lhs.moved(lhs_offset), self.matmul.rhs.moved(rhs_offset));
        BatchTask { task: self, index, lhs, rhs, k: k.start as usize..k.end as usize }
    }
}

impl BatchTask<'_> {
    /// Gives the epilogue a block of sums, whose rows are `pitch` floats apart.
    ///
    /// # Safety
    /// The block lies inside the results, is this thread's to write, and starts at a whole panel. Each of its rows is
    /// readable from `values` in whole panels.
    #[inline(always)]
    pub unsafe fn finish(&self, rows: Range<usize>, columns: Range<usize>, values: *const f32, pitch: usize) {
        debug_assert!(self.has_block(&rows, &columns) && columns.len().next_multiple_of(PANEL) <= pitch);
        let (call, batch) = (self.task.call, self.index as isize);
        let block = Block { call, batch, rows: signed(rows), columns: signed(columns), values, pitch: pitch as isize };
        unsafe { self.task.epilogue.code.run(call.isa, &block) }
    }

    /// Queues what `finish` will touch.
    ///
    /// # Safety
    /// The block lies inside the results, and starts at a whole panel.
    #[inline(always)]
    pub unsafe fn prefetch_results(&self, rows: Range<usize>, columns: Range<usize>, queue: &mut PrefetchQueue) {
        debug_assert!(self.has_block(&rows, &columns));
        let Task { call, epilogue, .. } = self.task;
        unsafe { (epilogue.footprint)(call, self.index as isize, signed(rows), signed(columns), queue) }
    }

    fn has_block(&self, rows: &Range<usize>, columns: &Range<usize>) -> bool {
        rows.end <= self.task.matmul.m && columns.end <= self.task.matmul.n && columns.start.is_multiple_of(PANEL)
    }
}

#[inline(always)]
fn signed(range: Range<usize>) -> Range<isize> {
    range.start as isize..range.end as isize
}
