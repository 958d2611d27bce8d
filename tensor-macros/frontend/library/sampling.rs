// Drawing by probability, and choosing a language model's next token.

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
        return descend(rows, num_samples, 0, |_, shape| rand_exponential(shape)).reshape(with_size(
            input,
            -1,
            num_samples,
        ));
    }
    // Exponential clocks that run at the weights' rates ring in the order of draws. Logarithms keep every rate in range.
    let speeds = weights.log() - rand_exponential(weights.shape()).log();
    if_else(weights > 0.0, speeds, f32::NEG_INFINITY).topk(num_samples).1
}

// Draws a run of 16 weights by its total, recursively, and then one weight of that run. A search in the running sums
// would lose the small weights that follow a large one. `clocks` draws a level's exponential numbers.
fn descend(weights: Tensor, count: usize, level: usize, clocks: _) -> Tensor {
    let [rows, length] = weights.shape();
    let race = |rates| (rates / clocks(level, rates.shape())).argmax(2);
    if bound(length) <= 16 {
        return race(weights.unsqueeze(1).expand([rows, count, length]));
    }
    let runs = (length + 15) / 16;
    let padded = place(weights, 1, 0, 16 * runs, 0.0).reshape([rows, runs, 16]);
    let run = descend(padded.sum(2), count, level + 1, clocks);
    run.wrapping_mul(16).wrapping_add(race(primitive::gather(padded, 1, run.unsqueeze(2).expand([rows, count, 16]))))
}

// The filters apply in the order of `transformers`: temperature, top-k, top-p and min-p. Each setting is one number, or
// one for each row. Tokens with equal logits stay or go together.
pub fn sampling_probs(
    logits: Tensor,
    #[default(1.0)] temperature: _,
    #[default(0)] top_k: _,
    #[default(1.0)] top_p: _,
    #[default(0.0)] min_p: _,
) -> Tensor {
    let weights = filtered_weights(logits, temperature, top_k, top_p, min_p);
    (weights / weights.sum(1, keepdim = true)).reshape(logits.shape())
}

// With a `seed` and a `step`, a row's draw depends on those and its own logits alone.
pub fn sample_logits(
    logits: Tensor,
    #[default(1.0)] temperature: _,
    #[default(0)] top_k: _,
    #[default(1.0)] top_p: _,
    #[default(0.0)] min_p: _,
    #[default(None)] seed: _,
    #[default(None)] step: _,
) -> Tensor {
    assert!(
        (seed == None) == (step == None),
        "`seed` and `step` go together: a sequence keeps its seed, and each of its draws has another step, such as its position"
    );
    let weights = filtered_weights(logits.detach(), temperature, top_k, top_p, min_p);
    let clocks = |level, shape| {
        if seed == None {
            return rand_exponential(shape);
        }
        let [seed, step] = [(seed, "seed"), (step, "step")].map(|(number, name)| {
            assert!(number.dtype() == u32, "`{name:words}` is a u32, not {}", number.dtype());
            for_each_row(number, logits, name).unsqueeze(2)
        });
        // The odd factors put neighbouring seeds and steps far apart.
        let keys = [seed.wrapping_mul(0x9e37_79b1), step.wrapping_add(1).wrapping_mul(0x85eb_ca6b)];
        exponential([0, 16].map(|digit| keyed_uniform(keys[0], keys[1], iota(shape[2]) + (32 * level + digit))))
    };
    minimum(descend(weights, 1, 0, clocks), logits.size(-1) - 1).reshape(logits.shape()[..-1])
}

// `input_ids` has each row's tokens so far. A token that it has twice is penalised once, so a row is padded by repeating one.
pub fn penalize_repetition(logits: Tensor, input_ids: Tensor, penalty: _) -> Tensor {
    assert!(
        logits.dim() >= 1 && input_ids.dim() == logits.dim() && input_ids.shape()[..-1] == logits.shape()[..-1],
        "logits of {} need a row of `input_ids` for each of theirs, not {}",
        logits.shape(),
        input_ids.shape()
    );
    require((penalty > 0.0) & (penalty < f32::INFINITY), "`penalty` must be finite and above 0");
    let factor = for_each_row(penalty as f32, logits, "penalty").reshape(with_size(logits, -1, 1));
    let seen = scatter(zeros_like(logits, bool), -1, input_ids, true);
    if_else(seen, if_else(logits < 0.0, logits * factor, logits / factor), logits)
}

// Gives a matrix of weights, in which the greatest of each row is 1.
fn filtered_weights(logits: Tensor, temperature: _, top_k: _, top_p: _, min_p: _) -> Tensor {
    assert!(
        logits.dim() >= 1 && logits.size(-1) <= 1 << 24,
        "a row has 1 to 2²⁴ logits, but these are {}",
        logits.shape()
    );
    assert!(top_k.dtype() != f32 && top_k.dtype() != bool, "`top_k` is an integer, not {}", top_k.dtype());
    require((temperature >= 0.0) & (temperature < f32::INFINITY), "`temperature` must be finite and not negative");
    require(top_k >= 0, "`top_k` cannot be negative; 0 keeps all tokens");
    require((top_p >= 0.0) & (top_p <= 1.0), "`top_p` must be from 0 to 1");
    require((min_p >= 0.0) & (min_p <= 1.0), "`min_p` must be from 0 to 1");
    let [heat, k, p, least] = [(temperature, "temperature"), (top_k, "top_k"), (top_p, "top_p"), (min_p, "min_p")]
        .map(|(setting, name)| for_each_row(setting as f32, logits, name));

    let rows = logits.reshape([-1, logits.size(-1)]) as f32;
    let largest = rows.detach().amax(1, keepdim = true);
    check(largest.isfinite().all(), "a row of logits has a NaN or an infinity, or has only minus infinity");
    // A temperature too small to divide by leaves only the first of the largest logits, as zero does.
    let (gaps, is_greedy) = (rows - largest, heat < f32::MIN_POSITIVE);
    let mut weights = (gaps * if_else(is_greedy, 1.0, 1.0 / heat)).exp();
    if !is_proved(temperature >= f32::MIN_POSITIVE) {
        let is_first = iota(rows.size(1)) == first_position(rows, largest, 1, true);
        weights = if_else(is_greedy, is_first as f32, weights);
    }
    if !is_proved(top_k == 0) {
        weights = if_else(gaps >= cutoff(if_else(is_greedy | (k == 0.0), f32::INFINITY, k), gaps), weights, 0.0);
    }
    if !is_proved(top_p == 1.0) {
        let mass = if_else(is_greedy | (p == 1.0), f32::INFINITY, p * weights.sum(1, keepdim = true));
        weights = if_else(gaps >= cutoff(mass, gaps, weights), weights, 0.0);
    }
    if is_proved(min_p == 0.0) { weights } else { if_else(weights >= least, weights, 0.0) }
}

// A setting as a column, with a number for each row of `logits`.
fn for_each_row(setting: Tensor, logits: Tensor, name: &str) -> Tensor {
    let rows = logits.shape()[..-1];
    assert!(
        setting.dim() == 0 || setting.shape() == rows,
        "`{name:words}` is one number, or one for each row of the logits {}, but it is {}",
        logits.shape(),
        setting.shape()
    );
    setting.expand(rows).reshape([-1, 1])
}

// A constant condition fails the build, and any other the call.
fn require(condition: _, message: &str) {
    if is_constant(condition) {
        assert!(condition, "{message:words}");
    } else {
        check(condition.all(), message);
    }
}
