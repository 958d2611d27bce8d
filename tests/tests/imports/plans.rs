//! Imported code compiles to what the same code does in place.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{device, random};

#[model]
mod local {
    struct Residual<const N: usize> {
        up: Linear![N, 2 * N],
        down: Linear![2 * N, N],
    }

    impl<const N: usize> Residual<N> {
        fn forward(&self, x: Tensor) -> Tensor {
            let y = self.up(x);
            x + self.down(y * y.sigmoid())
        }
    }

    pub struct Net {
        blocks: [Residual<16>; 2],
    }

    impl Net {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 8, 16]) -> f32 {
            let loss = self.blocks(x).square().mean();
            opt.step(self, loss.backward());
            loss
        }
    }
}

#[model]
mod importing {
    use crate::elsewhere::blocks::Residual;

    pub struct Net {
        blocks: [Residual<16>; 2],
    }

    impl Net {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 8, 16]) -> f32 {
            let loss = self.blocks(x).square().mean();
            opt.step(self, loss.backward());
            loss
        }
    }
}

#[test]
fn imported_code_has_the_kernels_keys_and_values_of_local_code() -> Result<()> {
    let (target, x) = (device(), random(0, 5 * 16));
    let (mut here, mut there) = (local::Net::init(&target, 1)?, importing::Net::init(&target, 1)?);
    let (mut here_opt, mut there_opt) = (Adam::new(&here)?, Adam::new(&there)?);
    let (mut here_ws, mut there_ws) = (Workspace::new(&target)?, Workspace::new(&target)?);
    for _ in 0..2 {
        assert_eq!(here.train(&mut here_ws, &mut here_opt, &x)?, there.train(&mut there_ws, &mut there_opt, &x)?);
    }
    assert_eq!(crate::saved(|path| here.save(path))?, crate::saved(|path| there.save(path))?);
    assert_eq!(here_ws.plan().kernels().len(), there_ws.plan().kernels().len());
    assert_eq!(here_ws.plan().arena_bytes(), there_ws.plan().arena_bytes());
    Ok(())
}

const FIRST_LINE: u32 = line!();
#[model]
mod nearby {
    fn curve(x: Tensor) -> Tensor {
        x.tanh()
    }
}

#[model]
mod lines {
    use super::nearby::curve;
    use crate::elsewhere::blocks::swish;
    use renamed_zoo::Student;

    pub fn near(x: Tensor![8]) -> Tensor![8] {
        curve(x)
    }

    pub fn far(x: Tensor![8]) -> Tensor![8] {
        swish(x)
    }

    pub type Pair = Student<2>;
}

/// Counted from `FIRST_LINE`.
fn lines_of<E: tensor_core::Entry>() -> Result<Vec<u32>> {
    let plan = Workspace::<E>::new(&Cpu::with_threads(1))?.plan();
    Ok(plan.kernels().iter().flat_map(|kernel| kernel.lines).map(|line| line - FIRST_LINE).collect())
}

#[test]
fn a_plan_names_only_lines_of_the_importers_file() -> Result<()> {
    assert_eq!(lines_of::<lines::Near>()?, [4]);
    assert_eq!(lines_of::<lines::Far>()?, [19]);
    assert_eq!(lines_of::<lines::PairForward>()?, [22]);
    let plan = Workspace::<lines::Near>::new(&Cpu::with_threads(1))?.plan().to_string();
    assert!(plan.contains(&format!("  line {}   x.tanh()\n", FIRST_LINE + 4)), "{plan}");
    Ok(())
}
