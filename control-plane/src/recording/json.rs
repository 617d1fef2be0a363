//! Logs with one JSON object on a line: ours, Envoy's, Istio's, Envoy Gateway's and nginx's.

use serde_json::{Map, Value};

use super::{Gap, Piece, Record, Request, SOME_AGENT, address, rfc3339};

const METHOD: &[&str] = &["method", "request_method", "http_method", ":method"];
const TARGET: &[&str] = &[
    "x-envoy-origin-path",
    "request_uri",
    "path",
    ":path",
    "uri",
    "url",
];
const QUERY: &[&str] = &["args", "query_string", "query"];
const HOST: &[&str] = &["authority", ":authority", "host", "http_host"];
const CLIENT: &[&str] = &[
    "client",
    "downstream_remote_address",
    "remote_addr",
    "client_ip",
];
const TIME: &[&str] = &["time", "start_time", "timestamp", "time_iso8601"];
const HEADERS: [(&str, &[&str]); 2] = [
    (
        "user-agent",
        &["user_agent", "user-agent", "http_user_agent"],
    ),
    ("referer", &["referer", "http_referer"]),
];

pub(super) fn parse(line: &[u8]) -> Result<Record, String> {
    let object: Map<String, Value> =
        serde_json::from_slice(line).map_err(|_| "the line is not a whole JSON object")?;
    // Envoy writes a dash for what it lacks.
    let get = |names: &[&str]| {
        let mut texts = names.iter().filter_map(|name| object.get(*name)?.as_str());
        texts.find(|text| !matches!(*text, "" | "-"))
    };
    // Docker wraps each line of a container's output.
    if let Some(inner) = get(&["log"]).filter(|_| object.contains_key("stream")) {
        return Piece::Line(inner.trim().into()).parse();
    }
    let event = get(&["event"]);
    if event == Some("waf") {
        let event = serde_json::from_slice(line).map_err(|_| "the audit record is incomplete")?;
        return Ok(Record::Event(event));
    }
    let (Some(method), Some(target)) = (get(METHOD), get(TARGET)) else {
        return match METHOD.iter().any(|name| object.get(*name).is_some()) && get(METHOD).is_none()
        {
            true => Ok(Record::Other("connections without a request")),
            false => Err("the object has no `method` and `path`".to_owned()),
        };
    };
    let protocol = get(&["protocol", "server_protocol"]).unwrap_or_default();
    let query = get(QUERY).filter(|_| !target.contains('?'));
    let query = query.map(|query| format!("?{}", query.trim_start_matches('?')));
    let url = format!("{target}{}", query.unwrap_or_default());
    let mut request = Request::new(method, url.as_bytes(), protocol)?;
    let has = |names: &[&str]| names.iter().any(|name| object.contains_key(*name));
    request.host = get(HOST).map(str::to_owned).or(request.host);
    request.client = get(CLIENT).and_then(address);
    request.time = get(TIME).and_then(rfc3339);
    request.envoy_route = get(&["route_name"]).map(str::to_owned);
    if get(&["scheme"]) == Some("https") {
        request.scheme = "https";
    }
    for (name, keys) in HEADERS {
        if let Some(value) = get(keys) {
            request.add_header(name, value.as_bytes());
        }
    }
    if !has(HEADERS[0].1) {
        request.add_header("user-agent", SOME_AGENT);
    }
    // nginx's `$uri` ends before the query.
    let is_bare = has(&["uri"]) && !has(&["request_uri"]) && !has(QUERY) && !url.contains('?');
    if is_bare || object.get("query_logged") == Some(&Value::Bool(false)) {
        request.gaps.push(Gap::Query);
    }
    let received = object.get("bytes_received");
    let received =
        received.and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    Ok(request.complete_from_log(received.map(|count| count > 0)))
}
