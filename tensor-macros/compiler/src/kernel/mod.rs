//! Kernels: what one step of a plan computes, in terms of its operands' addresses.

mod grid;
pub(crate) mod jam;
pub(crate) mod lanes;
mod matmul;
mod nest;
pub(crate) mod sweeps;
mod tiling;
mod uses;
pub(crate) mod views;

pub use grid::{BlockTile, Blocks, Owners, Packs, Reading, Teams, Thin};
pub use jam::Jam;
pub use matmul::{Extent, Im2col, Lhs, Matmul, Matrix, Stride, Table};
pub use nest::{Access, Expr, ExprKind, LoopNest, Store};
pub use tiling::{Simd, Tiling};
pub(crate) use uses::Uses;

use crate::graph::DType;
use crate::graph::opaque::{AnyRoutine, View, Views};
use crate::size::{ShapeText, Size};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A map, or sweeps over the reduced axes.
    Loops(LoopNest),
    /// A nest that stores to elements which indices choose, one after another along its reduced axis.
    Scatter(LoopNest),
    /// A matmul and its epilogue. The epilogue's axes are the batch axes, the rows and the columns.
    Matmul(Box<Matmul>, LoopNest),
    Opaque(Box<OpaqueCall>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OpaqueCall {
    pub routine: AnyRoutine,
    pub operands: Vec<DType>,
    pub views: Views,
}

impl OpaqueCall {
    pub(crate) fn results(&self) -> impl Iterator<Item = &View> {
        self.views.results.iter().flatten()
    }

    pub(crate) fn all_views(&self) -> impl Iterator<Item = &View> {
        self.views.inputs.iter().chain(self.results())
    }
}

impl Kernel {
    pub(crate) fn nest(&self) -> Option<&LoopNest> {
        match self {
            Kernel::Loops(nest) | Kernel::Scatter(nest) | Kernel::Matmul(_, nest) => Some(nest),
            Kernel::Opaque(_) => None,
        }
    }

    /// The type of each operand's elements in memory.
    pub(crate) fn operands(&self) -> &[DType] {
        match self {
            Kernel::Loops(nest) | Kernel::Scatter(nest) | Kernel::Matmul(_, nest) => &nest.operands,
            Kernel::Opaque(call) => &call.operands,
        }
    }

    /// How many points the kernel works at.
    pub(crate) fn points(&self) -> Size {
        match self {
            Kernel::Loops(nest) | Kernel::Scatter(nest) | Kernel::Matmul(_, nest) => nest.points(),
            Kernel::Opaque(call) => Size::product(&call.routine.cost(&call.views).axes),
        }
    }

    /// The kernel's cost, in multiply-adds.
    pub(crate) fn work(&self) -> Size {
        match self {
            Kernel::Loops(nest) | Kernel::Scatter(nest) => nest.points() * nest.point_cost(),
            Kernel::Matmul(matmul, epilogue) => {
                let points = epilogue.points();
                // Streaming the right operand costs as much as a few more rows would.
                let streamed = points.quotient(&epilogue.matmul_axes().1[0]) * 4;
                (&points + streamed) * matmul.k_of_a_batch() + points * epilogue.point_cost()
            }
            Kernel::Opaque(call) => call.routine.cost(&call.views).work,
        }
    }

    /// The operands that the kernel writes.
    pub(crate) fn written(&self) -> impl Iterator<Item = usize> {
        let (stores, results) = match self {
            Kernel::Loops(nest) | Kernel::Scatter(nest) | Kernel::Matmul(_, nest) => (&nest.stores[..], &[][..]),
            Kernel::Opaque(call) => (&[][..], &call.views.results[..]),
        };
        stores.iter().map(|store| store.to.operand).chain(results.iter().flatten().map(|view| view.operand))
    }

    /// Whether the kernel writes `operand` over elements that it has read.
    pub(crate) fn updates(&self, operand: usize) -> bool {
        self.nest().is_some_and(|nest| nest.stores.iter().any(|store| store.in_place && store.to.operand == operand))
    }
}

/// Prints what the kernel computes, as in `matmul [B, 128] over 784`.
impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Kernel::Loops(LoopNest { axes, reduced: 0, .. }) => write!(f, "map {}", ShapeText(axes)),
            Kernel::Loops(LoopNest { axes, reduced, .. }) => {
                let reduced = (0..axes.len()).filter(|axis| reduced & 1 << axis != 0).map(|axis| axes[axis].clone());
                write!(f, "reduce {} over {}", ShapeText(axes), ShapeText(&reduced.collect::<Vec<_>>()))
            }
            Kernel::Scatter(nest) => write!(f, "scatter {}", ShapeText(&nest.axes)),
            Kernel::Matmul(matmul, epilogue) => {
                let name = if matches!(matmul.lhs, Lhs::Im2col(_)) { "convolution" } else { "matmul" };
                matmul.quantization.iter().try_for_each(|quantization| write!(f, "{} ", quantization.name()))?;
                write!(f, "{name} {} over {}", ShapeText(&epilogue.axes), matmul.k_of_a_batch())
            }
            Kernel::Opaque(call) => {
                write!(f, "{} {}", call.routine.name(), ShapeText(&call.routine.cost(&call.views).axes))
            }
        }
    }
}
