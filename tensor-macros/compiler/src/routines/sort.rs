//! A stable sort of a matrix's rows, which can stop at their first few elements.

use crate::emit::cpu::instruction::{pointer, unsigned};
use crate::graph::opaque::{Array, Code, Cost, Routine, Views};
use crate::graph::{DType, Graph, Type, Value, Window};
use crate::size::Size;
use std::rc::Rc;
use tensor_abi::Backend;

const THREADS: i64 = tensor_abi::cuda::THREADS as i64;
/// A block of CUDA's sorts at most so many elements in its shared memory.
const LONGEST_CHUNK: i64 = 2048;

/// Adds the nodes that give the positions of each row's first `count` elements in sorted order. A NaN is the largest.
/// `rows` is a matrix of `f32`, `i32` or `u32`.
pub fn sorted_positions(graph: &mut Graph, rows: Value, count: &Size, is_descending: bool) -> Value {
    let call = graph.call(Rc::new(Sort { count: count.bound(), is_descending, step: Step::Whole }), &[rows], &[]);
    let ranked = graph.result(call, 0);
    let first = graph.slice(ranked, Window::new(1, Size::ZERO, 1), count);
    let positions = graph.slice(first, Window::new(2, Size::ZERO, 1), &Size::ONE);
    graph.reshape(positions, &[graph[rows].shape[0].clone(), count.clone()])
}

/// Gives `[rows, length, 2]`: each element's position, and a key that only the kernels know. Of each sorted run, only the
/// first `count` are written, and the rest is room to work in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Sort {
    count: i64,
    is_descending: bool,
    step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    Whole,
    /// Sorts runs of this length.
    Chunks(i64),
    /// Merges pairs of runs of this length. They are its second operand, after the rows.
    Merge(i64),
}

impl Routine for Sort {
    fn name(&self) -> &'static str {
        if let Step::Merge(_) = self.step { "merge" } else { "sort" }
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let (Type { shape, dtype: DType::F32 | DType::I32 | DType::U32 }, runs) = operands.split_first()? else {
            return None;
        };
        let ranked = vec![Type { shape: [&shape[..], &[2.into()]].concat(), dtype: DType::U32 }];
        let expected = if let Step::Merge(_) = self.step { &ranked[..] } else { &[] };
        (shape.len() == 2 && runs == expected).then_some(ranked)
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        let sorted = |row: &[f64]| {
            let mut positions: Vec<usize> = (0..row.len()).collect();
            positions.sort_by(|&one, &other| {
                let [one, other] = if self.is_descending { [row[other], row[one]] } else { [row[one], row[other]] };
                one.partial_cmp(&other).unwrap_or_else(|| one.is_nan().cmp(&other.is_nan()))
            });
            positions.into_iter().flat_map(|position| [position as f64, 0.0])
        };
        vec![operands[0].elements.chunks(operands[0].shape[1]).flat_map(sorted).collect()]
    }

    fn needs_finite(&self, _: usize) -> bool {
        false
    }

    fn rewrite(&self, graph: &mut Graph, operands: &[Value], _: usize, backend: Backend) -> Option<Value> {
        let (rows, length) = (operands[0], graph[operands[0]].shape[1].bound());
        let mut run = ((length as u64).next_power_of_two() as i64).min(LONGEST_CHUNK);
        let mut call = (backend == Backend::Cuda)
            .then(|| graph.call(Rc::new(Sort { step: Step::Chunks(run), ..*self }), &[rows], &[]))?;
        while run < length {
            let runs = graph.result(call, 0);
            call = graph.call(Rc::new(Sort { step: Step::Merge(run), ..*self }), &[rows, runs], &[]);
            run *= 2;
        }
        Some(call)
    }

    fn cost(&self, views: &Views) -> Cost {
        let axes = views.inputs[0].shape.clone();
        // A comparison takes about as long as a few vectors of multiply-adds.
        Cost { work: Size::product(&axes) * 64, axes, operations: None }
    }

    fn code(&self, Views { inputs, results }: &Views, _: Backend) -> Code {
        let (Sort { count, is_descending, step }, source) = (*self, &inputs[inputs.len() - 1]);
        let (target, row_stride) = (results[0].as_ref().expect("it is used"), source.strides[0].code());
        let (rows, length) = (&source.shape[0], &source.shape[1]);
        let [from, to] = [source, target].map(|view| format!("p{} + ({})", view.operand, view.offset.code()));
        let (to, sizes) =
            (format!("reinterpret_cast<u64*>({to})"), format!("Index({}), Index({})", rows.code(), length.code()));
        let blocks = |threads: Size, each: i64| threads.quotient_up(each).bound();
        match step {
            Step::Whole => {
                let [rows, length] = [rows, length].map(|size| unsigned(&size.code()));
                let [source, target] = [source, target].map(|view| pointer(view.operand, &view.offset));
                let statements = format!(
                    "let sort = Sort {{\n    rows: {rows},\n    length: {length},\n    count: {count},\n    is_descending: {is_descending},\n    \
                     source: {source},\n    row_stride: {row_stride},\n    target: {target}.cast(),\n}};\nsort.run(call);\n"
                );
                Code::Cpu { statements, scratch_bytes: "0".into() }
            }
            Step::Chunks(chunk) => {
                let elements = chunk.max(2 * THREADS);
                let template = format!("sorting::sort_chunks<{chunk}, {elements}, {is_descending}>");
                Code::Cuda {
                    statements: format!(
                        "{template}(shared, {from}, Index({row_stride}), {to}, {sizes}, Index({count}));\n"
                    ),
                    blocks: blocks(rows * length.quotient_up(chunk), elements / chunk),
                    shared_bytes: 8 * elements,
                }
            }
            Step::Merge(run) => Code::Cuda {
                statements: format!(
                    "sorting::merge_runs(reinterpret_cast<const u64*>({from}), {to}, {sizes}, Index({run}), Index({count}));\n"
                ),
                blocks: blocks(rows * length.quotient_up(run) * run.min(count), THREADS),
                shared_bytes: 0,
            },
        }
    }
}
