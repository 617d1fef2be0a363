//! What all streams share: what is being served, what was last good, and each node's state.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::ensure;
use redan_cache_core::Purge;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::feed::History;
use super::purges::Purges;
use super::roster::{Caller, Reporter, Roster, Standing};
use super::snapshot::abbreviate;
use super::{Feed, Node, Offer, Progress, Publication, Refusal, Rejection, Snapshot};
use crate::config::{Membership, printable};
use crate::stats::Stats;

#[derive(Default)]
pub struct Served {
    pub feeds: BTreeMap<Feed, Publication>,
    /// Always the file's newest: no rejection brings back an identity that was taken out.
    pub membership: Membership,
    /// How many purges there have been.
    pub purges: u64,
}

impl Served {
    /// The oldest that any feed serves, which is the newest unless something was withdrawn.
    pub fn generation(&self) -> u64 {
        let generations = self.feeds.values().map(|served| served.generation);
        generations.min().unwrap_or_default()
    }

    /// Equal for equal files and certificates, in every process.
    pub fn version(&self) -> String {
        let mut hash = Sha256::new();
        for served in self.feeds.values() {
            hash.update(served.configured.shared_version());
        }
        for (pattern, group) in self.membership.written() {
            hash.update([pattern, "\0", group, "\0"].concat());
        }
        abbreviate(hash)
    }
}

/// What a stream's node has made of one publication.
pub(super) struct Report<'a> {
    pub feed: &'a Feed,
    pub of: &'a Publication,
    pub progress: Progress,
    pub has_cache: bool,
}

/// Which version of the file a revision was made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revised {
    NewestFile,
    /// The newest was rejected, and still is.
    EarlierFile,
}

/// A hub starts with an offer, because an empty response would delete a node's listeners.
pub struct Hub {
    served: watch::Sender<Arc<Served>>,
    /// Tells that a node has acknowledged purges, or has left.
    purge_news: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    generations: u64,
    feeds: BTreeMap<Feed, History>,
    membership: Membership,
    purges: Purges,
    roster: Roster,
}

impl Hub {
    pub fn new(offer: Offer) -> Self {
        let mut state = State::default();
        state.take_up(offer);
        Self {
            served: watch::Sender::new(state.served()),
            purge_news: watch::Sender::new(()),
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.borrow().clone()
    }

    /// Returns the new generation, or nothing if this is what is being served already. A filter
    /// that a group has rejected stays withdrawn, and holds back nothing else.
    pub fn publish(&self, offer: Offer) -> anyhow::Result<Option<u64>> {
        let mut state = self.state();
        let mut is_news = !state.feeds.keys().eq(offer.feeds.keys())
            || !state.membership.written().eq(offer.membership.written());
        let mut repeats = false;
        for (feed, snapshot) in &offer.feeds {
            if let Some(history) = state.feeds.get(feed).filter(|h| !h.serves(snapshot)) {
                match history.has_rejected(snapshot) {
                    true => repeats = true,
                    false => is_news = true,
                }
            }
        }
        ensure!(
            is_news || !repeats,
            "an Envoy has already rejected exactly this filter configuration"
        );
        if !is_news {
            for history in state.feeds.values_mut() {
                history.renumber(history.served.generation);
            }
            return Ok(None);
        }
        state.take_up(offer);
        self.served.send_replace(state.served());
        Ok(Some(state.generations))
    }

    /// Changes what gateways get while the file stays as it is. Returns the new generation, if any.
    pub fn revise(&self, snapshot: Snapshot, of: Revised) -> Option<u64> {
        let state = &mut *self.state();
        let gateway = state.feeds.get_mut(&Feed::Gateway)?;
        if gateway.serves(&snapshot) || gateway.has_rejected(&snapshot) {
            return None;
        }
        let (old, new) = (state.generations, state.generations + 1);
        gateway.served = Publication::new(&Feed::Gateway, new, Arc::new(snapshot), &state.purges);
        gateway.rejection.take_if(|_| of == Revised::NewestFile);
        for history in state.feeds.values_mut() {
            if history.served.generation == old {
                history.renumber(new);
            }
        }
        state.generations = new;
        self.served.send_replace(state.served());
        Some(new)
    }

    /// The newest generation that a gateway accepted in full, to which a rejection would lead back.
    pub fn proven_gateway(&self) -> Option<u64> {
        self.state().feeds.get(&Feed::Gateway)?.proven()
    }

    /// Returns how many purges there have now been. A stream takes up only the newest publication,
    /// once its node has answered the last, so a burst costs each node few updates.
    pub fn purge(&self, purges: Vec<Purge>) -> anyhow::Result<u64> {
        let state = &mut *self.state();
        state.purges.append(purges)?;
        for (feed, History { served, .. }) in &mut state.feeds {
            let configured = served.configured.clone();
            *served = Publication::new(feed, served.generation, configured, &state.purges);
        }
        self.served.send_replace(state.served());
        Ok(state.purges.count())
    }

    pub fn purge_news(&self) -> watch::Receiver<()> {
        self.purge_news.subscribe()
    }

    /// How many purges a stream's node has acknowledged, unless it has left or dropped its cache.
    pub fn purges_of(&self, stream: u64) -> Option<u64> {
        let state = self.state();
        let mut feeds = state.roster.streams.get(&stream)?.feeds.iter();
        feeds.find_map(|(feed, standing)| feed.has_cache().then_some(standing.purges))
    }

    /// The streams by which a cache is configured, each with its node's id.
    pub fn cache_streams(&self) -> BTreeMap<u64, String> {
        let state = self.state();
        (state.roster.streams.iter())
            .filter(|(_, stream)| stream.feeds.keys().any(Feed::has_cache))
            .map(|(number, stream)| (*number, stream.caller.id.clone()))
            .collect()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Served>> {
        self.served.subscribe()
    }

    /// Returns the stream's number.
    pub(super) fn connect(&self, caller: Caller) -> u64 {
        self.state().roster.connect(caller)
    }

    pub(super) fn disconnect(&self, stream: u64) {
        self.state().roster.disconnect(stream);
        self.purge_news.send_replace(());
    }

    pub(super) fn refuse(&self, node: &str, reason: &str) {
        let refusal = Refusal {
            node: node.to_owned(),
            reason: printable(reason),
        };
        if self.state().roster.refuse(refusal) {
            tracing::warn!("node {node} gets nothing: {}", printable(reason));
        }
    }

    /// Takes one report for each feed that the stream now follows.
    pub(super) fn report(&self, stream: u64, reports: Vec<Report<'_>>) {
        let state = &mut *self.state();
        let Some(stream) = state.roster.streams.get_mut(&stream) else {
            return;
        };
        (stream.feeds).retain(|feed, _| reports.iter().any(|report| report.feed == feed));
        let mut withdrew = false;
        for Report {
            feed,
            of,
            progress,
            has_cache,
        } in reports
        {
            let standing = stream.feeds.entry(feed.clone()).or_insert(Standing {
                progress: Progress::Updating,
                accepted: None,
                purges: 0,
            });
            if has_cache && standing.purges != of.purges {
                standing.purges = of.purges;
                self.purge_news.send_replace(());
            }
            let is_news = std::mem::replace(&mut standing.progress, progress.clone()) != progress;
            let Some(history) = state.feeds.get_mut(feed) else {
                continue;
            };
            match progress {
                Progress::Updating => {}
                Progress::Accepted => {
                    standing.accepted = Some((of.generation, of.snapshot.policies));
                    history.accept(of);
                }
                Progress::Rejected { kind, message } => {
                    let rejection = Rejection {
                        node: stream.caller.id.clone(),
                        generation: of.generation,
                        service: kind.service().to_owned(),
                        message: printable(message.trim()),
                    };
                    if is_news {
                        tracing::error!("{rejection}");
                    }
                    // A node that never ran a filter from us may just lack the module's file.
                    let is_witness = *feed == Feed::Gateway || standing.accepted.is_some();
                    if is_witness && let Some(good) = history.reject(of, kind, rejection) {
                        tracing::warn!("serving generation {} again", good.generation);
                        history.served =
                            Publication::new(feed, good.generation, good.configured, &state.purges);
                        withdrew = true;
                    }
                }
            }
        }
        if withdrew {
            self.served.send_replace(state.served());
        }
    }

    pub(super) fn record_stats(&self, node: Reporter, stats: Stats) {
        self.state().roster.record_stats(&node, stats);
    }

    /// Each connected node, with the statistics that it last sent.
    pub fn nodes(&self) -> Vec<(Node, Option<Arc<Stats>>)> {
        let state = self.state();
        (state.roster).nodes(|feed| Some(state.feeds.get(feed)?.served.generation))
    }

    /// The nodes that were lately turned away.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.state().roster.refusals()
    }

    pub fn rejection(&self) -> Option<Rejection> {
        (self.state().feeds.values()).find_map(|history| history.rejection.clone())
    }
}

impl State {
    fn take_up(&mut self, offer: Offer) {
        self.generations += 1;
        self.membership = offer.membership;
        self.roster.forget_refusals();
        self.feeds.retain(|feed, _| offer.feeds.contains_key(feed));
        for (feed, snapshot) in offer.feeds {
            let publish = |s| Publication::new(&feed, self.generations, Arc::new(s), &self.purges);
            match self.feeds.get_mut(&feed) {
                Some(history) if history.serves(&snapshot) => history.renumber(self.generations),
                Some(history) if history.has_rejected(&snapshot) => {
                    history.withhold(self.generations)
                }
                Some(history) => history.replace(publish(snapshot)),
                None => drop(
                    self.feeds
                        .insert(feed.clone(), History::new(publish(snapshot))),
                ),
            }
        }
    }

    fn served(&self) -> Arc<Served> {
        let feeds = self.feeds.iter();
        Arc::new(Served {
            feeds: feeds
                .map(|(feed, h)| (feed.clone(), h.served.clone()))
                .collect(),
            membership: self.membership.clone(),
            purges: self.purges.count(),
        })
    }
}
