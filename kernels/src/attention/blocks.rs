//! The blocks of queries and keys, and what both directions do with them.

use super::operands::{Attention, Dropout, Head};
use crate::call::Call;
use crate::gemm::{MAX_ROWS, Panels};
use crate::scratch::Region;
use crate::simd::Vector;
use crate::{lanes, math};
use core::ops::Range;
use tensor_abi::PANEL;

pub const KEYS: usize = tensor_abi::ATTENTION_KEYS;
/// The queries whose scores exist at one time.
pub const BAND: usize = 48;
/// The most queries that share one copy of each block of keys, in the forward pass.
pub const QUERIES: usize = if crate::IS_EMBEDDED { BAND } else { 8 * BAND };
/// The floats from one row of scores to the next. With a power of two, a column would crowd into few cache sets.
pub const PITCH: usize = KEYS + PANEL;

/// Threads steal work only if each share has at least this many multiply-adds for the scores.
const STEALING_WORK: usize = 1 << 18;

pub struct Task {
    pub attention: Attention,
    pub call: Call,
}

impl Task {
    /// This thread's jobs, of `count`.
    #[inline(always)]
    pub fn jobs(&self, count: usize) -> impl Iterator<Item = usize> {
        let Attention { queries, keys, diagonal, width, .. } = self.attention;
        let work = queries.min(QUERIES) * keys.min(diagonal.saturating_add(queries)) * width;
        let parts = self.call.parts(count as isize, 1, count.saturating_mul(work) >= STEALING_WORK * self.call.threads);
        parts.into_iter().flatten().flatten().map(|job| job as usize)
    }
}

/// One query's dot products with a block of keys.
#[derive(Clone, Copy)]
pub struct ScoreRow {
    pub dots: *const f32,
    pub mask: *const f32,
    /// How many of the keys this query sees.
    pub visible: usize,
    /// How many of them any query of its band sees.
    pub columns: usize,
}

impl ScoreRow {
    /// Calls `body` with each vector of the first `columns` scores: its place, the scaled and masked dot products, and
    /// how many of them are visible. The others are minus infinity.
    ///
    /// # Safety
    /// The visible dot products are readable in whole vectors. If `attention` has a mask, so are as many floats of `mask`.
    #[inline(always)]
    pub unsafe fn for_each<V: Vector>(self, attention: &Attention, mut body: impl FnMut(usize, V, usize)) {
        let ScoreRow { dots, mask, visible, columns } = self;
        let (scale, hidden, has_mask) =
            (V::splat(attention.scale), V::splat(f32::NEG_INFINITY), attention.mask.is_present());
        lanes::sweep::<V, false>(
            0,
            visible as isize,
            #[inline(always)]
            |at, count| unsafe {
                let scaled = V::load(dots.offset(at)) * scale;
                let masked = if has_mask { scaled + lanes::load(mask.offset(at), count) } else { scaled };
                body(at as usize, lanes::fill_rest(masked, count, hidden), count);
            },
        );
        for at in (visible.next_multiple_of(V::LANES)..columns).step_by(V::LANES) {
            body(at, hidden, 0);
        }
    }
}

impl Dropout {
    /// What the weights from `position` on are multiplied by.
    #[inline(always)]
    pub(super) fn factors<V: Vector>(self, position: usize) -> V {
        let [first, second] = [lanes::splat_u32(self.key[0]), lanes::splat_u32(self.key[1])];
        let drawn = math::uniform::<V>(first, second, lanes::progression(position as isize, 1));
        V::select(V::splat(self.probability).le(drawn), V::splat(self.factor), V::splat(0.0))
    }
}

/// `rows` of a head, as a right operand. They are read in place if `readers` rows would not repay a copy.
///
/// # Safety
/// Those rows have `width` readable floats, and `spare` has room for them in whole panels.
#[inline(always)]
pub unsafe fn as_panels<V: Vector>(
    head: Head,
    rows: Range<usize>,
    width: usize,
    readers: usize,
    spare: Region,
) -> Panels {
    if width.is_multiple_of(PANEL) && (readers <= MAX_ROWS || head.stride == width) {
        return Panels { first: head.row(rows.start), panel_stride: PANEL, k_stride: head.stride };
    }
    unsafe { head.from(rows.start).pack::<V>(rows.len(), width, spare) }
}

/// The transpose of `rows` of a head, as a right operand.
///
/// # Safety
/// Those rows have `width` readable floats, and `spare` has room for their transpose in whole panels.
#[inline(always)]
pub unsafe fn transposed<V: Vector>(head: Head, rows: Range<usize>, width: usize, spare: Region) -> Panels {
    unsafe { head.from(rows.start).transposed().pack::<V>(width, rows.len(), spare) }
}

/// What becomes of a target's old contents.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Overwrite,
    Add,
}

/// Writes or adds `source` times `factor` to `target`.
///
/// # Safety
/// `length` floats of the source are readable in whole vectors, and as many of the target are valid.
#[inline(always)]
pub unsafe fn update_row<V: Vector>(source: *const f32, target: *mut f32, length: usize, factor: f32, update: Update) {
    lanes::sweep::<V, false>(
        0,
        length as isize,
        #[inline(always)]
        |at, count| unsafe {
            let (scaled, target) = (V::load(source.offset(at)) * V::splat(factor), target.offset(at));
            lanes::store(
                if update == Update::Add { scaled + lanes::load(target, count) } else { scaled },
                target,
                count,
            );
        },
    );
}
