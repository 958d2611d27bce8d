//! GPT-2 from the published checkpoint openai-community/gpt2, decoding with a key-value cache.

use tensor_benchmarks::models::gpt2::VOCAB;
use tensor_benchmarks::{Outcome, decode};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::gpt2::{CONTEXT, Cache, Gpt2, VOCAB};

    pub type Net = Gpt2<false>;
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
