use super::{LENGTHS, check};
use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, devices};

#[model]
mod net {
    pub fn looked_up(table: Tensor![3, 1], ids: Tensor![3, dtype = u32], dy: Tensor![3, 1]) -> Tensor![3, 1] {
        grad((embedding(ids, table) * dy).sum(), table)
    }

    pub fn classified(x: Tensor![1, 2], y: Tensor![1, dtype = u32]) -> f32 {
        cross_entropy(x, y)
    }

    pub fn outer_sum(a: Tensor![2, 1], b: Tensor![1, 3], dy: Tensor![2, 3]) -> (Tensor![2, 1], Tensor![1, 3]) {
        let loss = ((a + b) * dy).sum();
        (grad(loss, a), grad(loss, b))
    }

    pub fn first_outputs(x: Tensor![3], scores: Tensor![2]) -> (Tensor![3], Tensor![2]) {
        (grad(x.layer_norm([3])[0], x), grad(scores.softmax(0)[0], scores))
    }

    pub fn rejoined(x: Tensor![N <= 67], y: Tensor![N]) -> (Tensor![N], Tensor![N]) {
        let (h, g) = (3 * x, 3 * y);
        (grad((h * h + h).sum(), x), grad((g + g * g).sum(), y))
    }

    pub struct Point {
        #[init(ones)]
        p: Param![67],
        #[init(ones)]
        #[allow(unused)]
        unused: Param![1],
    }

    impl Point {
        pub fn adam(&mut self, opt: &mut Adam<Self>, gradient: f32) {
            opt.step(self, (self.p * gradient).sum().backward());
        }

        pub fn adamw(&mut self, opt: &mut AdamW<Self>, gradient: f32) {
            opt.step(self, (self.p * gradient).sum().backward());
        }
    }
}

#[test]
fn repeated_indices_add_their_gradients() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        assert_eq!(net::looked_up(&mut ws, &[0.0; 3], &[2, 0, 2], &[1.0, 10.0, 100.0])?.to_vec()?, [10.0, 0.0, 101.0]);
    }
    Ok(())
}

#[test]
fn an_index_just_past_the_end_is_an_error() -> Result<()> {
    for target in devices() {
        assert_eq!(
            failure(net::looked_up(&mut Workspace::new(target)?, &[0.0; 3], &[2, 3, 2], &[1.0; 3])),
            "OutOfRange: `ids` holds the index 3, but each must be below 3"
        );
        assert_eq!(
            failure(net::classified(&mut Workspace::new(target)?, &[0.0; 2], &[2])),
            "OutOfRange: `y` holds the class 2, but each must be below 2"
        );
    }
    Ok(())
}

#[test]
fn a_two_sided_broadcast_is_undone_on_each_side() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        let (da, db) = net::outer_sum(&mut ws, &[0.0; 2], &[0.0; 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        assert_eq!((da.to_vec()?, db.to_vec()?), (vec![6.0, 15.0], vec![5.0, 7.0, 9.0]));
    }
    Ok(())
}

#[test]
fn gradients_pass_through_layer_norm_and_softmax() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        let (normed, softened) = net::first_outputs(&mut ws, &[1.0, 2.0, 4.0], &[0.0; 2])?;
        check(normed, &[0.2290823, -0.3436199, 0.1145376], "layer norm's gradient")?;
        assert_eq!(softened.to_vec()?, [0.25, -0.25]);
    }
    Ok(())
}

#[test]
fn branches_that_rejoin_add_up_in_either_order() -> Result<()> {
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        for length in LENGTHS {
            let (square_first, square_last) = net::rejoined(&mut ws, &vec![2.0; length], &vec![2.0; length])?;
            assert_eq!([square_first.to_vec()?, square_last.to_vec()?].concat(), vec![39.0; 2 * length]);
        }
    }
    Ok(())
}

#[test]
fn decay_tells_a_zero_gradient_from_none() -> Result<()> {
    for target in devices() {
        let (mut coupled, mut decoupled) = (net::Point::init(target, 0)?, net::Point::init(target, 0)?);
        let (mut adam, mut adamw) = (Adam::new(&coupled)?, AdamW::new(&decoupled)?);
        (adam.lr, adam.weight_decay, adamw.lr, adamw.weight_decay) = (0.1, 0.5, 0.1, 0.5);
        coupled.adam(&mut Workspace::new(target)?, &mut adam, 0.0)?;
        decoupled.adamw(&mut Workspace::new(target)?, &mut adamw, 0.0)?;
        assert_close(&coupled.get("p")?, &[0.9; 67], 1e-6, "Adam's step");
        assert_close(&decoupled.get("p")?, &[0.95; 67], 1e-6, "AdamW's step");
        assert_eq!([coupled.get("unused")?, decoupled.get("unused")?], [[1.0]; 2]);
    }
    Ok(())
}
