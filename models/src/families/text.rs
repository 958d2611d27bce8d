/// Embeds, reranks, classifies and tags text with a published BERT, RoBERTa, XLM-RoBERTa, CamemBERT or DistilBERT.
///
/// It has the blocks `Embedder`, `Classifier` and `Tagger`. Each takes the text of the checkpoint's `config.json`, and a
/// setting that it cannot follow is an error. Their `mask` is false at the padding, and `token_types` is 1 in the second
/// text of a pair.
#[tensor_core::model]
pub mod text {
    use crate::bert::{Bert, mean_pool};
    use crate::distilbert::DistilBert;

    /// `POOLING` is "mean" or "cls", as the model's `1_Pooling/config.json` says.
    #[ignore_keys("cls.*", "lm_head.*", "vocab_*")]
    pub struct Embedder<const CONFIG: &str, const POOLING: &str = "mean"> {
        #[key(prefix(CONFIG))]
        encoder: Encoder<CONFIG>,
    }

    impl Embedder {
        /// Gives each text a vector of length 1: from `[B, T]` to `[B, width(CONFIG)]`.
        fn forward(&self, ids: Tensor, mask: Tensor) -> Tensor {
            assert!(POOLING == "mean" || POOLING == "cls", "`pooling` is \"mean\" or \"cls\", not {POOLING}");
            let features = self.encoder(ids, mask, None);
            normalize(if POOLING == "mean" { mean_pool(features, mask) } else { features[[.., 0]] }, dim = -1)
        }
    }

    /// A `…ForSequenceClassification`. A reranker is one that reads a query and a passage as a pair, and has one label.
    pub struct Classifier<const CONFIG: &str, const FAMILY: usize = { family(CONFIG) }> {
        #[key(prefix(CONFIG))]
        encoder: Encoder<CONFIG>,
        #[key(["bert.pooler.dense", "classifier.dense", "pre_classifier"][FAMILY])]
        pooler: Linear![width(CONFIG), width(CONFIG)],
        #[key(if FAMILY == ROBERTA { "classifier.out_proj" } else { "classifier" })]
        head: Linear![width(CONFIG), labels(CONFIG)],
    }

    impl Classifier {
        /// Gives each text's scores: from `[B, T]` to `[B, labels(CONFIG)]`.
        fn forward(&self, ids: Tensor, mask: Tensor, #[default(None)] token_types: _) -> Tensor {
            let pooled = self.pooler(self.encoder(ids, mask, token_types)[[.., 0]]);
            self.head(if FAMILY == DISTILBERT { pooled.relu() } else { pooled.tanh() })
        }
    }

    /// A `…ForTokenClassification`, as for named entities.
    pub struct Tagger<const CONFIG: &str> {
        #[key(prefix(CONFIG))]
        encoder: Encoder<CONFIG>,
        classifier: Linear![width(CONFIG), labels(CONFIG)],
    }

    impl Tagger {
        /// Gives each token's scores: from `[B, T]` to `[B, T, labels(CONFIG)]`.
        fn forward(&self, ids: Tensor, mask: Tensor) -> Tensor {
            self.classifier(self.encoder(ids, mask, None))
        }
    }

    fn width(config: &str) -> usize {
        setting(config, if family(config) == DISTILBERT { "dim" } else { "hidden_size" })
    }

    /// A config leaves out the names of two labels that have none.
    fn labels(config: &str) -> usize {
        let names = json_value(config, "id2label");
        if names == None { json_value(config, "num_labels", 2) } else { json_keys(names).len() }
    }

    const BERT: usize = 0;
    const ROBERTA: usize = 1;
    const DISTILBERT: usize = 2;

    fn family(config: &str) -> usize {
        let kind = setting(config, "model_type");
        assert!(
            is_among(kind, ["bert", "roberta", "xlm-roberta", "camembert", "distilbert"]),
            "the `model_type` {kind} is not one of the BERTs that have a block; export it to ONNX, and use `#[onnx]`"
        );
        if kind == "bert" {
            BERT
        } else if kind == "distilbert" {
            DISTILBERT
        } else {
            ROBERTA
        }
    }

    /// A checkpoint that has a head keeps the encoder under its family's name.
    fn prefix(config: &str) -> &str {
        let bare = ["BertModel", "RobertaModel", "XLMRobertaModel", "CamembertModel", "DistilBertModel"];
        if is_among(json_value(config, "architectures", bare)[0], bare) {
            ""
        } else {
            ["bert", "roberta", "distilbert"][family(config)]
        }
    }

    fn is_among(name: &str, names: _) -> bool {
        names.fold(false, |found, other| found || other == name)
    }

    fn setting(config: &str, key: &str) -> _ {
        let found = json_value(config, key);
        assert!(found != None, "the config lacks `{key:words}`");
        found
    }

    struct Encoder<const CONFIG: &str, const FAMILY: usize = { family(CONFIG) }> {
        #[when(FAMILY != DISTILBERT)]
        #[key = ""]
        whole: Bert![
            vocab = setting(CONFIG, "vocab_size"),
            context = setting(CONFIG, "max_position_embeddings"),
            width = width(CONFIG),
            heads = setting(CONFIG, "num_attention_heads"),
            layers = setting(CONFIG, "num_hidden_layers"),
            intermediate = setting(CONFIG, "intermediate_size"),
            eps = json_value(CONFIG, "layer_norm_eps", 1e-12),
            types = json_value(CONFIG, "type_vocab_size", 2),
            padding = if FAMILY == ROBERTA { json_value(CONFIG, "pad_token_id", 1) } else { None }
        ],
        #[when(FAMILY == DISTILBERT)]
        #[key = ""]
        distilled: DistilBert![
            vocab = setting(CONFIG, "vocab_size"),
            context = setting(CONFIG, "max_position_embeddings"),
            width = width(CONFIG),
            heads = setting(CONFIG, "n_heads"),
            layers = setting(CONFIG, "n_layers")
        ],
    }

    impl Encoder {
        fn forward(&self, ids: Tensor, mask: Tensor, token_types: _) -> Tensor {
            let supported = [
                ("hidden_act", "gelu"),
                ("activation", "gelu"),
                ("position_embedding_type", "absolute"),
                ("is_decoder", false),
            ];
            for (key, only) in supported {
                let found = json_value(CONFIG, key, only);
                assert!(found == only, "the config's `{key:words}` is {found}, and only {only} is supported");
            }
            if FAMILY == DISTILBERT { self.distilled(ids, mask) } else { self.whole(ids, mask, token_types) }
        }
    }
}
