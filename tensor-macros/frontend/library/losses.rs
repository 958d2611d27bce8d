pub fn mse_loss(
    input: Tensor,
    target: Tensor,
    #[default("mean")] reduction: &str,
    #[default(None)] weight: _,
) -> Tensor {
    check_same_shape(input, target, "mse_loss");
    weighted_losses((input as f32 - target).square(), reduction, weight)
}

pub fn l1_loss(
    input: Tensor,
    target: Tensor,
    #[default("mean")] reduction: &str,
    #[default(None)] weight: _,
) -> Tensor {
    check_same_shape(input, target, "l1_loss");
    weighted_losses((input as f32 - target).abs(), reduction, weight)
}

pub fn smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    #[default("mean")] reduction: &str,
    #[default(1.0)] beta: f32,
) -> Tensor {
    check_same_shape(input, target, "smooth_l1_loss");
    assert!(is_constant(beta) && beta >= 0.0, "`beta` is a constant that is not negative, not {beta}");
    let gaps = input as f32 - target;
    let is_near = gaps.abs() < beta;
    let near = if beta == 0.0 { 0.0 } else { if_else(is_near, gaps, 0.0).square() * (0.5 / beta) };
    reduce_losses(if_else(is_near, near, gaps.abs() - 0.5 * beta), reduction, input.numel())
}

// The input holds logarithms of probabilities. Only "batchmean" gives the divergence of mathematics.
pub fn kl_div(
    input: Tensor,
    target: Tensor,
    #[default("mean")] reduction: &str,
    #[default(false)] log_target: bool,
) -> Tensor {
    check_option("reduction", reduction, ["batchmean", "mean", "sum", "none"]);
    let input = input as f32;
    let losses = if log_target {
        target.exp() * (target - input)
    } else {
        target * if_else(target == 0.0, 1.0, target).log() - target * input
    };
    if reduction == "batchmean" {
        return losses.sum() / if input.dim() == 0 { 1 } else { input.size(0) };
    }
    reduce_losses(losses, reduction, losses.numel())
}

fn weighted_losses(losses: Tensor, reduction: &str, weight: _) -> Tensor {
    if weight == None {
        return reduce_losses(losses, reduction, losses.numel());
    }
    let weights = weight.expand(losses.shape()) as f32;
    reduce_losses(losses * weights, reduction, weights.sum())
}

// The classes are dimension 1, or the only one. The target holds class numbers, or probabilities.
pub fn cross_entropy(
    input: Tensor,
    target: Tensor,
    #[default(None)] weight: _,
    #[default(None)] ignore_index: _,
    #[default("mean")] reduction: &str,
    #[default(0.0)] label_smoothing: f32,
) -> Tensor {
    assert!(
        input.dtype() == f32,
        "`cross_entropy` takes the f32 scores first and the target second, but its input holds {}",
        input.dtype()
    );
    class_loss(input.log_softmax(class_dim(input)), target, weight, ignore_index, reduction, label_smoothing)
}

pub fn nll_loss(
    input: Tensor,
    target: Tensor,
    #[default(None)] weight: _,
    #[default(None)] ignore_index: _,
    #[default("mean")] reduction: &str,
) -> Tensor {
    assert!(target.dtype() != f32, "`nll_loss` takes class numbers, which need `dtype = u32`");
    class_loss(input, target, weight, ignore_index, reduction, 0.0)
}

fn class_dim(input: Tensor) -> usize {
    assert!(input.dim() > 0, "this loss needs a score for each class, but the input is a scalar");
    if input.dim() == 1 { 0 } else { 1 }
}

// The input holds logarithms of probabilities.
fn class_loss(
    input: Tensor,
    target: Tensor,
    weight: _,
    ignore_index: _,
    reduction: &str,
    label_smoothing: f32,
) -> Tensor {
    let dim = class_dim(input);
    let classes = input.size(dim);
    let samples = input.sum(dim).shape();
    if weight != None {
        assert!(
            weight.shape() == [classes],
            "{classes} classes need weights of shape [{classes}], not {}",
            weight.shape()
        );
    }
    let smooths = !is_constant(label_smoothing) || label_smoothing != 0.0;
    if is_constant(label_smoothing) {
        assert!(
            0.0 <= label_smoothing && label_smoothing <= 1.0,
            "`label_smoothing` is from 0 to 1, not {label_smoothing}"
        );
    } else {
        check(0.0 <= label_smoothing && label_smoothing <= 1.0, "`label_smoothing` must be from 0 to 1");
    }
    let weights = if weight == None { 1.0 } else { along(weight, input, dim) };
    let scores = input * weights;

    if target.dtype() == f32 {
        assert!(
            target.shape() == input.shape(),
            "an f32 target holds probabilities, so it needs the input's shape {}, but it is {}; \
             class numbers need `dtype = u32`",
            input.shape(),
            target.shape()
        );
        let smoothed = target * (1.0 - label_smoothing) + label_smoothing / classes;
        return reduce_losses(-(scores * smoothed).sum(dim), reduction, input.numel() / classes);
    }

    assert!(target.dtype() != bool, "class numbers are integers, not bool");
    assert!(
        input.dim() < 3 || target.shape() == samples,
        "this loss finds the classes in dimension 1 of {}, so it needs a target of shape {samples}, not {}; \
         for sequences, pass `input.flatten(0, 1)` and `target.flatten()`",
        input.shape(),
        target.shape()
    );
    assert!(
        target.shape() == samples,
        "this loss needs a target of shape {samples} for the input {}, but it is {}",
        input.shape(),
        target.shape()
    );
    let ignore_index = if ignore_index != None {
        ignore_index
    } else if target.dtype() == i32 {
        -100
    } else {
        u32::MAX
    };
    // A negative label, such as PyTorch's -100, reaches a `u32` tensor wrapped around.
    let is_negative = target.dtype() != i32 && is_integer(ignore_index) && is_proved(ignore_index < 0);
    let counts = target != if is_negative { ignore_index + u32::MAX + 1 } else { ignore_index };
    check_index(if_else(counts, target, 0), classes, "class");
    let is_target = if_else(counts, target, classes).unsqueeze(dim) == positions_along(input, dim);
    let mut losses = -if_else(is_target, scores, 0.0).sum(dim);
    if smooths {
        let smoothed = if_else(counts, scores.sum(dim), 0.0) * (label_smoothing / classes);
        losses = losses * (1.0 - label_smoothing) - unless_zero(label_smoothing, smoothed);
    }
    reduce_losses(losses, reduction, if weight == None { counts.sum() } else { if_else(is_target, weights, 0.0).sum() })
}

fn reduce_losses(losses: Tensor, reduction: &str, count: _) -> Tensor {
    check_option("reduction", reduction, ["mean", "sum", "none"]);
    if reduction == "mean" {
        losses.sum() / count
    } else if reduction == "sum" {
        losses.sum()
    } else {
        losses
    }
}

// As in PyTorch, a logarithm is at least -100, and the gradient's divisor at least 1e-12.
pub fn binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    #[default(None)] weight: _,
    #[default("mean")] reduction: &str,
) -> Tensor {
    check_same_shape(input, target, "binary_cross_entropy");
    check(
        ((input >= 0.0) & (input <= 1.0) & (target >= 0.0) & (target <= 1.0)).all(),
        "the input and the target of `binary_cross_entropy` must be from 0 to 1",
    );
    let input = input as f32;
    let fixed = input.detach();
    let is_sure = fixed * (1.0 - fixed) < 1e-12;
    let chance = if_else(is_sure, fixed, input);
    let [if_so, if_not] = [chance.log(), (-chance).log1p()].map(|log| log.clamp(min = -100.0));
    let losses =
        (target - 1.0) * if_not - target * if_so + if_else(is_sure, input - fixed, 0.0) * (fixed - target) * 1e12;
    reduce_losses(if weight == None { losses } else { losses * weight.expand(input.shape()) }, reduction, input.numel())
}

pub fn binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    #[default(None)] weight: _,
    #[default("mean")] reduction: &str,
    #[default(None)] pos_weight: _,
) -> Tensor {
    check_same_shape(input, target, "binary_cross_entropy_with_logits");
    let input = input as f32;
    let emphasis = if pos_weight == None { 1.0 } else { (pos_weight.expand(input.shape()) - 1.0) * target + 1.0 };
    let losses = (1.0 - target) * input - emphasis * input.logsigmoid();
    reduce_losses(if weight == None { losses } else { losses * weight.expand(input.shape()) }, reduction, input.numel())
}

// PyTorch only warns for some losses, but `[B, 1]` against `[B]` silently trains on `B * B` pairs.
fn check_same_shape(input: Tensor, target: Tensor, loss: &str) {
    assert!(
        input.shape() == target.shape(),
        "`{loss:words}` needs equal shapes, but the input is {} and the target is {}",
        input.shape(),
        target.shape()
    );
}

pub fn huber_loss(
    input: Tensor,
    target: Tensor,
    #[default("mean")] reduction: &str,
    #[default(1.0)] delta: f32,
) -> Tensor {
    check_same_shape(input, target, "huber_loss");
    assert!(is_constant(delta) && delta > 0.0, "`delta` is a positive constant, not {delta}");
    delta * smooth_l1_loss(input, target, reduction, delta)
}

pub fn gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor,
    #[default(false)] full: bool,
    #[default(1e-6)] eps: f32,
    #[default("mean")] reduction: &str,
) -> Tensor {
    check((var >= 0.0).all(), "a variance cannot be negative");
    let given = if var.dim() > 0 && var.dim() == input.dim() - 1 && is_proved(var.shape() == input.shape()[..-1]) {
        var.unsqueeze(-1)
    } else {
        var
    };
    // As in PyTorch, a variance that is raised to `eps` keeps its gradient.
    let variance = custom_gradient(maximum(given, eps), given as f32);
    let losses = 0.5 * (variance.log() + (input as f32 - target).square() / variance);
    weighted_losses(if full { losses + 0.5 * ln(f32::consts::TAU) } else { losses }, reduction, None)
}

pub fn poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    #[default(true)] log_input: bool,
    #[default(false)] full: bool,
    #[default(1e-8)] eps: f32,
    #[default("mean")] reduction: &str,
) -> Tensor {
    let mut losses = if log_input { input.exp() - target * input } else { input - target * (input + eps).log() };
    if full {
        let count = if_else(target <= 1.0, 1.0, target);
        losses += if_else(target <= 1.0, 0.0, count * count.log() - count + 0.5 * (f32::consts::TAU * count).log());
    }
    weighted_losses(losses, reduction, None)
}

// The classes are the first dimension of `linear_weight`, and the features its last.
pub fn linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    #[default(None)] linear_bias: _,
    #[default(None)] weight: _,
    #[default("mean")] reduction: &str,
    #[default(None)] ignore_index: _,
    #[default(0.0)] label_smoothing: f32,
) -> Tensor {
    let scores =
        linear(input, linear_weight.flatten(0, -2), if linear_bias == None { None } else { linear_bias.flatten() });
    cross_entropy(
        scores.unflatten(-1, linear_weight.shape()[..-1]),
        target,
        weight,
        ignore_index,
        reduction,
        label_smoothing,
    )
}
