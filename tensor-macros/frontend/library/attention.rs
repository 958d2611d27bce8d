pub fn scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    #[default(None)] attn_mask: _,
    #[default(0.0)] dropout_p: f32,
    #[default(false)] is_causal: bool,
    #[default(None)] scale: _,
    #[default(false)] enable_gqa: bool,
) -> Tensor {
    let dropout = (dropout_p, if is_proved(dropout_p == 0.0) { None } else { rand_key() });
    attention((query, key, value), attn_mask, dropout, is_causal, scale, enable_gqa)
}

fn attention(
    (query, key, value): _,
    attn_mask: _,
    (dropout_p, random_key): _,
    is_causal: bool,
    scale: _,
    enable_gqa: bool,
) -> Tensor {
    let shapes = [query, key, value].map(|operand| operand.shape());
    assert!(
        query.dim() >= 2
            && key.dim() >= 2
            && value.dim() >= 2
            && query.size(-1) == key.size(-1)
            && key.size(-2) == value.size(-2),
        "attention takes queries [.., L, D], keys [.., S, D] and values [.., S, E], but they are {shapes}"
    );
    let rank = query.dim().max(key.dim()).max(value.dim());
    let raised = |tensor| tensor.reshape([1; rank.max(4) - tensor.dim()].chain(tensor.shape())) as f32;
    let [q, k, v] = [query, key, value].map(raised);
    let key_heads = common_shape([[k.size(-3)], [v.size(-3)]])[0];
    let heads = if is_proved(q.size(-3) == 1) { key_heads } else { q.size(-3) };
    assert!(
        is_proved(heads == key_heads) || is_proved(key_heads == 1) || (enable_gqa && heads % key_heads == 0),
        "{heads} heads of queries need as many of keys, or with `enable_gqa = true` a divisor of that, but there are {key_heads}"
    );
    let batch = common_shape([q, k, v].map(|operand| operand.shape()[..-3]));
    let flat = |tensor, sizes| tensor.expand(batch.chain(sizes)).reshape([-1].chain(sizes));
    let [q, k, v] = [(q, heads), (k, key_heads), (v, key_heads)]
        .map(|(operand, count)| flat(operand, [count].chain(operand.shape()[-2..])));

    let bias = if attn_mask == None { None } else { flat(additive_mask(attn_mask), [heads, q.size(2), k.size(2)]) };
    let (q, factor) = with_constant_scale(q, scale);
    let definition = |q, k, v| {
        let is_seen = causal_mask(q, k, is_causal);
        plain_attention([q, k, v], factor, bias, is_seen, |weights| keyed_dropout(weights, dropout_p, true, random_key))
    };
    // The kernels draw one digit for each weight, which is too few for a smaller probability.
    let output = if random_key == None || (is_constant(dropout_p) && 1e-3 <= dropout_p && dropout_p <= 0.999) {
        fused_attention([q, k, v], bias, is_causal, factor, dropout_p, random_key, definition)
    } else {
        definition(q, k, v)
    };
    output.reshape(batch.chain(output.shape()[1..])[-rank..])
}

fn causal_mask(queries: Tensor, keys: Tensor, is_causal: bool) -> _ {
    if is_causal { iota(keys.size(2)) <= iota(queries.size(2)).unsqueeze(1) } else { None }
}

fn additive_mask(mask: Tensor) -> Tensor {
    assert!(mask.dtype() == bool || mask.dtype() == f32, "`attn_mask` is bool or f32, not {}", mask.dtype());
    if mask.dtype() == bool { if_else(mask, 0.0, f32::NEG_INFINITY) } else { mask }
}

// The kernels multiply their scores by a constant, so any other scale goes into the queries.
fn with_constant_scale(queries: Tensor, scale: _) -> _ {
    let factor = if scale == None { rsqrt(queries.size(-1) as f32) } else { scale };
    if is_constant(factor) { (queries, factor) } else { (queries * factor, 1.0) }
}

// What the kernels compute, on operands of `[N, heads, rows, width]`. `thin` is applied to the weights.
fn plain_attention([q, k, v]: _, factor: f32, bias: _, is_seen: _, thin: _) -> Tensor {
    let by_group = |tensor| tensor.unflatten(1, [k.size(1), -1]);
    let scores = by_group(q).matmul(by_group(k).transpose(-2, -1)).flatten(1, 2) * factor;
    by_group(thin(attention_weights(scores, bias, is_seen))).matmul(by_group(v)).flatten(1, 2)
}

// A query that sees no key gets zeros.
fn attention_weights(products: Tensor, bias: _, is_seen: _) -> Tensor {
    let mut scores = shifted(products, bias);
    if is_seen != None {
        scores = if_else(is_seen, scores, f32::NEG_INFINITY);
    }
    let is_fully_masked = (scores == f32::NEG_INFINITY).all(-1, keepdim = true);
    if_else(is_fully_masked, 0.0, if_else(is_fully_masked, 0.0, scores).softmax(-1))
}
