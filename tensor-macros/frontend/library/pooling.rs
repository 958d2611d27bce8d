// The first of equal maxima gets the whole gradient, and padding is never chosen.
pub fn max_pool2d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(false)] ceil_mode: bool,
    #[default(false)] return_indices: bool,
) -> Tensor {
    let window_axes = pool_window_axes(input, kernel_size, stride, padding, dilation, ceil_mode);
    let wide = if is_signed(input) { input } else { input as u32 };
    let values = windows(wide, window_axes, extremes_of(wide.dtype()).0);
    let positions = windows(iota(input.size(-2) * input.size(-1)).reshape(input.shape()[-2..]), window_axes, u32::MAX);
    let largest = values.amax([-3, -1], keepdim = true);
    let first = if_else((values == largest) | values.isnan(), positions, u32::MAX).amin([-3, -1], keepdim = true);
    let chosen = if_else(positions == first, values, 0.0).sum([-3, -1]);
    let pooled = largest.reshape(chosen.shape());
    let pooled = if input.dtype() == f32 { custom_gradient(pooled, chosen) } else { cast(pooled, input.dtype()) };
    if return_indices { (pooled, first.reshape(chosen.shape())) } else { pooled }
}

pub fn avg_pool2d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(false)] ceil_mode: bool,
    #[default(true)] count_include_pad: bool,
    #[default(None)] divisor_override: _,
) -> Tensor {
    let window_axes = pool_window_axes(input, kernel_size, stride, padding, 1, ceil_mode);
    let sums = windows(input as f32, window_axes, 0.0).sum([-3, -1]);
    if divisor_override != None {
        assert!(divisor_override != 0, "`divisor_override` cannot be zero");
        return sums / divisor_override;
    }
    let [rows, columns] = window_axes.zip(input.shape()[-2..]).map(|((outputs, kernel, step, _, padding), size)| {
        if !ceil_mode && (count_include_pad || padding == 0) {
            return full([1], kernel as f32);
        }
        // Positions count from the start of the padding.
        let (starts, margin) = (iota(outputs) * step, if count_include_pad { padding } else { 0 });
        (minimum(starts + kernel, padding + size + margin) - maximum(starts, padding - margin)) as f32
    });
    sums / (rows.unsqueeze(1) * columns)
}

fn pool_window_axes(input: Tensor, kernel_size: _, stride: _, padding: _, dilation: _, ceil_mode: bool) -> _ {
    check_image(input);
    let (kernel, gaps) = (per_axis(kernel_size, 2, 1, "kernel_size"), per_axis(dilation, 2, 1, "dilation"));
    let (steps, margins) =
        (if stride == None { kernel } else { per_axis(stride, 2, 1, "stride") }, per_axis(padding, 2, 0, "padding"));
    (0..2).map(|axis| {
        let (size, step, margin, span) =
            (input.size(axis - 2), steps[axis], margins[axis], gaps[axis] * (kernel[axis] - 1) + 1);
        assert!(2 * margin <= kernel[axis], "`padding` is at most half of the window {kernel_size}, not {padding}");
        // Rounding up never adds a window that starts in the padding.
        let slack = if ceil_mode { (2 * margin - span + step - 1).min(margin - 1) } else { 2 * margin - span };
        assert!(
            size + slack >= 0,
            "a window of {span} does not fit the input {} with a padding of {margin}",
            input.shape()
        );
        ((size + slack) / step + 1, kernel[axis], step, gaps[axis], margin)
    })
}

fn check_image(input: Tensor) {
    assert!(
        input.dim() == 3 || input.dim() == 4,
        "pooling takes inputs of shape [batch, channels, height, width], but this one is {}",
        input.shape()
    );
}

// An `output_size` of `None` keeps the input's size along that axis.
pub fn adaptive_avg_pool2d(input: Tensor, output_size: _) -> Tensor {
    check_image(input);
    let sizes = if is_list(output_size) { output_size } else { [output_size; 2] };
    assert!(sizes.len() == 2, "`output_size` is one size or two, not {output_size}");
    let [rows, columns] = (0..2).map(|axis| if sizes[axis] == None { input.size(axis - 2) } else { sizes[axis] });
    assert!(rows > 0 && columns > 0, "`output_size` is at least 1, not {output_size}");
    if is_proved(input.size(-2) % rows == 0) && is_proved(input.size(-1) % columns == 0) {
        return input.unflatten(-2, [rows, -1]).unflatten(-1, [columns, -1]).mean([-3, -1]);
    }
    average_ranges(average_ranges(input as f32, input.dim() - 2, rows), input.dim() - 1, columns)
}

// Output `o` averages from `floor(o * size / outputs)` to `ceil((o + 1) * size / outputs)`.
fn average_ranges(input: Tensor, dim: usize, outputs: usize) -> Tensor {
    let (size, offsets) = (input.size(dim), iota(input.size(dim) / outputs + 2));
    let starts = mul_div(iota(outputs).unsqueeze(1), size, outputs);
    // The windows are symmetric, so each ends as far from the input's end as its mirror image
    // starts from the beginning.
    let lengths = size - starts.flip([0]) - starts;
    let positions = starts + offsets;
    let taken = select(input, dim, positions.flatten()).unflatten(dim, positions.shape());
    let spread = |table| table.reshape(table.shape().chain([1; input.dim() - 1 - dim]));
    (if_else(spread(offsets < lengths), taken, 0.0).sum(dim + 1, keepdim = true) / spread(lengths)).squeeze(dim + 1)
}

pub fn interpolate(
    input: Tensor,
    #[default(None)] size: _,
    #[default(None)] scale_factor: _,
    #[default("nearest")] mode: &str,
    #[default(None)] align_corners: _,
    #[default(false)] recompute_scale_factor: bool,
    #[default(false)] antialias: bool,
) -> Tensor {
    let axes = input.dim() - 2;
    assert!(
        1 <= axes && axes <= 3,
        "`interpolate` takes [batch, channels] and one to three sizes, not {}",
        input.shape()
    );
    let (is_nearest, linear) =
        (mode == "nearest" || mode == "nearest-exact", ["linear", "bilinear", "trilinear"][axes - 1]);
    check_option("mode", mode, ["nearest", "nearest-exact", linear]);
    assert!(!is_nearest || align_corners == None, "`align_corners` has no meaning for the mode {mode}");
    assert!(!antialias, "`interpolate` has no `antialias`");
    assert!((size == None) != (scale_factor == None), "`interpolate` needs either `size` or `scale_factor`");
    let given = if size == None { scale_factor } else { size };
    let listed = if is_list(given) { given } else { [given; axes] };
    assert!(listed.len() == axes, "the input {} has {axes} sizes to change, but {given} is given", input.shape());

    // The last axis comes first, as in PyTorch's sums. PyTorch finds the sources in `f32`, and
    // their rounding must match.
    (0..axes).rev().fold(input, |image, axis| {
        let (dim, from) = (axis + 2, input.size(axis + 2));
        let to = if size == None { scaled(from, listed[axis]) } else { listed[axis] };
        assert!(to > 0, "`interpolate` would give the input {} a size of {to}", input.shape());
        let keeps_factor = size == None && !recompute_scale_factor && listed[axis].floor() != listed[axis];
        let scale = if keeps_factor { if_else(from == to, 1.0, 1.0 / listed[axis]) } else { ratio(from, to) };
        let outputs = iota(to) as f32;
        if is_proved(from == to) {
            image
        } else if is_nearest && !keeps_factor && is_proved(to % from == 0) {
            image.repeat_interleave(to / from, dim)
        } else if is_nearest {
            select(image, dim, (outputs + if mode == "nearest" { 0.0 } else { 0.5 }) * scale)
        } else {
            let sources = if align_corners == true {
                outputs * ratio(from - 1, to - 1)
            } else {
                maximum((outputs + 0.5) * scale - 0.5, 0.0)
            };
            let before = minimum(sources as u32, from - 1);
            let share = along(minimum(sources - before, 1.0), image, dim);
            select(image, dim, before) * (1.0 - share) + select(image, dim, before.wrapping_add(1)) * share
        }
    })
}

// Constants are computed in `f64`, so they are rounded here, as `as usize` does.
fn ratio(from: usize, to: usize) -> f32 {
    let [above, below] =
        [from, to].map(|size| if is_constant(size) { size as f32 as usize as f32 } else { size as f32 });
    above / maximum(below, 1.0)
}

fn scaled(size: usize, factor: f32) -> usize {
    assert!(is_constant(factor) && factor > 0.0, "`scale_factor` is a positive constant, not {factor}");
    if is_constant(size) {
        // `as usize` rounds to `f32` first, so it gets the product in two parts.
        let (whole, high) = ((size * factor).floor(), (size * factor / 65536.0).floor());
        return high as usize * 65536 + (whole - high * 65536.0) as usize;
    }
    assert!(
        (factor * 1024.0).floor() == factor * 1024.0,
        "the bounded size {size} cannot be scaled by {factor} exactly; give `size`"
    );
    size * (factor * 1024.0) as usize / 1024
}

pub struct MaxPool2d<
    const KERNEL_SIZE: _,
    const STRIDE: _ = None,
    const PADDING: _ = 0,
    const DILATION: _ = 1,
    const RETURN_INDICES: bool = false,
    const CEIL_MODE: bool = false,
>;

impl MaxPool2d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.max_pool2d(KERNEL_SIZE, STRIDE, PADDING, DILATION, CEIL_MODE, RETURN_INDICES)
    }
}

pub struct AvgPool2d<
    const KERNEL_SIZE: _,
    const STRIDE: _ = None,
    const PADDING: _ = 0,
    const CEIL_MODE: bool = false,
    const COUNT_INCLUDE_PAD: bool = true,
    const DIVISOR_OVERRIDE: _ = None,
>;

impl AvgPool2d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.avg_pool2d(KERNEL_SIZE, STRIDE, PADDING, CEIL_MODE, COUNT_INCLUDE_PAD, DIVISOR_OVERRIDE)
    }
}

pub struct AdaptiveAvgPool2d<const OUTPUT_SIZE: _>;

impl AdaptiveAvgPool2d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.adaptive_avg_pool2d(OUTPUT_SIZE)
    }
}

pub struct Upsample<
    const SIZE: _ = None,
    const SCALE_FACTOR: _ = None,
    const MODE: &str = "nearest",
    const ALIGN_CORNERS: _ = None,
    const RECOMPUTE_SCALE_FACTOR: bool = false,
>;

impl Upsample {
    fn forward(&self, input: Tensor) -> Tensor {
        input.interpolate(SIZE, SCALE_FACTOR, MODE, ALIGN_CORNERS, RECOMPUTE_SCALE_FACTOR)
    }
}
