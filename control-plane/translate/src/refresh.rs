//! The way by which the cache refreshes a stale response: a cluster that leads to a listener inside
//! Envoy, which treats the call as the client's route would.
//! An Envoy whose bootstrap lacks them refreshes in line.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::{
    self as envoy, HeaderMatcher, RouteConfiguration, VirtualHost,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use redan_cache_core::{CLIENT_HEADER, ENCODING_HEADER, LOCAL_REPLY_HEADER, ROUTE_HEADER};
use redan_config::{Config, FilterRuntime, Route, XffMode};
use serde_json::{Value, json};

use crate::cluster::{UNAVAILABLE, UNAVAILABLE_FLAGS};
use crate::internal::{self, MAX_HEADERS, MAX_HEADERS_KB};
use crate::proto::{cel_text, set_header, string_matcher};
use crate::{action, cache, forwarding, gates, security_headers};

/// Of the cluster, the listener and its route table.
pub const NAME: &str = cache::REFRESH_CLUSTER;

/// What the listener, the filters and Envoy's client add to the client's headers. Applications
/// grant privileges for `x-envoy-internal`.
const CALL_HEADERS: [&str; 9] = [
    "early-data",
    "x-redan-authenticated",
    "x-redan-peer",
    "x-redan-rate-key",
    forwarding::LAST_RESORT,
    ROUTE_HEADER,
    CLIENT_HEADER,
    "x-envoy-internal",
    "x-envoy-expected-rq-timeout-ms",
];

pub fn table(config: &Config) -> RouteConfiguration {
    let mut cached: Vec<_> = (config.routes.iter())
        .filter(|route| route.cache_profile.is_some())
        .collect();
    cached.sort_by_key(|route| &route.name);
    let client = format!("%REQ({CLIENT_HEADER})%");
    let (added, removed) = match (config.server.xff_mode, config.process.filter_runtime) {
        // Envoy has added its own address to a module's call, so the client's takes that place.
        (XffMode::Append, FilterRuntime::Native) => {
            let [name, earlier, group] =
                ["x-forwarded-for", r"^(\C*,)?[^,]*$", r"\1"].map(cel_text);
            let whole =
                format!("%CEL(re.extract(request.headers[{name}], {earlier}, {group}))%{client}");
            forwarding::forwarded_for(XffMode::Rewrite, &client, &whole)
        }
        (mode, _) => forwarding::forwarded_for(mode, &client, &client),
    };
    RouteConfiguration {
        name: NAME.to_owned(),
        virtual_hosts: vec![VirtualHost {
            name: NAME.to_owned(),
            domains: vec!["*".to_owned()],
            routes: cached
                .into_iter()
                .flat_map(|route| refreshing(config, route))
                .collect(),
            // Envoy applies these before the table's, while the client's header is still there.
            request_headers_to_add: added,
            request_headers_to_remove: removed,
            ..Default::default()
        }],
        request_headers_to_remove: CALL_HEADERS.map(str::to_owned).into(),
        ..Default::default()
    }
}

/// The client's route, chosen by its name.
fn refreshing(config: &Config, route: &Route) -> impl Iterator<Item = envoy::Route> + use<> {
    let name = string_matcher(MatchPattern::Exact(route.name.clone()));
    let named = HeaderMatcher {
        name: ROUTE_HEADER.to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(name)),
        ..Default::default()
    };
    // The answer is stored without passing the client's table, so it gets that table's headers here.
    let edits = &route.action.response_headers;
    let mut secure = security_headers::of_route(config, route);
    let is_edited = |name: &str| edits.gives(name) || edits.replaces(name);
    secure.retain(|option| {
        option.append_action() != HeaderAppendAction::AddIfAbsent
            || !option.header.iter().any(|h| is_edited(&h.key))
    });
    let removed = [
        security_headers::removed(config),
        gates::removed(config, route),
    ]
    .concat();
    action::entries(config, route, cache::stamped_edits(config, route))
        .into_iter()
        .map(move |mut entry| {
            let matcher = entry.r#match.get_or_insert_default();
            matcher.headers.push(named.clone());
            entry.response_headers_to_remove.extend(removed.clone());
            let added = &mut entry.response_headers_to_add;
            added.extend(secure.clone());
            added.iter_mut().for_each(spare_stored_values);
            added.push(set_header(ENCODING_HEADER, "%RESP(transfer-encoding)%"));
            entry
        })
}

/// A 304's headers replace their stored namesakes. So a header that is added beside the origin's
/// values, or for lack of them, must stay out of a 304 that does not repeat those.
fn spare_stored_values(option: &mut HeaderValueOption) {
    use HeaderAppendAction::{AddIfAbsent, AppendIfExistsOrAdd};
    let depends_on_origin = matches!(option.append_action(), AppendIfExistsOrAdd | AddIfAbsent);
    if let Some(header) = option.header.as_mut().filter(|_| depends_on_origin) {
        let (name, value) = (
            cel_text(&header.key),
            cel_text(&header.value.replace("%%", "%")),
        );
        header.value =
            format!("%CEL(response.code != 304 || {name} in response.headers ? {value} : '')%");
    }
}

/// All refreshes of a worker share a connection, which one malformed message must not close.
fn http2() -> Value {
    json!({"override_stream_error_on_invalid_http_message": true})
}

pub fn listener(ads: &Value) -> Value {
    let is_local = json!([{"header": {"key": LOCAL_REPLY_HEADER, "value": "1"}}]);
    let settings = json!({
        "codec_type": "HTTP2",
        "http2_protocol_options": http2(),
        "local_reply_config": {"mappers": [{
            "filter": {"response_flag_filter": {"flags": UNAVAILABLE_FLAGS}},
            "body": {"inline_string": UNAVAILABLE},
            "headers_to_add": is_local,
        }, {
            "filter": {"status_code_filter": {"comparison": {
                "op": "GE",
                "value": {"default_value": 0, "runtime_key": "redan.any_status"},
            }}},
            "headers_to_add": is_local,
        }]},
    });
    internal::listener(NAME, ads, settings)
}

pub fn cluster() -> Value {
    let options = json!({
        "common_http_protocol_options": {
            "max_headers_count": MAX_HEADERS,
            "max_response_headers_kb": MAX_HEADERS_KB,
        },
        "explicit_http_config": {"http2_protocol_options": http2()},
    });
    internal::cluster(NAME, options)
}
