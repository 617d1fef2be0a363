//! What the Envoy of `--through-envoy` makes of a request, for tests that run without it.

use std::io;

use redan_compiler::JOINED_HEADERS;

use super::{Head, Headers, first, values};

pub struct Admitted {
    pub method: Vec<u8>,
    pub target: Vec<u8>,
    pub protocol: &'static str,
    /// As a filter gets them, pseudo-headers first.
    pub headers: Headers,
    /// `None` if it ends early, so that Envoy would wait for the rest.
    pub body: Option<Vec<u8>>,
}

pub struct Refusal {
    /// `None` if Envoy would wait for more.
    pub status: Option<u16>,
    pub cause: String,
}

impl Refusal {
    fn new(status: u16, cause: &str) -> Self {
        Self {
            status: Some(status),
            cause: cause.to_owned(),
        }
    }

    pub fn incomplete() -> Self {
        Self {
            status: None,
            cause: "the request is incomplete".to_owned(),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::incomplete(),
            _ => Self::new(400, &error.to_string()),
        }
    }
}

pub fn admit(mut bytes: &[u8]) -> Result<Admitted, Refusal> {
    let head = Head::read(&mut bytes)?;
    let method = head.word(0).to_vec();
    require(http::Method::from_bytes(&method).is_ok(), "invalid method")?;
    let protocol = protocol(&head)?;
    let (authority, target) = target(&head)?;
    let mut headers = joined(&head.headers);
    let host = (authority.or(first(&headers, "host"))).map(Vec::from);
    let host = host.or((protocol == "HTTP/1.0").then(|| "localhost".into()));
    let host = host.filter(|host| is_authority(host));
    let host = host.ok_or_else(|| Refusal::new(400, "missing or invalid host"))?;

    if values(&head.headers, "transfer-encoding").any(|c| !c.eq_ignore_ascii_case(b"chunked")) {
        return Err(Refusal::new(501, "unknown transfer coding"));
    }
    let length = first(&head.headers, "content-length");
    let agree = values(&head.headers, "content-length").all(|other| Some(other) == length);
    require(agree, "several lengths")?;
    let body = match head.read_body(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => None,
        body => Some(body?.unwrap_or_default()),
    };

    headers.retain(|(name, _)| match name.as_str() {
        "host" | "transfer-encoding" | "x-forwarded-proto" | "expect" => false,
        "content-length" => !head.is_chunked(),
        _ => true,
    });
    let mut all = vec![(":authority".to_owned(), host)];
    if !target.is_empty() {
        all.push((":path".to_owned(), target.clone()));
    }
    all.push((":method".to_owned(), method.clone()));
    all.push((":scheme".to_owned(), "http".into()));
    all.extend(headers);
    all.push(("x-forwarded-proto".to_owned(), "http".into()));
    Ok(Admitted {
        method,
        target,
        protocol,
        headers: all,
        body,
    })
}

fn require(condition: bool, cause: &str) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(Refusal::new(400, cause))
}

/// Envoy takes any well-formed version other than 1.1 for 1.0.
fn protocol(head: &Head) -> Result<&'static str, Refusal> {
    require(head.start.len() <= 3, "malformed request line")?;
    match head.word(2) {
        b"HTTP/1.1" => Ok("HTTP/1.1"),
        [] | [b'H', b'T', b'T', b'P', b'/', b'0'..=b'9', b'.', b'0'..=b'9'] => Ok("HTTP/1.0"),
        _ => Err(Refusal::new(400, "invalid HTTP version")),
    }
}

/// The authority that the target names, if any, and its path and query.
fn target(head: &Head) -> Result<(Option<&[u8]>, Vec<u8>), Refusal> {
    let target = head.word(1);
    require(target.iter().all(u8::is_ascii_graphic), "invalid target")?;
    require(!target.contains(&b'#'), "fragment in the target")?;
    if head.word(0) == b"CONNECT" {
        require(target.contains(&b':'), "CONNECT without a port")?;
        return Ok((Some(target), Vec::new()));
    }
    let absolute = (target.strip_prefix(b"http://")).or(target.strip_prefix(b"https://"));
    match (target, absolute) {
        ([b'/', ..], _) => Ok((None, target.to_vec())),
        (b"*", _) => Err(Refusal::new(404, "the target is no path")),
        (_, Some(rest)) => {
            let end = rest.iter().position(|byte| b"/?".contains(byte));
            let (authority, path) = rest.split_at(end.unwrap_or(rest.len()));
            let path = [b"/", path.strip_prefix(b"/").unwrap_or(path)].concat();
            Ok((Some(authority), path))
        }
        _ => Err(Refusal::new(400, "invalid target")),
    }
}

fn is_authority(host: &[u8]) -> bool {
    let is_allowed = |b: &u8| b.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@%[]".contains(b);
    host.iter().all(is_allowed)
}

pub fn joined(headers: &Headers) -> Headers {
    let mut joined = Headers::new();
    for (name, value) in headers {
        match joined.iter_mut().find(|(earlier, _)| earlier == name) {
            Some((_, earlier)) if JOINED_HEADERS.contains(&name.as_str()) => {
                earlier.push(b',');
                earlier.extend(value);
            }
            Some(_) if name == "content-length" => {}
            _ => joined.push((name.clone(), value.clone())),
        }
    }
    joined
}
