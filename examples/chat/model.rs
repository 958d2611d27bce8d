//! The model that `config.json` describes, with an entry point that reads tokens and one that chooses the next.

use tensor_core::model;

#[cfg(not(test))]
#[model]
mod sizes {
    pub const CONFIG: &str = include_json!("chat/config.json");
    /// The most tokens in a conversation, with its reply.
    pub const CONTEXT: usize = 4096;
    /// So many replies are written at once.
    pub const SLOTS: usize = 8;
    /// A step reads at most so many tokens of prompts, so that running replies keep flowing.
    pub const PIECE: usize = 128;
}

#[cfg(test)]
use crate::tests::sizes;

#[model]
pub mod net {
    pub use super::sizes::{CONFIG, CONTEXT, PIECE, SLOTS};
    use tensor_models::llama::{CacheFromConfig, FromConfig};

    const VOCAB: usize = json_value(CONFIG, "vocab_size");

    // With `#[int8]` or `#[int4]` here, the same files are served from narrow weights.
    pub type Llm = FromConfig<CONFIG>;
    pub type Conversations = CacheFromConfig<CONFIG, CONTEXT, SLOTS>;

    impl Llm {
        /// Appends each token to the conversation in its slot, and scores what may follow the tokens numbered `scored`.
        pub fn read(
            &self,
            cache: &mut Conversations,
            ids: Tensor![T <= SLOTS + PIECE, dtype = u32],
            slots: Tensor![T, dtype = u32],
            scored: Tensor![B <= SLOTS, dtype = u32],
        ) -> Tensor![B, VOCAB] {
            self.logits(self.append(cache, ids, slots).index_select(0, scored))
        }
    }

    /// Each row has its own tokens so far, its `[penalty, temperature, top_p, min_p]`, and its `[top_k, seed, step]`.
    pub fn choose(
        logits: Tensor![B <= SLOTS, VOCAB],
        history: Tensor![B, L <= CONTEXT, dtype = u32],
        floats: Tensor![B, 4],
        integers: Tensor![B, 3, dtype = u32],
    ) -> Tensor![B, dtype = u32] {
        let [penalty, temperature, top_p, min_p] = [0, 1, 2, 3].map(|column| floats[[.., column]]);
        let [top_k, seed, step] = [0, 1, 2].map(|column| integers[[.., column]]);
        sample_logits(penalize_repetition(logits, history, penalty), temperature, top_k, top_p, min_p, seed, step)
    }
}
