use tensor_core::prelude::*;

#[model]
pub mod gpt {
    use tensor_models::gpt2::Gpt as Transformer;

    /// Its embeddings start as PyTorch's do.
    type Gpt =
        Transformer![vocab = 256, context = 128, width = 128, heads = 4, layers = 4, tied = false, embedding_std = 1.0];
}
