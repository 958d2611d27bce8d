// Further ways to cut, join and turn tensors.

pub fn broadcast_to(input: Tensor, shape: _) -> Tensor {
    input.expand(shape)
}

pub fn broadcast_tensors(tensors: _) -> _ {
    let shape = common_shape(as_list(tensors).map(|tensor| tensor.shape()));
    as_list(tensors).map(|tensor| tensor.expand(shape))
}

pub fn ravel(input: Tensor) -> Tensor {
    input.flatten()
}

pub fn atleast_1d(input: Tensor) -> Tensor {
    raised_to(input, 1)
}

pub fn atleast_2d(input: Tensor) -> Tensor {
    raised_to(input, 2)
}

pub fn atleast_3d(input: Tensor) -> Tensor {
    if input.dim() >= 3 { input } else { raised_to(input, 2).unsqueeze(2) }
}

fn raised_to(input: Tensor, rank: usize) -> Tensor {
    input.reshape([1; (rank - input.dim()).max(0)].chain(input.shape()))
}

pub fn hstack(tensors: _) -> Tensor {
    cat(tensors.map(atleast_1d), if tensors[0].dim() <= 1 { 0 } else { 1 })
}

pub fn vstack(tensors: _) -> Tensor {
    cat(tensors.map(atleast_2d), 0)
}

pub fn dstack(tensors: _) -> Tensor {
    cat(tensors.map(atleast_3d), 2)
}

pub fn column_stack(tensors: _) -> Tensor {
    cat(tensors.map(|tensor| if tensor.dim() <= 1 { tensor.reshape([-1, 1]) } else { tensor }), 1)
}

// Takes the places to cut at, or a number of pieces. The first of those are then one longer if the size does not divide.
pub fn tensor_split(input: Tensor, indices_or_sections: _, #[default(0)] dim: isize) -> _ {
    let (whole, count) = (input.size(dim), indices_or_sections);
    assert!(
        is_list(count) || (is_integer(count) && count > 0),
        "a split needs a positive number of pieces, or a list of places"
    );
    let cuts = if is_list(count) {
        count.map(|place| if place < 0 { place + whole } else { place.min(whole) })
    } else {
        (1..count).map(|piece| piece * (whole / count) + (whole % count).min(piece))
    };
    [0].chain(cuts).zip(cuts.chain([whole])).map(|(start, end)| input.narrow(dim, start, end - start))
}

pub fn hsplit(input: Tensor, indices_or_sections: _) -> _ {
    even_split(input, indices_or_sections, if input.dim() == 1 { 0 } else { 1 })
}

pub fn vsplit(input: Tensor, indices_or_sections: _) -> _ {
    even_split(input, indices_or_sections, 0)
}

pub fn dsplit(input: Tensor, indices_or_sections: _) -> _ {
    even_split(input, indices_or_sections, 2)
}

fn even_split(input: Tensor, sections: _, dim: usize) -> _ {
    assert!(
        is_list(sections) || input.size(dim) % sections == 0,
        "dimension {dim} of {} has no {sections} equal pieces",
        input.shape()
    );
    input.tensor_split(sections, dim)
}

pub fn unbind(input: Tensor, #[default(0)] dim: isize) -> _ {
    input.split(1, dim).map(|part| part.squeeze(dim))
}

pub fn select(input: Tensor, dim: isize, index: isize) -> Tensor {
    input.narrow(dim, index, 1).squeeze(dim)
}

pub fn select_scatter(input: Tensor, src: Tensor, dim: isize, index: isize) -> Tensor {
    with_view(input, input.select(dim, index), src)
}

pub fn slice_scatter(
    input: Tensor,
    src: Tensor,
    #[default(0)] dim: isize,
    #[default(None)] start: _,
    #[default(None)] end: _,
    #[default(1)] step: usize,
) -> Tensor {
    let range = (if start == None { 0 } else { start }..if end == None { input.size(dim) } else { end }).step_by(step);
    with_view(input, input[[..; axis_of(input, dim)].chain([range])], src)
}

fn with_view(input: Tensor, view: Tensor, src: Tensor) -> Tensor {
    assert!(src.shape() == view.shape(), "this part of the input is {}, but `src` is {}", view.shape(), src.shape());
    with_part(input, view, cast(src, input.dtype()))
}

pub fn movedim(input: Tensor, source: _, destination: _) -> Tensor {
    let [from, to] = [source, destination].map(|dims| as_list(dims).map(|dim| axis_of(input, dim)));
    assert!(from.len() == to.len(), "`movedim` needs a destination for each of {source}, not {destination}");
    let axes = (0..input.dim()).map(|axis| axis);
    let (sources, places) = (from.chain(parted(axes, from).1), to.chain(parted(axes, to).1));
    assert!(sources.len() == input.dim() && places.len() == input.dim(), "`movedim` takes no dimension twice");
    input.permute(axes.map(|axis| sources[position_of(axis, places)]))
}

pub fn tile(input: Tensor, dims: _) -> Tensor {
    input.repeat([1; (input.dim() - as_list(dims).len()).max(0)].chain(as_list(dims)))
}

// Without `dims`, it rolls the flattened tensor. A shift may be a scalar that the call gives.
pub fn roll(input: Tensor, shifts: _, #[default(None)] dims: _) -> Tensor {
    if dims == None {
        return input.flatten().roll(shifts, 0).reshape(input.shape());
    }
    assert!(as_list(shifts).len() == as_list(dims).len(), "`roll` needs a shift for each of {dims}, not {shifts}");
    as_list(shifts).zip(as_list(dims)).fold(input, |rolled, (shift, dim)| {
        let size = input.size(dim);
        if !is_constant(shift) || !is_constant(size) {
            return chosen_along(rolled, dim, (iota(size) - shift) % size);
        }
        let moved = shift % size;
        let from = |start| place(rolled, dim, start, size, 0);
        if moved == 0 { rolled } else { if_else(positions_along(input, dim) < moved, from(moved - size), from(moved)) }
    })
}

pub fn fliplr(input: Tensor) -> Tensor {
    input.flip(1)
}

pub fn flipud(input: Tensor) -> Tensor {
    input.flip(0)
}

pub fn rot90(input: Tensor, #[default(1)] k: isize, #[default([0, 1])] dims: _) -> Tensor {
    assert!(
        axis_of(input, dims[0]) != axis_of(input, dims[1]),
        "`rot90` turns in two different dimensions, not {dims}"
    );
    (0..k % 4).fold(input, |turned, _| turned.flip(dims[1]).transpose(dims[0], dims[1]))
}

// PyTorch has a method and a function of this name. Naming `kernel_size` chooses the function.
pub fn unfold(
    input: Tensor,
    #[default(None)] dimension: _,
    #[default(None)] size: _,
    #[default(None)] step: _,
    #[default(None)] kernel_size: _,
    #[default(1)] dilation: _,
    #[default(0)] padding: _,
    #[default(1)] stride: _,
) -> Tensor {
    if kernel_size != None && [dimension, size, step] == [None; 3] {
        return im2col(input, (kernel_size, dilation, padding, stride));
    }
    assert!(
        [dimension, size, step].map(is_integer) == [true; 3]
            && (kernel_size, dilation, padding, stride) == (None, 1, 0, 1),
        "write `x.unfold(dimension, size, step)` for windows along one dimension, or `unfold(x, kernel_size = ..)` for an image's patches"
    );
    let (axis, length) = (axis_of(input, dimension), input.size(dimension));
    assert!(
        size >= 1 && step >= 1 && size <= length,
        "windows of {size}, {step} apart, do not fit dimension {axis} of {}",
        input.shape()
    );
    let (signals, count) = (input.movedim(axis, -1), (length - size) / step + 1);
    let frames = windows(signals, [(count, size, step, 1, 0)], 0.0);
    if step == 1 || step == size || input.dtype() != f32 || input.dim() > 6 {
        return frames.movedim(-2, axis);
    }
    // As windows over blocks of `step` elements, the gradient visits only those windows that hold an element.
    let reach = (size + step - 1) / step;
    let blocks = place(signals, -1, 0, (count + reach - 1) * step, 0.0).unflatten(-1, [-1, step]);
    let wide = windows(blocks.transpose(-1, -2), [(count, reach, 1, 1, 0)], 0.0).movedim(-3, -1).flatten(-2);
    custom_gradient(frames, wide.narrow(-1, 0, size)).movedim(-2, axis)
}

pub fn pixel_unshuffle(input: Tensor, downscale_factor: usize) -> Tensor {
    let side = downscale_factor;
    assert!(
        side > 0 && input.dim() >= 3 && input.size(-2) % side == 0 && input.size(-1) % side == 0,
        "`pixel_unshuffle` by {side} takes [.., channels, height, width] with sides that it divides, not {}",
        input.shape()
    );
    input.unflatten(-2, [-1, side]).unflatten(-1, [-1, side]).movedim([-3, -1], [-4, -3]).flatten(-5, -3)
}

pub fn channel_shuffle(input: Tensor, groups: usize) -> Tensor {
    input.unflatten(1, [groups, group_size(input.size(1), groups)]).transpose(1, 2).flatten(1, 2)
}

pub fn meshgrid(tensors: _, #[default("ij")] indexing: &str) -> _ {
    check_option("indexing", indexing, ["ij", "xy"]);
    let shape = as_list(tensors).map(|vector| vector.numel());
    as_list(tensors).enumerate().map(|(axis, vector)| {
        assert!(vector.dim() <= 1, "`meshgrid` takes vectors, not {}", vector.shape());
        let grid =
            vector.reshape(shape.enumerate().map(|(other, size)| if other == axis { size } else { 1 })).expand(shape);
        if indexing == "xy" && shape.len() > 1 { grid.transpose(0, 1) } else { grid }
    })
}

pub fn cartesian_prod(tensors: _) -> Tensor {
    let columns = meshgrid(tensors).map(|grid| grid.flatten());
    if columns.len() == 1 { columns[0] } else { stack(columns, 1) }
}

pub struct PixelUnshuffle<const DOWNSCALE_FACTOR: usize>;

impl PixelUnshuffle {
    fn forward(&self, input: Tensor) -> Tensor {
        input.pixel_unshuffle(DOWNSCALE_FACTOR)
    }
}

pub struct ChannelShuffle<const GROUPS: usize>;

impl ChannelShuffle {
    fn forward(&self, input: Tensor) -> Tensor {
        input.channel_shuffle(GROUPS)
    }
}
