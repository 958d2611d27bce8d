pub fn max_pool1d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(false)] ceil_mode: bool,
    #[default(false)] return_indices: bool,
) -> Tensor {
    max_pool(input, pool_window_axes(1, input, kernel_size, stride, padding, dilation, ceil_mode), return_indices)
}

pub fn max_pool2d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(false)] ceil_mode: bool,
    #[default(false)] return_indices: bool,
) -> Tensor {
    max_pool(input, pool_window_axes(2, input, kernel_size, stride, padding, dilation, ceil_mode), return_indices)
}

pub fn max_pool3d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(false)] ceil_mode: bool,
    #[default(false)] return_indices: bool,
) -> Tensor {
    max_pool(input, pool_window_axes(3, input, kernel_size, stride, padding, dilation, ceil_mode), return_indices)
}

// The first of equal maxima gets the whole gradient, and padding is never chosen.
fn max_pool(input: Tensor, window_axes: _, return_indices: bool) -> _ {
    let (wide, within) = (if is_signed(input) { input } else { input as u32 }, window_dims(window_axes));
    let values = windows(wide, window_axes, extremes_of(wide.dtype()).0);
    let positions = windows(plane_positions(input, window_axes.len()), window_axes, u32::MAX);
    let largest = values.amax(within, keepdim = true);
    let first = if_else((values == largest) | values.isnan(), positions, u32::MAX).amin(within, keepdim = true);
    let chosen = if_else(positions == first, values, 0.0).sum(within);
    let pooled = largest.reshape(chosen.shape());
    let pooled = if input.dtype() == f32 { custom_gradient(pooled, chosen) } else { cast(pooled, input.dtype()) };
    if return_indices { (pooled, first.reshape(chosen.shape())) } else { pooled }
}

// The dimensions of the positions within a window, once each axis has become two.
fn window_dims(axes: _) -> _ {
    (0..axes.len()).rev().map(|axis| -1 - 2 * axis)
}

// Each element's position within the last `axes` dimensions, once those are flattened.
fn plane_positions(input: Tensor, axes: usize) -> Tensor {
    let plane = input.shape()[-axes..];
    iota(plane.fold(1, |count, size| count * size)).reshape(plane)
}

pub fn avg_pool1d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(false)] ceil_mode: bool,
    #[default(true)] count_include_pad: bool,
    #[default(None)] divisor_override: _,
) -> Tensor {
    avg_pool(
        input,
        pool_window_axes(1, input, kernel_size, stride, padding, 1, ceil_mode),
        ceil_mode,
        count_include_pad,
        divisor_override,
    )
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
    avg_pool(
        input,
        pool_window_axes(2, input, kernel_size, stride, padding, 1, ceil_mode),
        ceil_mode,
        count_include_pad,
        divisor_override,
    )
}

pub fn avg_pool3d(
    input: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(false)] ceil_mode: bool,
    #[default(true)] count_include_pad: bool,
    #[default(None)] divisor_override: _,
) -> Tensor {
    avg_pool(
        input,
        pool_window_axes(3, input, kernel_size, stride, padding, 1, ceil_mode),
        ceil_mode,
        count_include_pad,
        divisor_override,
    )
}

fn avg_pool(input: Tensor, window_axes: _, ceil_mode: bool, count_include_pad: bool, divisor_override: _) -> Tensor {
    let sums = windows(input as f32, window_axes, 0.0).sum(window_dims(window_axes));
    if divisor_override != None {
        assert!(divisor_override != 0, "`divisor_override` cannot be zero");
        return sums / divisor_override;
    }
    let counts =
        window_axes.zip(input.shape()[-window_axes.len()..]).map(|((outputs, kernel, step, _, padding), size)| {
            if !ceil_mode && (count_include_pad || padding == 0) {
                return full([1], kernel as f32);
            }
            // Positions count from the start of the padding.
            let (starts, margin) = (iota(outputs) * step, if count_include_pad { padding } else { 0 });
            (minimum(starts + kernel, padding + size + margin) - maximum(starts, padding - margin)) as f32
        });
    sums / counts[1..].fold(counts[0], |product, count| product.unsqueeze(-1) * count)
}

fn pool_window_axes(
    axes: usize,
    input: Tensor,
    kernel_size: _,
    stride: _,
    padding: _,
    dilation: _,
    ceil_mode: bool,
) -> _ {
    check_image(input, axes);
    let (kernel, gaps) = (per_axis(kernel_size, axes, 1, "kernel_size"), per_axis(dilation, axes, 1, "dilation"));
    let (steps, margins) = (
        if stride == None || stride == [] { kernel } else { per_axis(stride, axes, 1, "stride") },
        per_axis(padding, axes, 0, "padding"),
    );
    (0..axes).map(|axis| {
        let (size, step, margin, span) =
            (input.size(axis - axes), steps[axis], margins[axis], gaps[axis] * (kernel[axis] - 1) + 1);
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

fn check_image(input: Tensor, axes: usize) {
    let sizes = axis_names(axes);
    assert!(
        input.dim() == axes + 1 || input.dim() == axes + 2,
        "pooling takes inputs of shape [batch, channels, {sizes:words}], but this one is {}",
        input.shape()
    );
}

fn axis_names(axes: usize) -> &str {
    ["length", "height, width", "depth, height, width"][axes - 1]
}

pub fn adaptive_avg_pool1d(input: Tensor, output_size: _) -> Tensor {
    adaptive_avg_pool(input, adaptive_sizes(1, input, output_size))
}

pub fn adaptive_avg_pool2d(input: Tensor, output_size: _) -> Tensor {
    adaptive_avg_pool(input, adaptive_sizes(2, input, output_size))
}

pub fn adaptive_avg_pool3d(input: Tensor, output_size: _) -> Tensor {
    adaptive_avg_pool(input, adaptive_sizes(3, input, output_size))
}

// An `output_size` of `None` keeps the input's size along that axis.
fn adaptive_sizes(axes: usize, input: Tensor, output_size: _) -> _ {
    check_image(input, axes);
    let sizes = if is_list(output_size) { output_size } else { [output_size; axes] };
    assert!(sizes.len() == axes, "`output_size` is one size or a list of {axes}, not {output_size}");
    sizes.zip(input.shape()[-axes..]).map(|(size, own)| {
        assert!(size == None || size > 0, "`output_size` is at least 1, not {output_size}");
        if size == None { own } else { size }
    })
}

fn adaptive_avg_pool(input: Tensor, sizes: _) -> Tensor {
    let dims = (input.dim() - sizes.len()..input.dim()).zip(sizes);
    if dims.fold(true, |divides, (dim, size)| divides && is_proved(input.size(dim) % size == 0)) {
        return dims.rev().fold(input, |cut, (dim, size)| cut.unflatten(dim, [size, -1])).mean(window_dims(sizes));
    }
    dims.fold(input as f32, |image, (dim, size)| {
        let (starts, lengths, offsets) = adaptive_ranges(image.size(dim), size);
        let taken = chosen_along(image, dim, (starts + offsets).flatten()).unflatten(dim, [size, -1]);
        let spread = |table| table.reshape(table.shape().chain([1; image.dim() - 1 - dim]));
        (if_else(spread(offsets < lengths), taken, 0.0).sum(dim + 1, keepdim = true) / spread(lengths)).squeeze(dim + 1)
    })
}

// Output `o` has the elements from `floor(o * size / outputs)` to `ceil((o + 1) * size / outputs)`. Gives columns of those
// starts and lengths, and offsets that suffice for the longest.
fn adaptive_ranges(size: usize, outputs: usize) -> _ {
    let starts = mul_div(iota(outputs).unsqueeze(1), size, outputs);
    // The windows are symmetric, so each ends as far from the input's end as its mirror image starts from the beginning.
    (starts, size - starts.flip([0]) - starts, iota(size / outputs + 2))
}

pub fn adaptive_max_pool1d(input: Tensor, output_size: _, #[default(false)] return_indices: bool) -> Tensor {
    adaptive_max_pool(input, adaptive_sizes(1, input, output_size), return_indices)
}

pub fn adaptive_max_pool2d(input: Tensor, output_size: _, #[default(false)] return_indices: bool) -> Tensor {
    adaptive_max_pool(input, adaptive_sizes(2, input, output_size), return_indices)
}

pub fn adaptive_max_pool3d(input: Tensor, output_size: _, #[default(false)] return_indices: bool) -> Tensor {
    adaptive_max_pool(input, adaptive_sizes(3, input, output_size), return_indices)
}

// The last axis comes first, so that the first of equal maxima is chosen.
fn adaptive_max_pool(input: Tensor, sizes: _, return_indices: bool) -> _ {
    let dims = (input.dim() - sizes.len()..input.dim()).zip(sizes);
    let found =
        dims.rev().fold([input, plane_positions(input, sizes.len()).expand(input.shape())], |parts, (dim, size)| {
            let (starts, lengths, offsets) = adaptive_ranges(input.size(dim), size);
            let places = (starts + if_else(offsets < lengths, offsets, 0)).flatten();
            let best = chosen_along(parts[0].detach(), dim, places).unflatten(dim, [size, -1]).argmax(dim + 1);
            parts.map(|part| primitive::gather(part, dim, best + along(starts, part, dim)))
        });
    if return_indices { found } else { found[0] }
}

pub fn max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(None)] output_size: _,
) -> Tensor {
    max_unpool(
        1,
        input,
        indices,
        (kernel_size, if stride == None { kernel_size } else { stride }, padding),
        output_size,
    )
}

pub fn max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(None)] output_size: _,
) -> Tensor {
    max_unpool(
        2,
        input,
        indices,
        (kernel_size, if stride == None { kernel_size } else { stride }, padding),
        output_size,
    )
}

pub fn max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _,
    #[default(None)] stride: _,
    #[default(0)] padding: _,
    #[default(None)] output_size: _,
) -> Tensor {
    max_unpool(
        3,
        input,
        indices,
        (kernel_size, if stride == None { kernel_size } else { stride }, padding),
        output_size,
    )
}

fn max_unpool(
    axes: usize,
    input: Tensor,
    indices: Tensor,
    (kernel_size, stride, padding): _,
    output_size: _,
) -> Tensor {
    check_image(input, axes);
    assert!(
        indices.shape() == input.shape(),
        "the input {} needs as many indices, not {}",
        input.shape(),
        indices.shape()
    );
    let [kernel, steps, margins] = [
        per_axis(kernel_size, axes, 1, "kernel_size"),
        per_axis(stride, axes, 1, "stride"),
        per_axis(padding, axes, 0, "padding"),
    ];
    let least = (0..axes).map(|axis| (input.size(axis - axes) - 1) * steps[axis] - 2 * margins[axis] + kernel[axis]);
    let base = zeros(
        input.shape()[..-axes].chain(if output_size == None { least } else { output_size[-axes..] }),
        input.dtype(),
    );
    scatter(base.flatten(-axes), -1, indices.flatten(-axes), input.flatten(-axes)).reshape(base.shape())
}

pub struct MaxPool1d<
    const KERNEL_SIZE: _,
    const STRIDE: _ = None,
    const PADDING: _ = 0,
    const DILATION: _ = 1,
    const RETURN_INDICES: bool = false,
    const CEIL_MODE: bool = false,
>;

impl MaxPool1d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.max_pool1d(KERNEL_SIZE, STRIDE, PADDING, DILATION, CEIL_MODE, RETURN_INDICES)
    }
}

pub struct AvgPool1d<
    const KERNEL_SIZE: _,
    const STRIDE: _ = None,
    const PADDING: _ = 0,
    const CEIL_MODE: bool = false,
    const COUNT_INCLUDE_PAD: bool = true,
    const DIVISOR_OVERRIDE: _ = None,
>;

impl AvgPool1d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.avg_pool1d(KERNEL_SIZE, STRIDE, PADDING, CEIL_MODE, COUNT_INCLUDE_PAD, DIVISOR_OVERRIDE)
    }
}

pub struct AdaptiveAvgPool1d<const OUTPUT_SIZE: _>;

impl AdaptiveAvgPool1d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.adaptive_avg_pool1d(OUTPUT_SIZE)
    }
}

pub struct AdaptiveMaxPool1d<const OUTPUT_SIZE: _, const RETURN_INDICES: bool = false>;

impl AdaptiveMaxPool1d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.adaptive_max_pool1d(OUTPUT_SIZE, RETURN_INDICES)
    }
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

pub struct AdaptiveMaxPool2d<const OUTPUT_SIZE: _, const RETURN_INDICES: bool = false>;

impl AdaptiveMaxPool2d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.adaptive_max_pool2d(OUTPUT_SIZE, RETURN_INDICES)
    }
}

pub struct MaxPool3d<
    const KERNEL_SIZE: _,
    const STRIDE: _ = None,
    const PADDING: _ = 0,
    const DILATION: _ = 1,
    const RETURN_INDICES: bool = false,
    const CEIL_MODE: bool = false,
>;

impl MaxPool3d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.max_pool3d(KERNEL_SIZE, STRIDE, PADDING, DILATION, CEIL_MODE, RETURN_INDICES)
    }
}

pub struct AvgPool3d<
    const KERNEL_SIZE: _,
    const STRIDE: _ = None,
    const PADDING: _ = 0,
    const CEIL_MODE: bool = false,
    const COUNT_INCLUDE_PAD: bool = true,
    const DIVISOR_OVERRIDE: _ = None,
>;

impl AvgPool3d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.avg_pool3d(KERNEL_SIZE, STRIDE, PADDING, CEIL_MODE, COUNT_INCLUDE_PAD, DIVISOR_OVERRIDE)
    }
}

pub struct AdaptiveAvgPool3d<const OUTPUT_SIZE: _>;

impl AdaptiveAvgPool3d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.adaptive_avg_pool3d(OUTPUT_SIZE)
    }
}

pub struct AdaptiveMaxPool3d<const OUTPUT_SIZE: _, const RETURN_INDICES: bool = false>;

impl AdaptiveMaxPool3d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.adaptive_max_pool3d(OUTPUT_SIZE, RETURN_INDICES)
    }
}
