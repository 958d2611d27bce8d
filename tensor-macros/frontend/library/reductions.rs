// `dim` is a dimension, a list of them, or `None` for all.

pub fn mean(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    (input as f32).sum(dim, keepdim) / reduced_count(input, dim)
}

// A sum of squares cancels when the mean is large, so the mean comes first. It is corrected by its own rounding error,
// so that equal values have no deviation.
pub fn var(
    input: Tensor,
    #[default(None)] dim: _,
    #[default(true)] unbiased: bool,
    #[default(false)] keepdim: bool,
    #[default(unbiased as f32)] correction: f32,
) -> Tensor {
    let input = input as f32;
    let average = |values| values.mean(dim, keepdim = true);
    let estimate = estimated_mean(input, average);
    let deviations = input - custom_gradient(estimate + average(input - estimate), average(input));
    deviations.square().sum(dim, keepdim) / maximum(reduced_count(input, dim) as f32 - correction, 0.0)
}

pub fn std(
    input: Tensor,
    #[default(None)] dim: _,
    #[default(true)] unbiased: bool,
    #[default(false)] keepdim: bool,
    #[default(unbiased as f32)] correction: f32,
) -> Tensor {
    root(input.var(dim, keepdim = keepdim, correction = correction), 2.0)
}

pub fn norm(input: Tensor, #[default(2.0)] p: f32, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    let input = input as f32;
    if p == f32::INFINITY {
        input.abs().amax(dim, keepdim)
    } else if p == f32::NEG_INFINITY {
        input.abs().amin(dim, keepdim)
    } else if p == 0.0 {
        (input != 0.0).sum(dim, keepdim) as f32
    } else if p == 2.0 {
        root(input.square().sum(dim, keepdim), p)
    } else {
        let is_zero = input == 0.0;
        root(if_else(is_zero, pow(0.0, p), if_else(is_zero, 1.0, input).abs().pow(p)).sum(dim, keepdim), p)
    }
}

// The gradient at zero is zero, as PyTorch defines it for norms.
fn root(power: Tensor, degree: f32) -> Tensor {
    let is_zero = power == 0.0;
    if_else(is_zero, pow(0.0, 1.0 / degree), if_else(is_zero, 1.0, power).pow(1.0 / degree))
}

pub fn normalize(input: Tensor, #[default(2.0)] p: f32, #[default(1)] dim: _, #[default(1e-12)] eps: f32) -> Tensor {
    input / input.norm(p, dim, keepdim = true).clamp(min = eps)
}

pub fn all(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    (input as bool).amin(dim, keepdim)
}

pub fn any(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    (input as bool).amax(dim, keepdim)
}

pub fn argmax(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    first_position(input, input.amax(dim, keepdim = true), dim, keepdim)
}

pub fn argmin(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    first_position(input, input.amin(dim, keepdim = true), dim, keepdim)
}

// A NaN counts as the extreme.
fn first_position(input: Tensor, extreme: Tensor, dim: _, keepdim: bool) -> Tensor {
    let positions = if dim == None { iota(input.numel()).reshape(input.shape()) } else { positions_along(input, dim) };
    // Some position is always chosen, so the last serves for the rest, and the result is proved to lie in range.
    if_else((input == extreme) | input.isnan(), positions, positions.numel() - 1).amin(dim, keepdim)
}

// 0, 1, 2, … along `dim`, in a shape that broadcasts against `input`.
fn positions_along(input: Tensor, dim: isize) -> Tensor {
    along(iota(input.size(dim)), input, dim)
}

fn along(vector: Tensor, input: Tensor, dim: isize) -> Tensor {
    let axis = if dim < 0 { dim + input.dim() } else { dim };
    vector.reshape((0..input.dim()).map(|other| if other == axis { vector.numel() } else { 1 }))
}

pub fn logsumexp(input: Tensor, dim: _, #[default(false)] keepdim: bool) -> Tensor {
    let input = input as f32;
    let largest = input.amax(dim, keepdim = true).detach();
    let shift = if_else(largest.abs() == f32::INFINITY, 0.0, largest);
    let sums = (input - shift).exp().sum(dim, keepdim);
    sums.log() + shift.reshape(sums.shape())
}

pub fn softmax(input: Tensor, dim: isize) -> Tensor {
    let input = input as f32;
    let powers = (input - input.amax(dim, keepdim = true).detach()).exp();
    powers / powers.sum(dim, keepdim = true)
}

pub fn log_softmax(input: Tensor, dim: isize) -> Tensor {
    let input = input as f32;
    let shifted = input - input.amax(dim, keepdim = true).detach();
    shifted - shifted.exp().sum(dim, keepdim = true).log()
}

// Within a run of 16 elements each sum is computed on its own. The runs' totals are then summed in the same way.
pub fn cumsum(input: Tensor, dim: isize) -> Tensor {
    if input.dim() == 0 {
        return input.sum();
    }
    let (axis, length) = (axis_of(input, dim), input.size(dim));
    let after = input.shape()[axis + 1..].fold(1, |count, size| count * size);
    let rows = input.reshape([-1, length, after]);
    let sums = if bound(length) <= 16 {
        if_else((iota(length).unsqueeze(1) <= iota(length)).unsqueeze(2), rows.unsqueeze(2), 0).sum(1)
    } else {
        let runs = (length + 15) / 16;
        let within = place(rows, 1, 0, 16 * runs, 0).reshape([-1, runs, 16, after]).cumsum(2);
        let totals = within[[.., .., -1..]];
        let ends = totals.cumsum(1);
        let joined = within + place(ends, 1, 1, runs, 0);
        // Rounding could carry a sum past the end of its run, where the next one starts. The sums would then fall.
        let overshoots = ((within <= totals) & (joined > ends)) | ((within >= totals) & (joined < ends));
        let held =
            if joined.dtype() == f32 { custom_gradient(if_else(overshoots, ends, joined), joined) } else { joined };
        place(held.flatten(1, 2), 1, 0, length, 0)
    };
    sums.reshape(input.shape())
}
