// Connectionist temporal classification (Graves and others, 2006). `log_probs` is `[T, N, classes]`, and `targets` is
// `[N, S]` or all of them joined.
pub fn ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: _,
    target_lengths: _,
    #[default(0)] blank: usize,
    #[default("mean")] reduction: &str,
    #[default(false)] zero_infinity: bool,
) -> Tensor {
    assert!(log_probs.dim() == 2 || log_probs.dim() == 3, "`log_probs` is [T, N, classes], not {}", log_probs.shape());
    let scores = with_batch_at(1, log_probs, false);
    let [steps, batch, classes] = scores.shape();
    assert!(blank < classes, "`blank` is {blank}, but there are {classes} classes");
    let [frames, counts] = [input_lengths, target_lengths].map(|lengths| {
        let column = (if is_list(lengths) { stack(lengths) } else { lengths }).reshape([-1, 1]);
        assert!(column.size(0) == batch, "{batch} sequences need as many lengths, not {}", column.size(0));
        column
    });
    check_positions(frames, steps + 1, "input length");
    check_positions(counts, targets.size(-1) + 1, "target length");
    let mut labels = targets;
    if targets.dim() == 1 {
        check(counts.sum() <= targets.size(0), "the target lengths add up to more than the targets have");
        // No longer target has an alignment.
        let places = counts.cumsum(0) - counts + iota(targets.size(0).min(steps));
        labels = chosen_along(targets, 0, places.flatten()).reshape(places.shape());
    }
    let longest = labels.size(1);
    let labels = if_else(iota(longest) < counts, labels, blank);
    check_positions(labels, classes, "class");

    // A path is at a label or at the blank before it, and one more blank follows the last. A finite number stands for
    // the logarithm of zero, so that no gradient is a NaN.
    let never = -1e30;
    let floored = if_else(scores < never, never, scores);
    let of_labels = primitive::gather(floored, 2, labels.expand([steps, batch, longest]));
    let may_skip = labels != place(labels, 1, 1, longest, 0);
    let advance = |(blanks, marks), (step, of_blank, of_label)| {
        let before = place(marks, 1, 1, longest + 1, never);
        let arrivals = logaddexp(blanks, before);
        let entries = if_else(may_skip, arrivals[[.., ..longest]], blanks[[.., ..longest]]);
        let next = [(arrivals + of_blank, blanks), (logaddexp(marks, entries) + of_label, marks)];
        (next.map(|(moved, old)| if_else(step < frames, moved.clamp(min = never), old)), ())
    };
    let start =
        (if_else(iota(longest + 1) == 0, 0.0, never).expand([batch, longest + 1]), full([batch, longest], never));
    let ((blanks, marks), _) = scan(advance, start, (iota(steps), floored.narrow(2, blank, 1), of_labels));
    let ends = primitive::gather(logaddexp(blanks, place(marks, 1, 1, longest + 1, never)), 1, counts).flatten();

    // PyTorch's gradient also has each frame's probabilities. A `log_softmax` before the loss takes them out again.
    let probabilities = if_else(iota(steps).reshape([-1, 1, 1]) < frames, scores, never).exp().sum([0, 2]);
    let is_impossible = (ends < 0.5 * never) | (counts.flatten() > longest);
    let losses = if_else(
        is_impossible,
        if zero_infinity { 0.0 } else { f32::INFINITY },
        custom_gradient(-ends, probabilities - ends),
    );
    let shares = if reduction == "mean" { losses / maximum(counts.flatten(), 1) } else { losses };
    reduce_losses(if log_probs.dim() == 2 { shares[0] } else { shares }, reduction, batch)
}
