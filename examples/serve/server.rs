//! Connections. One thread serves them all, since the work of a request runs on others.

use crate::api;
use crate::embedder::Embedder;
use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};

const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves until the process ends.
pub fn run(listener: std::net::TcpListener, embedder: Arc<Embedder>) -> Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(converse(stream, embedder.clone()))),
                // Running out of file descriptors, for one, passes as other connections close.
                Err(error) => {
                    eprintln!("cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    })
}

async fn converse(stream: TcpStream, embedder: Arc<Embedder>) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(api::respond(request, embedder.clone()).await) });
    // With a timer, hyper closes connections that stay idle, which is no fault.
    let outcome = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
    if let Err(error) = outcome
        && !error.is_timeout()
    {
        eprintln!("a connection failed: {error}");
    }
}
