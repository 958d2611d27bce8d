//! Turns groups into kernels over storages.

use super::Fused;
use super::body::{Body, Member};
use super::commit::Homes;
use super::group::Groups;
use crate::graph::{ARENA, Graph, Op, Role, Storage, Value};
use crate::layout::Layout;
use crate::plan::{Access, Expr, ExprKind, Kernel, Left, Product, Step, Store};
use crate::size::Size;
use crate::strides::as_left;
use std::collections::{BTreeSet, HashMap, HashSet};

pub(super) fn lower(all: Groups, mut homes: Homes) -> Fused {
    let graph = &all.graph;
    let mut storages = graph.storages.clone();
    let shared: HashSet<Value> = all.groups.iter().flat_map(|group| group.sources.iter().copied()).collect();
    let operands = graph.values().filter(|&value| graph[value].op.is_product()).flat_map(|value| &graph[value].inputs);
    let matrices: HashMap<Value, (Value, Left)> =
        operands.map(|&operand| (operand, as_left(graph, operand).expect("a legal operand has strides"))).collect();
    let looked_up = all.groups.iter().flat_map(|group| &group.body.looked_up);
    let strided: HashSet<Value> = matrices.values().map(|(base, _)| base).chain(looked_up).copied().collect();
    let temporary = |storages: &mut Vec<Storage>, value: Value, layout: Layout| {
        let (name, node) = (format!("t{}", storages.len() - graph.storages.len()), &graph[value]);
        let (role, shape) = (Role::Temporary, node.shape.clone());
        storages.push(Storage { name, role, shape, dtype: node.dtype, layout, buffer: ARENA, offset: 0 });
        storages.len() - 1
    };

    // The pieces of a concatenation, and the base of a scatter, are stored where the result will be.
    for value in graph.values() {
        let (axis, pieces) = match graph[value].op {
            Op::Concat(axis) => (axis, &graph[value].inputs[..]),
            Op::Scatter(axis) => (axis, &graph[value].inputs[..1]),
            _ => continue,
        };
        let (storage, mut start) = (temporary(&mut storages, value, Layout::RowMajor), Size::ZERO);
        homes.insert(value, vec![storage]);
        for (position, &piece) in pieces.iter().enumerate() {
            let within = Layout::Within { storage, whole: graph[value].shape.clone(), axis, start: start.clone() };
            let home = temporary(&mut storages, piece, within);
            storages[home].name = format!("{}.{position}", storages[storage].name);
            homes.entry(piece).or_default().push(home);
            start = start + &graph[piece].shape[axis];
        }
    }

    // A value's first home is the one that other kernels read. Strides count on it being row-major.
    for member in
        all.groups.iter().flat_map(|group| &group.body.members).filter(|member| shared.contains(&member.value))
    {
        let (own, is_strided) = (homes.entry(member.value).or_default(), strided.contains(&member.value));
        if own.first().is_none_or(|&home| is_strided && storages[home].layout != Layout::RowMajor) {
            let layout = if is_strided { Layout::RowMajor } else { layout_as_written(member) };
            own.insert(0, temporary(&mut storages, member.value, layout));
        }
    }

    let step = |body| {
        Lowering { graph, storages: &storages, homes: &homes, matrices: &matrices, operands: Vec::new() }.step(body)
    };
    let steps = all.groups.iter().map(|group| step(&group.body)).collect();
    let dependencies = all.groups.iter().map(|group| group.dependencies.iter().copied().collect()).collect();
    Fused { storages, guards: graph.guards.clone(), steps, dependencies }
}

/// The layout in which the kernel writes `member` from its first element to its last.
fn layout_as_written(member: &Member) -> Layout {
    let mut order: Vec<usize> = (0..member.index.len()).collect();
    order.sort_by_key(|&dim| member.index[dim].axes());
    let is_permutation = member.index.iter().all(|at| at.is(0) || at.as_axis().is_some());
    if is_permutation && !order.is_sorted() { Layout::Nested(order) } else { Layout::RowMajor }
}

struct Lowering<'a> {
    graph: &'a Graph,
    storages: &'a [Storage],
    homes: &'a Homes,
    matrices: &'a HashMap<Value, (Value, Left)>,
    operands: Vec<usize>,
}

impl Lowering<'_> {
    fn step(mut self, body: &Body) -> Step {
        let first = &self.graph[body.members[0].value];
        let product = body.is_product().then(|| {
            let depth = self.graph[first.inputs[0]].shape[body.axes.len() - 1].clone();
            let (lhs, Left::Matrix(rhs)) = (self.strided(first.inputs[0]), self.strided(first.inputs[1])) else {
                unreachable!("patches are always on the left")
            };
            Product { depth, run: if let Op::Partials(run) = first.op { Some(run) } else { None }, lhs, rhs }
        });
        let lookups: HashMap<usize, usize> =
            body.looked_up.iter().map(|&value| (value.0, self.operand(self.home(value)))).collect();
        let exprs: Vec<Expr> = body.exprs.iter().map(|expr| self.expr(expr)).collect();
        let loaded = self.operands.len();
        let mut stores = Vec::new();
        for member in body.members.iter().filter(|_| !matches!(first.op, Op::Concat(_))) {
            for &home in self.homes.get(&member.value).into_iter().flatten() {
                let to = self.access(home, &member.index);
                stores.push(Store { in_place: to.operand < loaded, to, value: member.expr });
            }
        }
        let is_work = |(expr, _): &(&Expr, &u32)| !expr.kind.inputs().is_empty() || expr.kind == ExprKind::Product;
        let work_lines = exprs.iter().zip(&body.lines).filter(is_work).map(|(_, &line)| line);
        let lines: BTreeSet<u32> = work_lines.chain([self.graph.line_of(body.members[0].value)]).collect();

        let operands = self.operands.iter().map(|&storage| self.storages[storage].dtype).collect();
        let mut kernel = Kernel { axes: body.axes.clone(), reduced: body.reduced, product, operands, exprs, stores };
        if !lookups.is_empty() {
            kernel.indices_mut().for_each(|index| *index = index.renumber_lookups(&|value| lookups[&value]));
        }
        if kernel.product.is_none() {
            merge_axes(&mut kernel);
        }
        Step { kernel, operands: self.operands, phase: 0, lines: lines.into_iter().collect() }
    }

    fn expr(&mut self, expr: &Expr<super::body::Read>) -> Expr {
        let kind = match &expr.kind {
            ExprKind::Load((value, index)) => ExprKind::Load(self.access(self.home(*value), index)),
            ExprKind::Constant(number) => ExprKind::Constant(*number),
            ExprKind::Index(index) => ExprKind::Index(index.clone()),
            ExprKind::Apply(function, inputs) => ExprKind::Apply(*function, inputs.clone()),
            ExprKind::Reduce(reduction, input) => ExprKind::Reduce(*reduction, *input),
            ExprKind::Product => ExprKind::Product,
        };
        Expr { kind, dtype: expr.dtype }
    }

    fn strided(&mut self, operand: Value) -> Left {
        let (base, mut view) = self.matrices[&operand].clone();
        let operand = self.operand(self.home(base));
        match &mut view {
            Left::Matrix(matrix) => matrix.operand = operand,
            Left::Patches(patches) => patches.operand = operand,
        }
        view
    }

    fn home(&self, value: Value) -> usize {
        if let Op::Load(storage) = self.graph[value].op { storage } else { self.homes[&value][0] }
    }

    fn access(&mut self, storage: usize, index: &[Size]) -> Access {
        let Storage { layout, shape, .. } = &self.storages[storage];
        Access { operand: self.operand(storage), address: layout.address(shape, index) }
    }

    fn operand(&mut self, storage: usize) -> usize {
        self.operands.iter().position(|&known| known == storage).unwrap_or_else(|| {
            self.operands.push(storage);
            self.operands.len() - 1
        })
    }
}

/// Drops axes of extent 1, and joins neighbours that every access walks as one.
fn merge_axes(kernel: &mut Kernel) {
    for outer in (0..kernel.axes.len()).rev() {
        let mut axes = kernel.axes.clone();
        let (extent, inner) = (axes.remove(outer), outer + 1);
        if !extent.is(1) {
            let Some(inner_extent) = axes.get(outer).cloned() else { continue };
            let continues = |index: &mut Size| match (index.stride(outer), index.stride(inner)) {
                (Some(long), Some(short)) => long == short * &inner_extent,
                _ => false,
            };
            if (kernel.reduced >> outer ^ kernel.reduced >> inner) & 1 != 0 || !kernel.indices_mut().all(continues) {
                continue;
            }
            axes[outer] = extent * inner_extent;
        }
        let renumbered = |axis: usize| match axis.cmp(&outer) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(Size::ZERO),
            std::cmp::Ordering::Greater => Some(Size::axis(axis - 1, &axes[axis - 1])),
        };
        kernel.indices_mut().for_each(|index| *index = index.substitute(&renumbered));
        kernel.reduced = kernel.reduced >> inner << outer | kernel.reduced & ((1 << outer) - 1);
        kernel.axes = axes;
    }
}
