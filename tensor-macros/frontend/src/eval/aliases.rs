//! Type aliases, and the const parameters that they and structs declare.

use super::{Arguments, Evaluator, Value};
use crate::diagnostic::{Fault, Locate, Result, refuse};
use crate::syntax::{self, Argument, parameter_names, type_name};
use syn::{ConstParam, Expr, Generics, Ident, ItemType, Type};

impl Evaluator<'_> {
    /// Runs `inside` on the type that `ty` stands for, among the names of the alias's own module. The
    /// dimensions of a signature are shared with it in both directions.
    pub fn through_aliases<T>(&mut self, ty: &Type, inside: impl FnOnce(&mut Self, &Type) -> Result<T>) -> Result<T> {
        let items = self.items;
        let Some((origin, alias)) = type_name(ty).and_then(|name| items.alias(&name.to_string(), self.origin())) else {
            return inside(self, ty);
        };
        items.without_aliases(ty, self.origin())?;
        let written = arguments_by_parameter(&alias.ident, &alias.generics, ty)?;
        let given =
            written.iter().map(|argument| argument.as_ref().map_or(Ok(None), |argument| self.known_argument(argument)));
        let given = given.collect::<Result<Vec<_>>>()?;
        let parameters: Vec<String> =
            alias.generics.const_params().map(|parameter| parameter.ident.to_string()).collect();

        let mut shared = self.frame().variables.clone();
        shared.retain(|variable| {
            items.constant(&variable.name, origin).is_none() && !parameters.contains(&variable.name)
        });
        let count = shared.len();
        self.enter(origin, shared)?;
        let result = self.define_known(alias, &written, given).and_then(|()| self.through_aliases(&alias.ty, inside));
        let declared = self.frame_mut().variables.split_off(count);
        let result = self.leave(result).at(ty);
        let (alias_arguments, dimensions): (Vec<_>, Vec<_>) =
            declared.into_iter().partition(|variable| parameters.contains(&variable.name));
        self.frame_mut().variables.extend(dimensions);
        let result = result?;
        for (name, written) in parameters.iter().zip(&written) {
            if let (Some(written), Some(found)) =
                (written, alias_arguments.iter().rfind(|variable| variable.name == *name))
            {
                let value = found.value.borrow().clone();
                if !self.match_argument(written, &value)? {
                    refuse!(at written, "`{name}` of `{}` is {} here", alias.ident, self.show(&value));
                }
            }
        }
        Ok(result)
    }

    /// Defines the alias's parameters that have an argument or a default. The others are inferred
    /// from the matched value.
    fn define_known(&mut self, alias: &ItemType, written: &[Option<Expr>], given: Vec<Option<Value>>) -> Result<()> {
        for ((parameter, written), given) in alias.generics.const_params().zip(written).zip(given) {
            let takes_default = written.is_none() && parameter.default.is_some() && self.frame().inferred.is_empty();
            if given.is_some() || takes_default {
                self.define_parameter(&alias.ident, &alias.generics, parameter, given)?;
            } else {
                self.frame_mut().inferred.push(parameter.ident.to_string());
            }
        }
        Ok(())
    }

    /// The arguments of `ty`, for a struct or an alias with these `generics`.
    pub fn type_arguments(&mut self, generics: &Generics, ty: &Type) -> Result<(Vec<Argument>, Arguments)> {
        check_readable(generics)?;
        let (written, mut arguments) = (syntax::type_arguments(ty)?, Arguments::default());
        for argument in &written {
            arguments.push(argument.name.as_ref(), self.constant(&argument.value)?).at(&argument.value)?;
        }
        Ok((written, arguments))
    }

    /// Gives each const parameter its argument or its default, in the frame of `owner`.
    pub fn define_parameters(&mut self, owner: &Ident, generics: &Generics, given: Arguments) -> Result<Vec<Value>> {
        let names = parameter_names(generics);
        let given = given.bind(&owner.to_string(), &names.iter().map(String::as_str).collect::<Vec<_>>())?;
        let pairs = generics.const_params().zip(given);
        pairs.map(|(parameter, given)| self.define_parameter(owner, generics, parameter, given)).collect()
    }

    fn define_parameter(
        &mut self,
        owner: &Ident,
        generics: &Generics,
        parameter: &ConstParam,
        given: Option<Value>,
    ) -> Result<Value> {
        let name = parameter.ident.to_string();
        let value = match (given, &parameter.default) {
            (Some(value), _) => value,
            (None, Some((_, default))) => self.constant(default)?,
            (None, None) => {
                refuse!("`{owner}![{}]` needs `{}`", parameter_names(generics).join(", "), name.to_lowercase())
            }
        };
        let value = self.conform(value, &parameter.ty, &format!("`{}` of `{owner}`", name.to_lowercase()))?;
        self.define(&name, value.clone(), false);
        Ok(value)
    }
}

/// Fails without a message if a parameter is not `const`, since its declaration has the error.
fn check_readable(generics: &Generics) -> Result<()> {
    if generics.const_params().count() == generics.params.len() { Ok(()) } else { Err(Fault::consequence()) }
}

/// What `ty` gives for each const parameter of `owner`, unevaluated.
pub(super) fn arguments_by_parameter(owner: &Ident, generics: &Generics, ty: &Type) -> Result<Vec<Option<Expr>>> {
    check_readable(generics)?;
    let written = syntax::type_arguments(ty)?;
    if written.is_empty() {
        return Ok(vec![None; generics.params.len()]);
    }
    let (names, mut positions) = (parameter_names(generics), Arguments::default());
    for (position, argument) in written.iter().enumerate() {
        positions.push(argument.name.as_ref(), Value::int(position)).at(&argument.value)?;
    }
    let positions = positions.bind(&owner.to_string(), &names.iter().map(String::as_str).collect::<Vec<_>>()).at(ty)?;
    Ok(positions.iter().map(|position| Some(written[position.as_ref()?.as_count().ok()?].value.clone())).collect())
}
