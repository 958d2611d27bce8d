//! Rounds the left operand of grouped matmuls to signed bytes, with a scale for each group of a row.
//!
//! A vector's worth of groups goes through each step together, so that their maxima, divisions and sums fill its lanes.

use crate::call::Call;
use crate::dispatch::{Dispatch, Routine};
use crate::lanes::{self, progression, splat_u32, to_bits};
use crate::math::abs;
use crate::ranges::pieces;
use crate::simd::{MAX_LANES, Vector};
use core::mem::MaybeUninit;
use tensor_abi::{GROUP, INTEGER_OFFSET, SMALLEST_SCALE};

/// A thread takes no fewer groups than this.
const THREAD_GROUPS: usize = 256;

/// The results are dense, with whole groups in each row. They are the left operand of a `GroupedMatmul`.
#[derive(Clone, Copy)]
pub struct RoundGroups {
    pub rows: usize,
    pub length: usize,
    pub source: *const f32,
    pub row_stride: isize,
    pub bytes: *mut u8,
    pub scales: *mut f32,
    /// For weights of four bits and of eight. One that nothing needs is null.
    pub corrections: [*mut i32; 2],
}

impl RoundGroups {
    /// Computes this thread's share.
    ///
    /// # Safety
    /// The rows are readable, and the results writable.
    #[inline(never)]
    pub unsafe fn run(&self, call: &Call) {
        static ROUND: Dispatch<(RoundGroups, Call)> = Dispatch::of::<Round>();
        unsafe { ROUND.run(call.isa, &(*self, *call)) }
    }
}

/// Has the contract of `RoundGroups::run`.
struct Round;

impl Routine<(RoundGroups, Call)> for Round {
    #[inline(always)]
    unsafe fn run<V: Vector>((task, call): &(RoundGroups, Call)) {
        let in_a_row = task.length.div_ceil(GROUP);
        let (groups, grain) = (task.rows * in_a_row, (THREAD_GROUPS / MAX_LANES) as isize);
        let mut padded = MaybeUninit::<[[f32; GROUP]; MAX_LANES]>::uninit();
        for part in call.share(groups.div_ceil(MAX_LANES) as isize, grain).into_iter().flatten() {
            let part = part.start as usize * MAX_LANES..groups.min(part.end as usize * MAX_LANES);
            let (mut row, mut column) = (part.start / in_a_row, part.start % in_a_row * GROUP);
            for batch in pieces(part, V::LANES) {
                let mut sources = [core::ptr::null(); MAX_LANES];
                for (lane, source) in sources[..batch.len()].iter_mut().enumerate() {
                    *source = task.source.wrapping_offset(row as isize * task.row_stride).wrapping_add(column);
                    if task.length - column < GROUP {
                        let copy = padded.as_mut_ptr().cast::<f32>().wrapping_add(lane * GROUP);
                        unsafe { copy.write_bytes(0, GROUP) };
                        unsafe { copy.copy_from_nonoverlapping(*source, task.length - column) };
                        *source = copy;
                    }
                    (row, column) = if column + GROUP < task.length { (row, column + GROUP) } else { (row + 1, 0) };
                }
                unsafe { round::<V>(task, &sources[..batch.len()], batch.start) };
            }
        }
    }
}

/// # Safety
/// Each of at most `V::LANES` sources has a group. The results have room for them, from the group `first` on.
#[inline(always)]
unsafe fn round<V: Vector>(task: &RoundGroups, sources: &[*const f32], first: usize) {
    let (zero, offset, count) = (V::splat(0.0), V::splat(INTEGER_OFFSET), sources.len());
    let vectors = || (0..GROUP).step_by(V::LANES);
    let mut each = [zero; MAX_LANES];
    unsafe {
        // As integers, magnitudes keep their order, and a NaN is the greatest.
        for (greatest, source) in each.iter_mut().zip(sources) {
            for at in vectors() {
                *greatest = greatest.max_u32(abs(V::load(source.add(at))));
            }
        }
        let greatest = fold_each(
            each,
            #[inline(always)]
            |a, b| a.max_u32(b),
        );
        let scales = (greatest * V::splat(1.0 / 127.0)).at_least(V::splat(SMALLEST_SCALE));
        lanes::store(scales, task.scales.add(first), count);

        let inverses = to_bits(V::splat(1.0) / scales);
        for (lane, (sum, source)) in each.iter_mut().zip(sources).enumerate() {
            *sum = zero;
            for at in vectors() {
                let whole = V::load(source.add(at)).mul_add(splat_u32(inverses[lane]), offset);
                whole.store_bytes(task.bytes.add((first + lane) * GROUP + at));
                *sum = sum.add_u32(whole);
            }
        }
        let offsets = splat_u32(INTEGER_OFFSET.to_bits().wrapping_mul(GROUP as u32));
        let sums = fold_each(
            each,
            #[inline(always)]
            |a, b| a.add_u32(b),
        )
        .sub_u32(offsets);
        for (corrections, bits) in task.corrections.into_iter().zip([4, 8]) {
            if !corrections.is_null() {
                lanes::store(offset.sub_u32(sums.shift_left(bits - 1)), corrections.add(first), count);
            }
        }
    }
}

/// Lane `i` of the result combines all lanes of vector `i`.
#[inline(always)]
fn fold_each<V: Vector>(mut vectors: [V; MAX_LANES], combine: impl Fn(V, V) -> V) -> V {
    macro_rules! halve {
        ($($distance:literal)*) => {$(
            if $distance < V::LANES {
                let is_first = progression::<V>(0, 1).and_bits(splat_u32($distance)).eq_u32(V::splat(0.0));
                for pair in 0..V::LANES / (2 * $distance) {
                    let (first, second) = (vectors[2 * pair], vectors[2 * pair + 1]);
                    vectors[pair] = combine(V::select(is_first, first, second), V::select(is_first, second, first).exchange($distance));
                }
            }
        )*};
    }
    halve!(1 2 4 8);
    vectors[0]
}
