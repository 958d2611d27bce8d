//! The files of a published chat model.

use crate::model::net::CONFIG;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::PathBuf;
use tensor_examples::hub::Repository;

const SMOLLM: Repository = Repository {
    owner: "HuggingFaceTB",
    name: "SmolLM2-135M-Instruct",
    revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
};

#[derive(clap::Args)]
pub struct Files {
    /// A folder with a published model's files (by default those of SmolLM2-135M-Instruct are downloaded, once)
    #[arg(long, value_name = "FOLDER", env = "CHAT_WEIGHTS")]
    weights: Option<PathBuf>,
}

impl Files {
    /// The weights, unless their `config.json` describes another model than the one that was built.
    pub fn weights(&self) -> Result<PathBuf> {
        let (built, found): (serde_json::Map<String, Value>, _) =
            (serde_json::from_str(CONFIG)?, self.json("config.json")?);
        for (key, value) in built {
            ensure!(
                found[&key] == value || (value.is_number() && found[&key].as_f64() == value.as_f64()),
                "the model's `{key}` is {}, but this program was built for {value}; \
                 copy the model's config.json to examples/chat, and build again",
                found[&key]
            );
        }
        // A folder may have shards.
        self.weights.clone().map_or_else(|| SMOLLM.file(None, "model.safetensors"), Ok)
    }

    pub fn tokenizer(&self) -> Result<tokenizers::Tokenizer> {
        SMOLLM.tokenizer(self.weights.as_deref())
    }

    pub fn json(&self, name: &str) -> Result<Value> {
        serde_json::from_str(&self.text(name)?).with_context(|| format!("{name} is not JSON"))
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let path = SMOLLM.file(self.weights.as_deref(), name)?;
        let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    /// Whether the folder has a file that only some models come with.
    pub fn has(&self, name: &str) -> bool {
        self.weights.as_ref().is_some_and(|folder| folder.join(name).exists())
    }
}
