//! The values that a run's file can hold.

use super::{Contents, Section};
use crate::error::Result;

/// In a run's metadata, this and a part's name give its kind.
pub(super) const KIND_PREFIX: &str = "part:";

/// What [`save`](super::save) takes: a model or its [`Trained`](crate::Trained) part, an optimizer,
/// [`Gradients`](crate::Gradients), a [`Workspace`](crate::Workspace) for its random state, a [`Device`](crate::Device)
/// for the streams that it has given out, a [`DataLoader`](crate::data::DataLoader) for its position, an
/// `EarlyStopping`, or a `usize`, `u64`, `u32`, `f32`, `f64` or `String`.
#[diagnostic::on_unimplemented(
    message = "a checkpoint cannot hold `{Self}`",
    note = "it holds models, optimizers, gradients, workspaces, devices, loaders, `usize`, `u64`, `u32`, `f32`, `f64` and `String`"
)]
pub trait Part: Saved {}

impl<T: Saved> Part for T {}

/// # Safety
/// Each item of `contents` has its slot in its memory, which is written only while `self` is borrowed exclusively.
#[doc(hidden)]
pub unsafe trait Saved {
    /// What the file calls such a part.
    fn kind(&self) -> &'static str;

    fn contents(&self) -> Contents<'_>;

    /// Fails if `adopt` would.
    fn check(&self, _: &Section) -> Result<()> {
        Ok(())
    }

    /// Takes on all but the tensors.
    fn adopt(&mut self, _: &Section) -> Result<()> {
        Ok(())
    }
}

const VALUE_ENTRY: &str = "value";

/// A float's text reads back as the same number.
macro_rules! values {
    ($($type:ty),*) => {$(
        // SAFETY: it has no items.
        unsafe impl Saved for $type {
            fn kind(&self) -> &'static str {
                "value"
            }

            fn contents(&self) -> Contents<'_> {
                let metadata = vec![(VALUE_ENTRY.into(), self.to_string())];
                Contents { owner: stringify!($type).into(), metadata, ..Contents::default() }
            }

            fn check(&self, section: &Section) -> Result<()> {
                section.required::<Self>(VALUE_ENTRY).map(drop)
            }

            fn adopt(&mut self, section: &Section) -> Result<()> {
                section.required(VALUE_ENTRY).map(|value| *self = value)
            }
        }
    )*};
}

values!(usize, u64, u32, f32, f64, String);
