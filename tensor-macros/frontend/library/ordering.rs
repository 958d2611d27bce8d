// Running sums, the largest elements, and drawing by probability.

// Within runs of 16 each sum is made on its own. The runs' totals then get the same treatment.
pub fn cumsum(input: Tensor, dim: isize) -> Tensor {
    if input.dim() == 0 {
        return input.sum();
    }
    let (turned, length) = (input.transpose(dim, -1), input.size(dim));
    let rows = turned.reshape([-1, length]);
    let sums = if bound(length) <= 16 {
        if_else(iota(length).unsqueeze(1) <= iota(length), rows.unsqueeze(2), 0).sum(1)
    } else {
        let runs = (length + 15) / 16;
        let within = place(rows, 1, 0, 16 * runs, 0).reshape([-1, runs, 16]).cumsum(2);
        let before = place(within[[.., .., -1]].cumsum(1), 1, 1, runs, 0);
        place((within + before.unsqueeze(2)).flatten(1), 1, 0, length, 0)
    };
    sums.reshape(turned.shape()).transpose(dim, -1)
}

// Gives `(values, indices)`, always sorted. A NaN is the largest, and of equals the first comes first.
pub fn topk(
    input: Tensor,
    k: usize,
    #[default(-1)] dim: isize,
    #[default(true)] largest: bool,
    #[default(true)] sorted: bool,
) -> _ {
    let (keys, length) = (input.detach(), input.size(dim));
    assert!(
        1 <= k && k <= length,
        "`topk` cannot take {k} of the {length} elements along dimension {dim} of {}",
        input.shape()
    );
    let mut indices = None;
    if largest && input.dtype() == f32 && is_proved(length >= 256 * k) {
        // The largest all lie in the runs with the largest maxima, so only those are searched.
        let runs = (length + 31) / 32;
        let padded = place(keys.transpose(dim, -1), -1, 0, 32 * runs, f32::NEG_INFINITY);
        let chosen = padded.unflatten(-1, [runs, 32]).amax(-1).topk(k).1;
        let positions = (chosen.unsqueeze(-1) * 32 + iota(32)).flatten(-2);
        indices =
            extremes(primitive::gather(padded, -1, positions), positions, 32 * runs, k, -1, true).transpose(dim, -1);
    } else {
        indices = extremes(keys, positions_along(input, dim), length, k, dim, largest);
    }
    (primitive::gather(input, dim, indices), indices)
}

// The `positions`, all below `limit`, of the best `k` keys. Each takes a pass.
fn extremes(keys: Tensor, positions: Tensor, limit: usize, k: usize, dim: isize, largest: bool) -> Tensor {
    let (lowest, highest) = if keys.dtype() == f32 { (f32::NEG_INFINITY, f32::INFINITY) } else { (0, u32::MAX) };
    let best_of = |is_free| {
        let is_best = if largest {
            (keys == if_else(is_free, keys, lowest).amax(dim, keepdim = true)) | keys.isnan()
        } else {
            keys == if_else(is_free & !keys.isnan(), keys, highest).amin(dim, keepdim = true)
        };
        // When only NaNs are left for the smallest, the first of those is taken.
        let rank = if_else(is_free, if_else(is_best, positions, positions + limit), u32::MAX).amin(dim, keepdim = true);
        if_else(rank < limit, rank, rank - limit)
    };
    if is_proved(k == 1) {
        return best_of(true);
    }
    let take = |taken, _| {
        let best = best_of(taken == 0);
        (if_else(positions == best, 1, taken), best)
    };
    scan(take, zeros_like(keys, u32), iota(k)).1.transpose(0, if dim < 0 { dim } else { dim + 1 })[0]
}

// Each row of `input` holds weights, which need not sum to 1.
pub fn multinomial(input: Tensor, num_samples: usize, #[default(false)] replacement: bool) -> Tensor {
    assert!(
        input.dim() == 1 || input.dim() == 2,
        "`multinomial` takes a vector or a matrix of weights, not {}",
        input.shape()
    );
    let (weights, needed) = (input.detach() as f32, if replacement { 1 } else { num_samples });
    check(
        ((weights >= 0.0) & weights.isfinite()).all(),
        "the weights of `multinomial` must be finite and not negative",
    );
    check(
        ((weights > 0.0).sum(-1) >= needed).all(),
        "a row has too few weights above zero for `multinomial` to draw from",
    );
    // The winner of a race between exponential clocks is distributed as the weights.
    let speeds = |own| if_else(own > 0.0, own.log() - (-(-rand_like(own)).log1p()).log(), f32::NEG_INFINITY);
    if replacement {
        let repeated = weights.unsqueeze(-2);
        speeds(repeated.expand(with_size(repeated, -2, num_samples))).argmax(-1)
    } else {
        speeds(weights).topk(num_samples).1
    }
}
