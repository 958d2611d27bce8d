// Convolutions of volumes, as those of images whose channels also run through a window's depth.

pub fn conv3d(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(1)] stride: _,
    #[default(0)] padding: _,
    #[default(1)] dilation: _,
    #[default(1)] groups: usize,
) -> Tensor {
    convolution(3, input, weight, bias, (stride, padding, dilation), groups, "zeros")
}

pub fn conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    #[default(None)] bias: _,
    #[default(1)] stride: _,
    #[default(0)] padding: _,
    #[default(0)] output_padding: _,
    #[default(1)] groups: usize,
    #[default(1)] dilation: _,
) -> Tensor {
    transposed_convolution(3, input, weight, bias, (stride, padding, output_padding, dilation), groups)
}

fn convolve_volumes(input: Tensor, weight: Tensor, window_axes: _, groups: usize, shape: _) -> Tensor {
    let slabs = windows(raised_to(input, 5).movedim(2, -1), window_axes[..1], 0.0).permute([0, 4, 1, 5, 2, 3]);
    // A group's channels stay next to each other at each depth, so that a slab is copied in whole vectors.
    let images = slabs.unflatten(2, [groups, -1]).transpose(3, 4).flatten(2, 4).flatten(0, 1);
    let planes = convolve(
        images,
        weight.transpose(1, 2).flatten(1, 2),
        window_axes[1..],
        groups,
        [images.size(0), shape[-4], shape[-2], shape[-1]],
    );
    planes.unflatten(0, slabs.shape()[..2]).transpose(1, 2)
}

fn convolve_volumes_transposed(weight: Tensor, input: Tensor, window_axes: _, groups: usize, shape: _) -> Tensor {
    let slabs = raised_to(input, 5).transpose(1, 2);
    let (images, depth) = (slabs.flatten(0, 1), weight.size(2));
    let planes = convolve_transposed(
        weight.flatten(1, 2),
        images,
        window_axes[1..],
        groups,
        [images.size(0), shape[-4] * depth, shape[-2], shape[-1]],
    );
    let by_window = planes.reshape(slabs.shape()[..2].chain([shape[-4], depth, shape[-2], shape[-1]])).transpose(1, 2);
    overlap_add(by_window, 2, window_axes[0], shape[-3])
}

// Dimensions `dim` and `dim + 1` are windows and the positions within them. Each element is added to the place that it
// would have come from, in a dimension of that `size`.
fn overlap_add(input: Tensor, dim: usize, (count, kernel, step, gap, padding): _, size: usize) -> Tensor {
    let (terms, places) = (input.flatten(dim, dim + 1), iota(count).unsqueeze(1) * step + iota(kernel) * gap);
    let (reach, blocks) = ((count - 1) * step + (kernel - 1) * gap + 1, (kernel + step - 1) / step);
    let mut sums = zeros(with_size(terms, dim, reach)).index_add(dim, places.flatten(), terms);
    if gap == 1 && blocks <= 8 && input.dim() < 8 {
        // In blocks of `step` places, each place has a few terms at regular distances, so it needs no scatter.
        let parts = place(input, dim + 1, 0, blocks * step, 0).unflatten(dim + 1, [blocks, step]).unbind(dim + 1);
        let moved = parts.enumerate().map(|(block, part)| place(part, dim, block, count + blocks - 1, 0));
        let added = moved[1..].fold(moved[0] as f32, |sum, part| sum + part).flatten(dim, dim + 1);
        sums = custom_gradient(added.narrow(dim, 0, reach), sums);
    }
    place(sums, dim, -padding, size, 0)
}

pub struct Conv3d<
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
    weight: Param![OUT_CHANNELS, group_size(IN_CHANNELS, GROUPS), per_axis(KERNEL_SIZE, 3, 1, "kernel_size")],
    #[when(BIAS)]
    #[init(uniform(-bias_bound(IN_CHANNELS / GROUPS, KERNEL_SIZE, 3), bias_bound(IN_CHANNELS / GROUPS, KERNEL_SIZE, 3)))]
    bias: Param![OUT_CHANNELS],
}

impl Conv3d {
    fn forward(&self, input: Tensor) -> Tensor {
        let bias = if BIAS { self.bias } else { None };
        convolution(3, input, self.weight, bias, (STRIDE, PADDING, DILATION), GROUPS, PADDING_MODE)
    }
}

pub struct ConvTranspose3d<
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
    #[summed_dim(0)]
    weight: Param![IN_CHANNELS, group_size(OUT_CHANNELS, GROUPS), per_axis(KERNEL_SIZE, 3, 1, "kernel_size")],
    #[when(BIAS)]
    #[init(uniform(-bias_bound(OUT_CHANNELS / GROUPS, KERNEL_SIZE, 3), bias_bound(OUT_CHANNELS / GROUPS, KERNEL_SIZE, 3)))]
    bias: Param![OUT_CHANNELS],
}

impl ConvTranspose3d {
    fn forward(&self, input: Tensor) -> Tensor {
        let bias = if BIAS { self.bias } else { None };
        conv_transpose3d(input, self.weight, bias, STRIDE, PADDING, OUTPUT_PADDING, GROUPS, DILATION)
    }
}
