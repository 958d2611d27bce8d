//! Answers embedding requests over HTTP with all-MiniLM-L6-v2. `README.md` has the requests and their answers.

mod api;
mod embedder;
#[cfg(test)]
mod tests;
mod weights;

use anyhow::Result;
use clap::Parser;
use embedder::Embedder;
use std::net::TcpListener;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;
use tensor_examples::http;
use tensor_examples::minilm::Files;

/// Serves POST /embed and POST /reload on 127.0.0.1.
#[derive(Parser)]
#[command(name = "serve")]
struct Options {
    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value = "8080")]
    port: u16,
    /// How many requests may run at once
    #[arg(long, value_name = "COUNT", default_value = "2")]
    workspaces: NonZero<usize>,
    /// How long a request waits for a workspace before it is refused
    #[arg(long, value_name = "MILLISECONDS", default_value = "2000")]
    wait: u64,
    #[command(flatten)]
    files: Files,
}

fn main() -> Result<()> {
    let (listener, embedder) = open(&Options::parse())?;
    println!("Listening on http://{}", listener.local_addr()?);
    http::run(listener, &api::router(embedder))
}

fn open(options: &Options) -> Result<(TcpListener, Arc<Embedder>)> {
    let listener = http::listen(options.port)?;
    let embedder = Embedder::load(&options.files, options.workspaces.get(), Duration::from_millis(options.wait))?;
    Ok((listener, Arc::new(embedder)))
}
