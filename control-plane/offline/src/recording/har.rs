//! HTTP Archives, as browsers and proxies write them.

use std::fmt;
use std::io::{self, Read};
use std::ops::ControlFlow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{MissingPart, Record, Request, as_sent, rfc3339};

/// Responses, which are most of a file, are passed over. The rest stays text for now, so that a
/// fault in one entry spares the others.
#[derive(Deserialize)]
pub struct Entry {
    #[serde(rename = "startedDateTime")]
    started: Option<Box<RawValue>>,
    request: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    method: String,
    url: String,
    http_version: Option<String>,
    headers: Option<Vec<Pair>>,
    cookies: Option<Vec<Pair>>,
    post_data: Option<PostData>,
    body_size: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pair {
    name: String,
    value: Option<String>,
    file_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostData {
    mime_type: Option<String>,
    text: Option<String>,
    params: Option<Vec<Pair>>,
    encoding: Option<String>,
}

pub(super) fn begins(start: &[u8]) -> bool {
    let packed = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    packed.take(8).eq(br#"{"log":{"#)
}

pub(super) fn entries(
    input: impl Read,
    emit: &mut dyn FnMut(Entry) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut json = serde_json::Deserializer::from_reader(input);
    EntriesVisitor {
        keys: &["log", "entries"],
        emit,
    }
    .deserialize(&mut json)?;
    Ok(json.end()?)
}

/// Follows these keys down to a list of entries.
struct EntriesVisitor<'a> {
    keys: &'static [&'static str],
    emit: &'a mut dyn FnMut(Entry) -> ControlFlow<()>,
}

impl<'de> DeserializeSeed<'de> for EntriesVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        match self.keys {
            [] => input.deserialize_seq(self),
            _ => input.deserialize_map(self),
        }
    }
}

impl<'de> Visitor<'de> for EntriesVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a HAR file's `log.entries`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut found = Err(de::Error::missing_field(self.keys[0]));
        while let Some(key) = map.next_key::<String>()? {
            if key == self.keys[0] {
                found = Ok(map.next_value_seed(EntriesVisitor {
                    keys: &self.keys[1..],
                    emit: self.emit,
                })?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        found
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(entry) = list.next_element()? {
            if (self.emit)(entry).is_break() {
                return Err(de::Error::custom("nobody reads on"));
            }
        }
        Ok(())
    }
}

impl Entry {
    pub(super) fn size(&self) -> usize {
        self.request.as_ref().map_or(0, |text| text.get().len())
    }

    pub(super) fn parse(&self) -> Result<Record, String> {
        let text = self
            .request
            .as_ref()
            .ok_or("the entry has no request")?
            .get();
        // serde's own message could quote a secret.
        let written: Written =
            serde_json::from_str(text).map_err(|_| "the entry's request is malformed")?;
        let url = as_sent(&written.url);
        let version = written.http_version.as_deref().unwrap_or_default();
        let mut request = Request::new(&written.method, url.as_bytes(), version)?;
        if request.host.is_none() || request.method == "CONNECT" {
            return Ok(Record::Other(
                "tunnels, and data: or other URLs that no server gets",
            ));
        }
        request.time =
            (self.started.as_ref()).and_then(|text| rfc3339(text.get().trim_matches('"')));

        let headers = written.headers.unwrap_or_default();
        request
            .gaps
            .extend(headers.is_empty().then_some(MissingPart::Headers));
        for header in &headers {
            // Firefox and Chrome join repeated headers with line feeds.
            for value in header.value().split('\n') {
                request.add_header(&header.name, value.trim().as_bytes());
            }
        }
        let cookies = written.cookies.unwrap_or_default();
        if request.header("cookie").is_none() && !cookies.is_empty() {
            let pairs = cookies
                .iter()
                .map(|cookie| format!("{}={}", cookie.name, cookie.value()));
            request.add_header("cookie", Vec::from_iter(pairs).join("; ").as_bytes());
        }

        let declared = (request.header("content-length"))
            .and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        let declared = declared.or(written.body_size).unwrap_or_default();
        let is_text = (written.post_data.as_ref()).is_some_and(|data| {
            data.encoding.is_none() && data.text.as_ref().is_some_and(|text| !text.is_empty())
        });
        let body = written.post_data.map(|data| data.body(&mut request));
        let mut body = body.transpose()?.unwrap_or_default();
        // Part of a body, or gzip that was turned into text, would only be judged as malformed.
        // Browsers leave files out of multipart bodies, which stay whole otherwise.
        let is_cut = is_text && (body.len() as f64) < 0.9 * declared && !body.starts_with(b"--");
        if is_cut || (is_text && body.starts_with(b"\x1f")) {
            body.clear();
        }
        if body.is_empty() && declared > 0.0 {
            request.gaps.push(MissingPart::Body);
        }
        request.set_body(body);
        Ok(Record::Request(request))
    }
}

impl Pair {
    fn value(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }
}

impl PostData {
    fn body(self, request: &mut Request) -> Result<Vec<u8>, String> {
        if let Some(kind) = self.mime_type.as_ref().filter(|kind| !kind.is_empty())
            && request.header("content-type").is_none()
        {
            request.add_header("content-type", kind.as_bytes());
        }
        let text = self.text.filter(|text| !text.is_empty());
        let body = match (text, self.encoding.as_deref()) {
            (Some(text), Some("base64")) => STANDARD
                .decode(text.trim())
                .map_err(|_| "the entry's body is not Base64")?,
            (Some(text), _) => text.into_bytes(),
            (None, _) => rebuilt(&self.params.unwrap_or_default(), request),
        };
        // Text has been inflated, or else was ruined when it became text.
        if self.encoding.is_none() {
            request
                .headers
                .retain(|(name, _)| name != "content-encoding");
        }
        Ok(body)
    }
}

/// A form of which only the fields were recorded.
fn rebuilt(fields: &[Pair], request: &Request) -> Vec<u8> {
    let kind = String::from_utf8_lossy(request.header("content-type").unwrap_or_default());
    let Some((_, boundary)) = kind.split_once("boundary=").filter(|_| !fields.is_empty()) else {
        // Chrome leaves the fields encoded, and other tools decode them.
        let encode = |text: &str| {
            let bytes = Vec::from_iter(percent_decode_str(text));
            percent_encode(&bytes, NON_ALPHANUMERIC).to_string()
        };
        let pairs = fields
            .iter()
            .map(|field| format!("{}={}", encode(&field.name), encode(field.value())));
        return Vec::from_iter(pairs).join("&").into_bytes();
    };
    let boundary = boundary
        .split(';')
        .next()
        .unwrap_or_default()
        .trim_matches('"');
    let quoted = |text: &str| text.replace('"', "%22").replace(['\r', '\n'], " ");
    let mut body = String::new();
    for field in fields {
        let file =
            (field.file_name.as_deref()).map(|name| format!("; filename=\"{}\"", quoted(name)));
        body += &format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{}\r\n\r\n{}\r\n",
            quoted(&field.name),
            file.unwrap_or_default(),
            field.value()
        );
    }
    format!("{body}--{boundary}--\r\n").into_bytes()
}
