//! Tells the upstream, the other filters, the log and the metrics where a client is.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use redan_clients_core::{ASN, HEADER, Table};
use redan_filter_support::{HeaderMap, Metric, Property};

pub struct Tagger {
    table: Table,
    counters: RefCell<BTreeMap<String, Metric>>,
}

impl Tagger {
    pub fn new(table: Table) -> Self {
        let counters = RefCell::default();
        Self { table, counters }
    }

    /// The listener has removed a client's own header of this name.
    pub fn tag_request(&self) {
        let client = Property::SOURCE_ADDRESS.get().unwrap_or_default();
        let client =
            (str::from_utf8(&client).ok()).and_then(|text| text.parse::<SocketAddr>().ok());
        let tags = client.map_or("", |client| self.table.tags(client.ip()));
        if tags.is_empty() {
            return;
        }
        let _ = HeaderMap::Request.add(HEADER, tags.as_bytes());
        let _ = Property::ORIGIN_TAGS.set(tags.as_bytes());
        let mut counters = self.counters.borrow_mut();
        // There are too many autonomous systems for a series each.
        for tag in tags.split(',').filter(|tag| !tag.starts_with(ASN)) {
            let new = || Metric::new("redan_origin_requests_total", &[("tag", tag)]);
            counters
                .entry(tag.to_owned())
                .or_insert_with(new)
                .increment();
        }
    }
}
