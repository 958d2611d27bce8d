//! NVIDIA's GPUs: about a hundred multiprocessors to fill, where a launch costs microseconds.
//!
//! These numbers follow from the templates' shapes. None has been tuned on a GPU.

use super::{Autocast, Fusion, SplitK, SplitReduction, Target};
use crate::graph::DType;
use crate::kernel::lanes::best_vector_axis;
use crate::kernel::{Grid, Kernel, Lhs, LoopNest, Matmul, Tiling};
use crate::size::Size;
use tensor_abi::Backend;

pub const CUDA: Target = Target {
    backend: Backend::Cuda,
    lhs_types: &[DType::F32, DType::Bf16],
    rhs_types: &[DType::F32, DType::Bf16],
    autocast: Some(Autocast { fewest_rows: 17, fewest_terms: 16, fewest_stored: 1 << 20 }),
    // A tile passes through shared memory, from any layout.
    packs_loop_weights_above: None,
    split_k: SplitK { shortest_piece: 512, fewest_pieces: 4, most_pieces: 256, most_partials: 1 << 20, image_rows: 1 },
    split_along_rows: SplitReduction { longest_whole: 65536, piece: 4096 },
    split_across_rows: SplitReduction { longest_whole: 1024, piece: 256 },
    fusion: Fusion {
        most_exprs: 256,
        // Each stream holds a pointer in registers.
        most_streams: 32,
        most_sweeps: 4,
        // A kernel with no more points has at most a few blocks, and takes less time than its launch.
        horizontal_points: 1024,
        horizontal_kernels: 16,
    },
    tile,
};

const THREADS: i64 = tensor_abi::cuda::THREADS as i64;
const WARP: i64 = tensor_abi::cuda::WARP as i64;
const THIN_ROWS: i64 = tensor_abi::cuda::THIN_ROWS as i64;

/// In a kernel with at least this many points, a thread takes four.
const POINTS_FOR_QUADS: i64 = 4096;
/// A whole block reduces each row of at least this many points.
const POINTS_FOR_A_BLOCK: i64 = 1024;

/// The tiles that a block can take, from the largest down.
const TILES: [Tile; 4] =
    [Tile { side: 128, k: 8 }, Tile { side: 64, k: 16 }, Tile { side: 32, k: 32 }, Tile { side: 16, k: 64 }];
/// A large GPU has about this many multiprocessors. A smaller tile is chosen to reach this many blocks.
const ENOUGH_BLOCKS: i64 = 96;
/// The largest tile repeats its epilogue 64 times in each thread, so the epilogue must cost no more than this.
const LIGHT_EPILOGUE: i64 = 48;
/// A smaller right operand does not repay the code of the thin path.
const SMALLEST_THIN_MATRIX: i64 = 2048;

/// The side of a block's square tile, and how much of K it takes at a time.
#[derive(Clone, Copy)]
struct Tile {
    side: i64,
    k: i64,
}

fn tile(kernel: &Kernel) -> Option<Tiling> {
    Some(Tiling::Grid(match kernel {
        Kernel::Loops(nest) => loops(nest),
        Kernel::Scatter(nest) => Grid::Points { fastest: best_vector_axis(nest, nest.reduced) },
        Kernel::Matmul(matmul, epilogue) => tiles(matmul, epilogue),
        Kernel::Opaque(_) => return None,
    }))
}

fn loops(nest: &LoopNest) -> Grid {
    match best_vector_axis(nest, 0) {
        Some(fastest) if nest.reduced != 0 => {
            let length = nest.points_along(nest.reduced).bound();
            let enough = (length as u64).next_power_of_two() as i64;
            let team = match nest.is_reduced(fastest) {
                true if length >= POINTS_FOR_A_BLOCK => THREADS,
                true => enough.min(WARP),
                false => enough.min(THREADS / WARP),
            };
            Grid::Teams { fastest, team }
        }
        Some(fastest) if nest.axes[fastest].bound() >= 4 && nest.points().bound() >= POINTS_FOR_QUADS => {
            Grid::Quads { fastest }
        }
        fastest => Grid::Points { fastest },
    }
}

fn tiles(matmul: &Matmul, epilogue: &LoopNest) -> Grid {
    let (batch, [m, n]) = epilogue.matmul_axes();
    let suits = |&Tile { side, .. }: &Tile| {
        (Size::product(batch) * m.quotient_up(side) * n.quotient_up(side)).bound() >= ENOUGH_BLOCKS
            && m.bound().min(n.bound()) > side / 2
            && (side < TILES[0].side || epilogue.point_cost() <= LIGHT_EPILOGUE)
    };
    let Tile { side, k } = TILES.into_iter().find(suits).unwrap_or(TILES[TILES.len() - 1]);
    let has_thin_path = matches!(matmul.lhs, Lhs::Matrix(_))
        && m.range().0 <= THIN_ROWS
        && (&matmul.k * n).bound() >= SMALLEST_THIN_MATRIX;
    Grid::Tiles { side, k, has_thin_path }
}
