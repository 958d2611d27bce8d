//! The dimensions and operands that a part of a kernel names, which its code must declare.

use super::{Access, Kernel, Lhs, LoopNest, Matmul, Matrix};
use crate::size::Size;
use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct Uses {
    pub dims: BTreeSet<usize>,
    pub operands: BTreeSet<usize>,
}

impl Uses {
    pub fn of(kernel: &Kernel) -> Uses {
        let mut uses = kernel.nest().map_or_else(Uses::default, Uses::of_nest);
        match kernel {
            Kernel::Loops(_) | Kernel::Scatter(_) => {}
            Kernel::Matmul(matmul, _) => uses.add_matmul(matmul),
            Kernel::Opaque(call) => {
                for view in call.all_views() {
                    uses.operands.insert(view.operand);
                    uses.add_sizes(view.shape.iter().chain(&view.strides).chain([&view.offset]));
                }
            }
        }
        uses
    }

    pub fn of_nest(nest: &LoopNest) -> Uses {
        let mut uses = Uses::of_sizes(&nest.axes);
        uses.operands.extend(nest.accesses().map(|access| access.operand));
        uses.add_sizes(nest.indices());
        uses
    }

    pub fn of_sizes<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Uses {
        let mut uses = Uses::default();
        uses.add_sizes(sizes);
        uses
    }

    pub fn add_sizes<'a>(&mut self, sizes: impl IntoIterator<Item = &'a Size>) {
        for size in sizes {
            size.for_each_dim(&mut |dim| _ = self.dims.insert(dim));
            size.for_each_lookup(&mut |operand, _| _ = self.operands.insert(operand));
        }
    }

    pub fn add_access(&mut self, access: &Access) {
        self.operands.insert(access.operand);
        self.add_sizes([&access.address]);
    }

    /// Adds the uses of a matmul's factors, without those of its epilogue.
    pub fn add_matmul(&mut self, matmul @ Matmul { k, lhs, rhs, .. }: &Matmul) {
        self.operands.extend(matmul.factors());
        self.add_sizes([k, lhs.offset(), &rhs.offset]);
        self.add_strides(rhs);
        match lhs {
            Lhs::Matrix(matrix) => self.add_strides(matrix),
            Lhs::Im2col(image) => {
                self.add_sizes(image.extents().map(|extent| &extent.stride));
                self.add_sizes([&image.rows.size, &image.columns.size, &image.channels.size]);
                self.add_sizes([&image.down.output_size, &image.across.output_size]);
            }
        }
    }

    fn add_strides(&mut self, Matrix { rows, columns, .. }: &Matrix) {
        self.add_sizes([&rows.panel, &rows.element, &columns.panel, &columns.element]);
    }
}
