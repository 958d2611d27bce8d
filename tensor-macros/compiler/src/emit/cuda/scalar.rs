//! Prints a kernel's expressions for one point. The CUDA compiler hoists what a loop does not change.

use super::instruction;
use crate::kernel::{Access, ExprKind, LoopNest, Store};
use std::fmt::Write;

/// Statements for one scope. Reductions are taken to be variables of an outer one.
pub(super) struct Statements<'a> {
    nest: &'a LoopNest,
    is_defined: Vec<bool>,
    pub text: String,
}

impl<'a> Statements<'a> {
    pub fn new(nest: &'a LoopNest) -> Self {
        let is_defined = nest.exprs.iter().map(|expr| matches!(expr.kind, ExprKind::Reduce(..))).collect();
        Statements { nest, is_defined, text: String::new() }
    }

    /// The name of `expr`, which is printed first if it has not been.
    pub fn value(&mut self, expr: usize) -> String {
        if !self.is_defined[expr] {
            let (nest, dtype) = (self.nest, self.nest.exprs[expr].dtype);
            let code = match &nest.exprs[expr].kind {
                ExprKind::Constant(number) => instruction::constant(number.get(), dtype),
                ExprKind::Load(access) => element(access),
                ExprKind::Literal(_, index) if dtype.is_float() => {
                    format!("__uint_as_float(table{expr}[{}])", index.code())
                }
                ExprKind::Literal(_, index) => format!("table{expr}[{}]", index.code()),
                ExprKind::Index(index) => index.code(),
                ExprKind::Apply(function, inputs) => {
                    let names: Vec<String> = inputs.iter().map(|&input| self.value(input)).collect();
                    instruction::apply(*function, &names, nest.exprs[inputs[inputs.len() - 1]].dtype, dtype)
                }
                ExprKind::Matmul => "sum".into(),
                ExprKind::Reduce(..) => unreachable!("a reduction is declared before its sweep"),
            };
            self.define(expr, &code);
        }
        format!("v{expr}")
    }

    pub fn define(&mut self, expr: usize, code: &str) {
        let _ = writeln!(self.text, "const {} v{expr} = {code};", instruction::computed(self.nest.exprs[expr].dtype));
        self.is_defined[expr] = true;
    }

    /// Prints the values of `stores`, and gives the assignments, which must all come after those.
    pub fn assignments(&mut self, stores: &[&Store]) -> String {
        stores.iter().map(|store| format!("{} = {};\n", element(&store.to), self.value(store.value))).collect()
    }

    pub fn finish(mut self, stores: &[&Store]) -> String {
        let assignments = self.assignments(stores);
        self.text + &assignments
    }
}

pub(super) fn element(access: &Access) -> String {
    format!("p{}[{}]", access.operand, access.address.code())
}
