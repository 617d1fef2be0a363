//! The supervised Envoy's admin interface, on its private socket.

use std::path::PathBuf;

use http::Method;
use tokio::net::UnixStream;

use crate::fetch::fetch;
use crate::stats::Stats;

pub struct EnvoyAdmin {
    socket: PathBuf,
}

impl EnvoyAdmin {
    pub(super) fn new(socket: PathBuf) -> Self {
        Self { socket }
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
