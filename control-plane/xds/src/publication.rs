//! What one feed serves, and what it goes back to when a node rejects that.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use redan_translate::{Feed, Kind, Revision, Snapshot, version_of};
use serde::{Deserialize, Serialize};

use crate::overlay::{Overlays, Topic};

/// A snapshot under a generation.
#[derive(Clone)]
pub struct Publication {
    /// Counts the different offers that this process has published, from 1.
    pub generation: u64,
    /// As the file describes it. Generations and rejections are about this.
    pub configured: Arc<Snapshot>,
    /// For gateways, the newest version of the file that gave `configured`. All copies share it.
    pub(super) revision: Arc<Mutex<Option<Arc<Revision>>>>,
    /// `configured` after each overlay in turn, so that a change repeats none before it.
    layers: Vec<(Topic, Arc<Snapshot>)>,
    /// What nodes are sent: `configured`, with all overlays.
    pub snapshot: Arc<Snapshot>,
    for_canaries: Option<Arc<Snapshot>>,
    /// That of the overlays.
    pub serial: u64,
}

impl Publication {
    pub(super) fn new(
        feed: &Feed,
        generation: u64,
        (configured, revision): (Snapshot, Option<Arc<Revision>>),
        overlays: &Overlays,
    ) -> Self {
        let configured = Arc::new(configured);
        let mut publication = Self {
            generation,
            snapshot: configured.clone(),
            configured,
            revision: Arc::new(revision.filter(|_| *feed == Feed::Gateway).into()),
            layers: Vec::new(),
            for_canaries: None,
            serial: 0,
        };
        publication.apply(feed, overlays, 0);
        publication
    }

    /// Applies the overlays anew, from the position `first` on.
    pub(super) fn apply(&mut self, feed: &Feed, overlays: &Overlays, first: usize) {
        self.layers.truncate(first);
        let below = self.layers.last().map(|(_, snapshot)| snapshot);
        self.snapshot = below.unwrap_or(&self.configured).clone();
        for (topic, overlay) in &overlays.layers[first..] {
            if let Some(changed) = overlay(feed, &self.snapshot) {
                self.snapshot = Arc::new(changed);
            }
            self.layers.push((*topic, self.snapshot.clone()));
        }
        self.for_canaries = self.snapshot.for_canaries().map(Arc::new);
        self.serial = overlays.serial;
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = Topic> {
        self.layers.iter().map(|(topic, _)| *topic)
    }

    /// As a node of this rank gets it.
    pub(super) fn for_rank(&self, rank: u32) -> Self {
        let is_canary = (self.configured.canary.as_ref()).is_some_and(|c| rank <= c.cutoff);
        let own = self.for_canaries.as_ref().filter(|_| is_canary);
        Self {
            snapshot: own.unwrap_or(&self.snapshot).clone(),
            ..self.clone()
        }
    }
}

/// A node's NACK. The message is safe to print.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub node: String,
    pub generation: u64,
    pub service: String,
    pub message: String,
}

/// What a feed serves, and what nodes have made of it.
pub(super) struct History {
    pub served: Publication,
    /// Why the newest publication is not the one being served, or is not working.
    pub rejection: Option<Rejection>,
    /// The newest publication that some node accepted in full.
    good: Option<Publication>,
    /// Envoy can acknowledge a filter that it once rejected, without applying it.
    rejected_filters: BTreeSet<String>,
}

impl History {
    pub fn new(served: Publication) -> Self {
        Self {
            served,
            rejection: None,
            good: None,
            rejected_filters: BTreeSet::new(),
        }
    }

    pub fn serves(&self, snapshot: &Snapshot) -> bool {
        self.served.configured.version() == snapshot.version()
    }

    pub fn has_rejected(&self, snapshot: &Snapshot) -> bool {
        self.rejected_filters.contains(&filter_version(snapshot))
    }

    /// This revision gives what is being served.
    pub fn adopt(&mut self, revision: &Option<Arc<Revision>>) {
        let mut own = self.served.revision.lock();
        if own.is_some() {
            own.clone_from(revision);
        }
    }

    /// What is being served goes on under this number. What is known of it stays.
    pub fn renumber(&mut self, generation: u64) {
        let old = std::mem::replace(&mut self.served.generation, generation);
        self.rejection.take_if(|r| r.generation != old);
        if let Some(rejection) = &mut self.rejection {
            rejection.generation = generation;
        }
        if let Some(good) = self.good.as_mut().filter(|good| good.generation == old) {
            good.generation = generation;
        }
    }

    /// The file, under this number, still asks for a filter that was rejected.
    pub fn withhold(&mut self, generation: u64) {
        self.rejection.get_or_insert_with(|| Rejection {
            node: "(earlier)".to_owned(),
            generation,
            service: Kind::Filter.service().to_owned(),
            message: "exactly this filter configuration was rejected before".to_owned(),
        });
    }

    pub fn replace(&mut self, served: Publication) {
        (self.served, self.rejection) = (served, None);
    }

    pub fn accept(&mut self, of: &Publication) {
        let rejected = self.rejection.as_ref().map(|r| r.generation);
        if rejected != Some(of.generation) && self.is_unproven(of) {
            self.good = Some(of.clone());
        }
    }

    /// Returns the publication to go back to. One that another node runs stays: the fault is then
    /// with the node that rejects it.
    pub fn reject(
        &mut self,
        of: &Publication,
        kind: Kind,
        rejection: Rejection,
    ) -> Option<Publication> {
        if self.served.generation != of.generation || !self.is_unproven(of) {
            return None;
        }
        // A node that keeps rejecting its listener must not take each later rollback from the others.
        let of_kind =
            |publication: &Publication| version_of(publication.configured.resources(kind));
        if kind != Kind::Filter
            && self
                .good
                .as_ref()
                .is_some_and(|good| of_kind(good) == of_kind(of))
        {
            return None;
        }
        self.rejection = Some(rejection);
        let good = self.good.clone()?;
        let filters = filter_version(&of.configured);
        if kind == Kind::Filter && filters != filter_version(&good.configured) {
            self.rejected_filters.insert(filters);
        }
        Some(good)
    }

    fn is_unproven(&self, publication: &Publication) -> bool {
        (self.good.as_ref()).is_none_or(|good| good.generation < publication.generation)
    }
}

fn filter_version(snapshot: &Snapshot) -> String {
    version_of(snapshot.resources(Kind::Filter))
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
