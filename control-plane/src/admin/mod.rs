//! The admin port: probes, metrics, status and purges.

mod metrics;
pub mod purge;
pub mod status;

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{StatusCode, header};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::reload::FileState;
use crate::stats::Stats;
use crate::supervisor::{self, Supervised};
use crate::xds::{Hub, Node};

pub struct Admin {
    pub hub: Arc<Hub>,
    pub file: watch::Receiver<FileState>,
    pub envoy: Option<Arc<Supervised>>,
}

impl Admin {
    pub async fn serve(self, listener: TcpListener) -> anyhow::Result<()> {
        let router = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .route("/status", get(status))
            .route("/purge", post(purge::handle))
            .with_state(Arc::new(self));
        Ok(axum::serve(listener, router).await?)
    }

    async fn is_ready(&self) -> bool {
        match &self.envoy {
            Some(envoy) => envoy.is_ready().await,
            None => true,
        }
    }

    fn supervised(&self, node: &Node) -> Option<&Supervised> {
        self.envoy
            .as_deref()
            .filter(|_| node.id == supervisor::NODE)
    }

    /// The nodes with their statistics. The supervised Envoy's are read now.
    async fn nodes(&self) -> Vec<(Node, Option<Arc<Stats>>)> {
        let mut nodes = self.hub.nodes();
        for (node, stats) in &mut nodes {
            if let Some(envoy) = self.supervised(node) {
                *stats = envoy.admin.filter_stats().await.ok().map(Arc::new);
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
