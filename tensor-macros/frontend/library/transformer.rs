// In these layers' masks `true` hides a key, as in PyTorch. In `scaled_dot_product_attention` it shows one.

pub struct MultiheadAttention<
    const EMBED_DIM: usize,
    const NUM_HEADS: usize,
    const DROPOUT: f32 = 0.0,
    const BIAS: bool = true,
    const KDIM: usize = EMBED_DIM,
    const VDIM: usize = EMBED_DIM,
    const BATCH_FIRST: bool = false,
> {
    #[when(KDIM == EMBED_DIM && VDIM == EMBED_DIM)]
    #[packed]
    #[init(xavier_uniform)]
    in_proj_weight: Param![3 * EMBED_DIM, EMBED_DIM],
    #[when(KDIM != EMBED_DIM || VDIM != EMBED_DIM)]
    #[packed]
    #[init(xavier_uniform)]
    q_proj_weight: Param![EMBED_DIM, EMBED_DIM],
    #[when(KDIM != EMBED_DIM || VDIM != EMBED_DIM)]
    #[packed]
    #[init(xavier_uniform)]
    k_proj_weight: Param![EMBED_DIM, KDIM],
    #[when(KDIM != EMBED_DIM || VDIM != EMBED_DIM)]
    #[packed]
    #[init(xavier_uniform)]
    v_proj_weight: Param![EMBED_DIM, VDIM],
    #[when(BIAS)]
    in_proj_bias: Param![3 * EMBED_DIM],
    #[init(bias = zeros)]
    out_proj: Linear![EMBED_DIM, EMBED_DIM, BIAS],
}

impl MultiheadAttention {
    fn forward(
        &self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        #[default(None)] key_padding_mask: _,
        #[default(true)] need_weights: bool,
        #[default(None)] attn_mask: _,
        #[default(true)] average_attn_weights: bool,
        #[default(false)] is_causal: bool,
    ) -> _ {
        assert!(
            NUM_HEADS > 0 && EMBED_DIM % NUM_HEADS == 0,
            "a width of {EMBED_DIM} is not divisible into {NUM_HEADS} heads"
        );
        let (inputs, batch_dim) = ([query, key, value], if BATCH_FIRST { 0 } else { 1 });
        let order = if BATCH_FIRST { "batch, length" } else { "length, batch" };
        assert!(
            (query.dim() == 2 || query.dim() == 3)
                && key.dim() == query.dim()
                && key.shape()[..-1] == value.shape()[..-1]
                && inputs.map(|input| input.size(-1)) == [EMBED_DIM, KDIM, VDIM]
                && (query.dim() == 2 || query.size(batch_dim) == key.size(batch_dim)),
            "this attention takes queries, keys and values of shape [{order:words}, width], with one batch and the widths {}, but they are {}",
            [EMBED_DIM, KDIM, VDIM],
            inputs.map(|input| input.shape())
        );
        let bias = if BIAS { self.in_proj_bias } else { None };
        let apart = |weights| {
            (0..3).map(|part| linear(inputs[part], weights[part], if BIAS { bias.chunk(3)[part] } else { None }))
        };
        let projected = if KDIM != EMBED_DIM || VDIM != EMBED_DIM {
            apart([self.q_proj_weight, self.k_proj_weight, self.v_proj_weight])
        } else if is_same(query, key) && is_same(key, value) {
            linear(query, self.in_proj_weight, bias).chunk(3, -1)
        } else {
            apart(self.in_proj_weight.chunk(3))
        };
        let [q, k, v] = projected
            .map(|projection| with_batch_at(0, projection, BATCH_FIRST).unflatten(-1, [NUM_HEADS, -1]).transpose(1, 2));
        let mask = joined_masks(key_padding_mask, attn_mask, with_size(q, -1, k.size(2)), query.dim() == 3);

        // Unless the weights are used, they are never computed whole. With one key, both forms drop the same ones.
        let (is_seen, drops) = (causal_mask(q, k, is_causal), DROPOUT != 0.0 && self.training());
        let (dropout_p, random_key) = if drops { (DROPOUT, rand_key()) } else { (0.0, None) };
        let scores = q.matmul(k.transpose(2, 3)) * rsqrt(q.size(3) as f32);
        let mut weights = keyed_dropout(attention_weights(scores, mask, is_seen), DROPOUT, drops, random_key);
        let heads = attention((q, k, v), mask, (dropout_p, random_key), is_causal, None, false);
        let output = self.out_proj(with_batch_as_in(query, 0, heads.transpose(1, 2).flatten(2), BATCH_FIRST));
        if average_attn_weights {
            weights = weights.mean(1);
        }
        (output, if need_weights { with_batch_as_in(query, 0, weights, true) } else { None })
    }
}

// The mask to add to scores of this shape, or `None`.
fn joined_masks(padding: _, pairs: _, [batch, heads, queries, keys]: _, is_batched: bool) -> _ {
    let additive = |mask| {
        assert!(mask.dtype() == bool || mask.dtype() == f32, "a mask is bool or f32, not {}", mask.dtype());
        if mask.dtype() == bool { if_else(mask, f32::NEG_INFINITY, 0.0) } else { mask }
    };
    let mut total = None;
    if pairs != None {
        let (shared, by_head) = ([queries, keys], [batch * heads, queries, keys]);
        assert!(
            pairs.shape() == if pairs.dim() == 2 { shared } else { by_head },
            "an attention mask has the shape {shared} or {by_head} here, not {}",
            pairs.shape()
        );
        total = additive(if pairs.dim() == 2 { pairs } else { pairs.unflatten(0, [batch, heads]) });
    }
    if padding != None {
        let wanted = if is_batched { [batch, keys] } else { [keys] };
        assert!(padding.shape() == wanted, "a key padding mask has the shape {wanted} here, not {}", padding.shape());
        total = shifted(additive(padding).reshape([batch, 1, 1, keys]), total);
    }
    total
}

pub struct TransformerEncoderLayer<
    const D_MODEL: usize,
    const NHEAD: usize,
    const DIM_FEEDFORWARD: usize = 2048,
    const DROPOUT: f32 = 0.1,
    const ACTIVATION: &str = "relu",
    const LAYER_NORM_EPS: f32 = 1e-5,
    const BATCH_FIRST: bool = false,
    const NORM_FIRST: bool = false,
    const BIAS: bool = true,
> {
    self_attn: MultiheadAttention![D_MODEL, NHEAD, DROPOUT, BIAS, batch_first = BATCH_FIRST],
    linear1: Linear![D_MODEL, DIM_FEEDFORWARD, BIAS],
    linear2: Linear![DIM_FEEDFORWARD, D_MODEL, BIAS],
    norm1: LayerNorm![D_MODEL, LAYER_NORM_EPS, bias = BIAS],
    norm2: LayerNorm![D_MODEL, LAYER_NORM_EPS, bias = BIAS],
}

impl TransformerEncoderLayer {
    fn forward(
        &self,
        src: Tensor,
        #[default(None)] src_mask: _,
        #[default(None)] src_key_padding_mask: _,
        #[default(false)] is_causal: bool,
    ) -> Tensor {
        let attend = |x| self.self_attn(x, x, x, src_key_padding_mask, false, src_mask, is_causal = is_causal).0;
        let feed = |x| feed_forward(self, x, ACTIVATION, DROPOUT);
        residuals(src, [(attend, self.norm1), (feed, self.norm2)], NORM_FIRST, DROPOUT)
    }
}

pub struct TransformerDecoderLayer<
    const D_MODEL: usize,
    const NHEAD: usize,
    const DIM_FEEDFORWARD: usize = 2048,
    const DROPOUT: f32 = 0.1,
    const ACTIVATION: &str = "relu",
    const LAYER_NORM_EPS: f32 = 1e-5,
    const BATCH_FIRST: bool = false,
    const NORM_FIRST: bool = false,
    const BIAS: bool = true,
> {
    self_attn: MultiheadAttention![D_MODEL, NHEAD, DROPOUT, BIAS, batch_first = BATCH_FIRST],
    multihead_attn: MultiheadAttention![D_MODEL, NHEAD, DROPOUT, BIAS, batch_first = BATCH_FIRST],
    linear1: Linear![D_MODEL, DIM_FEEDFORWARD, BIAS],
    linear2: Linear![DIM_FEEDFORWARD, D_MODEL, BIAS],
    norm1: LayerNorm![D_MODEL, LAYER_NORM_EPS, bias = BIAS],
    norm2: LayerNorm![D_MODEL, LAYER_NORM_EPS, bias = BIAS],
    norm3: LayerNorm![D_MODEL, LAYER_NORM_EPS, bias = BIAS],
}

impl TransformerDecoderLayer {
    fn forward(
        &self,
        tgt: Tensor,
        memory: Tensor,
        #[default(None)] tgt_mask: _,
        #[default(None)] memory_mask: _,
        #[default(None)] tgt_key_padding_mask: _,
        #[default(None)] memory_key_padding_mask: _,
        #[default(false)] tgt_is_causal: bool,
        #[default(false)] memory_is_causal: bool,
    ) -> Tensor {
        let attend = |x| self.self_attn(x, x, x, tgt_key_padding_mask, false, tgt_mask, is_causal = tgt_is_causal).0;
        let recall = |x| {
            self.multihead_attn(
                x,
                memory,
                memory,
                memory_key_padding_mask,
                false,
                memory_mask,
                is_causal = memory_is_causal,
            )
            .0
        };
        let feed = |x| feed_forward(self, x, ACTIVATION, DROPOUT);
        residuals(tgt, [(attend, self.norm1), (recall, self.norm2), (feed, self.norm3)], NORM_FIRST, DROPOUT)
    }
}

fn feed_forward(layer: _, input: Tensor, activation: &str, dropout: f32) -> Tensor {
    check_option("activation", activation, ["relu", "gelu"]);
    let hidden = layer.linear1(input);
    let activated = if activation == "relu" { hidden.relu() } else { hidden.gelu() };
    layer.linear2(activated.dropout(dropout))
}

fn residuals(input: Tensor, branches: _, norm_first: bool, dropout: f32) -> Tensor {
    branches.fold(input, |x, (branch, norm)| {
        if norm_first { x + branch(norm(x)).dropout(dropout) } else { norm(x + branch(x).dropout(dropout)) }
    })
}
