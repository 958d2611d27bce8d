//! Saves a whole run in one file, so that a kill at any moment leaves all of one checkpoint or all of the one before.
//!
//! A model or optimizer alone has `save` and `load` of its own.
//!
//! ```
//! use tensor_core::checkpoint;
//! use tensor_core::prelude::*;
//!
//! #[model]
//! mod net {
//!     pub struct Net(Linear<3, 1>);
//! }
//!
//! fn main() -> tensor_core::Result<()> {
//! #   let folder = tempfile::tempdir().unwrap();
//! #   let path = folder.path().join("run.safetensors");
//!     let mut model = net::Net::init(&Cpu::new(), 0)?;
//!     let (mut opt, mut step) = (Adam::new(&model)?, 0usize);
//!     checkpoint::save(&path, &[("model", &model), ("opt", &opt), ("step", &7usize)])?;
//!     checkpoint::restore(&path, &mut [("model", &mut model), ("opt", &mut opt), ("step", &mut step)])?;
//!     assert_eq!(step, 7);
//!     Ok(())
//! }
//! ```

pub(crate) mod contents;
mod convert;
mod fit;
mod header;
pub(crate) mod open;
pub(crate) mod part;
mod run;
mod write;

pub use part::Part;
pub use run::{restore, save};

pub(crate) use contents::{Contents, Item};
pub(crate) use open::{Checkpoint, Section};
pub(crate) use part::Saved;
pub(crate) use write::write;

use crate::error::{Error, ErrorKind};
use std::fmt::Display;
use std::path::Path;

fn file_error(action: &str, path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Checkpoint, format!("cannot {action} {}: {cause}", path.display()))
}
