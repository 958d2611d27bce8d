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
    let (positions, is_float) = (positions_along(input, dim), input.dtype() == f32);
    let best_of = |is_free| {
        let is_best = if largest {
            (keys == if_else(is_free, keys, if is_float { f32::NEG_INFINITY } else { 0 }).amax(dim, keepdim = true))
                | keys.isnan()
        } else {
            keys == if_else(is_free & !keys.isnan(), keys, if is_float { f32::INFINITY } else { u32::MAX })
                .amin(dim, keepdim = true)
        };
        // When only NaNs are left for the smallest, the first of those is taken.
        let rank =
            if_else(is_free, if_else(is_best, positions, positions + length), u32::MAX).amin(dim, keepdim = true);
        if_else(rank < length, rank, rank - length)
    };
    let take = |taken, _| {
        let best = best_of(taken == 0);
        (if_else(positions == best, 1, taken), best)
    };
    let indices = if is_proved(k == 1) {
        best_of(true)
    } else {
        let stacked = scan(take, zeros_like(input, u32), iota(k)).1;
        stacked.transpose(0, if dim < 0 { dim } else { dim + 1 })[0]
    };
    (primitive::gather(input, dim, indices), indices)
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
