// Attention and rotary positions. An operand is `[batch, heads, length, width]`, or `[batch, length, heads * width]`.

fn with_heads(input: Tensor, heads: _) -> Tensor {
    if input.dim() == 3 { input.unflatten(2, [heads, -1]).transpose(1, 2) } else { input }
}

fn with_heads_as_in(input: Tensor, result: Tensor) -> Tensor {
    if input.dim() == 3 { result.transpose(1, 2).flatten(2) } else { result }
}

pub fn Attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    #[default(None)] attn_mask: _,
    #[default(None)] past_key: _,
    #[default(None)] past_value: _,
    #[default(None)] nonpad_kv_seqlen: _,
    #[default(0)] is_causal: isize,
    #[default(None)] q_num_heads: _,
    #[default(None)] kv_num_heads: _,
    #[default(-1)] left_window_size: isize,
    #[default(-1)] right_window_size: isize,
    #[default(0)] qk_matmul_output_mode: usize,
    #[default(None)] scale: _,
    #[default(0.0)] softcap: f32,
    outputs: usize,
) -> Outputs {
    let queries = with_heads(q, q_num_heads);
    let [keys, values] =
        [(past_key, k), (past_value, v)].map(|(past, new)| Concat([past, with_heads(new, kv_num_heads)], 2));
    let (rows, columns) = (iota(queries.size(2)).unsqueeze(1), iota(keys.size(2)));
    // These are the queries' positions among the keys.
    let (mut positions, mut limits) = (rows + if past_key == None { 0 } else { past_key.size(2) }, []);
    if nonpad_kv_seqlen != None {
        let lengths = nonpad_kv_seqlen.reshape([-1, 1, 1, 1]);
        (positions, limits) = (rows + lengths - queries.size(2), [columns < lengths]);
    }
    let is_plain = softcap == 0.0 && outputs < 4;
    let kernel_is_causal = is_causal != 0 && is_plain && past_key == None && nonpad_kv_seqlen == None;
    for (applies, gap, most) in [
        (is_causal != 0 && !kernel_is_causal, columns - positions, 0),
        (left_window_size >= 0, positions - columns, left_window_size),
        (right_window_size >= 0, columns - positions, right_window_size),
    ] {
        limits = limits.chain([gap <= most; applies as usize]);
    }
    let given =
        if attn_mask == None { None } else { place(additive_mask(attn_mask), -1, 0, keys.size(2), f32::NEG_INFINITY) };
    let bias = limits.fold(given, |bias, is_seen| shifted(additive_mask(is_seen), bias));
    if is_plain {
        let y = scaled_dot_product_attention(queries, keys, values, bias, 0.0, kernel_is_causal, scale, true);
        return [with_heads_as_in(q, y), keys, values];
    }
    let shared = [keys, values].map(|own| own.repeat_interleave(queries.size(1) / own.size(1), 1));
    let products =
        queries.matmul(shared[0].transpose(2, 3)) * if scale == None { rsqrt(queries.size(3) as f32) } else { scale };
    let capped = if softcap == 0.0 { products } else { softcap * (products / softcap).tanh() };
    let stages = [products, capped, shifted(capped, bias), attention_weights(capped, bias, None)];
    [with_heads_as_in(q, stages[3].matmul(shared[1])), keys, values, stages[qk_matmul_output_mode]]
}

pub fn RotaryEmbedding(
    x: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    #[default(None)] position_ids: _,
    #[default(0)] interleaved: isize,
    #[default(None)] num_heads: _,
    #[default(0)] rotary_embedding_dim: usize,
) -> Tensor {
    let heads = with_heads(x, num_heads);
    let turned = if rotary_embedding_dim == 0 { heads.size(3) } else { rotary_embedding_dim };
    let [rotated, rest] = split_into(heads, 3, [turned, heads.size(3) - turned]);
    let [cosines, sines] = [cos_cache, sin_cache].map(|cache| {
        (if position_ids == None { cache } else { embedding(position_ids, cache) }).unsqueeze(1).narrow(
            3,
            0,
            turned / 2,
        )
    });
    let pair = if interleaved != 0 { 4 } else { 3 };
    let [real, imaginary] = rotated.unflatten(3, if interleaved != 0 { [-1, 2] } else { [2, -1] }).unbind(pair);
    let product = stack([cosines * real - sines * imaginary, sines * real + cosines * imaginary], pair);
    with_heads_as_in(x, Concat([product.flatten(3), rest], 3))
}
