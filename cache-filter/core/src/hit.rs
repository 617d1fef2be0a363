//! The answer that a stored response gives to one request.

use std::rc::Rc;
use std::time::Duration;

use crate::Request;
use crate::entry::Entry;
use crate::fields::{self, Field, Fields};

/// What a 304 repeats of the stored response (RFC 9110, 15.4.5).
const NOT_MODIFIED_HEADERS: [&[u8]; 7] = [
    b"cache-control",
    b"content-location",
    b"date",
    b"etag",
    b"expires",
    b"last-modified",
    b"vary",
];

#[derive(Debug)]
enum Form {
    Whole,
    /// Holds the length of the body that is left out.
    Head(String),
    NotModified,
}

#[derive(Debug)]
pub struct Hit {
    entry: Rc<Entry>,
    form: Form,
    age: String,
    cache_status: String,
}

/// A header that must end up with exactly these values, which may be none.
#[derive(Debug, PartialEq, Eq)]
pub struct Repair<'a> {
    pub name: &'a [u8],
    pub values: Vec<&'a [u8]>,
}

impl Hit {
    pub(crate) fn new(
        entry: Rc<Entry>,
        request: &Request<'_>,
        age: Duration,
        ttl: Duration,
    ) -> Self {
        let form = if client_has_it(&entry, request.headers) {
            Form::NotModified
        } else if request.is_head() && entry.head.status != 204 {
            Form::Head(entry.body.len().to_string())
        } else {
            Form::Whole
        };
        // Both are rounded so that they add up to the lifetime.
        let ttl = ttl.as_secs() + u64::from(ttl.subsec_nanos() > 0);
        Self {
            entry,
            form,
            age: age.as_secs().to_string(),
            cache_status: format!("redan; hit; ttl={ttl}"),
        }
    }

    pub fn status(&self) -> u16 {
        match self.form {
            Form::NotModified => 304,
            Form::Whole | Form::Head(_) => self.entry.head.status,
        }
    }

    pub fn body(&self) -> &[u8] {
        match self.form {
            Form::Whole => &self.entry.body,
            Form::Head(_) | Form::NotModified => &[],
        }
    }

    pub fn headers(&self) -> Vec<Field<'_>> {
        let mut headers = Vec::with_capacity(self.entry.head.headers.len() + 3);
        headers.extend(stored_headers(&self.entry));
        match &self.form {
            Form::Whole => {}
            Form::Head(length) => headers.push((b"content-length", length.as_bytes())),
            Form::NotModified => headers.retain(|(name, _)| NOT_MODIFIED_HEADERS.contains(name)),
        }
        headers.push((b"age", self.age.as_bytes()));
        headers.push((b"cache-status", self.cache_status.as_bytes()));
        headers
    }

    /// How to restore the headers after Envoy has made a local reply of them. It invents a missing
    /// `content-type`, drops type and length when there is no body, and adds the route's headers
    /// although the stored response has them already.
    pub fn repairs<'a>(
        &'a self,
        framed: impl Iterator<Item = Field<'a>> + Clone,
    ) -> Vec<Repair<'a>> {
        let meant = self.headers();
        let envoys_own = |name: &[u8]| name == b":status" || name == b"content-length";
        let ours = framed.clone().filter(|(name, _)| !envoys_own(name));
        if ours.eq(meant.iter().copied()) {
            return Vec::new();
        }
        let framed: Vec<_> = framed.collect();
        let mut names: Vec<&[u8]> = meant.iter().map(|&(name, _)| name).collect();
        names.push(b"content-type");
        names.sort_unstable();
        names.dedup();
        let repair = |name| {
            let named = meant.iter().filter(|&&(n, _)| n == name);
            let values: Vec<_> = named.map(|&(_, value)| value).collect();
            let intact = Fields(&framed).all(name).eq(values.iter().copied());
            (!intact).then_some(Repair { name, values })
        };
        names.into_iter().filter_map(repair).collect()
    }
}

fn stored_headers(entry: &Entry) -> impl Iterator<Item = Field<'_>> {
    let headers = entry.head.headers.iter();
    headers.map(|(name, value)| (name.as_slice(), value.as_slice()))
}

/// Evaluates `If-None-Match`, or else `If-Modified-Since` (RFC 9111, 4.3.2).
fn client_has_it(entry: &Entry, request: Fields<'_>) -> bool {
    let stored = |name: &[u8]| stored_headers(entry).find_map(|(n, v)| (n == name).then_some(v));
    if entry.head.status != 200 {
        return false;
    }
    if request.has("if-none-match") {
        let etag = stored(b"etag").map(opaque);
        let mut tags = request.list("if-none-match");
        return tags.any(|tag| tag == b"*" || Some(opaque(tag)) == etag);
    }
    let Some(since) = request
        .first("if-modified-since")
        .and_then(redan_http::date)
    else {
        return false;
    };
    let modified = stored(b"last-modified").and_then(redan_http::date);
    modified.is_some_and(|modified| modified <= since)
}

fn opaque(etag: &[u8]) -> &[u8] {
    etag.strip_prefix(b"W/").unwrap_or(etag)
}
