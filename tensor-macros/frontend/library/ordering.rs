// Running sums, the largest elements, and drawing by probability.

// Within a run of 16 elements each sum is computed on its own. The runs' totals are then summed in the same way.
pub fn cumsum(input: Tensor, dim: isize) -> Tensor {
    if input.dim() == 0 {
        return input.sum();
    }
    let (transposed, length) = (input.transpose(dim, -1), input.size(dim));
    let rows = transposed.reshape([-1, length]);
    let sums = if bound(length) <= 16 {
        if_else(iota(length).unsqueeze(1) <= iota(length), rows.unsqueeze(2), 0).sum(1)
    } else {
        let runs = (length + 15) / 16;
        let within = place(rows, 1, 0, 16 * runs, 0).reshape([-1, runs, 16]).cumsum(2);
        let totals = within[[.., .., -1..]];
        let ends = totals.cumsum(1);
        let joined = within + place(ends, 1, 1, runs, 0);
        // Rounding could carry a sum past the end of its run, where the next one starts. The sums would then fall.
        let overshoots = ((within <= totals) & (joined > ends)) | ((within >= totals) & (joined < ends));
        let held =
            if joined.dtype() == f32 { custom_gradient(if_else(overshoots, ends, joined), joined) } else { joined };
        place(held.flatten(1), 1, 0, length, 0)
    };
    sums.reshape(transposed.shape()).transpose(dim, -1)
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
    let runs = (length + 31) / 32;
    if largest && input.dtype() == f32 && is_proved(length >= 256 * k && 32 * runs <= u32::MAX) {
        // The `k` largest elements all lie in the `k` runs with the largest maxima, so only those runs are searched.
        let padded = place(keys.transpose(dim, -1), -1, 0, 32 * runs, f32::NEG_INFINITY);
        let chosen = padded.unflatten(-1, [runs, 32]).amax(-1).topk(k).1;
        let positions = (minimum(chosen, runs - 1).unsqueeze(-1) * 32 + iota(32)).flatten(-2);
        indices = extremes(primitive::gather(padded, -1, positions), positions, k, -1, true).transpose(dim, -1);
    } else {
        indices = extremes(keys, positions_along(input, dim), k, dim, largest);
    }
    (primitive::gather(input, dim, indices), indices)
}

// The `positions` of the best `k` keys. Finding each takes a pass over the keys.
fn extremes(keys: Tensor, positions: Tensor, k: usize, dim: isize, largest: bool) -> Tensor {
    let (lowest, highest) = extremes_of(keys.dtype());
    let best_of = |is_free| {
        let first = |is_candidate| if_else(is_free & is_candidate, positions, u32::MAX).amin(dim, keepdim = true);
        if largest {
            first((keys == if_else(is_free, keys, lowest).amax(dim, keepdim = true)) | keys.isnan())
        } else {
            let least = first(keys == if_else(is_free & !keys.isnan(), keys, highest).amin(dim, keepdim = true));
            // When only NaNs are left, the first of those is taken.
            if_else(least == u32::MAX, first(keys.isnan()), least)
        }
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
    if replacement {
        // With the largest weight at 1, no total overflows.
        let rows = (weights / weights.amax(-1, keepdim = true)).reshape([-1, input.size(-1)]);
        return descend(rows, num_samples).reshape(with_size(input, -1, num_samples));
    }
    // Exponential clocks that run at the weights' rates ring in the order of draws. Logarithms keep every rate in range.
    let speeds = weights.log() - rand_exponential(weights.shape()).log();
    if_else(weights > 0.0, speeds, f32::NEG_INFINITY).topk(num_samples).1
}

// Draws a run of 16 weights by its total, recursively, and then one weight of that run. A search in the running sums
// would lose the small weights that follow a large one.
fn descend(weights: Tensor, count: usize) -> Tensor {
    let [rows, length] = weights.shape();
    let race = |rates| (rates / rand_exponential(rates.shape())).argmax(2);
    if bound(length) <= 16 {
        return race(weights.unsqueeze(1).expand([rows, count, length]));
    }
    let runs = (length + 15) / 16;
    let padded = place(weights, 1, 0, 16 * runs, 0.0).reshape([rows, runs, 16]);
    let run = descend(padded.sum(2), count);
    run.wrapping_mul(16).wrapping_add(race(primitive::gather(padded, 1, run.unsqueeze(2).expand([rows, count, 16]))))
}
