//! The supervised Envoy's admin interface, on its private socket.

use std::path::PathBuf;

use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::fetch::{TIMEOUT, fetch};
use crate::stats::{Histogram, Ledger, Stats, histogram, traffic};

pub struct EnvoyAdmin {
    socket: PathBuf,
    /// Held during a reading, since one that arrived out of turn would look like a restart.
    ledger: Mutex<Ledger>,
}

impl EnvoyAdmin {
    pub(super) fn new(socket: PathBuf) -> Self {
        Self {
            socket,
            ledger: Mutex::default(),
        }
    }

    async fn call(&self, method: Method, path: &str) -> anyhow::Result<String> {
        fetch(UnixStream::connect(&self.socket), method, path).await
    }

    pub(super) async fn is_ready(&self) -> bool {
        self.call(Method::GET, "/ready").await.is_ok()
    }

    pub async fn filter_stats(&self) -> anyhow::Result<Stats> {
        let text = self.call(Method::GET, "/stats?filter=wasmcustom").await?;
        Ok(Stats::new(values(&text)))
    }

    pub async fn all_stats(&self) -> anyhow::Result<Stats> {
        let pattern = traffic::pattern();
        let path = format!(
            "/stats?filter={}",
            utf8_percent_encode(&pattern, NON_ALPHANUMERIC)
        );
        let reading = async {
            let mut ledger = self.ledger.lock().await;
            let text = self.call(Method::GET, &path).await?;
            anyhow::Ok(Stats::with_traffic(
                &Vec::from_iter(values(&text)),
                &mut ledger,
            ))
        };
        let mut stats = tokio::time::timeout(TIMEOUT, reading).await??;
        // The first call has made Envoy gather its workers' histograms, for this one to read.
        let path = format!("/stats/prometheus?filter=%5E{}$", histogram::STAT);
        stats.latency = Histogram::from_page(&self.call(Method::GET, &path).await?);
        Ok(stats)
    }

    pub async fn reopen_logs(&self) -> anyhow::Result<()> {
        self.call(Method::POST, "/reopen_logs").await.map(drop)
    }

    /// Closes the listening sockets, and makes each connection close after its current response.
    pub(super) async fn stop_accepting(&self) -> anyhow::Result<()> {
        self.call(Method::POST, "/healthcheck/fail").await?;
        self.call(Method::POST, "/drain_listeners").await?;
        Ok(())
    }

    /// Whether a request is open, or a response has yet to leave Envoy's buffers.
    pub(super) async fn is_busy(&self) -> anyhow::Result<bool> {
        let path = "/stats?filter=downstream_rq_active%7Cdownstream_cx_tx_bytes_buffered";
        let text = self.call(Method::GET, path).await?;
        Ok(values(&text).any(|(name, value)| value > 0 && !name.starts_with("http.admin.")))
    }
}

fn values(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().filter_map(|line| {
        let (name, value) = line.rsplit_once(": ")?;
        Some((name, value.parse().ok()?))
    })
}
