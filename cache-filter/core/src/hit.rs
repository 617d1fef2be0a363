//! The answer that a stored response gives to one request.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use redan_http::conditional::{self, Condition, Validators};
use redan_http::range::{self, Selection};

use crate::entry::{self, Entry};
use crate::fields::{Field, Fields};
use crate::{Request, Source};

/// What a 304 repeats of the response (RFC 9110, 15.4.5). The last two are never stored, but an
/// answer that is passed on has them.
const NOT_MODIFIED_HEADERS: [&[u8]; 10] = [
    b"cache-control",
    b"cdn-cache-control",
    b"content-location",
    b"date",
    b"etag",
    b"expires",
    b"last-modified",
    b"vary",
    b"age",
    b"set-cookie",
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

#[derive(Debug)]
pub struct Hit {
    entry: Rc<Entry>,
    form: Form,
    source: Source,
    age: Option<String>,
    cache_status: String,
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
        entry: Rc<Entry>,
        request: &Request<'_>,
        source: Source,
        age_and_lifetime: Option<(Duration, Duration)>,
    ) -> Self {
        let seconds = age_and_lifetime.map(|(age, lifetime)| (age.as_secs(), lifetime.as_secs()));
        let ttl = seconds.map_or(0, |(age, lifetime)| lifetime as i64 - age as i64);
        Self {
            form: form(&entry, request),
            entry,
            source,
            age: seconds.map(|(age, _)| age.to_string()),
            cache_status: source.cache_status(ttl),
        }
    }

    pub fn source(&self) -> Source {
        self.source
    }

    pub fn cache_status(&self) -> &str {
        &self.cache_status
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

    pub fn body(&self) -> &[u8] {
        match &self.form {
            Form::Whole => &self.entry.body,
            Form::Part(part, _) => self.entry.body.get(part.clone()).unwrap_or_default(),
            Form::Head(_) | Form::NotModified | Form::Unsatisfiable(_) => &[],
        }
    }

    pub fn headers(&self) -> Vec<Field<'_>> {
        let mut headers = Vec::with_capacity(self.entry.head.headers.len() + 5);
        headers.extend(entry::borrowed(&self.entry.head.headers));
        match &self.form {
            Form::Whole => {}
            Form::Head(length) => headers.push((b"content-length", length.as_bytes())),
            Form::NotModified => headers.retain(|(name, _)| NOT_MODIFIED_HEADERS.contains(name)),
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
        headers.push((b"cache-status", self.cache_status.as_bytes()));
        headers
    }

    /// Whether a reply with so many headers is as it was last time, so that they need not be read.
    pub fn is_intact(&self, header_count: usize) -> bool {
        // With `:status`, `content-length`, `age` and `cache-status`.
        matches!(self.form, Form::Whole)
            && self.entry.needs_no_repair.get()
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
            (self.entry.needs_no_repair).update(|known| known || matches!(self.form, Form::Whole));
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
            last_modified: validators.last_modified.or(entry.terms.date),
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
