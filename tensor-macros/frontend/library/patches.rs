// Between images and the columns of their patches, `[N, C * kernel area, patches]`.

fn im2col(input: Tensor, settings: _) -> Tensor {
    assert!(input.dim() == 3 || input.dim() == 4, "patches come from images [N, C, H, W], not {}", input.shape());
    windows(input, patch_axes(input.shape()[-2..], settings), 0.0)
        .movedim([-3, -1], [-4, -3])
        .flatten(-2)
        .flatten(-4, -2)
}

// This is `fold` of a tensor.
fn col2im(
    input: Tensor,
    output_size: _,
    kernel_size: _,
    #[default(1)] dilation: _,
    #[default(0)] padding: _,
    #[default(1)] stride: _,
) -> Tensor {
    let sizes = if is_list(output_size) { output_size } else { [output_size; 2] };
    assert!(
        sizes.map(is_integer) == [true; 2],
        "`fold` of a tensor takes an image's height and width, not {output_size}; to loop over a tensor, use `scan`"
    );
    let [down, across] = patch_axes(sizes, (kernel_size, dilation, padding, stride));
    assert!(
        (input.dim() == 2 || input.dim() == 3)
            && input.size(-1) == down.0 * across.0
            && input.size(-2) % (down.1 * across.1) == 0,
        "this fold takes [N, C * {}, {}], not {}",
        down.1 * across.1,
        down.0 * across.0,
        input.shape()
    );
    let patches =
        input.unflatten(-2, [-1, down.1, across.1]).unflatten(-1, [down.0, across.0]).movedim([-4, -3], [-3, -1]);
    let first = input.dim() - 1;
    overlap_add(overlap_add(patches, first + 2, across, sizes[1]), first, down, sizes[0])
}

fn patch_axes(sizes: _, (kernel_size, dilation, padding, stride): _) -> _ {
    let (kernel, gaps) = (per_axis(kernel_size, 2, 1, "kernel_size"), per_axis(dilation, 2, 1, "dilation"));
    let (margins, steps) = (per_axis(padding, 2, 0, "padding"), per_axis(stride, 2, 1, "stride"));
    (0..2).map(|axis| {
        let slack = sizes[axis] + 2 * margins[axis] - gaps[axis] * (kernel[axis] - 1) - 1;
        assert!(slack >= 0, "a window of {kernel_size} does not fit an image of {sizes}");
        (slack / steps[axis] + 1, kernel[axis], steps[axis], gaps[axis], margins[axis])
    })
}

pub struct Unfold<const KERNEL_SIZE: _, const DILATION: _ = 1, const PADDING: _ = 0, const STRIDE: _ = 1>;

impl Unfold {
    fn forward(&self, input: Tensor) -> Tensor {
        im2col(input, (KERNEL_SIZE, DILATION, PADDING, STRIDE))
    }
}

pub struct Fold<
    const OUTPUT_SIZE: _,
    const KERNEL_SIZE: _,
    const DILATION: _ = 1,
    const PADDING: _ = 0,
    const STRIDE: _ = 1,
>;

impl Fold {
    fn forward(&self, input: Tensor) -> Tensor {
        col2im(input, OUTPUT_SIZE, KERNEL_SIZE, DILATION, PADDING, STRIDE)
    }
}
