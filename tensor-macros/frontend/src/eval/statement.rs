//! Blocks, bindings, assignments and control flow.

use super::discarding::is_unread_mode;
use super::{Evaluator, Flow, Stop, Value};
use crate::diagnostic::{Locate, Result, refuse};
use crate::origin::Origin;
use crate::syntax::{as_ident, as_name, bare};
use syn::{Expr, Pat, Stmt};

impl Evaluator<'_> {
    pub(super) fn block(&mut self, block: &syn::Block) -> Flow {
        self.statements(&block.stmts, true)
    }

    /// Evaluates `statements` in a new scope. The last one gives the result, if the result `is_used`.
    fn statements(&mut self, statements: &[Stmt], is_used: bool) -> Flow {
        self.scoped(|this| {
            let mut value = Value::unit();
            for (position, statement) in statements.iter().enumerate() {
                let result = match statement {
                    Stmt::Expr(expr, None) if !is_used || position + 1 < statements.len() => this.discard(expr),
                    Stmt::Local(local) if is_unread_mode(local, &statements[position + 1..]) => this.local(local, true),
                    _ => this.statement(statement),
                };
                value = match result {
                    Err(Stop::Fault(fault)) => return Err(this.check_remaining(fault, &statements[position..]).into()),
                    other => other?,
                };
            }
            Ok(value)
        })
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let outer = self.frame().variables.len();
        let value = inside(self);
        self.frame_mut().variables.truncate(outer);
        value
    }

    pub(super) fn statement(&mut self, statement: &Stmt) -> Flow {
        match statement {
            Stmt::Expr(expr, None) => return self.eval(expr),
            Stmt::Expr(expr, Some(_)) => return self.discard(expr),
            Stmt::Local(local) => return self.local(local, matches!(local.pat, Pat::Wild(_))),
            Stmt::Macro(call) => drop(self.macro_call(&call.mac).at(&call.mac)?),
            Stmt::Item(syn::Item::Const(item)) => {
                let value = self.eval(&item.expr)?;
                let value = self.conform(value, &item.ty, &format!("`{}`", item.ident)).at(&item.expr)?;
                self.define(&item.ident.to_string(), value, false);
            }
            Stmt::Item(item) => refuse!(at item, "declare this in the module, outside any function"),
        }
        Ok(Value::unit())
    }

    fn local(&mut self, local: &syn::Local, is_dropped: bool) -> Flow {
        let Some(init) = local.init.as_ref().filter(|init| init.diverge.is_none()) else {
            refuse!(at local, "a `let` in a model is `let pattern = value;`; to choose the value, write `let x = if ..`");
        };
        let value = self.eval(&init.expr)?;
        if is_dropped {
            self.check_dropped(&value, &init.expr)?;
        }
        self.bind(&local.pat, value)?;
        Ok(Value::unit())
    }

    pub(super) fn bind(&mut self, pattern: &Pat, value: Value) -> Result<()> {
        let parts = match pattern {
            Pat::Wild(_) => return Ok(()),
            Pat::Ident(name) if name.subpat.is_none() => {
                self.record_name(&name.ident, &value);
                self.define(&name.ident.to_string(), value, name.mutability.is_some());
                return Ok(());
            }
            Pat::Type(typed) => {
                let what = as_name(&typed.pat).map_or("this".into(), |name| format!("`{name}`"));
                let value = self.conform(value, &typed.ty, &what).at(&typed.ty)?;
                return self.bind(&typed.pat, value);
            }
            Pat::Paren(inner) => return self.bind(&inner.pat, value),
            Pat::Reference(inner) => return self.bind(&inner.pat, value),
            Pat::Tuple(tuple) => &tuple.elems,
            Pat::Slice(array) => &array.elems,
            _ => refuse!(at pattern, "a pattern in a model is a name, `_`, or a tuple or array of patterns"),
        };
        if !matches!(value, Value::List(_) | Value::Block(_) | Value::Range(_)) {
            refuse!(at pattern, "this pattern has {} parts, but the value is {}", parts.len(), self.describe(&value));
        }
        let mut items = self.elements(&value).at(pattern)?;
        if let Some(rest) = parts.iter().position(|part| matches!(part, Pat::Rest(_)))
            && items.len() + 1 >= parts.len()
        {
            items.splice(rest..rest + items.len() + 1 - parts.len(), [Value::unit()]);
        }
        if items.len() != parts.len() {
            refuse!(at pattern, "this pattern has {} parts, but the value is {}", parts.len(), self.show(&Value::List(items.into())));
        }
        let named = parts.iter().zip(items).filter(|(part, _)| !matches!(part, Pat::Rest(_)));
        named.into_iter().try_for_each(|(part, item)| self.bind(part, item))
    }

    fn record_name(&mut self, name: &syn::Ident, value: &Value) {
        if let (Value::Tensor(tensor), true) = (value, self.origin() != Origin::Library && self.iterations.is_empty()) {
            self.graph.names.push((name.to_string(), *tensor));
        }
    }

    pub(super) fn assignment(&mut self, assign: &syn::ExprAssign) -> Flow {
        let value = self.eval(&assign.right)?;
        if matches!(bare(&assign.left), Expr::Infer(_)) {
            self.check_dropped(&value, &assign.right)?;
        }
        self.assign(&assign.left, value)
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Value) -> Flow {
        let (container, position) = match bare(target) {
            Expr::Infer(_) => return Ok(Value::unit()),
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                let items = value.as_list()?;
                if items.len() != elems.len() {
                    refuse!("this assigns {} values to {} places", items.len(), elems.len());
                }
                return elems
                    .iter()
                    .zip(items)
                    .try_fold(Value::unit(), |_, (part, item)| self.assign(part, item.clone()));
            }
            Expr::Index(index) => (&index.expr, self.eval(&index.index)?),
            Expr::Field(field) => match &field.member {
                syn::Member::Unnamed(position) => (&field.base, Value::int(position.index as usize)),
                syn::Member::Named(_) => (&field.base, Value::None),
            },
            _ => {
                self.note_effect();
                if let Some(name) = as_ident(target) {
                    self.record_name(name, &value);
                }
                match as_ident(target).and_then(|name| self.variable(&name.to_string())) {
                    Some(variable) if variable.mutable => variable.value.replace(value),
                    Some(variable) => {
                        refuse!(at target, "`{0}` is not mutable; declare it as `mut {0}`", variable.name)
                    }
                    None if let Some(name) = as_ident(target).filter(|name| !self.knows(&name.to_string())) => {
                        refuse!(at target, "there is no `{name}` here; declare it with `let {name} = ..`")
                    }
                    None => refuse!(at target, "only a variable can be assigned to"),
                };
                return Ok(Value::unit());
            }
        };
        let whole = self.eval(container)?;
        let mut items = match &whole {
            Value::List(items) => items.to_vec(),
            Value::Tensor(_) => {
                refuse!(at target, "tensors are values, so a part of one cannot be assigned to; use `if_else` or `masked_fill`")
            }
            Value::Optimizer(_) => {
                refuse!(at target, "the host sets an optimizer's hyperparameters, and `.assign(value)` writes its state")
            }
            _ => refuse!(at target, "a field cannot be assigned to with `=`; write a buffer with `.assign(value)`"),
        };
        let position = super::index::position(&position, items.len())?;
        items[position] = value;
        let changed = self.derived_from([&whole], Value::List(items.into()));
        self.assign(container, changed)
    }

    pub(super) fn branch(&mut self, branch: &syn::ExprIf) -> Flow {
        if self.eval(&branch.cond)?.as_bool().at(&branch.cond)? {
            return self.block(&branch.then_branch);
        }
        branch.else_branch.as_ref().map_or(Ok(Value::unit()), |(_, otherwise)| self.eval(otherwise))
    }

    pub(super) fn for_loop(&mut self, repeated: &syn::ExprForLoop) -> Flow {
        let source = self.eval(&repeated.expr)?;
        for item in self.elements(&source).at(&repeated.expr)? {
            let pass = self.scoped(|this| {
                this.bind(&repeated.pat, item)?;
                this.statements(&repeated.body.stmts, false)
            });
            match pass {
                Ok(_) | Err(Stop::Continue) => {}
                Err(Stop::Break) => break,
                Err(stop) => return Err(stop),
            }
        }
        Ok(Value::unit())
    }
}
