// Reductions beyond the basic ones. `dim` is a dimension, a list of them, or `None` for all.

// Halves are multiplied until one element is left, so a zero needs no special gradient.
pub fn prod(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    let (mut rows, shape) = reduced_last(if is_signed(input) { input } else { input as u32 }, dim, keepdim);
    for _ in 0..doublings(rows.size(1)) {
        let half = (bound(rows.size(1)) + 1) / 2;
        rows = place(rows, 1, 0, half, 1) * place(rows, 1, -half, half, 1);
    }
    rows.reshape(shape)
}

// How often 1 must double to reach the bound of `size`.
fn doublings(size: usize) -> usize {
    (0..32).fold(0, |count, level| count + ((1 << level) < bound(size)) as usize)
}

// Gives a matrix with a row for each result of a reduction, and the shape of those results.
fn reduced_last(input: Tensor, dim: _, keepdim: bool) -> _ {
    let shape = input.amax(dim, keepdim).shape();
    if dim == None || input.dim() == 0 || as_list(dim).len() == 0 {
        return (input.reshape([1, -1]), shape);
    }
    let (reduced, kept) = parted((0..input.dim()).map(|axis| axis), as_list(dim).map(|own| axis_of(input, own)));
    (input.permute(kept.chain(reduced)).reshape([-1, reduced_count(input, dim)]), shape)
}

fn axis_of(input: Tensor, dim: isize) -> usize {
    assert!(-input.dim() <= dim && dim < input.dim(), "{} has no dimension {dim}", input.shape());
    if dim < 0 { dim + input.dim() } else { dim }
}

pub fn nansum(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    if_else(input.isnan(), 0, input).sum(dim, keepdim)
}

pub fn nanmean(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> Tensor {
    input.nansum(dim, keepdim) / (!input.isnan()).sum(dim, keepdim)
}

pub fn count_nonzero(input: Tensor, #[default(None)] dim: _) -> Tensor {
    (input as bool).sum(dim)
}

pub fn aminmax(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> _ {
    (input.amin(dim, keepdim), input.amax(dim, keepdim))
}

pub fn var_mean(
    input: Tensor,
    #[default(None)] dim: _,
    #[default(true)] unbiased: bool,
    #[default(false)] keepdim: bool,
    #[default(unbiased as f32)] correction: f32,
) -> _ {
    (input.var(dim, keepdim = keepdim, correction = correction), input.mean(dim, keepdim))
}

pub fn std_mean(
    input: Tensor,
    #[default(None)] dim: _,
    #[default(true)] unbiased: bool,
    #[default(false)] keepdim: bool,
    #[default(unbiased as f32)] correction: f32,
) -> _ {
    (input.std(dim, keepdim = keepdim, correction = correction), input.mean(dim, keepdim))
}

pub fn kthvalue(input: Tensor, k: usize, #[default(-1)] dim: isize, #[default(false)] keepdim: bool) -> _ {
    assert!(1 <= k && k <= input.size(dim), "`k` is from 1 to the size {}, not {k}", input.size(dim));
    let (rows, shape) = reduced_last(input, dim, keepdim);
    picked(rows, first_in_order(rows, k, 1, false)[[.., -1..]], shape)
}

// Gives `(values, indices)` in that shape, from a column of positions.
fn picked(rows: Tensor, positions: Tensor, shape: _) -> _ {
    (primitive::gather(rows, 1, positions).reshape(shape), positions.reshape(shape))
}

// The lower of two middle elements is taken. With a `dim`, it gives `(values, indices)`.
pub fn median(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> _ {
    middle(input, dim, keepdim, false)
}

pub fn nanmedian(input: Tensor, #[default(None)] dim: _, #[default(false)] keepdim: bool) -> _ {
    middle(input, dim, keepdim, true)
}

fn middle(input: Tensor, dim: _, keepdim: bool, skips_nans: bool) -> _ {
    let (rows, shape) = reduced_last(input, dim, keepdim);
    // NaNs are sorted last, so the first of them has the rank of the count of the others.
    let count = (!rows.isnan()).sum(1, keepdim = true);
    let rank = (maximum(count, 1) - 1) >> 1;
    let rank = if skips_nans { rank } else { if_else(count < rows.size(1), count, rank) };
    let (values, indices) = picked(rows, primitive::gather(rows.argsort(1), 1, rank), shape);
    if dim != None {
        return (values, indices);
    }
    if input.dtype() != f32 {
        return values;
    }
    // Equal elements share the gradient.
    let is_chosen = (input == values) | (input.isnan() & values.isnan());
    custom_gradient(values, (if_else(is_chosen, input, 0.0).sum() / is_chosen.sum()).reshape(shape))
}

// Gives the least of the most frequent values, and the position of its last copy.
pub fn mode(input: Tensor, #[default(-1)] dim: isize, #[default(false)] keepdim: bool) -> _ {
    let (rows, shape) = reduced_last(input, dim, keepdim);
    let (sorted, order) = rows.sort(1);
    let copies_before = if_else(sorted.isnan(), 0, iota(rows.size(1)) - searchsorted(sorted, sorted));
    picked(rows, primitive::gather(order, 1, copies_before.argmax(1, true)), shape)
}

pub fn quantile(
    input: Tensor,
    q: Tensor,
    #[default(None)] dim: _,
    #[default(false)] keepdim: bool,
    #[default("linear")] interpolation: &str,
) -> Tensor {
    let (rows, shape) = reduced_last(input as f32, dim, keepdim);
    let last = (rows.size(1) - 1) as f32;
    at_ranks(rows, q, if_else(rows.isnan().any(1, keepdim = true), last, last * q.flatten()), interpolation, shape)
}

pub fn nanquantile(
    input: Tensor,
    q: Tensor,
    #[default(None)] dim: _,
    #[default(false)] keepdim: bool,
    #[default("linear")] interpolation: &str,
) -> Tensor {
    let (rows, shape) = reduced_last(input as f32, dim, keepdim);
    at_ranks(rows, q, maximum((!rows.isnan()).sum(1, keepdim = true) - 1.0, 0.0) * q.flatten(), interpolation, shape)
}

// `ranks` has a column for each of `q`.
fn at_ranks(rows: Tensor, q: Tensor, ranks: Tensor, interpolation: &str, shape: _) -> Tensor {
    check_option("interpolation", interpolation, ["linear", "lower", "higher", "midpoint", "nearest"]);
    assert!(q.dim() <= 1, "`q` is a number or a vector, not {}", q.shape());
    check(((q >= 0.0) & (q <= 1.0)).all(), "each `q` of a quantile must be from 0 to 1");
    let sorted = rows.sort(1).0;
    let [lower, higher, nearest] =
        [ranks.floor(), ranks.ceil(), ranks.round()].map(|rank| primitive::gather(sorted, 1, rank as u32));
    let found = if interpolation == "linear" || interpolation == "midpoint" {
        lerp(lower, higher, if interpolation == "linear" { ranks - ranks.floor() } else { 0.5 })
    } else if interpolation == "nearest" {
        nearest
    } else {
        if interpolation == "lower" { lower } else { higher }
    };
    found.t().reshape(q.shape().chain(shape))
}

// With `min` and `max` equal, the range is that of the data.
pub fn histc(input: Tensor, #[default(100)] bins: usize, #[default(0.0)] min: f32, #[default(0.0)] max: f32) -> Tensor {
    require(min <= max, "`min` cannot be above `max`");
    let x = input.detach().flatten() as f32;
    let (low, high) = (if_else(min == max, x.amin(), min), if_else(min == max, x.amax(), max));
    let margin = (low == high) as f32;
    check((high - low).isfinite(), "the range of a histogram must be finite");
    let places = ((x - (low - margin)) * bins / (high - low + 2.0 * margin)) as u32;
    primitive::scatter_add(zeros(bins, u32), 0, places, ((x >= low) & (x <= high)) as u32) as f32
}

// Each row is a variable, and each column an observation.
pub fn cov(
    input: Tensor,
    #[default(1)] correction: isize,
    #[default(None)] fweights: _,
    #[default(None)] aweights: _,
) -> Tensor {
    assert!(input.dim() <= 2, "`cov` takes a vector or a matrix, not {}", input.shape());
    let x = input.atleast_2d() as f32;
    let weights = [fweights, aweights].fold(ones(x.size(1)), |product, given| {
        if given == None {
            return product;
        }
        assert!(given.numel() == x.size(1), "{} observations need as many weights, not {}", x.size(1), given.shape());
        check((given >= 0).all(), "the weights of `cov` cannot be negative");
        product * given.flatten()
    });
    let total = weights.sum();
    let centred = x - (x * weights).sum(1, keepdim = true) / total;
    let lost = if aweights == None { correction } else { correction * (weights * aweights.flatten()).sum() / total };
    let matrix = centred.matmul((centred * weights).t()) / maximum(total - lost, 0.0);
    if is_proved(x.size(0) == 1) { matrix.reshape([]) } else { matrix }
}

pub fn corrcoef(input: Tensor) -> Tensor {
    let matrix = input.cov();
    if matrix.dim() == 0 {
        return matrix / matrix;
    }
    let deviations = matrix.diagonal().sqrt();
    (matrix / deviations.unsqueeze(1) / deviations).clamp(-1.0, 1.0)
}
