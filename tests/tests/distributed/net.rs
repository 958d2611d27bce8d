pub use models::*;

#[tensor_core::model]
mod models {
    pub type Net = Mlp<19>;
    pub type Wider = Mlp<20>;

    pub struct Mlp<const HIDDEN: usize> {
        fc1: Linear<5, HIDDEN>,
        fc2: Linear<HIDDEN, 3>,
    }

    impl Net {
        fn loss(&self, x: Tensor, y: Tensor) -> Tensor {
            cross_entropy(self.fc2(self.fc1(x).tanh()), y)
        }

        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 12, 5], y: Tensor![B, dtype = u32]) {
            opt.step(self, self.loss(x, y).backward());
        }

        pub fn backward(&mut self, kept: &mut Gradients<Self>, x: Tensor![B <= 12, 5], y: Tensor![B, dtype = u32]) {
            kept.zero();
            kept.add(self.loss(x, y).backward());
        }

        pub fn update(&mut self, opt: &mut Sgd<Self>, kept: &Gradients<Self>) {
            opt.step(self, kept);
        }
    }
}
