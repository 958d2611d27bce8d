//! Evaluates a graph slowly, in `f64`, one whole node at a time: the oracle for passes and back ends.
//!
//! It shares no index arithmetic with the compiler.

use crate::graph::{Convolution, Graph, Landing, MAX_RANK, Movement, Node, Op, Part, Scan, Window};
use crate::size::Size;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

/// Row-major elements, by the name of their storage.
pub type Tensors = BTreeMap<String, Vec<f64>>;

/// What the graph writes, given the bounded dimensions and everything that it loads.
///
/// # Panics
/// If an input is missing or has the wrong length, or the graph has been prepared for kernels.
pub fn interpret(graph: &Graph, dims: &[usize], inputs: &Tensors) -> Tensors {
    interpret_rounded(graph, dims, inputs, &|exact| exact)
}

/// What becomes of each float that arithmetic gives.
type Rounding<'a> = &'a dyn Fn(f64) -> f64;

/// As [`interpret`], in less precision. That shows how much of a difference rounding explains.
pub fn interpret_rounded(graph: &Graph, dims: &[usize], inputs: &Tensors, rounding: Rounding) -> Tensors {
    let number = |size: &Size| size.evaluate(&|dim| dims[dim.index] as i64);
    let mut arrays: Vec<Array> = Vec::with_capacity(graph.node_count());
    let mut results: BTreeMap<usize, Vec<Vec<f64>>> = BTreeMap::new();
    for value in graph.values() {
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
            Op::Scatter(axis, landing) => scatter(*axis, *landing, &given, &round),
            // Dead, since its loop has a copy of whatever used it.
            Op::Placeholder => vec![0.0; shape.iter().product()],
            Op::Scan(scan) => {
                results.insert(value.0, repeat(scan, number(&scan.length) as usize, dims, &given, rounding));
                vec![0.0]
            }
            Op::Result(position) => results[&node.inputs[0].0][*position].clone(),
            Op::Convolve(part, convolution) => convolve(*part, convolution, &given, &shape, &round),
            Op::Apply(function) => {
                let at =
                    |position: usize| [0, 1, 2].map(|input| given.get(input).map_or(0.0, |own| own.elements[position]));
                (0..shape.iter().product())
                    .map(|position| round(function.evaluate(&at(position), node.dtype)))
                    .collect()
            }
            Op::Move(Movement::Reshape) | Op::Detach | Op::Surrogate | Op::Attention(..) => given[0].elements.clone(),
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

struct Array {
    shape: Vec<usize>,
    elements: Vec<f64>,
}

impl Array {
    fn at(&self, index: &[usize]) -> f64 {
        self.elements[position_of(index, &self.shape)]
    }
}

fn position_of(index: &[usize], shape: &[usize]) -> usize {
    assert!(index.iter().zip(shape).all(|(at, size)| at < size), "{index:?} is outside {shape:?}");
    index.iter().zip(shape).fold(0, |position, (at, size)| position * size + at)
}

fn repeat(scan: &Scan, length: usize, dims: &[usize], inputs: &[&Array], round: Rounding) -> Vec<Vec<f64>> {
    let name = |storage: usize| scan.body.storages[storage].name.clone();
    let mut state: Tensors =
        inputs.iter().enumerate().map(|(own, input)| (name(own), input.elements.clone())).collect();
    let mut stacks = vec![vec![Vec::new(); length]; scan.stacks().len()];
    for turn in (0..length).map(|turn| if scan.is_reversed { length - 1 - turn } else { turn }) {
        for (own, whole) in inputs.iter().enumerate().skip(scan.carries).take(scan.sequences) {
            let size = whole.elements.len() / length;
            state.insert(name(own), whole.elements[turn * size..][..size].to_vec());
        }
        state.extend(interpret_rounded(&scan.body, dims, &state, round));
        stacks.iter_mut().zip(scan.stacks()).for_each(|(stack, own)| stack[turn] = state[&name(own)].clone());
    }
    (0..scan.carries).map(|own| state[&name(own)].clone()).chain(stacks.iter().map(|stack| stack.concat())).collect()
}

fn scatter(axis: usize, landing: Landing, inputs: &[&Array], round: Rounding) -> Vec<f64> {
    let [base, positions, source] = inputs else { unreachable!("a scatter has three inputs") };
    let mut sums = base.elements.clone();
    for (own, mut index) in indices(&source.shape).enumerate() {
        index[axis] = (positions.elements[own] as usize).min(base.shape[axis] - 1);
        let place = &mut sums[position_of(&index, &base.shape)];
        *place = if landing == Landing::Add { round(*place + source.elements[own]) } else { source.elements[own] };
    }
    sums
}

fn convolve(
    part: Part,
    Convolution { slides, groups }: &Convolution,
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
        let taps = weight[1] * weight[2] * weight[3];
        for tap in 0..taps {
            let within = [tap / weight[3] % weight[2], tap % weight[3]];
            let [Some(row), Some(column)] = [0, 1].map(|axis| {
                let slide = &slides[axis];
                let at = to[2 + axis] as i64 * slide.step + within[axis] as i64 * slide.dilation - slide.padding;
                usize::try_from(at).ok().filter(|&at| at < input[2 + axis])
            }) else {
                continue;
            };
            let from = [to[0], first_channel + tap / (weight[2] * weight[3]), row, column];
            let positions = [position_of(&from, input), to[1] * taps + tap, at_output];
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
        Op::Patches { .. } | Op::Partials(_) | Op::Attend(..) => panic!("{:?} is only for kernels", node.op),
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
        Op::Size(size) => (number(size) as u32).into(),
        Op::Iota => position as f64,
        Op::Reduce(reduction, axes) => {
            let extents: Vec<usize> = axes.iter().map(|&axis| inputs[0].shape[axis]).collect();
            indices(&extents).fold(reduction.identity(node.dtype), |total, inner| {
                axes.iter().zip(&*inner).for_each(|(&axis, &at)| index[axis] = at);
                round(reduction.function().evaluate(&[total, inputs[0].at(&index)], node.dtype))
            })
        }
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
        Op::Matmul => {
            let (mut left, mut right, last) = (index, index, index.len() - 1);
            let terms = (0..inputs[0].shape[last]).map(|step| {
                (left[last], right[last - 1]) = (step, step);
                inputs[0].at(&left) * inputs[1].at(&right)
            });
            terms.fold(0.0, |sum, term| round(sum + round(term)))
        }
        whole => unreachable!("{whole:?} is evaluated whole"),
    }
}

/// A place in an array. It is a slice that needs no allocation.
#[derive(Clone, Copy)]
struct Index {
    places: [usize; 2 * MAX_RANK],
    rank: usize,
}

impl Deref for Index {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.places[..self.rank]
    }
}

impl DerefMut for Index {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.places[..self.rank]
    }
}

/// Every index of `shape`, in row-major order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Index> {
    let first = Index { places: [0; _], rank: shape.len() };
    std::iter::successors((!shape.contains(&0)).then_some(first), |&(mut index)| {
        let axis = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis])?;
        index[axis] += 1;
        index[axis + 1..].fill(0);
        Some(index)
    })
}
