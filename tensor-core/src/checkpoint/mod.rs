//! Saves a whole run in one file, so that a kill at any moment leaves all of one checkpoint or all of the one before.
//!
//! A model or optimizer alone has `save` and `load` of its own. A [`Checkpoint`] reads from memory, or strips a prefix.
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

mod advice;
pub(crate) mod contents;
mod fit;
mod folder;
mod header;
mod load;
mod matching;
mod onnx;
mod open;
pub(crate) mod part;
mod quantized;
mod reader;
#[cfg(any(unix, windows))]
mod replace;
mod run;
pub(crate) mod section;
mod shard;
mod source;
mod tensors;
mod write;

pub use open::Checkpoint;
pub use part::Part;
pub use run::{restore, save};
pub use source::Source;

pub(crate) use contents::{Contents, Item};
pub(crate) use fit::check_values;
pub(crate) use load::fill;
pub(crate) use part::Saved;
pub(crate) use run::save_alone;
pub(crate) use section::Section;
pub(crate) use tensors::{TensorInfo, Tensors};
pub(crate) use write::{to_bytes, write};

use crate::error::{Error, ErrorKind};
use std::fmt::Display;

fn file_error(action: &str, file: impl Display, why: impl Display) -> Error {
    Error::new(ErrorKind::Checkpoint, format!("cannot {action} {file}: {why}"))
}

pub(crate) fn io_error(action: &str, file: impl Display, cause: std::io::Error) -> Error {
    file_error(action, file, &cause).caused_by(cause)
}
