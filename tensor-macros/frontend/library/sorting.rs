// Every order is stable, and a NaN is the largest.

// Gives `(values, indices)`.
pub fn sort(
    input: Tensor,
    #[default(-1)] dim: isize,
    #[default(false)] descending: bool,
    #[default(false)] stable: bool,
) -> _ {
    let indices = input.argsort(dim, descending);
    (if input.dim() == 0 { input } else { primitive::gather(input, dim, indices) }, indices)
}

pub fn argsort(
    input: Tensor,
    #[default(-1)] dim: isize,
    #[default(false)] descending: bool,
    #[default(false)] stable: bool,
) -> Tensor {
    if input.dim() == 0 || bound(input.size(dim)) == 1 {
        return zeros_like(input, u32);
    }
    first_in_order(input, input.size(dim), dim, descending)
}

// Gives `(values, indices)`, always sorted.
pub fn topk(
    input: Tensor,
    k: usize,
    #[default(-1)] dim: isize,
    #[default(true)] largest: bool,
    #[default(true)] sorted: bool,
) -> _ {
    let length = input.size(dim);
    assert!(
        1 <= k && k <= length,
        "`topk` cannot take {k} of the {length} elements along dimension {dim} of {}",
        input.shape()
    );
    // A reduction fuses with its neighbours, which a sort does not.
    let indices = if is_proved(k == 1) && largest {
        input.detach().argmax(dim, true)
    } else {
        first_in_order(input, k, dim, largest)
    };
    (primitive::gather(input, dim, indices), indices)
}

// The positions of the first `count` elements along `dim`, once they are sorted.
fn first_in_order(input: Tensor, count: usize, dim: isize, descending: bool) -> Tensor {
    let (transposed, length) = (input.transpose(dim, -1), input.size(dim));
    let rows = (if is_signed(input) { transposed } else { transposed as u32 }).reshape([-1, length]);
    // The minimum changes nothing, but proves the positions' range.
    let positions = minimum(sorted_positions(rows, count, descending), length - 1);
    positions.reshape(with_size(transposed, -1, count)).transpose(dim, -1)
}
