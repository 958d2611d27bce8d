pub fn diagonal(
    input: Tensor,
    #[default(0)] offset: isize,
    #[default(0)] dim1: isize,
    #[default(1)] dim2: isize,
) -> Tensor {
    let matrices = input.movedim([dim1, dim2], [-2, -1]);
    chosen_along(matrices.flatten(-2), -1, diagonal_places(matrices.shape()[-2..], offset))
}

// Where a diagonal lies in a flattened matrix.
fn diagonal_places([height, width]: _, offset: isize) -> Tensor {
    let (row, column) = ((-offset).max(0), offset.max(0));
    let length = (height - row).min(width - column);
    assert!(length > 0, "a matrix of {} has no diagonal {offset}", [height, width]);
    iota(length) * (width + 1) + (row * width + column)
}

pub fn diagonal_scatter(
    input: Tensor,
    src: Tensor,
    #[default(0)] offset: isize,
    #[default(0)] dim1: isize,
    #[default(1)] dim2: isize,
) -> Tensor {
    let matrices = input.movedim([dim1, dim2], [-2, -1]);
    let filled =
        matrices.flatten(-2).index_copy(-1, diagonal_places(matrices.shape()[-2..], offset), cast(src, input.dtype()));
    filled.reshape(matrices.shape()).movedim([-2, -1], [dim1, dim2])
}

pub fn diag_embed(
    input: Tensor,
    #[default(0)] offset: isize,
    #[default(-2)] dim1: isize,
    #[default(-1)] dim2: isize,
) -> Tensor {
    let side = input.size(-1) + offset.abs();
    let rows =
        place(input, -1, (-offset).max(0), side, 0).unsqueeze(-1).expand(input.shape()[..-1].chain([side, side]));
    rows.masked_fill(iota(side).unsqueeze(1) + offset != iota(side), 0).movedim([-2, -1], [dim1, dim2])
}

pub fn diag(input: Tensor, #[default(0)] diagonal: isize) -> Tensor {
    assert!(input.dim() == 1 || input.dim() == 2, "`diag` takes a vector or a matrix, not {}", input.shape());
    if input.dim() == 1 { input.diag_embed(diagonal) } else { input.diagonal(diagonal) }
}

pub fn diagflat(input: Tensor, #[default(0)] offset: isize) -> Tensor {
    input.flatten().diag_embed(offset)
}

pub fn trace(input: Tensor) -> Tensor {
    assert!(input.dim() == 2, "`trace` takes a matrix, not {}", input.shape());
    input.diagonal().sum()
}

pub fn block_diag(tensors: _) -> Tensor {
    let blocks = as_list(tensors).map(atleast_2d);
    let (width, mut start) = (blocks.fold(0, |sum, block| sum + block.size(1)), 0);
    cat(blocks.map(|block| {
        assert!(block.dim() == 2, "`block_diag` takes matrices, not {}", block.shape());
        start += block.size(1);
        place(block, 1, start - block.size(1), width, 0)
    }))
}
