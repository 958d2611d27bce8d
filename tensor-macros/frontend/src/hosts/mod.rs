//! The types that host code holds, models and optimizers, as plain data. `declared` reads them from the source.

mod format;
mod member;
mod model;
mod optimizer;

pub use format::Format;
pub use member::{Constant, Instance, Member, MemberKind};
pub use model::{Init, Model, Slot, Transience};
pub use optimizer::{Optimizer, Setting, State, Word};

use crate::origin::Origin;
use proc_macro2::TokenStream;
use std::rc::Rc;
use syn::{Attribute, Ident, Visibility};

pub struct HostType {
    pub name: Ident,
    pub address: Address,
    pub visibility: Visibility,
    pub attributes: Vec<Attribute>,
    /// The model is `None` if its declaration has an error.
    pub model: Option<Rc<Model>>,
    /// Whether the model was read with no error in any field.
    pub is_whole: bool,
}

impl HostType {
    /// The model, which is sure to exist while an entry point is evaluated.
    pub fn sound(&self) -> &Rc<Model> {
        self.model.as_ref().expect("only entry points with sound types are evaluated")
    }
}

/// How generated code names a type.
#[derive(Clone)]
pub struct Address {
    pub origin: Origin,
    pub path: TokenStream,
    /// A hash that tells the type's declaration from every other.
    pub id: u64,
}
