//! Attributes on fields, sequences of blocks, and parameters of any type, across an import.

use crate::{keys, saved};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::device;

#[model]
mod parts {
    /// Multiplies by its weight, and counts the calls in training mode.
    struct Counting {
        #[init(constant(2.0))]
        weight: Param![],
        calls: Buffer![],
    }

    impl Counting {
        fn forward(&self, x: Tensor) -> Tensor {
            if training() {
                self.calls.assign(self.calls + 1.0);
            }
            x * self.weight
        }
    }

    type Two = [Counting; 2];

    struct Net<const FROZEN: bool, const TAIL: bool = false> {
        #[key = "features.0"]
        stem: Counting,
        #[frozen(FROZEN)]
        body: Two,
        #[when(TAIL)]
        #[frozen]
        #[key = "head"]
        tail: (Relu, Counting),
    }

    impl Net {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![]) -> f32 {
            let y = self.body(self.stem(x));
            let loss = if TAIL { self.tail(y) } else { y };
            opt.step(self, loss.backward());
            loss
        }
    }

    struct Window<const SIZE: _, const STRIDE: _ = 1, const PADDING: _ = 0> {
        #[init(ones)]
        weight: Param![side(SIZE, 0), side(SIZE, 1)],
    }

    fn side(sizes: _, axis: usize) -> usize {
        if sizes == 1 { 1 } else { sizes[axis] }
    }

    impl Window {
        fn code(&self) -> f32 {
            self.weight.sum() + 100 * side(STRIDE, 1) + if PADDING == "same" { 0.5 } else { 0.0 }
        }
    }
}

#[model]
mod net {
    use super::parts::{Net, Window};

    pub type Thawed = Net<false>;
    pub type Frozen = Net![true, tail = true];

    const ONE: usize = 1;

    pub struct Windows {
        all: (Window<ONE, 1>, Window![[3, 5], padding = "same"], Window![(2, 4), stride = (1, 2), padding = [1, 1]]),
    }

    impl Windows {
        pub fn codes(&self) -> (f32, f32, f32) {
            self.all.map(|window| window.code())
        }
    }
}

#[test]
fn every_part_of_a_thawed_instance_trains() -> Result<()> {
    let target = device();
    let mut model = net::Thawed::init(&target, 0)?;
    let mut opt = Adam::new(&model)?;
    assert_eq!(model.train(&mut Workspace::new(&target)?, &mut opt, &[1.0])?, 8.0);
    let blocks = ["body.0", "body.1", "features.0"];
    assert_eq!(keys(&model)?, blocks.map(|block| [format!("{block}.calls"), format!("{block}.weight")]).concat());
    for block in blocks {
        assert_eq!(model.get(&format!("{block}.calls"))?, [1.0]);
        assert!(model.get(&format!("{block}.weight"))?[0] < 2.0);
    }
    Ok(())
}

#[test]
fn frozen_parts_evaluate_stay_and_pass_gradients_on() -> Result<()> {
    let target = device();
    let mut model = net::Frozen::init(&target, 0)?;
    let mut opt = Adam::new(&model)?;
    opt.betas.0 = 0.5;
    assert_eq!(model.train(&mut Workspace::new(&target)?, &mut opt, &[1.0])?, 16.0);
    for block in ["body.0", "body.1", "head.1"] {
        assert_eq!(
            (model.get(&format!("{block}.calls"))?, model.get(&format!("{block}.weight"))?),
            (vec![0.0], vec![2.0])
        );
    }
    assert_eq!(model.get("features.0.calls")?, [1.0]);
    let state = saved(|path| opt.save(path))?;
    assert_eq!(state["features.0.weight.exp_avg"], [4.0]);
    assert!(state.keys().all(|key| key.starts_with("features.0.weight.")), "{state:?}");
    Ok(())
}

#[test]
fn a_parameter_typed_with_an_underscore_takes_any_constant() -> Result<()> {
    let target = device();
    assert_eq!(net::Windows::init(&target, 0)?.codes(&mut Workspace::new(&target)?)?, (101.0, 115.5, 208.0));
    Ok(())
}
