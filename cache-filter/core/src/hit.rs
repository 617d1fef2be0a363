//! The answer that a stored response gives to one request.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redan_http::conditional::{self, Condition, Validators};
use redan_http::fields::{Field, Fields};
use redan_http::range::{self, Selection};

use crate::entry::{self, Entry};
use crate::request::Request;
use crate::status::CacheStatus;

/// What describes the body, and so stays out of a 304 (RFC 9110, 15.4.5). The rest stays in, as the
/// route's own headers are among it.
const OF_THE_BODY: [&[u8]; 10] = [
    b"accept-ranges",
    b"content-digest",
    b"content-disposition",
    b"content-encoding",
    b"content-language",
    b"content-md5",
    b"content-range",
    b"content-type",
    b"digest",
    b"repr-digest",
];

#[derive(Debug)]
enum Form {
    Whole,
    /// Holds the length of the body that is left out.
    Head(String),
    NotModified,
    /// This and the next hold the `Content-Range`.
    Part(Range<usize>, String),
    Unsatisfiable(String),
}

/// A response that the cache sends itself: the whole, a range, a head or a 304.
#[derive(Debug)]
pub struct Hit {
    entry: Arc<Entry>,
    form: Form,
    cache_status: CacheStatus,
    age: Option<String>,
    cache_status_member: String,
}

struct BodyPart(Arc<Vec<u8>>, Range<usize>);

impl AsRef<[u8]> for BodyPart {
    fn as_ref(&self) -> &[u8] {
        self.0.get(self.1.clone()).unwrap_or_default()
    }
}

/// A header that must end up with exactly these values, which may be none.
#[derive(Debug, PartialEq, Eq)]
pub struct Repair<'a> {
    pub name: &'a [u8],
    pub values: Vec<&'a [u8]>,
}

impl Hit {
    /// Without `age` and `lifetime`, the response comes straight from the origin.
    pub(crate) fn new(
        entry: Arc<Entry>,
        request: &Request<'_>,
        cache_status: CacheStatus,
        age_and_lifetime: Option<(Duration, Duration)>,
    ) -> Self {
        let seconds = age_and_lifetime.map(|(age, lifetime)| (age.as_secs(), lifetime.as_secs()));
        let ttl = seconds.map_or(0, |(age, lifetime)| lifetime as i64 - age as i64);
        Self {
            form: form(&entry, request),
            entry,
            cache_status,
            age: seconds.map(|(age, _)| age.to_string()),
            cache_status_member: cache_status.member(ttl),
        }
    }

    pub fn cache_status(&self) -> CacheStatus {
        self.cache_status
    }

    /// Our member of `Cache-Status`, which [`Self::headers`] includes.
    pub fn cache_status_member(&self) -> &str {
        &self.cache_status_member
    }

    pub fn status(&self) -> u16 {
        match self.form {
            Form::Whole | Form::Head(_) => self.entry.head.status,
            Form::NotModified => 304,
            Form::Part(..) => 206,
            Form::Unsatisfiable(_) => 416,
        }
    }

    /// All of the stored body, which hits on one worker share while it has a copy.
    pub fn stored_body(&self) -> &[u8] {
        &self.entry.body
    }

    /// What the client gets of it.
    pub fn body(&self) -> &[u8] {
        self.entry.body.get(self.part()).unwrap_or_default()
    }

    /// The same bytes, kept alive for as long as a host needs them. Nothing is copied.
    pub fn owned_body(&self) -> impl AsRef<[u8]> + use<> {
        BodyPart(self.entry.body.clone(), self.part())
    }

    fn part(&self) -> Range<usize> {
        match &self.form {
            Form::Whole => 0..self.entry.body.len(),
            Form::Part(part, _) => part.clone(),
            Form::Head(_) | Form::NotModified | Form::Unsatisfiable(_) => 0..0,
        }
    }

    /// Without `:status`, and without `content-length` unless the body is left out for a HEAD.
    pub fn headers(&self) -> Vec<Field<'_>> {
        let mut headers = Vec::with_capacity(self.entry.head.headers.len() + 5);
        headers.extend(entry::borrowed(&self.entry.head.headers));
        match &self.form {
            Form::Whole => {}
            Form::Head(length) => headers.push((b"content-length", length.as_bytes())),
            Form::NotModified => headers.retain(|(name, _)| !OF_THE_BODY.contains(name)),
            Form::Part(_, range) => {
                let of_the_whole: [&[u8]; 3] =
                    [b"content-range", b"content-md5", b"content-digest"];
                headers.retain(|(name, _)| !of_the_whole.contains(name));
                headers.push((b"content-range", range.as_bytes()));
            }
            Form::Unsatisfiable(range) => {
                headers.retain(|(name, _)| name == b"date" || name.starts_with(b"access-control-"));
                headers.push((b"content-range", range.as_bytes()));
            }
        }
        headers.extend(self.age.iter().map(|age| (&b"age"[..], age.as_bytes())));
        headers.push((b"cache-status", self.cache_status_member.as_bytes()));
        headers
    }

    /// Whether a reply with so many headers is as it was last time, so that they need not be read.
    pub fn is_intact(&self, header_count: usize) -> bool {
        // With `:status`, `content-length`, `age` and `cache-status`.
        matches!(self.form, Form::Whole)
            && self.entry.needs_no_repair.load(Relaxed)
            && header_count == self.entry.head.headers.len() + 4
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
            (self.entry.needs_no_repair).fetch_or(matches!(self.form, Form::Whole), Relaxed);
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

fn form(entry: &Entry, request: &Request<'_>) -> Form {
    let (status, length) = (entry.head.status, entry.body.len());
    if status == 200 && request.is_partial() {
        let validators = entry.validators();
        // RFC 9111, 4.3.2.
        let dated = Validators {
            last_modified: validators.last_modified.or(entry.caching.date),
            ..validators
        };
        if conditional::evaluate(request.headers, &dated) == Condition::NotModified {
            return Form::NotModified;
        }
        let selection = range::select(request.headers, &validators, length);
        match (selection.content_range(length), selection) {
            (Some(range), Selection::Part(part)) => return Form::Part(part, range),
            (Some(range), _) => return Form::Unsatisfiable(range),
            (None, _) => {}
        }
    }
    match request.is_head() && status != 204 {
        true => Form::Head(length.to_string()),
        false => Form::Whole,
    }
}
