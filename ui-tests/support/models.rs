use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Mlp {
        fc: Linear<784, 10>,
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 64, 784]) -> Tensor![B, 10] {
            self.fc(x)
        }

        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B, dtype = u32]) {
            opt.step(self, cross_entropy(self.fc(x), y).backward());
        }
    }

    pub fn symmetric(x: Tensor![4, 4]) -> Tensor![4, 4] {
        x + x.t()
    }
}
