//! Values at which a plausible formula goes wrong.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, devices, random};

#[model]
mod net {
    const LONG: usize = 5_000_003;

    pub fn long_sums(x: Tensor![LONG]) -> (f32, Tensor![3]) {
        (x.sum(), x[1..LONG - 1].reshape([-1, 3]).mean(0))
    }

    pub fn long_map(x: Tensor![N <= LONG]) -> Tensor![N] {
        x * 2 + 1
    }

    pub fn variance(x: Tensor![N <= 64]) -> f32 {
        x.var(correction = 0)
    }

    pub fn loss(x: Tensor![2, 2], y: Tensor![2, dtype = u32]) -> (f32, Tensor![2, 2]) {
        let loss = cross_entropy(x, y);
        (loss, grad(loss, x))
    }

    pub fn softmax(x: Tensor![2]) -> Tensor![2] {
        x.softmax(0)
    }

    pub fn spread(x: Tensor![1, 2, 3, 1], w: Tensor![2, 1, 3, 1]) -> Tensor![1, 2, 7, 1] {
        conv_transpose2d(x, w, stride = [2, 1], groups = 2)
    }

    pub fn saturated(x: Tensor![4]) -> (Tensor![4], Tensor![4], Tensor![4]) {
        (x.tanh(), x.gelu(), x.gelu(approximate = "tanh"))
    }
}

#[test]
fn long_sums_keep_their_accuracy() -> Result<()> {
    let x: Vec<f32> = random(0, 5_000_003).iter().map(|value| value + 100.0).collect();
    let sum: f64 = x.iter().copied().map(f64::from).sum();
    let means = [1, 2, 3]
        .map(|first| x[first..x.len() - 1].iter().step_by(3).copied().map(f64::from).sum::<f64>() / 1_666_667.0);
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        let (got_sum, got_means) = net::long_sums(&mut ws, &x)?;
        assert_close(&[got_sum], &[sum], 2e-7, "the sum");
        assert_close(&got_means.to_vec()?, &means, 2e-7, "the means");
    }
    Ok(())
}

#[test]
fn streamed_results_arrive_at_any_alignment() -> Result<()> {
    let (x, mut out) = (random(0, 5_000_003), vec![0.0; 5_000_010]);
    for (start, target) in devices().enumerate().map(|(index, target)| (index % 2 * 3, target)) {
        out.fill(-7.0);
        net::long_map_into(&mut Workspace::new(target)?, &x, &mut out[start..][..x.len()])?;
        assert!(out[start..].iter().zip(&x).all(|(got, x)| *got == x * 2.0 + 1.0));
        assert!(out[..start].iter().chain(&out[start + x.len()..]).all(|&outside| outside == -7.0));
    }
    Ok(())
}

#[test]
fn an_infinity_reaches_only_its_own_window_in_a_strided_depthwise_gradient() -> Result<()> {
    const INF: f32 = f32::INFINITY;
    for target in devices() {
        let found = net::spread(&mut Workspace::new(target)?, &[1.0, INF, 1.0, 1.0, 1.0, 1.0], &[1.0; 6])?.to_vec()?;
        assert_eq!(found, [1.0, 1.0, INF, INF, INF, 1.0, 1.0, 1.0, 1.0, 2.0, 1.0, 2.0, 1.0, 1.0]);
    }
    Ok(())
}

#[test]
fn hard_values() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        assert_eq!(net::variance(&mut ws, &[50000.0, 50001.0, 50002.0, 50003.0])?, 1.25);
        assert_eq!(net::variance(&mut ws, &[777.0; 64])?, 0.0);

        let (mut ws, scores) = (Workspace::new(target)?, [0.0, 0.0, 5.0, -5.0]);
        let (loss, gradient) = net::loss(&mut ws, &scores, &[0, u32::MAX])?;
        assert_eq!((loss, gradient.to_vec()?), (std::f32::consts::LN_2, vec![-0.5, 0.5, 0.0, 0.0]));
        let (loss, gradient) = net::loss(&mut ws, &scores, &[u32::MAX; 2])?;
        assert_eq!((loss.is_nan(), gradient.to_vec()?), (true, vec![0.0; 4]));

        let mut ws = Workspace::new(target)?;
        assert_eq!(net::softmax(&mut ws, &[-2e4, -2e4])?.to_vec()?, [0.5, 0.5]);
        assert_eq!(net::softmax(&mut ws, &[f32::NEG_INFINITY, 0.0])?.to_vec()?, [0.0, 1.0]);
        assert!(net::softmax(&mut ws, &[f32::NEG_INFINITY; 2])?.to_vec()?.iter().all(|value| value.is_nan()));

        let mut ws = Workspace::new(target)?;
        let (tanh, gelu, tanh_gelu) = net::saturated(&mut ws, &[-100.0, -12.0, 12.0, 100.0])?;
        assert_eq!(tanh.to_vec()?, [-1.0, -1.0, 1.0, 1.0]);
        assert_eq!([gelu.to_vec()?, tanh_gelu.to_vec()?], [[0.0, 0.0, 12.0, 100.0]; 2]);
    }
    Ok(())
}
