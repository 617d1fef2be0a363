//! The cache's counters and gauges.

use std::cell::RefCell;
use std::collections::BTreeMap;

use redan_cache_core::{Excuse, NotStored, Reason, Source, Usage};
use redan_filter_support::Metric;

thread_local! {
    static METRICS: Metrics = Metrics::new();
}

struct Metrics {
    hits: Metric,
    misses: Metric,
    bypasses: Metric,
    reasons: ByReason,
    not_stored: ByReason,
    stored: Metric,
    evicted: Metric,
    invalidated: Metric,
    purges: Metric,
    purged: Metric,
    collapsed: Metric,
    revalidated: Metric,
    stale: ByReason,
    bytes: Metric,
    version: Metric,
}

impl Metrics {
    fn new() -> Self {
        let defined = |name, labels: &[_]| {
            let metric = Metric::new(name, labels);
            metric.define();
            metric
        };
        let requests = |outcome| defined("redan_cache_requests_total", &[("outcome", outcome)]);
        Self {
            hits: requests("hit"),
            misses: requests("miss"),
            bypasses: requests("bypass"),
            reasons: ByReason::new("redan_cache_forwards_total"),
            not_stored: ByReason::new("redan_cache_not_stored_total"),
            stored: defined("redan_cache_stores_total", &[]),
            evicted: defined("redan_cache_evictions_total", &[]),
            invalidated: defined("redan_cache_invalidations_total", &[]),
            purges: defined("redan_cache_purges_total", &[]),
            purged: defined("redan_cache_purged_total", &[]),
            collapsed: defined("redan_cache_collapsed_total", &[]),
            revalidated: defined("redan_cache_revalidations_total", &[]),
            stale: ByReason::new("redan_cache_stale_total"),
            bytes: defined("redan_cache_shared_bytes", &[]),
            version: defined("redan_cache_policy_version", &[]),
        }
    }
}

/// A counter whose series appear as their reasons first occur.
struct ByReason {
    name: &'static str,
    series: RefCell<BTreeMap<&'static str, Metric>>,
}

impl ByReason {
    fn new(name: &'static str) -> Self {
        let series = RefCell::default();
        Self { name, series }
    }

    fn count(&self, reason: &'static str) {
        let define = || Metric::new(self.name, &[("reason", reason)]);
        let mut series = self.series.borrow_mut();
        series.entry(reason).or_insert_with(define).increment();
    }
}

pub fn configured(version: u64) {
    METRICS.with(|metrics| metrics.version.set(version));
}

/// A request that did not go to the origin counts as a hit. The others were counted as they went.
pub fn served(source: Source) {
    METRICS.with(|metrics| {
        match source {
            Source::Fresh | Source::Fetched(_, None) => {}
            Source::Stale(excuse) => metrics.stale.count(excuse.name()),
            Source::Rescued(..) => metrics.stale.count(Excuse::IfError.name()),
            Source::Collapsed(_) => metrics.collapsed.increment(),
            Source::Revalidated(..) => metrics.revalidated.increment(),
            Source::Fetched(_, Some(why)) => metrics.not_stored.count(why.name()),
        }
        if let Source::Fresh | Source::Stale(_) | Source::Collapsed(_) = source {
            metrics.hits.increment();
        }
    });
}

pub fn purges(count: usize) {
    METRICS.with(|metrics| metrics.purges.add(count as i64));
}

/// A miss that the client would not let us forward.
pub fn unsatisfiable() {
    METRICS.with(|metrics| metrics.misses.increment());
}

pub fn forwarded(reason: Reason) {
    METRICS.with(|metrics| {
        match reason {
            Reason::Miss(_) => metrics.misses.increment(),
            Reason::Bypass(_) => metrics.bypasses.increment(),
        }
        metrics.reasons.count(reason.name());
    });
}

pub fn not_stored(reason: NotStored) {
    METRICS.with(|metrics| metrics.not_stored.count(reason.name()));
}

pub fn used(usage: Usage) {
    METRICS.with(|metrics| {
        metrics.stored.add(usage.stored.into());
        metrics.evicted.add(usage.evicted.into());
        metrics.invalidated.add(usage.invalidated.into());
        metrics.purged.add(usage.purged.into());
        if let Some(bytes) = usage.bytes {
            metrics.bytes.set(bytes);
        }
    });
}
