//! Winograd's F(4×4, 3×3): a 3 by 3 convolution with a stride of 1, in a quarter of the multiplications.
//!
//! Both operands are transformed a block at a time, within the caches, to their values at 36 points. Each point is
//! then an ordinary matmul. Transforming the weights in each call costs less than reading four times as many.
//!
//! The transforms mix a tile's pixels. A result that this would spoil is computed again directly: see `cancellation`.

mod buffers;
mod cancellation;
mod forward;
mod fused;
mod gradient;
mod outputs;
mod planes;
mod recompute;
mod sizes;
mod sparse;
mod tiles;
mod transforms;
mod worker;

use super::im2col::{Im2col, WindowAxis};
use super::matmul::Matmul;
use super::operands::Lhs;
use super::task::Task;
use crate::dispatch::Dispatch;
pub use buffers::scratch_bytes;
use sizes::{KERNEL_AREA, POINTS};
use tensor_abi::PANEL;
use tiles::Tiling;

/// With more channels, a block of the image would have too few tiles.
const MAX_CHANNELS: usize = 2048;
/// Transforming costs as much as multiplying by this many more rows or columns would.
const TRANSFORM_COST: usize = 6;

/// The routine for `matmul`, if it is such a convolution or its weight's gradient.
#[inline(always)]
pub fn routine_for(matmul: &Matmul) -> Option<&'static Dispatch<Task>> {
    static FORWARD: Dispatch<Task> = Dispatch::of::<forward::Forward>();
    static GRADIENT: Dispatch<Task> = Dispatch::of::<gradient::Gradient>();
    let Convolution { im2col, channels, .. } = Convolution::of(matmul).filter(|_| !crate::IS_EMBEDDED)?;
    let has_plain_gradients = || matmul.rhs.in_place(matmul.n, true).is_some_and(|rhs| rhs.columns.is_even());
    let suits = |axis: &WindowAxis| matches!(axis, WindowAxis { kernel_size: 3, stride: 1, dilation: 1, .. });
    let fits = suits(&im2col.down)
        && suits(&im2col.across)
        && im2col.channel_stride == 1
        && channels <= MAX_CHANNELS
        && (!im2col.transposed || has_plain_gradients());
    fits.then_some(if im2col.transposed { &GRADIENT } else { &FORWARD })
}

/// Whether that routine takes less time than the blocked one.
#[inline(always)]
pub fn is_quicker(matmul: &Matmul) -> bool {
    Convolution::of(matmul).is_some_and(|Convolution { im2col, pixels, channels }| {
        let (tiles, columns) = (Tiling::of(im2col).covering(0..pixels).len(), matmul.n.next_multiple_of(PANEL));
        let transformed = tiles * (channels.next_multiple_of(8) + columns) + channels * columns;
        // The costs can pass 32 bits.
        let cost = |rows: usize| rows as u64 * (channels * columns) as u64;
        cost(POINTS * tiles) + (POINTS * TRANSFORM_COST) as u64 * (transformed as u64) < cost(pixels * KERNEL_AREA)
    })
}

/// Whether that routine can sum each batch's part of k. Split-K may cut a convolution's features inside a channel.
///
/// # Safety
/// The task is valid.
pub unsafe fn takes_every_batch(task: &Task) -> bool {
    matches!(task.matmul.lhs, Lhs::Im2col(Im2col { transposed: true, .. }))
        || (0..task.matmul.batches).all(|batch| worker::is_whole_channels(&unsafe { task.batch(batch) }.k))
}

/// A matmul's image, with the pixels and channels that it has if its kernel is 3 by 3.
struct Convolution<'a> {
    im2col: &'a Im2col,
    pixels: usize,
    channels: usize,
}

impl Convolution<'_> {
    #[inline(always)]
    fn of(Matmul { m, k, lhs, .. }: &Matmul) -> Option<Convolution<'_>> {
        let Lhs::Im2col(im2col) = lhs else { return None };
        let (&pixels, features) = if im2col.transposed { (k, m) } else { (m, k) };
        Some(Convolution { im2col, pixels, channels: features / KERNEL_AREA })
    }
}
