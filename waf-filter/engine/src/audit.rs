//! The audit record: one JSON line per request that had a finding.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use serde::Serialize;

use crate::anomaly::Anomaly;
use crate::exchange::{Exchange, Outcome};
use crate::finding::Finding;
use crate::mask;

/// What only the host knows of a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    /// `ip:port`
    pub client: &'a [u8],
    pub route: &'a [u8],
    pub request_id: &'a str,
    pub policy_version: u64,
    pub unix_millis: u64,
}

#[derive(Debug, Serialize)]
pub struct AuditRecord<'a> {
    event: &'static str,
    time_ms: u64,
    request_id: &'a str,
    client: Option<IpAddr>,
    method: String,
    host: String,
    /// Without the query, where secrets are common.
    path: String,
    route: Cow<'a, str>,
    profile: &'a str,
    action: &'static str,
    /// What the client got, or in shadow mode would have got.
    status: Option<u16>,
    rules: Vec<&'a str>,
    field: &'a str,
    matches: &'a [Finding],
    #[serde(skip_serializing_if = "Option::is_none")]
    anomaly: Option<&'a Anomaly>,
    policy_version: String,
}

impl<'a> AuditRecord<'a> {
    pub fn new(exchange: &'a Exchange, outcome: Outcome, origin: Origin<'a>) -> Self {
        let (request, findings) = (exchange.request(), exchange.findings());
        // A rule that only adds up the score names no field.
        let mut fields = findings.iter().map(|finding| finding.field.as_str());
        let client = str::from_utf8(origin.client).ok();
        let client = client.and_then(|text| text.parse::<SocketAddr>().ok());
        let host = request.header("host").unwrap_or_default();
        Self {
            event: "waf",
            time_ms: origin.unix_millis,
            request_id: origin.request_id,
            client: client.map(|address| address.ip().to_canonical()),
            method: mask::tokens(request.method(), 32),
            host: String::from_utf8_lossy(host.get(..255).unwrap_or(host)).into_owned(),
            path: masked_path(request.path()),
            route: String::from_utf8_lossy(origin.route),
            profile: &exchange.chosen().profile().name,
            action: outcome.name(),
            status: exchange.status(),
            rules: exchange.rules(),
            field: fields.find(|field| !field.is_empty()).unwrap_or_default(),
            matches: findings,
            anomaly: exchange.anomaly(),
            policy_version: format!("{:012x}", origin.policy_version),
        }
    }

    /// The record as JSON. Characters that a terminal or a log reader might act on are escaped.
    pub fn to_line(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        let mut line = String::with_capacity(json.len());
        for character in json.chars() {
            match character {
                '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                    line.push_str(&format!("\\u{:04x}", u32::from(character)));
                }
                _ => line.push(character),
            }
        }
        line
    }
}

/// A path as a record shows it: without parameters, and without what looks like a token.
pub fn masked_path(path: &[u8]) -> String {
    mask::tokens(crate::request::split_once(path, b';').0, 256)
}
