// Distances, and the losses that compare them with a margin.

pub fn dist(input: Tensor, other: Tensor, #[default(2.0)] p: f32) -> Tensor {
    (input as f32 - other).norm(p)
}

pub fn pairwise_distance(
    x1: Tensor,
    x2: Tensor,
    #[default(2.0)] p: f32,
    #[default(1e-6)] eps: f32,
    #[default(false)] keepdim: bool,
) -> Tensor {
    (x1 as f32 - x2 + eps).norm(p, -1, keepdim)
}

// The differences are summed in every mode, since a product of the two matrices would cancel for near points.
pub fn cdist(
    x1: Tensor,
    x2: Tensor,
    #[default(2.0)] p: f32,
    #[default("use_mm_for_euclid_dist_if_necessary")] compute_mode: &str,
) -> Tensor {
    check_option(
        "compute_mode",
        compute_mode,
        ["use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"],
    );
    assert!(
        x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
        "`cdist` takes points [.., P, D] and [.., R, D], not {} and {}",
        x1.shape(),
        x2.shape()
    );
    let gaps = x1.unsqueeze(-2) as f32 - x2.unsqueeze(-3);
    // A count has a gradient of zero.
    if p == 0.0 { gaps.sign().abs().sum(-1) } else { gaps.norm(p, -1) }
}

// Gives the distances above the diagonal, row by row.
pub fn pdist(input: Tensor, #[default(2.0)] p: f32) -> Tensor {
    assert!(input.dim() == 2 && input.size(0) > 1, "`pdist` takes a matrix of two rows or more, not {}", input.shape());
    let count = input.size(0);
    let (pairs, rows) = (iota(count * (count - 1) / 2), iota(count));
    let starts = (rows * (2 * count - 1 - rows)) >> 1;
    let first = searchsorted(starts, pairs, right = true) - 1;
    let second = pairs - chosen_along(starts, 0, first) + first + 1;
    cdist(chosen_along(input, 0, first).unsqueeze(1), chosen_along(input, 0, second).unsqueeze(1), p).flatten()
}

pub fn cosine_similarity(x1: Tensor, x2: Tensor, #[default(1)] dim: isize, #[default(1e-8)] eps: f32) -> Tensor {
    // As in PyTorch, a length that is raised to `eps` keeps its gradient.
    let [a, b] = broadcast_tensors([x1, x2]).map(|x| {
        let length = x.norm(2.0, dim, keepdim = true);
        x / custom_gradient(maximum(length, eps), length)
    });
    (a * b).sum(dim)
}

pub fn renorm(input: Tensor, p: f32, dim: isize, maxnorm: f32) -> Tensor {
    let slices = input.transpose(0, dim);
    shortened(slices.reshape([slices.size(0), -1]), maxnorm, p).reshape(slices.shape()).transpose(0, dim)
}

pub fn margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    #[default(0.0)] margin: f32,
    #[default("mean")] reduction: &str,
) -> Tensor {
    assert!(
        input1.dim() == target.dim() && input2.dim() == target.dim(),
        "the inputs and the target need one number of dimensions"
    );
    weighted_losses((margin - target * (input1 as f32 - input2)).relu(), reduction, None)
}

pub fn hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    #[default(1.0)] margin: f32,
    #[default("mean")] reduction: &str,
) -> Tensor {
    check_same_shape(input, target, "hinge_embedding_loss");
    weighted_losses(
        if_else(target != 1, (margin - input).relu(), 0.0) + if_else(target != -1, input, 0.0),
        reduction,
        None,
    )
}

pub fn cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    #[default(0.0)] margin: f32,
    #[default("mean")] reduction: &str,
) -> Tensor {
    assert!(
        input1.dim() == target.dim() + 1,
        "each row of {} needs one target, not {}",
        input1.shape(),
        target.shape()
    );
    let [first, second] = [input1, input2].map(|x| (x as f32).square().sum(-1) + 1e-12);
    let cosine = (input1 * input2).sum(-1) / (first * second).sqrt();
    weighted_losses(
        if_else(target == 1, 1.0 - cosine, if_else(target == -1, (cosine - margin).relu(), 0.0)),
        reduction,
        None,
    )
}

pub fn triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    #[default(1.0)] margin: f32,
    #[default(2.0)] p: f32,
    #[default(1e-6)] eps: f32,
    #[default(false)] swap: bool,
    #[default("mean")] reduction: &str,
) -> Tensor {
    let apart = |a, b| pairwise_distance(a, b, p, eps);
    let far = if swap { minimum(apart(anchor, negative), apart(positive, negative)) } else { apart(anchor, negative) };
    weighted_losses((margin + apart(anchor, positive) - far).relu(), reduction, None)
}

pub fn soft_margin_loss(input: Tensor, target: Tensor, #[default("mean")] reduction: &str) -> Tensor {
    check_same_shape(input, target, "soft_margin_loss");
    weighted_losses(-(input * target).logsigmoid(), reduction, None)
}

pub fn multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    #[default(None)] weight: _,
    #[default("mean")] reduction: &str,
) -> Tensor {
    weighted_losses(binary_cross_entropy_with_logits(input, target, weight, "none").mean(-1), reduction, None)
}

pub fn multi_margin_loss(
    input: Tensor,
    target: Tensor,
    #[default(1)] p: usize,
    #[default(1.0)] margin: f32,
    #[default(None)] weight: _,
    #[default("mean")] reduction: &str,
) -> Tensor {
    assert!(p == 1 || p == 2, "`p` is 1 or 2, not {p}");
    assert!(
        input.dim() <= 2 && target.numel() * input.size(-1) == input.numel(),
        "each row of {} needs one class, not {}",
        input.shape(),
        target.shape()
    );
    let (scores, classes) = (input.atleast_2d(), target.reshape([-1, 1]));
    let excess = if_else(iota(input.size(-1)) == classes, 0.0, (margin - scores.gather(1, classes) + scores).relu());
    let losses =
        weighted(excess.pow(p).mean(1), if weight == None { None } else { weight.index_select(0, classes.flatten()) });
    weighted_losses(losses.reshape(target.shape()), reduction, None)
}

// A row of `target` lists classes, up to its first negative number.
pub fn multilabel_margin_loss(input: Tensor, target: Tensor, #[default("mean")] reduction: &str) -> Tensor {
    check_same_shape(input, target, "multilabel_margin_loss");
    let is_listed = (target < 0).cumsum(-1) == 0;
    let classes = if_else(is_listed, target, 0);
    let is_other = scatter_add(zeros_like(input, u32), -1, classes, is_listed as u32) == 0;
    let excess = (1.0 - input.gather(-1, classes).unsqueeze(-1) + input.unsqueeze(-2)).relu();
    let losses = if_else(is_listed.unsqueeze(-1) & is_other.unsqueeze(-2), excess, 0.0).sum([-2, -1]) / input.size(-1);
    weighted_losses(losses, reduction, None)
}
