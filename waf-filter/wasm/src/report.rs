//! What the client, the log and the metrics get to know of a finding.

use redan_compiler::staged::BLAMELESS_PROPERTY;
use redan_engine::{AuditRecord, Exchange, Origin, Outcome};
use redan_filter_support::{
    HeaderMap, Level, Metric, Property, Reply, fill_random, log, now, set_property,
};

/// Logs and counts a request with findings, and returns its id.
pub fn event(exchange: &Exchange, policy_version: u64) -> String {
    let Some(outcome) = exchange.outcome() else {
        return String::new();
    };
    let request_id = audit(exchange, outcome, policy_version);
    let profile = ("profile", exchange.chosen().profile().name.as_str());
    Metric::new(
        "redan_waf_events_total",
        &[profile, ("action", outcome.name())],
    )
    .increment();
    for rule in exchange.rules() {
        Metric::new("redan_waf_rule_matches_total", &[profile, ("rule", rule)]).increment();
        let labels = [profile, ("rule", rule), ("action", outcome.name())];
        Metric::new("redan_waf_rule_events_total", &labels).increment();
    }
    // For access logs. The request has its verdict whether or not they get it.
    let _ = set_property("redan_waf", outcome.name().as_bytes());
    request_id
}

/// Logs a request's audit record, and returns its id.
pub fn audit(exchange: &Exchange, outcome: Outcome, policy_version: u64) -> String {
    let request_id = request_id(exchange.request().header("x-request-id"));
    let origin = Origin {
        client: &crate::host::client().unwrap_or_default(),
        route: &Property::ROUTE_NAME.get().unwrap_or_default(),
        request_id: &request_id,
        policy_version,
        unix_millis: now().unwrap_or_default().as_millis() as u64,
    };
    log(
        Level::Warn,
        AuditRecord::new(exchange, outcome, origin).to_line(),
    );
    request_id
}

/// Keeps the request's block out of its client's score.
pub fn spare_client() {
    let _ = set_property(BLAMELESS_PROPERTY, b"1");
}

/// Envoy's id. A client may have chosen it, so one that is not plain is replaced, not echoed.
fn request_id(given: Option<&[u8]>) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    match given {
        Some(id) if (1..=128).contains(&id.len()) && id.iter().all(is_plain) => {
            String::from_utf8_lossy(id).into_owned()
        }
        _ => {
            let mut random = [0; 16];
            let _ = fill_random(&mut random);
            format!("{:032x}", u128::from_le_bytes(random))
        }
    }
}

/// Why a request is refused although no rule has judged it.
#[derive(Clone, Copy)]
pub enum Obstacle {
    Unreadable,
    AmbiguousUrl,
    RequestTrailers,
    ResponseTrailers,
}

pub fn turn_away(obstacle: Obstacle) {
    let stranded = "undeclared trailers follow a body without a length; raise host_buffer_kb";
    let (status, reason, cause) = match obstacle {
        Obstacle::Unreadable => (500, "unreadable", "Envoy did not give its headers"),
        Obstacle::AmbiguousUrl => (
            400,
            "ambiguous-url",
            "its profile depends on how its host or path is read",
        ),
        Obstacle::RequestTrailers => (413, "request-trailers", stranded),
        Obstacle::ResponseTrailers => (502, "response-trailers", stranded),
    };
    let request_id = request_id(HeaderMap::Request.get("x-request-id").ok().as_deref());
    log(
        Level::Warn,
        format!("redan-waf: refused request {request_id}: {cause}"),
    );
    Metric::new("redan_waf_unjudged_total", &[("reason", reason)]).increment();
    refuse(status, None, &request_id);
}

pub fn refuse(status: u16, location: Option<&[u8]>, request_id: &str) {
    const PERMISSION_DENIED: u8 = 7;
    const RESOURCE_EXHAUSTED: u8 = 8;
    const UNAVAILABLE: u8 = 14;
    let (error, grpc_status) = match status {
        408 => ("request too slow", RESOURCE_EXHAUSTED),
        413 => ("request too large", RESOURCE_EXHAUSTED),
        415 => ("unsupported content type or encoding", PERMISSION_DENIED),
        503 => ("try again later", UNAVAILABLE),
        _ => ("request blocked", PERMISSION_DENIED),
    };
    let body = format!("{{\"error\":\"{error}\",\"request_id\":\"{request_id}\"}}\n");
    // A rule may put any bytes of the request into the URL.
    let escape = |&byte: &u8| match byte.is_ascii_graphic() {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let location = location.map(|url| url.iter().take(8192).map(escape).collect::<String>());
    let mut headers: Vec<(&[u8], &[u8])> = vec![
        (b"content-type", b"application/json"),
        (b"cache-control", b"no-store"),
        (b"x-request-id", request_id.as_bytes()),
    ];
    headers.extend(
        location
            .iter()
            .map(|url| (&b"location"[..], url.as_bytes())),
    );
    let reply = Reply {
        status,
        details: "redan_waf_block",
        headers: &headers,
        // Envoy would send a body even where the status forbids one.
        body: if matches!(status, 204 | 304) {
            &[]
        } else {
            body.as_bytes()
        },
        grpc_status: Some(grpc_status),
    };
    // The stream stays paused if this fails, so the request still goes nowhere.
    if let Err(error) = reply.send() {
        log(
            Level::Error,
            format!("redan-waf: cannot send the refusal: {error}"),
        );
    }
}
