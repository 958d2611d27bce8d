//! What the compiler makes of typical models: kernel counts and arena sizes. `examples/kernels` has whole plans.

use tensor_core::prelude::*;

#[model]
mod net {
    pub fn chain(x: Tensor![12_000_000], y: Tensor![12_000_000], slope: f32) -> Tensor![12_000_000] {
        (x * 0.5 + y).leaky_relu(slope) * (x - 1.0).sigmoid() + 3.0
    }

    pub fn shared(x: Tensor![B <= 99, 70], y: Tensor![70]) -> (Tensor![B, 70], Tensor![B]) {
        let (a, b) = ((x * y).exp(), (x - y).tanh());
        let mixed = a * b + a / b;
        ((mixed - mixed.mean(1, keepdim = true)).softmax(1), mixed.sum(1))
    }

    pub fn unrelated(x: Tensor![70], y: Tensor![70]) -> (Tensor![70], Tensor![70]) {
        let (a, b) = (x.exp(), y.tanh());
        (a * b, a - b)
    }

    pub struct Mlp {
        fc1: Linear<784, 256>,
        fc2: Linear<256, 128>,
        fc3: Linear<128, 10>,
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 64, 784]) -> Tensor![B, 10] {
            self.fc3(self.fc2(self.fc1(x).relu()).relu())
        }

        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    pub struct Deep {
        layers: [Linear<32, 32>; 12],
    }

    impl Deep {
        pub fn forward(&self, mut x: Tensor![B <= 4, 25, 32]) -> Tensor![B, 25, 32] {
            for layer in self.layers {
                x = x + layer(x).gelu();
            }
            x
        }
    }
}

fn counts<E: tensor_core::Entry>() -> (usize, usize) {
    let plan = Workspace::<E>::new(&Cpu::with_threads(1)).unwrap().plan();
    (plan.kernels().len(), plan.arena_bytes())
}

#[test]
fn a_chain_is_one_kernel_with_no_temporary() {
    assert_eq!(counts::<net::Chain>(), (1, 0));
}

#[test]
fn shared_values_and_row_reductions_stay_in_one_kernel() {
    assert_eq!(counts::<net::Shared>(), (1, 0));
    assert_eq!(counts::<net::Unrelated>(), (1, 0));
}

#[test]
fn each_layer_is_one_kernel() {
    assert_eq!(counts::<net::MlpForward>(), (3, 4 * 64 * (256 + 128)));
}

#[test]
fn a_deep_model_reuses_two_buffers() {
    assert_eq!(counts::<net::DeepForward>(), (12, 2 * 4 * (4 * 25 * 32)));
}

/// No gradient of a parameter is stored: each update is part of its gradient's kernel.
#[test]
fn a_training_step() {
    let plan = Workspace::<net::MlpTrain>::new(&Cpu::with_threads(1)).unwrap().plan();
    let text = plan.to_string();
    let without_lines: Vec<&str> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with("  line")).collect();
    insta::assert_snapshot!(without_lines.join("\n"));
    assert_eq!(counts::<net::MlpTrain>(), (15, 199_808));
}

#[test]
fn each_kernel_has_its_own_code_in_a_module_of_several_entry_points() -> tensor_core::Result<()> {
    let plan = Workspace::<net::MlpForward>::new(&Cpu::with_threads(1))?.plan();
    for (kernel, depth) in plan.kernels().iter().zip([784, 256, 128]) {
        let (rust, cuda) = (kernel.rust(), kernel.cuda());
        assert!(rust.contains("self.fc3(self.fc2(self.fc1(x).relu()).relu())\n"), "{rust}");
        assert!(rust.contains(&format!("k: {depth},")) && rust.matches("pub struct").count() == 1, "{rust}");
        assert_eq!(cuda.is_some(), cfg!(feature = "cuda"));
        assert!(cuda.is_none_or(|code| code.matches("KERNEL(").count() == 1));
    }
    Ok(())
}
