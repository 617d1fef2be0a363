//! Tells the upstream, the other filters, the log and the metrics where a client is.

use std::collections::BTreeMap;

use redan_filter_api::{Attribute, HeaderMap, Metric, Stream, filter_state};

use crate::metrics;
use crate::table::Table;

/// The request header with the client's tags, joined by commas.
pub const HEADER: &str = "x-redan-tags";

pub const COUNTRY: &str = "country:";
pub const CONTINENT: &str = "continent:";
pub const ASN: &str = "asn:";

#[derive(Default)]
pub struct Tagger {
    counters: BTreeMap<String, Metric>,
}

impl Tagger {
    /// The listener has removed a client's own header of this name.
    pub fn tag_request(&mut self, stream: &impl Stream, table: &Table) {
        let client = stream.address(Attribute::SourceAddress);
        let tags = client.map_or("", |client| table.tags(client.ip()));
        if tags.is_empty() {
            return;
        }
        let _ = stream.add_header(HeaderMap::Request, HEADER.as_bytes(), tags.as_bytes());
        let _ = stream.set_filter_state(filter_state::ORIGIN_TAGS, tags.as_bytes());
        // There are too many autonomous systems for a series each.
        for tag in tags.split(',').filter(|tag| !tag.starts_with(ASN)) {
            let new = || metrics::ORIGIN_REQUESTS.series(&[tag]);
            let counter = self.counters.entry(tag.to_owned()).or_insert_with(new);
            counter.increment(stream);
        }
    }
}
