//! From texts to vectors, for any number of threads at once.

use crate::weights::Weights;
use anyhow::Error;
use serde::Serialize;
use std::time::Duration;
use tensor_core::prelude::*;
use tensor_examples::http::Refusal;
use tensor_examples::minilm::net::{BATCH, MAX_TOKENS, MiniLmEmbed, WIDTH};
use tensor_examples::minilm::{self, Files};
use tensor_examples::refuse;
use tokenizers::{Encoding, Tokenizer};

pub struct Embedder {
    pub weights: Weights,
    /// A workspace belongs to no model, so these outlast every reload.
    pub workspaces: Executor<Workspace<MiniLmEmbed>>,
    tokenizer: Tokenizer,
    wait: Duration,
}

#[derive(Serialize)]
pub struct Answer {
    /// Which weights gave the vectors.
    version: u64,
    embeddings: Vec<Vec<f32>>,
}

impl Embedder {
    pub fn load(files: &Files, workspaces: usize, wait: Duration) -> anyhow::Result<Self> {
        let (cpu, tokenizer) = (Cpu::new(), files.tokenizer()?);
        let workspaces = Executor::new(workspaces, || Workspace::new(&cpu))?;
        Ok(Self { weights: Weights::load(cpu, files.weights()?)?, workspaces, tokenizer, wait })
    }

    pub fn embed(&self, texts: Vec<String>) -> Result<Answer, Refusal> {
        let version = self.weights.current();
        let tokens = self.tokenize(texts)?;
        let vectors = match self.workspaces.lease_within(self.wait) {
            Ok(mut ws) => minilm::embed(&version.model, &mut ws, &tokens)?,
            Err(busy) => refuse!(SERVICE_UNAVAILABLE, "{busy}"),
        };
        // JSON would spell these as null.
        if !vectors.iter().all(|value| value.is_finite()) {
            refuse!(
                INTERNAL_SERVER_ERROR,
                "version {} of the weights gives values that are not finite",
                version.number
            );
        }
        Ok(Answer { version: version.number, embeddings: vectors.chunks(WIDTH).map(Vec::from).collect() })
    }

    fn tokenize(&self, texts: Vec<String>) -> Result<Vec<Encoding>, Refusal> {
        match texts.len() {
            0 => refuse!(BAD_REQUEST, "there are no texts"),
            1..=BATCH => {}
            count => refuse!(PAYLOAD_TOO_LARGE, "there are {count} texts, but the limit is {BATCH}"),
        }
        let tokenize = |(index, text): (usize, String)| {
            let tokens = self.tokenizer.encode_fast(text, true).map_err(Error::from_boxed)?;
            if tokens.len() > MAX_TOKENS {
                refuse!(PAYLOAD_TOO_LARGE, "texts[{index}] has {} tokens, but the limit is {MAX_TOKENS}", tokens.len());
            }
            Ok(tokens)
        };
        texts.into_iter().enumerate().map(tokenize).collect()
    }
}
