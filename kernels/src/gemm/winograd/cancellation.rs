//! Finds the results that must be computed again directly.
//!
//! A tile's results share their products, so each has the rounding error of the tile's largest terms, about 2⁻²² of
//! them, even if those lie outside its own window. That error would swamp a result beside a huge pixel, and would give
//! a window of zeros a value. A NaN or an infinity spreads over the tile too.
//!
//! Each column compares its result with its own products, and votes. One small result is usually chance, so it takes a
//! majority of small ones, or one that is no more than noise. A huge pixel may reach only a few columns, as with pruned
//! weights, so the votes are also weighed by the columns' products.

use super::planes::Planes;
use crate::lanes::{fill_rest, fold};
use crate::math::abs;
use crate::simd::Vector;

/// A result this far below its products is about a fortieth of a typical one.
const SMALL: f32 = 1.0 / (1 << 8) as f32;
/// Ten times the typical rounding error.
const NOISE: f32 = 1.0 / (1 << 19) as f32;
/// This vote outweighs all the other columns of a strip.
const VETO: f32 = 1000.0;
/// The weight of a vote, beside its column's products. It is small enough that no sum of weights overflows.
const WEIGHT: f32 = 1.0 / 128.0;

/// The size of the products at `first`, in each lane.
///
/// Every pair of a pixel and a weight that is no term of a result meets at one of these points. The inner pixels get two,
/// since a product can be small by chance.
///
/// # Safety
/// A vector is readable at `first` in each plane.
#[inline(always)]
pub unsafe fn scale<V: Vector>(products: Planes, first: *const f32) -> V {
    let mut scale = V::splat(0.0);
    for (row, column) in [(1, 1), (2, 2), (0, 1), (5, 1), (1, 0), (1, 5)] {
        scale = larger(scale, abs(unsafe { products.load::<V>(first, row, column) }));
    }
    scale
}

/// The larger of two absolute values. A NaN is larger than any number.
#[inline(always)]
pub fn larger<V: Vector>(one: V, other: V) -> V {
    one.max_u32(other)
}

/// The smaller of two absolute values.
#[inline(always)]
pub fn smaller<V: Vector>(one: V, other: V) -> V {
    one.min_u32(other)
}

/// The votes of a strip's columns on one result.
///
/// A smaller result never gets fewer votes. So a ballot on each column's smallest result clears a whole tile at once.
pub struct Ballot<V> {
    counted: V,
    weighed: V,
}

impl<V: Vector> Ballot<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Ballot { counted: V::splat(0.0), weighed: V::splat(0.0) }
    }

    /// Adds the first `count` lanes. A column whose products are all zero is exact, and abstains.
    #[inline(always)]
    pub fn add(&mut self, size: V, scale: V, count: usize) {
        let zero = V::splat(0.0);
        let against = V::select(zero.lt(scale), V::splat(-1.0), zero);
        let is_small = size.lt(scale * V::splat(SMALL));
        let vote = V::select(is_small, V::splat(1.0), against);
        let is_lost = V::either(size.lt(scale * V::splat(NOISE)), V::not(scale.lt(V::splat(f32::INFINITY))));
        self.counted = self.counted + fill_rest(V::select(is_lost, V::splat(VETO), vote), count, zero);
        // By weight it takes two thirds, since a column with large products is more often small by chance.
        let weight = scale * V::select(is_small, V::splat(WEIGHT), V::splat(-2.0 * WEIGHT));
        self.weighed = self.weighed + fill_rest(weight, count, zero);
    }

    /// Whether the result must be computed again.
    #[inline(always)]
    pub fn is_carried(&self) -> bool {
        V::any(V::either(is_positive(self.counted), is_positive(self.weighed)))
    }
}

/// Whether the sum of the lanes is positive.
#[inline(always)]
fn is_positive<V: Vector>(votes: V) -> V::Mask {
    V::splat(0.0).lt(fold(
        votes,
        #[inline(always)]
        |one: V, other: V| one + other,
    ))
}

/// Whether the result at `values` must be computed again.
///
/// # Safety
/// Both rows are readable in whole vectors.
#[inline(always)]
pub unsafe fn is_inexact<V: Vector>(values: *const f32, scales: *const f32, columns: usize) -> bool {
    let mut ballot = Ballot::<V>::new();
    for column in (0..columns).step_by(V::LANES) {
        let (value, scale) = unsafe { (V::load(values.add(column)), V::load(scales.add(column))) };
        ballot.add(abs(value), scale, V::LANES.min(columns - column));
    }
    ballot.is_carried()
}
