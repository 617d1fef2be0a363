//! Logs of plain lines: the common and combined formats, Envoy's and Istio's default, and ours.

use time::OffsetDateTime;
use time::macros::format_description;

use super::{Record, Request, SOME_AGENT, address, rfc3339};

const UNKNOWN: &str = "the line is in no format that Redan knows";

#[derive(Clone, Copy)]
enum Word<'a> {
    Bare(&'a [u8]),
    Quoted(&'a [u8]),
    Bracketed(&'a [u8]),
}

pub(super) fn parse(line: &[u8]) -> Result<Record, String> {
    let words = words(line);
    let has = |wanted: fn(&Word<'_>) -> bool| words.iter().position(wanted);
    match (
        words.as_slice(),
        has(|word| matches!(word, Word::Quoted(_))),
    ) {
        ([Word::Bracketed(time), Word::Quoted(request), rest @ ..], _) => {
            envoy(time, request, rest)
        }
        ([Word::Bare(time), ..], _) if rfc3339(&text(time)).is_some() => own(line),
        (_, Some(at @ 2..)) => combined(&words[..at], &words[at..]),
        _ => Err(UNKNOWN.to_owned()),
    }
}

/// `[HOST] CLIENT - USER [TIME] "REQUEST" STATUS BYTES ["REFERER" "AGENT"]`
fn combined(before: &[Word<'_>], after: &[Word<'_>]) -> Result<Record, String> {
    let ([first, second, .., Word::Bracketed(time)], [Word::Quoted(request), rest @ ..]) =
        (before, after)
    else {
        return Err(UNKNOWN.to_owned());
    };
    let mut request = request_line(&unescaped(request))?;
    request.client = address(&text(second.bytes()));
    match request.client {
        Some(_) => request.host = request.host.or(Some(text(first.bytes()))),
        None => request.client = address(&text(first.bytes())),
    }
    let format = format_description!(
        "[day]/[month repr:short]/[year]:[hour]:[minute]:[second] [offset_hour sign:mandatory][offset_minute]"
    );
    request.time =
        (OffsetDateTime::parse(&text(time), format).ok()).map(OffsetDateTime::unix_timestamp);
    if quoted(rest).count() < 2 {
        request.add_header("user-agent", SOME_AGENT);
    }
    for (name, value) in ["referer", "user-agent"].into_iter().zip(quoted(rest)) {
        if value != b"-" {
            request.add_header(name, &unescaped(value));
        }
    }
    Ok(request.complete_from_log(None))
}

/// After the request and some numbers: `"FORWARDED-FOR" "AGENT" "ID" "HOST" "UPSTREAM"`. Istio goes
/// on with five bare words, of which the third is the client and the last the route.
fn envoy(time: &[u8], request: &[u8], rest: &[Word<'_>]) -> Result<Record, String> {
    if request.starts_with(b"- -") {
        return Ok(Record::Other("connections without a request"));
    }
    let mut request = request_line(request)?;
    request.time = rfc3339(&text(time));
    let [.., forwarded, agent, _, host, _] = Vec::from_iter(quoted(rest))[..] else {
        return Err(UNKNOWN.to_owned());
    };
    request.client = address(&text(forwarded));
    request.host = Some(text(host)).filter(|host| host != "-");
    if agent != b"-" {
        request.add_header("user-agent", agent);
    }
    if let [.., Word::Quoted(_), _, _, _, client, _, route] = rest {
        request.client = address(&text(client.bytes())).or(request.client);
        request.envoy_route = Some(text(route.bytes())).filter(|route| route != "-");
    }
    Ok(request.complete_from_log(None))
}

fn own(line: &[u8]) -> Result<Record, String> {
    let parts: Vec<_> = line.splitn(7, |byte| *byte == b' ').collect();
    let [time, client, method, host, target, protocol, rest] = parts[..] else {
        return Err(UNKNOWN.to_owned());
    };
    let agent = memchr::memmem::find(rest, b"\" agent=").ok_or(UNKNOWN)? + 8;
    let mut request = Request::new(&text(method), target, &text(protocol))?;
    (request.time, request.client) = (rfc3339(&text(time)), address(&text(client)));
    request.host = Some(text(host));
    if &rest[agent..] != b"-" {
        request.add_header("user-agent", &rest[agent..]);
    }
    Ok(request.complete_from_log(None))
}

/// nginx logs a target with spaces as it came.
fn request_line(line: &[u8]) -> Result<Request, String> {
    let spaces = (
        line.iter().position(|b| *b == b' '),
        line.iter().rposition(|b| *b == b' '),
    );
    match spaces {
        (Some(first), Some(last)) if first < last && line[last..].starts_with(b" HTTP/") => {
            Request::new(
                &text(&line[..first]),
                &line[first + 1..last],
                &text(&line[last + 1..]),
            )
        }
        _ => Err("the request line is not HTTP".to_owned()),
    }
}

fn words(mut line: &[u8]) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    while let [first, inside @ ..] = line {
        let mut is_escaped = false;
        let closes = |byte: &u8| {
            let closes = !is_escaped && *byte == b'"';
            is_escaped = !is_escaped && *byte == b'\\';
            closes
        };
        let closed = match first {
            b'"' => inside
                .iter()
                .position(closes)
                .map(|end| (Word::Quoted(&inside[..end]), end + 2)),
            b'[' => memchr::memmem::find(inside, b"] ")
                .map(|end| (Word::Bracketed(&inside[..end]), end + 2)),
            _ => None,
        };
        let (word, length) = closed.unwrap_or_else(|| {
            // What is never closed takes the rest, or each opening would search it again.
            let end = line
                .iter()
                .position(|byte| *byte == b' ')
                .filter(|_| !b"\"[".contains(first));
            let end = end.unwrap_or(line.len());
            (Word::Bare(&line[..end]), end)
        });
        words.push(word);
        line = line[length..].trim_ascii_start();
    }
    words
}

impl<'a> Word<'a> {
    fn bytes(self) -> &'a [u8] {
        let (Self::Bare(bytes) | Self::Quoted(bytes) | Self::Bracketed(bytes)) = self;
        bytes
    }
}

fn quoted<'a>(words: &[Word<'a>]) -> impl Iterator<Item = &'a [u8]> {
    let quoted = words.iter().filter(|word| matches!(word, Word::Quoted(_)));
    quoted.map(|word| word.bytes())
}

/// nginx writes `\x22`, and Apache `\"`.
fn unescaped(mut written: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::with_capacity(written.len());
    while let [first, rest @ ..] = written {
        let (byte, rest) = match written {
            [b'\\', b'x', high, low, rest @ ..]
                if let Some((high, low)) = digit(high).zip(digit(low)) =>
            {
                ((high * 16 + low) as u8, rest)
            }
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => (*byte, rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            _ => (*first, rest),
        };
        bytes.push(byte);
        written = rest;
    }
    bytes
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
