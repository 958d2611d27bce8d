//! Targets: all that the passes know of a back end. No pass asks which target it has.

mod cpu;
pub mod cuda;

pub use cpu::CPU;
pub use cuda::CUDA;
pub(crate) use cuda::MULTIPROCESSORS;

use crate::graph::{DType, Graph, Value};
use crate::kernel::{Kernel, Tiling};
use tensor_abi::Backend;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The back end decides the encoding of weights, which the run time must know too.
    pub backend: Backend,
    /// The types that a matmul reads in place, on its left and on its right. Any other is first
    /// copied to its accumulator type.
    pub lhs_types: &'static [DType],
    pub rhs_types: &'static [DType],
    /// What the other operand of a quantised weight is rounded to: `u8` for bytes with scales, or `bf16`. Only with
    /// bytes does a convolution read its filters in place.
    pub quantized_lhs: DType,
    /// Without this, `#[autocast]` adds no casts, and a matmul may round its operands itself.
    pub autocast: Option<Autocast>,
    /// Without this, a convolution's K has each channel's window positions together.
    pub channels_last: Option<ChannelsLast>,
    /// Without this, a convolution is a matmul over an im2col unless it is depthwise.
    pub narrow_convolutions: Option<NarrowConvolutions>,
    /// The long rows of a temporary that a matmul reads or writes are padded, if they would not start on multiples of so many bytes.
    pub row_alignment: Option<i64>,
    /// A matmul in a loop that has more rows than this gets its weight packed into panels before the loop.
    pub packs_loop_weights_above: Option<i64>,
    /// A matmul that would leave many lanes idle may be computed as its transpose. Storing a result of that, a lane at a
    /// time, costs as much as so many terms of its sum.
    pub transposed_store_terms: Option<i64>,
    /// Split-K: for a matmul of these legal operands, the length of the ranges of K that are multiplied side by side and then added.
    pub split_k: fn(&Graph, Value, Value) -> Option<i64>,
    pub split_along_rows: SplitReduction,
    pub split_across_rows: SplitReduction,
    pub split_scatter: Option<SplitScatter>,
    /// Independent loops run side by side, each on one thread, if an iteration has at most so many multiply-adds.
    pub serial_iteration: Option<i64>,
    /// Without this, every call computes all that it needs.
    pub tables: Option<Tables>,
    pub fusion: Fusion,
    /// Chooses the tiling of any kernel but an opaque one.
    pub tile: fn(&Kernel) -> Option<Tiling>,
}

/// How much of a workspace may keep values that follow from weights and sizes alone.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    pub most_bytes: i64,
    pub most_bytes_of_one: i64,
}

/// Where narrow floats repay their conversions.
#[derive(Clone, Copy, Debug)]
pub struct Autocast {
    /// A matmul with fewer rows or columns would take less time than rounding a weight does.
    pub fewest_rows: i64,
    /// A shorter K does not fill one step of the hardware.
    pub fewest_terms: i64,
    /// A result with fewer elements stays in a cache, so it is not rounded.
    pub fewest_stored: i64,
}

/// A convolution's K has each window position's channels together, and they are read in packs.
#[derive(Clone, Copy, Debug)]
pub struct ChannelsLast {
    pub pack_bytes: i64,
    /// An image of so many pixels gets channels of zeros, up to a whole pack.
    pub pads_from_pixels: i64,
}

/// When a convolution has too few channels to fill a matmul's lanes.
#[derive(Clone, Copy, Debug)]
pub struct NarrowConvolutions {
    pub most_channels: i64,
    /// From so many groups on, lanes can run along those instead.
    pub fewest_groups: i64,
}

/// A long scatter into a small table adds each `piece` of its positions to a table of its own, since those for one row run serially.
#[derive(Clone, Copy, Debug)]
pub struct SplitScatter {
    pub piece: i64,
    /// All the tables together have at most this many elements.
    pub most_partials: i64,
}

/// A long reduction is split into levels. That bounds the rounding error of a running sum, and
/// gives threads work to share.
#[derive(Clone, Copy, Debug)]
pub struct SplitReduction {
    pub longest_whole: i64,
    /// With fewer results than this, `longest_of_few` is the limit instead.
    pub few_results: i64,
    pub longest_of_few: i64,
    pub piece: i64,
}

/// Where fusion stops adding to a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Fusion {
    pub most_exprs: usize,
    /// Each load and each stored value that moves with the kernel's point is a stream through memory.
    pub most_streams: usize,
    /// Each sweep over the reduced axes recomputes what the earlier ones did.
    pub most_sweeps: usize,
    /// Independent kernels of up to this many points are merged, if they have the same axes.
    pub horizontal_points: i64,
    pub horizontal_kernels: usize,
}

impl Target {
    pub const fn of(backend: Backend) -> &'static Target {
        match backend {
            Backend::Cpu => &CPU,
            Backend::Cuda => &CUDA,
        }
    }
}
