//! What follows from weights and sizes alone is computed once, and again when they change.

use tensor_core::Result;
use tensor_core::checkpoint::{self, Checkpoint};
use tensor_core::prelude::*;
use tensor_tests::{Target, assert_close, device};

#[model]
mod net {
    pub struct Net {
        #[frozen]
        v: Param![2, 16],
        g: Param![2, 1],
        calls: Buffer![],
    }

    impl Net {
        fn forward(&self, x: Tensor) -> Tensor {
            let angles = arange(x.size(0)).unsqueeze(1) / (x.size(0) + arange(16));
            linear(x * angles.cos(), weight_norm(self.v, self.g))
        }

        pub fn run(&self, x: Tensor![T <= 4, 16]) -> Tensor![T, 2] {
            self.forward(x)
        }

        pub fn count(&mut self, x: Tensor![T <= 4, 16]) -> Tensor![T, 2] {
            self.calls.assign(self.calls + 1.0);
            self.forward(x)
        }

        pub fn train(&mut self, opt: &mut Sgd<Self>) {
            opt.step(self, self.g.sum().backward());
        }
    }
}

type Net = net::Net<Target>;

/// What the model gives for so many rows of ones.
fn expected(model: &Net, rows: usize) -> Result<Vec<f32>> {
    let (v, g) = (model.get("v")?, model.get("g")?);
    let output = |position: usize| {
        let (row, v, g) = (position / 2, &v[position % 2 * 16..][..16], g[position % 2]);
        let dot: f32 = v.iter().zip(rows..).map(|(v, divisor)| v * (row as f32 / divisor as f32).cos()).sum();
        g * dot / v.iter().map(|v| v * v).sum::<f32>().sqrt()
    };
    Ok((0..2 * rows).map(output).collect())
}

#[test]
fn every_way_to_write_a_weight_refreshes_the_tables_of_every_workspace() -> Result<()> {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let [mut model, other, saved] = [0, 1, 2].map(|seed| Net::init(&target, seed).unwrap());
    let (mut running, mut counting) = (Workspace::new(&target)?, Workspace::new(&target)?);
    let mut check = |model: &mut Net, rows: usize, what: &str| {
        let (x, wanted) = (vec![1.0; 16 * rows], expected(model, rows)?);
        assert_close(&model.run(&mut running, &x)?.to_vec()?, &wanted, 1e-5, what);
        model.count(&mut counting, &x)?.to_vec().map(|found| assert_close(&found, &wanted, 1e-5, what))
    };
    check(&mut model, 3, "at first")?;
    check(&mut model, 4, "at another size")?;
    model.set("g", &[2.0, -3.0])?;
    check(&mut model, 4, "after `set`")?;
    let mut opt = Sgd::new(&model)?;
    opt.lr = 0.5;
    model.train(&mut Workspace::new(&target)?, &mut opt)?;
    check(&mut model, 4, "after a step")?;
    model.load_matching(&Checkpoint::from_bytes(&other.to_bytes()?)?, "")?;
    check(&mut model, 4, "after `load_matching`")?;
    checkpoint::save(&file, &[("model", &saved)])?;
    checkpoint::restore(&file, &mut [("model", &mut model)])?;
    check(&mut model, 4, "after `restore`")?;
    Net::init(&target, 4)?.trained().save(&file)?;
    model.trained().load(&file)?;
    check(&mut model, 4, "after loading the trained part")?;
    drop(model);
    check(&mut Net::init(&target, 3)?, 4, "with a new model, perhaps at the same address")
}

#[test]
fn a_second_call_runs_no_step_of_the_setup_even_if_it_writes_a_buffer() -> Result<()> {
    let cpu = Cpu::new();
    let (mut model, mut ws) = (net::Net::init(&cpu, 0)?, Workspace::new(&cpu)?);
    // For each kernel of the setup, whether a call ran it.
    let mut ran = |model: &mut net::Net| {
        ws.start_profile();
        model.count(&mut ws, &[1.0; 32]).unwrap();
        let profile = ws.stop_profile();
        let setup = profile.kernels().iter().filter(|kernel| kernel.kind.starts_with("once: "));
        Vec::from_iter(setup.map(|kernel| !kernel.time.is_zero()))
    };
    assert_eq!(ran(&mut model), [true; 2]);
    assert_eq!(ran(&mut model), [false; 2]);
    model.reset()?;
    assert_eq!(ran(&mut model), [false; 2]);
    Ok(())
}
