//! A small GPT whose tokens are bytes.

use tensor_core::model;

#[model]
pub mod net {
    use tensor_models::gpt2::Gpt as Transformer;

    pub const BATCH: usize = 8;
    pub const CONTEXT: usize = 64;
    const VOCAB: usize = 256;
    const WIDTH: usize = 96;
    const HEADS: usize = 3;
    const LAYERS: usize = 2;
    const MAX_GRADIENT_NORM: f32 = 1.0;

    pub type Gpt = Transformer![VOCAB, CONTEXT, WIDTH, HEADS, LAYERS, tied = false, dropout = 0.1, embedding_std = 0.1];

    impl Gpt {
        /// The mean loss of predicting each byte from those before it.
        pub fn loss(&self, windows: Tensor![B <= BATCH, CONTEXT + 1, dtype = u8]) -> f32 {
            let scores = self.forward(windows[[.., ..CONTEXT]]);
            cross_entropy(scores.flatten(0, 1), windows[[.., 1..]].flatten() as u32)
        }

        pub fn train(&mut self, opt: &mut AdamW<Self>, windows: Tensor![BATCH, CONTEXT + 1, dtype = u8]) -> f32 {
            let loss = self.loss(windows);
            opt.step(self, loss.backward().clip_norm(MAX_GRADIENT_NORM));
            loss
        }

        /// Draws the byte that follows `text`.
        pub fn next(&self, text: Tensor![T <= CONTEXT, dtype = u8], temperature: f32) -> u32 {
            let scores = self.logits(self.features(text.unsqueeze(0))[[0, -1]]);
            (scores / temperature).softmax(-1).multinomial(1)[0]
        }
    }
}
