//! Storage for fields: spans over the body, or over one buffer for all that had to be decoded.

use std::ops::Range;

use super::percent;
use crate::turns;

/// Where in a request a field was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
    /// A value of a URL-encoded or multipart form.
    Form,
    /// A JSON string.
    Json,
    /// A JSON number, `true`, `false` or `null`.
    JsonLiteral,
    /// A JSON object or array. It has a name and children, but no value.
    JsonBranch,
    XmlText,
    XmlAttribute,
    /// A document type, comment or processing instruction.
    XmlMarkup,
    XmlElement,
    /// The name of an uploaded file.
    FileName,
    /// An uploaded file, or a body that is binary and says so.
    FileContent,
    /// A header line of a multipart part.
    PartHeader,
    /// Body text with no structure that we know.
    Text,
}

impl Place {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
            Self::Form | Self::PartHeader => "form",
            Self::Json | Self::JsonLiteral | Self::JsonBranch => "json",
            Self::XmlText | Self::XmlAttribute | Self::XmlMarkup | Self::XmlElement => "xml",
            Self::FileName | Self::FileContent => "file",
            Self::Text => "body",
        }
    }

    pub fn is_branch(self) -> bool {
        matches!(self, Self::JsonBranch | Self::XmlElement)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    len: u32,
}

/// Marks a span's start as an offset into the body. Bodies end far below 2 GiB.
const IN_BODY: u32 = 1 << 31;

impl Span {
    /// The span of `part`, which must be a slice of `body`.
    pub fn in_body(body: &[u8], part: &[u8]) -> Self {
        let whole = Self {
            start: IN_BODY,
            len: body.len() as u32,
        };
        whole.part(body, part)
    }

    /// Its place in the bytes that it points into.
    pub fn range(self) -> Range<usize> {
        let start = (self.start & !IN_BODY) as usize;
        start..start + self.len as usize
    }

    /// The span of `part`, which must be a slice of `whole`, the bytes of `self`.
    pub fn part(self, whole: &[u8], part: &[u8]) -> Self {
        let offset = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        Self {
            start: self.start.wrapping_add(offset as u32),
            len: part.len() as u32,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Name {
    Text(Span),
    /// A position in a JSON array.
    Index(u32),
}

impl Name {
    #[inline]
    pub fn span(self) -> Span {
        match self {
            Self::Text(span) => span,
            Self::Index(_) => Span::default(),
        }
    }
}

impl Default for Name {
    fn default() -> Self {
        Self::Text(Span::default())
    }
}

/// A name and a value, to be read through their [`Request`](super::Request).
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub place: Place,
    pub(crate) name: Name,
    pub(crate) value: Span,
    /// The enclosing branch. Storing a link in place of the whole path keeps memory linear.
    pub(crate) parent: u32,
}

/// A body has more fields than its profile allows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Full;

#[derive(Debug, Default)]
pub(crate) struct Fields {
    list: Vec<Field>,
    text: Vec<u8>,
    /// The length of `list` at which [`Self::add_child`] refuses.
    pub limit: usize,
}

impl Fields {
    pub const NO_PARENT: u32 = u32::MAX;

    /// Sized so that a browser's request needs no second allocation.
    pub fn for_head() -> Self {
        Self {
            list: Vec::with_capacity(32),
            text: Vec::with_capacity(1536),
            limit: 0,
        }
    }

    pub fn list(&self) -> &[Field] {
        &self.list
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn keep(&mut self, bytes: &[u8]) -> Span {
        self.keep_with(|out| out.extend_from_slice(bytes))
    }

    /// Keeps what `write` appends.
    pub fn keep_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.text.len();
        write(&mut self.text);
        Span {
            start: start as u32,
            len: (self.text.len() - start) as u32,
        }
    }

    /// Keeps a form's name or value without its escapes.
    pub async fn keep_decoded(&mut self, mut text: &[u8]) -> Span {
        let start = self.text.len();
        while text.len() > turns::QUANTUM {
            // No escape is cut in two.
            let is_near = |back: &usize| text.get(turns::QUANTUM - back) == Some(&b'%');
            let (piece, rest) = text.split_at(turns::QUANTUM - (1..=2).find(is_near).unwrap_or(0));
            percent::decode_form(piece, &mut self.text);
            text = rest;
            turns::after(turns::QUANTUM).await;
        }
        percent::decode_form(text, &mut self.text);
        Span {
            start: start as u32,
            len: (self.text.len() - start) as u32,
        }
    }

    /// Adds a field whose number is bounded by other means, as the head's is by Envoy.
    pub fn add(&mut self, place: Place, name: Span, value: Span) {
        self.list.push(Field {
            place,
            name: Name::Text(name),
            value,
            parent: Self::NO_PARENT,
        });
    }

    /// Adds a body field outside any branch.
    pub fn add_flat(&mut self, place: Place, name: Span, value: Span) -> Result<u32, Full> {
        self.add_child(Self::NO_PARENT, place, Name::Text(name), value)
    }

    /// Adds a body field, and returns its index.
    #[inline]
    pub fn add_child(
        &mut self,
        parent: u32,
        place: Place,
        name: Name,
        value: Span,
    ) -> Result<u32, Full> {
        let index = self.list.len();
        if index >= self.limit {
            return Err(Full);
        }
        self.list.push(Field {
            place,
            name,
            value,
            parent,
        });
        Ok(index as u32)
    }

    /// Makes room for the fields that a structured body of this size usually has.
    pub fn expect(&mut self, body_len: usize) {
        self.list.reserve((body_len / 14).min(1 << 16));
    }

    /// The state to which [`Self::rewind`] returns.
    pub fn mark(&self) -> (usize, usize) {
        (self.list.len(), self.text.len())
    }

    pub fn rewind(&mut self, (fields, text): (usize, usize)) {
        self.list.truncate(fields);
        self.text.truncate(text);
    }

    /// Gives back the memory of a large body's fields after a [`Self::rewind`].
    pub fn shrink(&mut self) {
        self.list.shrink_to(1024);
        self.text.shrink_to(16 * 1024);
    }

    #[inline]
    pub fn resolve<'a>(&'a self, span: Span, body: &'a [u8]) -> &'a [u8] {
        let source = if span.start & IN_BODY == 0 {
            &self.text
        } else {
            body
        };
        source.get(span.range()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_escape_is_split_between_turns() {
        for shift in 0..5 {
            let (start, mut fields) = ("a".repeat(shift), Fields::default());
            let text = start.clone() + &"%%3c+".repeat(turns::QUANTUM);
            let span = turns::finish(fields.keep_decoded(text.as_bytes()));
            let expected = start + &"%< ".repeat(turns::QUANTUM);
            assert!(fields.resolve(span, b"") == expected.as_bytes(), "{shift}");
        }
    }
}
