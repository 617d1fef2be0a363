//! Multipart bodies (RFC 7578). Whatever two parsers could split or label differently is a fault,
//! because a value that we take for a file gets less inspection.

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::media_type::{MediaType, Parameters, token};
use super::{Fault, Format};
use crate::request::{Fields, Place, Span, percent, split_once};
use crate::turns;

const MAX_PART_HEADERS: usize = 32;
/// A browser gives this name to a `Blob` in `FormData`, which is how scripts send JSON there.
pub(super) const BLOB: &[u8] = b"blob";

/// What is unusual about a multipart body, as ModSecurity's `MULTIPART_` flags tell it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oddities(u16);

impl Oddities {
    pub const NONE: Self = Self(0);
    pub const BOUNDARY_QUOTED: Self = Self(1);
    pub const BOUNDARY_WHITESPACE: Self = Self(1 << 1);
    pub const DATA_BEFORE: Self = Self(1 << 2);
    pub const DATA_AFTER: Self = Self(1 << 3);
    pub const HEADER_FOLDING: Self = Self(1 << 4);
    pub const LF_LINE: Self = Self(1 << 5);
    pub const MIXED_LINES: Self = Self(1 << 6);
    pub const INVALID_QUOTING: Self = Self(1 << 7);
    pub const INVALID_PART: Self = Self(1 << 8);
    pub const UNMATCHED_BOUNDARY: Self = Self(1 << 9);
    /// Those that make `MULTIPART_STRICT_ERROR`.
    pub const STRICT: Self = Self(Self::UNMATCHED_BOUNDARY.0 - 1);

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Reads on after a fault where it can, so that rules see as much as a lenient parser would.
pub(crate) async fn parse(
    body: &[u8],
    (boundary, is_form): (&[u8], bool),
    fields: &mut Fields,
    oddities: &mut Oddities,
) -> Result<(), Fault> {
    let delimiter = [b"\n--", boundary].concat();
    let mut parser = Parser {
        body,
        finder: Finder::new(&delimiter),
        fields,
        oddities,
        is_form,
        uses_crlf: None,
        fault: None,
    };
    match (parser.parts().await, parser.fault) {
        (Ok(()) | Err(Fault::Cut), Some(fault)) => Err(fault),
        (result, _) => result,
    }
}

struct Parser<'a> {
    body: &'a [u8],
    /// Finds a boundary at the start of a line.
    finder: Finder<'a>,
    fields: &'a mut Fields,
    oddities: &'a mut Oddities,
    is_form: bool,
    /// Lines end in CRLF, or in the bare LF of a hand-made body, but never in a mix.
    uses_crlf: Option<bool>,
    /// The first that did not stop the reading.
    fault: Option<Fault>,
}

#[derive(Default)]
struct PartHead<'a> {
    disposition: Option<Parameters>,
    lines: Vec<&'a [u8]>,
    has_unknown_encoding: bool,
    has_binary_type: bool,
}

impl<'a> Parser<'a> {
    async fn parts(&mut self) -> Result<(), Fault> {
        let opening = self.finder.needle().get(1..).unwrap_or_default();
        let mut rest = match self.body.strip_prefix(opening) {
            Some(rest) => rest,
            None => {
                let (preamble, rest) = self.until_boundary(self.body);
                self.text(preamble, Oddities::DATA_BEFORE)?;
                rest.ok_or(Fault::Cut)?
            }
        };
        loop {
            if let Some(epilogue) = rest.strip_prefix(b"--") {
                if self.finder.find(epilogue).is_some() {
                    self.flaw(
                        Oddities::DATA_AFTER,
                        "a part after the last multipart boundary",
                    );
                }
                return self.text(epilogue, Oddities::DATA_AFTER);
            }
            if !self.line(&mut rest)?.trim_ascii().is_empty() {
                self.flaw(
                    Oddities::UNMATCHED_BOUNDARY,
                    "text after a multipart boundary",
                );
            }
            let before = rest.len();
            rest = self.part(rest)?;
            turns::after(before - rest.len()).await;
        }
    }

    fn flaw(&mut self, oddity: Oddities, reason: &'static str) {
        self.oddities.add(oddity);
        self.fault.get_or_insert(Fault::Malformed(reason));
    }

    /// Returns what follows the part's closing boundary.
    fn part(&mut self, mut rest: &'a [u8]) -> Result<&'a [u8], Fault> {
        let mut head = PartHead::default();
        while let line @ [_, ..] = self.line(&mut rest)? {
            if head.lines.len() == MAX_PART_HEADERS {
                return Err(Fault::TooManyFields);
            }
            self.header(line, &mut head);
        }
        let (mut content, after) = self.until_boundary(rest);
        if after.is_some() && self.uses_crlf == Some(true) {
            content = self.without_line_end(content);
        }

        let disposition = head.disposition.unwrap_or_default();
        let name = self
            .fields
            .keep(disposition.get("name").unwrap_or_default());
        for line in head.lines {
            self.fields
                .add_flat(Place::PartHeader, name, Span::in_body(self.body, line))?;
        }
        let file_name = disposition.get("filename").filter(|name| !name.is_empty());
        if let Some(file_name) = file_name {
            let file_name = self.fields.keep(file_name);
            self.fields.add_flat(Place::FileName, name, file_name)?;
        }
        // Not every parser knows `filename*`, so it alone does not make the part a file.
        if let Some(extended) = disposition.get("filename*") {
            let encoded = extended
                .splitn(3, |&byte| byte == b'\'')
                .last()
                .unwrap_or_default();
            let file_name = self
                .fields
                .keep_with(|out| percent::decode_path(encoded, out));
            self.fields.add_flat(Place::FileName, name, file_name)?;
        }
        // Some parsers take this for an empty file, and read the next part as a value.
        let opening = self.finder.needle().get(1..).unwrap_or_default();
        if file_name.is_some() && content.starts_with(opening) {
            self.flaw(
                Oddities::INVALID_PART,
                "a file that starts with the multipart boundary",
            );
        }
        let place = match file_name {
            Some(_) => Place::FileContent,
            // An attachment is no argument for SecLang rules, which would find attacks in any image.
            None if !self.is_form && head.has_binary_type && super::looks_binary(content) => {
                Place::Text
            }
            None => Place::Form,
        };
        self.fields
            .add_flat(place, name, Span::in_body(self.body, content))?;
        if file_name == Some(BLOB) && super::looks_like_json(content) {
            self.fields
                .add_flat(Place::Json, name, Span::in_body(self.body, content))?;
        }
        if place != Place::FileContent && head.has_unknown_encoding {
            self.fault.get_or_insert(Fault::UnknownEncoding);
        }
        after.ok_or(Fault::Cut)
    }

    fn header(&mut self, line: &'a [u8], head: &mut PartHead<'a>) {
        const BAD_HEADER: &str = "bad header in a multipart part";
        head.lines.push(line);
        let (mut name, value) = split_once(line, b':');
        let mut value = value.trim_ascii();
        let whole = name.len() < line.len();
        let Some(known) = token(&mut name).filter(|_| whole && name.is_empty()) else {
            let is_folded = matches!(line, [b' ' | b'\t', ..]);
            return self.flaw(
                if is_folded {
                    Oddities::HEADER_FOLDING
                } else {
                    Oddities::INVALID_PART
                },
                BAD_HEADER,
            );
        };
        match known.to_ascii_lowercase().as_slice() {
            b"content-disposition" => {
                let parameters = token(&mut value).and_then(|_| Parameters::parse(value));
                if parameters.is_none() || head.disposition.is_some() {
                    self.flaw(Oddities::INVALID_QUOTING, BAD_HEADER);
                }
                head.disposition
                    .get_or_insert(parameters.unwrap_or_else(|| Parameters::lenient(value)));
            }
            b"content-type" if !value.is_empty() => {
                let media = MediaType::parse(value);
                let format = media.as_ref().and_then(MediaType::format);
                head.has_binary_type = format.as_ref().is_some_and(Format::may_be_file);
                head.has_unknown_encoding |= !media.is_some_and(|m| m.has_readable_charset());
            }
            b"content-transfer-encoding" => {
                let plain: [&[u8]; 3] = [b"7bit", b"8bit", b"binary"];
                head.has_unknown_encoding |= !plain.iter().any(|p| p.eq_ignore_ascii_case(value));
            }
            _ => {}
        }
    }

    fn line(&mut self, rest: &mut &'a [u8]) -> Result<&'a [u8], Fault> {
        let end = memchr::memchr(b'\n', rest).ok_or(Fault::Cut)?;
        let line = self.without_line_end(rest.split_off(..end).unwrap_or_default());
        rest.split_off_first();
        if line.contains(&b'\r') {
            self.flaw(Oddities::MIXED_LINES, "mixed line ends in a multipart body");
        }
        Ok(line)
    }

    /// Takes the CR off what stood before an LF.
    fn without_line_end(&mut self, text: &'a [u8]) -> &'a [u8] {
        let stripped = text.strip_suffix(b"\r");
        if stripped.is_none() {
            self.oddities.add(Oddities::LF_LINE);
        }
        if *self.uses_crlf.get_or_insert(stripped.is_some()) != stripped.is_some() {
            self.flaw(Oddities::MIXED_LINES, "mixed line ends in a multipart body");
        }
        stripped.unwrap_or(text)
    }

    /// The bytes before the next boundary's LF, and those after the boundary if there is one.
    fn until_boundary(&self, text: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        match self
            .finder
            .find(text)
            .and_then(|at| text.split_at_checked(at))
        {
            Some((before, boundary)) => (before, boundary.get(self.finder.needle().len()..)),
            None => (text, None),
        }
    }

    fn text(&mut self, text: &[u8], oddity: Oddities) -> Result<(), Fault> {
        if !text.trim_ascii().is_empty() {
            self.oddities.add(oddity);
            self.fields
                .add_flat(Place::Text, Span::default(), Span::in_body(self.body, text))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::body::tests::{fault, fields, read};
    use crate::body::{Extent, Fault, Format};

    const SAMPLE: &str = "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\none\ntwo\r\n\
        --b\r\ncontent-disposition: form-data; name=f; filename=\"C:\\x \\\"y.txt\"\r\n\r\n\r\n--b--\r\n";

    fn format() -> Format {
        Format::Multipart {
            is_form: true,
            boundary: b"b".to_vec(),
        }
    }

    #[test]
    fn values_and_files_are_told_apart_with_either_line_end() {
        for body in [SAMPLE.to_owned(), SAMPLE.replace('\r', "")] {
            let mut seen = fields(&format(), body);
            seen.retain(|field| !field.contains("form-data"));
            assert_eq!(seen, ["form:a=one\ntwo", "file:f=C:\\x \"y.txt", "file:f="]);
        }
    }

    #[test]
    fn a_prefix_is_not_malformed() {
        for end in 1..SAMPLE.len() {
            let start = &SAMPLE.as_bytes()[..end];
            assert_eq!(read(&format(), Extent::Prefix, start).1, Ok(()), "{end}");
        }
    }

    #[test]
    fn what_parsers_disagree_on_is_malformed() {
        for (from, to) in [
            ("two\r\n", "two\n"),
            ("name=f;", "name=f; name=g;"),
            ("\"a\"\r\n", "\"a\"\r\n ; filename=x\r\n"),
            (
                "\"a\"\r\n",
                "\"a\"\r\nContent-Disposition: form-data; filename=x\r\n",
            ),
            ("two\r\n--b", "two\r\n--bx"),
            ("--b--\r\n", "--b--\r\n--b\r\n"),
            ("\r\n--b--", "--b\r\n\r\nvalue\r\n--b--"),
        ] {
            let body = SAMPLE.replace(from, to);
            assert!(
                matches!(fault(&format(), body), Fault::Malformed(_)),
                "{to:?}"
            );
        }
    }

    #[test]
    fn an_encoded_value_is_not_passed_as_read() {
        let encoded = "\"a\"\r\nContent-Transfer-Encoding: quoted-printable\r\n";
        let body = SAMPLE.replace("\"a\"\r\n", encoded);
        assert_eq!(fault(&format(), body), Fault::UnknownEncoding);
    }
}
