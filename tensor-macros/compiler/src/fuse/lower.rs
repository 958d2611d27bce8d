//! Turns a group into a kernel over storages.

use super::axes::merge_axes;
use super::buffers::Buffers;
use super::draft::{Draft, Read};
use crate::HashMap;
use crate::graph::opaque::{Opaque, View, Views};
use crate::graph::{DType, Graph, Op, Storage, Value};
use crate::kernel::views::{as_lhs, as_matrix, as_view};
use crate::kernel::{Access, Expr, ExprKind, Kernel, LoopNest, Matmul, OpaqueCall, Store, Table};
use crate::plan::Step;
use crate::size::Size;
use std::collections::BTreeSet;
use std::rc::Rc;

pub(super) fn lower(graph: &Graph, buffers: &Buffers, draft: &Draft) -> Step {
    Lowering { graph, buffers, operands: Vec::new() }.step(draft)
}

struct Lowering<'a> {
    graph: &'a Graph,
    buffers: &'a Buffers<'a>,
    /// The storage behind each operand so far.
    operands: Vec<usize>,
}

impl Lowering<'_> {
    fn step(mut self, draft: &Draft) -> Step {
        let first = &self.graph[draft.first()];
        let kernel = match &first.op {
            op if op.is_matmul() => Kernel::Matmul(self.matmul(draft.first()).into(), self.nest(draft)),
            Op::Opaque(opaque) => Kernel::Opaque(self.opaque(opaque, draft).into()),
            Op::Scatter(..) if draft.reduced != 0 => Kernel::Scatter(merge_axes(self.nest(draft))),
            _ => Kernel::Loops(merge_axes(self.nest(draft))),
        };
        let is_work = |kind: &ExprKind<Read>| !kind.inputs().is_empty() || *kind == ExprKind::Matmul;
        let work_lines =
            draft.exprs.iter().zip(&draft.lines).filter(|(expr, _)| is_work(&expr.kind)).map(|(_, &line)| line);
        let lines: BTreeSet<u32> = work_lines.chain([self.graph.line_of(draft.first())]).collect();
        Step { kernel: Rc::new(kernel), tiling: None, operands: self.operands, lines: lines.into_iter().collect() }
    }

    fn matmul(&mut self, value: Value) -> Matmul {
        let (graph, node) = (self.graph, &self.graph[value]);
        let k = self.graph[node.inputs[0]].shape[node.shape.len() - 1].clone();
        let (lhs, rhs) = (self.strided(node.inputs[0], as_lhs), self.strided(node.inputs[1], as_matrix));
        let mut table =
            |&input: &Value| Table { matrix: self.strided(input, as_matrix), shape: graph[input].shape.clone() };
        let tables = node.inputs[2..].iter().map(&mut table).collect();
        Matmul {
            k,
            piece: if let Op::SplitKMatmul { piece } = node.op { Some(piece) } else { None },
            lhs,
            rhs,
            may_round: graph.provenance_of(value).marks.may_round,
            quantization: if let Op::QuantizedMatmul(quantization) = node.op { Some(quantization) } else { None },
            tables,
        }
    }

    fn opaque(&mut self, opaque: &Opaque, draft: &Draft) -> OpaqueCall {
        let (graph, needed) = (self.graph, draft.results(self.graph));
        let inputs = graph[draft.first()].inputs.iter().map(|&input| self.strided(input, as_view)).collect();
        let results = (0..opaque.results.len()).map(|position| Some(self.result(*needed.get(&position)?))).collect();
        OpaqueCall { routine: opaque.routine.clone(), views: Views { inputs, results }, operands: self.operand_types() }
    }

    fn result(&mut self, result: Value) -> View {
        let (shape, dtype) = (self.graph[result].shape.clone(), self.graph[result].dtype);
        let Access { operand, address } = self.access(self.buffers.first(result), &Size::point(&shape));
        let strides =
            (0..shape.len()).map(|axis| address.stride(axis).expect("a result is stored row-major")).collect();
        View { operand, dtype, shape, offset: address.substitute(&|_| Some(Size::ZERO)), strides }
    }

    fn nest(&mut self, draft: &Draft) -> LoopNest {
        let lookups: HashMap<usize, usize> =
            draft.looked_up.iter().map(|&value| (value.0, self.operand(self.buffers.first(value)))).collect();
        let exprs = draft.exprs.iter().map(|expr| self.expr(expr)).collect();
        let loaded = self.operands.len();

        let mut stores = Vec::new();
        for member in &draft.members {
            let value = member.expr.expect("a nest computes each of its members");
            for &buffer in self.buffers.all(member.value) {
                let to = self.access(buffer, &member.index);
                stores.push(Store { in_place: to.operand < loaded, to, value });
            }
        }
        let mut nest = LoopNest {
            axes: draft.axes.clone(),
            reduced: draft.reduced,
            operands: self.operand_types(),
            exprs,
            stores,
        };
        if !lookups.is_empty() {
            nest.indices_mut().for_each(|index| *index = index.renumber_lookups(&|value| lookups[&value]));
        }
        nest
    }

    fn operand_types(&self) -> Vec<DType> {
        self.operands.iter().map(|&storage| self.buffers.storages[storage].dtype).collect()
    }

    fn expr(&mut self, expr: &Expr<Read>) -> Expr {
        let kind = match &expr.kind {
            ExprKind::Load((value, index)) => ExprKind::Load(self.access(self.buffers.first(*value), index)),
            ExprKind::Constant(number) => ExprKind::Constant(*number),
            ExprKind::Literal(numbers, index) => ExprKind::Literal(Rc::clone(numbers), index.clone()),
            ExprKind::Index(index) => ExprKind::Index(index.clone()),
            ExprKind::Apply(function, inputs) => ExprKind::Apply(*function, inputs.clone()),
            ExprKind::Reduce(reduction, input) => ExprKind::Reduce(*reduction, *input),
            ExprKind::Matmul => ExprKind::Matmul,
        };
        Expr { kind, dtype: expr.dtype }
    }

    /// Describes how `view` lies in its base's buffer, which becomes an operand of the kernel.
    fn strided<T>(&mut self, view: Value, describe: fn(&Graph, Value, usize) -> Option<T>) -> T {
        let operand = self.operand(self.buffers.first(self.graph.base(view)));
        describe(self.graph, view, operand).expect("a legal operand has strides")
    }

    fn access(&mut self, storage: usize, index: &[Size]) -> Access {
        let Storage { layout, shape, .. } = &self.buffers.storages[storage];
        Access { operand: self.operand(storage), address: layout.address(shape, index) }
    }

    fn operand(&mut self, storage: usize) -> usize {
        self.operands.iter().position(|&known| known == storage).unwrap_or_else(|| {
            self.operands.push(storage);
            self.operands.len() - 1
        })
    }
}
