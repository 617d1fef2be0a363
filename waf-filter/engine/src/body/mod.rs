//! From a body's bytes to fields.

mod aws_chunked;
pub(crate) mod binary_json;
pub(crate) mod coding;
pub(crate) mod grpc;
pub(crate) mod json;
pub mod media_type;
mod multipart;
mod protobuf;
mod strings;
pub(crate) mod upload;
mod xml;
mod zstd;

pub use multipart::Oddities;

use redan_http::without_bom;

use crate::request::{self, Fields, Full, Place, Span};
use crate::{mask, turns};

/// How many bytes tell text from binary data.
pub(crate) const SNIFF_LEN: usize = 512;
/// Only this much of each end of a file is scanned: its prologue, and what was appended to it.
pub(crate) const FILE_END_LEN: usize = 32 * 1024;

/// The syntax that a body's content type promises.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Form,
    Multipart {
        boundary: Vec<u8>,
        is_form: bool,
    },
    Json,
    /// JSON values one after another.
    JsonLines,
    BinaryJson(binary_json::Dialect),
    Xml,
    Protobuf,
    /// Length-prefixed messages.
    Grpc,
    /// The same in Base64.
    GrpcText,
    Text,
    /// Images, archives and the like.
    Binary,
    /// A POST without a content type.
    Unlabelled,
    /// A type that says nothing to us.
    Unknown,
    /// What only its final recipient can read, as in Web Push.
    Encrypted,
    /// The route says so, whatever the type.
    File,
}

impl Format {
    /// Whether a body of this format is a file, if it does not look like text.
    pub fn may_be_file(&self) -> bool {
        matches!(self, Self::Binary | Self::Unknown | Self::File)
    }
}

/// Whether bytes are all that was sent, or were cut at the inspection limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    Prefix,
}

/// Why a body could not be read to its end. The fields before the fault stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The bytes end early, which is no fault in a prefix.
    Cut,
    Malformed(&'static str),
    UnknownEncoding,
    TooDeep,
    StringTooLong,
    TooManyFields,
    /// The body inflates past a limit.
    Expansion,
}

impl Fault {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Cut => "the body ends early",
            Self::Malformed(reason) => reason,
            Self::UnknownEncoding => "unknown coding or character set",
            Self::TooDeep => "nested too deeply",
            Self::StringTooLong => "a string is too long",
            Self::TooManyFields => "too many fields",
            Self::Expansion => "the body inflates past its limit",
        }
    }
}

impl From<Full> for Fault {
    fn from(_: Full) -> Self {
        Self::TooManyFields
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub json_depth: usize,
    pub json_string: usize,
}

/// Adds the fields of `body`. After a fault, all of it is added as text too, so that nothing
/// hides behind bad syntax where the profile lets that pass.
pub(crate) async fn parse(
    body: &[u8],
    format: &Format,
    extent: Extent,
    limits: Limits,
    fields: &mut Fields,
    oddities: &mut Oddities,
) -> Result<(), Fault> {
    let whole = Span::in_body(body, body);
    if *format == Format::Json {
        fields.expect(body.len());
    }
    let parsed = match format {
        Format::Json => json::parse(body, json::Values::Lines, limits, fields).await,
        Format::JsonLines => json::parse(body, json::Values::Many, limits, fields).await,
        Format::Xml => xml::parse(body, fields).await,
        Format::BinaryJson(dialect) => {
            let before = fields.mark();
            match binary_json::parse(body, *dialect, limits.json_depth, fields).await {
                // The application may read it by what it holds.
                Err(Fault::Cut | Fault::Malformed(_)) if fields.mark() == before => {
                    unknown(body, extent, limits, fields).await
                }
                parsed => parsed,
            }
        }
        Format::Multipart { boundary, is_form } => {
            multipart::parse(body, (boundary, *is_form), fields, oddities).await
        }
        // curl labels every body a form, and many applications read JSON whatever its label.
        Format::Form => form_or_more(body, extent, limits, fields).await,
        Format::Protobuf | Format::Grpc if !looks_like_json(body) => {
            protobuf::parse(body, fields).await
        }
        Format::Unknown => unknown(body, extent, limits, fields).await,
        // The label is the client's claim, and a server that ignores it may find a form.
        Format::Encrypted if looks_binary(body) => {
            fields.add(Place::FileContent, Span::default(), whole);
            form(body, fields, has_plain_name).await
        }
        Format::Binary | Format::File if *format == Format::File || looks_binary(body) => {
            fields.add(Place::FileContent, Span::default(), whole);
            Ok(())
        }
        Format::Unlabelled | Format::Encrypted if !looks_like_json(body) => {
            fields.add(Place::Text, Span::default(), whole);
            form_or_more(body, extent, limits, fields).await
        }
        _ => text(body, extent, limits, fields).await,
    };
    match parsed {
        Err(Fault::Cut) if extent == Extent::Prefix => Ok(()),
        Err(fault) => {
            fields.add(Place::Text, Span::default(), whole);
            Err(fault)
        }
        Ok(()) => Ok(()),
    }
}

async fn form_or_more(
    body: &[u8],
    extent: Extent,
    limits: Limits,
    fields: &mut Fields,
) -> Result<(), Fault> {
    sniff(body, extent, limits, fields).await?;
    form(body, fields, |_| true).await
}

async fn unknown(
    body: &[u8],
    extent: Extent,
    limits: Limits,
    fields: &mut Fields,
) -> Result<(), Fault> {
    if !looks_binary(body) {
        return text(body, extent, limits, fields).await;
    }
    fields.add(
        Place::FileContent,
        Span::default(),
        Span::in_body(body, body),
    );
    strings::parse(body, body, fields).await
}

fn has_plain_name(name: &[u8]) -> bool {
    let mut decoded = Vec::new();
    request::percent::decode_form(name, &mut decoded);
    name.is_ascii() && mask::is_plain_name(decoded.trim_ascii())
}

async fn form(body: &[u8], fields: &mut Fields, wanted: fn(&[u8]) -> bool) -> Result<(), Fault> {
    for (name, value) in request::pairs(body, b'&') {
        turns::after(value.len() + turns::PER_FIELD).await;
        if !wanted(name) {
            continue;
        }
        let mut spans = [name, value].map(|part| Span::in_body(body, part));
        for (span, part) in spans.iter_mut().zip([name, value]) {
            if memchr::memchr2(b'%', b'+', part).is_some() {
                *span = fields.keep_decoded(part).await;
            }
        }
        let [name, value] = spans;
        fields.add_flat(Place::Form, name, value)?;
    }
    Ok(())
}

/// Reads text as whatever an application might take it for.
async fn text(
    body: &[u8],
    extent: Extent,
    limits: Limits,
    fields: &mut Fields,
) -> Result<(), Fault> {
    if !sniff(body, extent, limits, fields).await? {
        fields.add(Place::Text, Span::default(), Span::in_body(body, body));
        let first_name = request::split_once(body, b'=').0;
        let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.[]%$".contains(byte);
        if first_name.len() < body.len() && first_name.iter().all(is_name) {
            form(body, fields, |_| true).await?;
        }
    }
    Ok(())
}

/// Adds the fields of unannounced JSON or XML, and says whether they account for all of `body`.
async fn sniff(
    body: &[u8],
    extent: Extent,
    limits: Limits,
    fields: &mut Fields,
) -> Result<bool, Fault> {
    let parsed = match first_visible(body) {
        Some(b'{' | b'[') => json::parse(body, json::Values::Many, limits, fields).await,
        // Markup may be HTML, whose tags matter, so its fields never account for all of it.
        Some(b'<') => match xml::parse(body, fields).await {
            Err(limit @ (Fault::TooManyFields | Fault::TooDeep)) => Err(limit),
            _ => return Ok(false),
        },
        _ => return Ok(false),
    };
    match parsed {
        Ok(()) => Ok(true),
        Err(Fault::Cut) => Ok(extent == Extent::Prefix),
        Err(Fault::Malformed(_) | Fault::UnknownEncoding) => Ok(false),
        Err(limit) => Err(limit),
    }
}

fn first_visible(body: &[u8]) -> Option<u8> {
    without_bom(body).trim_ascii_start().first().copied()
}

pub(crate) fn looks_like_json(body: &[u8]) -> bool {
    matches!(first_visible(body), Some(b'{' | b'['))
}

/// Whether the start of `body` rules out every syntax that an application might read in spite of
/// the content type.
pub(crate) fn looks_binary(body: &[u8]) -> bool {
    let start = body.get(..SNIFF_LEN).unwrap_or(body);
    let text_len = start.iter().take_while(|&&byte| !is_binary(byte)).count();
    let (text, rest) = start.split_at(text_len);
    // A lenient parser takes the first value and ignores the junk after it.
    let opens_value = match without_bom(text).trim_ascii_start() {
        [b'{' | b'[', rest @ ..] => rest.contains(&b'"'),
        [b'<', next, ..] => next.is_ascii_alphabetic() || b"?!".contains(next),
        _ => false,
    };
    !rest.is_empty() && !opens_value
}

/// A control character that text does not hold.
pub(crate) fn is_binary(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, b'\t'..=b'\r' | 0x1b)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::request::Request;

    pub fn read(format: &Format, extent: Extent, body: &[u8]) -> (Vec<String>, Result<(), Fault>) {
        let mut request = Request::default();
        request.fields.limit = 100;
        let limits = Limits {
            json_depth: 8,
            json_string: 64,
        };
        let result = turns::finish(parse(
            body,
            format,
            extent,
            limits,
            &mut request.fields,
            &mut Oddities::default(),
        ));
        request.body = body.to_vec();
        (request.listing(), result)
    }

    pub fn fields(format: &Format, body: impl AsRef<[u8]>) -> Vec<String> {
        let (fields, result) = read(format, Extent::Whole, body.as_ref());
        assert_eq!(result, Ok(()));
        fields
    }

    pub fn fault(format: &Format, body: impl AsRef<[u8]>) -> Fault {
        read(format, Extent::Whole, body.as_ref()).1.unwrap_err()
    }

    #[test]
    fn json_is_found_under_any_label() {
        for format in [Format::Text, Format::Binary, Format::Protobuf] {
            assert_eq!(fields(&format, r#" {"a":"\u0062"}"#), ["json:a=b"]);
        }
        assert_eq!(fields(&Format::Form, r#"{"a":"b"}"#)[0], "json:a=b");
        assert_eq!(fields(&Format::Binary, "{\"a\":\"b\"}\0\0")[0], "json:a=b");
    }

    #[test]
    fn a_form_sent_as_text_is_read_both_ways() {
        assert_eq!(fields(&Format::Text, "a=1+2"), ["body=a=1+2", "form:a=1 2"]);
    }

    #[test]
    fn only_binary_data_counts_as_a_file() {
        assert_eq!(fields(&Format::Binary, "GIF89a\x01"), ["file=GIF89a\x01"]);
        assert_eq!(fields(&Format::Binary, "some words"), ["body=some words"]);
    }

    #[test]
    fn too_many_fields_are_refused() {
        assert_eq!(fault(&Format::Form, "a&".repeat(101)), Fault::TooManyFields);
    }
}
