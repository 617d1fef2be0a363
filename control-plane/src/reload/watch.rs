//! Notices that a configuration's files have changed, and waits until they are whole.
//!
//! It polls. That sees a rename, a swapped link anywhere on the path and a network file system
//! alike, for a few `stat` calls.

use std::time::{Duration, Instant};

use redan_config::Inputs;
use tokio::time::sleep;

use super::writers::Writers;

const POLL: Duration = Duration::from_millis(100);
/// A large site is looked over in turns, so that waiting costs the same for any size.
const SITE_PATHS_PER_POLL: usize = 500;

pub struct Watcher {
    inputs: Inputs,
    writers: Writers,
}

impl Watcher {
    pub fn new(inputs: Inputs) -> Self {
        let mut watcher = Self {
            inputs: Inputs::default(),
            writers: Writers::new(),
        };
        watcher.follow(inputs);
        watcher
    }

    /// Turns to the files that a load has just read.
    pub fn follow(&mut self, inputs: Inputs) {
        // A folder's watch covers its files, and the user has only so many watches.
        let folders = (inputs.site_paths()).filter_map(|(path, folder)| folder.then_some(path));
        self.writers.watch(inputs.paths().chain(folders));
        self.inputs = inputs;
    }

    pub async fn changed(&mut self) {
        let mut turn = 0;
        while !self.inputs.differ(turn, SITE_PATHS_PER_POLL) {
            turn = turn.wrapping_add(SITE_PATHS_PER_POLL);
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

    /// Whether the files are whole now, and still are after this long.
    pub async fn stays_whole(&mut self, period: Duration) -> bool {
        let start = Instant::now();
        while self.is_whole() {
            if start.elapsed() >= period {
                return true;
            }
            sleep(POLL).await;
        }
        false
    }

    /// Whether the files are as they were last seen, and nobody is still writing one.
    fn is_whole(&mut self) -> bool {
        let unchanged = !self.inputs.differ(0, usize::MAX);
        self.writers.catch_up();
        let in_sites = self.inputs.site_paths().map(|(path, _)| path);
        unchanged
            && !(self.inputs.paths().chain(in_sites)).any(|path| self.writers.is_writing(path))
    }
}
