//! Goes on after a mistake, to find those that do not follow from it.
//!
//! A failed statement poisons each variable that it would have set. Reading one fails without a message.

use super::{Evaluator, Flow, Stop, Value};
use crate::diagnostic::Fault;
use crate::origin::Origin;
use crate::syntax::{as_ident, bare, item_name, split_named, words};
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::{Expr, Stmt};

impl Evaluator<'_> {
    /// Adds the mistakes in the later `statements` to `fault`, which comes from the first.
    pub(super) fn check_remaining(&mut self, mut fault: Fault, statements: &[Stmt]) -> Fault {
        let mut goes_on = self.poison(&statements[0]);
        for statement in &statements[1..] {
            if !goes_on || !self.looks_further(&fault) {
                break;
            }
            match self.statement(statement) {
                Ok(_) => {}
                Err(Stop::Fault(other)) => (fault, goes_on) = (fault.and(other), self.poison(statement)),
                Err(_) => break,
            }
        }
        fault
    }

    /// Evaluates `expr`. If that fails, the error includes the mistakes in its `neighbours`.
    pub(super) fn eval_beside<'e>(&mut self, expr: &Expr, neighbours: impl IntoIterator<Item = &'e Expr>) -> Flow {
        self.eval(expr).map_err(|stop| self.check_also(stop, neighbours))
    }

    pub(super) fn check_also<'e>(&mut self, stop: Stop, others: impl IntoIterator<Item = &'e Expr>) -> Stop {
        let Stop::Fault(mut fault) = stop else { return stop };
        for other in others {
            if self.looks_further(&fault)
                && let Err(Stop::Fault(further)) = self.eval(split_named(other).1)
            {
                fault = fault.and(further);
            }
        }
        Stop::Fault(fault)
    }

    /// Whether to look for more mistakes. In the library or imported code, all would point at the same call.
    pub fn looks_further(&self, fault: &Fault) -> bool {
        self.origin() == Origin::User && !fault.is_final()
    }

    /// Poisons the variables that `statement` would have set. Gives whether the next statement would surely have run.
    fn poison(&mut self, statement: &Stmt) -> bool {
        if self.origin() != Origin::User {
            return false;
        }
        let mut effects = Effects::default();
        effects.visit_stmt(statement);
        // `x.unsqueeze_(0);` was meant to change `x`.
        if let Stmt::Expr(Expr::MethodCall(call), _) = statement
            && let Some(variable) = as_ident(&call.receiver).and_then(|name| self.variable(&name.to_string()))
            && matches!(*variable.value.borrow(), Value::Tensor(_) | Value::List(_) | Value::Gradients(_))
        {
            effects.assigned.insert(variable.name.clone());
        }
        for name in effects.assigned {
            match self.variable(&name) {
                Some(variable) => drop(variable.value.replace(Value::Poisoned)),
                None => self.define(&name, Value::Poisoned, true),
            }
        }
        let mut declared = Declared::default();
        match statement {
            Stmt::Local(local) => declared.visit_pat(&local.pat),
            Stmt::Item(item) => declared.names.extend(item_name(item).map(ToString::to_string)),
            _ => {}
        }
        declared.dimensions.retain(|name| name.starts_with(char::is_uppercase) && !self.knows(name));
        declared.names.iter().chain(&declared.dimensions).for_each(|name| self.define(name, Value::Poisoned, true));
        !effects.may_leave
    }
}

#[derive(Default)]
struct Declared {
    names: Vec<String>,
    dimensions: BTreeSet<String>,
}

impl Visit<'_> for Declared {
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.names.push(pattern.ident.to_string());
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        words(call.tokens.clone(), &mut self.dimensions);
    }
}

#[derive(Default)]
struct Effects {
    assigned: BTreeSet<String>,
    may_leave: bool,
}

impl Effects {
    fn assign(&mut self, target: &Expr) {
        match bare(target) {
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                elems.iter().for_each(|part| self.assign(part));
            }
            Expr::Index(index) => self.assign(&index.expr),
            Expr::Field(field) if matches!(field.member, syn::Member::Unnamed(_)) => self.assign(&field.base),
            other => self.assigned.extend(as_ident(other).map(ToString::to_string)),
        }
    }

    /// A named argument assigns nothing.
    fn visit_arguments<'e>(&mut self, callee: &'e Expr, arguments: impl IntoIterator<Item = &'e Expr>) {
        arguments.into_iter().chain([callee]).for_each(|argument| self.visit_expr(split_named(argument).1));
    }
}

impl Visit<'_> for Effects {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Call(call) => return self.visit_arguments(&call.func, &call.args),
            Expr::MethodCall(call) => return self.visit_arguments(&call.receiver, &call.args),
            Expr::Assign(assign) => self.assign(&assign.left),
            Expr::Binary(binary) if is_assignment(binary.op) => self.assign(&binary.left),
            Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => self.may_leave = true,
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}

fn is_assignment(operator: syn::BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&&*text)
}
