//! The entry point that the examples call on all-MiniLM-L6-v2.

use tensor_core::model;

#[model]
pub mod net {
    use tensor_models::bert::MiniLmL6;

    pub const BATCH: usize = 16;
    /// Where sentence-transformers cuts a text for this model.
    pub const MAX_TOKENS: usize = 256;
    pub const WIDTH: usize = 384;

    pub type MiniLm = MiniLmL6;

    impl MiniLm {
        /// A vector of length 1 for each text. `mask` is false at the padding.
        pub fn embed(
            &self,
            ids: Tensor![B <= BATCH, T <= MAX_TOKENS, dtype = u32],
            mask: Tensor![B, T, dtype = bool],
        ) -> Tensor![B, WIDTH] {
            self.sentence_embedding(ids, mask)
        }
    }
}
