//! The three transforms, on a vector of channels at a time.
//!
//! They interpolate at 0, ±5/8, ±3/2 and infinity. That has half the rounding error of the usual 0, ±1 and ±2, at the
//! same cost.

use crate::simd::Vector;

const NEAR: f64 = 0.625;
const FAR: f64 = 1.5;
/// One over the product of each finite point's distances from the others.
const WEIGHTS: [f64; 3] = [
    1.0 / (NEAR * NEAR * FAR * FAR),
    0.5 / (NEAR * NEAR * (NEAR * NEAR - FAR * FAR)),
    0.5 / (FAR * FAR * (FAR * FAR - NEAR * NEAR)),
];

/// A linear map of `FROM` numbers to `TO`.
pub trait Transform<const FROM: usize, const TO: usize> {
    fn line<V: Vector>(from: [V; FROM]) -> [V; TO];

    /// Applies the map along both axes of a square. The closures take a row and a column.
    #[cfg_attr(not(unoptimised), inline(always))]
    #[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
    fn square<V: Vector>(load: impl Fn(usize, usize) -> V, mut store: impl FnMut(usize, usize, V)) {
        let zero = V::splat(0.0);
        let mut columns = [[zero; FROM]; TO];
        for row in 0..FROM {
            let mut line = [zero; FROM];
            for column in 0..FROM {
                line[column] = load(row, column);
            }
            let line = Self::line(line);
            for column in 0..TO {
                columns[column][row] = line[column];
            }
        }
        for column in 0..TO {
            let line = Self::line(columns[column]);
            for row in 0..TO {
                store(row, column, line[row]);
            }
        }
    }
}

/// `factor * x + addend`.
#[cfg_attr(not(unoptimised), inline(always))]
fn scaled<V: Vector>(factor: f64, x: V, addend: V) -> V {
    x.mul_add(V::splat(factor as f32), addend)
}

/// Transforms six pixels of the image.
pub struct Spread;

impl Transform<6, 6> for Spread {
    #[cfg_attr(not(unoptimised), inline(always))]
    fn line<V: Vector>([x0, x1, x2, x3, x4, x5]: [V; 6]) -> [V; 6] {
        let (near_even, near_odd) = (scaled(-FAR * FAR, x2, x4), scaled(-FAR * FAR, x1, x3));
        let (far_even, far_odd) = (scaled(-NEAR * NEAR, x2, x4), scaled(-NEAR * NEAR, x1, x3));
        [
            scaled(-NEAR * NEAR, scaled(-FAR * FAR, x0, x2), near_even),
            scaled(NEAR, near_odd, near_even),
            scaled(-NEAR, near_odd, near_even),
            scaled(FAR, far_odd, far_even),
            scaled(-FAR, far_odd, far_even),
            scaled(-NEAR * NEAR, near_odd, scaled(-FAR * FAR, x3, x5)),
        ]
    }
}

/// Evaluates the polynomial whose coefficients are three weights, or the gradients of four outputs.
pub struct Evaluate;

impl<const TERMS: usize> Transform<TERMS, 6> for Evaluate {
    #[cfg_attr(not(unoptimised), inline(always))]
    fn line<V: Vector>(terms: [V; TERMS]) -> [V; 6] {
        let last = terms[TERMS - 1];
        let mut values = [terms[0], last, last, last, last, last];
        for (at, point) in [(1, NEAR), (3, FAR)] {
            let even = scaled(point * point, terms[2], terms[0]);
            let odd = if TERMS == 4 { scaled(point * point, last, terms[1]) } else { terms[1] };
            (values[at], values[at + 1]) = (scaled(point, odd, even), scaled(-point, odd, even));
        }
        values
    }
}

/// Maps the products to four outputs, or to the gradients of three weights.
pub struct Collect;

impl<const RESULTS: usize> Transform<6, RESULTS> for Collect {
    #[cfg_attr(not(unoptimised), inline(always))]
    fn line<V: Vector>([zero, near, minus_near, far, minus_far, infinite]: [V; 6]) -> [V; RESULTS] {
        let pairs = [[near + minus_near, far + minus_far], [near - minus_near, far - minus_far]];
        let (mut results, mut factors) = ([zero; RESULTS], [WEIGHTS[1], WEIGHTS[2]]);
        for (power, result) in results.iter_mut().enumerate() {
            let [near, far] = pairs[power % 2];
            let first = if power == RESULTS - 1 {
                scaled(factors[0], near, infinite)
            } else {
                near * V::splat(factors[0] as f32)
            };
            *result = scaled(factors[1], far, first);
            factors = [factors[0] * NEAR, factors[1] * FAR];
        }
        results[0] = scaled(WEIGHTS[0], zero, results[0]);
        results
    }
}
