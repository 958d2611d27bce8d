//! The work that a profile counts. Its times are tested only for being there.

use tensor_core::prelude::*;
use tensor_core::{KernelProfile, Profile, Result};
use tensor_tests::{device, devices, random};

const FIRST_LINE: u32 = line!();

#[model]
mod net {
    pub struct Net {
        tokens: Embedding<10, 64>,
        layers: [Linear![64, 64, bias = false]; 3],
    }

    impl Net {
        pub fn forward(&self, ids: Tensor![B <= 300, dtype = u32]) -> Tensor![B, 64] {
            let mut x = self.tokens(ids);
            for layer in self.layers {
                x = layer(x).relu();
            }
            x
        }

        pub fn recur(&self, xs: Tensor![T <= 9, 2, 64]) -> Tensor![2, 64] {
            scan(|h, x| ((self.layers[0](h) + self.layers[1](x)).tanh(), ()), zeros([2, 64]), xs).0
        }

        pub fn tie(&mut self, opt: &mut Sgd<Self>, x: Tensor![8, 64]) {
            opt.step(
                self,
                linear(self.layers[0](self.layers[1](self.layers[2](x))), self.tokens.weight).sum().backward(),
            );
        }

        pub fn pool(&self, x: Tensor![1, 2, 5, 5]) -> Tensor![1, 2, 5, 5] {
            x.avg_pool2d(3, 1, 1).exp()
        }
    }
}

fn kernel<'a>(profile: &'a Profile, kind: &str) -> &'a KernelProfile {
    profile.kernels().iter().find(|kernel| kernel.kind == kind).unwrap_or_else(|| panic!("no {kind} in {profile}"))
}

#[test]
fn a_profile_counts_the_work_of_the_calls_that_succeed() -> Result<()> {
    for device in devices() {
        let (model, mut ws) = (net::Net::init(device, 0)?, Workspace::new(device)?);
        let ids: Vec<u32> = (0..300).map(|at| at % 10).collect();
        let plain = model.forward(&mut ws, &ids)?.to_vec()?;

        ws.start_profile();
        assert_eq!(model.forward(&mut ws, &ids)?.to_vec()?, plain);
        model.forward(&mut ws, &[10]).unwrap_err();
        model.forward(&mut ws, &ids[..5])?;
        let profile = ws.stop_profile();

        let products = kernel(&profile, "matmul [B, 64] over 64");
        assert_eq!((profile.calls(), products.count, products.lines), (2, 3, &[FIRST_LINE + 13][..]));
        assert_eq!(products.operations, 3 * 305 * 64 * 64 * 2);
        assert_eq!(products.bytes, 3 * 4 * (2 * 305 * 64 + 2 * 64 * 64));
        assert_eq!(profile.kernels().iter().map(|kernel| kernel.count).sum::<usize>(), ws.plan().kernels().len());
        assert!(!products.time.is_zero() && profile.kernels().is_sorted_by(|a, b| a.time >= b.time));

        let text = profile.to_string();
        assert!(text.starts_with(&format!("Net::forward in {}: ", file!())), "{text}");
        assert!(text.contains(&format!("3  matmul [B, 64] over 64  line {}\n", FIRST_LINE + 13)), "{text}");

        model.forward(&mut ws, &ids)?;
        assert_eq!(ws.stop_profile().calls(), 0);
    }
    Ok(())
}

#[test]
fn a_loop_counts_its_turns_and_multiplies_its_inputs_beforehand() -> Result<()> {
    let device = device();
    let (model, mut ws) = (net::Net::init(&device, 0)?, Workspace::new(&device)?);
    ws.start_profile();
    model.recur(&mut ws, &random(0, 7 * 2 * 64))?;
    let profile = ws.stop_profile();
    for kind in ["T times matmul [2, 64] over 64", "matmul [2 * T, 64] over 64"] {
        let own = kernel(&profile, kind);
        assert_eq!((own.count, own.operations), (1, 7 * 2 * 64 * 64 * 2));
    }
    Ok(())
}

#[test]
fn a_weights_gradient_has_the_order_of_its_storage() -> Result<()> {
    let device = device();
    let (mut model, mut ws) = (net::Net::init(&device, 0)?, Workspace::new(&device)?);
    let mut opt = Sgd::new(&model)?;
    ws.start_profile();
    model.tie(&mut ws, &mut opt, &random(0, 8 * 64))?;
    assert_eq!(kernel(&ws.stop_profile(), "matmul [10, 64] over 8").count, 1);
    Ok(())
}

#[test]
fn padding_is_no_arithmetic_and_what_follows_a_sum_counts_once() -> Result<()> {
    let device = device();
    let (model, mut ws) = (net::Net::init(&device, 0)?, Workspace::new(&device)?);
    ws.start_profile();
    model.pool(&mut ws, &random(0, 50))?;
    assert_eq!(ws.stop_profile().kernels().iter().map(|kernel| kernel.operations).sum::<u64>(), 50 * (9 + 2));
    Ok(())
}
