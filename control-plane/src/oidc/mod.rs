//! Finds where OpenID providers keep their keys.

use std::sync::Arc;

use tokio::sync::watch;

use crate::config::Config;
use crate::state::Learned;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Providers {}

/// Never ends.
pub async fn follow(
    _config: watch::Receiver<Arc<Config>>,
    _learned: watch::Sender<Learned>,
) -> anyhow::Result<()> {
    std::future::pending().await
}
