//! From an HTTP request to its JSON answer.

use crate::embedder::Embedder;
use crate::refusal::{Refusal, refuse};
use anyhow::Context;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Method, Request, Response, StatusCode};
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

pub const MAX_BODY_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn respond(request: Request<Incoming>, embedder: Arc<Embedder>) -> Response<String> {
    let (status, json) = match route(request, embedder).await {
        Ok(json) => (StatusCode::OK, json),
        Err(Refusal { status, message }) => (status, json!({ "error": message }).to_string()),
    };
    let mut response = Response::new(json + "\n");
    *response.status_mut() = status;
    let mut add_header = |name, value| drop(response.headers_mut().insert(name, HeaderValue::from_static(value)));
    add_header(CONTENT_TYPE, "application/json");
    match status {
        StatusCode::METHOD_NOT_ALLOWED => add_header(ALLOW, "POST"),
        StatusCode::SERVICE_UNAVAILABLE => add_header(RETRY_AFTER, "1"),
        _ => {}
    }
    response
}

async fn route(request: Request<Incoming>, embedder: Arc<Embedder>) -> Result<String, Refusal> {
    let (head, body) = request.into_parts();
    let Ok(body) = tokio::time::timeout(BODY_TIMEOUT, read(body)).await else {
        refuse!(REQUEST_TIMEOUT, "the body did not arrive within {BODY_TIMEOUT:?}");
    };
    let (body, path) = (body?, head.uri.path());
    let endpoint = match path {
        "/embed" => embed,
        "/reload" => reload,
        _ => refuse!(NOT_FOUND, "there is no {path}, only /embed and /reload"),
    };
    if head.method != Method::POST {
        refuse!(METHOD_NOT_ALLOWED, "{path} takes POST, not {}", head.method);
    }
    tokio::task::spawn_blocking(move || endpoint(&embedder, &body)).await.context("the request failed")?
}

/// An oversized body is counted to its end but not kept: a client that is cut off while it sends would see a broken
/// connection, and not the reason.
async fn read(mut body: Incoming) -> Result<Vec<u8>, Refusal> {
    let (mut bytes, mut size) = (Vec::new(), 0);
    while let Some(frame) = body.frame().await {
        let data = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(error) => refuse!(BAD_REQUEST, "cannot read the body: {error}"),
        };
        size += data.len();
        if size <= MAX_BODY_BYTES {
            bytes.extend_from_slice(&data);
        }
    }
    if size > MAX_BODY_BYTES {
        refuse!(PAYLOAD_TOO_LARGE, "the body has {size} bytes, but the limit is {MAX_BODY_BYTES}");
    }
    Ok(bytes)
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
