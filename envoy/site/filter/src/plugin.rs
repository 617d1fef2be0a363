//! One bundle of sites on one worker.
//!
//! The bundle is the VM's configuration, not the plugin's. Envoy keeps one copy of that for all
//! workers and lets a VM read any part of it at any time, so no VM holds a site. A new bundle gets
//! new VMs, and a request stays with the VM in which it began.

use std::collections::BTreeMap;
use std::sync::Arc;

use redan_filter_api::{Family, Level, Metric, Plugin, Runtime};

use crate::bundle::{Index, Site};

redan_filter_api::families! {
    FILES = "redan_site_files";
    BYTES = "redan_site_bundle_bytes";
    VERSION = "redan_site_bundle_version";
    RESPONSES = "redan_site_responses_total" by "status";
}

pub struct Sites {
    pub(crate) index: Arc<Index>,
}

impl Plugin for Sites {
    type Config = Index;
    type Worker = ResponseCounters;
    type Message = ();

    const METRICS: &[Family] = FAMILIES;

    fn configure(host: &impl Runtime, _: &[u8]) -> Option<Index> {
        let bytes = host.vm_configuration_len();
        let index = Index::load(bytes, |range| host.vm_configuration(range).ok())
            .inspect_err(|error| host.log(Level::Error, &format!("cannot load the sites: {error}")))
            .ok()?;
        let files: usize = index.sites.iter().map(Site::len).sum();
        FILES.series(&[]).set(host, files as u64);
        BYTES.series(&[]).set(host, bytes as u64);
        VERSION.series(&[]).set(host, index.version);
        Some(index)
    }

    fn start(_: &impl Runtime, index: Arc<Index>, _: &mut ResponseCounters) -> Option<Self> {
        Some(Self { index })
    }
}

/// By status.
#[derive(Default)]
pub struct ResponseCounters(BTreeMap<u16, Metric>);

impl ResponseCounters {
    pub(crate) fn count(&mut self, host: &impl Runtime, status: u16) {
        let new = || RESPONSES.series(&[&status.to_string()]);
        self.0.entry(status).or_insert_with(new).increment(host);
    }
}
