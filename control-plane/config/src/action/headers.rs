//! `request_headers` and `response_headers`.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderName;

use super::Handler;
use crate::diagnostic::Fault;
use crate::key_path::KeyPath;
use crate::schema;

/// Escaping can make a value four times as long, and Envoy takes 16 KiB.
const MAX_VALUE: usize = 4000;
const MAX_NAME: usize = 256;
const MAX_EDITS: usize = 50;

const OF_THE_CONNECTION: [&str; 9] = [
    "connection",
    "content-length",
    "expect",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const OURS_IN_REQUESTS: [&str; 6] = [
    "early-data",
    "traceparent",
    "tracestate",
    "x-client-cert-fingerprint",
    "x-forwarded-proto",
    "x-request-id",
];
const OURS_IN_RESPONSES: [&str; 7] = [
    "age",
    "alt-svc",
    "cache-status",
    "content-encoding",
    "content-range",
    "date",
    "x-request-id",
];
/// Envoy edits a filter's reply before the filter's own headers are in it.
const OF_A_STATIC_SITE: [&str; 8] = [
    "accept-ranges",
    "allow",
    "cache-control",
    "content-type",
    "etag",
    "last-modified",
    "location",
    "vary",
];

/// Names are in lower case, and each has one edit. Values are plain text.
#[derive(Default)]
pub struct HeaderEdits {
    pub set: BTreeMap<String, String>,
    pub add: BTreeMap<String, String>,
    pub remove: BTreeSet<String>,
}

impl HeaderEdits {
    /// Whether the message's own value is lost.
    pub fn replaces(&self, name: &str) -> bool {
        self.set.contains_key(name) || self.remove.contains(name)
    }

    pub fn gives(&self, name: &str) -> bool {
        self.set.contains_key(name) || self.add.contains_key(name)
    }
}

pub(super) fn of_request(place: &KeyPath, route: &schema::Route) -> Result<HeaderEdits, Fault> {
    let reason = |name: &str| match name {
        "host" => Some("use `host_rewrite`"),
        "x-forwarded-for" => Some("use `xff_mode` in [server]"),
        _ => OURS_IN_REQUESTS.contains(&name).then_some("Redan sets it"),
    };
    // A value may be a credential, so its line is not quoted.
    edits(route.request_headers.as_ref(), reason)
        .map_err(|cause| Fault::new(place.0.clone(), format!("in `request_headers`, {cause}")))
}

pub(super) fn of_response(
    place: &KeyPath,
    route: &schema::Route,
    handler: &Handler,
) -> Result<HeaderEdits, Fault> {
    let reason = |name: &str| match handler {
        _ if name == "host" => Some("it belongs to requests"),
        _ if name == "content-security-policy" => Some("use `csp`"),
        Handler::Static if OF_A_STATIC_SITE.contains(&name) => Some("the static site sets it"),
        Handler::Redirect(_) if name == "location" => Some("`redirect` sets it"),
        _ => OURS_IN_RESPONSES
            .contains(&name)
            .then_some("Redan manages it"),
    };
    edits(route.response_headers.as_ref(), reason)
        .map_err(|cause| place.fault("response_headers", cause))
}

/// `reason` says why a header cannot be edited in this direction.
fn edits(
    written: Option<&schema::HeaderEdits>,
    reason: impl Fn(&str) -> Option<&'static str>,
) -> Result<HeaderEdits, String> {
    let Some(written) = written else {
        return Ok(HeaderEdits::default());
    };
    if written.set.len() + written.add.len() + written.remove.len() > MAX_EDITS {
        return Err(format!("at most {MAX_EDITS} headers can be edited"));
    }
    let mut seen = BTreeSet::new();
    let mut name = |typed: &str| {
        let parsed = typed.trim().parse::<HeaderName>().ok();
        let name = parsed.filter(|name| name.as_str().len() <= MAX_NAME);
        // What follows a colon may be a value.
        let shown = typed.split_inclusive(':').next().unwrap_or_default();
        let name = name.ok_or_else(|| format!("`{shown}` is not a header's name"))?;
        let name = name.as_str().to_owned();
        match reserved(&name).or_else(|| reason(&name)) {
            Some(why) => Err(format!("`{name}` cannot be edited: {why}")),
            None if !seen.insert(name.clone()) => Err(format!("`{name}` is edited twice")),
            None => Ok(name),
        }
    };
    let mut fields = |fields: &BTreeMap<String, String>| {
        let checked = fields.iter().map(|(n, v)| field(name(n)?, v.trim()));
        checked.collect::<Result<_, String>>()
    };
    Ok(HeaderEdits {
        set: fields(&written.set)?,
        add: fields(&written.add)?,
        remove: (written.remove.iter().map(|n| name(n))).collect::<Result<_, _>>()?,
    })
}

fn reserved(name: &str) -> Option<&'static str> {
    match name.starts_with("x-envoy-") || name.starts_with("x-redan-") {
        true => Some("such names are Envoy's and Redan's own"),
        false => (OF_THE_CONNECTION.contains(&name)).then_some("Envoy frames the message with it"),
    }
}

fn field(name: String, value: &str) -> Result<(String, String), String> {
    let cause = if value.is_empty() {
        "is empty; to drop the header, list it in `remove`".to_owned()
    } else if value.len() > MAX_VALUE {
        format!("is longer than {MAX_VALUE} bytes")
    } else if value.chars().any(|c| c.is_control() && c != '\t') {
        "holds a line break or another control character".to_owned()
    } else {
        return Ok((name, value.to_owned()));
    };
    Err(format!("the value of `{name}` {cause}"))
}
