//! HTTP/1 messages as bytes. Tests send requests that no HTTP library would write or accept.

pub mod admission;

use std::io::{self, BufRead, Read};

use httparse::Status;

/// Names are in lower case.
pub type Headers = Vec<(String, Vec<u8>)>;

pub const MAX_HEADERS: usize = 1000;

pub fn values<'a>(headers: &'a Headers, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(move |(own, _)| own == name);
    named.map(|(_, value)| value.as_slice())
}

pub fn first<'a>(headers: &'a Headers, name: &'a str) -> Option<&'a [u8]> {
    values(headers, name).next()
}

pub struct Head {
    /// The first line's words.
    pub start: Vec<Vec<u8>>,
    pub headers: Headers,
}

impl Head {
    /// Fails with `UnexpectedEof` if the input ends early, and with `InvalidData` if it is no HTTP.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut start = line(input)?;
        while is_blank(&start) {
            start = line(input)?;
        }
        let (indent, words) = start.split_at(start.len() - start.trim_ascii_start().len());
        let words = words.split(u8::is_ascii_whitespace);
        let mut start: Vec<_> = words.filter(|w| !w.is_empty()).map(Vec::from).collect();
        if let Some(first) = start.first_mut() {
            first.splice(..0, indent.iter().copied());
        }
        Ok(Self {
            start,
            headers: headers(input)?,
        })
    }

    pub fn word(&self, position: usize) -> &[u8] {
        self.start.get(position).map_or(&[], Vec::as_slice)
    }

    pub fn is_chunked(&self) -> bool {
        first(&self.headers, "transfer-encoding").is_some()
    }

    /// `None` if the head does not say where a body would end.
    pub fn read_body(&self, input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        if self.is_chunked() {
            while let size @ 1.. = chunk_size(input)? {
                append(input, size, &mut body)?;
                if !is_blank(&line(input)?) {
                    return Err(invalid("a chunk is longer than its size"));
                }
            }
            headers(input)?;
        } else if let Some(length) = first(&self.headers, "content-length") {
            let length = number(length).ok_or_else(|| invalid("Content-Length is no number"))?;
            append(input, length, &mut body)?;
        } else {
            return Ok(None);
        }
        Ok(Some(body))
    }
}

fn line(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    match line.ends_with(b"\n") {
        true => Ok(line),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn is_blank(line: &[u8]) -> bool {
    matches!(line, b"\r\n" | b"\n")
}

fn headers(input: &mut impl BufRead) -> io::Result<Headers> {
    let (mut block, mut count, mut ended) = (Vec::new(), 0, false);
    while !ended {
        let line = line(input)?;
        ended = is_blank(&line);
        count += 1;
        // Envoy drops a CR within a line.
        block.extend(line.into_iter().filter(|byte| *byte != b'\r'));
    }
    let mut slots = vec![httparse::EMPTY_HEADER; MAX_HEADERS.min(count)];
    match httparse::parse_headers(&block, &mut slots).map_err(invalid)? {
        Status::Complete((_, headers)) => Ok((headers.iter())
            .map(|header| (header.name.to_ascii_lowercase(), header.value.to_vec()))
            .collect()),
        Status::Partial => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn chunk_size(input: &mut impl BufRead) -> io::Result<u64> {
    match httparse::parse_chunk_size(&line(input)?) {
        Ok(Status::Complete((_, size))) => Ok(size),
        _ => Err(invalid("invalid chunk size")),
    }
}

fn append(input: &mut impl BufRead, size: u64, body: &mut Vec<u8>) -> io::Result<()> {
    match input.take(size).read_to_end(body)? as u64 == size {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    let digits = Some(digits).filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Headers::new(),
            body: Vec::new(),
        }
    }

    /// Reads the final response to a request with this method.
    pub fn read(input: &mut impl BufRead, method: &[u8]) -> io::Result<Self> {
        loop {
            let head = Head::read(input)?;
            let status = number(head.word(1)).ok_or_else(|| invalid("no status line"))?;
            if matches!(status, 100 | 102..200) {
                continue;
            }
            let mut body = Vec::new();
            if Self::has_body(status, method) {
                match head.read_body(input)? {
                    Some(framed) => body = framed,
                    None => drop(input.read_to_end(&mut body)?),
                }
            }
            return Ok(Self {
                status,
                headers: head.headers,
                body,
            });
        }
    }

    /// RFC 9112, section 6.3.
    pub fn has_body(status: u16, method: &[u8]) -> bool {
        let is_tunnel = method == b"CONNECT" && status / 100 == 2;
        !(method == b"HEAD" || is_tunnel || matches!(status, ..200 | 204 | 304))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let status = http::StatusCode::from_u16(self.status).ok();
        let reason = status.and_then(|status| status.canonical_reason());
        let line = format!(
            "HTTP/1.1 {} {}\r\n",
            self.status,
            reason.unwrap_or_default()
        );
        let mut bytes = line.into_bytes();
        for (name, value) in &self.headers {
            bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        [&bytes, b"\r\n".as_slice(), &self.body].concat()
    }
}
