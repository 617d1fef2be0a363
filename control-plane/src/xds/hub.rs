//! What all streams share: what is being served, what was last good, and each node's state.

mod reports;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::ensure;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::feed::History;
use super::overlay::Overlay;
use super::roster::{Caller, Place, Roster};
use super::snapshot::abbreviate;
use super::subscription::Rejections;
use super::{
    Candidate, Feed, Node, Offer, Publication, Purges, Refusal, Rejection, Resource, Service,
    Snapshot, Topic,
};
use crate::config::Membership;
use crate::stats::Stats;
pub(super) use reports::Report;

#[derive(Default)]
pub struct Served {
    pub feeds: BTreeMap<Feed, Publication>,
    /// Always the file's newest: no rejection brings back an identity that was taken out.
    pub membership: Membership,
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
    /// Tells that a node has acknowledged something of the overlay, or has left.
    news: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    generations: u64,
    feeds: BTreeMap<Feed, History>,
    membership: Membership,
    overlay: Overlay,
    roster: Roster,
    /// They outlast a node's streams.
    rejections: BTreeMap<Place, Rejections>,
}

impl Hub {
    pub fn new(offer: Offer) -> Self {
        let mut state = State::default();
        state.take_up(offer);
        Self {
            served: watch::Sender::new(state.served()),
            news: watch::Sender::new(()),
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::locked(&self.state)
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

    /// Changes what nodes get while the file stays as it is. `of` is about the gateways' snapshot.
    /// Returns the new generation, if any.
    pub fn revise(&self, snapshots: BTreeMap<Feed, Snapshot>, of: Revised) -> Option<u64> {
        let state = &mut *self.state();
        let (old, new) = (state.generations, state.generations + 1);
        for (feed, snapshot) in snapshots {
            if let Some(history) = state.feeds.get_mut(&feed)
                && !history.serves(&snapshot)
                && !history.has_rejected(&snapshot)
            {
                history.served = Publication::new(&feed, new, Arc::new(snapshot), &state.overlay);
                (history.rejection).take_if(|_| of == Revised::NewestFile || feed != Feed::Gateway);
                state.generations = new;
            }
        }
        if state.generations == old {
            return None;
        }
        for history in state.feeds.values_mut() {
            if history.served.generation == old {
                history.renumber(new);
            }
        }
        self.served.send_replace(state.served());
        Some(new)
    }

    /// The newest generation that a gateway accepted in full, to which a rejection would lead back.
    pub fn proven_gateway(&self) -> Option<u64> {
        self.state().feeds.get(&Feed::Gateway)?.proven()
    }

    /// Returns the overlay's serial. A stream takes up only the newest publication, once its node has
    /// answered the last, so a burst costs each node few updates.
    pub fn set_purges(&self, purges: Purges) -> u64 {
        let state = &mut *self.state();
        if state.overlay.purges != purges {
            (state.overlay.purges, state.overlay.serial) = (purges, state.overlay.serial + 1);
            for (feed, History { served, .. }) in &mut state.feeds {
                let configured = served.configured.clone();
                *served = Publication::new(feed, served.generation, configured, &state.overlay);
            }
            self.served.send_replace(state.served());
        }
        state.overlay.serial
    }

    /// Replaces the overlay's filters of these names, and returns its serial.
    pub fn set_filters(&self, filters: Vec<Resource>) -> u64 {
        let state = &mut *self.state();
        let mut is_news = false;
        for filter in filters {
            let (name, digest) = (filter.name.clone(), filter.digest);
            let old = state.overlay.filters.insert(name, Arc::new(filter));
            is_news |= old.is_none_or(|old| old.digest != digest);
        }
        if is_news {
            state.overlay.serial += 1;
            for (feed, history) in &mut state.feeds {
                history.served.take_filters(feed, &state.overlay);
            }
            self.served.send_replace(state.served());
        }
        state.overlay.serial
    }

    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// The streams that follow a topic: each one's node and service, and the newest serial at which
    /// it had the topic whole.
    pub fn followers(&self, topic: Topic) -> BTreeMap<u64, (String, Service, u64)> {
        let state = self.state();
        let followers = state.roster.streams.iter().filter_map(|(number, stream)| {
            let Caller { id, service, .. } = &stream.caller;
            Some((*number, (id.clone(), *service, *stream.topics.get(&topic)?)))
        });
        followers.collect()
    }

    /// The ids of the nodes that take filters by standalone ECDS, and no bans.
    pub fn without_bans(&self) -> Vec<String> {
        self.state().roster.without_bans()
    }

    /// The streams that a roll-out can try a policy on.
    pub fn candidates(&self) -> Vec<Candidate> {
        self.state().roster.candidates()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Served>> {
        self.served.subscribe()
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
            let publish = |s| Publication::new(&feed, self.generations, Arc::new(s), &self.overlay);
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
        })
    }
}
