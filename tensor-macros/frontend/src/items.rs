//! The items of a module, by name, with those of its imports and the library behind them.

use crate::diagnostic::{Report, Result, refuse, suggestion};
use crate::imports::Imports;
use crate::inspection;
use crate::library::{Lazy, Library};
use crate::syntax::{attribute, check_attributes, content, type_name};
use std::collections::BTreeMap;
use std::rc::Rc;
use syn::{Attribute, Ident, ImplItem, Item, ItemConst, ItemImpl, ItemMod, ItemStruct, ItemType, Type, Visibility};

/// Aliases that lead on for longer than this go round in a circle.
const MAX_ALIASES: usize = 64;

/// Whose source some code is in. That decides which names it sees, and where its errors point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    User,
    Library,
    /// Another `#[model]` module, by its [`Module::id`].
    Imported(u64),
}

pub struct Function {
    pub origin: Origin,
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: syn::Signature,
    pub body: syn::Block,
    /// For a method, its `impl`'s parameters and type.
    pub within: Option<Rc<(syn::Generics, Type)>>,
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

    pub fn method(item: syn::ImplItemFn, origin: Origin, within: &Rc<(syn::Generics, Type)>) -> Function {
        let (attributes, visibility, within) = (item.attrs, item.vis, Some(Rc::clone(within)));
        Function { origin, attributes, visibility, signature: item.sig, body: item.block, within }
    }

    /// The name after its `impl`.
    pub fn owner(&self) -> Option<&Ident> {
        type_name(&self.within.as_ref()?.1)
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

    /// Those of its fields and methods.
    pub fn member_names(&self) -> Vec<String> {
        let fields = self.item.fields.iter().filter_map(|field| field.ident.as_ref());
        fields.chain(self.methods.iter().map(|method| &method.signature.ident)).map(Ident::to_string).collect()
    }

    /// Several modules may each give an instance a method of one name. The caller's own comes first.
    pub fn methods_seen(&self, name: &str, from: Origin) -> Vec<&Rc<Function>> {
        let mut methods: Vec<_> = self.methods_named(name).collect();
        methods.sort_by_key(|method| method.origin != from);
        methods
    }
}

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
    /// The one that the user's module is in.
    pub file: String,
    /// As much of each as the imports need.
    imported: BTreeMap<u64, Module>,
}

impl Items {
    pub fn collect(module: &ItemMod, imports: &Imports, report: &mut Report) -> Items {
        let mut items = Items::library();
        let link = |name: &crate::imports::Name| (Origin::Imported(name.module), name.name.clone());
        let mut imported = Vec::new();
        for (name, definition) in imports.definitions.iter() {
            let module = items.imported.entry(name.module).or_insert(Module { id: name.module, ..Module::default() });
            module.imports.extend(definition.link.as_ref().map(|target| (name.name.clone(), link(target))));
            let source: syn::File = syn::parse2(definition.items.clone()).expect("its own module has parsed it");
            imported.extend(source.items.into_iter().map(|item| (Origin::Imported(name.module), item)));
        }
        // Their own modules report their mistakes.
        items.extend(imported, &mut Report::default());
        items.file = module.ident.span().file();
        items.user.id = imports.module;
        items.user.imports =
            imports.bindings.iter().map(|(name, binding)| (name.clone(), link(&binding.target))).collect();
        items.extend(content(module).iter().map(|item| (Origin::User, item.clone())), report);
        items
    }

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
        self.module(origin).structs.get(declared).or_else(|| Some(self.library.structs.get(name)?.get()))
    }

    /// Those of every module.
    pub fn structures(&self) -> impl Iterator<Item = &Rc<Struct>> {
        let modules = self.imported.values().chain([&self.user]);
        modules.flat_map(|module| module.structs.values()).chain(self.library.structs.values().map(Lazy::<Struct>::get))
    }

    /// One that `from` declares or imports.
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

    fn module_mut(&mut self, origin: Origin) -> &mut Module {
        match origin {
            Origin::User => &mut self.user,
            Origin::Library => &mut self.nothing,
            Origin::Imported(id) => self.imported.get_mut(&id).expect("an origin has a module"),
        }
    }

    fn extend(&mut self, items: impl IntoIterator<Item = (Origin, Item)>, report: &mut Report) {
        let mut impls = Vec::new();
        for (origin, item) in items {
            match item {
                Item::Impl(item) => impls.push((origin, item)),
                other => drop(report.keep(self.module_mut(origin).add(other, origin))),
            }
        }
        for (origin, item) in impls {
            report.keep(self.add_impl(item, origin));
        }
    }

    fn add_impl(&mut self, item: ItemImpl, origin: Origin) -> Result<()> {
        check_attributes(&item.attrs, &[])?;
        if let Some((path, _)) = &item.trait_ {
            refuse!(at path, "a model has no traits; a block needs only `fn forward` in a plain `impl`, and the host's traits go outside the module");
        }
        let name_of = |ty: &Type| type_name(ty).map(Ident::to_string).unwrap_or_default();
        let written = name_of(&item.self_ty);
        if self.module(origin).imports.contains_key(&written) {
            refuse!(at item.self_ty, "`{written}` is imported; declare a `type` for an instance of it, and give that the methods");
        }
        let (from, meant) = self.without_aliases(&item.self_ty, origin)?;
        let name = name_of(meant);
        let (home, declared) = self.source(&name, from);
        let declared = declared.to_string();
        let hint = if origin == Origin::User {
            suggestion(&name, self.user.structs.keys().map(String::as_str))
        } else {
            String::new()
        };
        let Some(owner) = self.module_mut(home).structs.get_mut(&declared).and_then(Rc::get_mut) else {
            refuse!(at item.self_ty, "this module declares no struct named `{name}`{hint}");
        };
        let within = Rc::new((item.generics, *item.self_ty));
        for member in item.items {
            let ImplItem::Fn(method) = member else {
                refuse!(at member, "an `impl` in a model holds only functions; constants and types go in the module")
            };
            check_attributes(&method.attrs, &inspection::ATTRIBUTES)?;
            let is_twin = |other: &Rc<Function>| {
                if origin != home {
                    return other.origin == home || other.origin == origin && other.owner() == type_name(&within.1);
                }
                other.origin == home && owner.item.generics.params.is_empty()
                    || other.within.as_ref().is_some_and(|other| Rc::ptr_eq(other, &within))
            };
            if owner.methods_named(&method.sig.ident.to_string()).any(is_twin) {
                refuse!(at method.sig.ident, "`{}` is defined twice", method.sig.ident);
            }
            owner.methods.push(Rc::new(Function::method(method, origin, &within)));
        }
        Ok(())
    }
}

impl Module {
    fn add(&mut self, item: Item, origin: Origin) -> Result<()> {
        match item {
            Item::Const(item) => {
                check_attributes(&item.attrs, &[])?;
                insert(&mut self.constants, &item.ident.clone(), item)
            }
            Item::Type(item) => {
                check_attributes(&item.attrs, &[])?;
                if !item.generics.params.is_empty() {
                    refuse!(at item.generics, "a type alias takes no parameters");
                }
                insert(&mut self.aliases, &item.ident.clone(), item)
            }
            Item::Struct(item) => {
                let known = check_attributes(&item.attrs, &["optimizer", "requires", "ignore_keys"]);
                insert(&mut self.structs, &item.ident.clone(), Rc::new(Struct { origin, item, methods: Vec::new() }))
                    .and(known)
            }
            Item::Fn(item) => {
                let function = Function::free(item, origin);
                let known = check_attributes(&function.attributes, &inspection::ATTRIBUTES);
                insert(&mut self.functions, &function.signature.ident.clone(), Rc::new(function)).and(known)
            }
            // `imports` has read it.
            Item::Use(_) => Ok(()),
            other => refuse!(at other, "a model holds only `const`, `struct`, `impl`, `fn`, `type` and `use` items"),
        }
    }
}

fn insert<T>(table: &mut BTreeMap<String, T>, name: &Ident, item: T) -> Result<()> {
    if table.contains_key(&name.to_string()) {
        refuse!(at name, "`{name}` is defined twice");
    }
    table.insert(name.to_string(), item);
    Ok(())
}
