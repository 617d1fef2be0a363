//! Logs of plain lines: the common and combined formats, Envoy's and Istio's default, and ours.

use super::words::{Word, common_time, quoted, request_line, text, unescaped, words};
use super::{Record, Request, SOME_AGENT, address, balancers, rfc3339};

const UNKNOWN: &str = "the line is in no format that Redan knows";

pub(super) fn parse(line: &[u8]) -> Result<Record, String> {
    let words = words(line);
    if let Some(record) = balancers::parse(line, &words) {
        return record;
    }
    // Apache writes an empty user's name in quotes too.
    let is_request = |pair: &[Word<'_>]| matches!(pair, [Word::Bracketed(_), Word::Quoted(_)]);
    match (
        words.as_slice(),
        words.windows(2).position(is_request).map(|time| time + 1),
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
    request.time = common_time(&text(time));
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
