// Convolutions and pools. `pads` lists the amount before each axis, and then those after.

// For each axis: the window's size, its stride and dilation, and the padding before and after.
fn window_settings(sizes: _, kernel_shape: _, (auto_pad, dilations, pads, strides): _) -> _ {
    let axes = sizes.len();
    assert!(1 <= axes && axes <= 3, "a window has one to three dimensions, not {axes}");
    check_option("auto_pad", auto_pad, ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]);
    let (kernel, gaps) = (per_axis(kernel_shape, axes, 1, "kernel_shape"), per_axis(dilations, axes, 1, "dilations"));
    let (steps, amounts) = (strides(strides, axes), per_axis(if pads == None { 0 } else { pads }, 2 * axes, 0, "pads"));
    let mut settings = [];
    for axis in 0..axes {
        let mut sides = if auto_pad == "VALID" { [0, 0] } else { [amounts[axis], amounts[axes + axis]] };
        if auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER" {
            sides = halves((gaps[axis] * (kernel[axis] - 1) - (sizes[axis] - 1) % steps[axis]).max(0), auto_pad);
        }
        settings = settings.chain([[kernel[axis], steps[axis], gaps[axis]].chain(sides)]);
    }
    settings
}

fn halves(total: usize, auto_pad: &str) -> _ {
    if auto_pad == "SAME_UPPER" { [total / 2, total - total / 2] } else { [total - total / 2, total / 2] }
}

pub fn Conv(
    x: Tensor,
    w: Tensor,
    #[default(None)] b: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(1)] group: usize,
    #[default(None)] kernel_shape: _,
) -> Tensor {
    let settings = window_settings(x.shape()[2..], w.shape()[2..], (auto_pad, dilations, pads, strides));
    check_operands(settings.len(), x, w, group, false);
    let (mut image, mut steps, mut gaps, mut sides) = (x, [], [], []);
    for (axis, [_, step, gap, before, after]) in settings.enumerate() {
        // A kernel's own padding is constant.
        let is_own = is_constant([before, after]);
        if !is_own {
            image = place(image, 2 + axis, before, before + x.size(2 + axis) + after, 0.0);
        }
        (steps, gaps, sides) =
            (steps.chain([step]), gaps.chain([gap]), sides.chain([if is_own { (before, after) } else { (0, 0) }]));
    }
    padded_convolution(image, w, b, (steps, gaps, sides), group)
}

pub fn ConvTranspose(
    x: Tensor,
    w: Tensor,
    #[default(None)] b: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(1)] group: usize,
    #[default(None)] kernel_shape: _,
    #[default(0)] output_padding: _,
    #[default(None)] output_shape: _,
) -> Tensor {
    let (sizes, is_same) = (x.shape()[2..], auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER");
    let settings =
        window_settings(sizes, w.shape()[2..], (if is_same { "VALID" } else { auto_pad }, dilations, pads, strides));
    let (axes, extras) = (sizes.len(), per_axis(output_padding, sizes.len(), 0, "output_padding"));
    // For each axis, how much is cut from the start of the whole result, and the length that is kept.
    let parts = settings.enumerate().map(|(axis, [kernel, step, gap, before, after])| {
        let whole = (sizes[axis] - 1) * step + gap * (kernel - 1) + 1 + extras[axis];
        if output_shape == None && !is_same {
            return (before, whole - before - after);
        }
        let length = if output_shape == None { sizes[axis] * step } else { output_shape[axis - axes] };
        (halves((whole - length).max(0), auto_pad)[0], length)
    });
    let is_plain = output_shape == None && !is_same && settings.fold(true, |all, own| all && own[3] == own[4]);
    if is_plain {
        return transposed_convolution(axes, x, w, b, (strides, parts.map(|part| part.0), extras, dilations), group);
    }
    let whole = transposed_convolution(axes, x, w, None, (strides, 0, 0, dilations), group);
    with_bias(
        parts.enumerate().fold(whole, |part, (axis, (cut, length))| place(part, 2 + axis, -cut, length, 0.0)),
        b,
        axes,
    )
}

pub fn CausalConvWithState(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(None)] past_state: _,
    #[default("none")] activation: &str,
    #[default(1)] dilation: usize,
) -> Outputs {
    check_option("activation", activation, ["none", "silu", "swish"]);
    let (length, history) = (input.size(2), (weight.size(2) - 1) * dilation);
    let whole = if past_state == None { input.pad([history, 0]) } else { cat([past_state, input], 2) };
    let output = whole.conv1d(weight, bias, dilation = dilation, groups = input.size(1));
    [
        if activation == "none" { output } else { output.silu() },
        if history == 0 { None } else { whole.narrow(2, length, history) },
    ]
}

// The axes as `windows` takes them.
fn pooled_axes(x: Tensor, settings: _, ceil_mode: isize) -> _ {
    settings.zip(x.shape()[2..]).map(|([kernel, step, gap, before, after], size)| {
        assert!(is_constant(before), "the padding for the bounded size {size} varies; declare a multiple of {step}");
        let spare = before + after - gap * (kernel - 1) - 1;
        // Rounding up never adds a window that starts in the padding.
        let slack = if ceil_mode != 0 { (spare + step - 1).min(before - 1) } else { spare };
        assert!(size + slack >= 0, "a window of {kernel} does not fit the input {}", x.shape());
        ((size + slack) / step + 1, kernel, step, gap, before)
    })
}

pub fn MaxPool(
    x: Tensor,
    kernel_shape: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(0)] ceil_mode: isize,
    #[default(0)] storage_order: isize,
    outputs: usize,
) -> Outputs {
    let plane = x.shape()[2..];
    let window_axes =
        pooled_axes(x, window_settings(plane, kernel_shape, (auto_pad, dilations, pads, strides)), ceil_mode);
    if outputs == 1 {
        return [max_pool(x, window_axes, false)];
    }
    let (pooled, mut places) = max_pool(x, window_axes, true);
    if storage_order != 0 {
        let by_columns = iota(product_of(plane)).reshape(plane.rev()).permute((0..plane.len()).rev());
        places = chosen_along(by_columns.flatten(), 0, places.flatten()).reshape(places.shape());
    }
    let planes = iota(x.size(0) * x.size(1)).reshape(x.shape()[..2].chain([1; plane.len()]));
    [pooled, (planes * product_of(plane) + places) as i32]
}

pub fn AveragePool(
    x: Tensor,
    kernel_shape: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(0)] ceil_mode: isize,
    #[default(0)] count_include_pad: isize,
) -> Tensor {
    let settings = window_settings(x.shape()[2..], kernel_shape, (auto_pad, dilations, pads, strides));
    let window_axes = pooled_axes(x, settings, ceil_mode);
    let counts = window_axes.enumerate().map(|(axis, (count, kernel, step, gap, before))| {
        let (size, after) = (x.size(2 + axis), settings[axis][4]);
        if ceil_mode == 0 && (count_include_pad != 0 || before + after == 0) {
            return kernel as f32;
        }
        // Positions count from the start of the padding.
        let (first, past) = if count_include_pad != 0 { (0, before + size + after) } else { (before, before + size) };
        let places = iota(count).unsqueeze(1) * step + iota(kernel) * gap;
        along((((places >= first) & (places < past)) as f32).sum(1), x, 2 + axis)
    });
    windows(x, window_axes, 0.0).sum(window_dims(window_axes)) / product_of(counts)
}

pub fn LpPool(
    x: Tensor,
    kernel_shape: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(0)] ceil_mode: isize,
    #[default(2)] p: f32,
) -> Tensor {
    let window_axes =
        pooled_axes(x, window_settings(x.shape()[2..], kernel_shape, (auto_pad, dilations, pads, strides)), ceil_mode);
    windows(x, window_axes, 0.0).norm(p, window_dims(window_axes))
}

pub fn GlobalAveragePool(x: Tensor) -> Tensor {
    x.mean(spatial_dims(x), true)
}

pub fn GlobalMaxPool(x: Tensor) -> Tensor {
    x.amax(spatial_dims(x), true)
}

pub fn GlobalLpPool(x: Tensor, #[default(2)] p: f32) -> Tensor {
    x.norm(p, spatial_dims(x), true)
}

fn spatial_dims(x: Tensor) -> _ {
    assert!(x.dim() > 2, "a pool takes [batch, channels] and at least one more size, not {}", x.shape());
    (2..x.dim()).iter()
}

pub fn MaxUnpool(
    x: Tensor,
    i: Tensor,
    #[default(None)] output_shape: _,
    kernel_shape: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
) -> Tensor {
    let settings = window_settings(x.shape()[2..], kernel_shape, ("NOTSET", 1, pads, strides));
    let sizes = settings
        .zip(x.shape()[2..])
        .map(|([kernel, step, _, before, after], size)| (size - 1) * step + kernel - before - after);
    let shape = if output_shape == None { x.shape()[..2].chain(sizes) } else { setting(output_shape, "output_shape") };
    zeros(shape).put(i, x)
}

pub fn Col2Im(
    input: Tensor,
    image_shape: _,
    block_shape: _,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
) -> Tensor {
    let (sizes, block) = (setting(image_shape, "image_shape"), setting(block_shape, "block_shape"));
    let settings = window_settings(sizes, block, ("NOTSET", dilations, pads, strides));
    let (window_axes, axes) = (pooled_axes(zeros([1, 1].chain(sizes)), settings, 0), sizes.len());
    let cut = input.reshape([input.size(0), -1].chain(block).chain(window_axes.map(|window_axis| window_axis.0)));
    let paired = cut.permute((0..axes).fold([0, 1], |order, axis| order.chain([2 + axes + axis, 2 + axis])));
    (0..axes).fold(paired, |image, axis| overlap_add(image, 2 + axis, window_axes[axis], sizes[axis]))
}
