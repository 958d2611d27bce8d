// Products, norms, dropout and losses.

pub fn MatMul(a: Tensor, b: Tensor) -> Tensor {
    a.matmul(b)
}

pub fn Gemm(
    a: Tensor,
    b: Tensor,
    #[default(None)] c: _,
    #[default(1.0)] alpha: f32,
    #[default(1.0)] beta: f32,
    #[default(0)] transA: isize,
    #[default(0)] transB: isize,
) -> Tensor {
    let product =
        (if transA != 0 { a.transpose(-2, -1) } else { a }).matmul(if transB != 0 { b.transpose(-2, -1) } else { b })
            * alpha;
    if c == None || beta == 0.0 { product } else { product + (c * beta).expand(product.shape()) }
}

pub fn Einsum(inputs: _, equation: &str) -> Tensor {
    einsum(equation, inputs)
}

pub fn GroupedMatMul(
    input: Tensor,
    weights: Tensor,
    group_indices: Tensor,
    #[default(None)] bias: _,
    #[default(0)] transB: isize,
) -> Tensor {
    let chosen = |table| table.index_select(0, group_indices.flatten()).unflatten(0, group_indices.shape());
    let matrices = chosen(if transB != 0 { weights.transpose(1, 2) } else { weights });
    let products = (input.reshape([input.size(0), 1, -1, 1]) * matrices).sum(2);
    if bias == None { products } else { products + chosen(bias) }
}

pub fn BatchNormalization(
    x: Tensor,
    scale: Tensor,
    b: Tensor,
    input_mean: Tensor,
    input_var: Tensor,
    #[default(1e-5)] epsilon: f32,
    #[default(0.9)] momentum: f32,
    #[default(0)] training_mode: isize,
    #[default(1)] spatial: isize,
    outputs: usize,
) -> Outputs {
    assert!(spatial == 1, "`spatial = 0` is not supported");
    if training_mode == 0 {
        assert!(outputs == 1, "before opset 14, batch norm is supported only for inference");
        return [x.batch_norm(input_mean, input_var, scale, b, eps = epsilon)];
    }
    let statistics = moments(x, |values| values.mean([0].chain(2..x.dim()), keepdim = true));
    let updated = [input_mean, input_var].zip(statistics).map(|(old, seen)| mixed(seen.flatten(), old, momentum));
    [standardised(x, statistics, scale, b, epsilon)].chain(updated)
}

pub fn InstanceNormalization(input: Tensor, scale: Tensor, b: Tensor, #[default(1e-5)] epsilon: f32) -> Tensor {
    input.group_norm(input.size(1), scale, b, epsilon)
}

pub fn GroupNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    num_groups: usize,
    #[default(1e-5)] epsilon: f32,
    opset: usize,
) -> Tensor {
    // Before opset 21, each group has one scale and one bias.
    let copies = if opset < 21 { group_size(x.size(1), num_groups) } else { 1 };
    x.group_norm(num_groups, scale.repeat_interleave(copies), bias.repeat_interleave(copies), epsilon)
}

pub fn LayerNormalization(
    x: Tensor,
    scale: Tensor,
    #[default(None)] b: _,
    #[default(-1)] axis: isize,
    #[default(1e-5)] epsilon: f32,
    outputs: usize,
) -> Outputs {
    let first = axis_of(x, axis);
    let y = shifted(x.layer_norm(x.shape()[first..], eps = epsilon) * scale, b);
    if outputs == 1 {
        return [y];
    }
    let (mean, variance) = moments(x, |values| values.mean((first..x.dim()).iter(), keepdim = true));
    [y, mean, rsqrt(variance + epsilon)]
}

pub fn RMSNormalization(x: Tensor, scale: Tensor, #[default(-1)] axis: isize, #[default(1e-5)] epsilon: f32) -> Tensor {
    x.rms_norm(x.shape()[axis_of(x, axis)..], eps = epsilon) * scale
}

pub fn MeanVarianceNormalization(x: Tensor, #[default([0, 2, 3])] axes: _, #[default(1e-9)] epsilon: f32) -> Tensor {
    let (mean, variance) = moments(x, |values| values.mean(axes, keepdim = true));
    (x - mean) / (variance.sqrt() + epsilon)
}

pub fn LpNormalization(input: Tensor, #[default(-1)] axis: isize, #[default(2)] p: f32) -> Tensor {
    let norms = input.norm(p, axis, keepdim = true);
    input / if_else(norms == 0.0, 1.0, norms)
}

// An even window reaches further up than down, which is the opposite of PyTorch's.
pub fn LRN(
    x: Tensor,
    size: usize,
    #[default(1e-4)] alpha: f32,
    #[default(0.75)] beta: f32,
    #[default(1.0)] bias: f32,
) -> Tensor {
    let window_axis = (x.size(1), window(size, 1, 0), 1, 1, (size - 1) / 2);
    let sums = windows(x.square().movedim(1, -1), [window_axis], 0.0).sum(-1).movedim(-1, 1);
    x / (bias + alpha / size * sums).pow(beta)
}

// The file decides whether it drops, whatever the entry point's mode.
pub fn Dropout(data: Tensor, #[default(0.5)] ratio: _, #[default(false)] training_mode: _) -> Outputs {
    if training_mode == None || !(one_setting(training_mode, "training_mode") as bool) {
        return [data, ones_like(data, bool)];
    }
    let factors = ones_like(data).dropout(if ratio == None { 0.5 } else { ratio }, true);
    [data * factors, factors != 0.0]
}

pub fn NegativeLogLikelihoodLoss(
    input: Tensor,
    target: Tensor,
    #[default(None)] weight: _,
    #[default(None)] ignore_index: _,
    #[default("mean")] reduction: &str,
) -> Tensor {
    nll_loss(input, target, weight, ignore_index, reduction)
}

pub fn SoftmaxCrossEntropyLoss(
    scores: Tensor,
    labels: Tensor,
    #[default(None)] weights: _,
    #[default(None)] ignore_index: _,
    #[default("mean")] reduction: &str,
) -> Outputs {
    let log_prob = scores.log_softmax(1);
    [nll_loss(log_prob, labels, weights, ignore_index, reduction), log_prob]
}
