use crate::{assert_reached, batches, failure, fixtures, started};
use net::Trained;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, read_floats};

#[model]
mod net {
    use crate::shared::Net;

    #[allow(unused)]
    pub type Trained = Net;

    impl Trained {
        pub fn adamw(&mut self, opt: &mut AdamW<Self>, x: Tensor![5, 4]) {
            opt.step(self, self.loss(x).backward());
        }

        pub fn rmsprop(&mut self, opt: &mut RmsProp<Self>, x: Tensor![5, 4]) {
            opt.step(self, self.loss(x).backward());
        }
    }

    /// Moves by `size * times`, whatever the gradient.
    #[optimizer]
    #[requires(times > 0)]
    pub struct Stride {
        #[default(1.0)]
        pub size: f32,
        #[default(1)]
        pub times: u32,
        #[default(false)]
        pub back: bool,
    }

    impl Stride {
        fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
            param + if_else(self.back, -1.0, 1.0) * self.size * self.times as f32
        }
    }

    #[optimizer]
    pub struct Plain {}

    impl Plain {
        fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
            param - grad
        }
    }

    pub struct Points {
        #[frozen]
        fixed: Param![],
        a: [Param![]; 2],
        b: Param![],
    }

    impl Points {
        pub fn stride(&mut self, opt: &mut Stride<Self>) -> (f32, f32, f32, f32) {
            opt.step(self, (self.a[0] + self.a[1] + self.b).backward());
            (self.a[0], self.a[1], self.b, opt.size)
        }

        pub fn plain(&mut self, opt: &mut Plain<Self>) -> f32 {
            opt.step(self, (self.b * 3.0).backward());
            self.b
        }
    }

    pub struct Deep {
        layers: [Linear<4, 4>; 16],
    }

    impl Deep {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![5, 4]) {
            opt.step(self, self.layers(x).square().mean().backward());
        }
    }
}

#[test]
fn rmsprop_is_pytorchs() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    for target in devices() {
        for name in ["rmsprop", "rmsprop_momentum", "rmsprop_centered"] {
            let mut model: Trained<_> = started(target, "start")?;
            let (mut opt, mut ws) = (RmsProp::new(&model)?, Workspace::new(target)?);
            if name == "rmsprop_momentum" {
                (opt.lr, opt.alpha, opt.momentum, opt.weight_decay) = (0.02, 0.9, 0.8, 0.1);
            } else if name == "rmsprop_centered" {
                (opt.alpha, opt.eps, opt.centered, opt.momentum, opt.maximize) = (0.7, 1e-3, true, 0.5, true);
            }
            for x in batches() {
                model.rmsprop(&mut ws, &mut opt, x)?;
            }
            assert_reached(&model, name);
            opt.save(&file)?;
            let saved = read_floats(&file);
            for state in ["step", "square_avg", "momentum_buffer", "grad_avg"] {
                let got = &saved[&format!("body.weight.{state}")];
                let expected = fixtures().get(&format!("{name}.state.{state}")).cloned();
                assert_close(got, &expected.unwrap_or(vec![0.0; 72]), 5e-5, state);
            }
        }
    }
    Ok(())
}

#[test]
fn groups_follow_a_schedule_and_survive_a_file() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    for target in devices() {
        let mut model: Trained<_> = started(target, "start")?;
        let (mut opt, mut ws) = (AdamW::new(&model)?, Workspace::new(target)?);
        opt.weight_decay = 0.3;
        let body = opt.group("body.*")?;
        (body.lr_scale, body.betas) = (0.1, Some((0.5, 0.9)));
        opt.group("*.bias")?.weight_decay = Some(0.0);
        for (step, x) in batches().into_iter().enumerate() {
            opt.lr = 0.1 * schedule::cosine(step, 5, 0.0);
            model.adamw(&mut ws, &mut opt, x)?;
            if step == 1 {
                opt.save(&file)?;
                opt = AdamW::load(&model, &file)?;
            }
        }
        assert_reached(&model, "grouped");
    }
    Ok(())
}

#[test]
fn a_declared_optimizer_has_groups_and_the_later_one_wins() -> Result<()> {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let mut model = net::Points::init(&target, 0)?;
    let (mut opt, mut ws) = (net::Stride::new(&model)?, Workspace::new(&target)?);
    let both = opt.group("a.*")?;
    (both.size, both.times) = (Some(2.0), Some(5));
    let second = opt.group("a.1")?;
    (second.size, second.back) = (Some(3.0), Some(true));
    assert_eq!(model.stride(&mut ws, &mut opt)?, (10.0, -15.0, 1.0, 1.0));

    opt.save(&file)?;
    let mut opt = net::Stride::load(&model, &file)?;
    opt.size = 4.0;
    opt.group("a.*")?.size = None;
    assert_eq!(model.stride(&mut ws, &mut opt)?, (30.0, -30.0, 5.0, 4.0));

    opt.group("b")?.times = Some(0);
    assert_eq!(
        failure(model.stride(&mut ws, &mut opt)),
        "OutOfRange: `Stride` needs `times > 0`, but its groups give `b` times = 0"
    );
    assert_eq!(failure(opt.group("fix*")), "Key: `fix*` matches no trained parameter of `Points`; it has a.0; a.1; b");
    assert_eq!(model.get("a.0")?, [30.0]);

    let other = net::Deep::init(&target, 0)?;
    let refusal = failure(net::Stride::load(&other, &file));
    assert!(refusal.starts_with("Checkpoint: ") && refusal.contains("`a.*` matches no trained parameter"), "{refusal}");
    Ok(())
}

#[test]
fn an_optimizer_may_have_no_hyperparameters() -> Result<()> {
    let target = device();
    let mut model = net::Points::init(&target, 0)?;
    let mut opt = net::Plain::new(&model)?;
    assert_eq!(model.plain(&mut Workspace::new(&target)?, &mut opt)?, -3.0);
    Ok(())
}

#[test]
fn eight_parameters_share_a_kernel_for_their_bias_corrections() -> Result<()> {
    let plan = Workspace::<net::DeepTrain>::new(&Cpu::with_threads(1))?.plan();
    assert_eq!(plan.kernels().iter().filter(|kernel| kernel.to_string().contains(".step []")).count(), 4, "{plan}");
    Ok(())
}

#[test]
fn schedules_are_pytorchs() {
    let check = |name: &str, factor: fn(usize) -> f32| {
        assert_close(&(0..30).map(factor).collect::<Vec<_>>(), &fixtures()[&format!("schedule.{name}")], 2e-7, name);
    };
    check("step_decay", |step| schedule::step_decay(step, 7, 0.3));
    check("cosine", |step| schedule::cosine(step, 20, 0.1));
    check("warm_up", |step| schedule::warm_up(step, 9, 0.05));
    check("sequence", |step| schedule::warm_up(step, 5, 0.25) * schedule::cosine(step.saturating_sub(5), 25, 0.0));
    assert_eq!(schedule::warm_up(0, 0, 0.1), 1.0);
}
