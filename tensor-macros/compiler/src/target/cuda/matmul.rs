//! Chooses a matmul's tile and its split-K, by a model of its time, and how its operands are read.

use super::loops::packs;
use super::{MULTIPROCESSORS, PACK_BYTES, SECTOR_BYTES, THREADS, WARP};
use crate::graph::{Graph, Op, Value};
use crate::kernel::lanes::lane_stride;
use crate::kernel::views::{as_matrix, stored_type};
use crate::kernel::{BlockTile, Blocks, Lhs, LoopNest, Matmul, Reading, Stride, Thin};
use crate::size::Size;
use tensor_abi::cuda::{SHARED_BYTES, THIN_ROWS};

/// The rows and columns of a block's tile, and how many of its four warps lie along the rows.
pub const TILES: [TileShape; 10] = [
    TileShape { rows: 128, columns: 128, warps_down: 2 },
    TileShape { rows: 128, columns: 64, warps_down: 2 },
    TileShape { rows: 64, columns: 128, warps_down: 2 },
    TileShape { rows: 64, columns: 64, warps_down: 2 },
    TileShape { rows: 128, columns: 32, warps_down: 4 },
    TileShape { rows: 32, columns: 128, warps_down: 1 },
    TileShape { rows: 128, columns: 16, warps_down: 4 },
    TileShape { rows: 64, columns: 16, warps_down: 4 },
    TileShape { rows: 16, columns: 64, warps_down: 1 },
    TileShape { rows: 32, columns: 32, warps_down: 2 },
];

/// The sweep of the GPU check prints the values that fit a GPU best.
pub const COSTS: Costs = Costs { bf16_rate: 1536.0, f32_rate: 384.0, bytes_rate: 48.0, latency: 700.0, launch: 4000.0 };

/// A stage has so many bytes of each row of the wider operand.
const STAGE_BYTES: i64 = 64;
const FEWEST_STAGES: i64 = 3;
const MOST_STAGES: i64 = 6;
/// Each range of a split K is a multiple of this, so that it starts on a whole stage.
const PIECE_UNIT: i64 = 32;
const SHORTEST_PIECE: i64 = 64;
/// The model is rough, so a grid that leaves multiprocessors idle must win by this factor.
const IDLE_PENALTY: f64 = 1.5;
/// The parts of a split K may not stay in the L2 cache, and memory is so many times slower.
const MEMORY_SLOWNESS: f64 = 4.0;

/// A shorter K would leave most threads of a thin matmul idle.
const SHORTEST_THIN_K: i64 = 64;
/// A smaller right operand repays neither the code of a second path, nor the launch that a split needs.
const LARGE_THIN_MATRIX: i64 = 1 << 17;
/// A warp has one to four lines of a quantised weight, which share its loads of the left operand.
const QUANTIZED_THIN_COLUMNS: (i64, i64) = (THREADS / WARP, 4 * THREADS / WARP);
/// An epilogue is repeated for each of its slots, so together they cost at most this.
const EPILOGUE_COST: i64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileShape {
    pub rows: i64,
    pub columns: i64,
    pub warps_down: i64,
}

/// Rates are for one multiprocessor and one cycle, and times are in cycles.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// Multiply-adds with both operands in bf16.
    pub bf16_rate: f64,
    /// Other multiply-adds. TF32 is chosen only at run time, so this lies between its rate and that of `f32`.
    pub f32_rate: f64,
    /// Bytes from the L2 cache to the arithmetic.
    pub bytes_rate: f64,
    /// Of a load from global memory.
    pub latency: f64,
    /// Of the kernel that adds the parts of a split K.
    pub launch: f64,
}

/// A matmul's sizes at the bounds, and the bytes of its operands' elements.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    pub batches: i64,
    pub rows: i64,
    pub columns: i64,
    pub k: i64,
    pub lhs_bytes: i64,
    pub rhs_bytes: i64,
}

impl Problem {
    /// The tile of that shape, with its pipeline.
    pub fn tile(self, TileShape { rows, columns, warps_down }: TileShape) -> BlockTile {
        let k = STAGE_BYTES / self.lhs_bytes.max(self.rhs_bytes);
        let stage_bytes = (rows * self.lhs_bytes + columns * self.rhs_bytes) * k;
        // Stages that a short K never fills would only keep other blocks off the multiprocessor.
        let stages = (SHARED_BYTES as i64 / stage_bytes).min(up(self.k, k) / 2).clamp(FEWEST_STAGES, MOST_STAGES);
        BlockTile { rows, columns, k, stages, warps_down, shared_bytes: stages * stage_bytes }
    }

    fn blocks(self, shape: TileShape) -> i64 {
        self.batches * up(self.rows, shape.rows) * up(self.columns, shape.columns)
    }

    /// The same work as more batches, with K in about so many ranges.
    pub fn split(self, pieces: i64) -> Problem {
        let k = up(up(self.k, pieces), PIECE_UNIT) * PIECE_UNIT;
        if k >= self.k { self } else { Problem { batches: self.batches * up(self.k, k), k, ..self } }
    }
}

impl Costs {
    /// The time of the matmul's own kernel. Its loads take issue slots from its arithmetic, and other blocks partly hide their latency.
    pub fn cycles(self, problem: Problem, shape: TileShape) -> f64 {
        let (tile, blocks) = (problem.tile(shape), problem.blocks(shape));
        let (steps, results) = (up(problem.k, tile.k) as f64, (tile.rows * tile.columns) as f64);
        let rate = if problem.lhs_bytes.max(problem.rhs_bytes) == 2 { self.bf16_rate } else { self.f32_rate };
        let step = results * tile.k as f64 / rate + (tile.shared_bytes / tile.stages) as f64 / self.bytes_rate;
        let busy = up(blocks, MULTIPROCESSORS) as f64 * (steps * step + 4.0 * results / self.bytes_rate);
        // Registers allow two blocks of the largest tile on a multiprocessor, and shared memory about four of the others.
        let resident = if tile.rows * tile.columns >= THREADS * 128 { 2 } else { 4 };
        let waves = up(blocks, MULTIPROCESSORS * resident) as f64;
        busy.hypot(waves * self.latency * (2.0 + steps / (tile.stages - 1) as f64))
    }

    /// The time of the kernel that adds the results of `split`, if it has more batches than `whole`.
    pub fn summing_cycles(self, whole: Problem, split: Problem) -> f64 {
        let bytes = (4 * split.batches * split.rows * split.columns) as f64;
        if split.batches == whole.batches {
            0.0
        } else {
            self.launch + MEMORY_SLOWNESS * bytes / self.bytes_rate / MULTIPROCESSORS as f64
        }
    }

    /// The time by which tiles are compared, which has a penalty for an idle multiprocessor.
    pub fn score(self, problem: Problem, shape: TileShape) -> f64 {
        self.cycles(problem, shape) * if problem.blocks(shape) < MULTIPROCESSORS { IDLE_PENALTY } else { 1.0 }
    }

    /// The best tile, and its score.
    pub fn best_tile(self, problem: Problem) -> (TileShape, f64) {
        let timed = TILES.map(|shape| (shape, self.score(problem, shape)));
        timed.into_iter().min_by(|one, other| one.1.total_cmp(&other.1)).expect("there are tiles")
    }

    /// The candidates fill each multiprocessor with one to four blocks of some tile.
    pub fn best_split(self, whole: Problem) -> Problem {
        let filling = |shape: TileShape| {
            let blocks = whole.blocks(shape);
            [2, 3, 4].map(|each| each * MULTIPROCESSORS / blocks).into_iter().chain([up(MULTIPROCESSORS, blocks)])
        };
        let most = (whole.k / SHORTEST_PIECE).max(1);
        let mut counts: Vec<i64> =
            TILES.into_iter().flat_map(filling).chain([1]).map(|count| count.clamp(1, most)).collect();
        counts.sort_unstable();
        counts.dedup();
        let splits = counts.into_iter().map(|count| whole.split(count));
        let timed = splits.map(|split| (split, self.best_tile(split).1 + self.summing_cycles(whole, split)));
        timed.min_by(|one, other| one.1.total_cmp(&other.1)).expect("one piece is a candidate").0
    }
}

pub(super) fn split_k(graph: &Graph, lhs: Value, rhs: Value) -> Option<i64> {
    let (batch, [rows, k]) = graph[lhs].shape.split_last_chunk().expect("an operand is a matrix");
    let [lhs_bytes, rhs_bytes] = [lhs, rhs].map(|operand| stored_type(graph, operand).bytes() as i64);
    let columns = graph[rhs].shape[batch.len() + 1].bound();
    let whole = Problem {
        batches: Size::product(batch).bound(),
        rows: rows.bound(),
        columns,
        k: k.bound(),
        lhs_bytes,
        rhs_bytes,
    };
    let split = if is_always_thin(whole, matches!(graph[lhs].op, Op::Im2col { .. })) {
        let is_k_major = as_matrix(graph, rhs, 0).is_some_and(|view| view.rows.element.is(1));
        let strips = |columns: i64| whole.batches * up(whole.columns, columns);
        let (narrowest, widest) = thin_columns(is_k_major, rhs_bytes);
        let pieces = up(2 * MULTIPROCESSORS, strips(widest)).min(whole.k / SHORTEST_PIECE);
        let is_idle = strips(narrowest) < MULTIPROCESSORS && whole.k * whole.columns >= LARGE_THIN_MATRIX;
        whole.split(if is_idle { pieces } else { 1 })
    } else {
        COSTS.best_split(whole)
    };
    (split.k < whole.k).then_some(split.k)
}

fn is_always_thin(problem: Problem, is_a_convolution: bool) -> bool {
    !is_a_convolution && problem.rows <= THIN_ROWS as i64 && problem.k >= SHORTEST_THIN_K
}

/// The fewest and the most columns for a block of a thin matmul. Along a row they are from a sector to a cache line.
fn thin_columns(is_k_major: bool, element_bytes: i64) -> (i64, i64) {
    if is_k_major { (4, 4) } else { (SECTOR_BYTES / element_bytes, 4 * SECTOR_BYTES / element_bytes) }
}

/// The matmul that a kernel computes, with each range of a split K as a batch.
pub fn problem(matmul: &Matmul, epilogue: &LoopNest) -> Problem {
    let (batch, [rows, columns]) = epilogue.matmul_axes();
    // A quantised weight reaches shared memory in the left operand's type.
    let right = if matmul.quantization.is_some() { matmul.lhs.operand() } else { matmul.rhs.operand };
    let [lhs_bytes, rhs_bytes] = [matmul.lhs.operand(), right].map(|operand| epilogue.operands[operand].bytes() as i64);
    let (batches, k) = (Size::product(batch).bound(), matmul.k_of_a_batch().bound());
    Problem { batches, rows: rows.bound(), columns: columns.bound(), k, lhs_bytes, rhs_bytes }
}

pub(super) fn tiling(matmul: &Matmul, epilogue: &LoopNest) -> Blocks {
    let (problem, (batch, [rows, columns])) = (problem(matmul, epilogue), epilogue.matmul_axes());
    let k = &matmul.k;
    let lhs = match &matmul.lhs {
        Lhs::Matrix(lhs) => reading(&lhs.offset, (rows, &lhs.rows), (k, &lhs.columns), problem.lhs_bytes),
        Lhs::Im2col(image) => {
            let strides = [&image.images, &image.rows, &image.columns].into_iter().filter(|axis| !axis.size.is(1));
            let aligned = strides.map(|axis| &axis.stride).chain([&image.offset, &image.channels.size]);
            let width = widest(aligned, problem.lhs_bytes);
            let is_across = (&image.columns.stride * image.across.stride).is(width);
            Reading { is_k_major: !image.is_transposed, width, is_ragged: false, is_across }
        }
    };
    let rhs = match matmul.quantization {
        Some(_) => {
            Reading { is_k_major: true, width: PACK_BYTES / problem.rhs_bytes, is_ragged: false, is_across: false }
        }
        None => reading(&matmul.rhs.offset, (columns, &matmul.rhs.columns), (k, &matmul.rhs.rows), problem.rhs_bytes),
    };

    let is_a_convolution = matches!(matmul.lhs, Lhs::Im2col(_));
    let is_always = is_always_thin(problem, is_a_convolution);
    let is_sometimes = is_always_thin(Problem { rows: rows.range().0, ..problem }, is_a_convolution)
        && problem.k * problem.columns >= LARGE_THIN_MATRIX;
    let thin = (is_always || is_sometimes).then(|| {
        let (narrowest, widest) = matmul
            .quantization
            .map_or_else(|| thin_columns(rhs.is_k_major, problem.rhs_bytes), |_| QUANTIZED_THIN_COLUMNS);
        let strips = |columns: i64| up(problem.columns, columns);
        let mut columns = widest.min(WARP * rhs.width);
        while columns > narrowest && problem.batches * strips(columns) < MULTIPROCESSORS {
            columns /= 2;
        }
        // Beside tiles, a block without work would still take their registers, so each takes several strips.
        let blocks = if is_always { strips(columns) } else { strips(columns).min(4 * MULTIPROCESSORS) };
        Thin { columns, blocks }
    });

    let scattered = |axis: usize| {
        epilogue.accesses().filter(|access| lane_stride(epilogue, &access.address, axis).is_scattered()).count()
    };
    let axis =
        if !rows.is(1) && scattered(batch.len()) < scattered(batch.len() + 1) { batch.len() } else { batch.len() + 1 };
    let streams = epilogue.loads().filter(|load| epilogue.varies_in_both_directions(load)).count() as i64;
    let most_slots = if epilogue.loads().next().is_none() { 2 } else { 16 / streams.max(2) };
    let slots = most_slots.min(EPILOGUE_COST / epilogue.point_cost().max(1)).max(2);
    let tile = (!is_always).then(|| problem.tile(COSTS.best_tile(problem).0));
    Blocks { tile, thin, lhs, rhs, results: packs(epilogue, axis, PACK_BYTES / 4), slots: 1 << slots.ilog2() }
}

/// `side` and `k` are a matrix's extents and strides.
fn reading(offset: &Size, side: (&Size, &Stride), k: (&Size, &Stride), element_bytes: i64) -> Reading {
    let is_contiguous = |(extent, stride): (&Size, &Stride)| stride.element.is(1) && !extent.is(1);
    let is_k_major = is_contiguous(k) || !is_contiguous(side);
    let (along, across) = if is_k_major { (k, side) } else { (side, k) };
    let steps = [&across.1.element, &across.1.panel].into_iter().filter(|_| !across.0.is(1));
    let width = if is_contiguous(along) { widest(steps.chain([offset, &along.1.panel]), element_bytes) } else { 1 };
    Reading { is_k_major, width, is_ragged: !along.0.remainder(&width.into()).is(0), is_across: false }
}

/// The widest pack of which each of `sizes` is a multiple.
fn widest<'a>(sizes: impl Iterator<Item = &'a Size>, element_bytes: i64) -> i64 {
    sizes.fold(PACK_BYTES / element_bytes, |mut width, size| {
        while !size.remainder(&width.into()).is(0) {
            width /= 2;
        }
        width
    })
}

fn up(dividend: i64, divisor: i64) -> i64 {
    (dividend + divisor - 1) / divisor
}
