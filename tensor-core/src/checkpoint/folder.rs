//! Finds the checkpoint in a model's folder.

use super::{file_error, io_error};
use crate::error::Result;
use crate::file::{self, Wanted};
use crate::text::listed;
use std::fs;
use std::path::{Path, PathBuf};

/// Hugging Face's loaders look for these, in this order.
const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
const OTHER_FORMATS: [&str; 7] = [".bin", ".pt", ".pth", ".ckpt", ".npz", ".gguf", ".h5"];

/// The file with a usual name, or else the only index, or else the only safetensors or ONNX file.
pub(super) fn checkpoint_in(folder: &Path) -> Result<PathBuf> {
    // A link whose target is gone is found too, so that the error is about that.
    if let Some(path) = USUAL_NAMES.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        return Ok(path);
    }
    let entries = fs::read_dir(folder).map_err(|error| io_error("read", folder.display(), error))?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort_unstable();
    let ending_in = |ending: &'static str| names.iter().map(String::as_str).filter(move |name| name.ends_with(ending));
    let refusal = |why: String| Err(file_error("read", folder.display(), format!("it is a folder with {why}")));

    for ending in [".safetensors.index.json", ".safetensors", ".onnx"] {
        match ending_in(ending).collect::<Vec<_>>()[..] {
            [] => {}
            [name] => return Ok(folder.join(name)),
            ref shards if shards.iter().all(|name| is_shard(name)) => {
                return refusal(format!("shards, but without their `{}`", USUAL_NAMES[1]));
            }
            ref several => return refusal(format!("several checkpoints, so name one: {}", listed(several.to_vec()))),
        }
    }
    let explained = |name| Some((name, file::wrong_kind(&folder.join(name), Wanted::Checkpoint)?));
    refusal(match OTHER_FORMATS.into_iter().flat_map(ending_in).find_map(explained) {
        Some((name, kind)) => format!("no .safetensors file. As for `{name}`, {kind}"),
        None if names.is_empty() => "no .safetensors file".into(),
        None => format!("no .safetensors file; it has {}", listed(names.iter().map(String::as_str))),
    })
}

/// Whether a name ends as `model-00001-of-00002.safetensors` does.
pub(super) fn is_shard(name: &str) -> bool {
    let count = name.strip_suffix(".safetensors").and_then(|stem| stem.rsplit_once("-of-"));
    count.is_some_and(|(_, count)| count.parse::<u32>().is_ok_and(|count| count > 1))
}
