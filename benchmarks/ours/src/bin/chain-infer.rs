//! Seven elementwise operations and four scalars over 12 million floats: one kernel, no temporary.

use tensor_benchmarks::{Case, Outcome, Target, device};
use tensor_core::prelude::*;

#[model]
mod math {
    use tensor_benchmarks::models::chain::elementwise_chain;

    const N: usize = 12_000_000;

    pub fn chain(x: Tensor![N], y: Tensor![N], slope: f32) -> Tensor![N] {
        elementwise_chain(x, y, slope, 3.0)
    }
}

type Signal = Tensor![12_000_000, device = Target];

fn main() -> Outcome {
    let (case, device) = (Case::from_arguments()?, device()?);
    let mut ws = Workspace::new(&device)?;
    let x = Signal::from_slice(&device, &case.read::<f32>("x0")?)?;
    let y = Signal::from_slice(&device, &case.read::<f32>("x1")?)?;
    let mut out = Signal::zeros(&device)?;

    math::chain_into(&mut ws, &x, &y, 0.2, &mut out)?;
    case.write("output", &out.to_vec()?)?;
    case.time(|| {
        math::chain_into(&mut ws, &x, &y, 0.2, &mut out)?;
        device.synchronize()
    })
}
