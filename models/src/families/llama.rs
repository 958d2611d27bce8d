/// The Llama family, with the keys of its published checkpoints: Llama, SmolLM2, Qwen2 and Mistral.
///
/// It has the blocks `Llama` and `Cache`. `FromConfig` and `CacheFromConfig` take their constants from a `config.json`.
#[tensor_core::model]
pub mod llama {
    /// - `TIED` scores the tokens with their embeddings. Otherwise the model has an `lm_head`.
    /// - `ROPE_SCALING` is `None`, `("linear", factor)`, `("llama3", factor, original_context, low_freq_factor,
    ///   high_freq_factor)` or `("yarn", factor, original_context, beta_fast, beta_slow, attention_factor, truncate)`.
    /// - `WINDOWS` has each layer's sliding window, or `None` where a token sees all before it.
    /// - `DROPOUT` applies to attention's weights in training.
    #[ignore_keys("lm_head.weight", "model.layers.*.self_attn.rotary_emb.inv_freq")]
    pub struct Llama<
        const VOCAB: usize,
        const WIDTH: usize,
        const HEADS: usize,
        const LAYERS: usize,
        const INTERMEDIATE: usize,
        const KV_HEADS: usize = HEADS,
        const HEAD_DIM: usize = { WIDTH / HEADS },
        const EPS: f32 = 1e-6,
        const TIED: bool = false,
        const QKV_BIAS: bool = false,
        const OUTPUT_BIAS: bool = false,
        const MLP_BIAS: bool = false,
        const ROPE_THETA: f32 = 10_000.0,
        const ROPE_SCALING: _ = None,
        const WINDOWS: _ = { [None; LAYERS] },
        const DROPOUT: f32 = 0.0,
    > {
        #[key = "model.embed_tokens"]
        #[init(weight = normal(std = 0.02))]
        #[fewest_bits(8)]
        embed_tokens: Embedding<VOCAB, WIDTH>,
        #[key = "model.layers"]
        layers: [Layer<WIDTH, HEADS, KV_HEADS, HEAD_DIM, INTERMEDIATE, EPS, QKV_BIAS, OUTPUT_BIAS, MLP_BIAS>; LAYERS],
        #[key = "model.norm"]
        norm: RmsNorm![WIDTH, eps = EPS],
        #[when(!TIED)]
        #[fewest_bits(8)]
        lm_head: Linear![WIDTH, VOCAB, bias = false],
    }

    /// The keys and values of a text in each slot. It is apart from the model, so that the weights can be shared.
    pub struct Cache<
        const CONTEXT: usize,
        const LAYERS: usize,
        const KV_HEADS: usize,
        const HEAD_DIM: usize,
        const SLOTS: usize = 1,
        const DTYPE: DType = f32,
    > {
        layers: [KvCache![KV_HEADS, CONTEXT, HEAD_DIM, SLOTS, DTYPE]; LAYERS],
    }

    /// The model that the text of a `config.json` describes. A setting that it cannot follow is an error.
    pub type FromConfig<const CONFIG: &str> = Llama![
        vocab = required(supported(CONFIG), "vocab_size"),
        width = required(CONFIG, "hidden_size"),
        heads = required(CONFIG, "num_attention_heads"),
        layers = required(CONFIG, "num_hidden_layers"),
        intermediate = required(CONFIG, "intermediate_size"),
        kv_heads = kv_heads(CONFIG),
        head_dim = head_dim(CONFIG),
        eps = json_value(CONFIG, "rms_norm_eps", 1e-6),
        tied = json_value(CONFIG, "tie_word_embeddings", false),
        qkv_bias = is_a(CONFIG, "qwen2") || has_bias(CONFIG, "attention_bias"),
        output_bias = has_bias(CONFIG, "attention_bias"),
        mlp_bias = has_bias(CONFIG, "mlp_bias"),
        rope_theta = json_value(rope(CONFIG), "rope_theta", json_value(CONFIG, "rope_theta", 10_000.0)),
        rope_scaling = rope_scaling(CONFIG),
        windows = windows(CONFIG),
        dropout = or(json_value(CONFIG, "attention_dropout"), 0.0),
    ];

    /// A cache for `FromConfig<CONFIG>`, with `CONTEXT` positions in each slot.
    pub type CacheFromConfig<
        const CONFIG: &str,
        const CONTEXT: usize,
        const SLOTS: usize = 1,
        const DTYPE: DType = f32,
    > = Cache![CONTEXT, required(CONFIG, "num_hidden_layers"), kv_heads(CONFIG), head_dim(CONFIG), SLOTS, DTYPE];

    impl Llama {
        /// Scores the token after each of `ids`: from `[B, T]` to `[B, T, VOCAB]`.
        fn forward(&self, ids: Tensor) -> Tensor {
            self.logits(self.features(ids))
        }

        /// Gives the last layer's output, before the final norm: from `[B, T]` to `[B, T, WIDTH]`.
        fn features(&self, ids: Tensor) -> Tensor {
            let (positions, dropout_p) = (arange(ids.size(-1)), if self.training() { DROPOUT } else { 0.0 });
            self.through_layers(ids, positions, |layer, q, k, v| {
                let mask =
                    if WINDOWS[layer] == None { None } else { positions + WINDOWS[layer] > positions.unsqueeze(1) };
                scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal = true, enable_gqa = true)
            })
        }

        /// Applies the final norm and the head: from `[.., WIDTH]` to `[.., VOCAB]`.
        fn logits(&self, features: Tensor) -> Tensor {
            let x = self.norm(features);
            if TIED { linear(x, self.embed_tokens.weight) } else { self.lm_head(x) }
        }

        /// Appends each of `ids` to the cached text in its slot, and gives its features: from `[T]` to `[T, WIDTH]`.
        fn append(&self, cache: &mut Cache, ids: Tensor, #[default(None)] slots: _) -> Tensor {
            let first = cache.layers[0];
            let positions =
                if slots == None { arange(ids.size(0)) + first.len().amax() } else { first.positions(slots) };
            self.through_layers(ids, positions, |layer, q, k, v| {
                cache.layers[layer].attend(q, k, v, slots = slots, sliding_window = WINDOWS[layer])
            })
        }

        /// Appends `ids` to the one cached text, and scores the token after them: from `[T]` to `[VOCAB]`.
        fn decode(&self, cache: &mut Cache, ids: Tensor) -> Tensor {
            self.logits(self.append(cache, ids)[-1])
        }

        /// `attend` takes a layer's number, and its queries, keys and values of `[.., heads, T, HEAD_DIM]`.
        fn through_layers(&self, ids: Tensor, positions: Tensor, attend: _) -> Tensor {
            let angles = (positions as f32).unsqueeze(1) * frequencies(HEAD_DIM, ROPE_THETA, ROPE_SCALING);
            let length = if ROPE_SCALING != None && ROPE_SCALING[0] == "yarn" { ROPE_SCALING[5] } else { 1.0 };
            let (cos, sin) = (angles.cos() * length, angles.sin() * length);
            // Features `i` and `i + HEAD_DIM / 2` are a pair, which turns by the `i`th angle.
            let rotated = |x| {
                let [first, second] = x.chunk(2, -1);
                cat([first * cos - second * sin, second * cos + first * sin], -1)
            };
            let mut x = self.embed_tokens(ids);
            for layer in 0..LAYERS {
                x = self.layers[layer](x, |q, k, v| attend(layer, rotated(q), rotated(k), v));
            }
            x
        }
    }

    struct Layer<
        const WIDTH: usize,
        const HEADS: usize,
        const KV_HEADS: usize,
        const HEAD_DIM: usize,
        const INTERMEDIATE: usize,
        const EPS: f32,
        const QKV_BIAS: bool,
        const OUTPUT_BIAS: bool,
        const MLP_BIAS: bool,
    > {
        input_layernorm: RmsNorm![WIDTH, eps = EPS],
        #[key = "self_attn.q_proj"]
        query: Linear![WIDTH, HEADS * HEAD_DIM, bias = QKV_BIAS],
        #[key = "self_attn.k_proj"]
        key: Linear![WIDTH, KV_HEADS * HEAD_DIM, bias = QKV_BIAS],
        #[key = "self_attn.v_proj"]
        value: Linear![WIDTH, KV_HEADS * HEAD_DIM, bias = QKV_BIAS],
        #[key = "self_attn.o_proj"]
        attention_output: Linear![HEADS * HEAD_DIM, WIDTH, bias = OUTPUT_BIAS],
        post_attention_layernorm: RmsNorm![WIDTH, eps = EPS],
        #[key = "mlp.gate_proj"]
        gate: Linear![WIDTH, INTERMEDIATE, bias = MLP_BIAS],
        #[key = "mlp.up_proj"]
        up: Linear![WIDTH, INTERMEDIATE, bias = MLP_BIAS],
        #[key = "mlp.down_proj"]
        down: Linear![INTERMEDIATE, WIDTH, bias = MLP_BIAS],
    }

    impl Layer {
        fn forward(&self, x: Tensor, attend: _) -> Tensor {
            let (normed, split_heads) =
                (self.input_layernorm(x), |t| t.unflatten(-1, [-1, HEAD_DIM]).transpose(-3, -2));
            let [q, k, v] = [self.query(normed), self.key(normed), self.value(normed)].map(split_heads);
            let x = x + self.attention_output(attend(q, k, v).transpose(-3, -2).flatten(-2));
            let normed = self.post_attention_layernorm(x);
            x + self.down(self.gate(normed).silu() * self.up(normed))
        }
    }

    /// The angle by which each pair of features turns from one position to the next.
    fn frequencies(head_dim: usize, theta: f32, scaling: _) -> Tensor {
        let pairs = arange(head_dim / 2) as f32;
        let plain = 1.0 / pow(theta, pairs * 2.0 / head_dim as f32);
        if scaling == None {
            return plain;
        }
        // Slow pairs are slowed by the whole factor, and fast ones not at all.
        let mut slowed = 1.0;
        if scaling[0] == "llama3" {
            let (_, _, context, low, high) = scaling;
            slowed = 1.0 - ((plain * (context as f32 / f32::consts::TAU) - low) / (high - low)).clamp(0.0, 1.0);
        } else if scaling[0] == "yarn" {
            let (_, _, context, fast, slow, _, truncate) = scaling;
            let pair_with =
                |turns| head_dim as f32 * (context as f32 / (turns * f32::consts::TAU)).ln() / (2.0 * theta.ln());
            let first = (if truncate { pair_with(fast).floor() } else { pair_with(fast) }).max(0.0);
            let last =
                (if truncate { -(-pair_with(slow)).floor() } else { pair_with(slow) }).min(head_dim as f32 - 1.0);
            slowed = ((pairs - first) / if first == last { 0.001 } else { last - first }).clamp(0.0, 1.0);
        } else {
            assert!(
                scaling[0] == "linear",
                "the rotary scalings are \"linear\", \"llama3\" and \"yarn\", not {}",
                scaling[0]
            );
        }
        plain / scaling[1] * slowed + plain * (1.0 - slowed)
    }

    /// Gives `config`, unless it has a setting that would change the numbers and that `Llama` lacks.
    fn supported(config: &str) -> &str {
        let kind = required(config, "model_type");
        assert!(
            kind == "llama" || kind == "qwen2" || kind == "mistral",
            "the config's `model_type` is {kind}, but only \"llama\", \"qwen2\" and \"mistral\" are supported"
        );
        let only = |json, key, allowed| {
            let found = or(json_value(json, key), allowed);
            assert!(found == allowed, "the config's `{key:words}` is {found}, but only {allowed} is supported");
        };
        if json_value(config, "hidden_act") != "swish" {
            only(config, "hidden_act", "silu");
        }
        only(config, "partial_rotary_factor", 1.0);
        only(rope(config), "partial_rotary_factor", 1.0);
        only(config, "rope_interleaved", false);
        only(config, "is_causal", true);
        assert!(
            json_value(config, "quantization_config") == None,
            "the config has a `quantization_config`, which is not supported; load the float weights, under `#[int8]` or `#[int4]`"
        );
        config
    }

    fn required(json: &str, key: &str) -> _ {
        let found = json_value(json, key);
        assert!(found != None, "the config lacks `{key:words}`");
        found
    }

    fn or(value: _, otherwise: _) -> _ {
        if value == None { otherwise } else { value }
    }

    fn is_a(config: &str, kind: &str) -> bool {
        json_value(config, "model_type") == kind
    }

    /// Only Llama's own layers follow these settings.
    fn has_bias(config: &str, key: &str) -> bool {
        is_a(config, "llama") && json_value(config, key, false)
    }

    fn kv_heads(config: &str) -> usize {
        let if_absent = if is_a(config, "mistral") {
            8
        } else if is_a(config, "qwen2") {
            32
        } else {
            None
        };
        or(json_value(config, "num_key_value_heads", if_absent), required(config, "num_attention_heads"))
    }

    fn head_dim(config: &str) -> usize {
        or(json_value(config, "head_dim"), required(config, "hidden_size") / required(config, "num_attention_heads"))
    }

    /// Version 5 of `transformers` writes `rope_parameters`, and earlier ones `rope_scaling`.
    fn rope(config: &str) -> &str {
        or(json_value(config, "rope_scaling"), or(json_value(config, "rope_parameters"), "{}"))
    }

    fn rope_scaling(config: &str) -> _ {
        let rope = rope(config);
        assert!(
            json_value(rope, "full_attention") == None && json_value(rope, "sliding_attention") == None,
            "the config has rotary settings for each kind of layer, which is not supported"
        );
        let kind = json_value(rope, "rope_type", json_value(rope, "type", "default"));
        if kind == "default" {
            return None;
        } else if kind == "linear" {
            return (kind, required(rope, "factor") as f32);
        }
        assert!(
            kind == "llama3" || kind == "yarn",
            "the config's rotary scaling is {kind}, but only \"linear\", \"llama3\" and \"yarn\" are supported"
        );
        let key = "original_max_position_embeddings";
        let longest = required(config, "max_position_embeddings");
        let context = json_value(config, key, json_value(rope, key, longest));
        if kind == "llama3" {
            let [factor, low, high] =
                ["factor", "low_freq_factor", "high_freq_factor"].map(|key| required(rope, key) as f32);
            return (kind, factor, context, low, high);
        }
        let factor = or(json_value(rope, "factor"), longest as f32 / context as f32) as f32;
        let [fast, slow, above, below] =
            ["beta_fast", "beta_slow", "mscale", "mscale_all_dim"].map(|key| or(json_value(rope, key), 0.0) as f32);
        let growth = |weight| if factor <= 1.0 { 1.0 } else { 0.1 * weight * factor.ln() + 1.0 };
        let length = if above != 0.0 && below != 0.0 { growth(above) / growth(below) } else { growth(1.0) };
        let (fast, slow) = (if fast == 0.0 { 32.0 } else { fast }, if slow == 0.0 { 1.0 } else { slow });
        (
            kind,
            factor,
            context,
            fast,
            slow,
            or(json_value(rope, "attention_factor"), length),
            json_value(rope, "truncate", true),
        )
    }

    fn windows(config: &str) -> _ {
        let slides =
            is_a(config, "mistral") || (is_a(config, "qwen2") && json_value(config, "use_sliding_window", false));
        let window = if slides { json_value(config, "sliding_window", 4096) } else { None };
        let first = if is_a(config, "qwen2") { json_value(config, "max_window_layers", 28) } else { 0 };
        let kinds = json_value(config, "layer_types");
        (0..required(config, "num_hidden_layers")).map(|layer| {
            if kinds == None {
                return if layer >= first { window } else { None };
            }
            assert!(
                kinds[layer] == "full_attention" || (kinds[layer] == "sliding_attention" && window != None),
                "the config's `layer_types` has {}, which this model does not support",
                kinds[layer]
            );
            if kinds[layer] == "full_attention" { None } else { window }
        })
    }
}
