//! The CPU: a few threads with vectors and large caches, where a launch costs nanoseconds and code costs build time.

use super::{Fusion, NarrowConvolutions, SplitReduction, Tables, Target};
use crate::graph::layout::PANEL;
use crate::graph::{DType, Function, Graph, Op, Value};
use crate::kernel::lanes::{LaneStride, fastest_vector_axis, lane_stride};
use crate::kernel::{Access, Expr, ExprKind, Jam, Kernel, Lhs, LoopNest, Matmul, Simd, Stride, Tiling};
use crate::size::{Axes, Size};
use tensor_abi::{Backend, THIN_ROWS, WINOGRAD_TILE};

pub const CPU: Target = Target {
    backend: Backend::Cpu,
    lhs_types: &[DType::F32],
    rhs_types: &[DType::F32, DType::Bf16],
    quantized_lhs: DType::U8,
    // Only some machines gain from rounding, and a plan serves them all.
    autocast: None,
    channels_last: None,
    narrow_convolutions: Some(NarrowConvolutions { most_channels: 8, fewest_groups: 8 }),
    row_alignment: None,
    packs_loop_weights_above: Some(THIN_ROWS as i64),
    transposed_store_terms: Some(256),
    split_k,
    split_along_rows: SplitReduction { longest_whole: 65536, few_results: 0, longest_of_few: 0, piece: 4096 },
    // Across rows, one lane adds every element.
    split_across_rows: SplitReduction { longest_whole: 1024, few_results: 0, longest_of_few: 0, piece: 256 },
    split_scatter: None,
    serial_iteration: Some(1 << 20),
    tables: Some(Tables { most_bytes: 64 << 20, most_bytes_of_one: 16 << 20 }),
    fusion: Fusion {
        // A longer kernel would spill registers, and slow the build more than a temporary costs.
        most_exprs: 256,
        // Prefetchers follow few streams, and the optimiser's time grows with the cube of the number of pointers.
        most_streams: 32,
        most_sweeps: 4,
        // Larger kernels that are alike share one routine, which is worth more than a launch.
        horizontal_points: 1,
        horizontal_kernels: 8,
    },
    tile,
};

/// A thread takes no less work than this, in additions.
const THREAD_WORK: i64 = 1 << 15;
/// Sixteen megabytes of floats, which with their inputs fill a last-level cache.
const STREAMED_POINTS: i64 = 1 << 22;
/// A matmul of up to this many rows and multiply-adds is compiled for its own sizes.
const SPECIALIZED_ROWS: i64 = 3;
const SPECIALIZED_WORK: i64 = 1 << 16;
/// A matmul with fewer results than this is not prefetched, since they are likely to be in a cache already.
const PREFETCHED_POINTS: i64 = 1 << 15;

/// A kernel with so many points keeps short rows as constants.
const UNROLLED_POINTS: i64 = 1 << 18;
/// A sum is widened only if it has so many terms and points, and no more expressions.
const WIDENED_TERMS: i64 = 64;
const WIDENED_POINTS: i64 = 1 << 17;
const WIDENED_EXPRS: usize = 48;

/// The limits of split-K. The partial results of all ranges together have at most `MOST_PARTIALS` elements.
const SHORTEST_PIECE: i64 = 2048;
const FEWEST_PIECES: i64 = 4;
const MOST_PIECES: i64 = 256;
const MOST_PARTIALS: i64 = 1 << 19;

/// A long sum into few results, such as a small weight's gradient, would leave most threads idle.
fn split_k(graph: &Graph, lhs: Value, rhs: Value) -> Option<i64> {
    let (k, others) = graph[lhs].shape.split_last().expect("an operand is a matrix");
    let results = (Size::product(others) * &graph[rhs].shape[others.len()]).bound();
    let most = (k.bound() / SHORTEST_PIECE).min(MOST_PARTIALS / results).min(MOST_PIECES);
    if most < FEWEST_PIECES {
        return None;
    }
    // A split is best made of whole images, or else of bands of rows, since their windows share the most pixels.
    let units = match &graph[lhs].op {
        Op::Im2col { axes, is_transposed: true, .. } => {
            let width = &axes[1].output_size;
            vec![&axes[0].output_size * width, width * WINOGRAD_TILE as i64, width.clone()]
        }
        // Whole panels of channels keep all of a convolution's algorithms open.
        Op::Im2col { axes, .. } => vec![(axes[0].kernel_size * axes[1].kernel_size * PANEL).into()],
        _ => Vec::new(),
    };
    let unit = units.iter().filter_map(Size::as_constant).find(|&unit| unit <= SHORTEST_PIECE).unwrap_or(PANEL);
    // The number of splits is a power of two, which divides evenly among the usual numbers of threads.
    Some((k.bound() as u64).div_ceil(1 << most.ilog2()).next_multiple_of(unit as u64) as i64)
}

fn tile(kernel: &Kernel) -> Option<Tiling> {
    Some(Tiling::Simd(match kernel {
        Kernel::Loops(nest) => widened(nest, jammed(nest, loops(nest, 0))),
        // Lanes along a scatter's own axis could collide.
        Kernel::Scatter(nest) => loops(nest, nest.reduced),
        Kernel::Matmul(matmul, epilogue) => Simd {
            vector_axis: Some(epilogue.axes.len() - 1),
            is_interleaved: is_bound_by_latency(epilogue),
            is_specialized: is_small(matmul, epilogue),
            shares_sizes_from: (!is_small(matmul, epilogue)).then(|| least_shared_size(epilogue)),
            prefetches: matmul.quantization.is_none() && epilogue.points().bound() >= PREFETCHED_POINTS,
            ..Simd::default()
        },
        Kernel::Opaque(_) => return None,
    }))
}

fn loops(nest: &LoopNest, serial: Axes) -> Simd {
    let vector_axis = fastest_vector_axis(nest, serial);
    let lanes = if vector_axis.is_some_and(|axis| !nest.is_reduced(axis)) { PANEL } else { 1 };
    let reduced_axes = (0..nest.axes.len()).filter(|&axis| nest.is_reduced(axis));
    let unit_work = lanes * reduced_axes.map(|axis| nest.axes[axis].bound()).product::<i64>() * nest.point_cost();
    // A streamed result must be written from its start to its end.
    let has_long_rows = vector_axis.is_some_and(|axis| axis + 1 == nest.axes.len() && nest.axes[axis].bound() >= 256);
    let streams = nest.reduced == 0 && has_long_rows && nest.points().bound() >= STREAMED_POINTS;
    Simd {
        vector_axis,
        grain: (THREAD_WORK / unit_work).max(1),
        is_interleaved: is_bound_by_latency(nest),
        streams_from: streams.then_some(STREAMED_POINTS),
        shares_sizes_from: Some(least_shared_size(nest)),
        ..Simd::default()
    }
}

/// Loops over a few vectors gain from being unrolled, which matters only in a kernel with many points.
fn least_shared_size(nest: &LoopNest) -> i64 {
    if nest.points().bound() >= UNROLLED_POINTS { 4 * PANEL } else { PANEL }
}

/// A jam hides latency too, so it takes the place of interleaving. Its copies must lie at constant distances, or each
/// would take a register.
fn jammed(nest: &LoopNest, plain: Simd) -> Simd {
    let Some(jam) = plain.vector_axis.and_then(|axis| Jam::of(nest, axis)) else { return plain };
    Simd {
        jam: Some(jam),
        grain: (plain.grain / jam.copies).max(1),
        is_interleaved: false,
        shares_sizes_from: None,
        ..plain
    }
}

/// A long sum across rows reads single cache lines, which memory delivers little more than half as fast as pairs.
fn widened(nest: &LoopNest, narrow: Simd) -> Simd {
    let Some(axis) = narrow.vector_axis.filter(|&axis| !nest.is_reduced(axis)) else { return narrow };
    let is_across = |load: &Access| {
        load.address.axes() & nest.reduced != 0 && lane_stride(nest, &load.address, axis) == LaneStride::Consecutive
    };
    let is_worthwhile = nest.points_along(nest.reduced).bound() >= WIDENED_TERMS
        && nest.points().bound() >= WIDENED_POINTS
        && nest.exprs.len() <= WIDENED_EXPRS
        && nest.loads().any(is_across);
    // The sums must stay in registers.
    let most = if narrow.jam.is_some_and(|jam| jam.copies > 3) { 1 } else { 3 };
    match (2..=most).find(|panels| is_worthwhile && nest.axes[axis].remainder(&(panels * PANEL).into()).is(0)) {
        Some(panels) => Simd { panels: Some(panels), grain: (narrow.grain / panels).max(1), ..narrow },
        None => narrow,
    }
}

/// Whether the nest has long dependency chains, at enough points to repay the doubled code of interleaving.
fn is_bound_by_latency(nest: &LoopNest) -> bool {
    let is_long =
        |expr: &Expr| matches!(expr.kind, ExprKind::Apply(function, _) if function.cost() >= Function::Exp.cost());
    let Some(last) = nest.axes.last() else { return false };
    let points = nest.points().bound();
    // A sum across rows waits on its own last term, and would use half of each cache line.
    let sums_across = nest.reduced != 0
        && !nest.is_reduced(nest.axes.len() - 1)
        && last.remainder(&PANEL.into()).is(0)
        && points >= 1 << 16;
    sums_across || (last.bound() >= 64 && points >= 4096 && nest.exprs.iter().any(is_long))
}

fn is_small(Matmul { k, piece, lhs, rhs, .. }: &Matmul, epilogue: &LoopNest) -> bool {
    let (Lhs::Matrix(lhs), None) = (lhs, piece) else { return false };
    let (batch, [m, n]) = epilogue.matmul_axes();
    Size::product(batch).is(1)
        && m.as_constant().is_some_and(|m| m <= SPECIALIZED_ROWS)
        && (m * k * n).bound() <= SPECIALIZED_WORK
        && [&lhs.rows, &lhs.columns, &rhs.rows].into_iter().all(Stride::is_even)
        && (rhs.is_padded || n.remainder(&PANEL.into()).is(0))
        && epilogue.operands[rhs.operand] == DType::F32
        && rhs.columns.element.is(1)
}
