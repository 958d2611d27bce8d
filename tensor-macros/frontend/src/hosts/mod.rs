//! The types that host code holds, models and optimizers, as plain data. `declared` reads them from the source.

mod member;
mod model;
mod optimizer;

pub use member::{Constant, Instance, Member, MemberKind};
pub use model::{Init, Model, Slot, Transience};
pub use optimizer::{Optimizer, Setting, State};

use crate::origin::Origin;
use proc_macro2::TokenStream;
use std::rc::Rc;
use syn::{Attribute, Ident, Visibility};

pub struct HostType {
    pub name: Ident,
    pub address: Address,
    pub visibility: Visibility,
    pub attributes: Vec<Attribute>,
    /// `None` if its declaration has an error.
    pub model: Option<Rc<Model>>,
    /// Whether no field has an error either.
    pub is_whole: bool,
}

impl HostType {
    /// Its contents, while an entry point is evaluated.
    pub fn sound(&self) -> &Rc<Model> {
        self.model.as_ref().expect("only entry points with sound types are evaluated")
    }
}

/// How generated code names a type.
#[derive(Clone)]
pub struct Address {
    pub origin: Origin,
    pub path: TokenStream,
    /// Tells its declaration from every other.
    pub id: u64,
}
