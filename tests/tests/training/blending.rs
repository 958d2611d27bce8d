use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, random};

#[model]
mod net {
    pub struct Net {
        layer: Linear<3, 19>,
        norm: BatchNorm1d<19>,
        mask: Buffer![2, dtype = bool],
        #[frozen]
        fixed: Linear<2, 2>,
    }

    impl Net {
        pub fn follow(&mut self, source: &Self, weight: f32) {
            self.lerp_(source, weight);
        }
    }

    pub struct Twins {
        #[allow(unused)]
        online: Linear<1, 1>,
        target: Linear<1, 1>,
    }

    impl Twins {
        pub fn train(&mut self, opt: &mut Sgd<Self>) {
            opt.step(self.online, self.online.weight.sum().backward());
            self.target.lerp_(self.online, 0.25);
        }
    }
}

#[test]
fn floats_move_and_integers_are_copied() -> Result<()> {
    for (target, weight) in devices().flat_map(|target| [0.005, 0.75, 1.0].map(|weight| (target, weight))) {
        let (before, mut source) = (net::Net::init(target, 0)?, net::Net::init(target, 1)?);
        source.set("norm.running_var", &random(2, 19))?;
        source.set("norm.num_batches_tracked", &[7.0])?;
        source.set("mask", &[0.0, 1.0])?;
        let mut model = before.to(target)?;
        model.follow(&mut Workspace::new(target)?, &source, weight)?;
        for key in ["layer.weight", "layer.bias", "norm.running_var"] {
            let pairs = before.get(key)?.into_iter().zip(source.get(key)?);
            let expected: Vec<f32> = pairs.map(|(old, new)| old * (1.0 - weight) + new * weight).collect();
            assert_close(&model.get(key)?, &expected, if weight == 1.0 { 0.0 } else { 1e-6 }, key);
        }
        assert_eq!((model.get("norm.num_batches_tracked")?, model.get("mask")?), (vec![7.0], vec![0.0, 1.0]));
        assert_eq!(model.get("fixed.weight")?, before.get("fixed.weight")?);
    }
    Ok(())
}

#[test]
fn a_target_follows_the_weights_after_the_step() -> Result<()> {
    let target = device();
    let mut model = net::Twins::init(&target, 0)?;
    model.set("online.weight", &[9.0])?;
    model.set("target.weight", &[4.0])?;
    let mut opt = Sgd::new(&model)?;
    opt.lr = 1.0;
    model.train(&mut Workspace::new(&target)?, &mut opt)?;
    assert_eq!((model.get("online.weight")?, model.get("target.weight")?), (vec![8.0], vec![5.0]));
    Ok(())
}
