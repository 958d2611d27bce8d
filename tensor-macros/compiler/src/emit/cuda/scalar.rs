//! Prints a kernel's expressions for one point. The CUDA compiler hoists what a loop does not change.

use super::instruction;
use crate::kernel::{Access, ExprKind, LoopNest};
use std::fmt::Write;

/// Statements for one scope. A matmul's sum is at `lane` of the pack `sums`, and a reduction's at `sum_lane` of `sums{expr}`.
pub(super) struct Statements<'a> {
    nest: &'a LoopNest,
    lane: &'a str,
    sum_lane: &'a str,
    is_defined: Vec<bool>,
    pub text: String,
}

impl<'a> Statements<'a> {
    pub fn new(nest: &'a LoopNest, lane: &'a str, sum_lane: &'a str) -> Self {
        Statements { nest, lane, sum_lane, is_defined: vec![false; nest.exprs.len()], text: String::new() }
    }

    /// The name of `expr`, which is printed first if it has not been.
    pub fn value(&mut self, expr: usize) -> String {
        if !self.is_defined[expr] {
            let (nest, dtype) = (self.nest, self.nest.exprs[expr].dtype);
            let code = match &nest.exprs[expr].kind {
                ExprKind::Constant(number) => instruction::constant(number.get(), dtype),
                ExprKind::Load(access) => format!("read(&{})", element(access)),
                ExprKind::Literal(_, index) if dtype.is_float() => {
                    format!("__uint_as_float(table{expr}[{}])", index.code())
                }
                ExprKind::Literal(_, index) => format!("table{expr}[{}]", index.code()),
                ExprKind::Index(index) => index.code(),
                ExprKind::Apply(function, inputs) => {
                    let names: Vec<String> = inputs.iter().map(|&input| self.value(input)).collect();
                    instruction::apply(*function, &names, nest.exprs[inputs[inputs.len() - 1]].dtype, dtype)
                }
                ExprKind::Matmul => format!("sums.of[{}]", self.lane),
                ExprKind::Reduce(..) => format!("sums{expr}[{}]", self.sum_lane),
            };
            self.define(expr, &code);
        }
        format!("v{expr}")
    }

    pub fn define(&mut self, expr: usize, code: &str) {
        let _ = writeln!(self.text, "const {} v{expr} = {code};", instruction::computed(self.nest.exprs[expr].dtype));
        self.is_defined[expr] = true;
    }
}

pub(super) fn element(access: &Access) -> String {
    format!("p{}[{}]", access.operand, access.address.code())
}
