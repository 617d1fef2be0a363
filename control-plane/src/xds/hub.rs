//! What all streams share: the snapshot being served, the last good one, and each node's state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::bail;
use redan_cache_core::Purge;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::purges::Purges;
use super::snapshot::version;
use super::{Kind, Progress, Snapshot};
use crate::config::printable;
use crate::stats::Stats;
use crate::translate;

#[derive(Clone)]
pub struct Publication {
    /// Counts the different snapshots that this process has published, from 1.
    pub generation: u64,
    /// As the file describes it. Generations and rejections are about this.
    pub configured: Arc<Snapshot>,
    /// What nodes are sent: that, with the purges.
    pub snapshot: Arc<Snapshot>,
    /// How many purges there had been.
    pub purges: u64,
}

impl Publication {
    fn new(generation: u64, configured: Arc<Snapshot>, purges: &Purges) -> Self {
        Self {
            generation,
            snapshot: match purges.log() {
                Some(log) => Arc::new(translate::with_purges(&configured, log)),
                None => configured.clone(),
            },
            configured,
            purges: purges.count(),
        }
    }
}

/// A connected Envoy.
#[derive(Clone)]
pub struct Node {
    pub id: String,
    /// What its certificate proves. The id is only a claim.
    pub identity: Option<String>,
    pub envoy_version: Option<String>,
    pub lacks_v8: bool,
    pub connected: Instant,
    pub progress: Progress,
    /// The last generation that it accepted in full.
    pub generation: Option<u64>,
    /// How many purges it has acknowledged.
    pub purges: u64,
}

/// A node's id with its identity, so that one node cannot report as another.
type Reporter = (String, Option<String>);

impl Node {
    fn reporter(&self) -> Reporter {
        (self.id.clone(), self.identity.clone())
    }

    fn is(&self, (id, identity): &Reporter) -> bool {
        self.id == *id && self.identity == *identity
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub node: String,
    pub generation: u64,
    pub service: String,
    pub message: String,
}

/// A hub starts with a snapshot, because an empty response would delete a node's listeners.
pub struct Hub {
    served: watch::Sender<Publication>,
    /// Tells that a node has acknowledged purges, or has left.
    purge_news: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    generations: u64,
    streams: u64,
    /// The newest publication that some node accepted in full.
    good: Option<Publication>,
    /// Why the newest publication is not the one being served, or is not working.
    rejection: Option<Rejection>,
    /// Envoy can acknowledge a filter that it once rejected, without applying it.
    rejected_filters: BTreeSet<String>,
    purges: Purges,
    nodes: BTreeMap<u64, Node>,
    stats: BTreeMap<Reporter, Arc<Stats>>,
}

impl Hub {
    pub fn new(snapshot: Snapshot) -> Self {
        let state = State {
            generations: 1,
            ..State::default()
        };
        Self {
            served: watch::Sender::new(Publication::new(1, Arc::new(snapshot), &state.purges)),
            purge_news: watch::Sender::new(()),
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn served(&self) -> Publication {
        self.served.borrow().clone()
    }

    /// Returns the new generation, or nothing if this is what is being served already.
    pub fn publish(&self, snapshot: Snapshot) -> anyhow::Result<Option<u64>> {
        let mut state = self.state();
        let served = self.served();
        if snapshot.version() == served.configured.version() {
            state
                .rejection
                .take_if(|r| r.generation != served.generation);
            return Ok(None);
        }
        if state.rejected_filters.contains(&filter_version(&snapshot)) {
            bail!("an Envoy has already rejected exactly this filter configuration");
        }
        state.generations += 1;
        state.rejection = None;
        self.serve(&state, state.generations, Arc::new(snapshot));
        Ok(Some(state.generations))
    }

    /// Whatever is served carries every purge so far, also when it is an earlier generation.
    fn serve(&self, state: &State, generation: u64, configured: Arc<Snapshot>) {
        (self.served).send_replace(Publication::new(generation, configured, &state.purges));
    }

    /// Returns how many purges there have now been. A stream takes up only the newest publication,
    /// once its node has answered the last, so a burst costs each node few updates.
    pub fn purge(&self, purges: Vec<Purge>) -> anyhow::Result<u64> {
        let mut state = self.state();
        state.purges.append(purges)?;
        let served = self.served();
        self.serve(&state, served.generation, served.configured);
        Ok(state.purges.count())
    }

    pub(super) fn record_purges(&self, stream: u64, count: u64) {
        if let Some(node) = self.state().nodes.get_mut(&stream)
            && node.purges != count
        {
            node.purges = count;
            self.purge_news.send_replace(());
        }
    }

    pub fn purge_news(&self) -> watch::Receiver<()> {
        self.purge_news.subscribe()
    }

    /// How many purges a stream's node has acknowledged, unless it has left.
    pub fn purges_of(&self, stream: u64) -> Option<u64> {
        Some(self.state().nodes.get(&stream)?.purges)
    }

    /// The id of each stream's node.
    pub fn streams(&self) -> BTreeMap<u64, String> {
        let id = |(stream, node): (&u64, &Node)| (*stream, node.id.clone());
        self.state().nodes.iter().map(id).collect()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Publication> {
        self.served.subscribe()
    }

    /// Returns the stream's number. A node's id is only its own claim, and need not be unique.
    pub(super) fn connect(&self, node: Node) -> u64 {
        let mut state = self.state();
        state.streams += 1;
        let stream = state.streams;
        state.nodes.insert(stream, node);
        stream
    }

    pub(super) fn disconnect(&self, stream: u64) {
        let mut state = self.state();
        if let Some(gone) = state.nodes.remove(&stream).map(|node| node.reporter())
            && state.nodes.values().all(|node| !node.is(&gone))
        {
            state.stats.remove(&gone);
        }
        self.purge_news.send_replace(());
    }

    pub(super) fn report(&self, stream: u64, of: &Publication, progress: Progress) {
        let mut state = self.state();
        let Some(node) = state.nodes.get_mut(&stream) else {
            return;
        };
        let is_news = node.progress != progress;
        node.progress = progress.clone();
        match progress {
            Progress::Updating => {}
            Progress::Accepted => {
                node.generation = Some(of.generation);
                let rejected = state.rejection.as_ref().map(|r| r.generation);
                if rejected != Some(of.generation) && state.is_unproven(of) {
                    state.good = Some(of.clone());
                }
            }
            Progress::Rejected { kind, message } => {
                let rejection = Rejection {
                    node: node.id.clone(),
                    generation: of.generation,
                    service: kind.service().to_owned(),
                    message: printable(message.trim()),
                };
                if is_news {
                    tracing::error!("{rejection}");
                }
                self.withdraw(&mut state, of, kind, rejection);
            }
        }
    }

    /// Goes back to the last good snapshot. One that another node runs stays: the fault is then
    /// with the node that rejects it.
    fn withdraw(&self, state: &mut State, of: &Publication, kind: Kind, rejection: Rejection) {
        if self.served().generation != of.generation || !state.is_unproven(of) {
            return;
        }
        state.rejection = Some(rejection);
        let Some(good) = state.good.clone() else {
            return;
        };
        let filters = filter_version(&of.configured);
        if kind == Kind::Filter && filters != filter_version(&good.configured) {
            state.rejected_filters.insert(filters);
        }
        tracing::warn!("serving generation {} again", good.generation);
        self.serve(state, good.generation, good.configured);
    }

    pub(super) fn record_stats(&self, node: Reporter, stats: Stats) {
        let mut state = self.state();
        if state.nodes.values().any(|known| known.is(&node)) {
            state.stats.insert(node, Arc::new(stats));
        }
    }

    /// Each connected node, with the statistics that it last sent.
    pub fn nodes(&self) -> Vec<(Node, Option<Arc<Stats>>)> {
        let state = self.state();
        let with_stats = |node: &Node| (node.clone(), state.stats.get(&node.reporter()).cloned());
        state.nodes.values().map(with_stats).collect()
    }

    pub fn rejection(&self) -> Option<Rejection> {
        self.state().rejection.clone()
    }
}

impl State {
    fn is_unproven(&self, publication: &Publication) -> bool {
        (self.good.as_ref()).is_none_or(|good| good.generation < publication.generation)
    }
}

fn filter_version(snapshot: &Snapshot) -> String {
    version(snapshot.resources(Kind::Filter))
}

impl std::fmt::Display for Rejection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "node {} rejected generation {} ({}): {}",
            self.node, self.generation, self.service, self.message
        )
    }
}
