use super::check;
use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, devices};

#[model]
mod net {
    pub fn padded(
        x: Tensor![1, 1, 2],
        w: Tensor![1, 1, 1, 3],
    ) -> (Tensor![1, 1, 4], Tensor![1, 1, 2], Tensor![1, 1, 1, 3]) {
        let y = conv_transpose2d(x, w, stride = [1, 2], padding = [0, 1], output_padding = [0, 1]);
        (y, grad(y.sum(), x), grad(y.sum(), w))
    }

    pub fn strided(
        x: Tensor![1, 2],
        w: Tensor![1, 1, 2],
        dy: Tensor![1, 4],
    ) -> (Tensor![1, 4], Tensor![1, 2], Tensor![1, 1, 2]) {
        let y = conv_transpose1d(x, w, stride = 2);
        let loss = (y * dy).sum();
        (y, grad(loss, x), grad(loss, w))
    }

    pub fn tie(x: Tensor![2]) -> Tensor![2] {
        grad(x.amax(0), x)
    }

    pub struct Norm(BatchNorm1d<1>);

    impl Norm {
        pub fn train(&mut self, x: Tensor![B <= 2, 1]) -> Tensor![B, 1] {
            self.0(x)
        }

        pub fn evaluate(&self, x: Tensor![1, 1]) -> Tensor![1, 1] {
            self.0(x)
        }
    }
}

#[test]
fn output_padding_adds_a_cell_that_is_computed_and_differentiated() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        let (y, dx, dw) = net::padded(&mut ws, &[1.0, 2.0], &[1.0, 10.0, 100.0])?;
        assert_eq!(y.to_vec()?, [10.0, 102.0, 20.0, 200.0]);
        assert_eq!((dx.to_vec()?, dw.to_vec()?), (vec![110.0, 111.0], vec![2.0, 3.0, 3.0]));
    }
    Ok(())
}

#[test]
fn a_transposed_convolutions_gradients_keep_stride_and_dilation_apart() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        let (y, dx, dw) = net::strided(&mut ws, &[1.0, 2.0], &[1.0, 10.0], &[1.0, 2.0, 3.0, 4.0])?;
        assert_eq!(y.to_vec()?, [1.0, 10.0, 2.0, 20.0]);
        assert_eq!([dx.to_vec()?, dw.to_vec()?], [[21.0, 43.0], [7.0, 10.0]]);
    }
    Ok(())
}

#[test]
fn amax_shares_a_tie_where_pooling_does_not() -> Result<()> {
    for target in devices() {
        assert_eq!(net::tie(&mut Workspace::new(target)?, &[5.0; 2])?.to_vec()?, [0.5; 2]);
    }
    Ok(())
}

#[test]
fn batch_norm_divides_by_the_biased_variance_and_keeps_the_unbiased() -> Result<()> {
    for target in devices() {
        let (mut model, mut ws) = (net::Norm::init(target, 0)?, Workspace::new(target)?);
        check(model.train(&mut ws, &[1.0, 3.0])?, &[-0.999995, 0.999995], "the batch")?;
        assert!(failure(model.train(&mut ws, &[1.0])).contains("more than one value a channel"));
        let statistics = [model.get("0.running_mean")?, model.get("0.running_var")?].concat();
        assert_close(&statistics, &[0.2, 1.1], 1e-6, "the statistics");
        check(model.evaluate(&mut Workspace::new(target)?, &[1.0])?, &[0.7627667], "the evaluation")?;
    }
    Ok(())
}
