//! A request, parsed once into named fields for every kind of rule.

mod fields;
pub mod percent;

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

pub use fields::{Field, Place};
pub(crate) use fields::{Fields, Full, Name, Span};

/// The bytes of each key that a field's label keeps.
const LABEL_KEY_LIMIT: usize = 128;

#[derive(Debug, Default)]
pub struct Request {
    pub(crate) fields: Fields,
    /// The body, after its content coding was undone. Body fields point into it.
    pub(crate) body: Vec<u8>,
    /// How many bytes of each uploaded file are not in `body`, since they have gone ahead.
    pub(crate) omitted: Vec<u64>,
    method: Span,
    pub(crate) target: Span,
    /// How many fields came from the head.
    pub(crate) head_fields: usize,
    /// Whether its body is a file, whatever its type.
    pub(crate) is_file: bool,
    pub(crate) memo: Memo,
    /// So far, if its profile has a model.
    pub(crate) anomaly: Option<Box<Anomaly>>,
}

/// A request's score, and its cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Anomaly {
    pub score: u8,
    /// The label, with secrets masked. Empty while nothing is unusual.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// What would otherwise be worked out again for each field or message.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    /// What a model calls its method and path.
    pub path_key: OnceCell<u64>,
    /// Which of the profile's exclusions apply, by their places in its list.
    pub exclusions: OnceCell<Vec<usize>>,
    /// Those for the page in `Referer`, and the labels of its parameters that need one.
    pub page: OnceCell<Box<(Vec<usize>, Vec<String>)>>,
}

impl Request {
    /// Parses a header list as Envoy gives it: names in lower case, pseudo-headers included.
    pub fn from_headers<'a>(headers: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        let mut request = Self {
            fields: Fields::for_head(),
            ..Self::default()
        };
        for (name, value) in headers {
            match name {
                b":method" => request.method = request.fields.keep(value),
                b":path" => request.add_target(value),
                b":authority" => request.add_header(b"host", value),
                [b':', ..] => {}
                _ => request.add_header(name, value),
            }
        }
        request.head_fields = request.fields.len();
        request
    }

    /// This request's head, with `trailers` as further headers.
    pub(crate) fn with_trailers(&self, trailers: &[(&[u8], &[u8])]) -> Self {
        let head = self.fields().iter().take(self.head_fields);
        let headers = head
            .filter(|field| field.place == Place::Header)
            .map(|field| (self.name(field), self.value(field)));
        let line = [(&b":method"[..], self.method()), (b":path", self.target())];
        let all = line.into_iter().chain(headers);
        Self {
            is_file: self.is_file,
            ..Self::from_headers(all.chain(trailers.iter().copied()))
        }
    }

    fn add_target(&mut self, target: &[u8]) {
        self.target = self.fields.keep(target);
        let (path, query) = split_once(target, b'?');
        let path = self.fields.keep_with(|out| percent::decode_path(path, out));
        self.fields.add(Place::Path, Span::default(), path);
        for (name, value) in pairs(query, b'&') {
            let name = self.fields.keep_with(|out| percent::decode_form(name, out));
            let value = self
                .fields
                .keep_with(|out| percent::decode_form(value, out));
            self.fields.add(Place::Query, name, value);
        }
    }

    fn add_header(&mut self, name: &[u8], value: &[u8]) {
        let (name_span, span) = (self.fields.keep(name), self.fields.keep(value));
        self.fields.add(Place::Header, name_span, span);
        if name == b"cookie" {
            for pair in cookies(value) {
                let (cookie, content) = split_once(pair, b'=');
                let [cookie, content] = [cookie.trim_ascii(), content].map(|p| span.part(value, p));
                self.fields.add(Place::Cookie, cookie, content);
            }
        }
    }

    pub fn method(&self) -> &[u8] {
        self.bytes(self.method)
    }

    /// Path and query, as sent.
    pub fn target(&self) -> &[u8] {
        self.bytes(self.target)
    }

    /// The path, as sent.
    pub fn path(&self) -> &[u8] {
        split_once(self.target(), b'?').0
    }

    pub fn fields(&self) -> &[Field] {
        self.fields.list()
    }

    /// Every value of a header, whose name must be in lower case.
    pub fn headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let head = self.fields().iter().take(self.head_fields);
        head.filter(move |f| f.place == Place::Header && self.name(f) == name.as_bytes())
            .map(|field| self.value(field))
    }

    pub fn header<'a>(&'a self, name: &'a str) -> Option<&'a [u8]> {
        self.headers(name).next()
    }

    /// A field's own name: in JSON and XML, the last step of its path.
    #[inline]
    pub fn name(&self, field: &Field) -> &[u8] {
        self.bytes(field.name.span())
    }

    #[inline]
    pub fn value(&self, field: &Field) -> &[u8] {
        self.bytes(field.value)
    }

    #[inline]
    pub(crate) fn bytes(&self, span: Span) -> &[u8] {
        self.fields.resolve(span, &self.body)
    }

    /// What logs and exclusions call a field, such as `query:q` or `json:items.0.title`.
    pub fn label(&self, field: &Field) -> String {
        let mut steps = Vec::new();
        let mut next = Some(field);
        while let Some(step) = next {
            let name = self.name(step);
            match step.name {
                Name::Index(index) => steps.push(index.to_string().into()),
                Name::Text(_) if name.is_empty() => {}
                Name::Text(_) => steps.push(String::from_utf8_lossy(
                    name.get(..LABEL_KEY_LIMIT).unwrap_or(name),
                )),
            }
            next = self.fields().get(step.parent as usize);
        }
        steps.reverse();
        match steps.is_empty() {
            true => field.place.prefix().to_owned(),
            false => format!("{}:{}", field.place.prefix(), steps.join(".")),
        }
    }
}

/// The target with one slash for each run of them in its path, if it has such a run.
pub(crate) fn with_merged_slashes(target: &[u8]) -> Option<Vec<u8>> {
    let (path, query) = target.split_at(split_once(target, b'?').0.len());
    path.windows(2).find(|pair| pair == b"//")?;
    let mut merged = path.to_vec();
    merged.dedup_by(|a, b| (*a, *b) == (b'/', b'/'));
    merged.extend_from_slice(query);
    Some(merged)
}

/// Splits at the first `separator`. Without one, the second part is the empty end of `text`.
pub(crate) fn split_once(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let at = memchr::memchr(separator, text).unwrap_or(text.len());
    let (before, after) = text.split_at(at);
    (before, after.get(1..).unwrap_or(after))
}

/// The `name=value` pairs of a query or a form.
pub(crate) fn pairs(text: &[u8], separator: u8) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(move |&byte| byte == separator)
        .filter(|pair| !pair.trim_ascii().is_empty())
        .map(|pair| split_once(pair, b'='))
}

/// The pairs of a cookie line. A piece without a name belongs to the value before it, as it does
/// for an application that reads the line itself.
fn cookies(mut line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let next = move || {
        line = line.trim_ascii_start();
        let mut pieces = line.split(|&byte| byte == b';');
        let first = pieces.next().filter(|_| !line.is_empty())?;
        let is_tail = |piece: &&[u8]| !piece.contains(&b'=') && !piece.trim_ascii().is_empty();
        let len = first.len()
            + pieces
                .take_while(is_tail)
                .map(|p| p.len() + 1)
                .sum::<usize>();
        let pair = line.split_off(..len)?;
        line.split_off_first();
        Some(pair)
    };
    std::iter::from_fn(next).filter(|pair| !pair.is_empty())
}

/// Whether a comma-separated header value lists `token`.
pub(crate) fn lists(value: &[u8], token: &str) -> bool {
    value
        .split(|&byte| byte == b',')
        .any(|item| item.trim_ascii().eq_ignore_ascii_case(token.as_bytes()))
}

#[cfg(test)]
impl Request {
    /// Each field with a value as `label=value`.
    pub(crate) fn listing(&self) -> Vec<String> {
        let leaves = self.fields().iter().filter(|f| !f.place.is_branch());
        leaves
            .map(|f| {
                format!(
                    "{}={}",
                    self.label(f),
                    String::from_utf8_lossy(self.value(f))
                )
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_head_is_split_and_decoded_once() {
        let headers = [
            (":method", "GET"),
            (":authority", "example.com"),
            (":path", "/a+b%20c?x=1+2&&y%5B%5D=%2541&flag"),
            ("cookie", "a=1; b=x=y;c"),
        ];
        let request = Request::from_headers(headers.map(|(n, v)| (n.as_bytes(), v.as_bytes())));
        assert_eq!(
            request.listing(),
            [
                "header:host=example.com",
                "path=/a+b c",
                "query:x=1 2",
                "query:y[]=%41",
                "query:flag=",
                "header:cookie=a=1; b=x=y;c",
                "cookie:a=1",
                "cookie:b=x=y;c",
            ]
        );
        assert_eq!(request.path(), b"/a+b%20c");
    }
}
