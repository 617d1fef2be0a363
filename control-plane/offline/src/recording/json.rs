//! Logs with one JSON object on a line: ours, and those of proxies, of clouds' load balancers and of
//! ModSecurity.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::words::common_time;
use super::{MissingPart, Record, Request, SOME_AGENT, address, rfc3339};

// Keys are compared in lower case and without punctuation, since users choose their own.
const METHOD: &[&str] = &[
    "method",
    "requestmethod",
    "httpmethod",
    "verb",
    "clientrequestmethod",
];
/// Those that always have the query come first.
const TARGET: &[&str] = &[
    "xenvoyoriginpath",
    "originalrequesturiwithargs",
    "clientrequesturi",
    "requesturi",
    "requesturl",
    "path",
    "requestpath",
    "uri",
    "url",
];
const WHOLE_TARGETS: usize = 5;
/// nginx's `$request`: the method, the target and the protocol.
const LINE: &[&str] = &["request", "requestline"];
const QUERY: &[&str] = &[
    "args",
    "querystring",
    "query",
    "requestquery",
    "requestargs",
    "requestquerystring",
    "uriquery",
    "urlquery",
    "queryparams",
];
const HOST: &[&str] = &[
    "authority",
    "originalhost",
    "clientrequesthost",
    "host",
    "httphost",
    "vhost",
    "requesthost",
    "servername",
];
const PROTOCOL: &[&str] = &[
    "protocol",
    "serverprotocol",
    "requestproto",
    "requestprotocol",
    "proto",
    "httpversion",
];
const CLIENT: &[&str] = &[
    "client",
    "downstreamremoteaddress",
    "remoteaddr",
    "clientip",
    "clienthost",
    "remoteip",
    "remoteaddress",
];
const TIME: &[&str] = &[
    "time",
    "starttime",
    "timestamp",
    "timeiso8601",
    "startutc",
    "edgestarttimestamp",
];
const HEADERS: [(&str, &[&str]); 2] = [
    (
        "user-agent",
        &[
            "useragent",
            "httpuseragent",
            "requestuseragent",
            "clientrequestuseragent",
        ],
    ),
    (
        "referer",
        &[
            "referer",
            "httpreferer",
            "httpreferrer",
            "referrer",
            "requestreferer",
            "clientrequestreferer",
        ],
    ),
];
/// Only nginx's logs have these, and their `path` is `$uri`.
const OF_NGINX: &[&str] = &["uri", "remoteaddr", "vhost", "httpuseragent", "requesttime"];

/// Objects whose members count as the line's own.
const NESTED: [&str; 4] = ["request", "httprequest", "properties", "transaction"];

/// The members of the innermost object win.
fn flatten(object: Map<String, Value>, all: &mut HashMap<String, Value>) {
    let mut nested = Vec::new();
    for (key, value) in object {
        match (plain(&key), value) {
            (key, Value::Object(inner)) if NESTED.contains(&key.as_str()) => nested.push(inner),
            (key, value) => _ = all.insert(key, value),
        }
    }
    nested.into_iter().for_each(|inner| flatten(inner, all));
}

/// Caddy lists each header's lines, and ModSecurity 2 the pieces of a body.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    let list = value.as_array().into_iter().flatten();
    list.chain([value]).filter_map(Value::as_str)
}

fn plain(key: &str) -> String {
    let letters = key.chars().filter(char::is_ascii_alphanumeric);
    letters.map(|c| c.to_ascii_lowercase()).collect()
}

pub(super) fn parse(line: &[u8], members: Map<String, Value>) -> Result<Record, String> {
    let has_nested_request = [members.get("request"), members.get("transaction")]
        .into_iter()
        .flatten()
        .any(Value::is_object);
    let mut object = HashMap::new();
    flatten(members, &mut object);
    // Envoy writes a dash for what it lacks.
    let get = |names: &[&str]| {
        let mut texts = names.iter().filter_map(|name| object.get(*name)?.as_str());
        texts.find(|text| !matches!(*text, "" | "-"))
    };
    let event = get(&["event"]);
    if event == Some("waf") {
        let event = serde_json::from_slice(line).map_err(|_| "the audit record is incomplete")?;
        return Ok(Record::Event(event));
    }
    let mut words = get(LINE).unwrap_or_default().split(' ');
    let line = (
        words.next(),
        words.next_back(),
        Vec::from_iter(words).join(" "),
    );
    let in_line = Some(line.2.as_str()).filter(|target| !target.is_empty());
    let whole = get(&TARGET[..WHOLE_TARGETS]).or(in_line);
    let method = get(METHOD).or(in_line.and(line.0));
    let (Some(method), Some(target)) = (method, whole.or_else(|| get(TARGET))) else {
        return match METHOD.iter().any(|name| object.contains_key(*name)) && get(METHOD).is_none() {
            true => Ok(Record::Other("connections without a request")),
            false => Err("the object has no `method` and `path`".to_owned()),
        };
    };
    let protocol = get(PROTOCOL).or(in_line.and(line.1)).unwrap_or_default();
    let url = match get(QUERY).map(|query| query.trim_start_matches('?')) {
        Some(query)
            if whole.is_some() && target.contains('?')
                || target.ends_with(&format!("?{query}")) =>
        {
            target.to_owned()
        }
        // nginx's `$uri` is decoded, so a `?` in it is part of the path.
        Some(query) => format!("{}?{query}", target.replace('?', "%3F")),
        None => target.to_owned(),
    };
    let mut request = Request::new(method, url.as_bytes(), protocol)?;
    let has = |names: &[&str]| names.iter().any(|name| object.contains_key(*name));
    request.host = get(HOST).map(str::to_owned).or(request.host);
    request.client = get(CLIENT).and_then(address);
    let seconds = || Some(object.get("ts")?.as_f64()? as i64);
    request.time =
        (get(TIME).and_then(|time| rfc3339(time).or_else(|| common_time(time)))).or_else(seconds);
    request.envoy_route = get(&["routename"]).map(str::to_owned);
    if get(&["scheme"]) == Some("https") {
        request.scheme = "https";
    }
    if let Some(Value::Object(headers)) = object.get("headers").filter(|_| has_nested_request) {
        for (name, lines) in headers {
            texts(lines).for_each(|value| request.add_header(name, value.as_bytes()));
        }
        let body = object
            .get("body")
            .map(|body| String::from_iter(texts(body)).into());
        return Ok(request.complete_with_headers(body));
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
    let is_bare = has(OF_NGINX) && whole.is_none() && !has(QUERY) && !url.contains('?');
    if is_bare || object.get("querylogged") == Some(&Value::Bool(false)) {
        request.gaps.push(MissingPart::Query);
    }
    let received = object.get("bytesreceived");
    let received =
        received.and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    Ok(request.complete_from_log(received.map(|count| count > 0)))
}
