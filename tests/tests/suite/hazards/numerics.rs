use super::{LENGTHS, check, repeated};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, devices};

#[model]
mod net {
    pub fn normalised(x: Tensor![64]) -> Tensor![64] {
        x.layer_norm([64])
    }

    pub fn logistic(x: Tensor![N <= 67]) -> (Tensor![N], Tensor![N]) {
        let y = x.sigmoid();
        (y, grad(y.sum(), x))
    }

    pub fn logit_loss(x: Tensor![N <= 67], target: Tensor![N]) -> (f32, Tensor![N]) {
        let loss = binary_cross_entropy_with_logits(x, target);
        (loss, grad(loss, x))
    }

    pub fn gelus(x: Tensor![N <= 67]) -> (Tensor![N], Tensor![N], Tensor![N], Tensor![N]) {
        let y = x.gelu(approximate = "tanh");
        (y, grad(y.sum(), x), x.gelu(), x.tanh())
    }

    pub fn maxima(x: Tensor![N <= 67], image: Tensor![1, 2, 2]) -> (Tensor![N], f32) {
        (x.relu(), image.max_pool2d(2).sum())
    }
}

#[test]
fn layer_norm_of_equal_large_values_is_zero() -> Result<()> {
    for target in devices() {
        assert_eq!(net::normalised(&mut Workspace::new(target)?, &[777.0; 64])?.to_vec()?, [0.0; 64]);
    }
    Ok(())
}

#[test]
fn a_saturated_sigmoid_has_a_finite_gradient() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        for length in LENGTHS {
            let (y, gradient) = net::logistic(&mut ws, &repeated(&[-200.0, 0.0, 200.0], 0, length))?;
            assert_eq!(y.to_vec()?, repeated(&[0.0, 0.5, 1.0], 0, length));
            assert_eq!(gradient.to_vec()?, repeated(&[0.0, 0.25, 0.0], 0, length));
        }
    }
    Ok(())
}

#[test]
fn a_confidently_wrong_logit_has_a_finite_loss_and_gradient() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        for length in [2].into_iter().chain(LENGTHS) {
            let (x, wanted) = (repeated(&[-200.0, 200.0], 0, length), repeated(&[1.0, 0.0], 0, length));
            let ((loss, gradient), share) = (net::logit_loss(&mut ws, &x, &wanted)?, 1.0 / length as f32);
            assert_close(&[loss], &[200.0], 1e-6, "the loss");
            check(gradient, &repeated(&[-share, share], 0, length), "the gradient")?;
        }
    }
    Ok(())
}

#[test]
fn tanh_does_not_overflow_inside_gelu() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        for length in LENGTHS {
            // Three elements hold all four values only over two calls.
            for first in [0, 1] {
                let all = |pattern: [f32; 4]| repeated(&pattern, first, length);
                let (y, gradient, _, tanh) = net::gelus(&mut ws, &all([-100.0, -12.0, 12.0, 100.0]))?;
                assert_eq!(y.to_vec()?, all([0.0, 0.0, 12.0, 100.0]));
                assert_eq!(gradient.to_vec()?, all([0.0, 0.0, 1.0, 1.0]));
                assert_eq!(tanh.to_vec()?, all([-1.0, -1.0, 1.0, 1.0]));
            }
            let (tanh_form, _, erf_form, _) = net::gelus(&mut ws, &vec![1.0; length])?;
            check(tanh_form, &vec![0.841192; length], "the tanh form")?;
            check(erf_form, &vec![0.8413447; length], "the erf form")?;
        }
    }
    Ok(())
}

#[test]
fn relu_and_max_pooling_keep_a_nan() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        for length in LENGTHS {
            let between_nans = |value: f32| [vec![f32::NAN], vec![value; length - 2], vec![f32::NAN]].concat();
            let (y, pooled) = net::maxima(&mut ws, &between_nans(-1.0), &[1.0, f32::NAN, 3.0, 2.0])?;
            assert_close(&y.to_vec()?, &between_nans(0.0), 0.0, "the ReLU");
            assert!(pooled.is_nan(), "{pooled}");
        }
    }
    Ok(())
}
