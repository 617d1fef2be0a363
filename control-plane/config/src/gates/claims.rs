//! The claims that a token must have, and those that the upstream gets.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{KeyPath, header_name};
use crate::diagnostic::Fault;

/// What frames, routes or describes a request. A claim's header is removed from every request.
const RESERVED: &str = "host authorization proxy-authorization cookie origin connection upgrade te \
                        keep-alive transfer-encoding expect forwarded x-forwarded-for \
                        x-forwarded-proto x-forwarded-host x-request-id x-client-cert-fingerprint";
const RESERVED_PREFIXES: [&str; 3] = ["content-", "x-envoy-", "x-redan-"];

/// Where a request carries its token.
pub enum TokenSource {
    Header(String),
    Cookie(String),
    Query(String),
}

/// The keys that lead to a value in a token's payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim(pub Vec<String>);

#[derive(Debug)]
pub enum Scalar {
    Text(String),
    Flag(bool),
    Number(f64),
}

impl Claim {
    /// Dots separate keys, except in a name with a colon, such as `https://example.com/roles`.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let keys: Vec<_> = match text.contains(':') {
            true => vec![text.to_owned()],
            false => text.split('.').map(str::to_owned).collect(),
        };
        let plain = |byte: u8| byte.is_ascii_graphic() && !br#"%()'"\"#.contains(&byte);
        match keys
            .iter()
            .all(|key| !key.is_empty() && key.bytes().all(plain))
        {
            true => Ok(Self(keys)),
            false => Err(format!("`{text}` is not the name of a claim")),
        }
    }
}

/// Each claim with the values of which it needs one.
pub(super) fn required(
    table: &KeyPath,
    written: &BTreeMap<String, Value>,
) -> Result<Vec<(Claim, Vec<Scalar>)>, Fault> {
    let mut found = Vec::new();
    for (name, value) in written {
        let table = table.within("require_claims");
        collect(&[], name, value, &mut found).map_err(|cause| table.fault(name, cause))?;
    }
    Ok(found)
}

/// TOML reads `a.b = 1` as a table in a table.
fn collect(
    outer: &[String],
    name: &str,
    value: &Value,
    found: &mut Vec<(Claim, Vec<Scalar>)>,
) -> Result<(), String> {
    let keys = [outer, &Claim::parse(name)?.0].concat();
    let values = match value {
        Value::Object(inner) if !inner.is_empty() => {
            return (inner.iter()).try_for_each(|(name, value)| collect(&keys, name, value, found));
        }
        Value::Array(values) if !values.is_empty() => values.iter().map(scalar).collect(),
        value => scalar(value).map(|value| vec![value]),
    };
    let values = values.ok_or_else(|| {
        format!("`{name}` needs a text, a number, `true` or `false`, or a list of those")
    })?;
    found.push((Claim(keys), values));
    Ok(())
}

fn scalar(value: &Value) -> Option<Scalar> {
    match value {
        Value::String(text) => Some(Scalar::Text(text.clone())),
        Value::Bool(flag) => Some(Scalar::Flag(*flag)),
        value => value.as_f64().map(Scalar::Number),
    }
}

/// RFC 6749, 3.3.
pub(super) fn scopes(table: &KeyPath, key: &str, written: &[String]) -> Result<Vec<String>, Fault> {
    let scope = |text: &String| match text.trim() {
        scope if !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(scope.to_owned())
        }
        _ => Err((table.fault(key, format!("`{text}` is not a scope")))
            .help("give each scope its own quotes: [\"read\", \"write\"]")),
    };
    written.iter().map(scope).collect()
}

pub(super) fn headers(
    table: &KeyPath,
    written: &BTreeMap<String, String>,
    sources: &[TokenSource],
) -> Result<BTreeMap<String, Claim>, Fault> {
    let table = table.within("claim_headers");
    let mut headers = BTreeMap::new();
    for (key, claim) in written {
        let fault = |message| table.fault(key, message);
        let name = header_name(key).map_err(fault)?;
        let plain = canonical(&name);
        let holds_token = |source: &TokenSource| matches!(source, TokenSource::Header(header) if canonical(header) == plain);
        if RESERVED
            .split_whitespace()
            .any(|reserved| reserved == plain)
            || RESERVED_PREFIXES
                .iter()
                .any(|start| plain.starts_with(start))
            || sources.iter().any(holds_token)
        {
            let message = format!("`{key}` has another job, and cannot carry a claim");
            return Err(fault(message).help("choose a name such as \"x-user\""));
        }
        if headers
            .insert(name, Claim::parse(claim).map_err(fault)?)
            .is_some()
        {
            return Err(fault(format!("the header `{key}` is listed twice")));
        }
    }
    Ok(headers)
}

/// CGI-style servers read `_` and `.` in a header's name as `-`.
pub(super) fn canonical(header: &str) -> String {
    header.replace(['_', '.'], "-")
}
