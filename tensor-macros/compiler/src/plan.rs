//! The plan: kernels over storages, in the order they run. Every back end prints code from it.

use crate::graph::{DType, Function, Guard, Number, Reduction, Role, Slide, Storage};
use crate::size::{Axes, ShapeText, Size};
use std::fmt;
use std::ops::Range;

#[derive(Debug)]
pub struct Plan {
    pub storages: Vec<Storage>,
    pub steps: Vec<Step>,
    /// Each comes before those inside it.
    pub loops: Vec<Loop>,
    pub guards: Vec<Guard>,
    /// The guards' values are known after this many steps, none of which writes state.
    pub unguarded_steps: usize,
    pub arena_bytes: usize,
}

/// Loops' counters are numbered as dimensions from here on, by their depth.
pub(crate) const FIRST_COUNTER: usize = 64;

/// Phases that run again and again, with the dimension `counter` at each value from 1 to `length`.
#[derive(Debug)]
pub struct Loop {
    pub phases: Range<usize>,
    pub counter: usize,
    pub length: Size,
}

#[derive(Debug)]
pub struct Step {
    pub kernel: Kernel,
    /// The storage behind each of the kernel's operands.
    pub operands: Vec<usize>,
    /// Steps of one phase are independent, and may run at the same time.
    pub phase: usize,
    /// The lines of the user's source that were fused into it.
    pub lines: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A map, or passes over the reduced axes.
    Loops(Formula),
    /// Stores to elements that indices choose, which it does in turn along its reduced axis.
    Scatter(Formula),
    /// The formula is its epilogue, whose axes are the batch axes, the rows and the columns.
    Product(Box<Product>, Formula),
    Attention(Box<Attention>),
}

/// Expressions that are evaluated and stored at each point of some axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    /// The extents.
    pub axes: Vec<Size>,
    /// The axes that every `Reduce` expression runs over.
    pub reduced: Axes,
    pub operands: Vec<DType>,
    /// Each refers only to earlier ones.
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
    /// As a `u32` it wraps.
    Index(Size),
    Apply(Function, Vec<usize>),
    Reduce(Reduction, usize),
    /// The product's element at this point.
    Product,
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
    /// The kernel also loads this element, so the store must come after every pass that does.
    pub in_place: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub depth: Size,
    /// If the first axis cuts the depth into pieces, their length.
    pub run: Option<i64>,
    pub lhs: Left,
    pub rhs: Matrix,
}

impl Product {
    /// The most steps that one batch sums over, at the bounds.
    pub(crate) fn longest_run(&self) -> Size {
        self.run.map_or(self.depth.clone(), Size::from)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Left {
    Matrix(Matrix),
    Patches(Box<Patches>),
}

impl Left {
    pub(crate) fn operand(&self) -> usize {
        match self {
            Left::Matrix(matrix) => matrix.operand,
            Left::Patches(patches) => patches.operand,
        }
    }

    pub(crate) fn offset(&self) -> &Size {
        match self {
            Left::Matrix(matrix) => &matrix.offset,
            Left::Patches(patches) => &patches.offset,
        }
    }
}

/// The windows of a strided image, as `Op::Patches` defines them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patches {
    pub operand: usize,
    /// The first element, in terms of the batch axes.
    pub offset: Size,
    /// Of images, rows, columns and channels.
    pub strides: [Size; 4],
    /// The image's rows and columns.
    pub sizes: [Size; 2],
    pub channels: Size,
    pub slides: [Slide; 2],
    pub transposed: bool,
}

/// The tensors have the names that the back ends' routines give them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// Batches, heads, heads of keys, queries, keys, and the widths of a key and a value.
    pub sizes: [Size; 7],
    pub scale: Number,
    pub is_causal: bool,
    pub is_backward: bool,
    pub operands: Vec<DType>,
    pub diagonal: Option<Access>,
    pub read: Vec<(&'static str, Rows)>,
    pub written: Vec<(&'static str, Rows)>,
}

/// A view of an operand by batches, heads and rows, with each row's elements side by side.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    pub operand: usize,
    pub offset: Size,
    pub strides: [Size; 3],
}

/// A strided view of an operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub operand: usize,
    /// The first element, in terms of the batch axes.
    pub offset: Size,
    pub rows: Stride,
    pub columns: Stride,
    /// Whether the columns can be read up to a multiple of 16.
    pub padded: bool,
}

/// Element `i` of an axis lies at `i / 16 * panel + i % 16 * element`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stride {
    pub panel: Size,
    pub element: Size,
}

impl<Source> ExprKind<Source> {
    pub(crate) fn inputs(&self) -> &[usize] {
        match self {
            ExprKind::Apply(_, inputs) => inputs,
            ExprKind::Reduce(_, input) => std::slice::from_ref(input),
            ExprKind::Load(_) | ExprKind::Constant(_) | ExprKind::Index(_) | ExprKind::Product => &[],
        }
    }
}

impl Kernel {
    pub(crate) fn formula(&self) -> Option<&Formula> {
        match self {
            Kernel::Loops(formula) | Kernel::Scatter(formula) | Kernel::Product(_, formula) => Some(formula),
            Kernel::Attention(_) => None,
        }
    }

    pub(crate) fn operands(&self) -> &[DType] {
        match self {
            Kernel::Loops(formula) | Kernel::Scatter(formula) | Kernel::Product(_, formula) => &formula.operands,
            Kernel::Attention(attention) => &attention.operands,
        }
    }

    /// How many points it works at.
    pub(crate) fn points(&self) -> Size {
        match self {
            Kernel::Loops(formula) | Kernel::Scatter(formula) | Kernel::Product(_, formula) => formula.points(),
            Kernel::Attention(attention) => Size::product(&attention.axes()),
        }
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = usize> {
        let (stores, results) = match self {
            Kernel::Loops(formula) | Kernel::Scatter(formula) | Kernel::Product(_, formula) => {
                (&formula.stores[..], &[][..])
            }
            Kernel::Attention(attention) => (&[][..], &attention.written[..]),
        };
        stores.iter().map(|store| store.to.operand).chain(results.iter().map(|(_, rows)| rows.operand))
    }
}

impl Attention {
    /// Batches, heads, queries and keys.
    pub(crate) fn axes(&self) -> [Size; 4] {
        [0, 1, 3, 4].map(|size| self.sizes[size].clone())
    }
}

impl Formula {
    pub(crate) fn points(&self) -> Size {
        Size::product(&self.axes)
    }

    /// The work at each point, roughly, in additions.
    pub(crate) fn point_cost(&self) -> i64 {
        let cost = |expr: &Expr| match expr.kind {
            ExprKind::Apply(function, _) => function.cost(),
            ExprKind::Load(_) | ExprKind::Reduce(..) => 2,
            ExprKind::Constant(_) | ExprKind::Index(_) | ExprKind::Product => 0,
        };
        (self.exprs.iter().map(cost).sum::<usize>() + 2 * self.stores.len()) as i64
    }

    /// For each expression, the axes that it varies along.
    pub(crate) fn varying_axes(&self) -> Vec<Axes> {
        let all: Axes = (1 << self.axes.len()) - 1;
        let mut varies: Vec<Axes> = Vec::new();
        for expr in &self.exprs {
            varies.push(match &expr.kind {
                ExprKind::Load(Access { address: index, .. }) | ExprKind::Index(index) => index.axes(),
                ExprKind::Constant(_) => 0,
                ExprKind::Apply(_, inputs) => inputs.iter().fold(0, |axes, &input| axes | varies[input]),
                ExprKind::Reduce(..) => all & !self.reduced,
                ExprKind::Product => all,
            });
        }
        varies
    }

    /// How many points those axes have.
    pub(crate) fn points_along(&self, axes: Axes) -> Size {
        Size::product(self.axes.iter().enumerate().filter(|(axis, _)| axes & 1 << axis != 0).map(|own| own.1))
    }

    pub(crate) fn loads(&self) -> impl Iterator<Item = &Access> {
        self.exprs.iter().filter_map(|expr| if let ExprKind::Load(access) = &expr.kind { Some(access) } else { None })
    }

    /// The loads, and then the stores.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.loads().chain(self.stores.iter().map(|store| &store.to))
    }

    /// An epilogue's batch axes, and its rows and columns.
    pub(crate) fn product_axes(&self) -> (&[Size], &[Size; 2]) {
        self.axes.split_last_chunk().expect("a product has rows and columns")
    }

    /// Every index and address in the expressions and stores.
    pub(crate) fn indices_mut(&mut self) -> impl Iterator<Item = &mut Size> {
        let read = self.exprs.iter_mut().filter_map(|expr| match &mut expr.kind {
            ExprKind::Load(access) => Some(&mut access.address),
            ExprKind::Index(index) => Some(index),
            _ => None,
        });
        read.chain(self.stores.iter_mut().map(|store| &mut store.to.address))
    }
}

impl Step {
    pub(crate) fn written(&self) -> impl Iterator<Item = usize> {
        self.kernel.written().map(|operand| self.operands[operand])
    }
}

impl Plan {
    /// The position of one of its own steps.
    pub(crate) fn number_of(&self, step: &Step) -> usize {
        self.steps.element_offset(step).expect("the step is this plan's")
    }

    pub(crate) fn loops_around(&self, step: &Step) -> impl Iterator<Item = &Loop> {
        self.loops.iter().filter(|around| around.phases.contains(&step.phase))
    }

    /// What a step computes, and how often.
    pub(crate) fn kind_of(&self, step: &Step) -> String {
        let kind = match &step.kernel {
            Kernel::Loops(Formula { axes, reduced: 0, .. }) => format!("map {}", ShapeText(axes)),
            Kernel::Loops(Formula { axes, reduced, .. }) => {
                let reduced = (0..axes.len()).filter(|axis| reduced & 1 << axis != 0).map(|axis| axes[axis].clone());
                format!("reduce {} over {}", ShapeText(axes), ShapeText(&reduced.collect::<Vec<_>>()))
            }
            Kernel::Scatter(formula) => format!("scatter {}", ShapeText(&formula.axes)),
            Kernel::Product(product, epilogue) => {
                let name = if matches!(product.lhs, Left::Patches(_)) { "convolution" } else { "product" };
                format!("{name} {} over {}", ShapeText(&epilogue.axes), product.longest_run())
            }
            Kernel::Attention(attention) => {
                let name = if attention.is_backward { "attention gradient" } else { "attention" };
                format!("{name} {}", ShapeText(&attention.axes()))
            }
        };
        self.loops_around(step).map(|around| format!("{} times ", around.length)).collect::<String>() + &kind
    }

    /// Checks that no phase races, that temporaries are written before they are read and share
    /// memory only across lifetimes, and that state waits for the guards.
    pub fn verify(&self) -> Result<(), String> {
        let mut users: Vec<Vec<usize>> = vec![Vec::new(); self.storages.len()];
        for (number, step) in self.steps.iter().enumerate() {
            step.operands.iter().for_each(|&storage| users[storage].push(number));
        }
        let fault = |storage: usize, what: &str| Err(format!("{} {what} in\n{self}", self.storages[storage].name));
        for (number, step) in self.steps.iter().enumerate() {
            for storage in step.written() {
                if users[storage].iter().any(|&other| other != number && self.steps[other].phase == step.phase) {
                    return fault(storage, "is used while it is written");
                }
                match self.storages[storage].role {
                    Role::Input | Role::Scalar => return fault(storage, "is read-only"),
                    Role::State if number < self.unguarded_steps => {
                        return fault(storage, "is written before the guards");
                    }
                    Role::Intermediate if number >= self.unguarded_steps && !self.guards.is_empty() => {
                        return fault(storage, "is written after the guards");
                    }
                    Role::Temporary | Role::Output | Role::Intermediate if users[storage][0] != number => {
                        return fault(storage, "is read too early");
                    }
                    _ => {}
                }
            }
        }
        // In order of birth, a temporary can collide only with those that are still alive.
        let mut alive: Vec<crate::memory::Lifetime> = Vec::new();
        for born in crate::memory::lifetimes(self) {
            alive.retain(|other| other.last >= born.first);
            let start = |storage: usize| self.storages[storage].offset;
            let apart = |a: &crate::memory::Lifetime, b: usize| start(a.storage) + a.bytes <= start(b);
            if alive.iter().any(|other| !apart(other, born.storage) && !apart(&born, other.storage)) {
                return fault(born.storage, "overlaps a live temporary");
            }
            alive.push(born);
        }
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let noun = if self.steps.len() == 1 { "kernel" } else { "kernels" };
        writeln!(f, "{} {noun}, {} bytes of temporaries", self.steps.len(), self.arena_bytes)?;
        for step in &self.steps {
            let names =
                |storages: Vec<usize>| storages.iter().map(|&s| &*self.storages[s].name).collect::<Vec<_>>().join(", ");
            let written: Vec<usize> = step.written().collect();
            let is_shown = |storage: &usize| !written.contains(storage) && self.storages[*storage].role != Role::Scalar;
            let read = step.operands.iter().copied().filter(is_shown).collect();
            let lines = step.lines.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
            let noun = if step.lines.len() == 1 { "line" } else { "lines" };
            let kind = self.kind_of(step);
            writeln!(f, "{:3}  {kind}: ({}) -> ({})  {noun} {lines}", step.phase, names(read), names(written))?;
        }
        Ok(())
    }
}
