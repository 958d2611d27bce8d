//! What must keep its digits under `#[autocast(bf16)]`, at sizes at which CUDA rounds.

use super::check;
use tensor_compiler::graph::{DType, Op, Stage};
use tensor_compiler::lower;
use tensor_compiler::target::CUDA;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, graph, model_with_source};

model_with_source! {
    mod net {
        const N: usize = 17;

        /// Every pair of a position and a frequency, as a product with enough terms to be rounded.
        fn angles(positions: Tensor, frequencies: Tensor) -> Tensor {
            positions.unsqueeze(1).pad([0, 15]).matmul(frequencies.unsqueeze(0).pad([0, 0, 0, 15]))
        }

        #[autocast(bf16)]
        pub fn plain(positions: Tensor![N], frequencies: Tensor![N]) -> Tensor![N] {
            angles(positions, frequencies)[[.., 0]]
        }

        #[autocast(bf16)]
        pub fn rotary(positions: Tensor![N], frequencies: Tensor![N]) -> Tensor![2, N] {
            stack([outer(positions, frequencies), angles(positions, frequencies)]).cos()[[.., .., 0]]
        }

        #[autocast(bf16)]
        pub fn counted(positions: Tensor![N, dtype = u32], frequencies: Tensor![N]) -> Tensor![N] {
            angles(positions as f32, frequencies)[[.., 0]]
        }

        #[autocast(bf16)]
        pub fn masked(q: Tensor![N, 16], v: Tensor![2, 1], mask: Tensor![2]) -> Tensor![N, 16] {
            scaled_dot_product_attention(q.tanh(), q[..2], v.expand([2, 16]), attn_mask = mask)
        }

        #[autocast(bf16)]
        pub fn sums(ones: Tensor![4096], zeros: Tensor![N, 16]) -> Tensor![4] {
            let rows = ones.expand([N, 4096]);
            let units = (zeros + 0.0625).matmul(rows[..16]);
            let sums = [
                rows.matmul(rows.t())[[0, 0]],
                units.sum(1)[0],
                (units - 1.0).softmax(1)[[0, 0]],
                avg_pool2d(units.reshape([1, N, 64, 64]), 64)[[0, 0, 0, 0]],
            ];
            stack(sums)
        }

        pub struct Tables {
            #[init(weight = ones)]
            tokens: Embedding<2, N>,
            #[init(weight = ones)]
            fc: Linear<N, N>,
        }

        impl Tables {
            #[autocast(bf16)]
            pub fn gradients(&self, ids: Tensor![4096, dtype = u32]) -> (Tensor![N], Tensor![N], Tensor![N]) {
                let loss = self.fc(self.tokens(ids)).sum();
                (grad(loss, self.fc.bias), grad(loss, self.fc.weight)[0], grad(loss, self.tokens.weight)[0])
            }
        }

        pub struct Line {
            #[init(weight = ones)]
            fc: Linear![N, N, bias = false],
        }

        impl Line {
            /// The first weight times `x`.
            #[autocast(bf16)]
            pub fn forward(&self, x: f32) -> f32 {
                self.fc(eye(N) * x)[[0, 0]]
            }

            #[autocast(bf16)]
            pub fn train(&mut self, opt: &mut Sgd<Self>, x: f32) -> (f32, f32) {
                let before = self.forward(x).detach();
                let loss = self.forward(x);
                let slope = grad(loss + before, self.fc.weight)[[0, 0]];
                opt.step(self, loss.backward());
                (slope, self.forward(x))
            }
        }
    }
}

/// For each matmul and opaque kernel of the entry point on CUDA, whether its first operand is in bf16.
fn rounded_on_cuda(path: &str) -> Vec<bool> {
    let lowered = lower(&graph(SOURCE, path), &CUDA, Stage::LaidOut);
    let nodes = lowered.values().map(|value| &lowered[value]);
    let products = nodes.filter(|node| matches!(node.op, Op::Matmul | Op::Opaque(_)));
    products.map(|node| lowered[node.inputs[0]].dtype == DType::Bf16).collect()
}

/// What the device under test should give, since the CPU does not round.
fn rounded_or(rounded: f32, exact: f32) -> f32 {
    if cfg!(feature = "cuda") { rounded } else { exact }
}

#[test]
fn positions_and_angles_are_not_rounded() -> Result<()> {
    assert_eq!(["plain", "rotary", "counted"].map(rounded_on_cuda), [[true], [false], [false]]);
    let (device, positions) = (device(), super::repeated(&[257.0, 1001.0], 0, 17));
    let plain = net::plain(&mut Workspace::new(&device)?, &positions[..], &[1.0; 17])?.to_vec()?;
    assert_eq!(plain[..2], [rounded_or(256.0, 257.0), rounded_or(1000.0, 1001.0)]);

    let cosines = net::rotary(&mut Workspace::new(&device)?, &positions[..], &[1.0; 17])?.to_vec()?;
    assert_close(&[&cosines[..2], &cosines[17..19]].concat(), &[0.8193, -0.3919, 0.8193, -0.3919], 1e-4, "the cosines");
    let integers: Vec<u32> = positions.iter().map(|&position| position as u32).collect();
    check(net::counted(&mut Workspace::new(&device)?, &integers[..], &[1.0; 17])?, &positions, "the positions")
}

#[test]
fn a_mask_of_the_least_float_stays_finite() -> Result<()> {
    assert_eq!(rounded_on_cuda("masked"), [true]);
    let mut ws = Workspace::new(&device())?;
    check(net::masked(&mut ws, &[0.0; 17 * 16], &[10.0, 20.0], &[f32::MIN; 2])?, &[15.0; 17 * 16], "the mean")
}

#[test]
fn sums_do_not_stall() -> Result<()> {
    assert_eq!(["sums", "Tables::gradients"].map(rounded_on_cuda), [[true, true]; 2]);
    let device = device();
    let sums = net::sums(&mut Workspace::new(&device)?, &[1.0; 4096], &[0.0; 17 * 16])?.to_vec()?;
    assert_eq!(sums, [4096.0, 4096.0, 1.0 / 4096.0, 1.0]);

    let (model, mut ws) = (net::Tables::init(&device, 0)?, Workspace::new(&device)?);
    let (bias, weight, table) = model.gradients(&mut ws, &[0; 4096])?;
    check(bias, &[4096.0; 17], "the bias's gradient")?;
    check(weight, &[4096.0; 17], "the weight's gradient")?;
    check(table, &[17.0 * 4096.0; 17], "the table's gradient")
}

#[test]
fn a_rounded_weight_is_never_stale_and_never_replaces_its_original() -> Result<()> {
    assert_eq!(rounded_on_cuda("Line::forward"), [true]);
    assert_eq!(rounded_on_cuda("Line::train"), [true, true]);
    let device = device();
    let mut model = net::Line::init(&device, 0)?;
    let (mut opt, mut training, mut ws) = (Sgd::new(&model)?, Workspace::new(&device)?, Workspace::new(&device)?);
    let (folder, trained) = (tempfile::tempdir().unwrap(), rounded_or(0.8984375, 0.9000013));
    opt.lr = 0.001;
    for step in 1..=100 {
        let (slope, after) = model.train(&mut training, &mut opt, 1.0)?;
        assert_eq!((slope, after), (1.0, model.forward(&mut ws, 1.0)?), "step {step}");
    }
    assert_eq!((model.get("fc.weight")?[0], model.forward(&mut ws, 1.0)?), (0.9000013, trained));

    model.save(folder.path().join("line.safetensors"))?;
    model.set("fc.weight", &[3.0; 17 * 17])?;
    assert_eq!(model.forward(&mut ws, 1.0)?, 3.0);
    model = net::Line::load(&device, folder.path().join("line.safetensors"))?;
    assert_eq!(model.forward(&mut ws, 1.0)?, trained);
    Ok(())
}
