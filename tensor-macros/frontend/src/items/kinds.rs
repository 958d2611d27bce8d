//! Functions and structs, with their origin.

use crate::origin::Origin;
use crate::syntax::{attribute, type_name};
use std::rc::Rc;
use syn::{Attribute, Ident, ItemStruct, Type, Visibility};

pub struct Function {
    pub origin: Origin,
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: syn::Signature,
    pub body: syn::Block,
    /// For a method, the header of its `impl`.
    pub within: Option<Rc<ImplHeader>>,
}

/// The `<const N: usize>` and the `Block<N>` of `impl<const N: usize> Block<N>`.
pub struct ImplHeader {
    pub generics: syn::Generics,
    pub self_ty: Type,
}

impl Function {
    pub fn free(item: syn::ItemFn, origin: Origin) -> Function {
        Function {
            origin,
            attributes: item.attrs,
            visibility: item.vis,
            signature: item.sig,
            body: *item.block,
            within: None,
        }
    }

    pub fn method(item: syn::ImplItemFn, origin: Origin, within: &Rc<ImplHeader>) -> Function {
        let (attributes, visibility, within) = (item.attrs, item.vis, Some(Rc::clone(within)));
        Function { origin, attributes, visibility, signature: item.sig, body: item.block, within }
    }

    /// For a method, the name of the type that its `impl` is for.
    pub fn owner(&self) -> Option<&Ident> {
        type_name(&self.within.as_ref()?.self_ty)
    }
}

pub struct Struct {
    pub origin: Origin,
    pub item: ItemStruct,
    pub methods: Vec<Rc<Function>>,
}

impl Struct {
    pub fn is_optimizer(&self) -> bool {
        attribute(&self.item.attrs, "optimizer").is_some()
    }

    pub fn methods_named(&self, name: &str) -> impl Iterator<Item = &Rc<Function>> {
        self.methods.iter().filter(move |method| method.signature.ident == name)
    }

    /// The names of the struct's fields and methods.
    pub fn member_names(&self) -> Vec<String> {
        let fields = self.item.fields.iter().filter_map(|field| field.ident.as_ref());
        fields.chain(self.methods.iter().map(|method| &method.signature.ident)).map(Ident::to_string).collect()
    }

    /// The methods of this name, with those of the module `from` first. Several modules may each give an instance one.
    pub fn methods_seen(&self, name: &str, from: Origin) -> Vec<&Rc<Function>> {
        let mut methods: Vec<_> = self.methods_named(name).collect();
        methods.sort_by_key(|method| method.origin != from);
        methods
    }
}
