//! `rust!(path, [arguments], like)`: an operation that is a Rust function over slices.

use super::{Evaluator, Flow, Value};
use crate::diagnostic::{Locate, refuse};
use crate::origin::Origin;
use crate::syntax::{bare, comma_separated};
use std::rc::Rc;
use syn::Expr;
use tensor_compiler::graph::{self, DType, Type};
use tensor_compiler::routines::Foreign;
use tensor_compiler::size::Size;

impl Evaluator<'_> {
    pub(super) fn foreign_call(&mut self, call: &syn::Macro) -> Flow {
        let written = comma_separated(&call.tokens)?;
        let [function, arguments, like] = &written[..] else {
            refuse!("write `rust!(super::function, [arguments], like)`, where `like` has the result's shape and type");
        };
        if self.origin() != Origin::User {
            refuse!(
                "a `rust!` names a function as its own module sees it, so it cannot be imported; pass it in as a closure"
            );
        }
        let segments: Vec<String> = match bare(function) {
            Expr::Path(path)
                if path.qself.is_none() && path.path.segments.iter().all(|part| part.arguments.is_none()) =>
            {
                path.path.segments.iter().map(|part| part.ident.to_string()).collect()
            }
            _ => Vec::new(),
        };
        let name = segments.join("::");
        // The kernels are in a module inside the user's.
        let path = match segments.first().map(String::as_str).filter(|_| segments.len() > 1) {
            Some("super") => format!("super::{name}"),
            Some("crate") => name.clone(),
            Some(first) if first != "self" => format!("::{name}"),
            _ => refuse!(at function, "this is the path of a Rust function, from `super`, `crate` or a crate's name"),
        };
        let (given, like) = (self.eval(arguments)?, self.eval(like)?);
        let given = given.as_list().at(arguments)?;
        let mut operands = Vec::new();
        for argument in given {
            let operand = match argument {
                Value::Int(_) => self.tensor_as(argument, DType::U32),
                _ => self.tensor(argument),
            };
            operands.push(self.flattened(operand.at(arguments)?));
        }
        let Type { shape, dtype } = self.tensor(&like).map(|like| self.graph[like].ty())?;
        let are_sizes = given.iter().map(|argument| matches!(argument, Value::Int(_))).collect();
        let routine = Foreign { path, are_sizes, result: Type { shape: vec![Size::product(&shape)], dtype } };
        let tuple = self.graph.call(Rc::new(routine), &operands, &[]);
        let [result, has_panicked] = [0, 1].map(|position| self.graph.result(tuple, position));
        let (has_panicked, effects) = (self.graph.reshape(has_panicked, &[]), self.effects);
        self.guard_each_iteration(has_panicked, Size::ONE, format!("`{name}` has panicked"));
        self.effects = effects;
        Ok(Value::Tensor(self.graph.reshape(result, &shape)))
    }

    fn flattened(&mut self, tensor: graph::Value) -> graph::Value {
        self.graph.reshape(tensor, &[Size::product(&self.graph[tensor].shape)])
    }
}
