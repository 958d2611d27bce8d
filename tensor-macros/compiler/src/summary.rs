//! What a profile says of each kernel besides its time: the arithmetic that it does and the memory that it touches.

use crate::HashMap;
use crate::graph::Function;
use crate::plan::{Access, Attention, ExprKind, Formula, Kernel, Plan, Step};
use crate::size::{Axes, Size};

/// Kernels that do the same work for the same lines, as those of equal layers do.
#[derive(PartialEq, Eq, Hash)]
pub struct Summary {
    pub kind: String,
    pub lines: Vec<u32>,
    /// Of one of them in one call. Zero if that depends on values, as it does with a cache.
    pub operations: Size,
    pub bytes: Size,
}

/// The distinct summaries, and which of them each step has.
pub fn summaries(plan: &Plan) -> (Vec<Summary>, Vec<usize>) {
    let mut numbers: HashMap<Summary, usize> = HashMap::default();
    let number = |step: &Step| {
        let next = numbers.len();
        *numbers.entry(summary(plan, step)).or_insert(next)
    };
    let of_steps = plan.steps.iter().map(number).collect();
    let mut numbered: Vec<(Summary, usize)> = numbers.into_iter().collect();
    numbered.sort_unstable_by_key(|own| own.1);
    (numbered.into_iter().map(|own| own.0).collect(), of_steps)
}

fn summary(plan: &Plan, step: &Step) -> Summary {
    let is_known = !matches!(&step.kernel, Kernel::Attention(attention) if attention.diagonal.is_some());
    let turns = Size::product(plan.loops_around(step).map(|around| &around.length)) * i64::from(is_known);
    let (operations, bytes) = (operations(&step.kernel) * &turns, bytes(plan, step) * &turns);
    Summary { kind: plan.kind_of(step), lines: step.lines.clone(), operations, bytes }
}

/// A product counts two for each multiply-add of its definition. Elsewhere each function of floats counts one.
fn operations(kernel: &Kernel) -> Size {
    match kernel {
        Kernel::Loops(formula) | Kernel::Scatter(formula) => {
            let mut counts: HashMap<Axes, i64> = HashMap::default();
            for (expr, axes) in formula.exprs.iter().zip(formula.varying_axes()) {
                match expr.kind {
                    ExprKind::Apply(Function::Select | Function::Cast, _) => {}
                    ExprKind::Apply(..) if expr.dtype.is_float() => *counts.entry(axes).or_default() += 1,
                    ExprKind::Reduce(..) => *counts.entry(axes | formula.reduced).or_default() += 1,
                    _ => {}
                }
            }
            counts.into_iter().fold(Size::ZERO, |sum, (axes, count)| sum + formula.points_along(axes) * count)
        }
        Kernel::Product(product, epilogue) => {
            Size::product(&epilogue.axes[usize::from(product.run.is_some())..]) * &product.depth * 2
        }
        Kernel::Attention(attention) => {
            let Attention { sizes: [.., width, value_width], is_causal, is_backward, .. } = &**attention;
            let depth = if *is_backward { width * 3 + value_width * 2 } else { width + value_width };
            kernel.points() * depth * if *is_causal { 1 } else { 2 }
        }
    }
}

/// Each element counts once if it is read and once if it is written, however often that happens.
fn bytes(plan: &Plan, step: &Step) -> Size {
    let [read, written] = touched(&step.kernel);
    let mut total = Size::ZERO;
    for (operand, &storage) in step.operands.iter().enumerate() {
        let storage = &plan.storages[storage];
        for accesses in [&read, &written] {
            let own = accesses.iter().filter(|own| own.0 == operand).fold(Size::ZERO, |sum, own| sum + &own.1);
            let whole = Size::product(&storage.shape);
            total = total + if own.bound() < whole.bound() { own } else { whole } * storage.dtype.bytes() as i64;
        }
    }
    total
}

/// The operand and the elements of each read, and of each write.
fn touched(kernel: &Kernel) -> [Vec<(usize, Size)>; 2] {
    let accesses = |formula: &Formula| -> [Vec<_>; 2] {
        let touched = |access: &Access| (access.operand, formula.points_along(access.address.axes()));
        [formula.loads().map(touched).collect(), formula.stores.iter().map(|store| touched(&store.to)).collect()]
    };
    match kernel {
        Kernel::Loops(formula) | Kernel::Scatter(formula) => accesses(formula),
        Kernel::Product(product, epilogue) => {
            let ([mut read, written], (_, [rows, columns])) = (accesses(epilogue), epilogue.product_axes());
            read.push((
                product.lhs.operand(),
                epilogue.points_along(product.lhs.offset().axes()) * rows * &product.depth,
            ));
            read.push((
                product.rhs.operand,
                epilogue.points_along(product.rhs.offset.axes()) * columns * &product.depth,
            ));
            [read, written]
        }
        Kernel::Attention(attention) => {
            let head_rows = Size::product(&attention.axes()[..3]) * &attention.sizes[5];
            [&attention.read, &attention.written]
                .map(|tensors| tensors.iter().map(|own| (own.1.operand, head_rows.clone())).collect())
        }
    }
}
