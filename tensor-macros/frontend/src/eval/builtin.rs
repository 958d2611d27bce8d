//! Finds and calls the operations that are written in Rust. `builtins/` defines them.

use super::{Arguments, Callee, Evaluator, Value};
use crate::diagnostic::{Blame, Result, Topic, advice, refuse};
use crate::origin::Origin;
use tensor_compiler::graph::Function;

/// The definitions that an evaluator knows, beside the compiler's elementwise functions.
pub struct Builtins {
    pub public: &'static [&'static [Definition]],
    pub for_the_library: &'static [&'static [Definition]],
    /// The public builtins whose first argument may be a block.
    pub for_blocks: &'static [&'static [Definition]],
}

#[derive(Clone, Copy)]
pub enum Builtin {
    Elementwise(&'static str, Function),
    Listed(&'static Definition),
}

pub struct Definition {
    name: &'static str,
    /// The parameters' names, separated by spaces. A default is `None`, a `bool` or an integer, as in `dim=-1`.
    parameters: &'static str,
    run: fn(&mut Evaluator, &[Value]) -> Result<Value>,
    /// The library's function that the name means instead if the first argument is a tensor.
    for_a_tensor: Option<&'static str>,
}

impl Definition {
    pub const fn or_for_a_tensor(self, function: &'static str) -> Definition {
        Definition { for_a_tensor: Some(function), ..self }
    }
}

pub const fn define(
    name: &'static str,
    parameters: &'static str,
    run: fn(&mut Evaluator, &[Value]) -> Result<Value>,
) -> Definition {
    Definition { name, parameters, run, for_a_tensor: None }
}

impl Builtins {
    /// Whether `block.name(..)` can mean a builtin, rather than a misspelt field.
    pub fn takes_blocks(&self, name: &str) -> bool {
        self.for_blocks.iter().copied().flatten().any(|definition| definition.name == name)
    }

    pub fn named(&self, name: &str, from: Origin) -> Option<Builtin> {
        let hidden = if from == Origin::Library { self.for_the_library } else { &[] };
        let listed = self.public.iter().chain(hidden).copied().flatten().find(|definition| definition.name == name);
        listed.map(Builtin::Listed).or_else(|| {
            Function::named()
                .find(|(known, _)| *known == name)
                .map(|(name, function)| Builtin::Elementwise(name, function))
        })
    }

    pub fn public_names(&self) -> impl Iterator<Item = &'static str> {
        let listed = self.public.iter().copied().flatten().map(|definition| definition.name);
        listed.chain(Function::named().map(|(name, _)| name))
    }

    pub fn public_signatures(&self) -> impl Iterator<Item = String> {
        self.public_names().filter_map(|name| self.named(name, Origin::User)).map(|builtin| {
            let (name, parameters) = builtin.signature();
            let written =
                |(name, default): (&str, Option<_>)| default.map_or(name.into(), |value| format!("{name} = {value}"));
            format!("{name}({})", parameters.into_iter().map(written).collect::<Vec<_>>().join(", "))
        })
    }
}

impl Builtin {
    /// The builtin's name, and each parameter's name and default.
    fn signature(self) -> (&'static str, Vec<(&'static str, Option<&'static str>)>) {
        let (name, parameters) = match self {
            Builtin::Listed(definition) => (definition.name, definition.parameters),
            Builtin::Elementwise(name, Function::Pow) => (name, "input exponent"),
            Builtin::Elementwise(name, function) => {
                (name, ["input", "input other", "condition input other"][function.arity() - 1])
            }
        };
        let split = |written: &'static str| {
            written.split_once('=').map_or((written, None), |(name, default)| (name, Some(default)))
        };
        (name, parameters.split_whitespace().map(split).collect())
    }

    /// Whether `arguments` name only the builtin's parameters, and leave out only those that have a default.
    pub fn fits(self, arguments: Arguments) -> bool {
        let (name, parameters) = self.signature();
        let names: Vec<&str> = parameters.iter().map(|(name, _)| *name).collect();
        let is_there =
            |(given, (_, default)): (&Option<Value>, &(&str, Option<&str>))| given.is_some() || default.is_some();
        arguments.bind(name, &names).is_ok_and(|given| given.iter().zip(&parameters).all(is_there))
    }

    pub fn call(self, evaluator: &mut Evaluator, arguments: Arguments) -> Result<Value> {
        if let Builtin::Listed(Definition { for_a_tensor: Some(name), .. }) = self
            && let Some(Value::Tensor(_)) = arguments.positional.first()
        {
            let function = evaluator.items.library_function(name, Origin::Library).expect("the library has it");
            return evaluator.call_function(function, None, arguments);
        }
        let (name, parameters) = self.signature();
        let names: Vec<&str> = parameters.iter().map(|(name, _)| *name).collect();
        let given = (evaluator.origin() != Origin::Library).then(|| arguments.clone());
        let result = arguments.bind(name, &names).and_then(|bound| {
            let mut values = Vec::new();
            for (given, (parameter, default)) in bound.into_iter().zip(parameters) {
                let Some(value) = given.or_else(|| default.map(default_value)) else {
                    refuse!(
                        "`{name}({})` needs the argument `{parameter}`{}",
                        names.join(", "),
                        advice(Topic::Usage, name)
                    );
                };
                values.push(value);
            }
            self.run(evaluator, &values)
        });
        match (result, given) {
            (Err(fault), Some(given)) => {
                Err(evaluator.explain(fault, &Callee { name, parameters: &names, is_operation: true }, given))
            }
            (result, _) => result,
        }
    }

    fn run(self, evaluator: &mut Evaluator, values: &[Value]) -> Result<Value> {
        let result = match self {
            Builtin::Listed(definition) => (definition.run)(evaluator, values),
            Builtin::Elementwise(_, function) => evaluator.apply(function, values),
        };
        // A blamed position would refer to a call that the builtin itself made, as `map` does, so it is dropped.
        result.map_err(|fault| fault.change_blame(|blame| matches!(blame, Blame::Parameter(_)).then_some(blame)))
    }
}

fn default_value(written: &str) -> Value {
    match written {
        "None" => Value::None,
        "true" | "false" => Value::Bool(written == "true"),
        _ => Value::Int(written.parse::<i64>().expect("any other default is an integer").into()),
    }
}
