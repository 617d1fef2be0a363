//! `Content-Type`, by the grammar of RFC 9110 section 8.3.1. Where two readers could disagree, as
//! over a parameter with two values, the value is refused.

use super::Format;
use super::binary_json::Dialect;

const MAX_PARAMETERS: usize = 16;

/// Parts of the subtypes of documents, archives and programs.
#[rustfmt::skip]
const FILES: [&str; 19] = [
    "octet-stream", "pdf", "zip", "x-tar", "compressed", "archive", "package", "msword", "vnd.ms-",
    "officedocument", "opendocument", "csv", "sentry-envelope", "git-receive-pack", "wasm",
    "executable", "msdownload", "sharedlib", "sqlite",
];

#[derive(Debug, PartialEq, Eq)]
pub struct MediaType {
    /// `type/subtype` in lower case.
    essence: String,
    parameters: Parameters,
}

impl MediaType {
    pub fn parse(value: &[u8]) -> Option<Self> {
        let mut rest = value.trim_ascii();
        let start = rest;
        token(&mut rest)?;
        rest = rest.strip_prefix(b"/")?;
        token(&mut rest)?;
        let essence = str::from_utf8(start.get(..start.len() - rest.len())?).ok()?;
        Some(Self {
            essence: essence.to_ascii_lowercase(),
            parameters: Parameters::parse(rest)?,
        })
    }

    pub fn essence(&self) -> &str {
        &self.essence
    }

    /// Whether rules written for ASCII can read text of this type.
    pub(crate) fn has_readable_charset(&self) -> bool {
        self.parameters
            .get("charset")
            .is_none_or(is_ascii_compatible)
    }

    /// `None` for a multipart type that lacks its boundary.
    pub(crate) fn format(&self) -> Option<Format> {
        let (kind, subtype) = self.essence.split_once('/')?;
        let suffix = subtype.rsplit('+').next()?;
        Some(match (kind, subtype) {
            // Some servers compare only the start of the type.
            _ if subtype.starts_with("x-www-form-urlencoded") => Format::Form,
            ("multipart", _) => Format::Multipart {
                boundary: self
                    .parameters
                    .get("boundary")
                    .filter(|b| !b.is_empty())?
                    .to_vec(),
                is_form: subtype == "form-data",
            },
            ("application", _) if subtype.starts_with("grpc-web-text") => Format::GrpcText,
            ("application", _)
                if subtype.starts_with("grpc") || subtype.starts_with("connect+") =>
            {
                Format::Grpc
            }
            (_, "x-ndjson" | "ndjson" | "jsonl" | "x-jsonlines") => Format::JsonLines,
            (_, "csp-report") => Format::Json,
            _ if suffix == "json" => Format::Json,
            _ if suffix == "xml" => Format::Xml,
            (_, "protobuf" | "x-protobuf" | "proto") => Format::Protobuf,
            ("text", _) | (_, "graphql" | "yaml" | "x-yaml" | "javascript" | "jwt") => Format::Text,
            _ if suffix.ends_with("msgpack") => Format::BinaryJson(Dialect::MessagePack),
            _ if suffix.starts_with("cbor") => Format::BinaryJson(Dialect::Cbor),
            ("image" | "audio" | "video" | "font" | "model", _) => Format::Binary,
            _ if FILES.iter().any(|part| subtype.contains(part)) => Format::Binary,
            _ => Format::Unknown,
        })
    }
}

/// What a lenient server would take a content type for that does not parse strictly.
pub(crate) fn guess(value: &[u8]) -> Format {
    let essence = value
        .trim_ascii()
        .split(|byte| b";, \t".contains(byte))
        .next()
        .unwrap_or_default();
    let media = MediaType::parse(essence).map(|media| MediaType {
        parameters: Parameters::lenient(value),
        ..media
    });
    media
        .and_then(|media| media.format())
        .unwrap_or(Format::Text)
}

/// The `; name=value` pairs after a media type or a disposition.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Parameters(Vec<(Vec<u8>, Vec<u8>)>);

impl Parameters {
    pub fn parse(mut rest: &[u8]) -> Option<Self> {
        let mut parameters = Self::default();
        while !rest.trim_ascii().is_empty() {
            rest = rest
                .trim_ascii_start()
                .strip_prefix(b";")?
                .trim_ascii_start();
            if matches!(rest, [] | [b';', ..]) {
                continue;
            }
            let name = token(&mut rest)?.to_ascii_lowercase();
            rest = rest.strip_prefix(b"=")?;
            let value = match rest.strip_prefix(b"\"") {
                Some(inside) => quoted(inside, &mut rest)?,
                // Mail libraries leave the `=` and `/` of a boundary unquoted.
                None => run(&mut rest, |byte| is_token(byte) || b"=/:".contains(&byte))?.to_vec(),
            };
            match parameters.0.iter().find(|(known, _)| *known == name) {
                Some((_, first)) if *first == value => {}
                Some((_, first)) if name == b"charset" && first.eq_ignore_ascii_case(&value) => {}
                None if parameters.0.len() < MAX_PARAMETERS => parameters.0.push((name, value)),
                _ => return None,
            }
        }
        Some(parameters)
    }

    /// What can be made of a header whose parameters do not parse.
    pub fn lenient(header: &[u8]) -> Self {
        let pairs = crate::request::pairs(header, b';').take(MAX_PARAMETERS);
        let tidy = |(name, value): (&[u8], &[u8])| {
            let value = value.trim_ascii();
            let inside = value
                .strip_prefix(b"\"")
                .and_then(|rest| rest.strip_suffix(b"\""));
            (
                name.trim_ascii().to_ascii_lowercase(),
                inside.unwrap_or(value).to_vec(),
            )
        };
        Self(pairs.map(tidy).collect())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        let found = self.0.iter().find(|(known, _)| known == name.as_bytes());
        found.map(|(_, value)| value.as_slice())
    }
}

pub(crate) fn token<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    run(rest, is_token)
}

fn run<'a>(rest: &mut &'a [u8], belongs: impl Fn(u8) -> bool) -> Option<&'a [u8]> {
    let len = rest.iter().take_while(|&&byte| belongs(byte)).count();
    rest.split_off(..len).filter(|run| !run.is_empty())
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
}

/// Reads on from an opening quote. Browsers do not escape the backslashes of a Windows path, so
/// one counts as an escape only before a quote or another backslash.
fn quoted<'a>(mut inside: &'a [u8], rest: &mut &'a [u8]) -> Option<Vec<u8>> {
    let mut value = Vec::new();
    loop {
        inside = match inside {
            [b'"', after @ ..] => {
                *rest = after;
                return Some(value);
            }
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => {
                value.push(*byte);
                after
            }
            [] => return None,
        }
    }
}

/// Whether a character set writes ASCII characters as ASCII bytes, and in no other way.
pub(crate) fn is_ascii_compatible(charset: &[u8]) -> bool {
    const FAMILIES: [&str; 17] = [
        "utf8",
        // As `file --mime` puts it.
        "binary",
        "usascii",
        "ascii",
        "iso8859",
        "latin",
        "windows125",
        "cp125",
        "windows874",
        "koi8",
        "shiftjis",
        "windows31j",
        "euc",
        "gb2312",
        "gbk",
        "gb18030",
        "big5",
    ];
    let letters = charset.iter().filter(|byte| !b"-_".contains(byte));
    let name: Vec<u8> = letters.map(u8::to_ascii_lowercase).collect();
    name.iter().all(u8::is_ascii_alphanumeric)
        && FAMILIES
            .iter()
            .any(|family| name.starts_with(family.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(value: &str) -> Option<Format> {
        MediaType::parse(value.as_bytes())?.format()
    }

    #[test]
    fn real_spellings_are_understood() {
        assert_eq!(
            format("Application/JSON ; charset=\"UTF-8\";"),
            Some(Format::Json)
        );
        assert_eq!(format("application/vnd.api+json"), Some(Format::Json));
        assert_eq!(format("application/grpc+json"), Some(Format::Grpc));
        let boundary = b"--=_Part_1".to_vec();
        assert_eq!(
            format("multipart/form-data;boundary=--=_Part_1"),
            Some(Format::Multipart {
                boundary,
                is_form: true
            })
        );
    }

    #[test]
    fn ambiguous_values_are_refused() {
        for value in [
            "",
            "json",
            "application/json,text/plain",
            "application/json x",
            "text/plain; charset",
            "text/plain; a=\"open",
            "multipart/form-data",
            "multipart/form-data; boundary=a; BOUNDARY=b",
        ] {
            assert_eq!(format(value), None, "{value}");
        }
    }

    #[test]
    fn charsets_that_hide_ascii_are_unreadable() {
        for (name, readable) in [("ISO-8859-15", true), ("utf-7", false), ("ibm037", false)] {
            assert_eq!(is_ascii_compatible(name.as_bytes()), readable, "{name}");
        }
    }
}
