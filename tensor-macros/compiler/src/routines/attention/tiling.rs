//! How CUDA's blocks divide attention, within their registers and shared memory. TF32 and `f32` divide it alike.

use super::Pass;
use crate::graph::{DType, Type};
use crate::size::Size;
use crate::target::MULTIPROCESSORS;

const THREADS: i64 = tensor_abi::cuda::THREADS as i64;
const WARP: i64 = tensor_abi::cuda::WARP as i64;
const MOST_SHARED_BYTES: i64 = tensor_abi::cuda::SHARED_BYTES as i64;
/// With more floats of sums and scores than this, a thread spills.
const MOST_LIVE_FLOATS: i64 = 160;
/// No tile has longer rows.
const WIDEST_TILE: i64 = 256;
/// The columns of a result that a block has, if it cannot have all.
const SLICE: i64 = 128;

/// What fits in shared memory, as in `attention_products.cuh`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Residence {
    Both,
    Other,
    Slice,
}

/// The bounds and options that decide a tiling.
#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub pass: Pass,
    pub dtype: DType,
    /// The heads of queries in all batches.
    pub heads: i64,
    pub queries: i64,
    pub keys: i64,
    pub width: i64,
    pub value_width: i64,
    /// Whether a mask or dropout gives each score a second number to hold.
    pub has_extra_terms: bool,
}

/// A block owns rows of one side, queries or keys, and takes the other side `step` rows at a time.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// Each warp owns so many strips of 16 rows. Two share each fragment that it loads from the other side.
    pub strips: i64,
    pub step: i64,
    /// The columns of a result that a block has.
    pub slice: i64,
    pub residence: Residence,
}

impl Tiling {
    /// The largest that fits, unless that would leave multiprocessors idle or mostly multiply padding.
    pub fn of(problem: &Problem) -> Tiling {
        let Problem { pass, heads, queries, keys, width, value_width, .. } = *problem;
        let (owned, other) =
            if pass == Pass::Backward { (queries.min(keys), queries.max(keys)) } else { (queries, keys) };
        let candidates = [Residence::Both, Residence::Other, Residence::Slice].into_iter().flat_map(|residence| {
            let slice = if residence == Residence::Slice { SLICE } else { width.max(value_width) };
            [(2, 64), (2, 32), (1, 64), (1, 32), (1, 16)].map(|(strips, step)| Tiling {
                strips,
                step,
                slice,
                residence,
            })
        });
        let mut fitting = candidates.filter(|tiling| {
            tiling.slice <= WIDEST_TILE
                && tiling.shared_bytes(problem) <= MOST_SHARED_BYTES
                && tiling.live_floats(problem) <= MOST_LIVE_FLOATS
        });
        let is_filled = |tiling: &Tiling| {
            let is_busy =
                owned > tiling.owned_rows() / 2 && heads * divided_up(owned, tiling.owned_rows()) >= MULTIPROCESSORS;
            (tiling.strips == 1 || is_busy) && (tiling.step == 16 || other > tiling.step / 2)
        };
        fitting.find(is_filled).expect("the smallest step of a slice always fits")
    }

    fn owned_rows(&self) -> i64 {
        THREADS / WARP * 16 * self.strips
    }

    /// The blocks that own so many `heads` of so many `rows`, and their results of that `width`.
    pub fn blocks(&self, heads: &Size, rows: &Size, width: i64) -> Size {
        heads * rows.quotient_up(self.owned_rows()) * divided_up(width, self.slice)
    }

    pub fn shared_bytes(&self, problem: &Problem) -> i64 {
        let [key, value] = [problem.width, problem.value_width]
            .map(|width| power_of_two(width.min(self.slice)).max(32) * problem.dtype.bytes() as i64);
        let owned_row = if problem.pass == Pass::Backward { key + value } else { key };
        self.step * (key + value) + if self.residence == Residence::Both { self.owned_rows() * owned_row } else { 0 }
    }

    /// A warp's 16 rows give each thread half a float for each column.
    fn live_floats(&self, problem: &Problem) -> i64 {
        let [key, value] = [problem.width, problem.value_width].map(|width| divided_up(width.min(self.slice), 16) * 16);
        let (sums, scores) = if problem.pass == Pass::Backward { (key + value, 2) } else { (value, 1) };
        self.strips * (sums + self.step * (scores + i64::from(problem.has_extra_terms) * scores)) / 2
    }
}

/// How the keys are split among blocks in a call with few queries, as in `attention_split.cuh`.
pub(super) struct SplitKeys {
    /// So many lanes share a key, and each has so many of its elements.
    pub team: i64,
    pub each: i64,
    /// So many queries share each load of a key.
    pub rows: i64,
    pub blocks: i64,
    /// The most queries that one key head has in such a call.
    most_rows: i64,
}

impl SplitKeys {
    /// A call with more queries than this is not split.
    pub const MOST_QUERIES: i64 = 8;
    /// With fewer keys than this, a second launch costs more than it saves.
    const FEWEST_KEYS: i64 = 64;

    /// Whether some call with those shapes of the queries and values has few queries and many keys.
    pub fn suits(query: &[Size], value: &[Size]) -> bool {
        query[2].range().0 <= Self::MOST_QUERIES
            && (&value[2] - &query[2]).bound() >= Self::FEWEST_KEYS
            && query[3].bound().max(value[3].bound()) <= WIDEST_TILE
    }

    pub fn new(query: &[Size], value: &[Size], dtype: DType) -> SplitKeys {
        let widest = power_of_two(query[3].bound().max(value[3].bound()));
        let each = (16 / dtype.bytes() as i64).max(widest / WARP);
        let team = (widest / each).max(8);
        let group = query[1].bound() / value[1].range().0.max(1);
        let (key_heads, most_rows) =
            ((&value[0] * &value[1]).bound(), group * query[2].bound().min(Self::MOST_QUERIES));
        let useful = key_heads * divided_up(value[2].bound(), THREADS / team);
        let blocks = useful.min(2 * MULTIPROCESSORS).max(key_heads);
        SplitKeys { team, each, rows: most_rows.min(32 / each), blocks, most_rows }
    }

    /// The floats in which a team or a block leaves its part of one query's softmax.
    fn record(&self) -> i64 {
        self.team * self.each + 8
    }

    /// Room for every block's records.
    pub fn records(&self) -> Type {
        Type { shape: [self.blocks, self.most_rows, self.record()].map(Size::from).into(), dtype: DType::F32 }
    }

    /// What a block needs to merge its teams' records of so many rows.
    pub fn shared_bytes(&self, rows: i64) -> i64 {
        rows * THREADS / self.team * self.record() * 4
    }
}

fn divided_up(dividend: i64, divisor: i64) -> i64 {
    (dividend + divisor - 1) / divisor
}

fn power_of_two(least: i64) -> i64 {
    (least as u64).next_power_of_two() as i64
}
