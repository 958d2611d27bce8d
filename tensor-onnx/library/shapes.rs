// Operators that read a shape, or only rearrange a tensor.

pub fn Shape(data: Tensor, #[default(0)] start: isize, #[default(i32::MAX)] end: isize) -> Tensor {
    let sizes = data.shape()[start..end];
    if sizes.len() == 0 { None } else { size_vector(sizes) }
}

pub fn Size(data: _) -> Tensor {
    size_vector([if data == None { 0 } else { data.numel() }]).reshape([])
}

pub fn Reshape(data: _, shape: _, #[default(0)] allowzero: isize) -> Tensor {
    if data == None {
        return None;
    }
    let mut sizes = setting(shape, "shape");
    for position in 0..sizes.len() {
        if allowzero == 0 && is_proved(sizes[position] == 0) {
            sizes[position] = data.size(position);
        }
    }
    data.reshape(sizes)
}

pub fn Flatten(input: Tensor, #[default(1)] axis: isize) -> Tensor {
    assert!(axis.abs() <= input.dim(), "{} cannot be flattened at dimension {axis}", input.shape());
    input.reshape([product_of(input.shape()[..axis]), -1])
}

pub fn Squeeze(data: Tensor, #[default(None)] axes: _) -> Tensor {
    let dims = setting(axes, "axes");
    for dim in dims {
        assert!(
            data.size(dim) == 1,
            "dimension {dim} of {} cannot be squeezed, since its size is not always 1",
            data.shape()
        );
    }
    data.squeeze(dims)
}

pub fn Unsqueeze(data: Tensor, axes: _) -> Tensor {
    let dims = setting(axes, "axes");
    if dims.len() == 1 {
        return data.unsqueeze(dims[0]);
    }
    let (rank, mut result) = (data.dim() + dims.len(), data);
    for axis in 0..rank {
        if has_item(dims, axis) || has_item(dims, axis - rank) {
            result = result.unsqueeze(axis);
        }
    }
    assert!(result.dim() == rank, "{dims} are not distinct dimensions among {rank}");
    result
}

pub fn Transpose(data: Tensor, #[default((0..data.dim()).rev())] perm: _) -> Tensor {
    data.permute(perm)
}

pub fn Expand(input: Tensor, shape: _) -> Tensor {
    input.expand(common_shape([input.shape(), setting(shape, "shape")]))
}

pub fn Tile(input: Tensor, repeats: _) -> Tensor {
    input.repeat(setting(repeats, "repeats"))
}

pub fn Concat(inputs: _, axis: isize) -> Tensor {
    let mut pieces = [];
    for piece in inputs {
        if piece != None {
            pieces = pieces.chain([piece]);
        }
    }
    if pieces.len() == 0 { None } else { cat(pieces, axis) }
}

pub fn Split(
    input: Tensor,
    #[default(None)] split: _,
    #[default(0)] axis: isize,
    #[default(None)] num_outputs: _,
    outputs: usize,
) -> Outputs {
    let (whole, sizes) = (input.size(axis), setting(split, "split"));
    let each = (whole + outputs - 1) / outputs;
    split_into(
        input,
        axis,
        if sizes.len() > 0 { sizes } else { [each; outputs - 1].chain([whole - each * (outputs - 1)]) },
    )
}

fn split_into(input: Tensor, dim: isize, sizes: _) -> _ {
    let mut end = 0;
    let pieces = sizes.map(|size| {
        end += size;
        if is_proved(size == 0) { None } else { input.narrow(dim, end - size, size) }
    });
    assert!(end == input.size(dim), "the sizes {sizes} do not add up to dimension {dim} of {}", input.shape());
    pieces
}

pub fn Slice(data: Tensor, starts: _, ends: _, #[default(None)] axes: _, #[default(None)] steps: _) -> Tensor {
    let (starts, ends, dims, steps) =
        (setting(starts, "starts"), setting(ends, "ends"), setting(axes, "axes"), setting(steps, "steps"));
    let mut part = data;
    for position in 0..starts.len() {
        let dim = axis_of(data, if dims.len() == 0 { position } else { dims[position] });
        part = sliced(part, dim, starts[position], ends[position], if steps.len() == 0 { 1 } else { steps[position] });
        if part == None {
            return None;
        }
    }
    part
}

fn sliced(input: Tensor, dim: usize, start: isize, end: isize, step: isize) -> Tensor {
    let size = input.size(dim);
    if step < 0 {
        // Unlike Python's, a start before the beginning still takes the first element.
        let first = if is_proved(start < -size) { size - 1 } else { -1 - start };
        return sliced(input.flip(dim), dim, first, -1 - end, -step);
    }
    let first = if is_proved(start < 0) { size + start } else { start };
    let past = if is_proved(end < 0) { size + end } else { end };
    if is_proved(past.min(size) <= first.max(0)) {
        return None;
    }
    let range = if is_proved(past >= size) { start.. } else { start..end };
    input[[..; dim].chain([range.step_by(step.min(bound(size)))])]
}

pub fn Pad(
    data: Tensor,
    pads: _,
    #[default(None)] constant_value: _,
    #[default(None)] axes: _,
    #[default("constant")] mode: &str,
    #[default(0)] value: _,
) -> Tensor {
    check_option("mode", mode, ["constant", "reflect", "edge", "wrap"]);
    let (amounts, dims) = (setting(pads, "pads"), axes_or_all(data, axes));
    assert!(amounts.len() == 2 * dims.len(), "{} dimensions cannot have the `pads` {amounts}", dims.len());
    let given = if constant_value == None { value } else { constant_value };
    let filler = if known(given) == None { given.reshape([]) } else { known(given)[0] };
    dims.enumerate().fold(data, |padded, (position, dim)| {
        let (sides, later) = ([amounts[position], amounts[position + dims.len()]], [0; 2 * (data.dim() - 1 - dim)]);
        if is_proved(sides == [0, 0]) {
            return padded;
        } else if mode == "constant" {
            return padded.pad(later.chain(sides), value = filler);
        }
        let cropped = padded.pad(later.chain(sides.map(|side| side.min(0))));
        let theirs = if mode == "edge" {
            "replicate"
        } else if mode == "wrap" {
            "circular"
        } else {
            mode
        };
        cropped.pad(later.chain(sides.map(|side| side.max(0))), theirs)
    })
}

fn axes_or_all(input: Tensor, axes: _) -> _ {
    let dims = setting(axes, "axes");
    (if dims.len() == 0 { 0..input.dim() } else { dims }).map(|dim| axis_of(input, dim))
}

pub fn CenterCropPad(input_data: Tensor, shape: _, #[default(None)] axes: _) -> Tensor {
    axes_or_all(input_data, axes).zip(setting(shape, "shape")).fold(input_data, |part, (dim, size)| {
        let gap = size - part.size(dim);
        place(part, dim, gap.max(0) / 2 - (-gap).max(0) / 2, size, 0)
    })
}

pub fn Trilu(input: Tensor, #[default(0)] k: _, #[default(1)] upper: isize) -> Tensor {
    if upper != 0 { input.triu(one_setting(k, "k")) } else { input.tril(one_setting(k, "k")) }
}

pub fn DepthToSpace(input: Tensor, blocksize: usize, #[default("DCR")] mode: &str) -> Tensor {
    check_option("mode", mode, ["DCR", "CRD"]);
    let by_channel = if mode == "CRD" {
        input
    } else {
        input.unflatten(1, [blocksize * blocksize, -1]).transpose(1, 2).flatten(1, 2)
    };
    by_channel.pixel_shuffle(blocksize)
}

pub fn SpaceToDepth(input: Tensor, blocksize: usize, #[default("DCR")] mode: &str) -> Tensor {
    check_option("mode", mode, ["DCR", "CRD"]);
    let by_channel = input.pixel_unshuffle(blocksize);
    if mode == "CRD" { by_channel } else { by_channel.unflatten(1, [input.size(1), -1]).transpose(1, 2).flatten(1, 2) }
}
