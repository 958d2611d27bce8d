//! `gpt2-decode`, with its matrices stored in 16 bits.

use tensor_benchmarks::models::gpt2::VOCAB;
use tensor_benchmarks::{Outcome, decode};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::gpt2::{CONTEXT, Cache, Gpt2, VOCAB};

    pub type Net = Gpt2<true>;
    pub type Text = Cache;

    impl Net {
        pub fn next(&self, text: &mut Text, ids: Tensor![T <= CONTEXT, dtype = u32]) -> Tensor![VOCAB] {
            self.score(text, ids)
        }
    }
}

fn main() -> Outcome {
    decode!(net::Net, net::Text, VOCAB)
}
