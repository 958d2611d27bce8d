//! The entry point that decodes with GPT-2 small, and the one that chooses a token.

use tensor_core::model;

#[model]
pub mod net {
    use tensor_models::gpt2::{CONTEXT_LENGTH, Cache, Gpt2, VOCAB_SIZE};

    pub const VOCAB: usize = VOCAB_SIZE;
    pub const CONTEXT: usize = CONTEXT_LENGTH;

    pub type Gpt2Small = Gpt2;
    /// The keys and values of one text. It is apart from the model, so that several texts can share the weights.
    pub type TextCache = Cache;

    impl Gpt2Small {
        /// Appends `ids` to the cached text, and scores each token that could follow.
        pub fn scores(&self, cache: &mut TextCache, ids: Tensor![T <= CONTEXT, dtype = u32]) -> Tensor![VOCAB] {
            self.decode(cache, ids)
        }
    }

    /// Draws one of the `top_k` likeliest tokens. At a temperature of zero, it takes the likeliest.
    pub fn sample(scores: Tensor![VOCAB], temperature: f32, top_k: u32) -> u32 {
        sample_logits(scores, temperature, top_k)
    }
}
