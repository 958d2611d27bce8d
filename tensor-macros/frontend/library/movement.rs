// The last piece is shorter if the size does not divide, and then there may be fewer than `chunks`.
pub fn chunk(input: Tensor, chunks: usize, #[default(0)] dim: isize) -> _ {
    assert!(chunks > 0, "`chunk` needs at least one piece");
    if is_proved(input.size(dim) % chunks == 0) {
        return input.split([input.size(dim) / chunks; chunks], dim);
    }
    input.split((input.size(dim) + chunks - 1) / chunks, dim)
}

pub fn split(input: Tensor, split_size_or_sections: _, #[default(0)] dim: isize) -> _ {
    let (whole, each) = (input.size(dim), split_size_or_sections);
    let mut sizes = each;
    if !is_list(each) {
        assert!(
            is_constant(whole),
            "the bounded size {whole} cannot be cut into equal pieces; give `split` a list of sizes"
        );
        assert!(each > 0, "`split` needs a positive size, not {each}");
        sizes = (0..whole).step_by(each).map(|start| each.min(whole - start));
    }
    let mut end = 0;
    let pieces = sizes.map(|size| {
        end += size;
        assert!(end <= whole, "the sizes {sizes} exceed dimension {dim} of {}", input.shape());
        input.narrow(dim, end - size, size)
    });
    assert!(end == whole, "the sizes {sizes} do not add up to dimension {dim} of {}", input.shape());
    pieces
}

pub fn stack(tensors: _, #[default(0)] dim: isize) -> Tensor {
    for tensor in tensors {
        assert!(
            tensor.shape() == tensors[0].shape(),
            "`stack` needs equal shapes, not {} and {}",
            tensors[0].shape(),
            tensor.shape()
        );
    }
    cat(tensors.map(|tensor| tensor.unsqueeze(dim)), dim)
}

// More counts than dimensions add dimensions in front.
pub fn repeat(input: Tensor, repeats: _) -> Tensor {
    let counts = as_list(repeats);
    assert!(
        counts.len() >= input.dim(),
        "`repeat` needs a count for each dimension of {}, not {repeats}",
        input.shape()
    );
    let raised = input.reshape([1; counts.len() - input.dim()].chain(input.shape()));
    counts.enumerate().fold(raised, |tiled, (axis, count)| {
        assert!(count > 0, "each count of `repeat` is at least 1, but they are {repeats}");
        let single = tiled.unsqueeze(axis);
        single.expand(with_size(single, axis, count)).flatten(axis, axis + 1)
    })
}

// A tensor of counts needs their sum as `output_size`, since no shape can depend on values.
pub fn repeat_interleave(
    input: Tensor,
    repeats: _,
    #[default(None)] dim: _,
    #[default(None)] output_size: _,
) -> Tensor {
    if dim == None {
        return input.flatten().repeat_interleave(repeats, 0, output_size);
    }
    if !is_integer(repeats) {
        assert!(output_size != None, "no shape can depend on values, so a tensor of `repeats` needs `output_size`");
        check_positions(repeats, output_size + 1, "count");
        let ends = repeats.expand([input.size(dim)]).cumsum(0);
        check(ends[-1] == output_size, "the `repeats` must add up to `output_size`");
        return chosen_along(input, dim, searchsorted(ends, iota(output_size), right = true));
    }
    assert!(output_size == None || output_size == input.size(dim) * repeats, "`output_size` is not that of the result");
    assert!(input.size(dim) * repeats > 0, "`repeats` is at least 1, not {repeats}");
    let axis = if dim < 0 { dim + input.dim() } else { dim };
    let single = input.unsqueeze(axis + 1);
    single.expand(with_size(single, axis + 1, repeats)).flatten(axis, axis + 1)
}

pub fn pixel_shuffle(input: Tensor, upscale_factor: usize) -> Tensor {
    let side = upscale_factor;
    assert!(
        side > 0 && input.dim() >= 3 && input.size(-3) % (side * side) == 0,
        "`pixel_shuffle` by {side} takes [.., channels, height, width] with a multiple of {} channels, not {}",
        side * side,
        input.shape()
    );
    let [channels, height, width] = input.shape()[-3..];
    let shuffled = input.unflatten(-3, [-1, side, side]).transpose(-4, -2).transpose(-3, -2).transpose(-2, -1);
    shuffled.reshape(input.shape()[..-3].chain([channels / (side * side), height * side, width * side]))
}

pub fn tril(input: Tensor, #[default(0)] diagonal: _) -> Tensor {
    let (columns, edges) = columns_and_diagonal(input, diagonal);
    input.masked_fill(columns > edges, 0)
}

pub fn triu(input: Tensor, #[default(0)] diagonal: _) -> Tensor {
    let (columns, edges) = columns_and_diagonal(input, diagonal);
    input.masked_fill(columns < edges, 0)
}

// Each column's number, and that of the diagonal's column in each row.
fn columns_and_diagonal(input: Tensor, diagonal: _) -> _ {
    assert!(input.dim() >= 2, "only a matrix has diagonals, but the shape is {}", input.shape());
    let [height, width] = input.shape()[-2..];
    let held = minimum(diagonal, bound(width));
    (iota(width), iota(height).unsqueeze(1) + if is_constant(held) { held.max(-bound(height)) } else { held })
}

// `pad` lists the amounts before and after the last dimension, then those of the one before, and so on.
pub fn pad(input: Tensor, pad: _, #[default("constant")] mode: &str, #[default(None)] value: _) -> Tensor {
    assert!(
        pad.len() % 2 == 0 && pad.len() <= 2 * input.dim(),
        "`pad` takes two amounts for each of the last dimensions of {}, not {pad}",
        input.shape()
    );
    check_option("mode", mode, ["constant", "reflect", "replicate", "circular"]);
    assert!(mode == "constant" || value == None || value == 0, "only the mode \"constant\" takes a `value`");
    if value != None && !is_constant(value) {
        return input.pad(pad).masked_fill(!ones_like(input, bool).pad(pad), value);
    }
    let value = if value == None { 0 } else { filler(value, input) };
    // A `u32` stands for a signed type, so it takes a negative value by becoming one.
    let input = if input.dtype() == u32 && is_integer(value) && is_proved(value < 0) { input as i32 } else { input };
    (0..pad.len() / 2).fold(input, |padded, pair| {
        let (dim, before, after) = (-1 - pair, pad[2 * pair], pad[2 * pair + 1]);
        let (size, length) = (input.size(dim), input.size(dim) + before + after);
        assert!(length > 0, "the padding {pad} leaves nothing of {}", input.shape());
        if mode == "constant" || is_proved((before, after) == (0, 0)) {
            let number = cast(value, input.dtype());
            return place(padded, dim, before, length, if is_integer(number) { number } else { number as f32 });
        }
        let positions = iota(length) - before;
        let sources = if mode == "reflect" {
            assert!(before < size && after < size, "reflecting needs a padding below the size {size}, not {pad}");
            size - 1 - (size - 1 - positions.abs()).abs()
        } else if mode == "circular" {
            assert!(before >= 0 && after >= 0, "wrapping around needs a padding that is not negative, not {pad}");
            assert!(
                before <= size && after <= size,
                "wrapping around needs a padding up to the size {size}, not {pad}"
            );
            if_else(positions < 0, positions + size, if_else(positions < size, positions, positions - size))
        } else {
            maximum(positions, 0)
        };
        chosen_along(padded, dim, sources)
    })
}

fn with_size(input: Tensor, dim: isize, size: usize) -> _ {
    let mut shape = input.shape();
    shape[dim] = size;
    shape
}

// Sequences come with their batch first, second or absent. This puts the batch at `dim`, which is 0 or 1.
fn with_batch_at(dim: usize, sequences: Tensor, batch_first: bool) -> Tensor {
    if sequences.dim() == 2 {
        sequences.unsqueeze(dim)
    } else {
        sequences.transpose(dim, if batch_first { 0 } else { 1 })
    }
}

// Undoes for `result` what `with_batch_at` did to `sequences`.
fn with_batch_as_in(sequences: Tensor, dim: usize, result: Tensor, batch_first: bool) -> Tensor {
    if sequences.dim() == 2 { result.squeeze(dim) } else { with_batch_at(dim, result, batch_first) }
}
