// Finding and placing elements by their values, or by their positions in the flattened tensor.

// A binary search, which settles one bit of each result at a time.
pub fn searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    #[default(false)] out_int32: bool,
    #[default(false)] right: bool,
    #[default(if right { "right" } else { "left" })] side: &str,
    #[default(None)] sorter: _,
) -> Tensor {
    check_option("side", side, if right { ["right"] } else { ["left", "right"] });
    let (length, is_shared) = (sorted_sequence.size(-1), sorted_sequence.dim() == 1);
    assert!(
        is_shared || (values.dim() == sorted_sequence.dim() && values.shape()[..-1] == sorted_sequence.shape()[..-1]),
        "each row of {} needs a row of values, not {}",
        sorted_sequence.shape(),
        values.shape()
    );
    let sequence = if sorter == None { sorted_sequence } else { sorted_sequence.gather(-1, sorter) };
    let sought = if is_shared { values.flatten() } else { values };
    let places = (0..doublings(length + 1)).rev().fold(zeros_like(sought, u32), |passed, bit| {
        let last = passed | ((1 << bit) - 1);
        let found = primitive::gather(sequence, -1, last);
        let is_beyond = if side == "right" { found > sought } else { found >= sought };
        if_else((last < length) & !is_beyond, passed | (1 << bit), passed)
    });
    cast(minimum(places, length).reshape(values.shape()), if out_int32 { i32 } else { u32 })
}

pub fn bucketize(
    input: Tensor,
    boundaries: Tensor,
    #[default(false)] out_int32: bool,
    #[default(false)] right: bool,
) -> Tensor {
    assert!(boundaries.dim() == 1, "`boundaries` is a vector, not {}", boundaries.shape());
    searchsorted(boundaries, input, out_int32, right)
}

pub fn isin(
    elements: Tensor,
    test_elements: Tensor,
    #[default(false)] assume_unique: bool,
    #[default(false)] invert: bool,
) -> Tensor {
    (elements.unsqueeze(-1) == test_elements.flatten()).any(-1) != invert
}

pub fn msort(input: Tensor) -> Tensor {
    input.sort(0).0
}

// Gives the indices of the first `size` elements that are not zero, and then rows of `fill_value`.
pub fn nonzero_static(input: Tensor, size: usize, #[default(-1)] fill_value: isize) -> Tensor {
    assert!(input.dim() > 0, "a scalar has no indices");
    let places = searchsorted((input as bool).flatten().cumsum(0), iota(size), right = true);
    let indices = (0..input.dim()).map(|axis| {
        places.floor_divide(input.shape()[axis + 1..].fold(1, |stride, size| stride * size)) % input.size(axis)
    });
    if_else(places.unsqueeze(1) < input.numel(), stack(indices, 1) as i32, fill_value)
}

// A negative index counts from the end here, and in `put` and `index_put`.
pub fn take(input: Tensor, index: Tensor) -> Tensor {
    input.flatten().index_select(0, from_either_end(index, input.numel()).flatten()).reshape(index.shape())
}

// An index that lies before the start stays as it is, so that the error names it.
fn from_either_end(index: Tensor, size: usize) -> Tensor {
    if index.dtype() != i32 {
        return index;
    }
    let moved = index.wrapping_add(size as i32);
    if_else((index < 0) & (moved >= 0), moved, index)
}

pub fn put(input: Tensor, index: Tensor, source: Tensor, #[default(false)] accumulate: bool) -> Tensor {
    input.flatten().index_put([index.flatten()], source.flatten(), accumulate).reshape(input.shape())
}

// `indices` has a tensor for each of the first dimensions, and those broadcast together.
pub fn index_put(input: Tensor, indices: _, values: Tensor, #[default(false)] accumulate: bool) -> Tensor {
    let count = indices.len();
    assert!(count <= input.dim(), "{count} indices are too many for {}", input.shape());
    let places = flat_positions(indices, input.shape());
    let (rows, rest) = (input.flatten(0, count - 1), input.shape()[count..]);
    let source = cast(values, input.dtype()).expand(places.shape().chain(rest)).reshape([-1].chain(rest));
    let result = if accumulate {
        rows.index_add(0, places.flatten(), source)
    } else {
        rows.index_copy(0, places.flatten(), source)
    };
    result.reshape(input.shape())
}

// Checks an index for each of the first `sizes`, and gives their positions once those dimensions are flattened.
fn flat_positions(indices: _, sizes: _) -> Tensor {
    broadcast_tensors(indices).zip(sizes).fold(0, |outer, (index, size)| {
        assert!(
            index.dtype() != bool,
            "no shape can depend on values, so a mask is no index; keep the shape with `masked_fill` or `if_else`"
        );
        let positions = from_either_end(index, size);
        check_positions(positions, size, "index");
        (positions.clamp(0, size - 1) as u32).wrapping_add(outer.wrapping_mul(size))
    })
}

// `input[..]` with a tensor for some dimensions. The indices' own dimensions take the place of those if they are
// neighbours, and otherwise come first.
fn indexed(input: Tensor, chosen: _) -> Tensor {
    let (dims, count) = (chosen.map(|(dim, _)| dim), chosen.len());
    let first = if dims[-1] - dims[0] < count { dims[0] } else { 0 };
    let moved = input.movedim(dims, (first..first + count).map(|dim| dim));
    let places = flat_positions(chosen.map(|(_, index)| index), moved.shape()[first..]);
    let shape = moved.shape()[..first].chain(places.shape()).chain(moved.shape()[first + count..]);
    chosen_along(moved.flatten(first, first + count - 1), first, places.flatten()).reshape(shape)
}

pub fn take_along_dim(input: Tensor, indices: Tensor, #[default(None)] dim: _) -> Tensor {
    if dim == None {
        return input.take(indices.flatten());
    }
    let shape = common_shape([with_size(input, dim, 1), with_size(indices, dim, 1)]);
    let [source, index] = [input, indices].map(|tensor| {
        tensor.expand(
            shape.enumerate().map(|(axis, size)| if axis == axis_of(input, dim) { tensor.size(dim) } else { size }),
        )
    });
    source.gather(dim, from_either_end(index, input.size(dim)))
}

pub fn index_fill(input: Tensor, dim: isize, index: Tensor, value: _) -> Tensor {
    let is_filled = scatter(zeros(input.size(dim), bool), 0, from_either_end(index, input.size(dim)).flatten(), true);
    input.masked_fill(along(is_filled, input, dim), value)
}

// The places that `mask` has get the elements of `source` in order.
pub fn masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor {
    assert!(mask.dtype() == bool, "`mask` holds bools, not {}", mask.dtype());
    let [base, is_filled] = broadcast_tensors([input, mask]);
    let counts = is_filled.flatten().cumsum(0);
    check(counts[-1] <= source.numel(), "the mask of `masked_scatter` has more places than `source` has elements");
    if_else(is_filled, chosen_along(source.flatten(), 0, maximum(counts, 1) - 1).reshape(base.shape()), base)
}
