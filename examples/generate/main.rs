//! Continues a text with the published GPT-2, and prints it as it comes.

mod model;
#[cfg(test)]
mod tests;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use model::net;
use std::io::Write;
use std::path::PathBuf;
use tensor_core::prelude::*;
use tensor_examples::hub::Repository;
use tokenizers::Tokenizer;

const GPT2: Repository =
    Repository { owner: "openai-community", name: "gpt2", revision: "607a30d783dfa663caf39e06633721c8d4cfcd7e" };
/// The token that GPT-2 saw between documents.
const END_OF_TEXT: u32 = 50256;

/// Continues a text with GPT-2.
#[derive(Parser)]
#[command(name = "generate")]
struct Options {
    /// The start of the text
    #[arg(default_value = "Alan Turing theorized that computers would one day become")]
    prompt: String,
    /// The most tokens to add
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    tokens: usize,
    /// Always take the likeliest token, instead of sampling
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "seed"])]
    greedy: bool,
    /// Lower is more predictable
    #[arg(long, default_value_t = 0.8)]
    temperature: f32,
    /// Sample from so many of the likeliest tokens, or with 0 from all
    #[arg(long, value_name = "COUNT", default_value_t = 40)]
    top_k: u32,
    /// The same seed gives the same text
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// A folder with the model.safetensors and tokenizer.json of openai-community/gpt2 (by default they are
    /// downloaded, once)
    #[arg(long, value_name = "FOLDER", env = "GPT2_WEIGHTS")]
    weights: Option<PathBuf>,
}

fn main() -> Result<()> {
    generate(&Options::parse(), &mut std::io::stdout())?;
    Ok(())
}

/// Writes the prompt and then each new piece of text to `out`, and returns the new tokens.
fn generate(options: &Options, out: &mut impl Write) -> Result<Vec<u32>> {
    let &Options { tokens, top_k, .. } = options;
    let temperature = if options.greedy { 0.0 } else { options.temperature };
    let folder = options.weights.as_deref();
    let tokenizer = GPT2.tokenizer(folder)?;
    let encoded = tokenizer.encode(options.prompt.as_str(), false).map_err(Error::from_boxed)?;
    let (mut unread, most) = (encoded.get_ids().to_vec(), net::CONTEXT);
    let length = unread.len();
    ensure!(length > 0, "the prompt is empty");
    ensure!(
        length.saturating_add(tokens) <= most,
        "the prompt's {length} tokens and {tokens} more exceed GPT-2's {most}"
    );

    let cpu = Cpu::new();
    let model = net::Gpt2Small::load(&cpu, GPT2.file(folder, "model.safetensors")?)?;
    let mut cache = net::TextCache::init(&cpu, 0)?;
    let (mut scoring, mut sampling) = (Workspace::new(&cpu)?, Workspace::new(&cpu)?);
    sampling.seed(options.seed);

    let mut next_piece = pieces_after(&tokenizer, &unread)?;
    let mut added = Vec::new();
    write!(out, "{}", options.prompt)?;
    while added.len() < tokens {
        out.flush()?;
        let scores = model.scores(&mut scoring, &mut cache, &unread)?;
        let id = net::sample(&mut sampling, scores, temperature, top_k)?;
        if id == END_OF_TEXT {
            break;
        }
        write!(out, "{}", next_piece(id)?)?;
        added.push(id);
        unread = vec![id];
    }
    writeln!(out)?;
    Ok(added)
}

/// Gives the text that each further token adds to `prompt`. A token that ends inside a character adds none, until the
/// rest has come.
fn pieces_after<'a>(tokenizer: &'a Tokenizer, prompt: &[u32]) -> Result<impl FnMut(u32) -> Result<String> + use<'a>> {
    let mut stream = tokenizer.decode_stream(false);
    let mut next_piece = move |id| Ok(stream.step(id).map_err(Error::from_boxed)?.unwrap_or_default());
    // A token's text may depend on those before it: SentencePiece drops the space that starts a text.
    for &id in prompt {
        next_piece(id)?;
    }
    Ok(next_piece)
}
