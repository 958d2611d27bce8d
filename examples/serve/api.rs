//! From an HTTP request to its JSON answer.

use crate::embedder::Embedder;
use anyhow::Context;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::post;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;
use tensor_examples::http::{Refusal, json_response, receive};
use tensor_examples::refuse;

/// It takes a request's body, and gives the JSON of the answer.
type Endpoint = fn(&Embedder, &[u8]) -> Result<String, Refusal>;

pub fn router(embedder: Arc<Embedder>) -> Router {
    Router::new()
        .route("/embed", post(async |State(embedder), body| respond(answer(embed, embedder, body).await)))
        .route("/reload", post(async |State(embedder), body| respond(answer(reload, embedder, body).await)))
        .method_not_allowed_fallback(async |method, uri, body| respond(wrong_method(method, uri, body).await))
        .fallback(async |uri, body| respond(wrong_path(uri, body).await))
        .with_state(embedder)
}

fn respond(outcome: Result<String, Refusal>) -> Response {
    outcome.map_or_else(|refusal| refusal.respond(&json!({ "error": refusal.message })), json_response)
}

async fn answer(endpoint: Endpoint, embedder: Arc<Embedder>, body: Body) -> Result<String, Refusal> {
    let body = receive(body).await?;
    tokio::task::spawn_blocking(move || endpoint(&embedder, &body)).await.context("the request failed")?
}

async fn wrong_method(method: Method, uri: Uri, body: Body) -> Result<String, Refusal> {
    receive(body).await?;
    refuse!(METHOD_NOT_ALLOWED, "{} takes POST, not {method}", uri.path());
}

async fn wrong_path(uri: Uri, body: Body) -> Result<String, Refusal> {
    receive(body).await?;
    refuse!(NOT_FOUND, "there is no {}, only /embed and /reload", uri.path());
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct EmbedRequest {
    texts: Vec<String>,
}

fn embed(embedder: &Embedder, body: &[u8]) -> Result<String, Refusal> {
    let EmbedRequest { texts } = match serde_json::from_slice(body) {
        Ok(request) => request,
        Err(error) => refuse!(BAD_REQUEST, r#"the body is not of the form {{"texts": ["..."]}}: {error}"#),
    };
    Ok(serde_json::to_string(&embedder.embed(texts)?).context("cannot write the answer")?)
}

fn reload(embedder: &Embedder, body: &[u8]) -> Result<String, Refusal> {
    if !body.is_empty() {
        refuse!(BAD_REQUEST, "/reload takes no body: it reads the file that the server started with");
    }
    Ok(json!({ "version": embedder.weights.reload()? }).to_string())
}
