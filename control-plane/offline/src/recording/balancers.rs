//! The plain logs of HAProxy, of Amazon's load balancers and of CloudFront.

use percent_encoding::percent_decode;

use super::words::{Word, common_time, quoted, request_line, text, unescaped};
use super::{Record, Request, SOME_AGENT, address, rfc3339};

/// `None` if the line is none of theirs.
pub(super) fn parse(line: &[u8], words: &[Word<'_>]) -> Option<Result<Record, String>> {
    haproxy(words)
        .or_else(|| elastic(words))
        .or_else(|| cloudfront(line))
}

/// HAProxy writes an IPv6 address without brackets.
fn client(word: &[u8]) -> Option<std::net::IpAddr> {
    let word = text(word);
    let (host, _) = word
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())?;
    address(host.trim_matches(['[', ']']))
}

/// After what syslog adds: `CLIENT:PORT [TIME] FRONTEND BACKEND/SERVER … "REQUEST"`
fn haproxy(words: &[Word<'_>]) -> Option<Result<Record, String>> {
    let (from, time) = words.windows(4).find_map(|four| match four {
        [
            Word::Bare(from),
            Word::Bracketed(time),
            Word::Bare(_),
            Word::Bare(server),
        ] if server.contains(&b'/') => Some((client(from)?, text(time))),
        _ => None,
    })?;
    let Some(line) = quoted(words)
        .last()
        .filter(|line| !line.starts_with(b"<BADREQ>"))
    else {
        return Some(Ok(Record::Other("connections without a request")));
    };
    // It writes `#22` for a quote.
    let pieces = Vec::from_iter(line.split(|&byte| byte == b'#'));
    Some(
        request_line(&unescaped(&pieces.join(&b"\\x"[..]))).map(|mut request| {
            (request.client, request.time) = (Some(from), common_time(&format!("{time} +0000")));
            request.add_header("user-agent", SOME_AGENT);
            request.complete_from_log(None)
        }),
    )
}

/// `[TYPE] TIME BALANCER CLIENT:PORT … RECEIVED SENT "REQUEST" "AGENT" …`
fn elastic(words: &[Word<'_>]) -> Option<Result<Record, String>> {
    let (time, from) = words.windows(3).take(2).find_map(|three| match three {
        [Word::Bare(time), _, Word::Bare(from)] => Some((rfc3339(&text(time))?, client(from)?)),
        _ => None,
    })?;
    let mut texts = quoted(words);
    let Some(line) = texts.next().filter(|line| !line.starts_with(b"- ")) else {
        return Some(Ok(Record::Other("connections without a request")));
    };
    Some(request_line(&unescaped(line)).map(|mut request| {
        (request.client, request.time) = (Some(from), Some(time));
        if let Some(agent) = texts.next().filter(|agent| *agent != b"-") {
            request.add_header("user-agent", &unescaped(agent));
        }
        request.complete_from_log(None)
    }))
}

/// The standard log's columns, with tabs between them. It escapes each value once more.
fn cloudfront(line: &[u8]) -> Option<Result<Record, String>> {
    if line.starts_with(b"#Version:") || line.starts_with(b"#Fields:") {
        return Some(Ok(Record::Other("headings")));
    }
    let columns = Vec::from_iter(line.split(|&byte| byte == b'\t').take(16));
    let [
        date,
        time,
        _,
        _,
        from,
        method,
        _,
        path,
        _,
        referer,
        agent,
        query,
        ..,
        host,
    ] = columns[..]
    else {
        return None;
    };
    let time = rfc3339(&format!("{}T{}Z", text(date), text(time)))?;
    let value = |column: &[u8]| (column != b"-").then(|| Vec::from_iter(percent_decode(column)));
    let target = Vec::from_iter([path, query].into_iter().filter_map(value)).join(&b'?');
    Some(Request::new(&text(method), &target, "").map(|mut request| {
        (request.client, request.time) = (address(&text(from)), Some(time));
        for (name, column) in [("host", host), ("referer", referer), ("user-agent", agent)] {
            value(column)
                .iter()
                .for_each(|value| request.add_header(name, value));
        }
        request.complete_from_log(None)
    }))
}
