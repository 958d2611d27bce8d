//! A kernel under construction: its axes, and its roots as expressions of one point of them.

use crate::graph::layout::PANEL;
use crate::graph::{DType, Function, Graph, Layout, Op, Value};
use crate::kernel::views::Element;
use crate::kernel::{Expr, ExprKind};
use crate::size::{Axes, Size};
use crate::target::Fusion;
use crate::{HashMap, HashSet};
use std::collections::BTreeMap;
use tensor_abi::{GROUP, Lines, Quantization};

/// An element of a value that is in memory.
pub(super) type Read = (Value, Vec<Size>);

/// A root that the kernel computes.
pub(super) struct Member {
    pub value: Value,
    /// The index of the element that the kernel computes at its current point.
    pub index: Vec<Size>,
    /// The expression that computes the element. A tuple, its results and a concatenation have none.
    pub expr: Option<usize>,
}

#[derive(Default)]
pub(super) struct Draft {
    pub axes: Vec<Size>,
    pub reduced: Axes,
    pub members: Vec<Member>,
    pub exprs: Vec<Expr<Read>>,
    /// For each expression, how many sweeps over the reduced axes come before it.
    sweeps: Vec<usize>,
    /// For each expression, the line that made it.
    pub lines: Vec<u32>,
    /// The index tensors that the kernel reads. Within a `Size`, each goes by the number of its value.
    pub looked_up: Vec<Value>,
    known: HashMap<Read, usize>,
}

/// The graph, and which of its values are roots.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub graph: &'a Graph,
    pub roots: &'a [bool],
}

impl Scope<'_> {
    /// The value whose elements are the points at which `root` does its work.
    fn domain(self, root: Value) -> Value {
        match self.graph[root].op {
            Op::Reduce(..) => self.graph[root].inputs[0],
            Op::Scatter(..) => self.graph[root].inputs[2],
            _ => root,
        }
    }
}

impl Draft {
    /// A kernel over the points of `root`.
    pub fn new(scope: Scope, root: Value) -> Draft {
        let mut draft = Draft { axes: scope.graph[scope.domain(root)].shape.clone(), ..Draft::default() };
        let member = draft.member_at(scope, root, draft.point()).expect("a first root conflicts with nothing");
        draft.accept(member);
        draft
    }

    pub fn member(&self, value: Value) -> Option<&Member> {
        self.members.iter().find(|member| member.value == value)
    }

    /// The root that the kernel was opened for, which decides its kind.
    pub fn first(&self) -> Value {
        self.members[0].value
    }

    /// The results of the kernel's first root that are used, by position.
    pub fn results(&self, graph: &Graph) -> BTreeMap<usize, Value> {
        let result = |member: &Member| {
            if let Op::Result(position) = graph[member.value].op { Some((position, member.value)) } else { None }
        };
        self.members.iter().filter_map(result).collect()
    }

    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        self.exprs.iter().filter_map(|expr| if let ExprKind::Load(read) = &expr.kind { Some(read) } else { None })
    }

    pub fn is_matmul(&self) -> bool {
        self.exprs.first().is_some_and(|first| first.kind == ExprKind::Matmul)
    }

    /// Adds `root`, unless it needs this kernel's values at other points, or other reduced axes.
    pub fn try_add(&mut self, scope: Scope, root: Value, limits: Fusion) -> bool {
        if scope.graph[self.first()].op.is_assembled() {
            return false;
        }
        let domain = scope.domain(root);
        let aligned = || (scope.graph[domain].shape == self.axes).then(|| self.point());
        let Some(index) = self.follow(scope, domain, root, &mut HashSet::default()).or_else(aligned) else {
            return false;
        };
        if let Op::Reduce(_, axes) = &scope.graph[root].op
            && !self.can_reduce(&index, axes)
        {
            return false;
        }
        if scope.graph[root].op == Op::Copy && self.scatters(&index) {
            return false;
        }
        let (length, lookups) = (self.exprs.len(), self.looked_up.len());
        match self.member_at(scope, root, index) {
            Some(member)
                if self.has_room(limits)
                    && member.0.expr.is_some_and(|expr| self.sweeps[expr] <= limits.most_sweeps) =>
            {
                self.accept(member);
                true
            }
            _ => {
                self.exprs.truncate(length);
                self.sweeps.truncate(length);
                self.lines.truncate(length);
                self.looked_up.truncate(lookups);
                self.known.retain(|_, &mut expr| expr < length);
                false
            }
        }
    }

    /// Whether neighbouring points lie far apart in a row-major value with that `index`, and the elements that share
    /// their cache lines come only much later. A kernel of its own copies that much faster.
    fn scatters(&self, index: &[Size]) -> bool {
        let (Some(axis), Some(last)) =
            (self.axes.iter().rposition(|size| !size.is(1)), index.iter().rfind(|at| !at.is(0)))
        else {
            return false;
        };
        let at =
            |position: i64| last.substitute(&|other| Some(if other == axis { position.into() } else { Size::ZERO }));
        last.stride(axis).is_none() && self.axes[axis].bound() > PANEL && at(PANEL - 1) == at(0)
    }

    /// Whether the kernel's expressions, and its streams with one more root, stay within `limits`.
    fn has_room(&self, limits: Fusion) -> bool {
        let moves = |index: &[Size]| index.iter().any(|at| at.axes() != 0);
        let loads = self.reads().filter(|(_, index)| moves(index)).count();
        let roots = self.members.iter().filter(|member| moves(&member.index)).count();
        self.exprs.len() <= limits.most_exprs && loads + roots < limits.most_streams
    }

    /// Adds one of the results of this kernel's first root.
    pub fn add_result(&mut self, value: Value) {
        self.members.push(Member { value, index: Vec::new(), expr: None });
    }

    fn point(&self) -> Vec<Size> {
        Size::point(&self.axes)
    }

    /// The element of `value` that a member's element flows into, one to one.
    fn follow(&self, scope: Scope, value: Value, root: Value, seen: &mut HashSet<Value>) -> Option<Vec<Size>> {
        if scope.roots[value.0] && value != root {
            return self.member(value).map(|member| member.index.clone());
        }
        let node = &scope.graph[value];
        match &node.op {
            _ if !seen.insert(value) => None,
            Op::Apply(_) | Op::Copy => node.inputs.iter().find_map(|&input| self.follow(scope, input, root, seen)),
            Op::Move(movement) => {
                let index = self.follow(scope, node.inputs[0], root, seen)?;
                movement.result_index(&index, &node.shape, &scope.graph[node.inputs[0]].shape)
            }
            _ => None,
        }
    }

    /// A kernel takes on a reduction of its innermost axes, or one more over the same axes.
    fn can_reduce(&self, index: &[Size], reduced_dims: &[usize]) -> bool {
        let (reduced, kept) = split_axes(index, reduced_dims);
        let is_innermost = kept >> reduced.trailing_zeros().min(63) == 0;
        let fits = if self.reduced == 0 { is_innermost } else { self.reduced == reduced };
        fits && reduced != 0 && reduced & kept == 0 && !self.is_matmul()
    }

    /// Builds the expressions of `root`. Also gives the axes that it reduces.
    fn member_at(&mut self, scope: Scope, root: Value, mut index: Vec<Size>) -> Option<(Member, Axes)> {
        let (node, mut reduced) = (&scope.graph[root], 0);
        let expr = match &node.op {
            op if op.is_matmul() => self.push(scope, root, ExprKind::Matmul, node.dtype),
            Op::Scatter(axis, mode) => {
                let term = self.element(scope, node.inputs[2], &index)?;
                reduced = index[*axis].axes();
                index[*axis] = self.look_up(scope, node.inputs[1], &index, &node.shape[*axis])?;
                if let Some(combine) = mode.function() {
                    let old = self.push(scope, root, ExprKind::Load((root, index.clone())), node.dtype);
                    self.push(scope, root, ExprKind::Apply(combine, vec![old, term]), node.dtype)
                } else {
                    term
                }
            }
            op if op.is_assembled() => return Some((Member { value: root, index, expr: None }, 0)),
            Op::Reduce(reduction, dims) => {
                let input = self.element(scope, node.inputs[0], &index)?;
                reduced = split_axes(&index, dims).0;
                dims.iter().for_each(|&dim| index[dim] = Size::ZERO);
                self.push(scope, root, ExprKind::Reduce(*reduction, input), node.dtype)
            }
            _ => self.compute(scope, root, &index)?,
        };
        Some((Member { value: root, index, expr: Some(expr) }, reduced))
    }

    fn accept(&mut self, (member, reduced): (Member, Axes)) {
        self.reduced |= reduced;
        self.members.push(member);
    }

    fn element(&mut self, scope: Scope, value: Value, index: &[Size]) -> Option<usize> {
        if scope.roots[value.0]
            && let Some(member) = self.member(value)
        {
            return member.expr.filter(|_| member.index == index);
        }
        let read = (value, index.to_vec());
        if let Some(&expr) = self.known.get(&read) {
            return Some(expr);
        }
        let expr = if scope.roots[value.0] || matches!(scope.graph[value].op, Op::Load(_)) {
            self.push(scope, value, ExprKind::Load(read.clone()), scope.graph[value].dtype)
        } else {
            self.compute(scope, value, index)?
        };
        self.known.insert(read, expr);
        Some(expr)
    }

    fn compute(&mut self, scope: Scope, value: Value, index: &[Size]) -> Option<usize> {
        let node = &scope.graph[value];
        let source_shape = || &scope.graph[node.inputs[0]].shape;
        let kind = match &node.op {
            Op::Constant(number) => ExprKind::Constant(*number),
            Op::Literal(numbers) => ExprKind::Literal(numbers.clone(), Layout::RowMajor.address(&node.shape, index)),
            Op::Copy => return self.element(scope, node.inputs[0], index),
            Op::Size(size) => ExprKind::Index(size.clone()),
            Op::Iota => ExprKind::Index(index[0].clone()),
            Op::Apply(function) => {
                let inputs = node.inputs.iter().map(|&input| self.element(scope, input, index));
                ExprKind::Apply(*function, inputs.collect::<Option<_>>()?)
            }
            // A chain of movements is followed in one step, since no root bounds its length.
            Op::Move(_) => {
                let (source, index) = scope.graph.viewed(value, index.to_vec());
                return self.element(scope, source, &index);
            }
            Op::Pad(window, filler) => {
                // Outside the window, the nearest element is read and then discarded.
                let span = (&source_shape()[window.axis] - 1) * window.step + 1;
                let (distance, step) = (&index[window.axis] - window.start_at(index), Size::from(window.step));
                let mut nearest = index.to_vec();
                nearest[window.axis] = distance.clamped(&span).quotient(&step);
                let element = self.element(scope, node.inputs[0], &nearest)?;
                let mut inside = self.compare(scope, value, Function::Lt, [distance.clone(), span]);
                if window.step > 1 {
                    let on_step = self.compare(scope, value, Function::Eq, [distance.remainder(&step), Size::ZERO]);
                    inside =
                        self.push(scope, value, ExprKind::Apply(Function::And, vec![inside, on_step]), DType::Bool);
                }
                let filler = self.push(scope, value, ExprKind::Constant(*filler), node.dtype);
                ExprKind::Apply(Function::Select, vec![inside, element, filler])
            }
            Op::Gather(axis) => {
                let mut chosen = index.to_vec();
                chosen[*axis] = self.look_up(scope, node.inputs[1], index, &source_shape()[*axis])?;
                return self.element(scope, node.inputs[0], &chosen);
            }
            Op::Dequantize(quantization) => return self.dequantized(scope, value, *quantization, index),
            _ => unreachable!("{:?} is never inlined", node.op),
        };
        Some(self.push(scope, value, kind, node.dtype))
    }

    /// Takes one code out of its word, as `Quantization::code` does, and scales it.
    fn dequantized(&mut self, scope: Scope, value: Value, quantization: Quantization, index: &[Size]) -> Option<usize> {
        let (&[codes, scales, ..], [line, k]) = (&scope.graph[value].inputs[..], index) else {
            unreachable!("a weight has lines")
        };
        let part = |length: usize| k.quotient(&(length as i64).into());
        let group = if quantization.lines == Lines::Filters { Size::ZERO } else { part(GROUP) };
        let word = self.element(scope, codes, &[line.clone(), part(quantization.codes_in_a_word())])?;
        let scale = self.element(scope, scales, &[line.clone(), group])?;

        let upper_half = if quantization.bits == 4 { part(4).remainder(&2.into()) * 4 } else { Size::ZERO };
        let shift = self.push(scope, value, ExprKind::Index(k.remainder(&4.into()) * 8 + upper_half), DType::U32);
        let half = 1 << (quantization.bits - 1);
        let [mask, sign, bias] = [2 * half - 1, half - quantization.bias(), half]
            .map(|number| self.push(scope, value, ExprKind::Constant(f64::from(number).into()), DType::U32));
        let mut apply = |function, inputs: &[usize], dtype| {
            self.push(scope, value, ExprKind::Apply(function, inputs.into()), dtype)
        };
        let steps =
            [(Function::ShiftRight, shift), (Function::BitAnd, mask), (Function::BitXor, sign), (Function::Sub, bias)];
        let code = steps.into_iter().fold(word, |code, (function, other)| apply(function, &[code, other], DType::U32));
        let signed = apply(Function::Reinterpret, &[code], DType::I32);
        let float = apply(Function::Cast, &[signed], DType::F32);
        Some(apply(Function::Mul, &[float, scale], DType::F32))
    }

    /// Reads an element of `indices` from memory. That fails if this same kernel computes them.
    fn look_up(&mut self, scope: Scope, indices: Value, index: &[Size], extent: &Size) -> Option<Size> {
        let Element { base, address, .. } = Element::of(scope.graph, indices, index.to_vec());
        self.looked_up.push(base);
        self.member(base).is_none().then(|| address.looked_up(base.0, extent))
    }

    /// Compares as `u32`, so a negative index is above every size.
    fn compare(&mut self, scope: Scope, origin: Value, function: Function, sides: [Size; 2]) -> usize {
        let sides = sides.map(|side| self.push(scope, origin, ExprKind::Index(side), DType::U32));
        self.push(scope, origin, ExprKind::Apply(function, sides.to_vec()), DType::Bool)
    }

    fn push(&mut self, scope: Scope, origin: Value, kind: ExprKind<Read>, dtype: DType) -> usize {
        let before = kind.inputs().iter().map(|&input| self.sweeps[input]).max().unwrap_or(0);
        self.sweeps.push(before + usize::from(matches!(kind, ExprKind::Reduce(..))));
        self.lines.push(scope.graph.line_of(origin));
        self.exprs.push(Expr { kind, dtype });
        self.exprs.len() - 1
    }
}

/// The axes that `index` uses in `dims`, and those that it uses elsewhere.
fn split_axes(index: &[Size], dims: &[usize]) -> (Axes, Axes) {
    index.iter().enumerate().fold((0, 0), |(inside, outside), (dim, at)| {
        if dims.contains(&dim) { (inside | at.axes(), outside) } else { (inside, outside | at.axes()) }
    })
}
