//! Notices that a configuration's files have changed, and waits until they are whole.
//!
//! It polls. That sees a rename, a swapped link anywhere on the path and a network file system
//! alike, for a few `stat` calls.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::writers::Writers;
use crate::config::Inputs;

const POLL: Duration = Duration::from_millis(100);

/// How long to wait for a program that has written to a file and keeps it open.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);

pub struct Watcher {
    inputs: Inputs,
    writers: Writers,
}

impl Watcher {
    pub fn new(inputs: Inputs) -> Self {
        Self {
            writers: Writers::watch(inputs.paths()),
            inputs,
        }
    }

    pub async fn changed(&self) {
        while self.inputs.restamped() == self.inputs {
            sleep(POLL).await;
        }
    }

    /// Half of a file can be valid TOML that lacks a route or its `waf_profile`.
    pub async fn settled(&mut self) {
        let mut last_change = Instant::now();
        let mut before = self.inputs.restamped();
        loop {
            sleep(POLL).await;
            let now = self.inputs.restamped();
            if now != before {
                (before, last_change) = (now, Instant::now());
            } else if !self.writers.any() || last_change.elapsed() > WRITER_PATIENCE {
                return;
            }
        }
    }
}
