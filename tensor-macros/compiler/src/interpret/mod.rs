//! Evaluates a graph slowly, in `f64`, one whole node at a time: the oracle for passes and back ends.
//!
//! It runs a graph at any stage, and shares no index arithmetic with the compiler.

mod index;
mod quantized;

use crate::graph::number::{rounded, wrapped};
use crate::graph::opaque::Array;
use crate::graph::{
    Convolution, DType, Function, Graph, Movement, Node, Op, Part, Reduction, Scan, ScatterMode, Value, Window,
    WindowAxis,
};
use crate::size::Size;
use index::{Index, indices, position_of};
use std::collections::BTreeMap;

/// Row-major elements, by the name of their storage.
pub type Tensors = BTreeMap<String, Vec<f64>>;

/// What the graph writes, given the bounded dimensions and everything that it loads.
///
/// # Panics
/// If an input is missing or has the wrong length.
pub fn interpret(graph: &Graph, dims: &[usize], inputs: &Tensors) -> Tensors {
    interpret_rounded(graph, dims, inputs, &|exact| exact, 0)
}

/// Rounds each float that arithmetic gives.
type Rounding<'a> = &'a dyn Fn(f64) -> f64;

/// Runs as [`interpret`] does, in less precision. That shows how much of a difference rounding explains.
/// A reduction begins at its term `first` and wraps around, since a sum may be exact in one order alone.
pub fn interpret_rounded(graph: &Graph, dims: &[usize], inputs: &Tensors, rounding: Rounding, first: usize) -> Tensors {
    let number = |size: &Size| size.evaluate(&|dim| dims[dim.index] as i64);
    let mut arrays: Vec<Array> = Vec::with_capacity(graph.node_count());
    let mut tuples: BTreeMap<Value, Vec<Vec<f64>>> = BTreeMap::new();
    // A definition is evaluated in place of what it defines.
    let is_needed = graph.reachable(|node| match node.op {
        Op::Defined => &node.inputs[1..],
        Op::CustomGradient | Op::Cotangent | Op::LayoutLike => &node.inputs[..1],
        _ => &node.inputs,
    });
    for value in graph.values() {
        if !is_needed[value.0] {
            arrays.push(Array { shape: Vec::new(), elements: Vec::new() });
            continue;
        }
        let node = &graph[value];
        let shape: Vec<usize> = node.shape.iter().map(|size| number(size) as usize).collect();
        let given: Vec<&Array> = node.inputs.iter().map(|input| &arrays[input.0]).collect();
        let round = |exact: f64| if node.dtype.is_float() { rounding(exact) } else { exact };
        let elements = match &node.op {
            Op::Load(storage) => {
                let name = &graph.storages[*storage].name;
                let elements = inputs.get(name).unwrap_or_else(|| panic!("no input is named {name}")).clone();
                assert_eq!(elements.len(), shape.iter().product::<usize>(), "the length of {name}");
                elements
            }
            Op::Scatter(axis, mode) => scatter(*axis, *mode, &given, &|sum| {
                if node.dtype.is_float() { rounding(sum) } else { wrapped(sum as i64, node.dtype) }
            }),
            Op::Scan(scan) => {
                tuples.insert(value, repeat(scan, number(&scan.length) as usize, dims, &given, rounding, first));
                Vec::new()
            }
            Op::Opaque(_) => Vec::new(),
            Op::Result(position) => match &graph[node.inputs[0]] {
                Node { op: Op::Opaque(opaque), inputs, .. } => match inputs.get(opaque.operands + position) {
                    Some(definition) => arrays[definition.0].elements.clone(),
                    None => {
                        let operands: Vec<&Array> =
                            inputs[..opaque.operands].iter().map(|input| &arrays[input.0]).collect();
                        let results =
                            tuples.entry(node.inputs[0]).or_insert_with(|| opaque.routine.evaluate(&operands));
                        // As with a cast, only a narrow float loses digits.
                        let held = |exact| if node.dtype == DType::Bf16 { rounded(exact, node.dtype) } else { exact };
                        results[*position].iter().copied().map(round).map(held).collect()
                    }
                },
                _ => tuples[&node.inputs[0]][*position].clone(),
            },
            Op::Convolve(part, convolution) => convolve(*part, convolution, &given, &shape, &round),
            Op::Apply(function) => {
                let at = |position: usize| {
                    [0, 1, 2].map(|input| given.get(input).map_or(0.0, |array| array.elements[position]))
                };
                (0..shape.iter().product())
                    .map(|position| round(function.evaluate(&at(position), node.dtype)))
                    .collect()
            }
            Op::Move(Movement::Alias | Movement::Reshape)
            | Op::Detach
            | Op::CustomGradient
            | Op::Cotangent
            | Op::LayoutLike
            | Op::Copy => given[0].elements.clone(),
            Op::Defined => given[1].elements.clone(),
            Op::Reduce(reduction, axes) => indices(&shape)
                .map(|index| reduce(*reduction, axes, given[0], index, node.dtype, (&round, first)))
                .collect(),
            _ => indices(&shape)
                .enumerate()
                .map(|(position, index)| element(node, &given, (position, index), &number, &round))
                .collect(),
        };
        arrays.push(Array { shape, elements });
    }
    let written = graph.writes.iter();
    written.map(|&(storage, value)| (graph.storages[storage].name.clone(), arrays[value.0].elements.clone())).collect()
}

impl Array {
    fn at(&self, index: &[usize]) -> f64 {
        self.elements[position_of(index, &self.shape)]
    }
}

fn repeat(
    scan: &Scan,
    length: usize,
    dims: &[usize],
    inputs: &[&Array],
    round: Rounding,
    first: usize,
) -> Vec<Vec<f64>> {
    let name = |storage: usize| scan.body.storages[storage].name.clone();
    let mut state: Tensors =
        inputs.iter().enumerate().map(|(storage, input)| (name(storage), input.elements.clone())).collect();
    let mut stacks = vec![vec![Vec::new(); length]; scan.stacks().len()];
    for iteration in (0..length).map(|count| if scan.is_reversed { length - 1 - count } else { count }) {
        for (storage, whole) in inputs.iter().enumerate().skip(scan.carries).take(scan.sequences) {
            let size = whole.elements.len() / length;
            state.insert(name(storage), whole.elements[iteration * size..][..size].to_vec());
        }
        state.extend(interpret_rounded(&scan.body, dims, &state, round, first));
        for (stack, storage) in stacks.iter_mut().zip(scan.stacks()) {
            // A body no longer writes the stacks that nothing reads.
            stack[iteration] = state.remove(&name(storage)).unwrap_or_default();
        }
    }
    let carries = (0..scan.carries).map(|storage| state[&name(storage)].clone());
    carries.chain(stacks.iter().map(|stack| stack.concat())).collect()
}

fn reduce(
    reduction: Reduction,
    axes: &[usize],
    input: &Array,
    mut index: Index,
    dtype: DType,
    (round, first): (Rounding, usize),
) -> f64 {
    let extents: Vec<usize> = axes.iter().map(|&axis| input.shape[axis]).collect();
    let first = first % extents.iter().product::<usize>().max(1);
    indices(&extents).skip(first).chain(indices(&extents).take(first)).fold(
        reduction.identity(dtype),
        |total, inner| {
            axes.iter().zip(&*inner).for_each(|(&axis, &at)| index[axis] = at);
            round(reduction.function().evaluate(&[total, input.at(&index)], dtype))
        },
    )
}

fn scatter(axis: usize, mode: ScatterMode, inputs: &[&Array], round: Rounding) -> Vec<f64> {
    let [base, positions, source] = inputs else { unreachable!("a scatter has three inputs") };
    let mut sums = base.elements.clone();
    for (term, mut index) in indices(&source.shape).enumerate() {
        index[axis] = (positions.elements[term] as usize).min(base.shape[axis] - 1);
        let place = &mut sums[position_of(&index, &base.shape)];
        *place = match mode.function() {
            Some(Function::Add) => round(*place + source.elements[term]),
            Some(extreme) => extreme.evaluate(&[*place, source.elements[term]], DType::F32),
            None => source.elements[term],
        };
    }
    sums
}

fn convolve(
    part: Part,
    Convolution { axes, groups }: &Convolution,
    inputs: &[&Array],
    shape: &[usize],
    round: Rounding,
) -> Vec<f64> {
    let (mut shapes, others) = ([shape; 3], part.others().map(|other| other as usize));
    (shapes[others[0]], shapes[others[1]]) = (&inputs[0].shape, &inputs[1].shape);
    let [input, weight, output] = shapes;
    let mut sums = vec![0.0; shape.iter().product()];
    for (at_output, to) in indices(output).enumerate() {
        let first_channel = to[1] / (output[1] / *groups as usize) * weight[1];
        let terms = weight[1] * weight[2] * weight[3];
        for term_number in 0..terms {
            let within = [term_number / weight[3] % weight[2], term_number % weight[3]];
            let [Some(row), Some(column)] = [0, 1].map(|axis| {
                let window = &axes[axis];
                let at = to[2 + axis] as i64 * window.stride + within[axis] as i64 * window.dilation - window.padding;
                usize::try_from(at).ok().filter(|&at| at < input[2 + axis])
            }) else {
                continue;
            };
            let from = [to[0], first_channel + term_number / (weight[2] * weight[3]), row, column];
            let positions = [position_of(&from, input), to[1] * terms + term_number, at_output];
            let term = inputs[0].elements[positions[others[0]]] * inputs[1].elements[positions[others[1]]];
            sums[positions[part as usize]] = round(sums[positions[part as usize]] + round(term));
        }
    }
    sums
}

fn element(
    node: &Node,
    inputs: &[&Array],
    (position, mut index): (usize, Index),
    number: &dyn Fn(&Size) -> i64,
    round: Rounding,
) -> f64 {
    let start = |window: &Window, index: &[usize]| {
        number(&window.start) + window.shear.map_or(0, |(axis, slope)| index[axis] as i64 * slope)
    };
    match &node.op {
        Op::Im2col { axes, is_transposed, is_channels_last } => {
            let (batch, &[row, column]) = index.split_last_chunk().expect("an im2col is a matrix");
            let (pixel, feature) = if *is_transposed { (column, row) } else { (row, column) };
            let (channels, area) =
                (inputs[0].shape[batch.len() + 3], (axes[0].kernel_size * axes[1].kernel_size) as usize);
            let feature = if *is_channels_last { feature % channels * area + feature / channels } else { feature };
            im2col_element(inputs[0], batch, axes, pixel as i64, feature as i64, number)
        }
        Op::Literal(numbers) => numbers[position].get(),
        Op::Move(Movement::Flip(axis)) => {
            index[*axis] = inputs[0].shape[*axis] - 1 - index[*axis];
            inputs[0].at(&index)
        }
        Op::Concat(axis) => {
            let mut pieces = inputs;
            while index[*axis] >= pieces[0].shape[*axis] {
                index[*axis] -= pieces[0].shape[*axis];
                pieces = &pieces[1..];
            }
            pieces[0].at(&index)
        }
        Op::Gather(axis) => {
            index[*axis] = (inputs[1].elements[position] as usize).min(inputs[0].shape[*axis] - 1);
            inputs[0].at(&index)
        }
        Op::Constant(constant) => constant.get(),
        Op::Size(size) if node.dtype.is_float() => number(size) as f64,
        Op::Size(size) => wrapped(number(size), node.dtype),
        Op::Iota => position as f64,
        Op::Move(Movement::Permute(order)) => {
            let mut source = index;
            order.iter().zip(&*index).for_each(|(&axis, &at)| source[axis] = at);
            inputs[0].at(&source)
        }
        Op::Move(Movement::Expand) => {
            index.iter_mut().zip(&inputs[0].shape).for_each(|(at, size)| *at %= size);
            inputs[0].at(&index)
        }
        Op::Move(Movement::Slice(window)) => {
            index[window.axis] = (start(window, &index) + index[window.axis] as i64 * window.step) as usize;
            inputs[0].at(&index)
        }
        Op::Pad(window, filler) => {
            let distance = index[window.axis] as i64 - start(window, &index);
            index[window.axis] = (distance / window.step) as usize;
            let inside =
                distance >= 0 && distance % window.step == 0 && index[window.axis] < inputs[0].shape[window.axis];
            if inside { inputs[0].at(&index) } else { filler.get() }
        }
        Op::Matmul | Op::SplitKMatmul { .. } => {
            let (mut left, mut right, last) = (index, index, index.len() - 1);
            let mut summed = 0..inputs[0].shape[last];
            if let Op::SplitKMatmul { piece } = node.op {
                summed = index[0] * piece as usize..summed.end.min((index[0] + 1) * piece as usize);
            }
            let terms = summed.map(|k| {
                (left[last], right[last - 1]) = (k, k);
                inputs[0].at(&left) * inputs[1].at(&right)
            });
            terms.fold(0.0, |sum, term| round(sum + round(term)))
        }
        Op::Dequantize(quantization) => quantized::element(*quantization, inputs, [index[0], index[1]]),
        Op::QuantizedMatmul(quantization) => round(quantized::product(*quantization, inputs, [index[0], index[1]])),
        whole => unreachable!("{whole:?} is evaluated whole"),
    }
}

/// A `feature` counts channels, then the window's rows, then its columns.
fn im2col_element(
    image: &Array,
    batch: &[usize],
    [down, across]: &[WindowAxis; 2],
    pixel: i64,
    feature: i64,
    number: &dyn Fn(&Size) -> i64,
) -> f64 {
    let (height, width) = (number(&down.output_size), number(&across.output_size));
    let source =
        |axis: &WindowAxis, output: i64, within: i64| output * axis.stride + within * axis.dilation - axis.padding;
    let index = [
        pixel / (height * width),
        source(down, pixel / width % height, feature / across.kernel_size % down.kernel_size),
        source(across, pixel % width, feature % across.kernel_size),
        feature / (down.kernel_size * across.kernel_size),
    ];
    let is_inside = |axis: usize| (0..image.shape[batch.len() + axis] as i64).contains(&index[axis]);
    if is_inside(1) && is_inside(2) { image.at(&[batch, &index.map(|at| at as usize)].concat()) } else { 0.0 }
}
