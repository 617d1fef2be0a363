//! The admin port: probes, metrics, status, snapshots, events, purges, bans and roll-outs.

pub mod bans;
mod certificates;
pub mod client;
pub mod delivery;
pub mod events;
mod guard;
mod help;
mod metrics;
pub mod purge;
pub mod rollout;
pub mod snapshot;
pub mod status;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use http::{StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use redan_config::ports::PortPolicy;
use redan_fleet::Fleet;
use redan_fleet::stats::Stats;
use redan_xds::transport::{self, Primary};
use redan_xds::{Hub, Node};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_stream::StreamExt;

use crate::reload::FileState;
use crate::supervisor::{self, Supervised};

pub struct Admin {
    pub hub: Arc<Hub>,
    pub policy: watch::Receiver<PortPolicy>,
    pub file: watch::Receiver<FileState>,
    pub envoy: Option<Arc<Supervised>>,
    pub fleet: Fleet,
}

/// How much to ask of the supervised Envoy.
#[derive(Clone, Copy)]
enum Reading {
    Filters,
    Everything,
}

impl Admin {
    pub async fn serve(self, listener: TcpListener, primary: Primary) -> anyhow::Result<()> {
        let mut incoming = transport::accept(listener, self.policy.clone(), primary);
        let admin = Arc::new(self);
        let router = Router::new()
            .route("/bans", get(bans::list).post(bans::add))
            .route("/bans/{*address}", get(bans::list))
            .route("/unban", post(bans::remove))
            .route_layer(DefaultBodyLimit::max(bans::MAX_BODY))
            .route("/events", get(events::list))
            .route("/purge", post(purge::handle))
            .route("/rollout", get(rollout::show).post(rollout::steer))
            .route_layer(middleware::from_fn_with_state(
                admin.clone(),
                guard::refuse_pages,
            ))
            .route("/metrics", get(metrics))
            .route("/status", get(status))
            .route("/snapshot.json", get(snapshot))
            .route_layer(middleware::from_fn_with_state(
                admin.clone(),
                guard::require_proof,
            ))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readyz))
            .with_state(admin);
        while let Some(connection) = incoming.next().await {
            let service = router.clone().layer(Extension(connection.peer.clone()));
            // With a timer, hyper closes a connection that sends no request for 30 s.
            let serving = (http1::Builder::new().timer(TokioTimer::new()))
                .serve_connection(TokioIo::new(connection), TowerToHyperService::new(service));
            tokio::spawn(serving);
        }
        Ok(())
    }

    async fn is_ready(&self) -> bool {
        match &self.envoy {
            Some(envoy) => envoy.is_ready().await,
            None => true,
        }
    }

    fn file_is_in_force(&self) -> bool {
        let is_valid = self.file.borrow().error.is_none();
        is_valid && self.hub.rejection().is_none()
    }

    fn supervised(&self, node: &Node) -> Option<&Supervised> {
        self.envoy
            .as_deref()
            .filter(|_| node.id == supervisor::NODE && node.identity.is_none())
    }

    /// The nodes with their statistics. The supervised Envoy's are read now.
    async fn nodes(&self, reading: Reading) -> Vec<(Node, Option<Arc<Stats>>)> {
        let with_stats = |node| {
            let stats = self.fleet.stats.of(&node);
            (node, stats)
        };
        let mut nodes = Vec::from_iter(self.hub.nodes().into_iter().map(with_stats));
        for (node, stats) in &mut nodes {
            if let Some(envoy) = self.supervised(node) {
                let read = match reading {
                    Reading::Filters => envoy.admin.filter_stats().await,
                    Reading::Everything => envoy.admin.all_stats().await,
                };
                *stats = read.ok().map(Arc::new);
            }
        }
        nodes
    }
}

async fn readyz(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    if admin.is_ready().await {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    (
        [(header::CONTENT_TYPE, content_type)],
        metrics::render(&admin).await,
    )
}

async fn status(State(admin): State<Arc<Admin>>) -> Json<status::Status> {
    Json(status::Status::of(&admin).await)
}

async fn snapshot(State(admin): State<Arc<Admin>>) -> Json<snapshot::Snapshot> {
    Json(snapshot::Snapshot::of(&admin).await)
}
