//! The names that a module uses and that nothing defines, which a glob such as `super::*` may supply.
//!
//! Asking for a name that is not there fails the build, so a name counts as defined if any variable or
//! dimension in the module could have it.

use crate::syntax::{as_ident, attribute_values, comma_separated, declared_dimension, is_public};
use std::collections::{BTreeMap, BTreeSet};
use syn::visit::{self, Visit};
use syn::{Ident, Item};

pub fn names(items: &[Item], is_defined: impl Fn(&str) -> bool) -> Vec<Ident> {
    let mut found = Found::default();
    items.iter().for_each(|item| found.visit_item(item));
    let is_known = |name: &str| is_defined(name) || found.bound.contains(name);
    found.used.iter().filter(|(name, _)| !is_known(name)).map(|(_, first)| first.clone()).collect()
}

#[derive(Default)]
struct Found {
    used: BTreeMap<String, Ident>,
    bound: BTreeSet<String>,
    /// Whether an entry point's signature is being visited. Elsewhere a new name in `Tensor![N]`
    /// takes the argument's size.
    in_entry_signature: bool,
}

impl Found {
    fn mention(&mut self, path: &syn::Path) {
        let first = &path.segments[0].ident;
        if path.segments.len() == 1 || first.to_string().starts_with(char::is_uppercase) {
            self.used.entry(first.to_string()).or_insert_with(|| first.clone());
        }
    }

    fn function(&mut self, visibility: &syn::Visibility, signature: &syn::Signature, body: &syn::Block) {
        self.in_entry_signature = is_public(visibility);
        self.visit_signature(signature);
        self.in_entry_signature = false;
        self.visit_block(body);
    }
}

impl Visit<'_> for Found {
    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        self.function(&item.vis, &item.sig, &item.block);
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        self.function(&item.vis, &item.sig, &item.block);
    }

    fn visit_item_const(&mut self, item: &syn::ItemConst) {
        self.bound.insert(item.ident.to_string());
        visit::visit_item_const(self, item);
    }

    fn visit_const_param(&mut self, parameter: &syn::ConstParam) {
        self.bound.insert(parameter.ident.to_string());
        visit::visit_const_param(self, parameter);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.bound.insert(pattern.ident.to_string());
    }

    fn visit_expr_path(&mut self, expr: &syn::ExprPath) {
        self.mention(&expr.path);
    }

    fn visit_type_path(&mut self, ty: &syn::TypePath) {
        self.mention(&ty.path);
        visit::visit_type_path(self, ty);
    }

    /// The left side is a variable, or the name of an argument.
    fn visit_expr_assign(&mut self, assign: &syn::ExprAssign) {
        self.visit_expr(&assign.right);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        // The path in a `rust!` is for rustc to resolve.
        let is_foreign = call.path.is_ident("rust");
        if !is_foreign {
            self.mention(&call.path);
        }
        for argument in comma_separated(&call.tokens).unwrap_or_default().into_iter().skip(is_foreign.into()) {
            let is_tensor = call.path.is_ident("Tensor");
            if is_tensor || self.in_entry_signature {
                let matched = as_ident(&argument).filter(|_| !self.in_entry_signature);
                self.bound
                    .extend(declared_dimension(&argument).map(|(name, _)| name).or(matched).map(Ident::to_string));
            }
            self.visit_expr(&argument);
        }
    }

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        let evaluated = [
            "bf16",
            "default",
            "fewest_bits",
            "frozen",
            "if_absent",
            "ignore_keys",
            "init",
            "int4",
            "int8",
            "key",
            "summed_dim",
            "trained",
            "when",
        ];
        if evaluated.iter().any(|name| attribute.path().is_ident(name)) {
            attribute_values(attribute).iter().flatten().for_each(|value| self.visit_expr(value));
        }
    }
}
