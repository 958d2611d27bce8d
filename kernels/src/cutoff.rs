//! A weighted quantile of each row, by bisection among the floats.
//!
//! Each pass weighs the keys from a threshold on, and moves one end of the interval to the nearest key on its side. So a
//! search takes at most 32 passes, and about a dozen on logits.

use crate::call::Call;
use crate::dispatch::{Dispatch, Routine};
use crate::lanes::{self, fill_rest, first_lane, fold};
use crate::simd::Vector;

/// The first row, and the floats from one row to the next.
type Rows = (*mut f32, isize);

/// Finds each row's greatest key from which on the weights are above zero and reach its budget, or else minus infinity.
#[derive(Clone, Copy)]
pub struct Cutoff {
    pub rows: usize,
    pub length: usize,
    pub budgets: Rows,
    pub keys: Rows,
    /// If these are null, each is 1.
    pub weights: Rows,
    pub targets: Rows,
}

impl Cutoff {
    /// Computes this thread's share of the rows.
    ///
    /// # Safety
    /// Each row has a readable budget, `length` readable keys and perhaps weights, and a writable target.
    #[inline(never)]
    pub unsafe fn run(&self, call: &Call) {
        static FIND: Dispatch<(Cutoff, Call)> = Dispatch::of::<Cutoff>();
        unsafe { FIND.run(call.isa, &(*self, *call)) }
    }
}

impl Routine<(Cutoff, Call)> for Cutoff {
    #[inline(always)]
    unsafe fn run<V: Vector>((task, call): &(Cutoff, Call)) {
        for row in call.share_stealing(task.rows as isize, 1).into_iter().flatten().flatten() {
            let [budget, keys, weights, target] = [task.budgets, task.keys, task.weights, task.targets]
                .map(|(first, stride)| first.wrapping_offset(row * stride));
            let budget = unsafe { *budget };
            let mut low = rank_of(f32::NEG_INFINITY);
            let mut high = if budget < f32::INFINITY { rank_of(f32::INFINITY) } else { low };
            while low < high {
                let middle = high - (high - low) / 2;
                let Sides { total, above, below } = if weights.is_null() {
                    unsafe { weigh::<V, false>(keys, weights, task.length, with_rank(middle)) }
                } else {
                    unsafe { weigh::<V, true>(keys, weights, task.length, with_rank(middle)) }
                };
                if total >= budget && total > 0.0 {
                    low = middle.max(rank_of(above));
                } else {
                    high = (middle - 1).min(rank_of(below));
                }
            }
            unsafe { *target = with_rank(low) };
        }
    }
}

/// How many floats lie between zero and `x`, with its sign.
#[inline(always)]
fn rank_of(x: f32) -> i64 {
    let magnitude = i64::from(x.abs().to_bits());
    if x.is_sign_negative() { -magnitude } else { magnitude }
}

#[inline(always)]
fn with_rank(rank: i64) -> f32 {
    f32::from_bits(rank.unsigned_abs() as u32 | u32::from(rank < 0) << 31)
}

/// The weight of the keys from a threshold on, the least of them, and the greatest of the others.
#[derive(Clone, Copy)]
struct Sides<T> {
    total: T,
    above: T,
    below: T,
}

/// `threshold` is above minus infinity.
///
/// # Safety
/// `length` keys are readable, and with `HAS_WEIGHTS` as many weights.
#[inline(always)]
unsafe fn weigh<V: Vector, const HAS_WEIGHTS: bool>(
    keys: *const f32,
    weights: *const f32,
    length: usize,
    threshold: f32,
) -> Sides<f32> {
    /// So many sums are independent, which hides their latency.
    const CHAINS: usize = 3;
    let (threshold, lowest) = (V::splat(threshold), V::splat(f32::NEG_INFINITY));
    let mut chains = [Sides { total: V::splat(0.0), above: V::splat(f32::INFINITY), below: lowest }; CHAINS];
    macro_rules! add {
        ($sides:expr, $at:expr, $count:expr) => {{
            let (Sides { total, above, below }, at, count) = ($sides, $at, $count);
            let key: V = fill_rest(unsafe { lanes::load(keys.add(at), count) }, count, lowest);
            let weight = if HAS_WEIGHTS { unsafe { lanes::load(weights.add(at), count) } } else { V::splat(1.0) };
            let is_above = threshold.le(key);
            *total = V::select(is_above, *total + weight, *total);
            *above = V::select(is_above, key.at_most(*above), *above);
            *below = V::select(key.lt(threshold), key.at_least(*below), *below);
        }};
    }
    let whole = length / (CHAINS * V::LANES) * (CHAINS * V::LANES);
    for first in (0..whole).step_by(CHAINS * V::LANES) {
        for (chain, sides) in chains.iter_mut().enumerate() {
            add!(sides, first + chain * V::LANES, V::LANES);
        }
    }
    for at in (whole..length).step_by(V::LANES) {
        add!(&mut chains[0], at, V::LANES.min(length - at));
    }
    let [first, second, third] = chains;
    Sides {
        total: first_lane(fold(first.total + second.total + third.total, V::add)),
        above: first_lane(fold(first.above.at_most(second.above).at_most(third.above), V::at_most)),
        below: first_lane(fold(first.below.at_least(second.below).at_least(third.below), V::at_least)),
    }
}
