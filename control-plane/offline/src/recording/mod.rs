//! Recorded traffic: HAR files, access logs and audit records.
//!
//! `file` cuts a file into pieces, and `pool` has all cores parse and judge them.

mod balancers;
mod file;
mod har;
mod json;
mod line;
mod modsecurity;
mod pool;
#[cfg(test)]
mod tests;
mod text;
mod words;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde::{Deserialize, Serialize};

use crate::Verdict;
use crate::http1::{Headers, first};

pub use file::{Piece, Place, cut};
pub use pool::{Unreadable, for_each, workers};

/// For a log that has no place for the user agent. Rule sets object to a request without one.
const SOME_AGENT: &[u8] = b"Mozilla/5.0";

/// What one line or one HAR entry holds.
pub enum Record {
    Request(Request),
    Event(Event),
    /// Something that is understood and is no request to judge.
    Other(&'static str),
}

/// A request as far as it was recorded.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub scheme: &'static str,
    pub host: Option<String>,
    /// The path and the query, as sent.
    pub target: Vec<u8>,
    pub protocol: &'static str,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub client: Option<IpAddr>,
    /// Seconds since the Unix epoch.
    pub time: Option<i64>,
    pub envoy_route: Option<String>,
    pub gaps: Vec<MissingPart>,
}

/// A part of a request that was not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingPart {
    Body,
    Headers,
    Query,
    Host,
}

/// A WAF's audit record.
#[derive(Clone, Deserialize)]
pub struct Event {
    #[serde(default)]
    pub time_ms: u64,
    #[serde(default)]
    pub request_id: String,
    pub client: Option<IpAddr>,
    pub method: String,
    pub host: String,
    pub path: String,
    #[serde(default)]
    pub route: String,
    pub profile: String,
    pub action: String,
    pub status: Option<u16>,
    pub matches: Vec<EventMatch>,
    pub anomaly: Option<redan_engine::anomaly::Anomaly>,
    #[serde(default)]
    pub policy_version: String,
}

#[derive(Clone, Deserialize)]
pub struct EventMatch {
    pub rule: String,
    #[serde(default)]
    pub category: String,
    #[serde(default)]
    pub field: String,
    #[serde(default)]
    pub detail: String,
    #[serde(default)]
    pub message: String,
}

impl MissingPart {
    pub fn what(self) -> &'static str {
        match self {
            Self::Body => "the body",
            Self::Headers => "most headers",
            Self::Query => "the query",
            Self::Host => "the host",
        }
    }
}

impl Event {
    pub fn with_matches(&self, matches: Vec<EventMatch>) -> Self {
        Self {
            matches,
            anomaly: self.anomaly.clone(),
            request_id: self.request_id.clone(),
            method: self.method.clone(),
            host: self.host.clone(),
            path: self.path.clone(),
            route: self.route.clone(),
            profile: self.profile.clone(),
            action: self.action.clone(),
            policy_version: self.policy_version.clone(),
            ..*self
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.action.as_str() {
            "block" => Verdict::Block,
            "challenge" => Verdict::Challenge,
            "shadow" => Verdict::Shadow,
            _ => Verdict::Pass,
        }
    }
}

impl Request {
    /// `url` is absolute, or begins with the path.
    pub fn new(method: &str, url: &[u8], protocol: &str) -> Result<Self, String> {
        if method.parse::<http::Method>().is_err() {
            return Err("the request line is not HTTP".to_owned());
        }
        let url = url.split(|byte| *byte == b'#').next().unwrap_or_default();
        let mut request = Self {
            method: method.to_owned(),
            scheme: "http",
            target: url.to_vec(),
            protocol: version(protocol),
            ..Self::default()
        };
        for (prefix, scheme) in [
            ("http://", "http"),
            ("https://", "https"),
            ("ws://", "http"),
            ("wss://", "https"),
        ] {
            if let Some((start, rest)) = url.split_at_checked(prefix.len())
                && start.eq_ignore_ascii_case(prefix.as_bytes())
            {
                let end = rest.iter().position(|byte| b"/?".contains(byte));
                let (authority, target) = rest.split_at(end.unwrap_or(rest.len()));
                let host = authority
                    .rsplit(|byte| *byte == b'@')
                    .next()
                    .unwrap_or_default();
                request.scheme = scheme;
                request.host = Some(String::from_utf8_lossy(host).into_owned());
                request.target = [b"/", target.strip_prefix(b"/").unwrap_or(target)].concat();
            }
        }
        Ok(request)
    }

    pub fn add_header(&mut self, name: &str, value: &[u8]) {
        match name.trim().to_ascii_lowercase() {
            name if name == "host" || name == ":authority" => {
                self.host = Some(String::from_utf8_lossy(value).into_owned());
            }
            name if name.starts_with(':') => {}
            name => self.headers.push((name, value.to_vec())),
        }
    }

    pub fn header(&self, name: &'static str) -> Option<&[u8]> {
        first(&self.headers, name)
    }

    /// Sets the length that goes with the body, which a recorder may have decoded or cut.
    pub fn set_body(&mut self, body: Vec<u8>) {
        let had_length = self.header("content-length").is_some();
        self.headers
            .retain(|(name, _)| name != "content-length" && name != "transfer-encoding");
        if had_length || !body.is_empty() || self.usually_has_body() {
            self.add_header("content-length", body.len().to_string().as_bytes());
        }
        self.body = body;
    }

    /// Adds what any client sends and no log keeps, since rule sets object to its absence.
    fn complete_from_log(mut self, had_body: Option<bool>) -> Record {
        self.add_header("accept", b"*/*");
        self.set_body(Vec::new());
        self.gaps.push(MissingPart::Headers);
        self.gaps
            .extend(self.host.is_none().then_some(MissingPart::Host));
        self.gaps.extend(
            had_body
                .unwrap_or(self.usually_has_body())
                .then_some(MissingPart::Body),
        );
        self.into_record()
    }

    /// For a log that has all headers, and may have the body.
    fn complete_with_headers(mut self, body: Option<Vec<u8>>) -> Record {
        let has_length = self
            .header("content-length")
            .is_some_and(|length| length != b"0");
        let had_body = has_length || self.header("transfer-encoding").is_some();
        let is_lost = had_body && body.as_ref().is_none_or(Vec::is_empty);
        self.gaps.extend(is_lost.then_some(MissingPart::Body));
        self.gaps
            .extend(self.host.is_none().then_some(MissingPart::Host));
        self.set_body(body.unwrap_or_default());
        self.into_record()
    }

    fn into_record(self) -> Record {
        match self.target.starts_with(b"/") {
            true => Record::Request(self),
            false => Record::Other("requests without a path"),
        }
    }

    fn usually_has_body(&self) -> bool {
        matches!(self.method.as_str(), "POST" | "PUT" | "PATCH")
    }

    /// An unknown client is not a local one, which rule sets may trust (RFC 5737).
    pub fn client_or_stranger(&self) -> IpAddr {
        self.client.unwrap_or(Ipv4Addr::new(192, 0, 2, 1).into())
    }
}

/// A URL as it was typed or shown, with the escapes that a browser would add to send it.
pub fn as_sent(url: &str) -> String {
    const NEVER_SENT: &AsciiSet = &CONTROLS.add(b' ');
    percent_encode(url.as_bytes(), NEVER_SENT).to_string()
}

fn version(written: &str) -> &'static str {
    match written.to_ascii_lowercase().trim_start_matches("http/") {
        "1.0" => "HTTP/1.0",
        "2" | "2.0" | "h2" => "HTTP/2",
        "3" | "3.0" | "h3" => "HTTP/3",
        _ => "HTTP/1.1",
    }
}

/// With or without a port. Of a list, the first.
fn address(text: &str) -> Option<IpAddr> {
    let text = text.split(',').next()?.trim();
    let address = (text.parse().ok()).or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()));
    address.as_ref().map(IpAddr::to_canonical)
}

fn rfc3339(text: &str) -> Option<i64> {
    let time = time::OffsetDateTime::parse(text, &time::format_description::well_known::Rfc3339);
    Some(time.ok()?.unix_timestamp())
}
