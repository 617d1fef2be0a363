//! Filters that every node gets on top of its WAF's snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use redan_translate::{Feed, Kind, Resource, Snapshot};
use redan_xds::{Hub, Topic};

pub struct FilterOverlay {
    hub: Arc<Hub>,
    topic: Topic,
    /// By name, with the serial from which nodes have them.
    filters: Mutex<(BTreeMap<String, Arc<Resource>>, u64)>,
}

impl FilterOverlay {
    pub fn new(hub: Arc<Hub>, topic: Topic) -> Self {
        let filters = Mutex::default();
        Self {
            hub,
            topic,
            filters,
        }
    }

    /// Replaces the filters of these names, and returns the serial from which nodes have them.
    pub fn set(&self, new: impl IntoIterator<Item = Resource>) -> u64 {
        let (filters, serial) = &mut *self.filters.lock();
        let mut has_changed = false;
        for filter in new {
            let (name, digest) = (filter.name.clone(), filter.digest);
            let old = filters.insert(name, Arc::new(filter));
            has_changed |= old.is_none_or(|old| old.digest != digest);
        }
        if has_changed {
            let filters = Vec::from_iter(filters.values().cloned());
            let overlay = move |feed: &Feed, below: &Snapshot| {
                let mut snapshot = feed.has_waf().then(|| below.clone())?;
                for filter in &filters {
                    let foreign = filter.foreign.as_ref().filter(|_| *feed != Feed::Gateway);
                    snapshot.share(Kind::Filter, foreign.unwrap_or(filter).clone());
                }
                Some(snapshot)
            };
            *serial = self.hub.set_overlay(self.topic, Box::new(overlay));
        }
        *serial
    }
}
