//! What an optimizer can do on the host.

#[cfg(not(target_os = "none"))]
#[doc(hidden)]
mod files;
#[doc(hidden)]
mod groups;
#[doc(hidden)]
mod info;
#[doc(hidden)]
mod state;

pub use groups::Group;
pub use info::{OptimizerInfo, SettingInfo, StateInfo};
pub use state::OptimizerState;

use crate::checkpoint::Saved;
use crate::error::Result;
use crate::model::Model;
use alloc::vec::Vec;
use core::fmt;
use core::ops::RangeInclusive;
#[cfg(not(target_os = "none"))]
use {crate::checkpoint::Source, std::path::Path};

/// What the library's optimizers and your own have in common, for code that works with any of them.
///
/// Each also has all of these but `lr_mut` as methods of its own. Only `#[model]` implements this trait.
///
/// ```
/// use tensor_core::{Optimizer, Result};
///
/// fn with_rate<O: Optimizer>(model: &O::Model, rate: f32) -> Result<O> {
///     let mut opt = O::new(model)?;
///     if let Some(lr) = opt.lr_mut() {
///         *lr = rate;
///     }
///     Ok(opt)
/// }
/// ```
pub trait Optimizer: Saved + Sized + fmt::Debug + Send + Sync + 'static {
    /// The model that it steps.
    type Model: Model;
    /// The hyperparameters of a group, such as `AdamGroup`.
    type Group;

    /// An optimizer for `model`, with the default hyperparameters and no steps taken.
    ///
    /// # Errors
    /// If the device has no memory for the state.
    fn new(model: &Self::Model) -> Result<Self>;

    /// An optimizer for `model`, with the state, hyperparameters and groups in a safetensors file.
    ///
    /// # Errors
    /// If the file cannot be read, or does not fit this optimizer and model.
    #[cfg(not(target_os = "none"))]
    fn load(model: &Self::Model, source: impl Source) -> Result<Self>;

    /// Writes the state, hyperparameters and groups as safetensors, replacing `path` in one step.
    ///
    /// # Errors
    /// If the file cannot be written. An earlier one at `path` then stays as it was.
    #[cfg(not(target_os = "none"))]
    fn save(&self, path: impl AsRef<Path>) -> Result<()>;

    /// The hyperparameters of the parameters whose keys match `pattern`, in which `*` is any text.
    ///
    /// # Errors
    /// If the pattern matches no trained parameter.
    fn group(&mut self, pattern: &str) -> Result<&mut Self::Group>;

    /// As [`group`](Self::group), for the parameters among those whose number of dimensions is in `ranks`.
    ///
    /// # Errors
    /// If there is no such trained parameter.
    fn group_by_rank(&mut self, pattern: &str, ranks: RangeInclusive<usize>) -> Result<&mut Self::Group>;

    /// Each group's pattern and the keys that it has matched, in the order in which the groups were made.
    fn groups(&self) -> Vec<(&str, Vec<&'static str>)>;

    /// The field `lr`, if it has one that a group's `lr_scale` multiplies, as all of the library's do.
    fn lr_mut(&mut self) -> Option<&mut f32>;
}
