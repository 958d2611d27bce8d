//! What Winograd's routines do with one batch, in either direction.

use super::planes::Planes;
use super::sizes::{KERNEL_AREA, POINTS};
use crate::gemm::im2col::Im2col;
use crate::gemm::microkernel::{Panels, Target};
use crate::gemm::operands::Lhs;
use crate::gemm::panels::{PanelMatmul, Repeats, Strided};
use crate::gemm::prefetch::PrefetchQueue;
use crate::gemm::task::{BatchTask, Task};
use core::ops::Range;
use tensor_abi::PANEL;

/// One thread's view of one batch of a valid task.
pub struct Worker<'a> {
    pub batch: BatchTask<'a>,
    pub im2col: Im2col,
    /// The columns that are multiplied at once, and the pitch of what holds them.
    pub strip: usize,
}

/// A matmul of `m × k` by `k × n` at each point.
pub struct PointMatmuls {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    /// The left operand at the first point.
    pub lhs: Strided,
    /// The floats from one point's left operand to the next's.
    pub lhs_plane: usize,
    pub rhs: Planes,
    pub target: Planes,
    /// Whether the products are added to the target.
    pub adds: bool,
}

/// Whether these features of a convolution are whole channels, whose weights start at a whole panel of rows.
#[inline(always)]
pub fn is_whole_channels(features: &Range<usize>) -> bool {
    features.start.is_multiple_of(KERNEL_AREA * PANEL) && features.end.is_multiple_of(KERNEL_AREA)
}

impl Worker<'_> {
    /// With split-K, a convolution's worker sees only its batch's channels, and counts them from zero.
    ///
    /// # Safety
    /// The task is valid and has that batch. `routine_for` gives it a routine, and `takes_every_batch` holds.
    #[inline(always)]
    pub unsafe fn new(task: &Task, batch: usize, strip: usize) -> Worker<'_> {
        let mut batch = unsafe { task.batch(batch) };
        let Lhs::Im2col(mut im2col) = batch.lhs else { unreachable!("`routine_for` takes only convolutions") };
        if !im2col.transposed {
            debug_assert!(is_whole_channels(&batch.k), "a batch sums parts of channels");
            im2col.data = im2col.data.wrapping_add(batch.k.start / KERNEL_AREA);
            batch.lhs = Lhs::Im2col(im2col);
            (batch.rhs, batch.k) = (batch.rhs.without_rows_before(batch.k.start), 0..batch.k.len());
        }
        Worker { batch, im2col, strip }
    }

    /// The channels that a convolution's batch sums.
    #[inline(always)]
    pub fn channels(&self) -> usize {
        self.batch.k.len() / KERNEL_AREA
    }

    /// Runs the matmuls, and meanwhile fetches and clears `queue`.
    ///
    /// # Safety
    /// As for `PanelMatmul::run`, at each point.
    #[inline(always)]
    pub unsafe fn multiply(&self, matmuls: PointMatmuls, queue: &mut PrefetchQueue) {
        let PointMatmuls { m, k, n, lhs, lhs_plane, rhs, target, adds } = matmuls;
        debug_assert!(n <= rhs.pitch && k * rhs.pitch <= rhs.plane && m * target.pitch <= target.plane);
        let repeats =
            Repeats { count: POINTS, lhs_stride: lhs_plane, rhs_stride: rhs.plane, target_stride: target.plane };
        let rhs = Panels { first: rhs.first, panel_stride: PANEL, k_stride: rhs.pitch };
        let matmul =
            PanelMatmul { m, k, n, lhs, rhs, target: Target { first: target.first, pitch: target.pitch, adds } };
        unsafe { matmul.run_repeatedly(self.batch.task.call.isa, repeats, queue.lines()) };
        queue.clear();
    }

    /// Gives the epilogue a block whose rows are a strip apart.
    ///
    /// # Safety
    /// As for `BatchTask::finish`.
    #[inline(always)]
    pub unsafe fn finish(&self, rows: Range<usize>, columns: Range<usize>, values: *const f32) {
        unsafe { self.batch.finish(rows, columns, values, self.strip) }
    }
}
