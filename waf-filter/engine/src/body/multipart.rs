//! Multipart bodies (RFC 7578). Whatever two parsers could split or label differently is a fault,
//! because a value that we take for a file gets less inspection.

use memchr::memmem::Finder;

use super::Fault;
use super::media_type::{MediaType, Parameters, token};
use crate::request::{Fields, Place, Span, percent, split_once};

pub(crate) fn parse(body: &[u8], boundary: &[u8], fields: &mut Fields) -> Result<(), Fault> {
    let delimiter = [b"\n--", boundary].concat();
    let mut parser = Parser {
        body,
        finder: Finder::new(&delimiter),
        fields,
        line_end: b"\r\n",
    };
    let mut rest = parser.preamble()?;
    loop {
        if let Some(epilogue) = rest.strip_prefix(b"--") {
            return parser.epilogue(epilogue);
        }
        if !parser.line(&mut rest)?.trim_ascii().is_empty() {
            return Err(Fault::Malformed("text after a multipart boundary"));
        }
        rest = parser.part(rest)?;
    }
}

struct Parser<'a> {
    body: &'a [u8],
    /// Finds a boundary at the start of a line.
    finder: Finder<'a>,
    fields: &'a mut Fields,
    /// CRLF, or the bare LF of a hand-made body, but never a mix.
    line_end: &'static [u8],
}

#[derive(Default)]
struct PartHead<'a> {
    disposition: Option<Parameters>,
    lines: Vec<&'a [u8]>,
    has_unknown_encoding: bool,
}

impl<'a> Parser<'a> {
    /// Returns what follows the first boundary.
    fn preamble(&mut self) -> Result<&'a [u8], Fault> {
        let opening = self.finder.needle().get(1..).unwrap_or_default();
        let rest = match self.body.strip_prefix(opening) {
            Some(rest) => rest,
            None => {
                let (preamble, rest) = self.until_boundary(self.body);
                self.text(preamble)?;
                rest.ok_or(Fault::Cut)?
            }
        };
        let (line, after) = split_once(rest, b'\n');
        if !after.is_empty() && !line.ends_with(b"\r") {
            self.line_end = b"\n";
        }
        Ok(rest)
    }

    fn epilogue(&mut self, epilogue: &[u8]) -> Result<(), Fault> {
        if self.finder.find(epilogue).is_some() {
            return Err(Fault::Malformed("a part after the last multipart boundary"));
        }
        self.text(epilogue)
    }

    /// Returns what follows the part's closing boundary.
    fn part(&mut self, mut rest: &'a [u8]) -> Result<&'a [u8], Fault> {
        let head = self.head(&mut rest)?;
        let (mut content, after) = self.until_boundary(rest);
        if after.is_some() && self.line_end == b"\r\n" {
            content = content.strip_suffix(b"\r").ok_or(MIXED_LINE_ENDS)?;
        }

        let disposition = head.disposition.unwrap_or_default();
        let name = self
            .fields
            .keep(disposition.get("name").unwrap_or_default());
        for line in head.lines {
            let line = Span::in_body(self.body, line);
            self.fields.add_flat(Place::PartHeader, name, line)?;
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
        // A browser gives this name to a `Blob` in `FormData`, which is how scripts send JSON there.
        let is_value = |name: &[u8]| name == b"blob" && super::looks_like_json(content);
        let place = if file_name.is_none_or(is_value) {
            Place::Form
        } else {
            Place::FileContent
        };
        self.fields
            .add_flat(place, name, Span::in_body(self.body, content))?;
        if place == Place::Form && head.has_unknown_encoding {
            return Err(Fault::UnknownEncoding);
        }
        after.ok_or(Fault::Cut)
    }

    fn head(&mut self, rest: &mut &'a [u8]) -> Result<PartHead<'a>, Fault> {
        const BAD_HEADER: Fault = Fault::Malformed("bad header in a multipart part");
        let mut head = PartHead::default();
        loop {
            let line = self.line(rest)?;
            if line.is_empty() {
                return Ok(head);
            }
            let mut value = line;
            let name = token(&mut value).ok_or(BAD_HEADER)?.to_ascii_lowercase();
            value = value.strip_prefix(b":").ok_or(BAD_HEADER)?.trim_ascii();
            if head.lines.len() == MAX_PART_HEADERS {
                return Err(BAD_HEADER);
            }
            head.lines.push(line);
            match name.as_slice() {
                b"content-disposition" => {
                    token(&mut value).ok_or(BAD_HEADER)?;
                    let parameters = Parameters::parse(value).ok_or(BAD_HEADER)?;
                    if head.disposition.replace(parameters).is_some() {
                        return Err(BAD_HEADER);
                    }
                }
                b"content-type" if !value.is_empty() => {
                    let media = MediaType::parse(value);
                    head.has_unknown_encoding |= !media.is_some_and(|m| m.has_readable_charset());
                }
                b"content-transfer-encoding" => {
                    let plain: [&[u8]; 3] = [b"7bit", b"8bit", b"binary"];
                    head.has_unknown_encoding |=
                        !plain.iter().any(|p| p.eq_ignore_ascii_case(value));
                }
                _ => {}
            }
        }
    }

    fn line(&self, rest: &mut &'a [u8]) -> Result<&'a [u8], Fault> {
        let end = memchr::memchr(b'\n', rest).ok_or(Fault::Cut)?;
        let line = rest
            .split_off(..=end)
            .and_then(|line| line.strip_suffix(self.line_end));
        line.filter(|line| !line.contains(&b'\r'))
            .ok_or(MIXED_LINE_ENDS)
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

    fn text(&mut self, text: &[u8]) -> Result<(), Fault> {
        if !text.trim_ascii().is_empty() {
            let text = Span::in_body(self.body, text);
            self.fields.add_flat(Place::Text, Span::default(), text)?;
        }
        Ok(())
    }
}

const MAX_PART_HEADERS: usize = 32;
const MIXED_LINE_ENDS: Fault = Fault::Malformed("mixed line ends in a multipart body");

#[cfg(test)]
mod tests {
    use crate::body::tests::{fault, fields, read};
    use crate::body::{Extent, Fault, Format};

    const SAMPLE: &str = "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\none\ntwo\r\n\
        --b\r\ncontent-disposition: form-data; name=f; filename=\"C:\\x \\\"y.txt\"\r\n\r\n\r\n--b--\r\n";

    fn format() -> Format {
        Format::Multipart {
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
