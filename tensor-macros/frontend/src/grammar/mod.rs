//! Refuses the syntax that the evaluator would pass over, wherever it stands.
//!
//! The evaluator refuses each kind of item, expression, pattern and type that it does not know. This is for the
//! optional parts of those that it does know: attributes, modifiers, generics, labels and prefixes.

mod attributes;
mod parts;

use crate::diagnostic::{Fault, Report};
use crate::syntax::{attribute, attribute_values, content, is_public};
use attributes::{OF_A_BLOCK, OF_A_FUNCTION, OF_A_PARAMETER, OF_AN_ALIAS, OF_AN_OPTIMIZER};
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::visit::Visit;
use syn::{Attribute, FnArg, Ident, Item, ItemMod, Pat, Type, Visibility};

/// Checks a module's syntax. `is_in_module` tells whether the module defines or imports a type of that name.
pub fn check(module: &ItemMod, is_in_module: &dyn Fn(&str) -> bool, report: &mut Report) {
    let mut checker = Checker { report, is_in_module, in_optimizer: false };
    checker.refuse_any(module.unsafety.as_ref(), "a model is a plain `mod`; remove this");
    content(module).iter().for_each(|item| checker.item(item));
}

struct Checker<'a> {
    report: &'a mut Report,
    is_in_module: &'a dyn Fn(&str) -> bool,
    in_optimizer: bool,
}

impl Checker<'_> {
    fn refuse(&mut self, place: &dyn ToTokens, message: impl Into<String>) {
        self.report.keep(Err::<(), _>(Fault::from(message.into()).at(place)));
    }

    fn refuse_any(&mut self, part: Option<&impl ToTokens>, message: &str) {
        part.into_iter().for_each(|part| self.refuse(part, message));
    }

    fn attributes(&mut self, attributes: &[Attribute], known: &[&str]) {
        for (position, attribute) in attributes.iter().enumerate() {
            let is_sound = self.report.keep(attributes::check_last(&attributes[..=position], known)).is_some();
            // The host's compiler reads the conditions of `#[requires]`.
            if is_sound && known.iter().any(|name| *name != "requires" && attribute.path().is_ident(name)) {
                attribute_values(attribute).iter().flatten().for_each(|value| self.visit_expr(value));
            }
        }
    }

    fn item(&mut self, item: &Item) {
        const NOT_A_TRAIT: &str = "a model has no traits, so this word has no meaning; remove it";
        match item {
            Item::Const(item) => self.visit_item_const(item),
            Item::Fn(item) => {
                self.refuse_any(item.modifiers.defaultness.as_ref(), NOT_A_TRAIT);
                self.function(&item.attrs, &item.vis, &item.sig, &item.block);
            }
            Item::Impl(item) if item.trait_.is_none() => {
                self.attributes(&item.attrs, &[]);
                self.refuse_any(item.modifiers.defaultness.as_ref(), NOT_A_TRAIT);
                self.refuse_any(item.unsafety.as_ref(), NOT_A_TRAIT);
                self.inferred_generics(&item.generics);
                self.visit_type(&item.self_ty);
                for member in &item.items {
                    let syn::ImplItem::Fn(method) = member else { continue };
                    self.refuse_any(method.modifiers.defaultness.as_ref(), NOT_A_TRAIT);
                    self.function(&method.attrs, &method.vis, &method.sig, &method.block);
                }
            }
            Item::Struct(item) => {
                self.in_optimizer = attribute(&item.attrs, "optimizer").is_some();
                self.attributes(&item.attrs, if self.in_optimizer { OF_AN_OPTIMIZER } else { OF_A_BLOCK });
                self.report.keep(crate::onnx::check(item));
                self.declared_generics(&item.generics);
                self.visit_fields(&item.fields);
            }
            Item::Type(item) => {
                self.attributes(&item.attrs, OF_AN_ALIAS);
                self.refuse_any(item.modifiers.defaultness.as_ref(), NOT_A_TRAIT);
                self.declared_generics(&item.generics);
                self.visit_type(&item.ty);
            }
            Item::Use(item) => self.attributes(&item.attrs, &[]),
            _ => {}
        }
    }

    fn function(&mut self, attributes: &[Attribute], vis: &Visibility, written: &syn::Signature, body: &syn::Block) {
        const PLAIN: &str = "a model's function is a plain `fn`; remove this";
        self.attributes(attributes, OF_A_FUNCTION);
        self.refuse_any(written.constness.as_ref().filter(|_| is_public(vis)), PLAIN);
        self.refuse_any(written.asyncness.as_ref(), PLAIN);
        self.refuse_any(Some(&written.safety).filter(|safety| !matches!(safety, syn::Safety::Default)), PLAIN);
        self.refuse_any(written.abi.as_ref(), PLAIN);
        self.refuse_any(written.variadic.as_ref(), "for any number of arguments, take an array");
        self.inferred_generics(&written.generics);
        let mut patterns = Vec::new();
        for input in &written.inputs {
            match input {
                FnArg::Typed(typed) => {
                    self.attributes(&typed.attrs, OF_A_PARAMETER);
                    self.visit_type(&typed.ty);
                    patterns.push(&*typed.pat);
                }
                FnArg::Receiver(receiver) => {
                    self.attributes(&receiver.attrs, &[]);
                    if let syn::ReceiverKind::Typed(..) = receiver.kind {
                        self.refuse(receiver, "write `&self` or `&mut self`");
                    }
                }
            }
        }
        patterns.iter().for_each(|pattern| self.visit_pat(pattern));
        self.distinct_names(patterns);
        self.visit_return_type(&written.output);
        self.visit_block(body);
    }

    /// Checks the generics of a struct or an alias.
    fn declared_generics(&mut self, generics: &syn::Generics) {
        self.refuse_any(generics.lifetimes().next(), "a model's type takes only const parameters");
        self.visit_generics(generics);
    }

    /// Checks the generics of a function or an `impl`.
    fn inferred_generics(&mut self, generics: &syn::Generics) {
        for (_, default) in generics.const_params().filter_map(|parameter| parameter.default.as_ref()) {
            self.refuse(default, "only the parameters of a struct or an alias have defaults; a function's argument takes `#[default(..)]`");
        }
        self.visit_generics(generics);
    }

    fn distinct_names<'p>(&mut self, patterns: impl IntoIterator<Item = &'p Pat>) {
        let mut names = Names(Vec::new());
        patterns.into_iter().for_each(|pattern| names.visit_pat(pattern));
        self.distinct(&names.0);
    }

    fn distinct(&mut self, names: &[&Ident]) {
        let mut seen = BTreeSet::new();
        for name in names.iter().filter(|name| names.len() > 1 && !seen.insert(name.to_string())) {
            self.refuse(name, format!("`{name}` is declared twice"));
        }
    }
}

/// The variables that patterns declare.
struct Names<'a>(Vec<&'a Ident>);

impl<'a> Visit<'a> for Names<'a> {
    fn visit_pat_ident(&mut self, pattern: &'a syn::PatIdent) {
        self.0.push(&pattern.ident);
    }

    fn visit_type(&mut self, _: &'a Type) {}
}
