//! Values and gradients of attention, indexing, loops and their like.

tensor_tests::cases! {
    // Whether a masked infinity gives a NaN depends on the algorithm, in PyTorch too.
    #[check_finite]
    attention(q: [B, 2, 7, 5], k: [B, 2, 9, 5], v: [B, 2, 9, 19]) -> [B, 2, 7, 19] = scaled_dot_product_attention(q.sin() * 3, k.cos(), v.sin());
    attention_causal(q: [2, B + 3, 16], k: [2, 6, 16], v: [2, 6, 16]) -> [2, B + 3, 16] = scaled_dot_product_attention(q.sin(), k.cos(), v.sin(), is_causal = true, scale = 0.7);
    attention_masked(q: [B, 2, 4, 3], k: [1, 1, 5, 3], m: [B, 1, 4, 5]) -> [B, 2, 4, 3] = scaled_dot_product_attention(q.sin() * 3, k.cos(), k.sin(), attn_mask = m > 1.2);
    attention_biased(q: [B, 3, 4], k: [B, 5, 4], m: [5, 3]) -> [B, 3, 4] = scaled_dot_product_attention(q / 32, k / 4, k, m.t() / 16);
    attention_grouped(q: [B, 6, 3, 8], k: [B, 2, 4, 8], v: [B, 2, 4, 2]) -> [B, 6, 3, 2] = scaled_dot_product_attention(q.sin() * 3, k.cos(), v.sin(), enable_gqa = true);
    attention_over_split_heads(x: [B, 5, 48]) -> [B, 5, 16] = scaled_dot_product_attention(x.chunk(3, -1)[0].unflatten(-1, [2, 8]).transpose(1, 2), x.chunk(3, -1)[1].unflatten(-1, [2, 8]).transpose(1, 2), x.chunk(3, -1)[2].unflatten(-1, [2, 8]).transpose(1, 2), scale = 0.001).transpose(1, 2).flatten(2);
    attention_twice_differentiated(q: [B, 4, 3], k: [B, 5, 3]) -> [B, 4, 3] = grad(scaled_dot_product_attention(q.sin(), k.cos(), k.sin()).square().sum(), q);

    einsum(x: [B, 2, 3, 4], y: [B, 5, 2, 4]) -> [5, B, 3] = einsum("bhqd,bkhd->kbq", [x / 8, y / 8]) + einsum("bhqd -> bq", [x]) + einsum("bhqd,bkhd->kbq", [x.narrow(3, 0, 1) / 8, y / 8]);
    einsum_of_three(x: [B, 2, 3], y: [2, 3, 4], z: [4, 5]) -> [B, 2, 5] = einsum("...j,...jk,kA", [x / 8, y / 8, z]) + einsum("ij,ij,->", [z, z, x.mean() / 64]);

    rms_norm(x: [B, 3, 19], w: [19]) -> [B, 3, 19] = rms_norm(x, [19], w) + rms_norm(x, [3, 19], eps = 0.1);
    kl_div(x: [B, 19], y: [B, 19]) -> [] = kl_div(x, (y / 64).softmax(1), reduction = "batchmean") + kl_div(x, y / 64, reduction = "sum", log_target = true);
    scan_with_a_weight(x: [B + 1, 3, 5], w: [5, 5], h: [3, 5]) -> [B + 1, 3, 5] = scan(|h, x| ((h.matmul(w / 64) + x / 16).tanh(), h * x), h, x).1, "scan(lambda h, x: ((h.matmul(w / 64) + x / 16).tanh(), h * x), h, x)[1]";
    scan_with_two_carries(x: [2, B, 19], y: [2, B]) -> [2, 19] = scan(|(a, b), (x, y)| ((b.sin() + x / 16, a * y.unsqueeze(1).cos()), ()), (ones([2, 19]), x.mean(1) / 16), (x, y), 1, true).0.0, "scan(lambda c, e: ((c[1].sin() + e[0] / 16, c[0] * e[1].unsqueeze(1).cos()), e[1]), (ones([2, 19]), x.mean(1) / 16), (x, y), 1, True)[0][0]";
    scans_side_by_side(x: [B + 1, 3, 5], w: [5, 5]) -> [B + 1, 3, 5] = scan(|h, x| ((h.matmul(w / 64) + x / 16).tanh(), h), x[0] / 16, x).1 + scan(|h, x| ((h.softmax(1).matmul(w / 64) * x / 16).sin(), h), x[0] / 16, x, 0, true).1, "scan(lambda h, x: ((h.matmul(w / 64) + x / 16).tanh(), h), x[0] / 16, x)[1] + scan(lambda h, x: ((h.softmax(1).matmul(w / 64) * x / 16).sin(), h), x[0] / 16, x, 0, True)[1]";
    scan_within_a_scan(x: [B, 3, 4]) -> [B, 3, 4] = scan(|h, rows| scan(|h, row| (h * 0.5 + row, h * row / 16), h, rows), zeros([4]), x).1, "scan(lambda h, rows: scan(lambda h, row: (h * 0.5 + row, h * row / 16), h, rows), zeros([4]), x)[1]";
    scan_twice_differentiated(x: [B + 1, 4], w: [4]) -> [4] = grad(scan(|h, x| ((h * w / 64 + x / 64).sin(), ()), w / 64, x).0.sum(), w) * 64, "grad(scan(lambda h, x: ((h * w / 64 + x / 64).sin(), x), w / 64, x)[0].sum(), w) * 64";

    #[check_everything]
    chunk(x: [B, 19]) -> [B, 7] = x.chunk(3, 1)[0] * x.chunk(3, -1)[1] + x.chunk(3, 1)[2].sum();
    split(x: [B + 2, 19]) -> [B, 4] = x.split([2, B])[1].split(5, -1)[3] + x.split([2, B])[0].sum();
    stack(x: [B, 19], y: [B, 19]) -> [B, 19, 3] = stack([x, y, x * y], -1);
    repeat(x: [B, 1, 3]) -> [2, 2 * B, B, 9] = x.repeat([2, 2, B, 3]);
    repeat_interleave(x: [B, 5]) -> [B * 15] = x.repeat_interleave(3) + x.repeat_interleave(3, dim = 0).flatten();
    triangles(x: [2, B + 2, 19]) -> [2, B + 2, 19] = x.tril() + x.triu(2) * 2 + x.tril(-1) * 4 + eye(B + 2, 19);
    cumsum(x: [B, 3, 7]) -> [B, 3, 7] = x.cumsum(0) + x.cumsum(-1) + x.gt(0).cumsum(1);
    cumsum_of_many(x: [B * 150, 2]) -> [B * 150, 2] = x.abs().cumsum(0);
    cumsum_across_rows(x: [B, 21, 17]) -> [B, 21, 17] = x.abs().cumsum(1);
    many_tiny_matmuls(x: [B * 32, 2, 3], y: [B * 32, 3, 4]) -> [B * 32, 2, 4] = x.matmul(y);
    matmul_of_few_columns(x: [B * 8, 100], w: [100, 3]) -> [B * 8, 3] = x.matmul(w);
    distances_between_all_pairs(x: [B * 8, 19], y: [17, 19], z: [17, 32]) -> [B * 8, 17] = (x.unsqueeze(1) - y + 0.5).square().sum(2) + cdist(z, z.flip([1]), p = 1).narrow(0, 0, 1);
    l1_loss(x: [B, 19], y: [B, 19]) -> [] = l1_loss(x, y) + l1_loss(x, y, reduction = "sum");
    smooth_l1_loss(x: [B, 19], y: [B, 19]) -> [B, 19] = smooth_l1_loss(x, y, reduction = "none") + smooth_l1_loss(x, y, reduction = "none", beta = 2.5);
    nll_loss(x: [B, 19], y: [B, 19]) -> [] = nll_loss(x, y.argmax(1), arange(19) + 0.5);
    one_hot(x: [B, 3, 19]) -> [B, 3, 21] = one_hot(x.argmax(2), 21);
    gather(x: [B, 4, 19], y: [B, 3, 5, 19]) -> [B, 3, 5] = x.gather(2, y.argmax(3)) + x.gather(1, y.narrow(3, 0, 4).argmin(3));
    scatter_add(x: [B, 4, 19], y: [B, 7, 19, 4], z: [B, 7, 19]) -> [B, 4, 19] = x.scatter_add(1, y.argmax(3), z) + x.scatter_add(2, y.argmax(2).narrow(1, 0, 3), z.narrow(1, 0, 3).narrow(2, 0, 4));
    index_select(x: [B + 2, 19], y: [9, 3]) -> [9, 9] = x.index_select(0, y.argmax(1)).index_select(-1, y.argmin(1) * 7);
    embedding(x: [B, 6, 4], w: [4, 19]) -> [B, 6, 19] = embedding(x.argmax(2), w);
    tied_embedding(x: [B, 6, 4], w: [4, 19]) -> [B, 6, 4] = linear(embedding(x.argmax(2), w.clamp(-9.0, 9.0)), w.clamp(-9.0, 9.0));
    // The order of equals is not defined in PyTorch, so each gets its own nudge.
    topk(x: [B, 19]) -> [B, 4] = (x + arange(19) / 64).topk(4)[0] + (x + arange(19) / 64).topk(4, largest = false)[0] * 2;
    topk_across_rows(x: [B + 3, 19]) -> [3, 19] = (x + arange(B + 3).unsqueeze(1) / 64).topk(3, 0)[0] + (x.clamp(-9.0, 9.0) + arange(B + 3).unsqueeze(1) / 64).masked_fill(x.isnan(), 0.0).mul(1 + arange(B + 3).unsqueeze(1)).topk(1, 0)[1];

    #[check_without_differences]
    embedding_with_max_norm(x: [B, 6, 4], w: [4, 19]) -> [B, 6, 19] = embedding(x.argmin(2), w.clamp(-9.0, 9.0), max_norm = 8.5);
    embedding_with_padding(x: [B, 6, 4], w: [4, 19]) -> [B, 6, 19] = embedding(x.argmin(2), w, padding_idx = -3);
}
