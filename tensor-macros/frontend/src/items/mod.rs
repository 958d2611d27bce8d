//! The items of a module, by name, with those of its imports and the library behind them.

mod collect;
mod kinds;
mod library;

pub use kinds::{Function, ImplHeader, Struct};

use crate::diagnostic::{Result, refuse};
use crate::origin::Origin;
use crate::syntax::type_name;
use library::{Lazy, Library};
use std::collections::BTreeMap;
use std::rc::Rc;
use syn::{ItemConst, ItemType, Type};

/// A longer chain of aliases is taken to be a cycle.
const MAX_ALIASES: usize = 64;

#[derive(Default)]
pub struct Module {
    pub id: u64,
    /// For each imported name, the module that it is from and its name there.
    pub imports: BTreeMap<String, (Origin, String)>,
    pub constants: BTreeMap<String, ItemConst>,
    pub structs: BTreeMap<String, Rc<Struct>>,
    pub aliases: BTreeMap<String, ItemType>,
    pub functions: BTreeMap<String, Rc<Function>>,
}

pub struct Items {
    pub user: Module,
    pub library: Library,
    /// The library's own scope, which is empty: its names are behind those of every module.
    nothing: Module,
    /// The file that the user's module is in.
    pub file: String,
    /// The imported modules by id, each with only the items that the imports need.
    imported: BTreeMap<u64, Module>,
}

impl Items {
    pub fn library() -> Items {
        let (user, nothing) = (Module::default(), Module::default());
        Items { user, library: Library::read(), nothing, file: String::new(), imported: BTreeMap::new() }
    }

    pub fn module(&self, origin: Origin) -> &Module {
        match origin {
            Origin::User => &self.user,
            Origin::Library => &self.nothing,
            Origin::Imported(id) => &self.imported[&id],
        }
    }

    /// Follows imports to the module that declares a name, and the name that it has there.
    pub fn source<'a>(&'a self, name: &'a str, from: Origin) -> (Origin, &'a str) {
        self.module(from).imports.get(name).map_or((from, name), |(origin, name)| self.source(name, *origin))
    }

    pub fn constant(&self, name: &str, from: Origin) -> Option<(Origin, &ItemConst)> {
        let (origin, name) = self.source(name, from);
        Some((origin, self.module(origin).constants.get(name)?))
    }

    pub fn alias(&self, name: &str, from: Origin) -> Option<(Origin, &ItemType)> {
        let (origin, name) = self.source(name, from);
        Some((origin, self.module(origin).aliases.get(name)?))
    }

    /// The type that `ty` stands for, and the module whose names that is written in.
    pub fn without_aliases<'a>(&'a self, mut ty: &'a Type, mut from: Origin) -> Result<(Origin, &'a Type)> {
        for _ in 0..MAX_ALIASES {
            match type_name(ty).and_then(|name| self.alias(&name.to_string(), from)) {
                Some((origin, alias)) => (from, ty) = (origin, &alias.ty),
                None => return Ok((from, ty)),
            }
        }
        refuse!(at ty, "this type is an alias of itself")
    }

    pub fn structure(&self, name: &str, from: Origin) -> Option<&Rc<Struct>> {
        let (origin, declared) = self.source(name, from);
        let of_the_library =
            || self.library.structs.get(name).filter(|structure| from == Origin::Library || structure.is_public);
        self.module(origin).structs.get(declared).or_else(|| Some(of_the_library()?.get()))
    }

    /// The names of the structs, aliases and imports that `from` sees.
    pub fn type_names(&self, from: Origin) -> impl Iterator<Item = &str> {
        let module = self.module(from);
        let in_module = module.structs.keys().chain(module.aliases.keys()).chain(module.imports.keys());
        in_module.map(String::as_str).chain(self.library.public_structs().map(|name| -> &str { name }))
    }

    /// The structs of every module, and of the library.
    pub fn structures(&self) -> impl Iterator<Item = &Rc<Struct>> {
        let modules = self.imported.values().chain([&self.user]);
        modules.flat_map(|module| module.structs.values()).chain(self.library.structs.values().map(Lazy::<Struct>::get))
    }

    /// The function of this name that `from` declares or imports.
    pub fn function(&self, name: &str, from: Origin) -> Option<&Rc<Function>> {
        let (origin, name) = self.source(name, from);
        self.module(origin).functions.get(name)
    }

    pub fn library_function(&self, name: &str, from: Origin) -> Option<&Rc<Function>> {
        self.library
            .functions
            .get(name)
            .filter(|function| from == Origin::Library || function.is_public)
            .map(Lazy::<Function>::get)
    }
}
