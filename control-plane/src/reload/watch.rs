//! Notices that a configuration's files have changed, and waits until they are whole.
//!
//! It polls. That sees a rename, a swapped link anywhere on the path and a network file system
//! alike, for a few `stat` calls.

use std::time::Duration;

use tokio::time::sleep;

use super::writers::Writers;
use crate::config::Inputs;

const POLL: Duration = Duration::from_millis(100);

pub struct Watcher {
    inputs: Inputs,
    writers: Writers,
}

impl Watcher {
    pub fn new(inputs: Inputs) -> Self {
        let mut writers = Writers::new();
        writers.watch(inputs.paths());
        Self { inputs, writers }
    }

    /// Turns to the files that a load has just read.
    pub fn follow(&mut self, inputs: Inputs) {
        self.writers.watch(inputs.paths());
        self.inputs = inputs;
    }

    pub async fn changed(&mut self) {
        while self.inputs.restamped() == self.inputs {
            sleep(POLL).await;
            self.writers.catch_up();
        }
    }

    /// Half of a file can be valid: TOML that lacks a route, or rules that lack the one that blocks.
    pub async fn settled(&mut self) {
        loop {
            self.inputs = self.inputs.restamped();
            sleep(POLL).await;
            if self.is_whole() {
                return;
            }
        }
    }

    /// Whether the files are as they were last seen, and nobody is still writing one.
    pub fn is_whole(&mut self) -> bool {
        let unchanged = self.inputs.restamped() == self.inputs;
        self.writers.catch_up();
        unchanged && !(self.inputs.paths()).any(|path| self.writers.is_writing(path))
    }
}
