//! Rounds a weight to small integers, with the scale that gives each group the least squared error.

use crate::dispatch::{Dispatch, Isa, Routine};
use crate::lanes::{self, to_bits};
use crate::math::round_to_bf16;
use crate::ranges::pieces;
use crate::simd::Vector;
use core::ops::RangeInclusive;
use tensor_abi::{Geometry, Lines, PANEL, Quantization};

/// The candidates put a group's extreme so many steps beyond the least code. Of equals, the first wins.
const CANDIDATES: [f32; PANEL] = [0., -1., 1., -2., 2., -3., 3., -4., 4., -5., 5., -6., -7., -8., -9., -10.];

/// Rounds one line of a weight to `codes`, and gives each of its groups the bits of a `bf16` in `scales`. Every machine
/// gives the same. A group that is too small for a normal scale becomes zeros. No value is above `LARGEST_WEIGHT`.
///
/// # Panics
/// If the lengths do not agree.
pub fn quantize(values: &[f32], quantization: Quantization, geometry: Geometry, codes: &mut [i8], scales: &mut [u16]) {
    let (group, range) = (geometry.group, quantization.range());
    static QUANTIZE: Dispatch<Line> = Dispatch::of::<Quantize>();
    assert!(codes.len() == values.len() && scales.len() == values.len().div_ceil(group));
    let (least, most) = (*range.start() as f32, *range.end() as f32);
    let line = Line { values, group, least, most, codes: codes.as_mut_ptr(), scales: scales.as_mut_ptr() };
    // SAFETY: the line describes the three slices.
    unsafe { QUANTIZE.run(Isa::best(), &line) };
    if quantization.lines == Lines::Filters {
        let (scale, window) =
            (f32::from_bits(u32::from(scales[0]) << 16), if geometry.taps > 1 { geometry.taps } else { group });
        for (values, codes) in values.chunks(window).zip(codes.chunks_mut(window)).filter(|_| scale.is_normal()) {
            balance(values, scale, &range, codes);
        }
    }
}

/// Rounds a few codes the other way, until their errors cancel. A filter's window meets pixels that are alike, so it is
/// the sum of those errors that reaches the result. This more than halves a ResNet's error.
fn balance(values: &[f32], scale: f32, range: &RangeInclusive<i32>, codes: &mut [i8]) {
    let error = |codes: &[i8], at: usize| values[at] / scale - f32::from(codes[at]);
    let excess = crate::math::round_ties_even((0..values.len()).map(|at| error(codes, at)).sum());
    let step = excess.signum();
    for _ in 0..excess.abs() as usize {
        let movable = (0..values.len()).filter(|&at| range.contains(&(i32::from(codes[at]) + step as i32)));
        let nearest = movable.map(|at| (at, step * error(codes, at))).max_by(|one, other| one.1.total_cmp(&other.1));
        let Some((at, _)) = nearest.filter(|&(_, error)| error > 0.0) else { return };
        codes[at] += step as i8;
    }
}

struct Line {
    values: *const [f32],
    group: usize,
    least: f32,
    most: f32,
    codes: *mut i8,
    scales: *mut u16,
}

/// Takes a line whose values are readable, with room for as many codes, and for a scale for each group.
struct Quantize;

impl Routine<Line> for Quantize {
    #[inline(always)]
    unsafe fn run<V: Vector>(line: &Line) {
        for (number, values) in unsafe { &*line.values }.chunks(line.group).enumerate() {
            let scale = best_scale::<V>(values, line);
            let inverse = V::splat(if scale.is_normal() { scale.recip() } else { 0.0 });
            unsafe {
                *line.scales.add(number) = (scale.to_bits() >> 16) as u16;
                for part in pieces(0..values.len(), V::LANES) {
                    let scaled = lanes::load::<V, _>(values.as_ptr().add(part.start), part.len()) * inverse;
                    let target = line.codes.add(number * line.group + part.start).cast::<u8>();
                    lanes::store(code_of(scaled, line).truncate(), target, part.len());
                }
            }
        }
    }
}

#[inline(always)]
fn code_of<V: Vector>(scaled: V, line: &Line) -> V {
    scaled.round().at_least(V::splat(line.least)).at_most(V::splat(line.most))
}

/// Each lane tries one candidate, and no operation is fused, so the instruction set changes nothing.
#[inline(always)]
fn best_scale<V: Vector>(values: &[f32], line: &Line) -> f32 {
    // With its sign in the lowest bit, a float's bits are in the order of magnitudes.
    let extreme = values.iter().map(|value| value.to_bits().rotate_left(1)).max().unwrap_or(0).rotate_right(1);
    let plain = f32::from_bits(extreme) / line.least;
    if plain.abs() < 2.0 * f32::MIN_POSITIVE {
        return 0.0;
    }
    // The finer step is about that of a `bf16`.
    let step = if line.most < 127.0 { 1.0 / 50.0 } else { 1.0 / 180.0 };
    let (mut best, mut least_error) = (0.0, f32::INFINITY);
    for steps in CANDIDATES.chunks(V::LANES) {
        // SAFETY: the lanes divide the number of candidates.
        let stretch = unsafe { V::load(steps.as_ptr()) } * V::splat(step) + V::splat(1.0);
        let scale = round_to_bf16(V::splat(plain) / stretch);
        let (inverse, relative, mut error) = (V::splat(1.0) / scale, scale / V::splat(plain), V::splat(0.0));
        for &value in values {
            let scaled = V::splat(value) * inverse;
            let miss = scaled - code_of(scaled, line);
            error = error + miss * miss;
        }
        let (errors, scales) = (to_bits(error * relative * relative), to_bits(scale));
        for lane in 0..V::LANES {
            if f32::from_bits(errors[lane]) < least_error {
                (best, least_error) = (f32::from_bits(scales[lane]), f32::from_bits(errors[lane]));
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(values: &[f32], range: RangeInclusive<i32>) -> Vec<f32> {
        let (mut codes, mut scales) = (vec![0; values.len()], vec![0; values.len().div_ceil(32)]);
        let quantization = Quantization { bits: if *range.end() == 7 { 4 } else { 8 }, lines: Lines::Last };
        quantize(values, quantization, quantization.geometry(&[1, values.len()]), &mut codes, &mut scales);
        for isa in Isa::available() {
            let (mut other_codes, mut other_scales) = (codes.clone(), scales.clone());
            let (least, most) = (*range.start() as f32, *range.end() as f32);
            let line = Line {
                values,
                group: 32,
                least,
                most,
                codes: other_codes.as_mut_ptr(),
                scales: other_scales.as_mut_ptr(),
            };
            unsafe { Dispatch::of::<Quantize>().run(isa, &line) };
            assert!(other_codes == codes && other_scales == scales, "{} differs", isa.name());
        }
        assert!(codes.iter().all(|&code| range.contains(&code.into())));
        (0..values.len()).map(|at| f32::from(codes[at]) * f32::from_bits(u32::from(scales[at / 32]) << 16)).collect()
    }

    #[test]
    fn the_search_beats_scaling_by_the_extreme() {
        let bell = |at: usize| (1..5).map(|term| ((at * at * term) as f32 * 0.37).sin()).sum::<f32>();
        let values: Vec<f32> = (0..3200).map(bell).collect();
        for (range, share) in [(-8..=7, 0.92), (-128..=127, 0.85)] {
            let plain = values.chunks(32).flat_map(|group| {
                let extreme = group.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap();
                let (scale, most) = (extreme / *range.start() as f32, *range.end() as f32);
                group.iter().map(move |value| (value / scale).round().min(most) * scale)
            });
            let error = |got: Vec<f32>| got.iter().zip(&values).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
            let ratio = error(rounded(&values, range.clone())) / error(plain.collect());
            assert!(ratio < share, "{ratio} for {range:?}");
        }
    }

    #[test]
    fn the_errors_of_a_filters_window_cancel() {
        let quantization = Quantization { bits: 8, lines: Lines::Filters };
        for (shape, window) in [([1, 40, 3, 3], 9), ([1, 360, 1, 1], 360)] {
            let values: Vec<f32> = (0..360).map(|at| (at as f32).sqrt().cos().powi(5)).collect();
            let (mut codes, mut scale) = (vec![0; 360], [0]);
            quantize(&values, quantization, quantization.geometry(&shape), &mut codes, &mut scale);
            let scale = f32::from_bits(u32::from(scale[0]) << 16);
            let errors: Vec<f32> =
                values.iter().zip(&codes).map(|(value, &code)| value / scale - f32::from(code)).collect();
            assert!(errors.iter().all(|error| error.abs() < 1.5) && !codes.contains(&-128));
            let is_clipped = |window: &[i8]| window.iter().all(|code| code.abs() >= 126);
            let sums = errors.chunks(window).zip(codes.chunks(window)).filter(|(_, codes)| !is_clipped(codes));
            assert!(sums.map(|(errors, _)| errors.iter().sum::<f32>()).all(|sum| sum.abs() <= 0.501));
        }
    }

    #[test]
    fn groups_of_any_magnitude_stay_finite_and_close() {
        for range in [-8..=7, -128..=127] {
            for size in [0.0, 1e-44, 1e-38, 1e-35, 1e-11, 1.0, 1e6, tensor_abi::LARGEST_WEIGHT] {
                let values: Vec<f32> = (0..45).map(|at| size * (at as f32).cos()).collect();
                let is_close = |(got, value): (&f32, &f32)| (got - value).abs() <= size / 6.0 + 1e-35;
                assert!(rounded(&values, range.clone()).iter().zip(&values).all(is_close), "{size} in {range:?}");
            }
        }
    }
}
