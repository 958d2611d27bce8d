//! Requests, and the queue in which they wait for a slot.

use crate::model::net::CONTEXT;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use tensor_examples::http::Refusal;
use tensor_examples::refuse;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// How a reply's tokens are chosen, and when it ends.
#[derive(Clone, clap::Args)]
pub struct Settings {
    /// Lower is more predictable, and 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.6)]
    pub temperature: f32,
    /// Sample from so many of the likeliest tokens, or with 0 from all
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub top_k: u32,
    /// Sample from the likeliest tokens that together have this probability
    #[arg(long, default_value_t = 0.9)]
    pub top_p: f32,
    /// Leave out the tokens that are less likely than this times the likeliest
    #[arg(long, default_value_t = 0.0)]
    pub min_p: f32,
    /// Above 1, tokens that the conversation has already become less likely
    #[arg(long, default_value_t = 1.0)]
    pub repetition_penalty: f32,
    /// The same seed gives the same reply (by default each has a new one)
    #[arg(long)]
    pub seed: Option<u64>,
    /// The most tokens in a reply (by default, what the context has room for)
    #[arg(long, value_name = "COUNT")]
    pub max_tokens: Option<usize>,
    /// End a reply before this text
    #[arg(long, value_name = "TEXT")]
    pub stop: Vec<String>,
}

impl Settings {
    /// One bad setting would fail the step of every reply in its batch, so each is tested before it joins one.
    pub fn check(&self) -> Result<(), Refusal> {
        for (name, value, range) in [
            ("temperature", self.temperature, 0.0..=100.0),
            ("top_p", self.top_p, 0.0..=1.0),
            ("min_p", self.min_p, 0.0..=1.0),
            ("repetition_penalty", self.repetition_penalty, 0.01..=100.0),
        ] {
            if !range.contains(&value) {
                refuse!(BAD_REQUEST, "`{name}` is {value}, but must be from {} to {}", range.start(), range.end());
            }
        }
        if self.max_tokens == Some(0) {
            refuse!(BAD_REQUEST, "`max_tokens` must be at least 1");
        }
        if self.stop.len() > 16 || self.stop.iter().any(|text| !(1..=256).contains(&text.len())) {
            refuse!(BAD_REQUEST, "`stop` has at most 16 texts, each of 1 to 256 bytes");
        }
        Ok(())
    }
}

pub struct Request {
    pub prompt: Vec<u32>,
    pub settings: Settings,
    /// It closes when the client has left.
    pub events: UnboundedSender<Event>,
}

/// A reply is some `Text`s, and then one of the others.
#[derive(Debug, PartialEq)]
pub enum Event {
    Text(String),
    /// The `reason` is `"stop"` or `"length"`.
    End {
        reason: &'static str,
        tokens: usize,
    },
    Failed(String),
}

pub struct Queue {
    waiting: Mutex<VecDeque<Request>>,
    has_arrived: Condvar,
    capacity: usize,
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self { waiting: Mutex::default(), has_arrived: Condvar::new(), capacity }
    }

    /// Gives the reply's events. Dropping them withdraws the request.
    pub fn submit(&self, prompt: Vec<u32>, settings: Settings) -> Result<UnboundedReceiver<Event>, Refusal> {
        settings.check()?;
        if !(1..CONTEXT).contains(&prompt.len()) {
            refuse!(
                BAD_REQUEST,
                "the conversation has {} tokens, but a reply needs it to have 1 to {}",
                prompt.len(),
                CONTEXT - 1
            );
        }
        let (mut waiting, (events, receiver)) = (self.waiting(), unbounded_channel());
        if waiting.len() >= self.capacity {
            refuse!(SERVICE_UNAVAILABLE, "the queue is full, with {} waiting; try again soon", waiting.len());
        }
        waiting.push_back(Request { prompt, settings, events });
        self.has_arrived.notify_one();
        Ok(receiver)
    }

    pub fn take(&self) -> Option<Request> {
        self.waiting().pop_front()
    }

    /// Returns once there is a request to take.
    pub fn wait(&self) {
        drop(self.has_arrived.wait_while(self.waiting(), |waiting| waiting.is_empty()));
    }

    /// The requests whose clients are still there.
    fn waiting(&self) -> MutexGuard<'_, VecDeque<Request>> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|request| !request.events.is_closed());
        waiting
    }
}
