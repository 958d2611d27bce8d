//! The entry point that decodes with GPT-2 small, and two ways to choose a token.

use tensor_core::model;

#[model]
pub mod net {
    use tensor_models::gpt2::{CONTEXT_LENGTH, Cache, Gpt2, VOCAB_SIZE};

    pub const VOCAB: usize = VOCAB_SIZE;
    pub const CONTEXT: usize = CONTEXT_LENGTH;
    pub const MAX_TOP_K: usize = 64;

    pub type Gpt2Small = Gpt2;
    /// The keys and values of one text. It is apart from the model, so that several texts can share the weights.
    pub type TextCache = Cache;

    impl Gpt2Small {
        /// Appends `ids` to the cached text, and scores each token that could follow.
        pub fn scores(&self, cache: &mut TextCache, ids: Tensor![T <= CONTEXT, dtype = u32]) -> Tensor![VOCAB] {
            self.decode(cache, ids)
        }
    }

    pub fn likeliest(scores: Tensor![VOCAB]) -> u32 {
        scores.argmax(-1)
    }

    /// Draws one of the `top_k` likeliest tokens.
    pub fn sample(scores: Tensor![VOCAB], temperature: f32, top_k: u32) -> u32 {
        // A shape is fixed when the crate builds, so this takes the most that may be asked for and masks the rest.
        let (best, ids) = scores.topk(MAX_TOP_K);
        let weights = ((best - best[0]) / temperature).exp().masked_fill(arange(MAX_TOP_K) >= top_k, 0.0);
        ids.gather(0, weights.multinomial(1))[0]
    }
}
