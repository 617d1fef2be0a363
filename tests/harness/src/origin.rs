//! An application to put behind the proxy. It records what it is sent.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use http::{HeaderMap, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::{Body, Certificate};

/// A request, recorded as soon as its headers arrive.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub version: http::Version,
    pub headers: HeaderMap,
    /// What has arrived so far.
    pub body: Vec<u8>,
    pub trailers: HeaderMap,
    /// Whether the body came to its proper end.
    pub complete: bool,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }
}

type Answer = Pin<Box<dyn Future<Output = Response<Body>> + Send>>;

struct Shared {
    script: Box<dyn Fn(Seen) -> Answer + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    connections: AtomicUsize,
}

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// Speaks HTTP/1.1 and HTTP/2. After a WebSocket handshake it echoes bytes, and to a request with
/// an `x-echo` header it streams the body back as it comes, then `grpc-status: 0` as a trailer.
pub struct Origin {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Origin {
    /// Answers 200 with this body.
    pub async fn saying(text: &'static str) -> Self {
        Self::scripted(move |_| async move { Response::new(text.into()) }).await
    }

    /// Calls the script once a request is complete.
    pub async fn scripted<F>(script: impl Fn(Seen) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::at(ANY_PORT.into(), script).await
    }

    /// On an address from [`crate::free_address`], where it can come back after it has stopped.
    pub async fn at<F>(
        address: SocketAddr,
        script: impl Fn(Seen) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::start(address, Box::new(move |seen| Box::pin(script(seen))), None).await
    }

    /// Answers 200 with this body, over TLS.
    pub async fn with_tls(certificate: &Certificate, text: &'static str) -> Self {
        Self::accepting(certificate.acceptor(), text).await
    }

    /// The same with TLS settings of the caller's.
    pub async fn accepting(tls: TlsAcceptor, text: &'static str) -> Self {
        let script = move |_| Box::pin(async move { Response::new(text.into()) }) as Answer;
        Self::start(ANY_PORT.into(), Box::new(script), Some(tls)).await
    }

    pub async fn scripted_with_tls<F>(
        certificate: &Certificate,
        script: impl Fn(Seen) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let script = Box::new(move |seen| Box::pin(script(seen)) as Answer);
        Self::start(ANY_PORT.into(), script, Some(certificate.acceptor())).await
    }

    async fn start(
        address: SocketAddr,
        script: Box<dyn Fn(Seen) -> Answer + Send + Sync>,
        tls: Option<TlsAcceptor>,
    ) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let (seen, connections) = Default::default();
        let shared = Arc::new(Shared {
            script,
            seen,
            connections,
        });
        let state = shared.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).ok();
                state.connections.fetch_add(1, Ordering::Relaxed);
                let (state, tls) = (state.clone(), tls.clone());
                connections.spawn(async move {
                    match tls {
                        None => serve(stream, state).await,
                        Some(tls) => serve(tls.accept(stream).await.ok()?, state).await,
                    }
                });
            }
        });
        Self {
            address,
            shared,
            task,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.seen.lock().unwrap().len()
    }

    /// How many it has accepted.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }

    /// Closes the port and every connection.
    pub async fn stop(mut self) {
        self.task.abort();
        (&mut self.task).await.ok();
    }

    pub fn last(&self) -> Seen {
        let last = self.shared.seen.lock().unwrap().last().cloned();
        last.expect("the origin has seen no request")
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve<S>(stream: S, shared: Arc<Shared>) -> Option<()>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let service = service_fn(|request| answer(request, shared.clone()));
    let server = auto::Builder::new(TokioExecutor::new());
    (server
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await)
        .ok()
}

async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> hyper::Result<Response<Body>> {
    let index = {
        let mut seen = shared.seen.lock().unwrap();
        seen.push(Seen {
            method: request.method().to_string(),
            target: (request.uri().path_and_query()).map_or(String::new(), ToString::to_string),
            version: request.version(),
            headers: request.headers().clone(),
            body: Vec::new(),
            trailers: HeaderMap::new(),
            complete: false,
        });
        seen.len() - 1
    };
    if request.headers().contains_key("sec-websocket-key") {
        return Ok(echo_upgraded(request));
    }
    if request.headers().contains_key("x-echo") {
        return Ok(echo_stream(request));
    }
    let mut body = request.into_body();
    while let Some(frame) = body.frame().await.transpose()? {
        let seen = &mut shared.seen.lock().unwrap()[index];
        match frame.into_data() {
            Ok(data) => seen.body.extend_from_slice(&data),
            Err(frame) => seen.trailers = frame.into_trailers().unwrap_or_default(),
        }
    }
    let seen = {
        let seen = &mut shared.seen.lock().unwrap()[index];
        seen.complete = true;
        seen.clone()
    };
    Ok((shared.script)(seen).await)
}

fn echo_upgraded(request: Request<Incoming>) -> Response<Body> {
    tokio::spawn(async move {
        let stream = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        let (mut input, mut output) = tokio::io::split(stream);
        tokio::io::copy(&mut input, &mut output).await.ok()
    });
    let response = Response::builder()
        .status(101)
        .header(header::CONNECTION, "upgrade")
        .header(header::UPGRADE, "websocket");
    response.body(Body::empty()).unwrap()
}

fn echo_stream(request: Request<Incoming>) -> Response<Body> {
    let (sender, body) = Body::channel();
    let mut response = Response::new(body);
    if let Some(kind) = request.headers().get(header::CONTENT_TYPE) {
        (response.headers_mut()).insert(header::CONTENT_TYPE, kind.clone());
    }
    tokio::spawn(async move {
        let mut input = request.into_body();
        while let Some(Ok(frame)) = input.frame().await {
            sender.data(frame.into_data().unwrap_or_default());
        }
        sender.trailers(&[("grpc-status", "0")]);
    });
    response
}
