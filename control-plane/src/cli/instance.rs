//! The running instance that a command talks to.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use http::Method;
use tokio::net::TcpStream;

use super::inspect::addresses;
use crate::admin::status::Status;
use crate::config::DEFAULT_ADMIN;
use crate::fetch::fetch;
use crate::net::parse_listen_address;

#[derive(Args)]
pub struct Instance {
    /// The file that the instance runs with, for its admin address
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The instance's admin address [default: 127.0.0.1:9900]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "config", value_parser = parse_listen_address)]
    admin: Option<SocketAddr>,
}

pub struct Found {
    pub address: SocketAddr,
    pub status: Status,
    /// Whichever instance started first has the default port.
    pub runs_another_file: bool,
}

impl Instance {
    pub async fn find(&self) -> anyhow::Result<Found> {
        let chosen = self.admin.or(addresses(self.config.as_deref())?.admin);
        let address = chosen.unwrap_or(DEFAULT_ADMIN);
        let body = fetch(TcpStream::connect(address), Method::GET, "/status").await;
        let body = body.with_context(|| {
            format!("no Redan answers on {address}; name a running one with --config or --admin")
        })?;
        let status: Status = serde_json::from_str(&body)
            .with_context(|| format!("what answers on {address} is not Redan's admin port"))?;

        let real = |path: &Path| path.canonicalize().ok();
        let runs = status.config_path.as_deref().map(Path::new).and_then(real);
        let differs = (self.config.as_deref()).is_some_and(|path| real(path) != runs);
        Ok(Found {
            address,
            status,
            runs_another_file: chosen.is_none() && differs,
        })
    }
}
