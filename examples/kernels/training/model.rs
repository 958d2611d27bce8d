//! No parameter's gradient is ever stored: its update is part of the kernel that computes it.

#[tensor_core::model]
pub mod net {
    pub struct Mlp {
        fc1: Linear<64, 32>,
        fc2: Linear<32, 10>,
    }

    impl Mlp {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 32, 64], y: Tensor![B, dtype = u32]) -> f32 {
            let h = self.fc1(x).relu();
            let logits = self.fc2(h);
            let loss = cross_entropy(logits, y);
            opt.step(self, loss.backward());
            loss
        }
    }
}
