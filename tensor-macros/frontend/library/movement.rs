// `pad` lists the amounts before and after the last dimension, then those of the one before, and so on.
pub fn pad(input: Tensor, pad: _, #[default("constant")] mode: &str, #[default(None)] value: _) -> Tensor {
    assert!(
        pad.len() % 2 == 0 && pad.len() <= 2 * input.dim(),
        "`pad` takes two amounts for each of the last dimensions of {}, not {pad}",
        input.shape()
    );
    assert!(mode == "constant" || value == None || value == 0, "only the mode \"constant\" takes a `value`");
    if value != None && !is_constant(value) {
        return if_else(ones_like(input, bool).pad(pad), input.pad(pad), value);
    }
    (0..pad.len() / 2).fold(input, |padded, pair| {
        let (dim, before, after) = (-1 - pair, pad[2 * pair], pad[2 * pair + 1]);
        let (size, length) = (input.size(dim), input.size(dim) + before + after);
        assert!(length > 0, "the padding {pad} leaves nothing of {}", input.shape());
        if mode == "constant" || is_proved((before, after) == (0, 0)) {
            return place(
                padded,
                dim,
                before,
                length,
                cast(if value == None { 0 } else { value }, input.dtype()) as f32,
            );
        }
        let positions = iota(length) as f32 - before;
        let sources = if mode == "reflect" {
            assert!(before < size && after < size, "reflecting needs a padding below the size {size}, not {pad}");
            size - 1 - (size - 1 - positions.abs()).abs()
        } else if mode == "circular" {
            assert!(before >= 0 && after >= 0, "wrapping around needs a padding that is not negative, not {pad}");
            assert!(
                before <= size && after <= size,
                "wrapping around needs a padding up to the size {size}, not {pad}"
            );
            positions - (positions / size).floor() * size
        } else {
            assert!(
                mode == "replicate",
                "a padding's mode is \"constant\", \"reflect\", \"replicate\" or \"circular\", not {mode}"
            );
            positions
        };
        select(padded, dim, sources)
    })
}

// `index_select` with no check: positions are rounded down, and held within the dimension.
fn select(input: Tensor, dim: isize, positions: Tensor) -> Tensor {
    let indices = along(positions as u32, input, dim);
    primitive::gather(input, dim, indices.expand(with_size(input, dim, positions.numel())))
}

fn with_size(input: Tensor, dim: isize, size: usize) -> _ {
    let mut shape = input.shape();
    shape[dim] = size;
    shape
}

fn repeat_each(input: Tensor, dim: usize, repeats: usize) -> Tensor {
    let single = input.unsqueeze(dim + 1);
    single.expand(with_size(single, dim + 1, repeats)).flatten(dim, dim + 1)
}
