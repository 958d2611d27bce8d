//! The files of a published model, from a local folder or from Hugging Face.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// A model's repository on Hugging Face.
pub struct Repository {
    pub owner: &'static str,
    pub name: &'static str,
}

impl Repository {
    /// The path of `file` in `folder`. With no folder, it is downloaded to Hugging Face's cache.
    pub fn file(&self, folder: Option<&Path>, file: &str) -> Result<PathBuf> {
        let Self { owner, name } = self;
        match folder {
            Some(folder) => Ok(folder.join(file)),
            None => download(owner, name, file)
                .with_context(|| format!("cannot download {owner}/{name}; `--weights FOLDER` takes a local {file}")),
        }
    }

    /// The model's tokenizer, which is found as any other file is.
    #[cfg(feature = "text")]
    pub fn tokenizer(&self, folder: Option<&Path>) -> Result<tokenizers::Tokenizer> {
        let path = self.file(folder, "tokenizer.json")?;
        let tokenizer = tokenizers::Tokenizer::from_file(&path).map_err(anyhow::Error::from_boxed);
        tokenizer.with_context(|| format!("cannot load the tokenizer {}", path.display()))
    }
}

#[cfg(feature = "hub")]
fn download(owner: &str, name: &str, file: &str) -> Result<PathBuf> {
    Ok(hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send()?)
}

#[cfg(not(feature = "hub"))]
fn download(_owner: &str, _name: &str, _file: &str) -> Result<PathBuf> {
    anyhow::bail!("downloading needs `cargo run --features hub`")
}
