//! A result of Winograd's routines is as exact as its own terms allow, whatever else its tile holds.

use super::{Im2col, Isa, Lhs, Matmul, Matrix, Rhs, Stride, WindowAxis, run, winograd};
use std::ops::Range;

const CHANNELS: usize = 35;
const COLUMNS: usize = 48;
/// Of the sum of the sizes of the pixels in a result's own terms. Their factors are at most 1.
const TOLERANCE: f64 = 1e-5;

/// Takes a row, a column and a channel.
type Image<'a> = &'a dyn Fn(usize, usize, usize) -> f32;

/// From -1 to 1.
fn noise(seed: [usize; 4]) -> f32 {
    let mix = |state: u64, part: usize| ((state ^ (state >> 29)) + part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (seed.into_iter().chain([0, 0]).fold(1, |state, part| mix(state >> 1, part)) >> 40) as f32 / (1 << 23) as f32 - 1.0
}

fn pixel(row: usize, column: usize, channel: usize) -> f32 {
    noise([row, column, channel, 0])
}

/// One square image, padded by one.
fn check(what: &str, side: usize, image: Image, transposed: bool, rhs: impl Fn(usize, usize) -> f32) {
    let steps = 0..if transposed { side * side } else { 9 * CHANNELS };
    check_steps(&format!("{what}, {side} pixels wide"), [1, side, side], [1, 1], steps, image, transposed, rhs);
}

/// The rows of `image` go on through the images. `rhs` takes a step of k and a column. The steps are features,
/// or pixels if the matmul is `transposed`.
fn check_steps(
    what: &str,
    [images, height, width]: [usize; 3],
    paddings: [usize; 2],
    steps: Range<usize>,
    image: Image,
    transposed: bool,
    rhs: impl Fn(usize, usize) -> f32,
) {
    let data: Vec<f32> = (0..images * height * width * CHANNELS)
        .map(|at| image(at / CHANNELS / width, at / CHANNELS % width, at % CHANNELS))
        .collect();
    let [lines, length] = [height + 2 * paddings[0] - 2, width + 2 * paddings[1] - 2];
    let rows = if transposed { 9 * CHANNELS } else { images * lines * length };
    let right: Vec<f32> = (0..steps.end * COLUMNS).map(|at| rhs(at / COLUMNS, at % COLUMNS)).collect();
    let patch = |pixel: usize, feature: usize| {
        let row = (pixel / length % lines + feature % 9 / 3).wrapping_sub(paddings[0]);
        let column = (pixel % length + feature % 3).wrapping_sub(paddings[1]);
        let at = || ((pixel / length / lines * height + row) * width + column) * CHANNELS + feature / 9;
        if row < height && column < width { data[at()] } else { 0.0 }
    };
    let mut expected = vec![(0.0, 0.0); rows * COLUMNS];
    for (row, step) in (0..rows).flat_map(|row| steps.clone().map(move |step| (row, step))) {
        let left = f64::from(if transposed { patch(step, row) } else { patch(row, step) });
        for ((sum, sizes), &right) in expected[row * COLUMNS..][..COLUMNS].iter_mut().zip(&right[step * COLUMNS..]) {
            (*sum, *sizes) = (*sum + left * f64::from(right), *sizes + left.abs() * f64::from(right != 0.0));
        }
    }

    let [down, across] = [[height, width * CHANNELS, lines, paddings[0]], [width, CHANNELS, length, paddings[1]]]
        .map(|numbers| numbers.map(|number| number as isize))
        .map(|[input_size, pitch, output_size, padding]| WindowAxis {
            input_size,
            pitch,
            output_size,
            kernel_size: 3,
            stride: 1,
            dilation: 1,
            padding,
        });
    let image_stride = down.input_size * down.pitch;
    let im2col = Im2col { data: data.as_ptr(), image_stride, channel_stride: 1, down, across, transposed };
    let rhs = Rhs::F32(Matrix { data: right.as_ptr(), rows: Stride::even(COLUMNS), columns: Stride::even(1) });
    let lhs = Lhs::Im2col(im2col);
    let matmul =
        Matmul { batches: 1, m: rows, k: steps.len(), n: COLUMNS, lhs, rhs, rhs_padded: false, may_round: false };
    for isa in Isa::available() {
        let what = format!("{what}, {}", isa.name());
        let [result, shared] = [1, 2]
            .map(|threads| run(winograd::routine_for(&matmul).unwrap(), matmul, steps.clone(), (isa, threads), &what));
        assert!(result == shared, "threads change bits for {what}");
        for (at, (&found, &(sum, sizes))) in result.iter().zip(&expected).enumerate() {
            assert!(
                (f64::from(found) - sum).abs() <= TOLERANCE * sizes,
                "result {at} is {found}, not {sum}, for {what}"
            );
        }
    }
}

/// The smaller image has so few tiles that its weights are transformed in registers.
fn check_convolution(what: &str, image: Image, has_weight: impl Fn(usize, usize) -> bool) {
    let weight =
        |feature: usize, column| if has_weight(feature, column) { noise([feature, column, 0, 1]) } else { 0.0 };
    [7, 14].into_iter().for_each(|side| check(what, side, image, false, weight));
}

#[test]
fn a_huge_pixel_spoils_no_other_window() {
    for (index, huge) in [1e20, -1e10, 1e6, 1e5, 1e4, 1e3].into_iter().enumerate() {
        let image = |row, column, channel| match (row, column) == (index, 3 + index % 3) && channel <= 30 * (index % 2)
        {
            true => huge,
            false => pixel(row, column, channel),
        };
        check_convolution(&format!("a pixel of {huge}"), &image, |_, _| true);
        check_convolution(&format!("a pixel of {huge} and one weight"), &image, |feature, _| feature % 9 == 8);
    }
}

#[test]
fn a_huge_pixel_that_few_columns_read_spoils_no_other_window() {
    for (index, huge) in [1e20, 1e6, 65535.0, -9999.0].into_iter().enumerate() {
        let image = |row, column, channel| match (row, column, channel) == (index + 1, 5 - index, 4) {
            true => huge,
            false => 1.0 + pixel(row, column, channel) / 2.0,
        };
        check_convolution(&format!("{huge} and a diagonal"), &image, |feature, column| {
            feature / 9 == column % CHANNELS
        });
        check_convolution(&format!("{huge} and blocks"), &image, |feature, column| feature / 9 / 4 == column / 6);
    }
}

#[test]
fn a_window_of_zeros_gives_zero() {
    let blob = |row: usize, column: usize| (2..6).contains(&row) && (5..7).contains(&column);
    let image = |row, column, channel| if blob(row, column) { pixel(row, column, channel) } else { 0.0 };
    check_convolution("a zero background", &image, |_, _| true);
    // The gradient of one output of a causal convolution reaches no later input.
    check_convolution("a causal mask", &|row, column, _| f32::from((row, column) == (5, 2)), |feature, _| {
        feature % 9 > 4
    });
    let partly =
        |row, column, channel| if channel < 20 { image(row, column, channel) } else { pixel(row, column, channel) };
    check_convolution("one column that sees only zeros", &partly, |feature, column| column != 37 || feature < 20 * 9);
}

#[test]
fn a_weights_gradient_ignores_pixels_that_have_no_gradient() {
    let is_masked = |pixel: usize| (4..7).contains(&(pixel / 14)) && (5..8).contains(&(pixel % 14));
    let gradient = |pixel, column| if is_masked(pixel) { 0.0 } else { noise([pixel, column, 0, 2]) };
    for huge in [1e20, 1e6, 1e4] {
        let image = |row, column, channel| {
            if (row, column, channel % 3) == (5, 6, 0) { huge } else { pixel(row, column, channel) }
        };
        check(&format!("a masked pixel of {huge}"), 14, &image, true, gradient);
    }
    let alone = |row, column, channel| if (row, column) == (5, 6) { pixel(row, column, channel) } else { 0.0 };
    check("a masked pixel on a zero background", 14, &alone, true, gradient);
}

#[test]
fn a_unit_that_is_nearly_dead_gets_exact_zeros() {
    // These have a gradient at a corner, along an edge, or at a few inner pixels.
    let is_live = |pixel: usize, column: usize| match column % 7 {
        0 => pixel == 0,
        1 => pixel % 14 == 13,
        2 => pixel % 61 == column,
        _ => true,
    };
    let gradient = |pixel, column| if is_live(pixel, column) { noise([pixel, column, 0, 2]) } else { 0.0 };
    check("sparse columns", 14, &|row, column, channel| pixel(row, column, channel).max(0.0), true, gradient);
    let image = |row, column, channel| if channel % 5 > 0 || row == 0 { pixel(row, column, channel) } else { 0.0 };
    check("sparse columns and channels", 14, &image, true, gradient);
}

#[test]
fn sparse_units_have_their_sums_for_any_padding_and_run_of_pixels() {
    // Every pixel is zero or near 1 in size, so that a sum of a single term is not small by chance.
    let rare = |seed| Some(noise(seed)).filter(|value| value.abs() > 0.99).unwrap_or(0.0);
    let image = |row, column, channel| match channel % 4 {
        0 => rare([row, column, channel, 3]),
        _ => pixel(row, column, channel).signum(),
    };
    let gradient = |pixel, column| match column % 3 {
        0 => rare([pixel, column, 0, 4]),
        _ => noise([pixel, column, 0, 2]),
    };
    for (sizes, paddings, steps) in
        [([2, 9, 40], [0, 2], 50..500), ([2, 9, 40], [2, 0], 400..836), ([30, 5, 3], [1, 1], 7..440)]
    {
        check_steps(&format!("{sizes:?} padded by {paddings:?}"), sizes, paddings, steps, &image, true, gradient);
    }
}
