//! Turns a group into a kernel over storages.

use super::axes::merge_axes;
use super::body::{Body, Read};
use super::homes::Homes;
use crate::HashMap;
use crate::graph::{self, DType, Graph, Node, Op, Storage, Value};
use crate::plan::{Access, Attention, Expr, ExprKind, Formula, Kernel, Product, Rows, Step, Store};
use crate::size::Size;
use crate::strides::{as_left, as_matrix, as_rows};
use std::collections::BTreeSet;

pub(super) fn lower(graph: &Graph, homes: &Homes, body: &Body) -> Step {
    Lowering { graph, homes, operands: Vec::new() }.step(body)
}

struct Lowering<'a> {
    graph: &'a Graph,
    homes: &'a Homes<'a>,
    /// The storage behind each operand so far.
    operands: Vec<usize>,
}

impl Lowering<'_> {
    fn step(mut self, body: &Body) -> Step {
        let first = &self.graph[body.first()];
        let kernel = match &first.op {
            Op::Matmul | Op::Partials(_) => Kernel::Product(self.product(first).into(), self.formula(body)),
            Op::Attend(attention, is_backward) => {
                Kernel::Attention(self.attention(attention, *is_backward, body).into())
            }
            Op::Scatter(..) if body.reduced != 0 => Kernel::Scatter(merge_axes(self.formula(body))),
            _ => Kernel::Loops(merge_axes(self.formula(body))),
        };
        let is_work = |kind: &ExprKind<Read>| !kind.inputs().is_empty() || *kind == ExprKind::Product;
        let work_lines = body.exprs.iter().zip(&body.lines).filter(|own| is_work(&own.0.kind)).map(|own| *own.1);
        let lines: BTreeSet<u32> = work_lines.chain([self.graph.line_of(body.first())]).collect();
        Step { kernel, operands: self.operands, phase: 0, lines: lines.into_iter().collect() }
    }

    fn product(&mut self, node: &Node) -> Product {
        let depth = self.graph[node.inputs[0]].shape[node.shape.len() - 1].clone();
        let (lhs, rhs) = (self.strided(node.inputs[0], as_left), self.strided(node.inputs[1], as_matrix));
        Product { depth, run: if let Op::Partials(run) = node.op { Some(run) } else { None }, lhs, rhs }
    }

    fn attention(&mut self, attention: &graph::Attention, is_backward: bool, body: &Body) -> Attention {
        let (graph, results) = (self.graph, body.results(self.graph));
        let (given, saved) = graph[body.first()].inputs.split_at(attention.operands());
        let (tensors, diagonal) = given.split_at(3 + usize::from(attention.has_mask));
        let [query, key, value] = [0, 1, 2].map(|position| &graph[tensors[position]].shape);

        let mut read = self.named_rows(&["query", "key", "value", "mask"], tensors);
        let diagonal = diagonal.first().map(|&scalar| {
            let (base, index) = graph.viewed(scalar, Vec::new());
            self.access(self.homes.first(base), &index)
        });
        read.extend(self.named_rows(&["output", "log_sum", "delta"], saved));

        let (names, heads): (&[_], _) = match is_backward {
            true => (&["query_gradient", "key_gradient", "value_gradient"], [&query[1], &key[1], &key[1]]),
            false => (&["output", "log_sum"], [&query[1]; 3]),
        };
        let written = results.iter().map(|(&position, &result)| {
            let (shape, heads) = (&self.graph[result].shape, heads[position]);
            let index =
                [Size::axis(0, &shape[0]), Size::axis(2, &shape[1]), Size::axis(1, heads) * shape[2].quotient(heads)];
            let Access { operand, address } = self.access(self.homes.first(result), &index);
            let strides = [0, 1, 2].map(|axis| address.stride(axis).expect("a result's home is row-major"));
            (names[position], Rows { operand, offset: address.substitute(&|_| Some(Size::ZERO)), strides })
        });
        Attention {
            written: written.collect(),
            sizes: [&query[0], &query[1], &key[1], &query[2], &key[2], &query[3], &value[3]].map(Size::clone),
            scale: attention.scale,
            is_causal: attention.is_causal,
            is_backward,
            operands: self.operand_types(),
            diagonal,
            read,
        }
    }

    fn named_rows(&mut self, names: &[&'static str], views: &[Value]) -> Vec<(&'static str, Rows)> {
        names.iter().zip(views).map(|(&name, &view)| (name, self.strided(view, as_rows))).collect()
    }

    fn formula(&mut self, body: &Body) -> Formula {
        let lookups: HashMap<usize, usize> =
            body.looked_up.iter().map(|&value| (value.0, self.operand(self.homes.first(value)))).collect();
        let exprs = body.exprs.iter().map(|expr| self.expr(expr)).collect();
        let loaded = self.operands.len();
        let first = &self.graph[body.first()].op;
        let mut stores = Vec::new();
        for member in body.members.iter().filter(|_| matches!(first, Op::Scatter(..)) || !first.is_assembled()) {
            for &home in self.homes.all(member.value) {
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

    fn operand_types(&self) -> Vec<DType> {
        self.operands.iter().map(|&storage| self.homes.storages[storage].dtype).collect()
    }

    fn expr(&mut self, expr: &Expr<Read>) -> Expr {
        let kind = match &expr.kind {
            ExprKind::Load((value, index)) => ExprKind::Load(self.access(self.homes.first(*value), index)),
            ExprKind::Constant(number) => ExprKind::Constant(*number),
            ExprKind::Index(index) => ExprKind::Index(index.clone()),
            ExprKind::Apply(function, inputs) => ExprKind::Apply(*function, inputs.clone()),
            ExprKind::Reduce(reduction, input) => ExprKind::Reduce(*reduction, *input),
            ExprKind::Product => ExprKind::Product,
        };
        Expr { kind, dtype: expr.dtype }
    }

    /// `view`, as `describe` finds it in its base's home.
    fn strided<T>(&mut self, view: Value, describe: fn(&Graph, Value, usize) -> Option<T>) -> T {
        let operand = self.operand(self.homes.first(self.graph.base(view)));
        describe(self.graph, view, operand).expect("a legal operand has strides")
    }

    fn access(&mut self, storage: usize, index: &[Size]) -> Access {
        let Storage { layout, shape, .. } = &self.homes.storages[storage];
        Access { operand: self.operand(storage), address: layout.address(shape, index) }
    }

    fn operand(&mut self, storage: usize) -> usize {
        self.operands.iter().position(|&known| known == storage).unwrap_or_else(|| {
            self.operands.push(storage);
            self.operands.len() - 1
        })
    }
}
