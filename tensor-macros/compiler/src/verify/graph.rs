//! The type checker for graphs, at any stage.

use crate::graph::{
    DType, Graph, Layout, Movement, Node, Op, Scan, ScatterMode, Stage, Type, Value, Window, WindowAxis, agree_off,
};
use crate::kernel::views::{as_matrix, is_dense, is_legal_lhs, is_legal_rhs, is_legal_view};
use crate::size::Size;
use crate::target::Target;
use tensor_abi::{GROUP, Lines, Quantization};

/// Checks that `stage` allows each node that a write depends on, and that its shape and type follow from its inputs.
pub fn graph(graph: &Graph, stage: Stage, target: &Target) -> Result<(), String> {
    let fault = |value: Value, what: &str| Err(format!("%{} {what} at the stage {stage:?} in\n{graph}", value.0));
    let is_reached = graph.reachable(|node| &node.inputs);
    for value in graph.values().filter(|value| is_reached[value.0]) {
        let node = &graph[value];
        let is_unsettled = node.needed().len() < node.inputs.len()
            || matches!(node.op, Op::Load(storage) if matches!(graph.storages[storage].layout, Layout::Weight(_) | Layout::Quantized(_)));
        if !stage.allows(&node.op) || (stage != Stage::Traced && is_unsettled) {
            return fault(value, "is not allowed");
        }
        if node.inputs.iter().any(|&input| input >= value) || !is_well_typed(graph, node) {
            return fault(value, "is malformed");
        }
        if stage == Stage::Legal && !is_legal(graph, node, target) {
            return fault(value, "has an operand that its kernel cannot read");
        }
        if let Op::Scan(scan) = &node.op {
            self::graph(&scan.body, stage, target)?;
        }
    }
    for &(storage, value) in &graph.writes {
        let to = &graph.storages[storage];
        if (&to.shape, to.dtype) != (&graph[value].shape, graph[value].dtype) {
            return fault(value, &format!("does not fit {}", to.name));
        }
    }
    Ok(())
}

fn is_well_typed(graph: &Graph, node: &Node) -> bool {
    let Node { op, shape, dtype, .. } = node;
    let inputs: Vec<&Node> = node.inputs.iter().map(|&input| &graph[input]).collect();
    if let Op::Result(position) = op {
        return graph.result_type(node.inputs[0], *position) == Some(node.ty());
    }
    if inputs.iter().any(|input| input.op.is_tuple()) {
        return false;
    }
    let each_axis = |holds: &dyn Fn(usize, &Size) -> bool| {
        inputs[0].shape.len() == shape.len() && (0..shape.len()).all(|axis| holds(axis, &inputs[0].shape[axis]))
    };
    let is_number = *dtype == dtype.accumulator();
    let shape_follows = match op {
        Op::Load(storage) => {
            let stored = &graph.storages[*storage];
            stored.shape == *shape && [stored.dtype.loaded(), stored.dtype].contains(dtype)
        }
        Op::Constant(_) => true,
        Op::Literal(numbers) => is_number && Size::product(shape).is(numbers.len() as i64),
        Op::Size(_) => is_number && shape.is_empty(),
        Op::Iota => *dtype == DType::U32 && shape.len() == 1,
        Op::Apply(function) => {
            let types: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
            return function.accepts(&types, *dtype) && inputs.iter().all(|input| input.shape == *shape);
        }
        Op::Detach | Op::CustomGradient | Op::Defined | Op::Copy | Op::Move(Movement::Alias | Movement::Flip(_)) => {
            inputs.iter().all(|input| input.shape == *shape)
        }
        Op::Cotangent => return inputs[0].ty() == node.ty(),
        Op::Pullback => {
            let (sources, gradients) = inputs[1..].split_at(inputs.len() / 2);
            return inputs[0].ty() == node.ty()
                && sources.iter().map(|source| source.ty()).eq(gradients.iter().map(|gradient| gradient.ty()));
        }
        Op::LayoutLike => return inputs[0].ty() == node.ty() && inputs[1].shape == *shape,
        Op::Concat(axis) => {
            inputs.iter().all(|input| agree_off(*axis, &input.shape, shape))
                && inputs.iter().fold(Size::ZERO, |sum, input| sum + &input.shape[*axis]) == shape[*axis]
        }
        Op::Opaque(opaque) => {
            let types: Vec<Type> = inputs.iter().map(|input| input.ty()).collect();
            let (operands, definitions) = types.split_at(opaque.operands);
            return opaque.routine.results(operands).as_ref() == Some(&opaque.results)
                && opaque.results.starts_with(definitions);
        }
        Op::Dequantize(quantization) => {
            let words = shape[1].quotient(&(quantization.codes_in_a_word() as i64).into());
            let groups = if quantization.lines == Lines::Filters {
                Size::ONE
            } else {
                shape[1].quotient(&(GROUP as i64).into())
            };
            return *dtype == DType::F32
                && are_matrices(
                    &inputs[..2],
                    &[(DType::U32, [&shape[0], &words]), (DType::F32, [&shape[0], &groups])],
                );
        }
        Op::QuantizedMatmul(quantization) => return multiplies_codes(node, &inputs, *quantization),
        Op::Scan(scan) => return fits_its_body(scan, &inputs),
        Op::Result(_) | Op::Placeholder => return false,
        Op::Gather(axis) | Op::Scatter(axis, _) => {
            let (whole, indices) = (inputs[0], inputs[1]);
            let rest_follows = match inputs.get(2) {
                None => indices.shape == *shape,
                Some(source) => {
                    (is_number || *op == Op::Scatter(*axis, ScatterMode::Replace))
                        && whole.shape == *shape
                        && (&source.shape, source.dtype) == (&indices.shape, *dtype)
                }
            };
            return agree_off(*axis, &whole.shape, &indices.shape)
                && (whole.dtype, indices.dtype) == (*dtype, DType::U32)
                && rest_follows;
        }
        Op::Convolve(part, convolution) => {
            let mut shapes = [shape; 3];
            part.others().into_iter().zip(&inputs).for_each(|(other, input)| shapes[other as usize] = &input.shape);
            let [input, weight, output] = shapes;
            let fits = |(axis, window): (usize, &WindowAxis)| {
                weight[2 + axis].is(window.kernel_size) && output[2 + axis] == window.output_size
            };
            shapes.iter().all(|shape| shape.len() == 4)
                && (&input[0], &input[1], &weight[0]) == (&output[0], &(&weight[1] * convolution.groups), &output[1])
                && convolution.axes.iter().enumerate().all(fits)
        }
        Op::Im2col { axes, is_transposed, .. } => {
            let Some((batch, [images, _, _, channels])) = inputs[0].shape.split_last_chunk() else { return false };
            let pixels = images * &axes[0].output_size * &axes[1].output_size;
            let features = channels * (axes[0].kernel_size * axes[1].kernel_size);
            *shape == [batch, &if *is_transposed { [features, pixels] } else { [pixels, features] }].concat()
        }
        Op::Reduce(_, axes) => {
            is_number
                && each_axis(&|axis, size| if axes.contains(&axis) { shape[axis].is(1) } else { shape[axis] == *size })
        }
        Op::Move(Movement::Reshape) => Size::product(shape) == Size::product(&inputs[0].shape),
        Op::Move(Movement::Permute(order)) => each_axis(&|axis, _| shape[axis] == inputs[0].shape[order[axis]]),
        Op::Move(Movement::Expand) => each_axis(&|axis, size| size.is(1) || shape[axis] == *size),
        Op::Move(Movement::Slice(window)) => lies_inside(window, shape, &inputs[0].shape),
        Op::Pad(Window { axis, step: 1, shear: None, .. }, _) => is_number && agree_off(*axis, &inputs[0].shape, shape),
        Op::Pad(window, _) => is_number && lies_inside(window, &inputs[0].shape, shape),
        Op::Matmul | Op::SplitKMatmul { .. } => {
            let (lhs, rhs, last) = (&inputs[0].shape, &inputs[1].shape, shape.len() - 1);
            return (&lhs[..last], &rhs[..last - 1]) == (&shape[..last], &shape[..last - 1])
                && (&lhs[last], &rhs[last]) == (&rhs[last - 1], &shape[last])
                && !matches!(op, Op::SplitKMatmul { piece } if shape[0] != lhs[last].quotient_up(*piece))
                && dtype.is_float()
                && *dtype == inputs[0].dtype.promote(inputs[1].dtype).accumulator();
        }
    };
    shape_follows && inputs.iter().all(|input| input.dtype == *dtype)
}

fn are_matrices(inputs: &[&Node], expected: &[(DType, [&Size; 2])]) -> bool {
    inputs.len() == expected.len()
        && inputs
            .iter()
            .zip(expected)
            .all(|(input, (dtype, shape))| input.dtype == *dtype && input.shape.iter().eq(*shape))
}

fn multiplies_codes(node: &Node, inputs: &[&Node], quantization: Quantization) -> bool {
    use DType::{Bf16, F32, I32, U8, U32};
    let ([m, n], [_, k]) = (&node.shape[..], &inputs[0].shape[..]) else { return false };
    let [words, groups] = &[quantization.codes_in_a_word(), GROUP].map(|length| k.quotient_up(length as i64));
    let (codes, scales, has_whole_groups) = ((U32, [words, n]), (F32, [groups, n]), groups * GROUP as i64 == *k);
    match (quantization.lines, node.dtype) {
        (Lines::Filters, dtype) => dtype == I32 && are_matrices(inputs, &[(U8, [m, k]), codes, (I32, [&Size::ONE, n])]),
        (_, F32) if has_whole_groups => {
            are_matrices(inputs, &[(Bf16, [m, k]), codes, scales])
                || are_matrices(inputs, &[(U8, [m, k]), codes, scales, (F32, [m, groups]), (I32, [m, groups])])
        }
        _ => false,
    }
}

/// Whether, at the bounds, the window takes each element of `part` from inside `whole`.
fn lies_inside(window: &Window, part: &[Size], whole: &[Size]) -> bool {
    let index = Size::point(part);
    let position = &index[window.axis] * window.step + window.start_at(&index);
    let limit = whole[window.axis].evaluate(&|dim| dim.bound);
    agree_off(window.axis, part, whole) && position.value_outside(limit, &|dim| (dim.bound, dim.bound)).is_none()
}

fn fits_its_body(scan: &Scan, inputs: &[&Node]) -> bool {
    let fits = |(position, input): (usize, &&Node)| {
        let storage = &scan.body.storages[position];
        let mut shape = storage.shape.clone();
        if (scan.carries..scan.carries + scan.sequences).contains(&position) {
            shape[0] = scan.length.clone();
        }
        shape == input.shape && storage.dtype.accumulator() == input.dtype.accumulator()
    };
    inputs.len() == scan.stacks().start && inputs.iter().enumerate().all(fits)
}

fn is_legal(graph: &Graph, node: &Node, target: &Target) -> bool {
    let is_a_view = |input: &Value| matches!(graph[*input].op, Op::Move(_) | Op::Im2col { .. });
    match node.op {
        Op::Matmul | Op::SplitKMatmul { .. } => {
            is_legal_lhs(graph, node.inputs[0], target.lhs_types)
                && is_legal_rhs(graph, node.inputs[1], target.rhs_types)
        }
        Op::QuantizedMatmul(_) => {
            let is_readable = |(position, &input): (usize, &Value)| match position {
                1 | 2 => as_matrix(graph, input, 0).is_some(),
                _ => is_dense(graph, input),
            };
            graph[node.inputs[0]].dtype == target.quantized_lhs && node.inputs.iter().enumerate().all(is_readable)
        }
        Op::Opaque(_) => node.inputs.iter().all(|&input| is_legal_view(graph, input)),
        Op::Concat(_) | Op::Scan(_) => !node.inputs.iter().any(is_a_view),
        _ => !node.inputs.iter().any(|&input| matches!(graph[input].op, Op::Im2col { .. })),
    }
}
