//! One HTTP request to an admin port, ours or Envoy's.

use std::io;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

pub const TIMEOUT: Duration = Duration::from_secs(5);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

/// Returns the body of a successful response.
pub async fn fetch(
    connect: impl Future<Output = io::Result<impl Stream>>,
    method: Method,
    path: &str,
) -> anyhow::Result<String> {
    let request = Request::builder().method(method).uri(path);
    let request = (request.header(header::HOST, "localhost")).body(Full::default())?;
    let (status, body) = exchange(connect, request, TIMEOUT).await?;
    ensure!(status.is_success(), "{status}");
    Ok(body)
}

/// Returns any response.
pub async fn exchange(
    connect: impl Future<Output = io::Result<impl Stream>>,
    request: Request<Full<Bytes>>,
    timeout: Duration,
) -> anyhow::Result<(StatusCode, String)> {
    let exchange = async {
        let io = TokioIo::new(connect.await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok((head.status, String::from_utf8_lossy(&body).into_owned()))
    };
    let answer = tokio::time::timeout(timeout, exchange).await;
    answer.context("no answer")?
}
