// Operators that take indices. A negative one counts from the end, and one that is out of range fails the call.

pub fn Gather(data: Tensor, indices: Tensor, #[default(0)] axis: isize) -> Tensor {
    let (dim, sizes) = (axis_of(data, axis), data.shape());
    let shape = sizes[..dim].chain(indices.shape()).chain(sizes[dim + 1..]);
    let only = if is_proved(indices.numel() == 1) { known(indices) } else { None };
    if only != None {
        return data.narrow(dim, only[0], 1).reshape(shape);
    }
    data.index_select(dim, from_either_end(indices, sizes[dim]).flatten()).reshape(shape)
}

pub fn GatherElements(data: Tensor, indices: Tensor, #[default(0)] axis: isize) -> Tensor {
    data.gather(axis, from_either_end(indices, data.size(axis)))
}

pub fn GatherND(data: Tensor, indices: Tensor, #[default(0)] batch_dims: usize) -> Tensor {
    let tuples = indices.unbind(-1);
    let batches = (0..batch_dims).map(|dim| positions_along(tuples[0], dim));
    let count = batch_dims + tuples.len();
    assert!(count <= data.dim(), "{count} indices are too many for {}", data.shape());
    let places = flat_positions(batches.chain(tuples), data.shape());
    chosen_along(data.flatten(0, count - 1), 0, places.flatten()).reshape(places.shape().chain(data.shape()[count..]))
}

pub fn Scatter(data: Tensor, indices: Tensor, updates: Tensor, #[default(0)] axis: isize) -> Tensor {
    ScatterElements(data, indices, updates, axis)
}

pub fn ScatterElements(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    #[default(0)] axis: isize,
    #[default("none")] reduction: &str,
) -> Tensor {
    check_option("reduction", reduction, ["none", "add", "mul", "max", "min", "mean"]);
    let places = from_either_end(indices, data.size(axis));
    if reduction == "none" {
        data.scatter(axis, places, updates)
    } else if reduction == "add" {
        data.scatter_add(axis, places, updates)
    } else {
        let theirs = if reduction == "mul" {
            "prod"
        } else if reduction == "mean" {
            "mean"
        } else {
            text(["a", reduction])
        };
        assert!(reduction != "mean" || data.dtype() == f32, "a mean of integers is not supported");
        cast(data.scatter_reduce(axis, places, updates, theirs), data.dtype())
    }
}

pub fn ScatterND(data: Tensor, indices: Tensor, updates: Tensor, #[default("none")] reduction: &str) -> Tensor {
    let tuples = indices.unbind(-1);
    assert!(tuples.len() <= data.dim(), "{} indices are too many for {}", tuples.len(), data.shape());
    let (rows, places) = (data.flatten(0, tuples.len() - 1), flat_positions(tuples, data.shape()).flatten());
    let source = updates.reshape(with_size(rows, 0, places.numel()));
    ScatterElements(rows, slices_at(rows, 0, places, source), source, 0, reduction).reshape(data.shape())
}

pub fn TensorScatter(
    past_cache: Tensor,
    update: Tensor,
    #[default(None)] write_indices: _,
    #[default(-2)] axis: isize,
    #[default("linear")] mode: &str,
) -> Tensor {
    check_option("mode", mode, ["linear", "circular"]);
    let places =
        positions_along(update, axis) + if write_indices == None { 0 } else { along(write_indices, update, 0) };
    let places = if mode == "circular" { places % past_cache.size(axis) } else { places };
    past_cache.scatter(axis, places.expand(update.shape()), update)
}

pub fn OneHot(indices: Tensor, depth: _, values: Tensor, #[default(-1)] axis: isize, opset: usize) -> Tensor {
    let (classes, whole) = (one_setting(depth, "depth") as usize, (indices as i32).unsqueeze(axis));
    let chosen = if opset < 11 { whole } else { from_either_end(whole, classes) };
    if_else(chosen == along(iota(classes), whole, axis), values[1], values[0])
}

pub fn ReverseSequence(
    input: Tensor,
    sequence_lens: Tensor,
    #[default(1)] batch_axis: usize,
    #[default(0)] time_axis: usize,
) -> Tensor {
    let (times, lengths) = (positions_along(input, time_axis), along(sequence_lens, input, batch_axis));
    input.gather(time_axis, if_else(times < lengths, lengths - 1 - times, times).expand(input.shape()))
}

pub fn TopK(
    x: Tensor,
    k: _,
    #[default(-1)] axis: isize,
    #[default(1)] largest: isize,
    #[default(1)] sorted: isize,
) -> Outputs {
    let (values, indices) = x.topk(one_setting(k, "k"), axis, largest != 0);
    [values, indices as i32]
}
