//! Searches lines of text by their meaning, with the published all-MiniLM-L6-v2.

#[cfg(test)]
mod tests;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use std::num::NonZero;
use std::path::PathBuf;
use tensor_core::prelude::*;
use tensor_examples::minilm::{self, Files, net};
use tokenizers::{Tokenizer, TruncationParams};

const SENTENCES: &str = include_str!("sentences.txt");

/// Prints the lines that are nearest in meaning to a query, each with its cosine similarity.
#[derive(Parser)]
#[command(name = "embed")]
struct Options {
    /// What to look for, such as "What should I cook tonight?"
    query: String,
    /// A UTF-8 file of lines. Only the first 256 tokens of each count [default: built-in sentences]
    file: Option<PathBuf>,
    /// How many lines to print
    #[arg(long, value_name = "COUNT", default_value = "5")]
    top: NonZero<usize>,
    #[command(flatten)]
    files: Files,
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(!options.query.trim().is_empty(), "the query is empty");
    let text = match &options.file {
        Some(file) => std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?,
        None => SENTENCES.into(),
    };
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    ensure!(!lines.is_empty(), "the file has no text to search");

    let matches = Embedder::load(&options.files)?.search(&options.query, &lines)?;
    matches.iter().take(options.top.get()).for_each(|(similarity, line)| println!("{similarity:6.3}  {line}"));
    Ok(())
}

struct Embedder {
    tokenizer: Tokenizer,
    model: net::MiniLm,
    ws: Workspace<net::MiniLmEmbed>,
}

impl Embedder {
    fn load(files: &Files) -> Result<Self> {
        let (cpu, mut tokenizer) = (Cpu::new(), files.tokenizer()?);
        let truncation = TruncationParams { max_length: net::MAX_TOKENS, ..Default::default() };
        tokenizer.with_truncation(Some(truncation)).map_err(Error::from_boxed)?;
        let model = net::MiniLm::load(&cpu, files.weights()?)?;
        Ok(Self { tokenizer, model, ws: Workspace::new(&cpu)? })
    }

    /// Every line after its similarity to `query`, the nearest first.
    fn search<'a>(&mut self, query: &str, lines: &[&'a str]) -> Result<Vec<(f32, &'a str)>> {
        let (query, mut matches) = (self.embed(&[query])?, Vec::new());
        let similarity = |vector: &[f32]| vector.iter().zip(&query).map(|(one, other)| one * other).sum::<f32>();
        for batch in lines.chunks(net::BATCH) {
            matches.extend(self.embed(batch)?.chunks(net::WIDTH).map(similarity).zip(batch.iter().copied()));
        }
        matches.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        Ok(matches)
    }

    fn embed(&mut self, texts: &[&str]) -> Result<Vec<f32>> {
        let tokens = self.tokenizer.encode_batch(texts.to_vec(), true).map_err(Error::from_boxed)?;
        minilm::embed(&self.model, &mut self.ws, &tokens)
    }
}
