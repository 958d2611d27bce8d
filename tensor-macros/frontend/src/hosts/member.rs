//! A model as a tree of blocks, sequences and tensors.

use crate::items::Struct;
use crate::origin::Origin;
use std::ops::Range;
use std::rc::Rc;
use syn::Ident;
use tensor_compiler::graph::DType;

#[derive(Clone)]
pub struct Member {
    pub kind: MemberKind,
    /// The slots of all tensors within this member.
    pub slots: Range<usize>,
    pub is_frozen: bool,
}

impl Member {
    /// A copy whose slots come `distance` later.
    pub fn moved(&self, distance: usize) -> Rc<Member> {
        let mut copy = Member { slots: self.slots.start + distance..self.slots.end + distance, ..self.clone() };
        copy.kind.children_mut().for_each(|child| *child = child.moved(distance));
        Rc::new(copy)
    }
}

#[derive(Clone)]
pub enum MemberKind {
    Tensor,
    Block(Instance),
    /// An array or a tuple.
    Sequence(Vec<Rc<Member>>),
}

impl MemberKind {
    pub fn children(&self) -> Box<dyn Iterator<Item = &Rc<Member>> + '_> {
        match self {
            MemberKind::Tensor => Box::new(std::iter::empty()),
            MemberKind::Block(instance) => Box::new(instance.fields.iter().flat_map(|field| &field.1)),
            MemberKind::Sequence(members) => Box::new(members.iter()),
        }
    }

    pub fn children_mut(&mut self) -> Box<dyn Iterator<Item = &mut Rc<Member>> + '_> {
        match self {
            MemberKind::Tensor => Box::new(std::iter::empty()),
            MemberKind::Block(instance) => Box::new(instance.fields.iter_mut().flat_map(|field| &mut field.1)),
            MemberKind::Sequence(members) => Box::new(members.iter_mut()),
        }
    }
}

/// A struct with values for its const parameters.
#[derive(Clone)]
pub struct Instance {
    pub declaration: Rc<Struct>,
    pub constants: Vec<(String, Constant)>,
    /// The aliases that the instance's type was written through, by module and name.
    pub aliases: Vec<(Origin, Ident)>,
    /// A field has no member if its `#[when]` does not hold, or if it is poisoned.
    pub fields: Vec<(String, Option<Rc<Member>>)>,
    /// The fields that have an error.
    pub poisoned: Vec<String>,
}

/// The value of a const parameter.
#[derive(Clone)]
pub enum Constant {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    DType(DType),
    List(Vec<Constant>),
}
