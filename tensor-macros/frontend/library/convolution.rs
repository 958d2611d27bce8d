// A window's settings are each one number, or a list with one for each axis.

pub fn conv1d(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(1)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(1)] groups: usize,
) -> Tensor {
    convolution(1, input, weight, bias, (stride, padding, dilation), groups, "zeros")
}

pub fn conv2d(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(1)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(1)] groups: usize,
) -> Tensor {
    convolution(2, input, weight, bias, (stride, padding, dilation), groups, "zeros")
}

pub fn conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(1)] stride: _,
    #[default(0)] padding: _,
    #[default(0)] output_padding: _,
    #[default(1)] groups: usize,
    #[default(1)] dilation: _,
) -> Tensor {
    transposed_convolution(1, input, weight, bias, (stride, padding, output_padding, dilation), groups)
}

pub fn conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(1)] stride: _,
    #[default(0)] padding: _,
    #[default(0)] output_padding: _,
    #[default(1)] groups: usize,
    #[default(1)] dilation: _,
) -> Tensor {
    transposed_convolution(2, input, weight, bias, (stride, padding, output_padding, dilation), groups)
}

fn convolution(axes: usize, input: Tensor, weight: Tensor, bias: _, settings: _, groups: usize, mode: &str) -> Tensor {
    check_operands(axes, input, weight, groups, false);
    let (stride, padding, dilation) = settings;
    check_option("padding_mode", mode, ["zeros", "reflect", "replicate", "circular"]);
    if is_text(padding) {
        check_option("padding", padding, ["same", "valid"]);
    }
    let (steps, gaps) = (strides(stride, axes), per_axis(dilation, axes, 1, "dilation"));
    let reach = |axis| gaps[axis] * (weight.size(axis - axes) - 1);
    let mut sides = if padding != "same" && padding != "valid" {
        per_axis(padding, axes, 0, "padding").map(|both| (both, both))
    } else if padding == "same" {
        assert!(steps == [1; axes], "`padding = \"same\"` needs a stride of 1, not {stride}");
        (0..axes).map(|axis| (reach(axis) / 2, reach(axis) - reach(axis) / 2))
    } else {
        [(0, 0); axes]
    };
    let mut image = input;
    if mode != "zeros" {
        image = input.pad((0..2 * axes).map(|end| sides[axes - 1 - end / 2][end % 2]), mode);
        sides = [(0, 0); axes];
    }
    padded_convolution(image, weight, bias, (steps, gaps, sides), groups)
}

// `sides` has the zeros before and after each axis.
fn padded_convolution(input: Tensor, weight: Tensor, bias: _, (steps, gaps, sides): _, groups: usize) -> Tensor {
    let axes = sides.len();
    let reach = |axis| gaps[axis] * (weight.size(axis - axes) - 1);
    let window_axes = (0..axes).map(|axis| {
        let padded = input.size(axis - axes) + sides[axis].0 + sides[axis].1;
        assert!(
            padded > reach(axis),
            "a window of {} does not fit the input {}, whose size with padding is {padded}",
            reach(axis) + 1,
            input.shape()
        );
        ((padded - reach(axis) - 1) / steps[axis] + 1, weight.size(axis - axes), steps[axis], gaps[axis], sides[axis].0)
    });
    let shape = resized(input, weight.size(0), window_axes.map(|window_axis| window_axis.0));
    if axes == 3 {
        return with_bias(convolve_volumes(input, weight, window_axes, groups, shape).reshape(shape), bias, axes);
    }
    let output = convolve(
        as_images(input, axes),
        as_images(weight, axes),
        two_window_axes(window_axes),
        groups,
        image_shape(shape, axes),
    );
    with_bias(output.reshape(shape), bias, axes)
}

fn transposed_convolution(axes: usize, input: Tensor, weight: Tensor, bias: _, settings: _, groups: usize) -> Tensor {
    check_operands(axes, input, weight, groups, true);
    let (stride, padding, output_padding, dilation) = settings;
    let (steps, gaps) = (strides(stride, axes), per_axis(dilation, axes, 1, "dilation"));
    let (cuts, extras) = (per_axis(padding, axes, 0, "padding"), per_axis(output_padding, axes, 0, "output_padding"));
    let window_axes =
        (0..axes).map(|axis| (input.size(axis - axes), weight.size(axis - axes), steps[axis], gaps[axis], cuts[axis]));
    let sizes = window_axes.zip(extras).map(|((size, kernel, step, gap, cut), extra)| {
        assert!(extra < step.max(gap), "`output_padding` must be below the stride or the dilation, but it is {extra}");
        let whole = (size - 1) * step + gap * (kernel - 1) + extra + 1;
        assert!(whole > 2 * cut, "a padding of {cut} leaves nothing of the output's size {whole}");
        whole - 2 * cut
    });
    let shape = resized(input, weight.size(1) * groups, sizes);
    if axes == 3 {
        return with_bias(
            convolve_volumes_transposed(weight, input, window_axes, groups, shape).reshape(shape),
            bias,
            axes,
        );
    }
    let output = convolve_transposed(
        as_images(weight, axes),
        as_images(input, axes),
        two_window_axes(window_axes),
        groups,
        image_shape(shape, axes),
    );
    with_bias(output.reshape(shape), bias, axes)
}

fn check_operands(axes: usize, input: Tensor, weight: Tensor, groups: usize, is_transposed: bool) {
    let sizes = axis_names(axes);
    assert!(
        input.dtype() == f32 && weight.dtype() == f32,
        "a convolution takes f32, but its input holds {} and its weight {}; convert with `as f32`",
        input.dtype(),
        weight.dtype()
    );
    assert!(
        weight.dim() == axes + 2,
        "a {axes}d convolution's weight has {} dimensions, not {}",
        axes + 2,
        weight.shape()
    );
    group_size(weight.size(0), groups);
    let channels = if is_transposed { weight.size(0) } else { weight.size(1) * groups };
    assert!(
        (input.dim() == axes + 1 || input.dim() == axes + 2) && input.size(-1 - axes) == channels,
        "a convolution with weight {} takes inputs of shape [batch, {channels}, {sizes:words}], but this one is {}",
        weight.shape(),
        input.shape()
    );
}

fn per_axis(value: _, axes: usize, least: usize, name: &str) -> _ {
    let listed = if is_list(value) { value } else { [value] };
    assert!(listed.len() == 1 || listed.len() == axes, "`{name:words}` is one number or a list of {axes}, not {value}");
    for number in listed {
        assert!(is_integer(number) && is_constant(number), "`{name:words}` takes constant integers, not {value}");
        assert!(number >= least, "`{name:words}` is at least {least}, not {value}");
        assert!(number <= 65536, "`{name:words}` is at most 65536, not {value}");
    }
    (0..axes).map(|axis| listed[axis % listed.len()])
}

// The strides are limited, since the input's gradient has a phase for each position within a stride.
fn strides(stride: _, axes: usize) -> _ {
    let steps = per_axis(stride, axes, 1, "stride");
    assert!(
        steps.fold(1, |product, step| product * step) <= 4096,
        "`stride` has a product of at most 4096, but it is {stride}"
    );
    steps
}

fn group_size(channels: usize, groups: usize) -> usize {
    assert!(groups > 0 && channels % groups == 0, "{channels} channels are not divisible into {groups} groups");
    channels / groups
}

// The shape of `input`, with other channels and sizes.
fn resized(input: Tensor, channels: usize, sizes: _) -> _ {
    input.shape()[..input.dim() - 1 - sizes.len()].chain([channels]).chain(sizes)
}

// A 1d shape gets a height of 1, and a shape without a batch gets a batch of 1.
fn image_shape(shape: _, axes: usize) -> _ {
    [
        if shape.len() > axes + 1 { shape[0] } else { 1 },
        shape[-1 - axes],
        if axes == 2 { shape[-2] } else { 1 },
        shape[-1],
    ]
}

fn as_images(input: Tensor, axes: usize) -> Tensor {
    input.reshape(image_shape(input.shape(), axes))
}

fn two_window_axes(window_axes: _) -> _ {
    if window_axes.len() == 1 { [(1, 1, 1, 1, 0), window_axes[0]] } else { window_axes }
}

fn with_bias(output: Tensor, bias: _, axes: usize) -> Tensor {
    if bias == None { output } else { output + per_channel(bias, output, -1 - axes, "bias") }
}

fn per_channel(vector: Tensor, input: Tensor, dim: isize, name: &str) -> Tensor {
    let channels = input.size(dim);
    assert!(
        vector.shape() == [channels],
        "{channels} channels need a `{name:words}` of shape [{channels}], not {}",
        vector.shape()
    );
    along(vector, input, dim)
}

fn window(kernel_size: _, axes: usize, axis: usize) -> usize {
    per_axis(kernel_size, axes, 1, "kernel_size")[axis]
}

// The bound of a bias's initial values, which is one over the square root of the fan-in.
fn bias_bound(channels: usize, kernel_size: _, axes: usize) -> f32 {
    rsqrt((0..axes).fold(channels, |fan, axis| fan * window(kernel_size, axes, axis)))
}

pub struct Conv1d<
    const IN_CHANNELS: usize,
    const OUT_CHANNELS: usize,
    const KERNEL_SIZE: _,
    const STRIDE: _ = 1,
    const PADDING: _ = 0,
    const DILATION: _ = 1,
    const GROUPS: usize = 1,
    const BIAS: bool = true,
    const PADDING_MODE: &str = "zeros",
> {
    #[packed]
    weight: Param![OUT_CHANNELS, group_size(IN_CHANNELS, GROUPS), window(KERNEL_SIZE, 1, 0)],
    #[when(BIAS)]
    #[init(uniform(-bias_bound(IN_CHANNELS / GROUPS, KERNEL_SIZE, 1), bias_bound(IN_CHANNELS / GROUPS, KERNEL_SIZE, 1)))]
    bias: Param![OUT_CHANNELS],
}

impl Conv1d {
    fn forward(&self, input: Tensor) -> Tensor {
        let bias = if BIAS { self.bias } else { None };
        convolution(1, input, self.weight, bias, (STRIDE, PADDING, DILATION), GROUPS, PADDING_MODE)
    }
}

pub struct Conv2d<
    const IN_CHANNELS: usize,
    const OUT_CHANNELS: usize,
    const KERNEL_SIZE: _,
    const STRIDE: _ = 1,
    const PADDING: _ = 0,
    const DILATION: _ = 1,
    const GROUPS: usize = 1,
    const BIAS: bool = true,
    const PADDING_MODE: &str = "zeros",
> {
    #[packed]
    weight: Param![OUT_CHANNELS, group_size(IN_CHANNELS, GROUPS), window(KERNEL_SIZE, 2, 0), window(KERNEL_SIZE, 2, 1)],
    #[when(BIAS)]
    #[init(uniform(-bias_bound(IN_CHANNELS / GROUPS, KERNEL_SIZE, 2), bias_bound(IN_CHANNELS / GROUPS, KERNEL_SIZE, 2)))]
    bias: Param![OUT_CHANNELS],
}

impl Conv2d {
    fn forward(&self, input: Tensor) -> Tensor {
        let bias = if BIAS { self.bias } else { None };
        convolution(2, input, self.weight, bias, (STRIDE, PADDING, DILATION), GROUPS, PADDING_MODE)
    }
}

pub struct ConvTranspose1d<
    const IN_CHANNELS: usize,
    const OUT_CHANNELS: usize,
    const KERNEL_SIZE: _,
    const STRIDE: _ = 1,
    const PADDING: _ = 0,
    const OUTPUT_PADDING: _ = 0,
    const GROUPS: usize = 1,
    const BIAS: bool = true,
    const DILATION: _ = 1,
> {
    #[packed]
    #[summed_dim(0)]
    weight: Param![IN_CHANNELS, group_size(OUT_CHANNELS, GROUPS), window(KERNEL_SIZE, 1, 0)],
    #[when(BIAS)]
    #[init(uniform(-bias_bound(OUT_CHANNELS / GROUPS, KERNEL_SIZE, 1), bias_bound(OUT_CHANNELS / GROUPS, KERNEL_SIZE, 1)))]
    bias: Param![OUT_CHANNELS],
}

impl ConvTranspose1d {
    fn forward(&self, input: Tensor) -> Tensor {
        let bias = if BIAS { self.bias } else { None };
        conv_transpose1d(input, self.weight, bias, STRIDE, PADDING, OUTPUT_PADDING, GROUPS, DILATION)
    }
}

pub struct ConvTranspose2d<
    const IN_CHANNELS: usize,
    const OUT_CHANNELS: usize,
    const KERNEL_SIZE: _,
    const STRIDE: _ = 1,
    const PADDING: _ = 0,
    const OUTPUT_PADDING: _ = 0,
    const GROUPS: usize = 1,
    const BIAS: bool = true,
    const DILATION: _ = 1,
> {
    #[packed]
    #[summed_dim(0)]
    weight: Param![IN_CHANNELS, group_size(OUT_CHANNELS, GROUPS), window(KERNEL_SIZE, 2, 0), window(KERNEL_SIZE, 2, 1)],
    #[when(BIAS)]
    #[init(uniform(-bias_bound(OUT_CHANNELS / GROUPS, KERNEL_SIZE, 2), bias_bound(OUT_CHANNELS / GROUPS, KERNEL_SIZE, 2)))]
    bias: Param![OUT_CHANNELS],
}

impl ConvTranspose2d {
    fn forward(&self, input: Tensor) -> Tensor {
        let bias = if BIAS { self.bias } else { None };
        conv_transpose2d(input, self.weight, bias, STRIDE, PADDING, OUTPUT_PADDING, GROUPS, DILATION)
    }
}
