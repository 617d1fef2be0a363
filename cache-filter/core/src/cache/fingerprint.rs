//! Telling whether two responses are the same asset, by their headers.

use redan_http::conditional::weakly_equal;
use redan_http::fields::{self, Fields};

use crate::entry::Entry;
use crate::variant::Vary;

/// What tells an asset from a login page or a placeholder at the same URL, and from a copy that
/// only strangers would find.
pub(super) struct Fingerprint {
    content_type: Option<Vec<u8>>,
    etag: Option<Vec<u8>>,
    last_modified: Option<Vec<u8>>,
    vary: Option<Vary>,
    pub length: Option<u64>,
}

impl Fingerprint {
    pub fn of(response: Fields<'_>) -> Self {
        let header = |name| response.first(name).map(<[u8]>::to_vec);
        Self {
            content_type: header("content-type"),
            etag: header("etag"),
            last_modified: header("last-modified"),
            vary: Vary::of(response).ok(),
            length: (response.first("content-length").and_then(fields::number))
                .filter(|_| response.status() != Some(304)),
        }
    }

    pub fn of_entry(entry: &Entry) -> Self {
        Self {
            length: Some(entry.body.len() as u64),
            ..Self::of(Fields(&entry.head.fields()))
        }
    }

    pub fn matches(&self, other: &Self) -> bool {
        let mut tags = self.etag.iter().zip(&other.etag);
        self.content_type == other.content_type
            && self.vary == other.vary
            && self.last_modified == other.last_modified
            && tags.all(|(a, b)| weakly_equal(a, b))
            && self.length.zip(other.length).is_none_or(|(a, b)| a == b)
    }

    /// Whether the answer to the anonymous fetch is worth a look.
    pub fn accepts(&self, response: Fields<'_>, length: usize) -> bool {
        match response.status() {
            Some(200) => self.matches(&Self {
                length: Some(length as u64),
                ..Self::of(response)
            }),
            status => status == Some(304),
        }
    }
}
