//! A stored response.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use redan_http::conditional::Validators;
use redan_http::fields::{Field, Fields};
use serde::{Deserialize, Serialize};

use crate::freshness::{CachingHeaders, Freshness};
use crate::key::Key;
use crate::purge;
use crate::variant::Vary;

pub(crate) type Headers = Vec<(Vec<u8>, Vec<u8>)>;

/// All but the body. A change here, or to what may be stored, needs a new
/// `store::serialized::VERSION`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Head {
    pub key: Key,
    pub vary: Vary,
    /// What `vary` selected from the request that this response answered.
    pub selector: Vec<u8>,
    pub status: u16,
    pub freshness: Freshness,
    pub headers: Headers,
}

/// A stored response, ready to serve. Any number of workers may share one.
#[derive(Debug)]
pub struct Entry {
    pub(crate) head: Head,
    pub(crate) caching: CachingHeaders,
    pub(crate) body: Arc<Vec<u8>>,
    /// Envoy has made a reply of it, and left the headers as they were.
    pub(crate) needs_no_repair: AtomicBool,
}

impl Head {
    /// The memory that it takes in a worker, with an allowance for each allocation.
    pub fn footprint(&self) -> usize {
        let headers = self.headers.iter().map(|(n, v)| n.len() + v.len() + 48);
        let selection = self.key.bytes().len() + self.vary.bytes().len() + self.selector.len();
        headers.sum::<usize>() + selection + 512
    }

    pub fn fields(&self) -> Vec<Field<'_>> {
        borrowed(&self.headers).collect()
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        borrowed(&self.headers).find_map(|(n, value)| (n == name.as_bytes()).then_some(value))
    }

    pub fn tags(&self) -> BTreeSet<&[u8]> {
        purge::tags(borrowed(&self.headers)).collect()
    }

    pub fn has_validator(&self) -> bool {
        self.conditions().next().is_some()
    }

    /// The headers that ask the origin whether this is still current (RFC 9111, 4.3.1).
    pub fn conditions(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        let names = [
            ("if-none-match", "etag"),
            ("if-modified-since", "last-modified"),
        ];
        // Preconditions have no effect on any other status (RFC 9110, 13.2.1).
        (names
            .into_iter()
            .filter(|_| matches!(self.status, 200..300)))
        .filter_map(|(condition, validator)| Some((condition, self.header(validator)?)))
    }
}

impl Entry {
    pub(crate) fn new(head: Head, body: Arc<Vec<u8>>) -> Self {
        let caching = CachingHeaders::new(head.status, Fields(&head.fields()));
        Self {
            head,
            caching,
            body,
            needs_no_repair: AtomicBool::new(false),
        }
    }

    pub(crate) fn footprint(&self) -> usize {
        self.head.footprint() + self.body.len()
    }

    pub(crate) fn validators(&self) -> Validators<'_> {
        Validators {
            etag: self.head.header("etag"),
            last_modified: self.caching.last_modified,
        }
    }
}

pub(crate) fn borrowed(headers: &Headers) -> impl Iterator<Item = Field<'_>> + Clone {
    (headers.iter()).map(|(name, value)| (name.as_slice(), value.as_slice()))
}

pub(crate) fn owned<'a>(headers: impl Iterator<Item = Field<'a>>) -> Headers {
    headers.map(|(n, v)| (n.to_vec(), v.to_vec())).collect()
}
