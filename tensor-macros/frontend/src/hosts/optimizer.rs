//! An optimizer's hyperparameters, and the state that it keeps for each parameter.

use super::{Address, HostType};
use crate::items::Struct;
use std::rc::Rc;
use syn::{Field, Ident};
use tensor_compiler::graph::DType;

pub struct Optimizer {
    pub declaration: Rc<Struct>,
    pub address: Address,
    pub settings: Vec<Setting>,
    pub states: Vec<State>,
}

/// A hyperparameter: a scalar, or a tuple of them. A call passes each scalar as one word.
pub struct Setting {
    pub field: Field,
    pub name: Ident,
    pub is_tuple: bool,
    pub words: Vec<Word>,
}

/// One scalar of a hyperparameter.
pub struct Word {
    pub dtype: DType,
    pub default: f64,
}

/// Floats that start at zero: one for each element of a parameter, or one for the whole of it.
pub struct State {
    pub name: String,
    pub is_scalar: bool,
    /// The value that the state gets when it is loaded from a file that lacks it.
    pub if_absent: Option<f64>,
}

impl Optimizer {
    /// How many scalars the hyperparameters have.
    pub fn words(&self) -> usize {
        self.settings.iter().map(|setting| setting.words.len()).sum()
    }

    /// How many words a call passes: the hyperparameters once for the optimizer, and once for each trained parameter.
    pub fn words_for(&self, host: &HostType) -> usize {
        self.words() * (1 + host.model.as_ref().map_or(0, |model| model.trained.len()))
    }
}
