//! A convolution's result follows from its own window, at sizes that the CPU gives to Winograd's algorithm.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, random};

const CHANNELS: usize = 16;
const SIDE: usize = 16;
const PIXELS: usize = SIDE * SIDE;

#[model]
mod net {
    /// The result, and the gradients of the input, the weight and a zero bias before a ReLU.
    pub fn convolve(
        x: Tensor![1, 16, 16, 16],
        weight: Tensor![16, 16, 3, 3],
        cotangent: Tensor![1, 16, 16, 16],
    ) -> (Tensor![1, 16, 16, 16], Tensor![1, 16, 16, 16], Tensor![16, 16, 3, 3], Tensor![16]) {
        let y = conv2d(x, weight, padding = 1);
        let loss = (y * cotangent).sum();
        (y, grad(loss, x), grad(loss, weight), grad(y.relu().sum(), y).sum([0, 2, 3]))
    }

    /// So many channels and so few pixels get split-K.
    pub fn convolve_deep(x: Tensor![1, 12, 12, 1024], weight: Tensor![16, 1024, 3, 3]) -> Tensor![1, 16, 12, 12] {
        conv2d(x.permute([0, 3, 1, 2]), weight, padding = 1)
    }
}

fn convolve(x: &[f32], weight: &[f32], cotangent: &[f32]) -> Result<[Vec<f32>; 4]> {
    let mut ws = Workspace::new(&device())?;
    let (y, dx, dw, db) = net::convolve(&mut ws, x, weight, cotangent)?;
    Ok([y.to_vec()?, dx.to_vec()?, dw.to_vec()?, db.to_vec()?])
}

/// How many rows or columns an element lies from the pixel in row 6 and column 9.
fn distance(at: usize) -> usize {
    (at % PIXELS / SIDE).abs_diff(6).max((at % SIDE).abs_diff(9))
}

fn image(seed: u64, value: impl Fn(usize, f32) -> f32) -> Vec<f32> {
    random(seed, CHANNELS * PIXELS).into_iter().enumerate().map(|(at, drawn)| value(at, drawn)).collect()
}

#[test]
fn a_no_data_pixel_reaches_only_its_windows() -> Result<()> {
    let weight = random(1, CHANNELS * CHANNELS * 9);
    let cotangent = image(2, |at, drawn| if distance(at) > 1 { drawn } else { 0.0 });
    let with = |pixel: f32| {
        convolve(&image(3, |at, drawn| if distance(at) == 0 { pixel } else { drawn }), &weight, &cotangent)
    };
    let far = |y: &[f32]| (0..y.len()).filter(|&at| distance(at) > 1).map(|at| y[at]).collect::<Vec<_>>();
    let [expected, _, expected_gradient, _] = with(0.0)?;
    for pixel in [1e20, -9999.0] {
        let [y, _, gradient, _] = with(pixel)?;
        assert_close(&far(&y), &far(&expected), 2e-5, "the results beyond the pixel");
        assert_close(&gradient, &expected_gradient, 2e-5, "the weight's gradient");
    }
    Ok(())
}

#[test]
fn a_zero_background_opens_no_relu() -> Result<()> {
    let x = image(1, |at, drawn| if distance(at) < 3 { drawn.abs() + 0.1 } else { 0.0 });
    let weight: Vec<f32> = random(2, CHANNELS * CHANNELS * 9).iter().map(|drawn| drawn.abs()).collect();
    let [y, _, _, opened] = convolve(&x, &weight, &x)?;
    assert!((0..y.len()).all(|at| (y[at] == 0.0) == (distance(at) > 3)));
    assert_eq!(opened, [49.0; CHANNELS]);
    Ok(())
}

#[test]
fn a_causal_mask_passes_no_gradient_to_later_inputs() -> Result<()> {
    let mut weight = random(1, CHANNELS * CHANNELS * 9);
    weight.chunks_mut(9).for_each(|taps| taps[4..].fill(0.0));
    let cotangent = image(2, |at, drawn| if distance(at) == 0 { drawn } else { 0.0 });
    let [_, gradient, ..] = convolve(&image(3, |_, drawn| drawn), &weight, &cotangent)?;
    let is_seen = |at: usize| distance(at) == 1 && at % PIXELS < 6 * SIDE + 9;
    assert!((0..gradient.len()).all(|at| (gradient[at] != 0.0) == is_seen(at)));
    Ok(())
}

#[test]
fn each_piece_of_a_long_sum_has_its_own_channels() -> Result<()> {
    let x: Vec<f32> = (0..144 * 1024).map(|at| (1 + at % 1024 / 256) as f32).collect();
    let y = net::convolve_deep(&mut Workspace::new(&device())?, &x, &vec![1.0; 16 * 1024 * 9])?.to_vec()?;
    let inside = |at: usize| if at.is_multiple_of(11) { 2.0 } else { 3.0 };
    let expected: Vec<f32> = (0..16 * 144).map(|at| 2560.0 * inside(at / 12 % 12) * inside(at % 12)).collect();
    assert_close(&y, &expected, 1e-5, "the sums");
    Ok(())
}
