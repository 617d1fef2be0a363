//! Shows a snapshot as indented text: only the fields that are set, with each `Any` opened.
//!
//! prost has no reflection, so this goes by a message's `Debug` form.

use envoy_types::pb::envoy::config::{cluster, core, endpoint, listener, route};
use envoy_types::pb::envoy::extensions::filters::http;
use envoy_types::pb::envoy::{self, extensions};
use envoy_types::pb::google::protobuf::BytesValue;
use prost::{Message, Name};

use crate::{Kind, Snapshot};

/// Longer bytes are a module or compiled rules, which change with every edit of a filter.
const MAX_BYTES: usize = 4096;

pub fn of(snapshot: &Snapshot) -> String {
    let mut lines = Vec::new();
    for kind in Kind::ALL {
        for resource in snapshot.resources(kind) {
            lines.push(format!("{} {}", kind.service(), resource.name));
            lines.extend(indented(open(kind.type_url(), &resource.value)));
        }
    }
    lines.join("\n") + "\n"
}

fn open(url: &str, bytes: &[u8]) -> Vec<String> {
    macro_rules! decode_as {
        ($($message:ty),* $(,)?) => {$(
            if url == <$message>::type_url() {
                return value(&mut &*format!("{:?}", <$message>::decode(bytes).unwrap()));
            }
        )*};
    }
    decode_as![
        BytesValue,
        cluster::v3::Cluster,
        core::v3::TypedExtensionConfig,
        endpoint::v3::ClusterLoadAssignment,
        listener::v3::Listener,
        route::v3::RouteConfiguration,
        extensions::transport_sockets::tls::v3::Secret,
        envoy::config::rbac::v3::Action,
        envoy::config::route::v3::FilterConfig,
        envoy::config::trace::v3::OpenTelemetryConfig,
        extensions::access_loggers::file::v3::FileAccessLog,
        extensions::access_loggers::filters::cel::v3::ExpressionFilter,
        extensions::access_loggers::grpc::v3::HttpGrpcAccessLogConfig,
        extensions::access_loggers::stats::v3::Config,
        extensions::access_loggers::stream::v3::StdoutAccessLog,
        extensions::common::matching::v3::ExtensionWithMatcher,
        extensions::compression::brotli::compressor::v3::Brotli,
        extensions::compression::gzip::compressor::v3::Gzip,
        extensions::compression::zstd::compressor::v3::Zstd,
        extensions::filters::common::matcher::action::v3::SkipFilter,
        http::basic_auth::v3::BasicAuth,
        http::compressor::v3::Compressor,
        http::compressor::v3::CompressorPerRoute,
        http::cors::v3::Cors,
        http::cors::v3::CorsPolicy,
        http::credential_injector::v3::CredentialInjector,
        http::ext_authz::v3::ExtAuthz,
        http::header_mutation::v3::HeaderMutation,
        http::header_mutation::v3::HeaderMutationPerRoute,
        http::ip_tagging::v3::IpTagging,
        http::jwt_authn::v3::JwtAuthentication,
        http::jwt_authn::v3::PerRouteConfig,
        http::local_ratelimit::v3::LocalRateLimit,
        http::oauth2::v3::OAuth2,
        http::ratelimit::v3::RateLimit,
        http::ratelimit::v3::RateLimitPerRoute,
        http::rbac::v3::Rbac,
        http::rbac::v3::RbacPerRoute,
        http::router::v3::Router,
        http::upstream_codec::v3::UpstreamCodec,
        http::wasm::v3::Wasm,
        extensions::filters::listener::proxy_protocol::v3::ProxyProtocol,
        extensions::filters::network::http_connection_manager::v3::HttpConnectionManager,
        extensions::filters::network::wasm::v3::Wasm,
        extensions::http::early_header_mutation::header_mutation::v3::HeaderMutation,
        extensions::http::injected_credentials::generic::v3::Generic,
        extensions::http::original_ip_detection::custom_header::v3::CustomHeaderConfig,
        extensions::http::original_ip_detection::xff::v3::XffConfig,
        extensions::matching::common_inputs::network::v3::DirectSourceIpInput,
        extensions::matching::common_inputs::network::v3::SourceIpInput,
        extensions::matching::input_matchers::ip::v3::Ip,
        extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate,
        extensions::retry::priority::previous_priorities::v3::PreviousPrioritiesConfig,
        extensions::transport_sockets::quic::v3::QuicDownstreamTransport,
        extensions::transport_sockets::tls::v3::DownstreamTlsContext,
        extensions::transport_sockets::tls::v3::UpstreamTlsContext,
        extensions::upstreams::http::v3::HttpProtocolOptions,
        envoy::r#type::matcher::v3::HttpRequestHeaderMatchInput,
    ];
    // The CEL matchers are private to their module, and stay bytes.
    assert!(
        url.is_empty() || url.contains("/xds.type.matcher."),
        "add {url} to the list"
    );
    vec![text(bytes)]
}

fn text(bytes: &[u8]) -> String {
    match bytes.len() > MAX_BYTES || bytes.starts_with(b"\0") {
        true => "(binary)".to_owned(),
        false => format!("'{}'", bytes.escape_ascii()).replace("\\\"", "\""),
    }
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

fn labelled(label: &str, lines: Vec<String>) -> Vec<String> {
    let is_flat = lines.iter().all(|line| !line.starts_with(' '));
    match &lines[..] {
        [] => lines,
        [only] => vec![format!("{label} {only}")],
        _ if is_flat && lines.concat().len() < 120 => {
            vec![format!("{label} {{{}}}", lines.join(", "))]
        }
        _ => Vec::from_iter([label.to_owned()].into_iter().chain(indented(lines))),
    }
}

fn eat(rest: &mut &str, token: &str) -> bool {
    (rest.trim_start().strip_prefix(token))
        .map(|after| *rest = after)
        .is_some()
}

/// A name, a number or a quoted string.
fn word<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start();
    let end = match text.starts_with('"') {
        true => {
            let mut at = 1;
            while text.as_bytes()[at] != b'"' {
                at += 1 + usize::from(text.as_bytes()[at] == b'\\');
            }
            at + 1
        }
        false => text
            .find([' ', ',', ':', '(', ')', '{', '}', '[', ']'])
            .unwrap_or(text.len()),
    };
    *rest = &text[end..];
    &text[..end]
}

fn bytes(rest: &mut &str) -> Vec<u8> {
    let (list, after) = rest.split_once(']').unwrap();
    *rest = after;
    Vec::from_iter(list.split([',', ' ', '[']).flat_map(str::parse::<u8>))
}

/// Reads one value. A default gives no lines.
fn value(rest: &mut &str) -> Vec<String> {
    let mut lines = Vec::new();
    if rest
        .trim_start()
        .strip_prefix('[')
        .is_some_and(|list| list.starts_with(char::is_numeric))
    {
        return vec![text(&bytes(rest))];
    } else if eat(rest, "[") {
        while !eat(rest, "]") {
            lines.extend(labelled("-", value(rest)));
            eat(rest, ",");
        }
        return lines;
    } else if eat(rest, "Any { type_url:") {
        let url = word(rest).trim_matches('"');
        lines.push(format!("@{}", url.rsplit('.').next().unwrap()));
        lines.extend(open(url, &bytes(rest)));
        eat(rest, "}");
        return lines;
    }
    let name = word(rest);
    if eat(rest, "(") {
        // A value that is present counts, also if it is the default.
        lines = Some(value(rest))
            .filter(|lines| !lines.is_empty())
            .unwrap_or(vec!["(default)".to_owned()]);
        eat(rest, ")");
        return if name == "Some" {
            lines
        } else {
            labelled(&format!("{name}:"), lines)
        };
    } else if eat(rest, "{") {
        let mut fields = Vec::new();
        while !eat(rest, "}") {
            let (key, _) = (word(rest), eat(rest, ":"));
            fields.push(labelled(&format!("{key}:"), value(rest)));
            eat(rest, ",");
        }
        // A map has no order.
        if name.is_empty() {
            fields.sort();
        }
        return fields.concat();
    }
    let is_default = ["None", "false", "0", "0.0", "\"\""].contains(&name);
    Vec::from_iter((!is_default).then(|| name.to_owned()))
}
