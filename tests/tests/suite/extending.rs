//! Gradients that the user writes, and operations in Rust.

use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device};

fn scaled(x: &[f32], factor: &[f32], is_kept: &[bool], width: usize, out: &mut [f32]) {
    assert!(x.len().is_multiple_of(width) && out.iter().all(|&start| start == 0.0) && factor[0] != 13.0);
    out.iter_mut()
        .zip(x.iter().zip(is_kept))
        .filter(|(_, (_, is_kept))| **is_kept)
        .for_each(|(out, (x, _))| *out = x * factor[0]);
}

fn halved(x: &[f32], out: &mut [f32]) {
    assert!(x[0] != 13.0);
    out.iter_mut().zip(x).for_each(|(out, x)| *out = x / 2.0);
}

#[model]
mod net {
    fn clipped(x: Tensor) -> Tensor {
        x.with_gradient(x, |grad| grad.clamp(-1.0, 1.0))
    }

    #[checkpoint]
    fn clipped_square(x: Tensor) -> Tensor {
        clipped(x * x)
    }

    pub fn slopes(x: Tensor![B <= 4], w: Tensor![2, 2]) -> (Tensor![B], Tensor![B], Tensor![B], Tensor![1, 2]) {
        let cube = x.detach().pow(3).with_gradient(x, |grad| grad * 3.0 * x * x);
        let start = w[..1] * 1.0;
        // The backward function multiplies by the weight itself, where the true one would by its transpose.
        let turn = |h, _| (h.matmul(w).with_gradient(h, |grad| grad.matmul(w)), ());
        (
            grad((clipped(x) * x.detach()).sum(), x),
            grad((clipped_square(x) * 5.0).sum(), x),
            grad(grad(cube.sum(), x).sum(), x),
            grad(scan(turn, start, x).0[[0, 0]], start),
        )
    }

    pub struct Counter(Buffer![]);

    impl Counter {
        pub fn add(&mut self, x: Tensor![B <= 4, 2], factor: f32) -> Tensor![2, B] {
            let y = rust!(super::scaled, [x.t(), factor, x.t() > 0.0, B], x.t()) + 1.0;
            self.0.assign(self.0 + y.sum());
            y
        }
    }

    fn half(x: Tensor) -> Tensor {
        rust!(super::halved, [x], x).with_gradient(x, |grad| rust!(super::halved, [grad], grad))
    }

    pub fn halves(x: Tensor![T <= 3, 2], weight: f32) -> (Tensor![2], Tensor![T, 2]) {
        let last = scan(|h, row| (half(h + row), ()), zeros(2), x).0;
        (last, grad(last.sum() * weight, x))
    }
}

#[test]
fn a_backward_function_replaces_the_derivative() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (clipped, recomputed, second, looped) = net::slopes(&mut ws, &[0.5, -3.0], &[1.0, 2.0, 3.0, 4.0])?;
    let all = [clipped.to_vec()?, recomputed.to_vec()?, second.to_vec()?, looped.to_vec()?].concat();
    assert_close(&all, &[0.5, -1.0, 1.0, -6.0, 3.0, -18.0, 7.0, 10.0], 1e-6, "the gradients");
    Ok(())
}

#[test]
fn a_rust_function_gets_row_major_slices_and_its_panic_changes_nothing() -> Result<()> {
    for cpu in [1, 3].map(Cpu::with_threads) {
        let (mut model, mut ws) = (net::Counter::init(&cpu, 0)?, Workspace::new(&cpu)?);
        ws.poison()?;
        let x = [1.0, -2.0, 3.0, 4.0, -5.0, 6.0];
        assert_eq!(model.add(&mut ws, &x, 2.0)?.to_vec()?, [3.0, 7.0, 1.0, 1.0, 9.0, 13.0]);
        assert!(failure(model.add(&mut ws, &x, 13.0)).ends_with("`super::scaled` has panicked"));
        assert_eq!(model.add(&mut ws, &x[..2], 1.0)?.to_vec()?, [2.0, 1.0]);
        assert_eq!(model.get("0")?, [37.0]);
    }
    Ok(())
}

#[test]
fn a_rust_function_works_in_a_scan_and_as_a_gradient() -> Result<()> {
    let mut ws = Workspace::new(&Cpu::new())?;
    let (last, gradient) = net::halves(&mut ws, &[4.0, 8.0, 2.0, 0.0], 4.0)?;
    assert_eq!((last.to_vec()?, gradient.to_vec()?), (vec![2.0, 2.0], vec![1.0, 1.0, 2.0, 2.0]));
    assert!(net::halves(&mut ws, &[4.0, 8.0], 13.0)?.1.to_vec()?.iter().all(|slope| slope.is_nan()));
    assert!(failure(net::halves(&mut ws, &[13.0, 8.0], 1.0)).ends_with("`super::halved` has panicked"));
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
fn a_gpu_refuses_a_rust_function() {
    assert!(failure(Workspace::<net::Halves, _>::new(&device())).ends_with("runs only on the CPU"));
}
