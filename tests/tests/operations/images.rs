//! Values and gradients of the operations on images.

tensor_tests::cases! {
    // Whether padding times an infinite weight is a NaN depends on the algorithm, in PyTorch too.
    #[check_finite]
    conv2d(x: [B, 3, 7, 6], w: [17, 3, 3, 3], b: [17]) -> [B, 17, 7, 6] = conv2d(x, w, b, padding = 1);
    conv2d_strided(x: [B, 9, 8, 7], w: [5, 9, 3, 3]) -> [B, 5, 4, 4] = conv2d(x, w, stride = 2, padding = 1);
    conv2d_by_axis(x: [B, 2, 9, 10], w: [4, 2, 2, 3]) -> [B, 4, 3, 10] = conv2d(x, w, stride = [3, 1], padding = [0, 2], dilation = [1, 2]);
    conv2d_strided_and_dilated(x: [B, 2, 9, 9], w: [3, 2, 3, 2]) -> [B, 3, 4, 5] = conv2d(x, w, stride = 2, padding = 1, dilation = 2);
    conv2d_grouped(x: [B, 6, 5, 6], w: [9, 2, 3, 4]) -> [B, 9, 3, 3] = conv2d(x, w, stride = 2, padding = 1, groups = 3);
    conv2d_depthwise(x: [B, 19, 5, 5], w: [19, 1, 3, 3], b: [19]) -> [B, 19, 5, 5] = conv2d(x, w, b, padding = 1, groups = 19);
    conv2d_depthwise_multiplied(x: [B, 4, 7, 6], w: [8, 1, 3, 2]) -> [B, 8, 5, 4] = conv2d(x, w, stride = 2, padding = [2, 1], groups = 4);
    conv2d_depthwise_in_overlapping_blocks(x: [B, 17, 3, 11], w: [17, 1, 3, 5]) -> [B, 17, 3, 11] = conv2d(x, w, padding = [1, 2], groups = 17);
    conv2d_depthwise_of_planes(x: [2, 3, B + 6, 21], w: [3, 1, 5, 4]) -> [2, 3, B + 6, 19] = conv2d(x, w, padding = [2, 2], dilation = [1, 2], groups = 3);
    conv2d_of_one_plane(x: [B, 1, 9, 20], w: [1, 1, 3, 3]) -> [B, 1, 5, 10] = conv2d(x, w, stride = 2, padding = 1);
    conv2d_of_small_groups(x: [B, 27, 3, 9], w: [18, 3, 2, 3]) -> [B, 18, 4, 9] = conv2d(x, w, padding = 1, groups = 9);
    conv2d_of_small_groups_strided(x: [B, 16, 5, 6], w: [32, 2, 3, 3]) -> [B, 32, 3, 3] = conv2d(x, w, stride = 2, padding = 1, groups = 8);
    conv2d_of_few_filters(x: [2, 19, B + 3, 6], w: [3, 19, 3, 4]) -> [2, 3, B + 3, 4] = conv2d(x, w, padding = [1, 2], dilation = [1, 2]);
    conv2d_of_few_channels_strided(x: [B, 2, 9, 8], w: [24, 2, 5, 5]) -> [B, 24, 5, 4] = conv2d(x, w, stride = 2, padding = 2);
    conv2d_pointwise(x: [B, 5, 4, 3], w: [6, 5, 1, 1], v: [2, 6, 1, 1]) -> [B, 2, 2, 2] = conv2d(conv2d(x, w), v, stride = 2);
    conv2d_of_patches(x: [B, 3, 9, 8], w: [5, 3, 4, 4]) -> [B, 5, 2, 2] = conv2d(x, w, stride = 4);
    conv2d_same_and_unbatched(x: [2, 5, 6], w: [3, 2, 4, 2]) -> [3, 5, 6] = conv2d(x, w, padding = "same");
    conv2d_padded_beyond_its_window(x: [B, 2, 3, 3], w: [2, 2, 2, 2]) -> [B, 2, 4, 4] = conv2d(x, w, stride = 2, padding = 3);
    conv2d_of_bounded_sizes(x: [2, 3, B + 3, 2 * B], w: [4, 3, 3, 3]) -> [2, 4, B / 2 + 2, B] = conv2d(x, w, stride = 2, padding = 1);
    conv1d(x: [B, 4, 21], w: [6, 2, 5], b: [6]) -> [B, 6, 8] = conv1d(x, w, b, stride = 3, padding = 3, groups = 2);
    conv1d_depthwise(x: [B, 9, 12], w: [9, 1, 3]) -> [B, 9, 12] = conv1d(x, w, padding = "same", dilation = 3, groups = 9);
    conv_transpose2d(x: [B, 5, 3, 4], w: [5, 16, 2, 2], b: [16]) -> [B, 16, 6, 8] = conv_transpose2d(x, w, b, stride = 2);
    conv_transpose2d_overlapping(x: [B, 4, 3, 3], w: [4, 3, 4, 4]) -> [B, 6, 6, 6] = conv_transpose2d(x, w, stride = 2, padding = 1, groups = 2);
    conv_transpose2d_uneven(x: [B, 2, 3, 4], w: [2, 3, 3, 2]) -> [B, 3, 6, 13] = conv_transpose2d(x, w, stride = [2, 3], padding = [1, 0], output_padding = [1, 2]);
    conv_transpose2d_dilated(x: [2, 2, B + 1, 3], w: [2, 3, 3, 3]) -> [2, 3, 2 * B + 6, 9] = conv_transpose2d(x, w, stride = [2, 1], output_padding = [1, 0], dilation = [2, 3]);
    conv_transpose1d(x: [B, 3, 7], w: [3, 1, 3]) -> [B, 3, 14] = conv_transpose1d(x, w, stride = 2, padding = 1, output_padding = 1, groups = 3);
    conv3d(x: [B, 2, 4, 5, 3], w: [3, 2, 3, 2, 3], b: [3]) -> [B, 3, 2, 6, 3] = conv3d(x, w, b, stride = [2, 1, 1], padding = 1);
    conv_transpose3d(x: [B, 2, 3, 2, 2], w: [2, 3, 3, 2, 2]) -> [B, 3, 7, 4, 4] = conv_transpose3d(x, w, stride = 2);
    grid_sample(x: [B, 9, 4, 5], g: [B, 3, 6, 2]) -> [B, 9, 3, 6] = grid_sample(x, (g + 0.13).tanh() * 1.07, padding_mode = "border");
    ctc_loss(x: [9, B, 4], y: [B, 3, 3]) -> [B] = ctc_loss((x / 32).log_softmax(2), y.argmax(2) + 1, y.argmax(2).sum(1) % 3 + 7, y.argmin(2).amax(1) + 1, reduction = "none");
    conv2d_twice_differentiated(x: [B, 2, 5, 5], w: [3, 2, 3, 3]) -> [B, 2, 5, 5] = grad(conv2d(x / 16, w / 16, stride = 2).square().sum(), x);
    weight_gradient_differentiated(x: [B, 2, 5, 5], w: [3, 2, 3, 3]) -> [3, 2, 3, 3] = grad(conv2d(x / 16, w / 16, padding = 1).square().sum(), w);

    channels_last_pooling(x: [B, 2, 7, 8], w: [17, 2, 1, 1]) -> [B, 17 * 4] = max_pool2d(avg_pool2d(conv2d(x, w), 2, 1), 3, 3, 0).flatten(1);
    channels_last_joins(x: [B, 2, 4, 4], w: [16, 2, 1, 1], v: [3, 34, 3, 3]) -> [B, 3, 4, 4] = conv2d(cat([conv2d(x, w).relu(), x, conv2d(x, w)], 1), v, padding = 1);
    channels_last_movement(x: [B, 2, 4, 5], w: [6, 2, 1, 1]) -> [B, 28, 2, 2] = pad(conv2d(x, w).flip([1, 3]), [1, 1]).narrow(1, 1, 4).unflatten(1, [2, 2]).flatten(3).permute([0, 3, 2, 1]).abs();
    channels_last_resizing(x: [B, 2, 3, 4], w: [9, 2, 1, 1]) -> [B, 9, 3, 3] = adaptive_avg_pool2d(interpolate(conv2d(x, w), size = [5, 7], mode = "bilinear"), 3);
    channels_last_norms(x: [B, 2, 5, 4], w: [18, 2, 3, 3], g: [18]) -> [B, 18, 3, 2] = group_norm(batch_norm(conv2d(x, w), None, None, g, training = true), 3, bias = g);
    cross_entropy_of_images(x: [B, 2, 4, 5], w: [3, 2, 1, 1], y: [B, 3, 4, 5]) -> [] = cross_entropy(conv2d(x, w) / 64, y.argmax(1));

    #[check_everything]
    groups_keep_their_own_infinities(x: [B, 16, 2, 9], w: [16, 2, 1, 2]) -> [B, 16, 2, 8] = conv2d(x, w, groups = 8);
    overlapping_frames(x: [B, 3, 23]) -> [B, 3, 6, 7] = x.unfold(2, 7, 3);
    frames_with_gaps(x: [4 * B + 3, 3]) -> [B + 1, 3, 2] = x.unfold(0, 2, 4);
    fold(x: [B, 12, 12]) -> [B, 2, 7, 5] = fold(x, [7, 5], [3, 2], stride = 2, padding = 1);
    roll(x: [B, 5, 19]) -> [B, 5, 19] = x.roll([2, -3], [1, 2]);
    max_pool2d(x: [B, 3, 7, 6]) -> [B, 3, 3, 3] = max_pool2d(x, 2);
    scatter_extremes(x: [3, B, 5], y: [19, B, 5], z: [19, 3]) -> [3, B, 5] = index_reduce(x, 0, z.argmax(1), y, "amax") - index_reduce(x, 0, z.argmin(1), y, "amin");
    max_pool2d_overlapping(x: [B, 2, 7, 6]) -> [B, 2, 4, 3] = max_pool2d(x, 3, stride = 2, padding = 1);
    max_pool2d_rounded_up(x: [2, 2 * B + 3, 9]) -> [2, B + 2, 3] = max_pool2d(x, [2, 3], [2, 3], [1, 0], [1, 2], ceil_mode = true);
    max_pool2d_positions(x: [B, 2, 5, 6]) -> [B, 2, 3, 3] = max_pool2d(x.masked_fill(x.isnan(), 0.0), 3, 2, 1, return_indices = true)[1];
    avg_pool2d(x: [B, 3, 6, 7]) -> [B, 3, 3, 3] = avg_pool2d(x, 2) + avg_pool2d(x, [2, 3], 2, divisor_override = 5);
    avg_pool2d_at_the_edges(x: [B, 2, 6, 7]) -> [B, 2, 4, 4] = avg_pool2d(x, 3, 2, 1, true) + avg_pool2d(x, 3, 2, 1, true, false);
    adaptive_avg_pool2d(x: [B, 3, 6, 4]) -> [B, 3, 3, 4] = adaptive_avg_pool2d(x, [3, None]) + adaptive_avg_pool2d(x, 1);
    adaptive_avg_pool2d_uneven(x: [2, 2, B + 5, 3]) -> [2, 2, 3, 5] = adaptive_avg_pool2d(x, [3, 5]);
    interpolate_nearest(x: [B, 2, 3, 4]) -> [B, 2, 6, 8] = interpolate(x, scale_factor = 2) + interpolate(x, scale_factor = [2.4, 2.3]).narrow(2, 1, 6).narrow(3, 1, 8);
    interpolate_to_a_size(x: [2, 2, B + 5, 4]) -> [2, 2, 4, 7] = interpolate(x, size = [4, 7]) + interpolate(x, [4, 7], mode = "nearest-exact");
    layer_norm(x: [B, 3, 19], w: [19], b: [19]) -> [B, 3, 19] = layer_norm(x, [19], w, b) + layer_norm(x, [3, 19], eps = 0.1);
    group_norm(x: [B, 6, 7], w: [6], b: [6]) -> [B, 6, 7] = group_norm(x, 2, w, b);
    layer_norm_twice_differentiated(x: [B, 19], y: [19]) -> [B, 19] = grad((layer_norm(x, [19]) * y / 64).sin().sum(), x);
    cat(x: [B, 3, 5], y: [B, 17, 5]) -> [B, 23, 10] = cat([cat([x, y * 2, x], 1), ones([B, 23, 5])], -1);
    cat_along_a_bounded_size(x: [B, 19], y: [2, 19]) -> [2 * B + 2, 19] = cat([x.tanh(), y, x]) * 2;
    pixel_shuffle(x: [B, 18, 2, 3]) -> [B, 2, 6, 9] = pixel_shuffle(x, 3);
    flip(x: [B, 3, 19]) -> [B, 3, 19] = x + flip(x, [0, 2]) * x.flip([-2]);
    pad(x: [B, 4, 19]) -> [B + 1, 5, 20] = pad(x, [2, -1, -1, 2, 0, 1], value = 1.5);
    pad_from_within(x: [B, 2, 4, 5]) -> [B, 2, 7, 11] = pad(x, [2, 4, 3, 0], "reflect") + pad(x, [5, 1, 1, 2], "circular") * 2 + pad(x, [7, -1, 0, 3], "replicate") * 4;

    // Whether an infinity gives a NaN here depends on the order of the arithmetic.
    #[check_finite]
    interpolate_bilinear(x: [2, 2, B + 1, 4]) -> [2, 2, 2 * B + 2, 6] = interpolate(x, scale_factor = [2.0, 1.5], mode = "bilinear");
    interpolate_corners(x: [B, 2, 5, 3]) -> [B, 2, 3, 7] = interpolate(x, [3, 7], mode = "bilinear", align_corners = true);
    interpolate_linear(x: [B, 2, 9]) -> [B, 2, 6] = interpolate(x, scale_factor = 0.7, mode = "linear") + interpolate(x, None, 0.7, "linear", recompute_scale_factor = true);
    batch_norm_in_training(x: [B, 19, 7], w: [19], b: [19]) -> [B, 19, 7] = batch_norm(x, None, None, w, b, training = true);
    batch_norm_in_evaluation(x: [B, 19], w: [19], b: [19]) -> [B, 19] = batch_norm(x, arange(19) / 8, arange(19) + 0.5, w, b);
    binary_cross_entropy(x: [B, 19], y: [B, 19]) -> [] = binary_cross_entropy_with_logits(x, (y / 4).sigmoid());
    binary_cross_entropy_of_probabilities(x: [B, 19]) -> [B, 19] = binary_cross_entropy(x.abs().masked_fill(logical_not(x.isfinite()), 0.0) / 200, (arange(19) / 18).expand([B, 19]), arange(19) / 4, reduction = "none");
    binary_cross_entropy_weighted(x: [B, 19], y: [B, 19]) -> [B, 19] = binary_cross_entropy_with_logits(x, (y / 4).sigmoid(), arange(19) / 4, reduction = "none", pos_weight = arange(19) + 0.5);
}
