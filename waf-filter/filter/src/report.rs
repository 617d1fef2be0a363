//! What the client, the log and the metrics get to know of a finding.

use redan_compiler::staged::BLAMELESS_PROPERTY;
use redan_engine::{AuditRecord, Exchange, Origin, Outcome, Plan};
use redan_filter_api::{
    Attribute, Direction, HeaderMap, Level, Reply, Runtime, Stream, filter_state,
};
use redan_http::page;

use crate::host;
use crate::metrics::{EVENTS, RULE_EVENTS, RULE_MATCHES, UNJUDGED};

/// A batch of access log entries must stay below what the control plane takes.
const MAX_REPORTED_LEN: usize = 256 << 10;

/// gRPC's statuses.
pub const PERMISSION_DENIED: u8 = 7;
const RESOURCE_EXHAUSTED: u8 = 8;
const UNAVAILABLE: u8 = 14;

/// Logs and counts a request with findings, and returns its id.
pub fn event(stream: &impl Stream, exchange: &Exchange, policy_version: u64) -> String {
    let Some(outcome) = exchange.outcome() else {
        return String::new();
    };
    let request_id = audit(stream, exchange, outcome, policy_version);
    let (profile, action) = (exchange.chosen().profile().name.as_str(), outcome.name());
    EVENTS.series(&[profile, action]).increment(stream);
    for rule in exchange.rules() {
        RULE_MATCHES.series(&[profile, rule]).increment(stream);
        RULE_EVENTS
            .series(&[profile, rule, action])
            .increment(stream);
    }
    // For access logs. The request has its verdict whether or not they get it.
    let _ = stream.set_filter_state("redan_waf", outcome.name().as_bytes());
    request_id
}

/// Logs a request's audit record, and returns its id.
pub fn audit(
    stream: &impl Stream,
    exchange: &Exchange,
    outcome: Outcome,
    policy_version: u64,
) -> String {
    let request_id = request_id(stream, exchange.request().header("x-request-id"));
    let origin = Origin {
        client: &host::client(stream).unwrap_or_default(),
        route: &stream.attribute(Attribute::RouteName).unwrap_or_default(),
        request_id: &request_id,
        policy_version,
        unix_millis: stream.now().as_millis() as u64,
    };
    let record = AuditRecord::new(exchange, outcome, origin).to_line();
    stream.log(Level::Warn, &record);
    // The control plane learns of it through an access log, if the node has one for that.
    if record.len() <= MAX_REPORTED_LEN {
        let _ = stream.set_filter_state(filter_state::AUDIT_RECORD, record.as_bytes());
    }
    request_id
}

/// Keeps the request's block out of its client's score.
pub fn spare_client(stream: &impl Stream) {
    let _ = stream.set_filter_state(BLAMELESS_PROPERTY, b"1");
}

/// Envoy's id. A client may have chosen it, so one that is not plain is replaced, not echoed.
fn request_id(host: &impl Runtime, given: Option<&[u8]>) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    match given {
        Some(id) if (1..=128).contains(&id.len()) && id.iter().all(is_plain) => {
            String::from_utf8_lossy(id).into_owned()
        }
        _ => {
            let mut random = [0; 16];
            let _ = host.fill_random(&mut random);
            format!("{:032x}", u128::from_le_bytes(random))
        }
    }
}

/// Why a request is refused although no rule has judged it.
#[derive(Clone, Copy)]
pub enum Unjudged {
    Unreadable,
    AmbiguousUrl,
    /// They follow a body that can no longer be put back.
    Trailers(Direction),
}

/// Logs and counts such a request, and returns its refusal.
pub fn unjudged(stream: &impl Stream, why: Unjudged, plan: Option<&Plan>) -> Box<Reply> {
    let trailers = "undeclared trailers follow a body without a length; raise host_buffer_kb";
    let (status, reason, cause) = match why {
        Unjudged::Unreadable => (500, "unreadable", "it could not be read"),
        Unjudged::AmbiguousUrl => (
            400,
            "ambiguous-url",
            "its profile depends on how its host or path is read",
        ),
        Unjudged::Trailers(Direction::Request) => (413, "request-trailers", trailers),
        Unjudged::Trailers(Direction::Response) => (502, "response-trailers", trailers),
    };
    let request_id = request_id(
        stream,
        stream.header(HeaderMap::Request, "x-request-id").as_deref(),
    );
    stream.log(
        Level::Warn,
        &format!("redan-waf: refused request {request_id}: {cause}"),
    );
    UNJUDGED.series(&[reason]).increment(stream);
    let accept = stream.header(HeaderMap::Request, "accept");
    refusal(status, None, &request_id, template(plan, accept.as_deref()))
}

/// The template of the page, if the client is a browser.
pub fn template<'a>(plan: Option<&'a Plan>, accept: Option<&[u8]>) -> Option<&'a str> {
    let own = plan.and_then(|plan| plan.error_page.as_deref());
    page::is_wanted(accept?).then_some(own.unwrap_or(page::BUILT_IN))
}

/// Neither text may need escaping.
pub fn json_error(error: &str, request_id: &str) -> String {
    format!("{{\"error\":\"{error}\",\"request_id\":\"{request_id}\"}}\n")
}

pub fn refusal(
    status: u16,
    location: Option<&[u8]>,
    request_id: &str,
    template: Option<&str>,
) -> Box<Reply> {
    let (error, grpc_status) = match status {
        408 => ("request too slow", RESOURCE_EXHAUSTED),
        413 => ("request too large", RESOURCE_EXHAUSTED),
        415 => ("unsupported content type or encoding", PERMISSION_DENIED),
        503 => ("try again later", UNAVAILABLE),
        _ => ("request blocked", PERMISSION_DENIED),
    };
    let values = page::Values {
        status: &status.to_string(),
        message: error,
        request_id,
    };
    let (content_type, body) = match template {
        Some(template) => (page::CONTENT_TYPE, page::render(template, values)),
        None => ("application/json", json_error(error, request_id)),
    };
    // A rule may put any bytes of the request into the URL.
    let escape = |&byte: &u8| match byte.is_ascii_graphic() {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let location = location.map(|url| url.iter().take(8192).map(escape).collect::<String>());
    let mut headers: Vec<(&[u8], &[u8])> = vec![
        (b"content-type", content_type.as_bytes()),
        (b"cache-control", b"no-store"),
        (b"x-request-id", request_id.as_bytes()),
    ];
    headers.extend(
        location
            .iter()
            .map(|url| (&b"location"[..], url.as_bytes())),
    );
    // Envoy would send a body even where the status forbids one.
    let body = if matches!(status, 204 | 304) {
        String::new()
    } else {
        body
    };
    let mut reply = Reply::new(status, "redan_waf_block", &headers, body);
    reply.grpc_status = Some(grpc_status);
    reply
}
