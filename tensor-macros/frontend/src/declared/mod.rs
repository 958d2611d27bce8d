//! Reads the types that host code holds from their declarations, whether those are here or imported.

mod blocks;
mod fields;
mod formats;
mod init;
mod optimizer;

pub use init::initialiser_names;

use crate::builtins;
use crate::diagnostic::{Report, Result, refuse};
use crate::hosts::{Address, HostType, Optimizer};
use crate::imports::hash;
use crate::items::{Items, Struct};
use crate::origin::Origin;
use crate::syntax::{ident, is_public, type_name, words};
use quote::{ToTokens, quote};
use std::collections::BTreeSet;
use std::rc::Rc;
use syn::{Attribute, Ident, Visibility};

/// The host types that a signature may name. An imported type is read when a signature first names it.
pub struct Hosts<'a> {
    items: &'a Items,
    pub models: Vec<Rc<HostType>>,
    pub optimizers: Vec<Rc<Optimizer>>,
}

impl<'a> Hosts<'a> {
    /// Reads the host types that `origin` declares.
    pub fn declared(items: &'a Items, origin: Origin, report: &mut Report) -> Hosts<'a> {
        let (mut hosts, module) = (Hosts { items, models: Vec::new(), optimizers: Vec::new() }, items.module(origin));
        for name in module.structs.keys().chain(module.aliases.keys()).filter(|_| origin == Origin::User) {
            let Some(mut host) = unread_model(items, name, origin).and_then(|host| report.keep(host)) else { continue };
            report.keep(read_model(items, &mut host));
            hosts.models.push(Rc::new(host));
        }
        for alias in module.aliases.values().filter(|_| origin == Origin::User) {
            report.keep(formats::check_alias(items, alias));
        }
        let of_the_library = items.library.structs.keys().copied().filter(|_| origin == Origin::Library);
        for name in module.structs.keys().map(String::as_str).chain(of_the_library) {
            report.keep(hosts.optimizer(name, origin));
        }
        hosts
    }

    /// The names of the types that `from` sees.
    pub fn names(&self, from: Origin) -> Vec<&'a str> {
        self.items.type_names(from).chain(["Gradients"]).collect()
    }

    pub fn model(&mut self, name: &str, from: Origin) -> Result<Option<Rc<HostType>>> {
        let Some(mut host) = unread_model(self.items, name, from).transpose()? else { return Ok(None) };
        if let Some(known) = self.models.iter().find(|known| known.address.id == host.address.id) {
            return Ok(Some(Rc::clone(known)));
        }
        read_model(self.items, &mut host).map_err(|fault| fault.leaving(host.address.origin))?;
        self.models.push(Rc::new(host));
        Ok(self.models.last().cloned())
    }

    pub fn optimizer(&mut self, name: &str, from: Origin) -> Result<Option<Rc<Optimizer>>> {
        let Some(declaration) = self.items.structure(name, from).filter(|found| found.is_optimizer()) else {
            return Ok(None);
        };
        if let Some(known) = self.optimizers.iter().find(|known| Rc::ptr_eq(&known.declaration, declaration)) {
            return Ok(Some(Rc::clone(known)));
        }
        let (origin, name) = (declaration.origin, declaration.item.ident.to_string());
        if origin != Origin::User && !is_public(&declaration.item.vis) {
            refuse!("the host cannot hold a `{name}`, because it is not `pub`");
        }
        let optimizer = optimizer::read(self.items, declaration, address(self.items, origin, &name)?);
        self.optimizers.push(Rc::new(optimizer.map_err(|fault| fault.leaving(origin))?));
        Ok(self.optimizers.last().cloned())
    }
}

/// The host types in the signatures of a block's entry points, unless the block is a host type itself. A module named
/// after the block has an alias of each, for an importer that makes a `pub type` of the block.
pub fn companions(items: &Items, block: &Struct) -> BTreeSet<String> {
    let is_host = |name: &str| match items.structure(name, block.origin) {
        Some(found) if found.is_optimizer() => found.origin != Origin::Library && is_public(&found.item.vis),
        _ => model_declaration(items, name, block.origin).is_some(),
    };
    let mut names = BTreeSet::new();
    if !block.is_optimizer() && !is_host(&block.item.ident.to_string()) {
        let entries =
            block.methods.iter().filter(|method| method.origin == block.origin && is_public(&method.visibility));
        entries.for_each(|entry| words(entry.signature.inputs.to_token_stream(), &mut names));
    }
    names.retain(|name| is_host(name));
    names
}

/// The name, visibility and attributes of a `pub struct`, or a `pub type` of a block, that has no parameters.
fn model_declaration<'a>(
    items: &'a Items,
    name: &str,
    from: Origin,
) -> Option<(&'a Ident, &'a Visibility, &'a [Attribute])> {
    let declaration = match items.alias(name, from) {
        Some((origin, alias)) => {
            let meant = items.without_aliases(&alias.ty, origin).ok().and_then(|(_, ty)| type_name(ty));
            let is_instance = alias.generics.params.is_empty() && meant.is_none_or(|name| name != "Tensor");
            is_instance.then_some((&alias.ident, &alias.vis, &alias.attrs[..]))
        }
        None => {
            let found = items.structure(name, from).filter(|found| found.origin != Origin::Library)?;
            let item = &found.item;
            (!found.is_optimizer() && item.generics.params.is_empty()).then_some((
                &item.ident,
                &item.vis,
                &item.attrs[..],
            ))
        }
    };
    declaration.filter(|(_, visibility, _)| is_public(visibility))
}

fn unread_model(items: &Items, name: &str, from: Origin) -> Option<Result<HostType>> {
    let (declared, visibility, attributes) = model_declaration(items, name, from)?;
    let (origin, name) = items.source(name, from);
    Some(address(items, origin, name).map(|address| HostType {
        name: declared.clone(),
        address,
        visibility: visibility.clone(),
        attributes: attributes.to_vec(),
        model: None,
        is_whole: false,
    }))
}

fn read_model(items: &Items, host: &mut HostType) -> Result<()> {
    let name = &host.name;
    let (model, fault) = blocks::read(&mut builtins::evaluator(items, host.address.origin), &syn::parse_quote!(#name))?;
    (host.model, host.is_whole) = (Some(Rc::new(model)), fault.is_none());
    fault.map_or(Ok(()), Err)
}

fn address(items: &Items, origin: Origin, name: &str) -> Result<Address> {
    let (bare_name, imported) = (ident(name), || items.user.imports.keys());
    let is_it = |other: &str, from: Origin| items.source(other, from) == (origin, name);
    let as_companion = |local: &String| {
        let block = items.structure(local, Origin::User)?;
        let companion = companions(items, block).into_iter().find(|other| is_it(other, block.origin))?;
        let [local, companion] = [local, &companion].map(|name| ident(name));
        Some(quote!(#local::#companion))
    };
    let path = match origin {
        Origin::User => Some(quote!(#bare_name)),
        Origin::Library => Some(quote!(::tensor_core::#bare_name)),
        Origin::Imported(_) => imported()
            .find(|local| is_it(local, Origin::User))
            .map(|local| ident(local).into_token_stream())
            .or_else(|| imported().find_map(as_companion)),
    };
    let Some(path) = path else { refuse!("this entry point takes a `{name}`, so the module must import that too") };
    Ok(Address { origin, path, id: hash((items.module(origin).id, name)) })
}
