//! Lets kernels that differ only in offsets and constants share one routine, by moving those into the step's operands.
//!
//! Otherwise each piece of a wide concatenation, and each layer with a constant of its own, would be compiled anew.

use crate::graph::DType;
use crate::kernel::{Expr, ExprKind, Kernel, Lhs, Tiling};
use crate::plan::{Placed, Plan};
use crate::size::Size;
use crate::{HashMap, HashSet};
use std::rc::Rc;

/// Fewer kernels than this keep their constants, which makes their code easier to read.
const LEAST_VARIANTS: usize = 3;

/// A kernel's constant floats, each with its expression.
type Constants = Vec<(usize, f64)>;

/// What is compiled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Template {
    pub kernel: Kernel,
    pub tiling: Option<Tiling>,
    /// The expressions whose values the step gives, after its operands.
    pub parameters: Vec<usize>,
}

/// A kernel, as a template and what the step gives that.
pub(super) struct Instance {
    pub template: Template,
    /// Each operand's offset, in elements.
    pub offsets: Vec<i64>,
    pub arguments: Vec<f64>,
}

/// The instance of each of a plan's distinct kernels.
pub(super) type Instances = HashMap<*const Kernel, Instance>;

pub(super) fn instances(plan: &Plan) -> Instances {
    let (mut steps, mut seen) = (plan.timeline().steps, HashSet::default());
    steps.retain(|placed| seen.insert(Rc::as_ptr(&placed.step.kernel)));
    let distinct: Vec<(Kernel, Vec<i64>)> = steps.iter().map(|placed| rebased(&placed.step.kernel)).collect();

    let outlines: Vec<_> = distinct.iter().map(|(kernel, _)| without_constants(kernel)).collect();
    let mut variants: HashMap<&Kernel, Vec<&Constants>> = HashMap::default();
    for (outline, constants) in &outlines {
        variants.entry(outline).or_default().push(constants);
    }
    let instance = |(((mut kernel, offsets), (outline, constants)), Placed { step, .. }): (
        ((Kernel, _), &(Kernel, Constants)),
        Placed,
    )| {
        let all = &variants[outline];
        let differs = |at: &usize| all.iter().any(|other| other[*at].1.to_bits() != constants[*at].1.to_bits());
        let varying = (0..constants.len()).filter(|at| all.len() >= LEAST_VARIANTS && differs(at));
        let (parameters, arguments): (Vec<usize>, Vec<f64>) = varying.map(|at| constants[at]).unzip();
        parameters.iter().for_each(|&expr| exprs(&mut kernel)[expr].kind = ExprKind::Constant(0.0.into()));
        let template = Template { kernel, tiling: step.tiling, parameters };
        (Rc::as_ptr(&step.kernel), Instance { template, offsets, arguments })
    };
    distinct.into_iter().zip(&outlines).zip(steps).map(instance).collect()
}

/// The kernel with zero for each constant float, and what those were.
fn without_constants(kernel: &Kernel) -> (Kernel, Constants) {
    let (mut kernel, mut constants) = (kernel.clone(), Vec::new());
    for (position, expr) in exprs(&mut kernel).iter_mut().enumerate() {
        if let Expr { kind: ExprKind::Constant(number), dtype: DType::F32 } = expr {
            constants.push((position, std::mem::replace(number, 0.0.into()).get()));
        }
    }
    (kernel, constants)
}

fn exprs(kernel: &mut Kernel) -> &mut [Expr] {
    match kernel {
        Kernel::Loops(nest) | Kernel::Scatter(nest) | Kernel::Matmul(_, nest) => &mut nest.exprs,
        Kernel::Opaque(_) => &mut [],
    }
}

/// The kernel with each operand's lowest constant offset taken out, and those offsets.
fn rebased(kernel: &Kernel) -> (Kernel, Vec<i64>) {
    let (mut kernel, mut offsets) = (kernel.clone(), vec![None; kernel.operands().len()]);
    for (operand, address) in addresses(&mut kernel) {
        offsets[operand] = Some(address.constant_term().min(offsets[operand].unwrap_or(i64::MAX)));
    }
    // A lookup has its own address inside an index, which would not move with the others.
    for index in kernel.nest().iter().flat_map(|nest| nest.indices()) {
        index.for_each_lookup(&mut |operand, _| offsets[operand] = None);
    }
    let offsets: Vec<i64> = offsets.into_iter().map(|offset| offset.unwrap_or(0).max(0)).collect();
    for (operand, address) in addresses(&mut kernel) {
        if offsets[operand] != 0 {
            *address = &*address - offsets[operand];
        }
    }
    (kernel, offsets)
}

/// Each address, with its operand. An opaque kernel has none, since its routine only calls shared code.
fn addresses(kernel: &mut Kernel) -> Vec<(usize, &mut Size)> {
    let (nest, mut all) = match kernel {
        Kernel::Opaque(_) => return Vec::new(),
        Kernel::Loops(nest) | Kernel::Scatter(nest) => (nest, Vec::new()),
        Kernel::Matmul(matmul, epilogue) => {
            let lhs = match &mut matmul.lhs {
                Lhs::Matrix(matrix) => (matrix.operand, &mut matrix.offset),
                Lhs::Im2col(image) => (image.operand, &mut image.offset),
            };
            let others = [&mut matmul.rhs].into_iter().chain(matmul.tables.iter_mut().map(|table| &mut table.matrix));
            (epilogue, [lhs].into_iter().chain(others.map(|matrix| (matrix.operand, &mut matrix.offset))).collect())
        }
    };
    all.extend(nest.accesses_mut().map(|access| (access.operand, &mut access.address)));
    all
}
