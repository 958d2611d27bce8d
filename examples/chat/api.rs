//! OpenAI's chat completions.

use crate::queue::{Event, Queue, Settings};
use crate::template::{Message, Role, Template};
use anyhow::{Context, anyhow};
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Response, Sse, sse};
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};
use tensor_examples::http::{Refusal, json_response, receive};
use tensor_examples::refuse;
use tokio::sync::mpsc::UnboundedReceiver;

/// The one model answers to any name, and lists itself under this one.
const MODEL: &str = "chat";

pub struct Chat {
    pub template: Template,
    pub queue: Queue,
}

pub fn router(chat: Arc<Chat>) -> Router {
    let models =
        json!({ "object": "list", "data": [{ "id": MODEL, "object": "model", "created": 0, "owned_by": "local" }] });
    Router::new()
        .route("/v1/chat/completions", post(async |State(chat), body| respond(complete(chat, body).await)))
        .route("/v1/models", get(move || std::future::ready(json_response(models.to_string()))))
        .method_not_allowed_fallback(async |method, uri, body| respond(wrong_method(method, uri, body).await))
        .fallback(async |uri, body| respond(wrong_path(uri, body).await))
        .with_state(chat)
}

fn respond(outcome: Result<Response, Refusal>) -> Response {
    outcome.unwrap_or_else(|refusal| refusal.respond(&error(&refusal.message, refusal.status.is_server_error())))
}

fn error(message: &str, is_ours: bool) -> Value {
    json!({ "error": { "message": message, "type": if is_ours { "server_error" } else { "invalid_request_error" } } })
}

async fn wrong_method(method: Method, uri: Uri, body: Body) -> Result<Response, Refusal> {
    receive(body).await?;
    refuse!(METHOD_NOT_ALLOWED, "{} does not take {method}", uri.path());
}

async fn wrong_path(uri: Uri, body: Body) -> Result<Response, Refusal> {
    receive(body).await?;
    refuse!(NOT_FOUND, "there is no {}, only /v1/chat/completions and /v1/models", uri.path());
}

/// A field that is null counts as absent.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Completion {
    messages: Vec<Turn>,
    model: Option<String>,
    stream: Option<bool>,
    stream_options: Option<Value>,
    max_tokens: Option<usize>,
    max_completion_tokens: Option<usize>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    top_k: Option<u32>,
    min_p: Option<f32>,
    repetition_penalty: Option<f32>,
    seed: Option<i64>,
    stop: Option<OneOr<String>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct Turn {
    role: Role,
    content: OneOr<Part>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of texts")]
enum OneOr<T> {
    One(String),
    List(Vec<T>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text { text: String },
}

impl Completion {
    fn read(body: &[u8]) -> Result<Self, Refusal> {
        let request: Self = serde_json::from_slice(body)
            .or_else(|error| refuse!(BAD_REQUEST, "the body is not a chat completion: {error}"))?;
        if request.messages.is_empty() {
            refuse!(BAD_REQUEST, "there are no messages");
        }
        for (name, value) in &request.others {
            let changes_nothing = match &**name {
                "user" | "metadata" | "store" => true,
                "n" => value == 1,
                "presence_penalty" | "frequency_penalty" => value == 0.0,
                "logprobs" => value == false,
                _ => false,
            };
            if !changes_nothing && !value.is_null() {
                refuse!(BAD_REQUEST, "this server does not support `{name}`, or not with that value");
            }
        }
        Ok(request)
    }

    fn messages(&self) -> Vec<Message> {
        let message = |Turn { role, content }: &Turn| match content {
            OneOr::One(text) => Message { role: *role, content: text.clone() },
            OneOr::List(parts) => Message {
                role: *role,
                content: parts.iter().map(|Part::Text { text }| &**text).collect::<Vec<_>>().join("\n"),
            },
        };
        self.messages.iter().map(message).collect()
    }

    /// The defaults are OpenAI's.
    fn settings(&self) -> Settings {
        Settings {
            temperature: self.temperature.unwrap_or(1.0),
            top_k: self.top_k.unwrap_or(0),
            top_p: self.top_p.unwrap_or(1.0),
            min_p: self.min_p.unwrap_or(0.0),
            repetition_penalty: self.repetition_penalty.unwrap_or(1.0),
            seed: self.seed.map(i64::cast_unsigned),
            max_tokens: self.max_completion_tokens.or(self.max_tokens),
            stop: match &self.stop {
                None => Vec::new(),
                Some(OneOr::One(text)) => vec![text.clone()],
                Some(OneOr::List(texts)) => texts.clone(),
            },
        }
    }
}

/// When the client leaves, hyper drops this future or the stream, and with it the events.
async fn complete(chat: Arc<Chat>, body: Body) -> Result<Response, Refusal> {
    let request = Completion::read(&receive(body).await?)?;
    let (messages, tokenizing) = (request.messages(), Arc::clone(&chat));
    let prompt = tokio::task::spawn_blocking(move || tokenizing.template.prompt(&messages))
        .await
        .context("the request failed")?;
    let prompt = prompt.or_else(|error| refuse!(BAD_REQUEST, "{error:#}"))?;
    let answer = Answer {
        id: format!("chatcmpl-{:032x}", fastrand::u128(..)),
        created: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs()),
        model: request.model.clone().unwrap_or(MODEL.into()),
        prompt_tokens: prompt.len(),
    };
    let events = chat.queue.submit(prompt, request.settings())?;
    if request.stream == Some(true) {
        Ok(answer.streamed(events, request.stream_options.is_some_and(|options| options["include_usage"] == true)))
    } else {
        answer.whole(events).await
    }
}

struct Answer {
    id: String,
    created: u64,
    model: String,
    prompt_tokens: usize,
}

impl Answer {
    async fn whole(self, mut events: UnboundedReceiver<Event>) -> Result<Response, Refusal> {
        let mut content = String::new();
        loop {
            match events.recv().await.context("the model has stopped")? {
                Event::Text(text) => content += &text,
                Event::Failed(message) => return Err(anyhow!(message).into()),
                Event::End { reason, tokens } => {
                    let choice = json!({ "index": 0, "message": { "role": "assistant", "content": content }, "finish_reason": reason });
                    return Ok(json_response(self.json("chat.completion", &[choice], Some(tokens))));
                }
            }
        }
    }

    fn streamed(self, mut events: UnboundedReceiver<Event>, with_usage: bool) -> Response {
        let first = self.chunk(&json!({ "role": "assistant", "content": "" }), None);
        let rest = stream::poll_fn(move |context| events.poll_recv(context)).flat_map(move |event| {
            stream::iter(match event {
                Event::Text(text) => vec![self.chunk(&json!({ "content": text }), None)],
                Event::Failed(message) => vec![error(&message, true).to_string()],
                Event::End { reason, tokens } => {
                    let usage = with_usage.then(|| self.json("chat.completion.chunk", &[], Some(tokens)));
                    [self.chunk(&json!({}), Some(reason))].into_iter().chain(usage).chain(["[DONE]".into()]).collect()
                }
            })
        });
        Sse::new(stream::iter([first]).chain(rest).map(|data| Ok::<_, Infallible>(sse::Event::default().data(data))))
            .into_response()
    }

    fn chunk(&self, delta: &Value, reason: Option<&str>) -> String {
        self.json("chat.completion.chunk", &[json!({ "index": 0, "delta": delta, "finish_reason": reason })], None)
    }

    fn json(&self, object: &str, choices: &[Value], tokens: Option<usize>) -> String {
        let Self { id, created, model, prompt_tokens } = self;
        let usage = tokens.map(|tokens| json!({ "prompt_tokens": prompt_tokens, "completion_tokens": tokens, "total_tokens": prompt_tokens + tokens }));
        json!({ "id": id, "object": object, "created": created, "model": model, "choices": choices, "usage": usage })
            .to_string()
    }
}
