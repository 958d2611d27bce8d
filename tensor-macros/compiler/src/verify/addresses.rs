//! Checks that each kernel's addresses lie inside its operands.
//!
//! The check tries a few calls: the largest, the smallest and one between. In each it proves an address safe with
//! intervals, or finds a point at which it is not. So a fault is always real, and an undecided address passes.

use crate::HashSet;
use crate::graph::Requirement;
use crate::graph::layout::PANEL;
use crate::kernel::{Access, ExprKind, Kernel, Lhs, LoopNest, Matmul, Matrix, Stride};
use crate::plan::{Placed, Plan};
use crate::size::{Dim, Size};
use std::rc::Rc;
use tensor_abi::FIRST_COUNTER;

/// Each function gives the sizes of the bounded dimensions in one trial call.
const CALLS: [fn(&Dim) -> i64; 3] = [|dim| dim.bound, |_| 1, |dim| dim.bound / 2 + 1];

pub(super) fn check(plan: &Plan, requirements: &[Requirement]) -> Result<(), String> {
    let is_allowed = |call: &fn(&Dim) -> i64| requirements.iter().all(|rule| rule.slack.evaluate(call) >= 0);
    let calls: Vec<_> = CALLS.into_iter().filter(is_allowed).collect();
    let mut checked = HashSet::default();
    for Placed { step, loops, .. } in plan.timeline().steps {
        let storages = step.operands.iter().map(|&storage| &plan.storages[storage]);
        let limits: Vec<Size> = storages.map(|storage| storage.layout.elements(&storage.shape)).collect();
        let lengths: Vec<&Size> = loops.iter().map(|around| &around.length).collect();
        // Equal layers have the same kernels, on operands of the same sizes.
        if !checked.insert((Rc::as_ptr(&step.kernel), limits.clone(), lengths.clone())) {
            continue;
        }
        let accesses = accesses(&step.kernel);
        for call in &calls {
            let dims = |dim: &Dim| match dim.index.checked_sub(FIRST_COUNTER) {
                Some(depth) => (1, lengths[depth].evaluate(call)),
                None => (call(dim), call(dim)),
            };
            for Access { operand, address } in &accesses {
                let limit = limits[*operand].interval_for(&dims).0;
                if let Some(outside) = address.value_outside(limit, &dims) {
                    let name = &plan.storages[step.operands[*operand]].name;
                    return Err(format!("the address {address} reaches {outside}, and {name} has {limit} elements,"));
                }
            }
            for expr in step.kernel.nest().iter().flat_map(|nest| &nest.exprs) {
                if let ExprKind::Literal(numbers, index) = &expr.kind
                    && let Some(outside) = index.value_outside(numbers.len() as i64, &dims)
                {
                    return Err(format!("the index {index} reaches {outside}, outside its constants,"));
                }
            }
        }
    }
    Ok(())
}

/// Every access of the kernel. Matrices and views get further loop axes, which run over their elements.
fn accesses(kernel: &Kernel) -> Vec<Access> {
    let mut accesses: Vec<Access> = kernel.nest().iter().flat_map(|nest| nest.accesses()).cloned().collect();
    match kernel {
        Kernel::Loops(_) | Kernel::Scatter(_) => {}
        Kernel::Matmul(matmul, epilogue) => accesses.extend(factors(matmul, epilogue)),
        Kernel::Opaque(call) => accesses.extend(call.all_views().map(|view| Access {
            operand: view.operand,
            address: strided(&view.offset, 0, view.shape.iter().zip(&view.strides)),
        })),
    }
    let mut lookups = Vec::new();
    for index in kernel.nest().iter().flat_map(|nest| nest.indices()) {
        index.for_each_lookup(&mut |operand, address| lookups.push(Access { operand, address: address.clone() }));
    }
    [accesses, lookups].concat()
}

fn factors(matmul @ Matmul { k, lhs, rhs, tables, .. }: &Matmul, epilogue: &LoopNest) -> Vec<Access> {
    let (batch, [m, n]) = epilogue.matmul_axes();
    let matrix = |matrix: &Matrix, rows: &Size, columns: &Size| {
        let along = |axis: usize, extent: &Size, stride: &Stride| {
            let index = Size::axis(batch.len() + axis, extent);
            match stride.is_even() {
                true => index * &stride.element,
                false => {
                    index.quotient(&PANEL.into()) * &stride.panel + index.remainder(&PANEL.into()) * &stride.element
                }
            }
        };
        let address = &matrix.offset + along(0, rows, &matrix.rows) + along(1, columns, &matrix.columns);
        Access { operand: matrix.operand, address }
    };
    let left = match lhs {
        Lhs::Matrix(left) => matrix(left, m, k),
        Lhs::Im2col(image) => {
            let extents = image.extents().map(|extent| (&extent.size, &extent.stride));
            Access { operand: image.operand, address: strided(&image.offset, batch.len(), extents) }
        }
    };
    let right = matrix(rhs, &matmul.rhs_rows(), &if rhs.is_padded { n.quotient_up(PANEL) * PANEL } else { n.clone() });
    let tables = tables.iter().map(|table| matrix(&table.matrix, &table.shape[0], &table.shape[1]));
    [left, right].into_iter().chain(tables).collect()
}

/// `extents` are sizes and strides, whose axes are numbered from `first` on.
fn strided<'a>(offset: &Size, first: usize, extents: impl IntoIterator<Item = (&'a Size, &'a Size)>) -> Size {
    let terms = (first..).zip(extents).map(|(axis, (size, stride))| Size::axis(axis, size) * stride);
    terms.fold(offset.clone(), |address, term| address + term)
}
