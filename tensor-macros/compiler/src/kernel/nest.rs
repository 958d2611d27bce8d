//! Loop nests: expressions that are evaluated and stored at each point of some axes.

use crate::graph::{DType, Function, Number, Reduction};
use crate::size::{Axes, Size};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopNest {
    /// The extent of each axis.
    pub axes: Vec<Size>,
    /// The axes that every `Reduce` expression runs over.
    pub reduced: Axes,
    /// The type of each operand's elements in memory.
    pub operands: Vec<DType>,
    /// An expression refers only to earlier ones.
    pub exprs: Vec<Expr>,
    pub stores: Vec<Store>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr<Source = Access> {
    pub kind: ExprKind<Source>,
    pub dtype: DType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind<Source = Access> {
    Load(Source),
    Constant(Number),
    /// The element of a constant table at this index.
    Literal(Rc<[Number]>, Size),
    /// The value of an index. As an integer it wraps around.
    Index(Size),
    Apply(Function, Vec<usize>),
    Reduce(Reduction, usize),
    /// The matmul's sum at this point.
    Matmul,
}

/// An element of an operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub operand: usize,
    pub address: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub to: Access,
    pub value: usize,
    /// The kernel also loads this element, so the store must come after every sweep that does.
    pub in_place: bool,
}

impl<Source> ExprKind<Source> {
    /// The approximate work, in additions.
    pub(crate) fn cost(&self) -> i64 {
        match self {
            ExprKind::Apply(function, _) => function.cost() as i64,
            ExprKind::Load(_) | ExprKind::Literal(..) | ExprKind::Reduce(..) => 2,
            ExprKind::Constant(_) | ExprKind::Index(_) | ExprKind::Matmul => 0,
        }
    }

    pub(crate) fn inputs(&self) -> &[usize] {
        match self {
            ExprKind::Apply(_, inputs) => inputs,
            ExprKind::Reduce(_, input) => std::slice::from_ref(input),
            ExprKind::Load(_)
            | ExprKind::Constant(_)
            | ExprKind::Literal(..)
            | ExprKind::Index(_)
            | ExprKind::Matmul => &[],
        }
    }
}

impl LoopNest {
    pub(crate) fn points(&self) -> Size {
        Size::product(&self.axes)
    }

    /// The approximate work at each point, in additions.
    pub(crate) fn point_cost(&self) -> i64 {
        self.exprs.iter().map(|expr| expr.kind.cost()).sum::<i64>() + 2 * self.stores.len() as i64
    }

    /// For each expression, the axes that it varies along.
    pub(crate) fn varying_axes(&self) -> Vec<Axes> {
        let all: Axes = (1 << self.axes.len()) - 1;
        let mut varies: Vec<Axes> = Vec::new();
        for expr in &self.exprs {
            varies.push(match &expr.kind {
                ExprKind::Load(Access { address: index, .. })
                | ExprKind::Index(index)
                | ExprKind::Literal(_, index) => index.axes(),
                ExprKind::Constant(_) => 0,
                ExprKind::Apply(_, inputs) => inputs.iter().fold(0, |axes, &input| axes | varies[input]),
                ExprKind::Reduce(..) => all & !self.reduced,
                ExprKind::Matmul => all,
            });
        }
        varies
    }

    /// How many points `axes` span.
    pub(crate) fn points_along(&self, axes: Axes) -> Size {
        Size::product(self.axes.iter().enumerate().filter(|(axis, _)| axes & 1 << axis != 0).map(|(_, extent)| extent))
    }

    pub(crate) fn loads(&self) -> impl Iterator<Item = &Access> {
        self.exprs.iter().filter_map(|expr| if let ExprKind::Load(access) = &expr.kind { Some(access) } else { None })
    }

    /// The loads, and then the stores.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.loads().chain(self.stores.iter().map(|store| &store.to))
    }

    /// An epilogue's batch axes, and its rows and columns.
    pub(crate) fn matmul_axes(&self) -> (&[Size], &[Size; 2]) {
        self.axes.split_last_chunk().expect("a matmul has rows and columns")
    }

    /// Whether an epilogue's access moves with both the rows and the columns, so that no cache is likely to have it.
    pub(crate) fn varies_in_both_directions(&self, access: &Access) -> bool {
        access.address.axes() >> (self.axes.len() - 2) == 0b11
    }

    /// The axes of each kind, with `fastest` as the last of its kind.
    pub(crate) fn reduced_and_kept(&self, fastest: Option<usize>) -> (Vec<usize>, Vec<usize>) {
        let mut axes = Vec::from_iter(0..self.axes.len());
        axes.sort_by_key(|&axis| Some(axis) == fastest);
        axes.into_iter().partition(|&axis| self.is_reduced(axis))
    }

    pub(crate) fn is_reduced(&self, axis: usize) -> bool {
        self.reduced & 1 << axis != 0
    }

    pub(crate) fn accesses_mut(&mut self) -> impl Iterator<Item = &mut Access> {
        let loads = self.exprs.iter_mut().filter_map(|expr| match &mut expr.kind {
            ExprKind::Load(access) => Some(access),
            _ => None,
        });
        loads.chain(self.stores.iter_mut().map(|store| &mut store.to))
    }

    /// Every index and address in the expressions and stores.
    pub(crate) fn indices(&self) -> impl Iterator<Item = &Size> {
        let read = self.exprs.iter().filter_map(|expr| match &expr.kind {
            ExprKind::Load(Access { address: index, .. }) | ExprKind::Index(index) | ExprKind::Literal(_, index) => {
                Some(index)
            }
            _ => None,
        });
        read.chain(self.stores.iter().map(|store| &store.to.address))
    }

    pub(crate) fn indices_mut(&mut self) -> impl Iterator<Item = &mut Size> {
        let read = self.exprs.iter_mut().filter_map(|expr| match &mut expr.kind {
            ExprKind::Load(Access { address: index, .. }) | ExprKind::Index(index) | ExprKind::Literal(_, index) => {
                Some(index)
            }
            _ => None,
        });
        read.chain(self.stores.iter_mut().map(|store| &mut store.to.address))
    }
}
