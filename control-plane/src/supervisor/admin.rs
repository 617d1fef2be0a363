//! The supervised Envoy's admin interface, on its private socket.

use std::path::PathBuf;

use anyhow::Context;
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redan_filter_api::carrier;
use redan_fleet::stats::{Histogram, Ledger, Stats, traffic};
use redan_translate::latency;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::fetch::{self, Connection, TIMEOUT};

/// Enough for ten minutes, if each wait is a quarter of the time so far.
const SPARE_CONNECTIONS: usize = 64;

pub struct EnvoyAdmin {
    socket: PathBuf,
    /// Envoy closes the socket once its successor starts, and leaves open connections alone.
    kept: Mutex<Option<Connection>>,
    /// For its last minutes. While Envoy 1.37 drains, it closes each after one answer.
    spares: Mutex<Vec<Connection>>,
    /// Held during a reading, since one that arrived out of turn would look like a restart.
    ledger: Mutex<Ledger>,
}

impl EnvoyAdmin {
    pub(super) fn new(socket: PathBuf) -> Self {
        Self {
            socket,
            kept: Mutex::default(),
            spares: Mutex::default(),
            ledger: Mutex::default(),
        }
    }

    async fn call(&self, method: Method, path: &str) -> anyhow::Result<String> {
        let connect = || UnixStream::connect(&self.socket);
        if let Ok(stream) = connect().await {
            return fetch::fetch(async { Ok(stream) }, method, path).await;
        }
        let mut kept = self.kept.lock().await;
        let connection = kept.as_mut().context("Envoy does not answer")?;
        connection.fetch(method, path).await
    }

    /// A call that must get through while Envoy drains.
    async fn insist(&self, method: Method, path: &str) -> anyhow::Result<String> {
        let mut outcome = self.call(method.clone(), path).await;
        let mut spares = self.spares.lock().await;
        while outcome.is_err()
            && let Some(connection) = spares.last_mut()
        {
            outcome = connection.fetch(method.clone(), path).await;
            spares.pop_if(|_| outcome.is_err());
        }
        outcome
    }

    /// Call it before a successor starts.
    pub(super) async fn keep_connections(&self) {
        let mut opened = Vec::new();
        while opened.len() <= SPARE_CONNECTIONS {
            match Connection::open(UnixStream::connect(&self.socket)).await {
                Ok(connection) => opened.push(connection),
                Err(_) => return,
            }
        }
        *self.kept.lock().await = opened.pop();
        *self.spares.lock().await = opened;
    }

    pub(super) async fn is_listening(&self) -> bool {
        UnixStream::connect(&self.socket).await.is_ok()
    }

    pub(super) async fn is_ready(&self) -> bool {
        self.call(Method::GET, "/ready").await.is_ok()
    }

    async fn stats(&self, pattern: &str) -> anyhow::Result<String> {
        let pattern = utf8_percent_encode(pattern, NON_ALPHANUMERIC);
        (self.call(Method::GET, &format!("/stats?filter={pattern}"))).await
    }

    async fn is_set(&self, stat: &str) -> bool {
        let path = format!("/stats?filter=%5E{stat}$");
        let text = self.insist(Method::GET, &path).await.unwrap_or_default();
        values(&text).any(|(_, value)| value > 0)
    }

    /// By then, it has told its parent to stop accepting.
    pub(super) async fn has_started_workers(&self) -> bool {
        self.is_set("listener_manager.workers_started").await
    }

    pub(super) async fn has_stopped_accepting(&self) -> bool {
        self.is_set("listener_manager.listener_stopped").await
    }

    pub(super) async fn overload_stats(&self) -> anyhow::Result<Stats> {
        let text = self.stats(&traffic::overload_pattern()).await?;
        let values = Vec::from_iter(values(&text));
        Ok(Stats::with_traffic(&values, &mut Ledger::default()))
    }

    pub async fn filter_stats(&self) -> anyhow::Result<Stats> {
        let text = self.call(Method::GET, "/stats?filter=wasmcustom").await?;
        Ok(Stats::new(values(&text)))
    }

    pub async fn all_stats(&self) -> anyhow::Result<Stats> {
        let reading = async {
            let mut ledger = self.ledger.lock().await;
            let text = self.stats(&traffic::pattern()).await?;
            anyhow::Ok(Stats::with_traffic(
                &Vec::from_iter(values(&text)),
                &mut ledger,
            ))
        };
        let mut stats = tokio::time::timeout(TIMEOUT, reading).await??;
        // The first call has made Envoy gather its workers' histograms, for this one to read.
        let path = format!("/stats/prometheus?filter=%5E{}$", latency::STAT);
        stats.latency = Histogram::from_page(&self.call(Method::GET, &path).await?);
        Ok(stats)
    }

    pub async fn reopen_logs(&self) -> anyhow::Result<()> {
        self.call(Method::POST, "/reopen_logs").await.map(drop)
    }

    /// Closes the listening sockets, and makes each connection close after its current response.
    pub(super) async fn stop_accepting(&self) -> anyhow::Result<()> {
        self.insist(Method::POST, "/healthcheck/fail").await?;
        self.insist(Method::POST, "/drain_listeners").await?;
        Ok(())
    }

    /// Whether a request is open, or a response has yet to leave Envoy's buffers.
    pub(super) async fn is_busy(&self) -> anyhow::Result<bool> {
        let path = "/stats?filter=downstream_rq_active%7Cdownstream_cx_tx_bytes_buffered";
        let text = self.insist(Method::GET, path).await?;
        let is_clients =
            |name: &str| !matches!(name.split('.').nth(1), Some("admin" | carrier::CLUSTER));
        Ok(values(&text).any(|(name, value)| value > 0 && is_clients(name)))
    }
}

fn values(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().filter_map(|line| {
        let (name, value) = line.rsplit_once(": ")?;
        Some((name, value.parse().ok()?))
    })
}
