//! The product that needs no state moves out of the loop, and becomes one product for all turns.

#[tensor_core::model]
pub mod net {
    pub struct Rnn {
        input: Linear<16, 32>,
        state: Linear<32, 32>,
    }

    impl Rnn {
        pub fn forward(&self, xs: Tensor![T <= 100, 8, 16]) -> Tensor![T, 8, 32] {
            let turn = |h, x| {
                let seen = self.input(x);
                let next = (seen + self.state(h)).tanh();
                (next, next)
            };
            scan(turn, zeros([8, 32]), xs).1
        }
    }
}
