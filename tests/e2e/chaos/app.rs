//! An application that can be made ill. Unlike the harness's origin it keeps no requests, so it can
//! take millions.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use redan_harness::http::{Request, Response};
use redan_harness::{Body, free_address};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// Marks a request that must never get here.
pub const FORBIDDEN: &str = "x-must-be-refused";

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Well,
    /// Answers 503.
    Failing,
    /// Takes requests, and answers them only once it is well again.
    Stalling,
}

struct State {
    health: watch::Sender<Health>,
    served: AtomicU64,
    leaked: AtomicU64,
}

pub struct App {
    pub address: SocketAddr,
    state: Arc<State>,
    server: JoinHandle<()>,
}

/// Each path has a body of its own, so a response that was meant for another request shows.
pub fn page(path: &str) -> String {
    path.repeat(if path.starts_with("/assets") { 256 } else { 8 })
}

impl App {
    pub async fn start() -> Self {
        let state = Arc::new(State {
            health: watch::Sender::new(Health::Well),
            served: 0.into(),
            leaked: 0.into(),
        });
        let address = free_address();
        Self {
            address,
            server: listen(address, state.clone()).await,
            state,
        }
    }

    pub fn becomes(&self, health: Health) {
        self.state.health.send_replace(health);
    }

    /// Closes the port and every connection, in the middle of whatever they carry.
    pub async fn crash(&mut self) {
        self.server.abort();
        (&mut self.server).await.ok();
    }

    pub async fn restart(&mut self) {
        self.server = listen(self.address, self.state.clone()).await;
    }

    pub fn served(&self) -> u64 {
        self.state.served.load(Relaxed)
    }

    /// How many requests with [`FORBIDDEN`] have come, even if only their headers did.
    pub fn leaked(&self) -> u64 {
        self.state.leaked.load(Relaxed)
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn listen(address: SocketAddr, state: Arc<State>) -> JoinHandle<()> {
    let listener = TcpListener::bind(address).await.unwrap();
    tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            let state = state.clone();
            let service = service_fn(move |request| answer(request, state.clone()));
            connections
                .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            while connections.try_join_next().is_some() {}
        }
    })
}

async fn answer(
    request: Request<Incoming>,
    state: Arc<State>,
) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    (state.leaked).fetch_add(head.headers.contains_key(FORBIDDEN).into(), Relaxed);
    body.collect().await.ok();
    let mut health = state.health.subscribe();
    let health = health.wait_for(|health| *health != Health::Stalling).await;
    if health.is_ok_and(|health| *health == Health::Failing) {
        return Ok(Response::builder().status(503).body("ill".into()).unwrap());
    }
    state.served.fetch_add(1, Relaxed);
    let path = head.uri.path();
    // Soon stale, so that an outage meets the cache's refreshes.
    let seconds = if path.contains("/many/") { 3600 } else { 1 };
    let response = Response::builder()
        .header("content-type", "text/plain")
        .header("content-length", page(path).len())
        .header("cache-control", format!("max-age={seconds}"))
        .header(
            "cache-tag",
            format!("tag{}", path.chars().last().unwrap_or('0')),
        );
    Ok(response.body(page(path).into()).unwrap())
}
