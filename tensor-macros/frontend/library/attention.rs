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
    attention((query, key, value), attn_mask, dropout, if is_causal { 0 } else { None }, scale, enable_gqa)
}

// With a `diagonal`, query `i` sees the keys up to position `diagonal + i`.
fn attention(
    (query, key, value): _,
    mask: _,
    (dropout_p, random_key): _,
    diagonal: _,
    scale: _,
    is_grouped: bool,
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
        is_proved(heads == key_heads) || is_proved(key_heads == 1) || (is_grouped && heads % key_heads == 0),
        "{heads} heads of queries need as many of keys, or with `enable_gqa = true` a divisor of that, but there are {key_heads}"
    );
    let batch = common_shape([q, k, v].map(|operand| operand.shape()[..-3]));
    let flat = |tensor, sizes| tensor.expand(batch.chain(sizes)).reshape([-1].chain(sizes));
    let [q, k, v] = [(q, heads), (k, key_heads), (v, key_heads)]
        .map(|(operand, count)| flat(operand, [count].chain(operand.shape()[-2..])));

    let mut bias = None;
    if mask != None {
        assert!(mask.dtype() == bool || mask.dtype() == f32, "`attn_mask` is bool or f32, not {}", mask.dtype());
        let additive = if mask.dtype() == bool { if_else(mask, 0.0, f32::NEG_INFINITY) } else { mask };
        bias = flat(additive, [heads, q.size(2), k.size(2)]);
    }
    let factor = if scale == None { rsqrt(q.size(3) as f32) } else { scale };
    let (q, factor) = if is_constant(factor) { (q, factor) } else { (q * factor, 1.0) };
    let definition = |q, k, v| {
        let by_group = |tensor| tensor.unflatten(1, [key_heads, -1]);
        let scores = by_group(q).matmul(by_group(k).transpose(-2, -1)).flatten(1, 2) * factor;
        let weights = attention_weights(scores, bias, diagonal);
        by_group(keyed_dropout(weights, dropout_p, true, random_key)).matmul(by_group(v)).flatten(1, 2)
    };
    // The kernels draw one digit for each weight, which is too few for a smaller probability.
    let output = if random_key == None || (is_constant(dropout_p) && 1e-3 <= dropout_p && dropout_p <= 0.999) {
        fused_attention([q, k, v], bias, diagonal, factor, dropout_p, random_key, definition)
    } else {
        definition(q, k, v)
    };
    output.reshape(batch.chain(output.shape()[1..])[-rank..])
}

// A query that sees no key gets zeros.
fn attention_weights(products: Tensor, bias: _, diagonal: _) -> Tensor {
    let mut scores = shifted(products, bias);
    if diagonal != None {
        let is_seen = iota(scores.size(-1)) <= iota(scores.size(-2)).unsqueeze(1).wrapping_add(diagonal);
        scores = if_else(is_seen, scores, f32::NEG_INFINITY);
    }
    let is_fully_masked = (scores == f32::NEG_INFINITY).all(-1, keepdim = true);
    if_else(is_fully_masked, 0.0, if_else(is_fully_masked, 0.0, scores).softmax(-1))
}

// The keys and values that attention has seen so far. A call that would overfill the cache is an error, and its rows
// land in a spare row at the end.
pub struct KvCache<const HEADS: usize, const CAPACITY: usize, const DIM: usize> {
    #[cache_rows]
    keys: Buffer![HEADS, CAPACITY + 1, DIM],
    #[cache_rows]
    values: Buffer![HEADS, CAPACITY + 1, DIM],
    #[cache_length]
    length: Buffer![dtype = u32],
}

impl KvCache {
    // The minimum changes nothing, but proves that positions which are counted from here do not overflow.
    fn len(&self) -> Tensor {
        minimum(self.length, CAPACITY)
    }

    fn attend(
        &mut self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        #[default(None)] attn_mask: _,
        #[default(None)] scale: _,
    ) -> Tensor {
        let fits = |operand| operand.dim() >= 2 && operand.shape()[-2..] == [q.size(-2), DIM];
        assert!(
            q.dim() >= 2
                && fits(q)
                && fits(k)
                && k.shape() == v.shape()
                && k.numel() == HEADS * q.size(-2) * DIM
                && q.numel() % k.numel() == 0,
            "this cache takes keys and values of shape [{HEADS}, T, {DIM}], and queries with a multiple of those heads, but they are {}, {} and {}",
            k.shape(),
            v.shape(),
            q.shape()
        );
        let (count, before) = (q.size(-2), self.length);
        assert!(count <= CAPACITY, "a cache for {CAPACITY} positions cannot take {count} at once");
        check_below(
            before.wrapping_add(count - 1),
            CAPACITY,
            "the cache is full: it has {limit} positions, and this call needs the one numbered {value}",
        );
        let by_head = |operand| operand.reshape([-1, count, DIM]);
        let positions = iota(count).wrapping_add(before).unsqueeze(1).expand([HEADS, count, DIM]);
        self.keys.assign(scatter_over(self.keys, 1, positions, by_head(k)));
        self.values.assign(scatter_over(self.values, 1, positions, by_head(v)));
        self.length.assign(before.wrapping_add(count));
        let [keys, values] = [self.keys, self.values].map(|rows| rows.narrow(1, 0, CAPACITY));
        attention((by_head(q), keys, values), attn_mask, (0.0, None), before, scale, true).reshape(q.shape())
    }
}
