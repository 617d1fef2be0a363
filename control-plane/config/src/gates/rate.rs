//! `rate_limit_*`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Auth, Claim, KeyPath, claims, header_name, kind_and_name};
use crate::diagnostic::Fault;
use crate::schema;
use crate::schema::fleet::{OnFailure, Scope};

const RPS: &str = "rate_limit_rps";
const WINDOW: &str = "rate_limit_window_secs";
const SCOPE: &str = "rate_limit_scope";
const ON_FAILURE: &str = "rate_limit_on_failure";
const TIMEOUT: &str = "rate_limit_timeout_ms";
const KEY: &str = "rate_limit_key";
const KEYS_PER_ADDRESS: &str = "rate_limit_keys_per_address";

const DAY: u32 = 86_400;

pub struct RateLimit {
    pub rate: Rate,
    pub key: RateKey,
    /// Present if all Envoys count together.
    pub global: Option<OnFailure>,
}

/// A budget of so many requests, which takes `refill` to come back from nothing.
#[derive(Clone, Copy)]
pub struct Rate {
    pub requests: u32,
    pub refill: Duration,
}

/// What makes one client.
pub enum RateKey {
    Address,
    /// All clients share one budget.
    Route,
    /// Anyone can invent values, so an address may spend only so many budgets.
    Header {
        name: String,
        per_address: u32,
    },
    Claim(Claim),
}

impl Rate {
    /// The longest that a client waits for its next request, in whole seconds.
    pub fn retry_after(self) -> u128 {
        (self.refill / self.requests)
            .as_millis()
            .div_ceil(1000)
            .max(1)
    }
}

pub(super) fn of_server(
    table: &KeyPath,
    written: &schema::Server,
) -> Result<Option<RateLimit>, Fault> {
    let rate = rate(
        table,
        written.rate_limit_rps,
        written.rate_limit_window_secs,
    )?;
    let key = RateKey::Address;
    let global = global(
        table,
        rate,
        written.rate_limit_scope,
        written.rate_limit_on_failure,
    )?;
    Ok(rate.map(|rate| RateLimit { rate, key, global }))
}

pub(super) fn of_route(
    table: &KeyPath,
    written: &schema::Route,
    has_token: bool,
    profiles: &BTreeMap<String, Auth>,
) -> Result<Option<RateLimit>, Fault> {
    let rate = rate(
        table,
        written.rate_limit_rps,
        written.rate_limit_window_secs,
    )?;
    let key = key(table, written, has_token, profiles)?;
    if rate.is_none() && written.rate_limit_key.is_some() {
        return Err(table.fault(KEY, format!("`{KEY}` needs `{RPS}`")));
    }
    let global = global(
        table,
        rate,
        written.rate_limit_scope,
        written.rate_limit_on_failure,
    )?;
    if global.is_some() && written.redirect.is_some() {
        return Err(table.fault(SCOPE, "Envoy checks no global limit for a redirect"));
    }
    Ok(rate.map(|rate| RateLimit { rate, key, global }))
}

fn global(
    table: &KeyPath,
    rate: Option<Rate>,
    scope: Option<Scope>,
    on_failure: Option<OnFailure>,
) -> Result<Option<OnFailure>, Fault> {
    match (rate, scope, on_failure) {
        (None, Some(_), _) => Err(table.fault(SCOPE, format!("`{SCOPE}` needs `{RPS}`"))),
        (_, Some(Scope::Global), _) => Ok(Some(on_failure.unwrap_or_default())),
        (.., Some(_)) => Err(table.fault(
            ON_FAILURE,
            format!("`{ON_FAILURE}` needs `{SCOPE} = \"global\"`"),
        )),
        _ => Ok(None),
    }
}

pub(super) fn timeout(table: &KeyPath, file: &schema::File) -> Result<Duration, Fault> {
    let scopes = file.route.iter().map(|route| route.rate_limit_scope);
    let mut scopes = scopes.chain([file.server.rate_limit_scope]);
    let written = file.server.rate_limit_timeout_ms;
    if written.is_some() && !scopes.any(|scope| scope == Some(Scope::Global)) {
        let message = format!("`{TIMEOUT}` needs a limit with `{SCOPE} = \"global\"`");
        return Err(table.fault(TIMEOUT, message));
    }
    let millis = table.between(TIMEOUT, written, 1..=10_000)?.unwrap_or(100);
    Ok(Duration::from_millis(millis.into()))
}

fn rate(table: &KeyPath, rps: Option<f64>, window: Option<u32>) -> Result<Option<Rate>, Fault> {
    let rps = match (rps, window) {
        (None, None) => return Ok(None),
        (None, Some(_)) => return Err(table.fault(WINDOW, format!("`{WINDOW}` needs `{RPS}`"))),
        (Some(rps), _) => rps,
    };
    if !(0.000_01..=1e6).contains(&rps) {
        let fault = table.fault(RPS, format!("`{RPS}` must be between 0.00001 and 1000000"));
        return Err(fault.help("leave it out for no limit"));
    }
    let window = table.between(WINDOW, window, 1..=DAY)?.unwrap_or(1);
    let requests = (rps * f64::from(window)).round().max(1.0);
    if requests > 1e9 {
        return Err(table.fault(WINDOW, "a window may hold at most 1000000000 requests"));
    }
    Ok(Some(Rate {
        requests: requests as u32,
        refill: Duration::from_millis((requests / rps * 1000.0).round() as u64),
    }))
}

fn key(
    table: &KeyPath,
    written: &schema::Route,
    has_token: bool,
    profiles: &BTreeMap<String, Auth>,
) -> Result<RateKey, Fault> {
    let text = written.rate_limit_key.as_deref().unwrap_or("address");
    let (kind, name) = kind_and_name(text);
    let fault = |message: String| table.fault(KEY, message);
    let per_address = written.rate_limit_keys_per_address;
    if per_address.is_some() && kind != "header" {
        let message = format!("`{KEYS_PER_ADDRESS}` needs `{KEY} = \"header:NAME\"`");
        return Err(table.fault(KEYS_PER_ADDRESS, message));
    }
    if per_address == Some(0) {
        let message = format!("`{KEYS_PER_ADDRESS}` must be at least 1");
        return Err(table.fault(KEYS_PER_ADDRESS, message));
    }
    match kind.as_str() {
        "address" if name.is_empty() => Ok(RateKey::Address),
        "route" if name.is_empty() => Ok(RateKey::Route),
        "header" => {
            let name = header_name(name).map_err(fault)?;
            let mut from_claims = profiles.values().flat_map(|auth| auth.claim_headers.keys());
            if from_claims.any(|header| claims::canonical(header) == claims::canonical(&name)) {
                let message = format!("`{name}` is counted before a token fills it");
                return Err(fault(message).help("name the claim itself: \"claim:NAME\""));
            }
            let per_address = per_address.unwrap_or(10);
            Ok(RateKey::Header { name, per_address })
        }
        "claim" if !has_token => Err(fault(
            "a claim needs an `auth_profile` for all of the route's requests".to_owned(),
        )),
        "claim" => Claim::parse(name).map(RateKey::Claim).map_err(fault),
        _ => Err(fault(format!("`{text}` is not a key"))
            .help("write \"address\", \"route\", \"header:NAME\" or \"claim:NAME\"")),
    }
}
