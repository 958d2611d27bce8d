//! What a profile says of each kernel besides its time: the arithmetic that it does and the memory that it touches.

use crate::HashMap;
use crate::graph::Function;
use crate::graph::opaque::View;
use crate::kernel::{Access, ExprKind, Kernel, LoopNest, Table};
use crate::plan::{Placed, Plan, Step};
use crate::size::{Axes, Size};

/// Kernels that do the same work for the same lines, as those of equal layers do.
#[derive(PartialEq, Eq, Hash)]
pub struct Summary {
    pub kind: String,
    pub lines: Vec<u32>,
    /// `operations` and `bytes` count one such kernel in one call. Both are zero if they depend on
    /// values, as with a cache.
    pub operations: Size,
    pub bytes: Size,
}

/// The distinct summaries, and which of them each step has.
pub fn summaries(plan: &Plan) -> (Vec<Summary>, Vec<usize>) {
    let mut numbers: HashMap<Summary, usize> = HashMap::default();
    let number = |placed: &Placed| {
        let next = numbers.len();
        *numbers.entry(summary(plan, placed)).or_insert(next)
    };
    let of_steps = plan.timeline().steps.iter().map(number).collect();
    let mut numbered: Vec<(Summary, usize)> = numbers.into_iter().collect();
    numbered.sort_unstable_by_key(|(_, number)| *number);
    (numbered.into_iter().map(|(summary, _)| summary).collect(), of_steps)
}

fn summary(plan: &Plan, placed @ Placed { step, loops, .. }: &Placed) -> Summary {
    let iterations = Size::product(loops.iter().map(|around| &around.length));
    let counts = operations(&step.kernel).map(|operations| (operations * &iterations, bytes(plan, step) * &iterations));
    let (operations, bytes) = counts.unwrap_or_default();
    Summary { kind: placed.kind(), lines: step.lines.clone(), operations, bytes }
}

/// A matmul counts two for each multiply-add of its definition. Elsewhere each function of floats counts one.
fn operations(kernel: &Kernel) -> Option<Size> {
    Some(match kernel {
        Kernel::Loops(nest) | Kernel::Scatter(nest) => {
            let mut counts: HashMap<Axes, i64> = HashMap::default();
            for (expr, axes) in nest.exprs.iter().zip(nest.varying_axes()) {
                match expr.kind {
                    ExprKind::Apply(Function::Select | Function::Cast, _) => {}
                    ExprKind::Apply(..) if expr.dtype.is_float() => *counts.entry(axes).or_default() += 1,
                    ExprKind::Reduce(..) => *counts.entry(axes | nest.reduced).or_default() += 1,
                    _ => {}
                }
            }
            counts.into_iter().fold(Size::ZERO, |sum, (axes, count)| sum + nest.points_along(axes) * count)
        }
        Kernel::Matmul(matmul, epilogue) => {
            Size::product(&epilogue.axes[usize::from(matmul.piece.is_some())..]) * &matmul.k * 2
        }
        Kernel::Opaque(call) => call.routine.cost(&call.views).operations?,
    })
}

/// Each element counts once if it is read and once if it is written, however often that happens.
fn bytes(plan: &Plan, step: &Step) -> Size {
    let Traffic { read, written } = touched(&step.kernel);
    let mut total = Size::ZERO;
    for (operand, &storage) in step.operands.iter().enumerate() {
        let storage = &plan.storages[storage];
        for accesses in [&read, &written] {
            let elements = accesses
                .iter()
                .filter(|access| access.operand == operand)
                .fold(Size::ZERO, |sum, access| sum + &access.elements);
            let whole = Size::product(&storage.shape);
            total =
                total + if elements.bound() < whole.bound() { elements } else { whole } * storage.dtype.bytes() as i64;
        }
    }
    total
}

/// What each of a kernel's reads and writes covers.
struct Traffic {
    read: Vec<Footprint>,
    written: Vec<Footprint>,
}

/// How many elements of an operand one access covers.
struct Footprint {
    operand: usize,
    elements: Size,
}

fn touched(kernel: &Kernel) -> Traffic {
    let accesses = |nest: &LoopNest| {
        let touched =
            |access: &Access| Footprint { operand: access.operand, elements: nest.points_along(access.address.axes()) };
        Traffic {
            read: nest.loads().map(touched).collect(),
            written: nest.stores.iter().map(|store| touched(&store.to)).collect(),
        }
    };
    match kernel {
        Kernel::Loops(nest) | Kernel::Scatter(nest) => accesses(nest),
        Kernel::Matmul(matmul, epilogue) => {
            let (mut traffic, (_, [m, n])) = (accesses(epilogue), epilogue.matmul_axes());
            let factor = |operand: usize, offset: &Size, elements: Size| Footprint {
                operand,
                elements: epilogue.points_along(offset.axes()) * elements,
            };
            traffic.read.push(factor(matmul.lhs.operand(), matmul.lhs.offset(), m * &matmul.k));
            traffic.read.push(factor(matmul.rhs.operand, &matmul.rhs.offset, n * matmul.rhs_rows()));
            for Table { matrix, shape } in &matmul.tables {
                traffic.read.push(factor(matrix.operand, &matrix.offset, Size::product(shape)));
            }
            traffic
        }
        Kernel::Opaque(call) => {
            let touched = |view: &View| Footprint { operand: view.operand, elements: Size::product(&view.shape) };
            Traffic {
                read: call.views.inputs.iter().map(touched).collect(),
                written: call.results().map(touched).collect(),
            }
        }
    }
}
