//! GPT-2 from the published checkpoint openai-community/gpt2, decoding with a key-value cache.

use tensor_benchmarks::{Outcome, decode};
use tensor_core::prelude::*;
use tensor_models::gpt2::VOCAB_SIZE;

#[model]
mod net {
    use tensor_models::gpt2::{CONTEXT_LENGTH, Cache, Gpt2, VOCAB_SIZE};

    pub type Net = Gpt2;
    pub type Text = Cache;

    impl Net {
        pub fn next(&self, text: &mut Text, ids: Tensor![T <= CONTEXT_LENGTH, dtype = u32]) -> Tensor![VOCAB_SIZE] {
            self.decode(text, ids)
        }
    }
}

fn main() -> Outcome {
    decode!(net::Net, net::Text, VOCAB_SIZE)
}
