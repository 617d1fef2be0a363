//! What all streams share: what is being served, what was last good, and each node's state.

mod reports;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use parking_lot::{Mutex, MutexGuard};
use redan_config::Membership;
use redan_translate::{Feed, Offer, Revision, abbreviate};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::overlay::{Overlay, Overlays, Topic};
use crate::publication::{History, Publication, Rejection};
use crate::registry::{Client, Node, Place, Refusal, Registry, Service, Subscriber};
use crate::subscription::Rejections;

/// What every feed serves at one time.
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

/// A hub starts with an offer, because an empty response would delete a node's listeners.
pub struct Hub {
    served: watch::Sender<Arc<Served>>,
    news: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    generations: u64,
    feeds: BTreeMap<Feed, History>,
    membership: Membership,
    /// That of the last offer which was taken.
    newest: Option<Arc<Revision>>,
    overlays: Overlays,
    registry: Registry,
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
        self.state.lock()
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
                history.adopt(&offer.revision);
            }
            state.newest = offer.revision;
            return Ok(None);
        }
        state.take_up(offer);
        self.served.send_replace(state.served());
        Ok(Some(state.generations))
    }

    /// Changes what nodes get while the file stays as it is. The offer's revision is that of the
    /// gateways' snapshot. Returns the new generation, if any.
    pub fn update(&self, offer: Offer) -> Option<u64> {
        let state = &mut *self.state();
        let (old, new) = (state.generations, state.generations + 1);
        let is_newest =
            offer.revision.as_ref().map(Arc::as_ptr) == state.newest.as_ref().map(Arc::as_ptr);
        for (feed, snapshot) in offer.feeds {
            if let Some(history) = state.feeds.get_mut(&feed)
                && !history.serves(&snapshot)
                && !history.has_rejected(&snapshot)
            {
                let content = (snapshot, offer.revision.clone());
                history.served = Publication::new(&feed, new, content, &state.overlays);
                (history.rejection).take_if(|_| is_newest || feed != Feed::Gateway);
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

    /// The revision that gateways are served, and the newest. They differ after a rejection.
    pub fn revisions(&self) -> Option<[Arc<Revision>; 2]> {
        let state = self.state();
        let gateway = state.feeds.get(&Feed::Gateway);
        let in_force = gateway.map_or(state.newest.clone(), |feed| {
            feed.served.revision.lock().clone()
        });
        Some([in_force?, state.newest.clone()?])
    }

    /// Replaces the topic's overlay, and returns the serial from which nodes have it. Overlays apply
    /// in the order in which they were first set, and a change repeats all later ones.
    ///
    /// A stream takes up only the newest publication, once its node has answered the last, so a
    /// burst costs each node few updates.
    pub fn set_overlay(&self, topic: Topic, overlay: Overlay) -> u64 {
        let state = &mut *self.state();
        let position = state.overlays.set(topic, overlay);
        for (feed, history) in &mut state.feeds {
            history.served.apply(feed, &state.overlays, position);
        }
        self.served.send_replace(state.served());
        state.overlays.serial
    }

    /// Changes when a node has acknowledged an overlay, or has left.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// The streams that follow a topic: each one's node and service, and the newest serial at which
    /// it had the topic whole.
    pub fn followers(&self, topic: Topic) -> BTreeMap<u64, (String, Service, u64)> {
        let state = self.state();
        let followers = state
            .registry
            .streams
            .iter()
            .filter_map(|(number, stream)| {
                let Client { id, service, .. } = &stream.client;
                Some((*number, (id.clone(), *service, *stream.topics.get(&topic)?)))
            });
        followers.collect()
    }

    /// The ids of the nodes that take filters by standalone ECDS, and none of this topic's.
    pub fn not_following(&self, topic: Topic) -> Vec<String> {
        self.state().registry.not_following(topic)
    }

    /// Each stream's part in each feed of which it has ever accepted something.
    pub fn subscribers(&self) -> Vec<Subscriber> {
        self.state().registry.subscribers()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Served>> {
        self.served.subscribe()
    }

    /// In the order in which they connected.
    pub fn nodes(&self) -> Vec<Node> {
        let state = self.state();
        (state.registry).nodes(|feed| Some(state.feeds.get(feed)?.served.generation))
    }

    /// The nodes that were lately turned away.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.state().registry.refusals()
    }

    pub fn rejection(&self) -> Option<Rejection> {
        (self.state().feeds.values()).find_map(|history| history.rejection.clone())
    }
}

impl State {
    fn take_up(&mut self, offer: Offer) {
        self.generations += 1;
        self.membership = offer.membership;
        self.newest.clone_from(&offer.revision);
        self.registry.forget_refusals();
        self.feeds.retain(|feed, _| offer.feeds.contains_key(feed));
        for (feed, snapshot) in offer.feeds {
            let publish = |snapshot| {
                let content = (snapshot, offer.revision.clone());
                Publication::new(&feed, self.generations, content, &self.overlays)
            };
            match self.feeds.get_mut(&feed) {
                Some(history) if history.serves(&snapshot) => {
                    history.renumber(self.generations);
                    history.adopt(&offer.revision);
                }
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
