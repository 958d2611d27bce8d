//! Recomputation that draws again, or writes twice.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, random};

#[model]
mod net {
    #[checkpoint]
    fn recomputed(function: _, x: Tensor) -> Tensor {
        function(x)
    }

    pub fn dropped(x: Tensor![1024]) -> (Tensor![1024], Tensor![1024]) {
        let y = recomputed(|x| x.dropout(0.5), x);
        (y, grad(y.sum(), x))
    }

    pub struct Net<const RECOMPUTES: bool>(Linear<4, 4>, BatchNorm1d<4>);
    pub type Plain = Net<false>;
    pub type Frugal = Net<true>;

    impl<const RECOMPUTES: bool> Net<RECOMPUTES> {
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![3, 4]) -> f32 {
            let run = |function, x| if RECOMPUTES { recomputed(function, x) } else { function(x) };
            let layer = |x| self.0(x).dropout(0.3).tanh();
            let nested = run(|x| self.1(run(layer, x).dropout(0.3)), x);
            let loss = scan(|h, row| (run(layer, h + row), ()), nested[0], nested).0.square().sum();
            opt.step(self, loss.backward());
            loss
        }
    }
}

#[test]
fn the_gradient_drops_what_the_result_dropped() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (y, gradient) = net::dropped(&mut ws, &[1.0; 1024])?;
    assert_eq!(y.to_vec()?, gradient.to_vec()?);
    assert!((400..624).contains(&y.to_vec()?.iter().filter(|&&kept| kept == 2.0).count()));
    Ok(())
}

#[test]
fn two_steps_agree_also_when_nested_and_inside_a_scan() -> Result<()> {
    fn trained<M: net::AnyNet>(device: &M::Device) -> Result<Vec<f32>> {
        let mut model = M::init(device, 0)?;
        let (mut opt, mut ws) = (Sgd::new(&model)?, Workspace::new(device)?);
        opt.lr = 0.1;
        ws.seed(5);
        let mut all =
            (0..2).map(|step| model.train(&mut ws, &mut opt, &random(step, 12))).collect::<Result<Vec<_>>>()?;
        model.keys().into_iter().try_for_each(|key| model.get(key).map(|values| all.extend(values))).map(|()| all)
    }
    assert_close(&trained::<net::Frugal<_>>(&device())?, &trained::<net::Plain<_>>(&device())?, 1e-5, "the run");
    Ok(())
}
