//! The sites' counters and gauges.

use std::cell::RefCell;
use std::collections::BTreeMap;

use redan_filter_support::Metric;
use redan_site_core::{Index, Site};

thread_local! {
    static RESPONSES: RefCell<BTreeMap<u16, Metric>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn loaded(index: &Index, bytes: usize) {
    let files: usize = index.sites.iter().map(Site::len).sum();
    Metric::new("redan_site_files", &[]).set(files as u64);
    Metric::new("redan_site_bundle_bytes", &[]).set(bytes as u64);
    Metric::new("redan_site_bundle_version", &[]).set(index.version);
}

pub fn answered(status: u16) {
    let define = || {
        Metric::new(
            "redan_site_responses_total",
            &[("status", &status.to_string())],
        )
    };
    RESPONSES.with_borrow_mut(|series| series.entry(status).or_insert_with(define).increment());
}
