//! HTTP requests to an admin port, ours or Envoy's.

use std::io;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use redan_xds::transport::Io;

pub const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connection(SendRequest<Full<Bytes>>);

impl Connection {
    pub async fn open(connect: impl Future<Output = io::Result<impl Io>>) -> anyhow::Result<Self> {
        let (sender, connection) = handshake(TokioIo::new(connect.await?)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Returns the body of a successful response.
    pub async fn fetch(&mut self, method: Method, path: &str) -> anyhow::Result<String> {
        let request = Request::builder().method(method).uri(path);
        let request = (request.header(header::HOST, "localhost")).body(Full::default())?;
        let (status, body) = within(TIMEOUT, self.send(request)).await?;
        ensure!(status.is_success(), "{status}");
        Ok(body)
    }

    async fn send(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> anyhow::Result<(StatusCode, String)> {
        self.0.ready().await?;
        let (head, body) = self.0.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok((head.status, String::from_utf8_lossy(&body).into_owned()))
    }
}

/// Returns the body of a successful response.
pub async fn fetch(
    connect: impl Future<Output = io::Result<impl Io>>,
    method: Method,
    path: &str,
) -> anyhow::Result<String> {
    let mut connection = within(TIMEOUT, Connection::open(connect)).await?;
    connection.fetch(method, path).await
}

/// Returns any response.
pub async fn exchange(
    connect: impl Future<Output = io::Result<impl Io>>,
    request: Request<Full<Bytes>>,
    timeout: Duration,
) -> anyhow::Result<(StatusCode, String)> {
    within(timeout, async {
        Connection::open(connect).await?.send(request).await
    })
    .await
}

async fn within<T>(
    timeout: Duration,
    step: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(timeout, step).await;
    answer.context("no answer")?
}
