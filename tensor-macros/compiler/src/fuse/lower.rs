//! Turns groups into kernels over storages.

use super::body::{Body, Member, Read};
use super::commit::Homes;
use super::group::Groups;
use super::producers::{compile_loop, results_of};
use super::{Fused, Setting};
use crate::graph::{ARENA, DType, Graph, Node, Op, Role, Storage, Value};
use crate::layout::Layout;
use crate::plan::{Access, Expr, ExprKind, Formula, Kernel, Left, Product, Step, Store};
use crate::size::Size;
use crate::strides::as_left;
use crate::{HashMap, HashSet};
use std::collections::BTreeSet;

pub(super) fn lower(all: Groups, mut homes: Homes, setting: Setting) -> Fused {
    let graph = &all.graph;
    let mut storages = graph.storages.clone();
    let shared: HashSet<Value> = all.groups.iter().flat_map(|group| group.sources.iter().copied()).collect();
    let operands = graph.values().filter(|&value| graph[value].op.is_product()).flat_map(|value| &graph[value].inputs);
    let matrices: HashMap<Value, (Value, Left)> =
        operands.map(|&operand| (operand, as_left(graph, operand).expect("a legal operand has strides"))).collect();
    let looked_up = all.groups.iter().flat_map(|group| &group.body.looked_up);
    let produced_from = graph.values().flat_map(|value| match &graph[value].op {
        Op::Attend(..) => &graph[value].inputs[..],
        Op::Scan(scan) => &graph[value].inputs[scan.carries..],
        _ => &[],
    });
    let viewed = produced_from.map(|&input| graph.viewed(input, Size::point(&graph[input].shape)).0);
    let strided: HashSet<Value> =
        matrices.values().map(|(base, _)| base).chain(looked_up).copied().chain(viewed).collect();
    let temporary = |storages: &mut Vec<Storage>, value: Value, layout: Layout| {
        let (name, node) = (format!("t{}", storages.len() - graph.storages.len()), &graph[value]);
        let (role, shape) = (Role::Temporary, node.shape.clone());
        storages.push(Storage { name, role, shape, dtype: node.dtype, layout, buffer: ARENA, offset: 0 });
        storages.len() - 1
    };

    // The pieces of a concatenation, the base of a scatter and the first carries are stored where the result will be.
    let mut carries: HashMap<(Value, usize), usize> = HashMap::default();
    for value in graph.values() {
        let mut assemble = |like: Value, axis: usize, pieces: &[Value], homes: &mut Homes| {
            let (storage, mut start) = (temporary(&mut storages, like, Layout::RowMajor), Size::ZERO);
            for (position, &piece) in pieces.iter().enumerate() {
                let within = Layout::Within { storage, whole: graph[like].shape.clone(), axis, start: start.clone() };
                let home = temporary(&mut storages, piece, within);
                storages[home].name = format!("{}.{position}", storages[storage].name);
                homes.entry(piece).or_default().push(home);
                start = start + graph[piece].shape.get(axis).unwrap_or(&Size::ONE);
            }
            storage
        };
        let inputs = &graph[value].inputs;
        let home = match &graph[value].op {
            Op::Concat(axis) => assemble(value, *axis, inputs, &mut homes),
            Op::Scatter(..) if !homes.contains_key(&value) => assemble(value, 0, &inputs[..1], &mut homes),
            Op::Scan(scan) => {
                for (position, &first) in inputs[..scan.carries].iter().enumerate() {
                    carries.insert((value, position), assemble(first, 0, &[first], &mut homes));
                }
                continue;
            }
            Op::Result(position) if let Some(&carry) = carries.get(&(inputs[0], *position)) => carry,
            _ => continue,
        };
        homes.insert(value, vec![home]);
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

    let mut bodies = HashMap::default();
    for (number, group) in all.groups.iter().enumerate() {
        let producer = group.body.members[0].value;
        let Op::Scan(scan) = &graph[producer].op else { continue };
        let inputs = graph[producer].inputs.iter().enumerate();
        let inputs = inputs.map(|(position, &input)| {
            Some(carries.get(&(producer, position)).map_or_else(|| home(graph, &homes, input), |&carry| carry))
        });
        let results = results_of(graph, group.body.members.iter().map(|member| member.value));
        let stacks =
            (0..scan.stacks().len()).map(|stack| results.get(&(scan.carries + stack)).map(|result| homes[result][0]));
        bodies.insert(number, compile_loop(scan, &inputs.chain(stacks).collect::<Vec<_>>(), &mut storages, setting));
    }

    let step = |body| {
        Lowering { graph, storages: &storages, homes: &homes, matrices: &matrices, operands: Vec::new() }.step(body)
    };
    let steps = all.groups.iter().map(|group| step(&group.body)).collect();
    let dependencies = all.groups.iter().map(|group| group.dependencies.iter().copied().collect()).collect();
    Fused { storages, guards: graph.guards.clone(), steps, bodies, dependencies }
}

fn home(graph: &Graph, homes: &Homes, value: Value) -> usize {
    if let Op::Load(storage) = graph[value].op { storage } else { homes[&value][0] }
}

/// The layout in which the kernel writes `member` from its first element to its last.
fn layout_as_written(member: &Member) -> Layout {
    let mut order: Vec<usize> = (0..member.index.len()).collect();
    order.sort_by_key(|&dim| member.index[dim].axes());
    let is_permutation = member.index.iter().all(|at| at.is(0) || at.as_axis().is_some());
    if is_permutation && !order.is_sorted() { Layout::Nested(order) } else { Layout::RowMajor }
}

pub(super) struct Lowering<'a> {
    pub graph: &'a Graph,
    storages: &'a [Storage],
    homes: &'a Homes,
    matrices: &'a HashMap<Value, (Value, Left)>,
    operands: Vec<usize>,
}

impl Lowering<'_> {
    fn step(mut self, body: &Body) -> Step {
        let first = &self.graph[body.members[0].value];
        let kernel = match &first.op {
            Op::Matmul | Op::Partials(_) => Kernel::Product(self.product(first).into(), self.formula(body)),
            Op::Attend(attention, is_backward) => {
                let results = results_of(self.graph, body.members.iter().map(|member| member.value));
                Kernel::Attention(self.attention(attention, *is_backward, &first.inputs, &results).into())
            }
            Op::Scatter(..) if body.reduced != 0 => Kernel::Scatter(merge_axes(self.formula(body))),
            _ => Kernel::Loops(merge_axes(self.formula(body))),
        };
        let is_work = |kind: &ExprKind<Read>| !kind.inputs().is_empty() || *kind == ExprKind::Product;
        let work_lines = body.exprs.iter().zip(&body.lines).filter(|own| is_work(&own.0.kind)).map(|own| *own.1);
        let lines: BTreeSet<u32> = work_lines.chain([self.graph.line_of(body.members[0].value)]).collect();
        Step { kernel, operands: self.operands, phase: 0, lines: lines.into_iter().collect() }
    }

    fn product(&mut self, node: &Node) -> Product {
        let depth = self.graph[node.inputs[0]].shape[node.shape.len() - 1].clone();
        let (lhs, Left::Matrix(rhs)) = (self.strided(node.inputs[0]), self.strided(node.inputs[1])) else {
            unreachable!("patches are always on the left")
        };
        Product { depth, run: if let Op::Partials(run) = node.op { Some(run) } else { None }, lhs, rhs }
    }

    fn formula(&mut self, body: &Body) -> Formula {
        let lookups: HashMap<usize, usize> =
            body.looked_up.iter().map(|&value| (value.0, self.operand(self.home(value)))).collect();
        let exprs = body.exprs.iter().map(|expr| self.expr(expr)).collect();
        let loaded = self.operands.len();
        let first = &self.graph[body.members[0].value].op;
        let mut stores = Vec::new();
        for member in body.members.iter().filter(|_| matches!(first, Op::Scatter(..)) || !first.is_assembled()) {
            for &home in self.homes.get(&member.value).into_iter().flatten() {
                let to = self.access(home, &member.index);
                stores.push(Store { in_place: to.operand < loaded, to, value: member.expr });
            }
        }
        let mut formula =
            Formula { axes: body.axes.clone(), reduced: body.reduced, operands: self.operand_types(), exprs, stores };
        if !lookups.is_empty() {
            formula.indices_mut().for_each(|index| *index = index.renumber_lookups(&|value| lookups[&value]));
        }
        formula
    }

    pub fn operand_types(&self) -> Vec<DType> {
        self.operands.iter().map(|&storage| self.storages[storage].dtype).collect()
    }

    fn expr(&mut self, expr: &Expr<Read>) -> Expr {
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

    pub fn home(&self, value: Value) -> usize {
        home(self.graph, self.homes, value)
    }

    pub fn access(&mut self, storage: usize, index: &[Size]) -> Access {
        let Storage { layout, shape, .. } = &self.storages[storage];
        Access { operand: self.operand(storage), address: layout.address(shape, index) }
    }

    pub fn operand(&mut self, storage: usize) -> usize {
        self.operands.iter().position(|&known| known == storage).unwrap_or_else(|| {
            self.operands.push(storage);
            self.operands.len() - 1
        })
    }
}

/// Drops axes of extent 1, and joins neighbours that every access walks as one.
fn merge_axes(mut formula: Formula) -> Formula {
    for outer in (0..formula.axes.len()).rev() {
        let mut axes = formula.axes.clone();
        let (extent, inner) = (axes.remove(outer), outer + 1);
        if !extent.is(1) {
            let Some(inner_extent) = axes.get(outer).cloned() else { continue };
            let continues = |index: &mut Size| match (index.stride(outer), index.stride(inner)) {
                (Some(long), Some(short)) => long == short * &inner_extent,
                _ => false,
            };
            if (formula.reduced >> outer ^ formula.reduced >> inner) & 1 != 0 || !formula.indices_mut().all(continues) {
                continue;
            }
            axes[outer] = extent * inner_extent;
        }
        let renumbered = |axis: usize| match axis.cmp(&outer) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(Size::ZERO),
            std::cmp::Ordering::Greater => Some(Size::axis(axis - 1, &axes[axis - 1])),
        };
        formula.indices_mut().for_each(|index| *index = index.substitute(&renumbered));
        formula.reduced = formula.reduced >> inner << outer | formula.reduced & ((1 << outer) - 1);
        formula.axes = axes;
    }
    formula
}
