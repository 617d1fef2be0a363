//! The cache's counters and gauges.

use std::collections::BTreeMap;

use redan_cache_core::{Activity, CacheStatus, ForwardReason, NotStored, StaleReason};
use redan_filter_api::{Family, Metric, Metrics};

redan_filter_api::families! {
    REQUESTS = "redan_cache_requests_total" by "outcome";
    FORWARDS = "redan_cache_forwards_total" by "reason";
    NOT_STORED = "redan_cache_not_stored_total" by "reason";
    STORES = "redan_cache_stores_total";
    EVICTIONS = "redan_cache_evictions_total";
    INVALIDATIONS = "redan_cache_invalidations_total";
    PURGES = "redan_cache_purges_total";
    PURGED = "redan_cache_purged_total";
    COLLAPSED = "redan_cache_collapsed_total";
    REVALIDATIONS = "redan_cache_revalidations_total";
    STALE = "redan_cache_stale_total" by "reason";
    SHARED_BYTES = "redan_cache_shared_bytes";
    POLICY_VERSION = "redan_cache_policy_version";
}

pub struct CacheMetrics {
    hits: Metric,
    pub misses: Metric,
    bypasses: Metric,
    forwards: ByReason,
    not_stored: ByReason,
    stored: Metric,
    evicted: Metric,
    invalidated: Metric,
    pub purges: Metric,
    purged: Metric,
    collapsed: Metric,
    revalidated: Metric,
    stale: ByReason,
    bytes: Metric,
    pub version: Metric,
}

impl CacheMetrics {
    pub fn new(host: &impl Metrics) -> Self {
        let defined = |family: Family| family.series(&[]).defined(host);
        let requests = |outcome| REQUESTS.series(&[outcome]).defined(host);
        Self {
            hits: requests("hit"),
            misses: requests("miss"),
            bypasses: requests("bypass"),
            forwards: ByReason::new(FORWARDS),
            not_stored: ByReason::new(NOT_STORED),
            stored: defined(STORES),
            evicted: defined(EVICTIONS),
            invalidated: defined(INVALIDATIONS),
            purges: defined(PURGES),
            purged: defined(PURGED),
            collapsed: defined(COLLAPSED),
            revalidated: defined(REVALIDATIONS),
            stale: ByReason::new(STALE),
            bytes: defined(SHARED_BYTES),
            version: defined(POLICY_VERSION),
        }
    }

    /// A request that did not go to the origin counts as a hit. The others were counted as they went.
    pub fn served(&mut self, host: &impl Metrics, status: CacheStatus) {
        use CacheStatus::*;
        match status {
            Fresh | Fetched(_, None) => {}
            Stale(reason) => self.stale.count(host, reason.name()),
            StaleIfError(..) => self.stale.count(host, StaleReason::IfError.name()),
            Collapsed(_) => self.collapsed.increment(host),
            Revalidated(..) => self.revalidated.increment(host),
            Fetched(_, Some(why)) => self.not_stored(host, why),
        }
        if let Fresh | Stale(_) | Collapsed(_) = status {
            self.hits.increment(host);
        }
    }

    pub fn forwarded(&mut self, host: &impl Metrics, reason: ForwardReason) {
        match reason {
            ForwardReason::Miss(_) => self.misses.increment(host),
            ForwardReason::Bypass(_) => self.bypasses.increment(host),
        }
        self.forwards.count(host, reason.name());
    }

    pub fn not_stored(&mut self, host: &impl Metrics, reason: NotStored) {
        self.not_stored.count(host, reason.name());
    }

    pub fn record(&self, host: &impl Metrics, activity: &Activity) {
        self.stored.add(host, activity.stored.into());
        self.evicted.add(host, activity.evicted.into());
        self.invalidated.add(host, activity.invalidated.into());
        self.purged.add(host, activity.purged.into());
        if let Some(bytes) = activity.bytes {
            self.bytes.set(host, bytes);
        }
    }
}

/// A counter whose series appear as their reasons first occur.
struct ByReason {
    family: Family,
    series: BTreeMap<&'static str, Metric>,
}

impl ByReason {
    fn new(family: Family) -> Self {
        let series = BTreeMap::new();
        Self { family, series }
    }

    fn count(&mut self, host: &impl Metrics, reason: &'static str) {
        let define = || self.family.series(&[reason]);
        let series = self.series.entry(reason).or_insert_with(define);
        series.increment(host);
    }
}
