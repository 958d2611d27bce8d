//! One reply while it is written: from its tokens to the text that its client gets.

use crate::model::net::CONTEXT;
use crate::queue::{Event, Request, Settings};
use crate::template::Template;
use anyhow::{Error, Result};
use tokio::sync::mpsc::UnboundedSender;

pub struct Reply<'a> {
    /// The prompt, and then the tokens that have been chosen.
    pub tokens: Vec<u32>,
    pub settings: Settings,
    pub seed: u32,
    prompt_length: usize,
    events: UnboundedSender<Event>,
    ends: &'a [u32],
    /// A token that ends inside a character gives no text, until the rest has come.
    decode: Box<dyn FnMut(u32) -> tokenizers::Result<Option<String>> + 'a>,
    /// The text that may be the start of a stop text.
    held: String,
}

impl<'a> Reply<'a> {
    pub fn new(Request { prompt, settings, events }: Request, template: &'a Template) -> Self {
        let seed = settings.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed).u32(..);
        let mut stream = template.tokenizer.decode_stream(true);
        let (decode, held) = (Box::new(move |id| stream.step(id)), String::new());
        Self { prompt_length: prompt.len(), tokens: prompt, settings, seed, events, ends: &template.ends, decode, held }
    }

    pub fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    /// How many tokens have been chosen.
    pub fn length(&self) -> usize {
        self.tokens.len() - self.prompt_length
    }

    /// Adds a token, and says whether the reply goes on.
    pub fn push(&mut self, id: u32) -> Result<bool> {
        self.tokens.push(id);
        let is_end = self.ends.contains(&id);
        if !is_end {
            self.held += &(self.decode)(id).map_err(Error::from_boxed)?.unwrap_or_default();
        }
        let (held, stops) = (&self.held, &self.settings.stop);
        let stop = stops.iter().filter_map(|stop| held.find(stop)).min();
        let is_full = self.tokens.len() == CONTEXT || self.settings.max_tokens == Some(self.length());
        let reason = if is_end || stop.is_some() { Some("stop") } else { is_full.then_some("length") };
        let may_stop = |&at: &usize| reason.is_none() && stops.iter().any(|stop| stop.starts_with(&held[at..]));
        let certain = stop.or_else(|| held.char_indices().map(|(at, _)| at).find(may_stop)).unwrap_or(held.len());
        if certain > 0 {
            let text = self.held.drain(..certain).collect();
            self.send(Event::Text(text));
        }
        if let Some(reason) = reason {
            self.send(Event::End { reason, tokens: self.length() });
        }
        Ok(reason.is_none())
    }

    /// A client that has left is noticed before the next step.
    pub fn send(&self, event: Event) {
        _ = self.events.send(event);
    }
}
