//! The checks of what may stand anywhere within an item: fields, statements, expressions, patterns and types.

use super::Checker;
use super::attributes::{OF_A_FIELD, OF_A_HYPERPARAMETER, OF_A_STATE};
use crate::diagnostic::{Topic, advice};
use crate::syntax::{comma_separated, function_type, integer_limit, is_public, item_name, type_name, words};
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::{Attribute, GenericParam, Ident, Item, Pat, PathArguments, Stmt, Type};

/// The language's own types that have no parameters.
const PLAIN_TYPES: [&str; 14] =
    ["f32", "f64", "u32", "u8", "bool", "usize", "isize", "i32", "i64", "str", "DType", "Self", "State", "ScalarState"];

impl Visit<'_> for Checker<'_> {
    /// An attribute arrives here only from a place that takes none.
    fn visit_attribute(&mut self, attribute: &Attribute) {
        self.attributes(std::slice::from_ref(attribute), &[]);
    }

    /// Within a function, the evaluator refuses all items but constants.
    fn visit_item(&mut self, item: &Item) {
        if let Item::Const(item) = item {
            self.refuse_any(
                Some(&item.vis).filter(|visibility| is_public(visibility)),
                "the host sees only the module's constants",
            );
            self.visit_item_const(item);
        }
    }

    fn visit_item_const(&mut self, item: &syn::ItemConst) {
        self.refuse_any(item.modifiers.defaultness.as_ref(), "a constant is a plain `const`; remove this");
        self.refuse_any(item.generics.params.first(), "a constant takes no parameters; write a function");
        visit::visit_item_const(self, item);
    }

    fn visit_field(&mut self, field: &syn::Field) {
        let is_state = type_name(&field.ty).is_some_and(|name| name == "State" || name == "ScalarState");
        let (known, instead) = match (self.in_optimizer, is_state) {
            (false, _) => (OF_A_FIELD, "a field gets its first values from `#[init(..)]`"),
            (true, false) => (OF_A_HYPERPARAMETER, "a hyperparameter gets its first value from `#[default(..)]`"),
            (true, true) => (OF_A_STATE, "an optimizer's state starts at zero"),
        };
        self.attributes(&field.attrs, known);
        self.refuse_any(field.default.as_ref().map(|(_, value)| value), instead);
        self.visit_type(&field.ty);
    }

    fn visit_fields_named(&mut self, fields: &syn::FieldsNamed) {
        if self.in_optimizer {
            self.distinct(&fields.named.iter().filter_map(|field| field.ident.as_ref()).collect::<Vec<_>>());
        }
        visit::visit_fields_named(self, fields);
    }

    fn visit_generics(&mut self, generics: &syn::Generics) {
        self.refuse_any(
            generics.where_clause.as_ref(),
            "a model has no `where`; state a rule over sizes with `assert!`",
        );
        self.distinct(&generics.const_params().map(|parameter| &parameter.ident).collect::<Vec<_>>());
        for parameter in &generics.params {
            match parameter {
                GenericParam::Type(parameter) => self.refuse(
                    parameter,
                    "a model has only const parameters; a function's argument of type `_` takes anything",
                ),
                other => self.visit_generic_param(other),
            }
        }
    }

    fn visit_block(&mut self, block: &syn::Block) {
        for (position, statement) in block.stmts.iter().enumerate() {
            // In Rust the constant would be visible in the statements before it too.
            if let Stmt::Item(item @ Item::Const(_)) = statement
                && let Some(name) = item_name(item).filter(|name| *name != "_")
            {
                let mut mentioned = BTreeSet::new();
                block.stmts[..position].iter().for_each(|earlier| words(earlier.to_token_stream(), &mut mentioned));
                if mentioned.contains(&name.to_string()) {
                    self.refuse(name, format!("`{name}` is used above; declare it before its first use"));
                }
            }
            self.visit_stmt(statement);
        }
    }

    fn visit_local(&mut self, local: &syn::Local) {
        self.distinct_names([&local.pat]);
        visit::visit_local(self, local);
    }

    fn visit_expr_for_loop(&mut self, repeated: &syn::ExprForLoop) {
        self.distinct_names([&*repeated.pat]);
        visit::visit_expr_for_loop(self, repeated);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        const PLAIN: &str = "a model's closure is a plain one, or `move`; remove this";
        self.refuse_any(closure.lifetimes.as_ref(), PLAIN);
        self.refuse_any(closure.constness.as_ref(), PLAIN);
        self.refuse_any(closure.asyncness.as_ref(), PLAIN);
        self.distinct_names(&closure.inputs);
        visit::visit_expr_closure(self, closure);
    }

    fn visit_label(&mut self, label: &syn::Label) {
        self.refuse(label, "a model has no labels; to leave nested loops, put them in a function and `return`");
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if let Some(turbofish) = &call.turbofish {
            self.refuse(turbofish, no_turbofish(&call.method));
        }
        call.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        std::iter::once(&*call.receiver).chain(&call.args).for_each(|part| self.visit_expr(part));
    }

    fn visit_expr_path(&mut self, path: &syn::ExprPath) {
        path.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        if path.qself.is_some() {
            self.refuse(path, "a model has no traits; write `Type::name`");
        }
        for segment in path.path.segments.iter().filter(|segment| !segment.arguments.is_none()) {
            self.refuse(&segment.arguments, no_turbofish(&segment.ident));
        }
    }

    fn visit_lit(&mut self, literal: &syn::Lit) {
        let fits = match (literal, literal.suffix()) {
            (_, "") | (syn::Lit::Int(_) | syn::Lit::Float(_), "f32" | "f64") => true,
            (syn::Lit::Int(number), suffix) => {
                integer_limit(suffix).is_some_and(|limit| number.base10_parse().is_ok_and(|value: i64| value <= limit))
            }
            _ => false,
        };
        if !fits {
            self.refuse(literal, format!("a model cannot hold this as `{}`; remove the suffix", literal.suffix()));
        }
    }

    /// A macro call that does not parse gets its error where it is evaluated.
    fn visit_macro(&mut self, call: &syn::Macro) {
        comma_separated(&call.tokens).iter().flatten().for_each(|argument| self.visit_expr(argument));
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        if pattern.by_ref.is_some() && pattern.mutability.is_some() {
            self.refuse(pattern, "`ref mut` would change only a copy; write `mut`, and use the new value");
        }
        if pattern.ident == "None" {
            self.refuse(pattern, "`None` is no pattern in a model; write `assert!(value == None)`");
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_pat_tuple(&mut self, pattern: &syn::PatTuple) {
        self.one_rest(&pattern.elems);
        visit::visit_pat_tuple(self, pattern);
    }

    fn visit_pat_slice(&mut self, pattern: &syn::PatSlice) {
        self.one_rest(&pattern.elems);
        visit::visit_pat_slice(self, pattern);
    }

    fn visit_type_macro(&mut self, ty: &syn::TypeMacro) {
        self.type_path(&ty.mac.path);
        let name = ty.mac.path.segments.last().map_or(String::new(), |last| last.ident.to_string());
        if (PLAIN_TYPES.contains(&&*name) || name == "Option" || name == "Gradients") && !(self.is_in_module)(&name) {
            self.refuse(ty, format!("`{name}` is no macro; write it without the `![..]`"));
        }
        visit::visit_type_macro(self, ty);
    }

    fn visit_type_path(&mut self, ty: &syn::TypePath) {
        if ty.qself.is_some() {
            return self.refuse(ty, "a model has no traits; name the type itself");
        }
        self.type_path(&ty.path);
        let Some(last) = ty.path.segments.last().filter(|last| !last.arguments.is_none()) else { return };
        let (name, PathArguments::AngleBracketed(angled)) = (last.ident.to_string(), &last.arguments) else {
            return self.refuse(ty, "a type's arguments go in `<..>` or `![..]`");
        };
        match &*name {
            _ if (self.is_in_module)(&name) => {}
            "Tensor" => self.refuse(ty, "a tensor's sizes go in square brackets, as in `Tensor![4, 6]`"),
            "Option" | "Gradients" if angled.args.len() > 1 => self.refuse(ty, format!("`{name}` takes one type")),
            plain if PLAIN_TYPES.contains(&plain) => self.refuse(angled, format!("`{name}` takes no arguments")),
            _ => {}
        }
        visit::visit_type_path(self, ty);
    }

    fn visit_type_impl_trait(&mut self, ty: &syn::TypeImplTrait) {
        match function_type(&Type::ImplTrait(ty.clone())) {
            Some((inputs, output)) => {
                inputs.into_iter().for_each(|input| self.visit_type(input));
                self.visit_return_type(output);
            }
            None => self.refuse(ty, "a model has no traits but `Fn(..)`; the type `_` takes anything"),
        }
    }
}

fn no_turbofish(name: &Ident) -> String {
    let hint = advice(Topic::Operation, &name.to_string());
    let usual = "; remove it, and choose an element type with `as` or `dtype =`";
    format!("a model has no `::<..>`{}", if hint.is_empty() { usual } else { &hint })
}

impl Checker<'_> {
    fn one_rest<'p>(&mut self, parts: impl IntoIterator<Item = &'p Pat>) {
        let second = parts.into_iter().filter(|part| matches!(part, Pat::Rest(_))).nth(1);
        self.refuse_any(second, "a pattern has at most one `..`");
    }

    /// Refuses a type's prefix, since the evaluator looks only at the last name.
    fn type_path(&mut self, path: &syn::Path) {
        let (Some(first), Some(last)) = (path.segments.first(), path.segments.last()) else { return };
        let name = last.ident.to_string();
        let is_predefined = (first.ident == "tensor_core" || first.ident == "std") && !(self.is_in_module)(&name);
        if path.segments.len() > 1 && !is_predefined {
            self.refuse(path, format!("a type has no prefix; write `{name}`, and import another model's with `use`"));
        }
    }
}
