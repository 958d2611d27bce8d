// Operators that combine the elements along some dimensions.

// `reduce` takes the dimensions and `keepdim`.
fn reduced_over(data: Tensor, (axes, keepdims, noop_with_empty_axes): _, reduce: _) -> Tensor {
    let dims = setting(axes, "axes");
    if dims.len() == 0 && noop_with_empty_axes != 0 {
        return cast(reduce(data.unsqueeze(0), [0], false), data.dtype());
    }
    cast(reduce(data, dims, keepdims != 0), data.dtype())
}

pub fn ReduceSum(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), sum)
}

pub fn ReduceMax(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), amax)
}

pub fn ReduceMin(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), amin)
}

pub fn ReduceLogSumExp(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), logsumexp)
}

pub fn ReduceMean(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), |x, dims, keepdim| {
        if x.dtype() == f32 { x.mean(dims, keepdim) } else { x.sum(dims, keepdim).div(reduced_count(x, dims), "trunc") }
    })
}

pub fn ReduceL1(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), |x, dims, keepdim| x.abs().sum(dims, keepdim))
}

pub fn ReduceL2(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), |x, dims, keepdim| x.norm(2.0, dims, keepdim))
}

pub fn ReduceSumSquare(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), |x, dims, keepdim| x.square().sum(dims, keepdim))
}

pub fn ReduceLogSum(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), |x, dims, keepdim| x.sum(dims, keepdim).log())
}

pub fn ReduceProd(
    data: Tensor,
    #[default(None)] axes: _,
    #[default(1)] keepdims: isize,
    #[default(0)] noop_with_empty_axes: isize,
) -> Tensor {
    reduced_over(data, (axes, keepdims, noop_with_empty_axes), |x, dims, keepdim| {
        let factors = if x.dim() == 1 && x.dtype() == i32 { known(x) } else { None };
        let all = axes_or_all(x, dims);
        let products = if factors == None {
            all.fold(x, |part, dim| part.prod(dim, true))
        } else {
            size_vector([product_of(factors)])
        };
        if keepdim { products } else { products.squeeze(all) }
    })
}

pub fn ArgMax(
    data: Tensor,
    #[default(0)] axis: isize,
    #[default(1)] keepdims: isize,
    #[default(0)] select_last_index: isize,
) -> Tensor {
    found_position(data, axis, select_last_index, |x| x.argmax(axis, keepdims != 0))
}

pub fn ArgMin(
    data: Tensor,
    #[default(0)] axis: isize,
    #[default(1)] keepdims: isize,
    #[default(0)] select_last_index: isize,
) -> Tensor {
    found_position(data, axis, select_last_index, |x| x.argmin(axis, keepdims != 0))
}

fn found_position(data: Tensor, axis: isize, select_last_index: isize, find_first: _) -> Tensor {
    (if select_last_index == 0 { find_first(data) } else { data.size(axis) - 1 - find_first(data.flip(axis)) }) as i32
}

pub fn CumSum(x: Tensor, axis: _, #[default(0)] exclusive: isize, #[default(0)] reverse: isize) -> Tensor {
    accumulated(x, one_setting(axis, "axis"), (exclusive, reverse), 0, cumsum)
}

pub fn CumProd(x: Tensor, axis: _, #[default(0)] exclusive: isize, #[default(0)] reverse: isize) -> Tensor {
    accumulated(x, one_setting(axis, "axis"), (exclusive, reverse), 1, cumprod)
}

fn accumulated(x: Tensor, dim: isize, (exclusive, reverse): _, identity: usize, accumulate: _) -> Tensor {
    let flipped = if reverse != 0 { [dim] } else { [] };
    let terms = place(x.flip(flipped), dim, (exclusive != 0) as usize, x.size(dim), identity);
    cast(accumulate(terms, dim), x.dtype()).flip(flipped)
}

pub fn LogCumSumExp(x: Tensor, #[default(0)] axis: isize) -> Tensor {
    x.logcumsumexp(axis)
}

pub fn Softmax(input: Tensor, #[default(None)] axis: _, opset: usize) -> Tensor {
    along_classes(input, axis, opset, softmax)
}

pub fn LogSoftmax(input: Tensor, #[default(None)] axis: _, opset: usize) -> Tensor {
    along_classes(input, axis, opset, log_softmax)
}

pub fn Hardmax(input: Tensor, #[default(None)] axis: _, opset: usize) -> Tensor {
    along_classes(input, axis, opset, |x, dim| (x.argmax(dim, true) == positions_along(x, dim)) as f32)
}

// Before opset 13, the classes are all dimensions from `axis` on.
fn along_classes(input: Tensor, axis: _, opset: usize, normalise: _) -> Tensor {
    if opset >= 13 {
        return normalise(input, if axis == None { -1 } else { axis });
    }
    normalise(input.flatten(if axis == None { 1 } else { axis }), -1).reshape(input.shape())
}
