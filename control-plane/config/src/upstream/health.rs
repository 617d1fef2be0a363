//! When an endpoint is taken out, and when a request is tried again.

use std::ops::Range;
use std::time::Duration;

use super::{Endpoint, Form, KeyPath, host_header};
use crate::diagnostic::Fault;
use crate::schema::{self, Failures, Protocol};

pub struct HealthCheck {
    pub probe: Probe,
    pub host: Option<String>,
    pub interval: Duration,
    pub timeout: Duration,
    pub failures: u32,
}

pub enum Probe {
    Connect,
    Get {
        path: String,
        statuses: Vec<Range<u16>>,
    },
    Grpc {
        service: String,
    },
}

pub struct Breaker {
    pub failures: u32,
    pub counts: Failures,
    pub open: Duration,
}

#[derive(Clone, Copy)]
pub struct Retries {
    pub attempts: u32,
    pub budget_percent: u32,
    pub budget_min: u32,
}

const IS_OFF: &str = "has `enabled = false`, so its other keys have no effect";

pub(super) fn check(
    place: &KeyPath,
    upstream: &schema::Upstream,
    form: Form,
) -> Result<Option<HealthCheck>, Fault> {
    let unwritten = schema::HealthCheck::default();
    let written = match (&upstream.health_check, form) {
        (None, Form::Url) => return Ok(None),
        (written, _) => written.as_ref().unwrap_or(&unwritten),
    };
    if written.enabled == Some(false) {
        let off = schema::HealthCheck {
            enabled: Some(false),
            ..Default::default()
        };
        let keys = [("health_check", *written != off)];
        return place.refuse(&keys, IS_OFF).map(|()| None);
    }
    let place = place.within("health_check");
    let host = written.host.as_deref();
    Ok(Some(HealthCheck {
        probe: probe(&place, written, upstream.protocol)?,
        host: (host.map(|host| host_header(&place, "host", host))).transpose()?,
        interval: (place.seconds("interval_secs", written.interval_secs)?)
            .unwrap_or(Duration::from_secs(2)),
        timeout: (place.seconds("timeout_secs", written.timeout_secs)?)
            .unwrap_or(Duration::from_secs(1)),
        failures: (place.number("failures", written.failures, 1..=1000)?).unwrap_or(2),
    }))
}

fn probe(
    place: &KeyPath,
    written: &schema::HealthCheck,
    protocol: Protocol,
) -> Result<Probe, Fault> {
    let has_no_path = written.path.is_none();
    let statuses = [("statuses", written.statuses.is_some() && has_no_path)];
    place.refuse(&statuses, "needs a `path`")?;
    let is_plain = |text: &str| text.bytes().all(|b| b.is_ascii_graphic() && b != b'#');
    let grpc = |message| Err(place.fault("grpc_service", message));
    match (
        written.path.as_deref().map(str::trim),
        &written.grpc_service,
    ) {
        (Some(_), Some(_)) => grpc("a probe has `path` or `grpc_service`, not both"),
        (None, Some(_)) if protocol != Protocol::Http2 => {
            grpc("`grpc_service` needs `protocol = \"http2\"`")
        }
        (None, Some(service)) => Ok(Probe::Grpc {
            service: service.trim().to_owned(),
        }),
        (Some(path), None) if path.starts_with('/') && is_plain(path) => Ok(Probe::Get {
            path: path.to_owned(),
            statuses: passing(place, written.statuses.as_deref())?,
        }),
        (Some(_), None) => {
            let message = "`path` starts with `/`, and has no spaces, `#` or letters beyond ASCII";
            Err(place.fault("path", message))
        }
        (None, None) => {
            let host = [("host", written.host.is_some())];
            place.refuse(&host, "needs `path` or `grpc_service`")?;
            Ok(Probe::Connect)
        }
    }
}

fn passing(place: &KeyPath, written: Option<&[u16]>) -> Result<Vec<Range<u16>>, Fault> {
    match written {
        None => Ok(std::iter::once(200..300).collect()),
        Some(list) if !list.is_empty() && list.iter().all(|s| (200..600).contains(s)) => {
            Ok(list.iter().map(|&status| status..status + 1).collect())
        }
        Some(_) => Err(place.fault("statuses", "`statuses` lists numbers from 200 to 599")),
    }
}

pub(super) fn breaker(
    place: &KeyPath,
    upstream: &schema::Upstream,
    form: Form,
) -> Result<Option<Breaker>, Fault> {
    let unwritten = schema::CircuitBreaker::default();
    let written = match (&upstream.circuit_breaker, form) {
        (None, Form::Url) => return Ok(None),
        (written, _) => written.as_ref().unwrap_or(&unwritten),
    };
    if written.enabled == Some(false) {
        let off = schema::CircuitBreaker {
            enabled: Some(false),
            ..Default::default()
        };
        let keys = [("circuit_breaker", *written != off)];
        return place.refuse(&keys, IS_OFF).map(|()| None);
    }
    let place = place.within("circuit_breaker");
    Ok(Some(Breaker {
        failures: (place.number("failures", written.failures, 1..=1000)?).unwrap_or(5),
        counts: written.counts.unwrap_or_default(),
        open: (place.seconds("open_secs", written.open_secs)?).unwrap_or(Duration::from_secs(1)),
    }))
}

pub(super) fn retries(
    place: &KeyPath,
    written: &schema::Upstream,
    form: Form,
    endpoints: &[Endpoint],
) -> Result<Option<Retries>, Fault> {
    let (percent, min) = (written.retry_budget_percent, written.retry_budget_min);
    let attempts = match (place.number("retries", written.retries, 0..=10)?, form) {
        (Some(attempts), _) => Some(attempts),
        (None, Form::Url) => None,
        // A name may stand for any number of servers.
        (None, Form::Pool) if endpoints.iter().any(Endpoint::has_name) => Some(2),
        (None, Form::Pool) => Some((endpoints.len() as u32 - 1).min(2)),
    };
    if attempts.is_none() || written.retries == Some(0) {
        let keys = [
            ("retry_budget_percent", percent.is_some()),
            ("retry_budget_min", min.is_some()),
        ];
        place.refuse(&keys, "has no effect without `retries`")?;
    }
    let budget_percent = (place.number("retry_budget_percent", percent, 0..=100)?).unwrap_or(20);
    Ok(attempts.map(|attempts| Retries {
        attempts,
        budget_percent,
        budget_min: min.unwrap_or(100),
    }))
}
