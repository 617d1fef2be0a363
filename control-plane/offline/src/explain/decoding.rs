//! A value's way from the wire to the bytes that a rule matched.

use redan_config::text::visible;
use redan_engine::Evidence;
use redan_engine::request::percent::{decode_form, decode_path};
use serde::Serialize;

use crate::recording::Request;

/// Bytes that are shown on either side of a match, and of the match.
const CONTEXT: usize = 40;
const MATCHED: usize = 100;

#[derive(Serialize)]
pub struct DecodingChain {
    pub field: Option<String>,
    /// SecLang's name for it.
    pub variable: Option<String>,
    pub steps: Vec<Decoding>,
}

/// The text after one decoding. Bytes other than printable ASCII stand as `\xNN`.
#[derive(Serialize)]
pub struct Decoding {
    pub step: String,
    pub text: String,
    /// The start and the end of the match within `text`.
    pub matched: Option<(usize, usize)>,
}

impl DecodingChain {
    pub fn new(evidence: &Evidence, request: &Request) -> Self {
        let place = evidence
            .field
            .as_deref()
            .and_then(|field| field.split(':').next());
        let mut readings: Vec<(String, &[u8])> = Vec::new();
        let coding = request.header("content-encoding").map(visible);
        let inflated = coding
            .map(|coding| format!(" ({coding})"))
            .unwrap_or_default();
        let first = match (place, as_sent(place, &evidence.value, request)) {
            (_, Some(sent)) => {
                readings.push(("as sent".to_owned(), sent));
                "URL-decoded".to_owned()
            }
            (Some("json"), _) => format!("in the JSON{inflated}"),
            (Some("xml"), _) => format!("in the XML{inflated}"),
            (Some("form" | "file" | "body"), _) => format!("in the body{inflated}"),
            (Some(_), _) => "as sent".to_owned(),
            (None, _) => "its value".to_owned(),
        };
        readings.push((first, &evidence.value));
        readings.extend(
            evidence
                .steps
                .iter()
                .map(|(name, text)| ((*name).to_owned(), text.as_slice())),
        );

        let last = readings.len() - 1;
        let steps = readings
            .into_iter()
            .enumerate()
            .map(|(position, (name, text))| {
                let matched = evidence
                    .matched
                    .clone()
                    .filter(|range| position == last && !range.is_empty());
                Decoding::new(name, text, matched)
            });
        Self {
            field: evidence.field.clone(),
            variable: evidence.variable.clone(),
            steps: steps.collect(),
        }
    }

    /// What an audit record tells.
    pub fn logged(field: &str, detail: &str) -> Option<Self> {
        (!field.is_empty()).then(|| Self {
            field: Some(field.to_owned()),
            variable: None,
            steps: vec![Decoding::new("logged".to_owned(), detail.as_bytes(), None)],
        })
    }
}

impl Decoding {
    fn new(step: String, text: &[u8], matched: Option<std::ops::Range<usize>>) -> Self {
        let dots = |is_cut| if is_cut { "..." } else { "" };
        let Some(range) = matched else {
            let shown = &text[..text.len().min(2 * CONTEXT + MATCHED)];
            let text = visible(shown) + dots(shown.len() < text.len());
            return Self {
                step,
                text,
                matched: None,
            };
        };
        let (start, middle) = (
            range.start.saturating_sub(CONTEXT),
            range.end.min(range.start + MATCHED),
        );
        let end = if middle < range.end {
            middle
        } else {
            text.len().min(middle + CONTEXT)
        };
        let before = dots(start > 0).to_owned() + &visible(&text[start..range.start]);
        let inside = visible(&text[range.start..middle]);
        Self {
            step,
            matched: Some((before.len(), before.len() + inside.len())),
            text: before + &inside + &visible(&text[middle..end]) + dots(end < text.len()),
        }
    }
}

/// The escaped text that the parser turned into `value`, if there was one.
fn as_sent<'a>(place: Option<&str>, value: &[u8], request: &'a Request) -> Option<&'a [u8]> {
    let mut halves = request.target.splitn(2, |byte| *byte == b'?');
    let (path, query) = (halves.next()?, halves.next().unwrap_or_default());
    let gives = |decode: fn(&[u8], &mut Vec<u8>), text: &[u8]| {
        let mut decoded = Vec::new();
        decode(text, &mut decoded);
        decoded == value && text != value
    };
    let pairs = match place? {
        "path" => return gives(decode_path, path).then_some(path),
        "query" => query,
        "form" => &request.body,
        _ => return None,
    };
    let pairs = pairs.split(|byte| *byte == b'&');
    let mut parts = pairs.flat_map(|pair| pair.splitn(2, |byte| *byte == b'=').chain([pair]));
    parts.find(|part| gives(decode_form, part))
}
