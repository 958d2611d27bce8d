use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, pytorch, read_floats};

#[model]
mod net {
    pub struct Net {
        layer: Linear<5, 19>,
        #[init(ones)]
        #[allow(unused)]
        unused: Param![2],
    }

    /// Steps against the sign of a running sum of gradients.
    #[optimizer]
    #[requires(size > 0.0)]
    pub struct Signs {
        #[default(0.25)]
        pub size: f32,
        total: State,
    }

    impl Signs {
        fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
            self.total.assign(self.total + grad);
            param - self.size * self.total.sign()
        }
    }

    impl Net {
        fn descend(&mut self, opt: _, x: Tensor) {
            opt.step(self, (self.layer(x) / 8).sin().sum().backward());
        }

        pub fn sgd(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 4, 5]) {
            self.descend(opt, x);
        }

        pub fn adam(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 4, 5]) {
            self.descend(opt, x);
        }

        pub fn adamw(&mut self, opt: &mut AdamW<Self>, x: Tensor![B <= 4, 5]) {
            self.descend(opt, x);
        }
    }

    pub struct Point {
        #[init(ones)]
        p: Param![],
    }

    impl Point {
        pub fn adamw(&mut self, opt: &mut AdamW<Self>, gradient: f32) {
            opt.step(self, (self.p * gradient).backward());
        }

        pub fn adam(&mut self, opt: &mut Adam<Self>, gradient: f32) {
            opt.step(self, (self.p * gradient).backward());
        }

        pub fn signs(&mut self, opt: &mut Signs<Self>, gradient: f32) -> f32 {
            opt.step(self, (self.p * gradient).backward());
            self.p
        }
    }
}

/// Four steps, with the model and the optimizer saved and loaded again after each.
macro_rules! against_pytorch {
    ($($name:ident: $optimizer:ident by $method:ident { $($field:ident = $value:expr),* })*) => {$(
        #[test]
        fn $name() -> Result<()> {
            let folder = tempfile::tempdir().unwrap();
            let (model_file, optimizer_file) = (folder.path().join("model"), folder.path().join("optimizer"));
            for target in devices() {
                let mut model = net::Net::init(target, 0)?;
                model.set("layer.weight", &pytorch("smooth.1")[..95])?;
                model.set("layer.bias", &pytorch("smooth.2")[..19])?;
                let (mut opt, mut ws) = ($optimizer::new(&model)?, Workspace::new(target)?);
                $(opt.$field = $value;)*
                for x in pytorch("smooth.3")[..60].chunks(15) {
                    model.$method(&mut ws, &mut opt, x)?;
                    model.save(&model_file)?;
                    opt.save(&optimizer_file)?;
                    model = net::Net::load(target, &model_file)?;
                    opt = $optimizer::load(&model, &optimizer_file)?;
                }
                assert_eq!(model.get("unused")?, [1.0, 1.0]);
                for key in ["layer.weight", "layer.bias"] {
                    assert_close(&model.get(key)?, pytorch(&format!("{}.{key}", stringify!($name))), 2e-6, key);
                }
                for (key, state) in read_floats(&optimizer_file) {
                    if key.starts_with("unused") || stringify!($name) == "sgd" {
                        assert!(state.iter().all(|&value| value == 0.0), "{key} has changed");
                    } else if !key.ends_with("momentum_started") {
                        assert_close(&state, pytorch(&format!("{}.state.{key}", stringify!($name))), 5e-5, &key);
                    }
                }
            }
            Ok(())
        }
    )*};
}

against_pytorch! {
    sgd: Sgd by sgd {}
    sgd_dampened: Sgd by sgd { lr = 0.1, momentum = 0.9, dampening = 0.3, weight_decay = 0.05 }
    sgd_nesterov: Sgd by sgd { lr = 0.1, momentum = 0.8, nesterov = true, maximize = true }
    adam: Adam by adam {}
    adam_tuned: Adam by adam { lr = 0.02, betas = (0.0, 0.9), eps = 1e-3, weight_decay = 0.1, maximize = true }
    adamw: AdamW by adamw {}
    adamw_tuned: AdamW by adamw { lr = 0.02, betas = (0.8, 0.95), weight_decay = 0.5 }
}

#[test]
fn epsilon_comes_after_the_bias_correction() -> Result<()> {
    let target = device();
    for (gradient, expected) in [(1e-8, 0.9), (0.0, 0.95)] {
        let mut model = net::Point::init(&target, 0)?;
        let mut opt = AdamW::new(&model)?;
        (opt.lr, opt.weight_decay) = (0.1, 0.5);
        model.adamw(&mut Workspace::new(&target)?, &mut opt, gradient)?;
        assert_close(&model.get("p")?, &[expected], 1e-6, "p");
    }
    Ok(())
}

#[test]
fn decayed_moments_never_become_subnormal_on_the_cpu() -> Result<()> {
    let (target, file) = (Cpu::with_threads(1), tempfile::NamedTempFile::new().unwrap());
    let mut model = net::Point::init(&target, 0)?;
    let (mut opt, mut ws) = (Adam::new(&model)?, Workspace::new(&target)?);
    opt.betas.0 = 0.5;
    for step in 0..135 {
        model.adam(&mut ws, &mut opt, if step == 0 { 1.0 } else { 0.0 })?;
    }
    opt.save(&file)?;
    // Exactly 2^-135, were it kept.
    let moment = read_floats(&file)["p.exp_avg"][0];
    assert!(moment <= f32::MIN_POSITIVE && !moment.is_subnormal(), "{moment:e}");
    assert!((std::hint::black_box(f32::MIN_POSITIVE) / 4.0).is_subnormal(), "the caller's own arithmetic is untouched");
    Ok(())
}

#[test]
fn a_declared_optimizer_keeps_state_and_sees_changed_settings() -> Result<()> {
    let target = device();
    let mut model = net::Point::init(&target, 0)?;
    let (mut opt, mut ws) = (net::Signs::new(&model)?, Workspace::new(&target)?);
    assert_eq!(model.signs(&mut ws, &mut opt, 3.0)?, 0.75);
    assert_eq!(model.signs(&mut ws, &mut opt, -1.0)?, 0.5);
    opt.size = 2.0;
    assert_eq!(model.signs(&mut ws, &mut opt, -5.0)?, 2.5);
    Ok(())
}

#[test]
fn a_bad_hyperparameter_is_refused_before_the_step() -> Result<()> {
    let target = device();
    let mut model = net::Net::init(&target, 0)?;
    let (before, mut sgd, mut adam) = (model.get("layer.bias")?, Sgd::new(&model)?, Adam::new(&model)?);
    let (mut sgd_ws, mut adam_ws) = (Workspace::new(&target)?, Workspace::new(&target)?);
    sgd.nesterov = true;
    assert_eq!(
        failure(model.sgd(&mut sgd_ws, &mut sgd, &[1.0; 5])),
        "OutOfRange: `Sgd` needs `!nesterov || (momentum > 0.0 && dampening == 0.0)`, but momentum = 0.0, dampening = 0.0, nesterov = true"
    );
    adam.lr = f32::NAN;
    assert_eq!(
        failure(model.adam(&mut adam_ws, &mut adam, &[1.0; 5])),
        "OutOfRange: `Adam` needs `lr >= 0.0`, but lr = NaN"
    );
    (adam.lr, adam.betas.1) = (0.1, 1.0);
    assert_eq!(
        failure(model.adam(&mut adam_ws, &mut adam, &[1.0; 5])),
        "OutOfRange: `Adam` needs `betas.1 >= 0.0 && betas.1 < 1.0`, but betas.0 = 0.9, betas.1 = 1.0"
    );
    assert_eq!(model.get("layer.bias")?, before);
    Ok(())
}
