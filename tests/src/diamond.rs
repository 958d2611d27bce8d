//! A request that passes through four compiled parts, two of them side by side.

use tensor_core::Result;
use tensor_core::prelude::*;

pub const WIDTH: usize = 192;

#[model]
pub mod net {
    pub struct Diamond {
        first: Linear<192, 192>,
        second: Linear<192, 192>,
    }

    impl Diamond {
        pub fn stem(&self, x: Tensor![B <= 64, 192]) -> Tensor![B, 192] {
            self.first(x).relu()
        }

        pub fn left(&self, x: Tensor![B <= 64, 192]) -> Tensor![B, 192] {
            self.second(x).relu()
        }
    }

    pub fn right(x: Tensor![B <= 64, 192]) -> Tensor![B, 192] {
        x * 0.5
    }

    pub fn merge(left: Tensor![B <= 64, 192], right: Tensor![B, 192], column: u32) -> Tensor![B] {
        (left + right).index_select(1, column.unsqueeze(0)).squeeze(1)
    }
}

/// All that one request writes.
pub struct Parts<D: Device> {
    pub stem: Workspace<net::DiamondStem, D>,
    pub left: Workspace<net::DiamondLeft, D>,
    pub right: Workspace<net::Right, D>,
    pub merge: Workspace<net::Merge, D>,
}

impl<D: Device> Parts<D> {
    pub fn new(device: &D) -> Result<Parts<D>> {
        Ok(Parts {
            stem: Workspace::new(device)?,
            left: Workspace::new(device)?,
            right: Workspace::new(device)?,
            merge: Workspace::new(device)?,
        })
    }

    pub fn request(
        &mut self,
        cpu: &Cpu,
        model: &net::Diamond<D>,
        x: &[f32],
        column: u32,
        out: &mut [f32],
    ) -> Result<()> {
        let stem = model.stem(&mut self.stem, x)?;
        let (left, right) = cpu.join(|| model.left(&mut self.left, stem), || net::right(&mut self.right, stem));
        net::merge_into(&mut self.merge, left?, right?, column, out)
    }
}
