//! A well-behaved client for HTTP/1.1 and HTTP/2, with or without TLS.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};

use crate::{Body, Certificate, patiently};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Http1,
    Http2,
}

/// A complete response.
#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Reads the rest of a response. Fails if it is cut off.
    pub async fn read(response: Response<Incoming>) -> hyper::Result<Self> {
        let (head, body) = response.into_parts();
        let body = patiently("the response's body", body.collect()).await?;
        Ok(Self {
            status: head.status.as_u16(),
            headers: head.headers,
            trailers: body.trailers().cloned().unwrap_or_default(),
            body: body.to_bytes(),
        })
    }
}

/// Builds a request. The host is `localhost` unless a `host` header is given.
pub fn request(
    method: &str,
    target: &str,
    headers: &[(&str, &str)],
    body: impl Into<Body>,
) -> Request<Body> {
    let mut builder = Request::builder().method(method).uri(target);
    for (name, value) in headers {
        builder = builder.header(*name, value.as_bytes());
    }
    builder.body(body.into()).unwrap()
}

/// One HTTP/1.1 request on a new connection.
pub async fn send(address: SocketAddr, request: Request<Body>) -> Reply {
    Client::connect(address, Version::Http1)
        .await
        .send(request)
        .await
}

pub async fn get(address: SocketAddr, target: &str) -> Reply {
    send(address, request("GET", target, &[], "")).await
}

/// One connection. It never reconnects, so a closed connection shows.
pub struct Client {
    sender: Sender,
    scheme: &'static str,
}

type Pending = Pin<Box<dyn Future<Output = hyper::Result<Response<Incoming>>> + Send>>;

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    pub async fn connect(address: SocketAddr, version: Version) -> Self {
        Self::over(tcp(address).await, version, "http").await
    }

    /// Connects from another loopback address, such as 127.0.0.2, to look like another machine.
    pub async fn connect_from(source: IpAddr, address: SocketAddr, version: Version) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((source, 0).into()).unwrap();
        Self::over(socket.connect(address).await.unwrap(), version, "http").await
    }

    /// Fails unless the server speaks TLS 1.3, has this certificate for `localhost`, and agrees
    /// to the version.
    pub async fn connect_tls(
        address: SocketAddr,
        version: Version,
        trusted: &Certificate,
    ) -> io::Result<Self> {
        let alpn = match version {
            Version::Http1 => "http/1.1",
            Version::Http2 => "h2",
        };
        let name = "localhost".try_into().unwrap();
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = trusted.connector(alpn).connect(name, stream).await?;
        if stream.get_ref().1.alpn_protocol() != Some(alpn.as_bytes()) {
            return Err(io::Error::other(format!(
                "the server did not choose {alpn}"
            )));
        }
        Ok(Self::over(stream, version, "https").await)
    }

    /// Uses a connection that the caller has made.
    pub async fn over<S>(stream: S, version: Version, scheme: &'static str) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        Self::try_over(stream, version, scheme).await.unwrap()
    }

    pub async fn try_over<S>(
        stream: S,
        version: Version,
        scheme: &'static str,
    ) -> hyper::Result<Self>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let io = TokioIo::new(stream);
        let sender = match version {
            Version::Http1 => {
                let (sender, connection) = http1::handshake(io).await?;
                tokio::spawn(connection);
                Sender::Http1(sender)
            }
            Version::Http2 => {
                let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
                tokio::spawn(connection);
                Sender::Http2(sender)
            }
        };
        Ok(Self { sender, scheme })
    }

    pub async fn get(&mut self, target: &str) -> Reply {
        self.send(request("GET", target, &[], "")).await
    }

    pub async fn send(&mut self, request: Request<Body>) -> Reply {
        self.try_send(request).await.expect("the request failed")
    }

    pub async fn try_send(&mut self, request: Request<Body>) -> hyper::Result<Reply> {
        Reply::read(self.open(request).await?).await
    }

    /// Returns as soon as the response's headers have come.
    pub async fn open(&mut self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        patiently("the response", async { self.queue(request).await?.await }).await
    }

    /// Sends a request without waiting for its reply. Over HTTP/2, others may follow it at once.
    pub async fn start(&mut self, request: Request<Body>) -> impl Future<Output = Reply> + use<> {
        let pending = self.queue(request).await.expect("the request failed");
        async {
            let response = patiently("the response", pending).await;
            let reply = Reply::read(response.expect("the request failed")).await;
            reply.expect("the response was cut off")
        }
    }

    async fn queue(&mut self, mut request: Request<Body>) -> hyper::Result<Pending> {
        let host = request.headers_mut().remove(header::HOST);
        let host = host.unwrap_or(header::HeaderValue::from_static("localhost"));
        match &mut self.sender {
            Sender::Http1(sender) => {
                request.headers_mut().insert(header::HOST, host);
                sender.ready().await?;
                Ok(Box::pin(sender.send_request(request)))
            }
            Sender::Http2(sender) => {
                if request.uri().scheme().is_none() {
                    let host = host.to_str().unwrap();
                    let url = format!("{}://{host}{}", self.scheme, request.uri());
                    *request.uri_mut() = url.parse().unwrap();
                }
                sender.ready().await?;
                Ok(Box::pin(sender.send_request(request)))
            }
        }
    }
}

pub(crate) async fn tcp(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).await;
    let stream = stream.unwrap_or_else(|error| panic!("cannot connect to {address}: {error}"));
    stream.set_nodelay(true).unwrap();
    stream
}
