//! Chats with a model of the Llama family, in the terminal or over HTTP. `README.md` has the requests and their answers.

mod api;
mod engine;
mod files;
mod model;
mod queue;
mod reply;
mod template;
#[cfg(test)]
mod tests;

use anyhow::{Result, anyhow, bail};
use api::Chat;
use clap::Parser;
use engine::Engine;
use files::Files;
use model::net::Llm;
use queue::{Event, Queue, Settings};
use std::io::{BufRead, IsTerminal, Write};
use std::net::TcpListener;
use std::num::NonZero;
use std::sync::Arc;
use template::{Message, Role, Template};
use tensor_core::prelude::*;
use tensor_examples::http;

/// Answers each line of its input, or serves OpenAI's chat completions.
#[derive(Parser)]
#[command(name = "chat")]
struct Options {
    /// Serve on 127.0.0.1 instead, where each request has its own settings. With 0, any free port is taken
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "8080", conflicts_with_all = ["Settings", "system"])]
    serve: Option<u16>,
    /// How many requests may wait for a slot
    #[arg(long, value_name = "COUNT", default_value = "64")]
    queue: NonZero<usize>,
    /// Instructions for the model, which start the conversation
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    files: Files,
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.settings.check().map_err(|refusal| anyhow!(refusal.message))?;
    let (cpu, listener) = (Cpu::new(), options.serve.map(http::listen).transpose()?);
    let model = Llm::load(&cpu, options.files.weights()?)?;
    let chat = Arc::new(Chat { template: Template::load(&options.files)?, queue: Queue::new(options.queue.get()) });
    let engine = Engine::new(&cpu, &model, &chat.template)?;
    if let Some(listener) = listener {
        println!("Listening on http://{}", listener.local_addr()?);
        serve(listener, engine, &chat);
    }
    let input = std::io::stdin();
    converse(&options, engine, &chat, (input.lock(), input.is_terminal()), &mut std::io::stdout())
}

/// The engine keeps this thread, so that a panic in it ends the process.
fn serve(listener: TcpListener, mut engine: Engine, chat: &Arc<Chat>) -> ! {
    let router = api::router(Arc::clone(chat));
    std::thread::spawn(move || {
        if let Err(error) = http::run(listener, &router) {
            eprintln!("Error: {error:#}");
            std::process::exit(1);
        }
    });
    loop {
        if engine.is_idle() {
            chat.queue.wait();
        }
        engine.step(&chat.queue);
    }
}

/// Writes a reply to each line of `input` as it comes. The earlier turns stay in the cache.
fn converse(
    options: &Options,
    mut engine: Engine,
    chat: &Chat,
    (input, is_typed): (impl BufRead, bool),
    out: &mut impl Write,
) -> Result<()> {
    let mut messages = Vec::from_iter(options.system.clone().map(|content| Message { role: Role::System, content }));
    let mut lines = input.lines();
    loop {
        write!(out, "{}", if is_typed { "> " } else { "" })?;
        out.flush()?;
        let Some(content) = lines.next().transpose()? else { return Ok(()) };
        if content.trim().is_empty() {
            continue;
        }
        messages.push(Message { role: Role::User, content });
        let mut events = match chat.queue.submit(chat.template.prompt(&messages)?, options.settings.clone()) {
            Ok(events) => events,
            Err(refusal) if is_typed => {
                writeln!(out, "That line is left out: {}", refusal.message)?;
                messages.pop();
                continue;
            }
            Err(refusal) => bail!(refusal.message),
        };
        let mut content = String::new();
        loop {
            match events.try_recv() {
                Err(_) => engine.step(&chat.queue),
                Ok(Event::End { .. }) => break,
                Ok(Event::Failed(message)) => bail!(message),
                Ok(Event::Text(text)) => {
                    // A terminal would obey other control characters.
                    write!(out, "{}", text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""))?;
                    out.flush()?;
                    content += &text;
                }
            }
        }
        writeln!(out)?;
        messages.push(Message { role: Role::Assistant, content });
    }
}
