//! `use` in a model, and the ways that blocks compose.
#![deny(warnings)]
#![forbid(unsafe_code)]

mod composition;
mod crates;
mod elsewhere;
mod names;
mod plans;

use std::collections::BTreeMap;
use tensor_core::Result;

/// The floats of the file that `save` writes.
fn saved(save: impl FnOnce(&std::path::Path) -> Result<()>) -> Result<BTreeMap<String, Vec<f32>>> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("saved.safetensors");
    save(&path).map(|()| tensor_tests::read_floats(&path))
}

fn keys(model: &impl tensor_core::Model) -> Result<Vec<String>> {
    Ok(saved(|path| model.save(path))?.into_keys().collect())
}
