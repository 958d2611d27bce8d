//! Lets steps that differ only in where their operands start share one kernel, as the pieces of a concatenation do.

use crate::kernel::{Kernel, Lhs};
use crate::size::Size;

/// The kernel with each operand's lowest constant offset taken out, and those offsets.
pub(super) fn rebased(kernel: &Kernel) -> (Kernel, Vec<i64>) {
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
