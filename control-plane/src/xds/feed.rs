//! What a file offers, divided into the parts that nodes accept and reject separately.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::overlay::Overlay;
use super::snapshot::version;
use super::{Kind, Snapshot};
use crate::config::{Group, Membership};
use crate::translate::{self, CACHE, WAF};

/// One group's rejection must not take a change from another, and its cache's acceptance says
/// nothing about its WAF.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    /// Everything, by ADS.
    Gateway,
    /// One filter of one group, by standalone ECDS.
    Filter(Group, &'static str),
}

impl Feed {
    pub fn has_cache(&self) -> bool {
        matches!(self, Self::Gateway | Self::Filter(_, CACHE))
    }

    pub fn has_waf(&self) -> bool {
        matches!(self, Self::Gateway | Self::Filter(_, WAF))
    }
}

#[derive(Default)]
pub struct Offer {
    pub feeds: BTreeMap<Feed, Snapshot>,
    pub membership: Membership,
}

#[derive(Clone)]
pub struct Publication {
    /// Counts the different offers that this process has published, from 1.
    pub generation: u64,
    /// As the file describes it. Generations and rejections are about this.
    pub configured: Arc<Snapshot>,
    /// That, with the purges.
    purged: Arc<Snapshot>,
    /// What nodes are sent: that, with the overlay's filters.
    pub snapshot: Arc<Snapshot>,
    for_canaries: Option<Arc<Snapshot>>,
    /// The overlay's.
    pub serial: u64,
}

impl Publication {
    /// Whatever is served carries the whole overlay, also when it is an earlier generation.
    pub(super) fn new(
        feed: &Feed,
        generation: u64,
        configured: Arc<Snapshot>,
        overlay: &Overlay,
    ) -> Self {
        let purged = match overlay.purges.log().filter(|_| feed.has_cache()) {
            Some(log) => Arc::new(translate::with_purges(&configured, log)),
            None => configured.clone(),
        };
        let mut publication = Self {
            generation,
            configured,
            snapshot: purged.clone(),
            purged,
            for_canaries: None,
            serial: 0,
        };
        publication.take_filters(feed, overlay);
        publication
    }

    /// For an overlay whose purges are as they were.
    pub(super) fn take_filters(&mut self, feed: &Feed, overlay: &Overlay) {
        self.serial = overlay.serial;
        if feed.has_waf() {
            let mut snapshot = Snapshot::clone(&self.purged);
            for filter in overlay.filters.values() {
                let foreign = filter.foreign.as_ref().filter(|_| *feed != Feed::Gateway);
                snapshot.share(Kind::Filter, foreign.unwrap_or(filter).clone());
            }
            self.for_canaries = snapshot.for_canaries().map(Arc::new);
            self.snapshot = Arc::new(snapshot);
        }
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

    /// The file again says what is being served, under this number. What is known of it stays.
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

    pub fn proven(&self) -> Option<u64> {
        self.good.as_ref().map(|good| good.generation)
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
        let of_kind = |publication: &Publication| version(publication.configured.resources(kind));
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
