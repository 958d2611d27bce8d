//! What the examples' servers share: a loopback listener, bodies within limits, and refusals.

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;
use tokio::net::TcpStream;

pub const MAX_BODY_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a request got no result.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

/// Returns a [`Refusal`] of some status, with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($status:ident, $($message:tt)+) => {
        return Err($crate::http::Refusal { status: axum::http::StatusCode::$status, message: format!($($message)+) })
    };
}

/// Any other error is the server's own fault.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self { status: StatusCode::INTERNAL_SERVER_ERROR, message: format!("{error:#}") }
    }
}

impl Refusal {
    /// Each server spells its errors in its own `json`.
    pub fn respond(&self, json: &serde_json::Value) -> Response {
        let retry = (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some([(RETRY_AFTER, "1")]);
        (self.status, retry, json_response(json.to_string())).into_response()
    }
}

pub fn json_response(json: String) -> Response {
    ([(CONTENT_TYPE, "application/json")], json + "\n").into_response()
}

pub fn listen(port: u16) -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| format!("cannot listen on port {port}"))
}

/// Serves until the process ends. One thread has all connections, since the work of a request runs on others.
pub fn run(listener: TcpListener, router: &Router) -> Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let (stream, _) = Listener::accept(&mut listener).await;
            tokio::spawn(converse(stream, router.clone()));
        }
    })
}

/// With a timer, hyper closes a connection that sends no whole header for 30 s. `axum::serve` gives it none, so there
/// an idle client would keep its socket for ever.
async fn converse(stream: TcpStream, router: Router) {
    // A streamed reply has small pieces, which should not wait for each other. Without this they only come later.
    _ = stream.set_nodelay(true);
    let service = TowerToHyperService::new(router);
    let outcome = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
    // A client may fall silent or leave at any time.
    if let Err(error) = outcome
        && (error.is_parse() || error.is_user())
    {
        eprintln!("a connection failed: {error}");
    }
}

pub async fn receive(body: Body) -> Result<Vec<u8>, Refusal> {
    let Ok(body) = tokio::time::timeout(BODY_TIMEOUT, read(body)).await else {
        refuse!(REQUEST_TIMEOUT, "the body did not arrive within {BODY_TIMEOUT:?}");
    };
    body
}

/// An oversized body is counted to its end but not kept: a client that is cut off while it sends would see a broken
/// connection, and not the reason.
async fn read(mut body: Body) -> Result<Vec<u8>, Refusal> {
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
