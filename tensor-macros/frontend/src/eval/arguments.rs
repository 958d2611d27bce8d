//! A call's arguments, by position and by name.

use super::{Evaluator, Flow, Value};
use crate::diagnostic::{Blame, Locate, Result, Topic, hint, refuse};
use crate::syntax::split_named;
use syn::{Expr, Ident};

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Value>,
    named: Vec<(String, Value)>,
}

impl Arguments {
    pub fn positional(positional: Vec<Value>) -> Arguments {
        Arguments { positional, named: Vec::new() }
    }

    pub fn push(&mut self, name: Option<&Ident>, value: Value) -> Result<()> {
        match name {
            Some(name) => self.named.push((name.to_string(), value)),
            None if self.named.is_empty() => self.positional.push(value),
            None => refuse!("an argument without a name cannot follow a named one"),
        }
        Ok(())
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.positional.iter_mut().chain(self.named.iter_mut().map(|(_, value)| value))
    }

    /// The argument, if any, that was given for each of `callee`'s `parameters`.
    pub fn bind(self, callee: &str, parameters: &[&str]) -> Result<Vec<Option<Value>>> {
        if self.positional.len() > parameters.len() {
            let (given, taken) = (self.positional.len(), parameters.join(", "));
            let most =
                if parameters.len() == 1 { "1 argument".into() } else { format!("{} arguments", parameters.len()) };
            refuse!(blaming Blame::Position(parameters.len()), "`{callee}({taken})` takes at most {most}, but was given {given}");
        }
        let mut bound: Vec<Option<Value>> = self.positional.into_iter().map(Some).collect();
        bound.resize(parameters.len(), None);
        for (name, value) in self.named {
            let Some(position) = parameters.iter().position(|parameter| *parameter == name) else {
                let hint = hint(Topic::Argument, &name, parameters.iter().copied());
                refuse!(blaming Blame::Label(name.clone()), "`{callee}({})` has no argument `{name}`{hint}", parameters.join(", "));
            };
            if bound[position].replace(value).is_some() {
                refuse!(blaming Blame::Label(name.clone()), "`{name}` of `{callee}({})` is given twice", parameters.join(", "));
            }
        }
        Ok(bound)
    }
}

impl Evaluator<'_> {
    pub fn arguments<'e>(&mut self, written: impl IntoIterator<Item = &'e Expr>) -> Flow<Arguments> {
        let (mut arguments, mut written) = (Arguments::default(), written.into_iter());
        while let Some(argument) = written.next() {
            let (name, value) = split_named(argument);
            let value = self.eval_beside(value, written.by_ref())?;
            arguments.push(name, value).at(argument)?;
        }
        Ok(arguments)
    }
}
