//! The application behind every set-up. It counts what reaches it, which is how the benchmark
//! knows that a request was forwarded whole, blocked or served from a cache.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

const LARGEST_PAGE: usize = 1024 * 1024;

#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct Received {
    pub requests: u64,
    pub body_bytes: usize,
}

pub struct Origin {
    pub address: SocketAddr,
    received: Arc<Mutex<Received>>,
    _runtime: Runtime,
}

impl Origin {
    pub fn start() -> anyhow::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_io()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        let received = Arc::default();
        runtime.spawn(serve(listener, Arc::clone(&received)));
        Ok(Self {
            address,
            received,
            _runtime: runtime,
        })
    }

    /// What has arrived since the last call.
    pub fn take_received(&self) -> Received {
        std::mem::take(
            &mut self
                .received
                .lock()
                .expect("nothing panics under this lock"),
        )
    }
}

/// The body of the answer to `/SIZE/...`.
pub fn page(size: usize) -> &'static [u8] {
    static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut rng = fastrand::Rng::with_seed(0);
        (0..LARGEST_PAGE)
            .map(|_| rng.alphanumeric() as u8)
            .collect()
    });
    &TEXT[..size.min(LARGEST_PAGE)]
}

async fn serve(listener: TcpListener, received: Arc<Mutex<Received>>) -> std::io::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let received = Arc::clone(&received);
        let service = service_fn(move |request| answer(request, Arc::clone(&received)));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    received: Arc<Mutex<Received>>,
) -> anyhow::Result<Response<Full<Bytes>>> {
    let size = request
        .uri()
        .path()
        .split('/')
        .nth(1)
        .unwrap_or_default()
        .parse()?;
    let kind = match request.uri().path().rsplit('.').next() {
        Some("html") => "text/html",
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("png") => "image/png",
        Some("woff2") => "font/woff2",
        _ => "application/octet-stream",
    };
    let mut body = request.into_body();
    let mut body_bytes = 0;
    while let Some(frame) = body.frame().await {
        body_bytes += frame?.data_ref().map_or(0, Bytes::len);
    }

    let mut received = received.lock().expect("nothing panics under this lock");
    received.requests += 1;
    received.body_bytes += body_bytes;
    Ok(Response::builder()
        .header("content-type", kind)
        .header("cache-control", "public, max-age=86400")
        .body(Full::new(Bytes::from_static(page(size))))?)
}
