/// DistilBERT (Sanh and others, 2019), with the keys of the transformers library and optional low-rank adapters.
///
/// It has the blocks `DistilBert` and `SequenceClassifier`.
#[tensor_core::model]
pub mod distilbert {
    /// `DistilBertForSequenceClassification`. With a `RANK`, the encoder is frozen, and its queries and values have adapters.
    #[ignore_keys("vocab_*")]
    pub struct SequenceClassifier<
        const CLASSES: usize,
        const RANK: usize = 0,
        const DROPS: bool = true,
        const VOCAB: usize = 30522,
        const WIDTH: usize = 768,
        const HEADS: usize = 12,
        const LAYERS: usize = 6,
    > {
        #[frozen(RANK > 0)]
        distilbert: DistilBert![VOCAB, 512, WIDTH, HEADS, LAYERS, rank = RANK, dropout = if DROPS { 0.1 } else { 0.0 }],
        #[init(weight = normal(std = 0.02), bias = zeros)]
        pre_classifier: Linear<WIDTH, WIDTH>,
        #[init(weight = normal(std = 0.02), bias = zeros)]
        classifier: Linear<WIDTH, CLASSES>,
    }

    impl SequenceClassifier {
        /// Gives each text's scores: from `[B, T]` to `[B, CLASSES]`. `mask` is false at the padding.
        fn forward(&self, ids: Tensor, mask: Tensor) -> Tensor {
            let pooled = self.pre_classifier(self.distilbert.first_token(ids, mask)).relu();
            self.classifier(pooled.dropout(if DROPS { 0.2 } else { 0.0 }))
        }
    }

    /// `DistilBertModel`. With a `RANK`, queries and values have adapters whose `lora_alpha` is twice that.
    pub struct DistilBert<
        const VOCAB: usize = 30522,
        const CONTEXT: usize = 512,
        const WIDTH: usize = 768,
        const HEADS: usize = 12,
        const LAYERS: usize = 6,
        const RANK: usize = 0,
        const DROPOUT: f32 = 0.1,
    > {
        #[key = "embeddings.word_embeddings"]
        words: Embedding![VOCAB, WIDTH, padding_idx = 0],
        #[key = "embeddings.position_embeddings"]
        positions: Embedding<CONTEXT, WIDTH>,
        #[key = "embeddings.LayerNorm"]
        norm: Norm<WIDTH>,
        #[key = "transformer.layer"]
        layers: [Layer<WIDTH, HEADS, RANK, DROPOUT>; LAYERS],
    }

    impl DistilBert {
        /// Gives each token's features: from `[B, T]` to `[B, T, WIDTH]`. `mask` is false at the padding.
        fn forward(&self, ids: Tensor, mask: Tensor) -> Tensor {
            self.layers(self.embedded(ids), mask)
        }

        /// Gives the first token's features, for which the last layer needs no other token's query.
        fn first_token(&self, ids: Tensor, mask: Tensor) -> Tensor {
            let x = self.layers[..-1].fold(self.embedded(ids), |x, layer| layer(x, mask));
            self.layers[-1].attend(x[[.., ..1]], x, mask).squeeze(1)
        }

        fn embedded(&self, ids: Tensor) -> Tensor {
            self.norm(self.words(ids) + self.positions(arange(ids.size(1)))).dropout(DROPOUT)
        }
    }

    type Norm<const WIDTH: usize> = LayerNorm![WIDTH, eps = 1e-12];

    struct Layer<const WIDTH: usize, const HEADS: usize, const RANK: usize, const DROPOUT: f32> {
        #[key = "attention.q_lin"]
        query: LoraLinear![WIDTH, WIDTH, RANK, 2 * RANK],
        #[key = "attention.k_lin"]
        key: Linear<WIDTH, WIDTH>,
        #[key = "attention.v_lin"]
        value: LoraLinear![WIDTH, WIDTH, RANK, 2 * RANK],
        #[key = "attention.out_lin"]
        out: Linear<WIDTH, WIDTH>,
        sa_layer_norm: Norm<WIDTH>,
        #[key = "ffn.lin1"]
        up: Linear![WIDTH, 4 * WIDTH],
        #[key = "ffn.lin2"]
        down: Linear![4 * WIDTH, WIDTH],
        output_layer_norm: Norm<WIDTH>,
    }

    impl Layer {
        fn forward(&self, x: Tensor, mask: Tensor) -> Tensor {
            self.attend(x, x, mask)
        }

        /// Gives the features of the tokens `x`, which are among those of `context`.
        fn attend(&self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor {
            let split_heads = |t| t.unflatten(-1, [HEADS, -1]).transpose(1, 2);
            let [q, k, v] = [self.query(x), self.key(context), self.value(context)].map(split_heads);
            let dropout_p = if self.training() { DROPOUT } else { 0.0 };
            let heads = scaled_dot_product_attention(q, k, v, mask[[.., None, None]], dropout_p);
            let x = self.sa_layer_norm(self.out(heads.transpose(1, 2).flatten(2)) + x);
            self.output_layer_norm(self.down(self.up(x).gelu()).dropout(DROPOUT) + x)
        }
    }
}
