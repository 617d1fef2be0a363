//! Short ways to write Envoy's most common messages.

use envoy_types::pb::envoy::config::accesslog::v3::{
    self as accesslog, access_log_filter::FilterSpecifier, comparison_filter::Op,
};
use envoy_types::pb::envoy::config::common::mutation_rules::v3::{HeaderMutation, header_mutation};
use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::extensions::access_loggers::filters::cel::v3::ExpressionFilter;
use envoy_types::pb::envoy::r#type::matcher::v3 as matcher;
use envoy_types::pb::google::protobuf::{BoolValue, Duration, UInt32Value};
use envoy_types::util::pack_any;
use ipnet::IpNet;

pub fn flag(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

pub fn count(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

pub fn millis(millis: i32) -> Option<Duration> {
    Some(Duration {
        seconds: (millis / 1000).into(),
        nanos: millis % 1000 * 1_000_000,
    })
}

pub fn duration(time: std::time::Duration) -> Option<Duration> {
    Some(Duration {
        seconds: time.as_secs() as i64,
        nanos: time.subsec_nanos() as i32,
    })
}

/// The aggregated stream, with no timeout: a listener must never open without its filters.
pub fn ads() -> Option<core::ConfigSource> {
    Some(core::ConfigSource {
        resource_api_version: core::ApiVersion::V3.into(),
        initial_fetch_timeout: millis(0),
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::Ads(
            core::AggregatedConfigSource {},
        )),
        ..Default::default()
    })
}

pub fn socket(host: String, port: u16) -> core::SocketAddress {
    core::SocketAddress {
        address: host,
        port_specifier: Some(core::socket_address::PortSpecifier::PortValue(port.into())),
        ..Default::default()
    }
}

pub fn address(socket: core::SocketAddress) -> Option<core::Address> {
    Some(core::Address {
        address: Some(core::address::Address::SocketAddress(socket)),
    })
}

pub fn data(specifier: core::data_source::Specifier) -> core::DataSource {
    core::DataSource {
        specifier: Some(specifier),
        ..Default::default()
    }
}

pub fn text(text: &str) -> Option<core::DataSource> {
    let inline = core::data_source::Specifier::InlineString(text.to_owned());
    Some(data(inline))
}

/// Replaces the header. Envoy expands `%...%` in the value, and skips a value that is empty.
pub fn set_header(name: &str, value: &str) -> core::HeaderValueOption {
    core::HeaderValueOption {
        header: Some(core::HeaderValue {
            key: name.to_owned(),
            value: value.to_owned(),
            ..Default::default()
        }),
        append_action: core::header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    }
}

/// Keeps Envoy from expanding anything in a user's text.
pub fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

pub fn extension(name: &str, config: impl prost::Name) -> core::TypedExtensionConfig {
    core::TypedExtensionConfig {
        name: name.to_owned(),
        typed_config: Some(pack_any(config)),
    }
}

/// An RE2 pattern, which must match the whole input.
pub fn regex(pattern: &str) -> matcher::RegexMatcher {
    matcher::RegexMatcher {
        regex: pattern.to_owned(),
        ..Default::default()
    }
}

pub fn string_matcher(pattern: matcher::string_matcher::MatchPattern) -> matcher::StringMatcher {
    matcher::StringMatcher {
        match_pattern: Some(pattern),
        ignore_case: false,
    }
}

pub fn regex_matcher(pattern: &str) -> matcher::StringMatcher {
    string_matcher(matcher::string_matcher::MatchPattern::SafeRegex(regex(
        pattern,
    )))
}

pub fn grpc(cluster: &str, retry_policy: Option<core::RetryPolicy>) -> Option<core::GrpcService> {
    let target = core::grpc_service::EnvoyGrpc {
        cluster_name: cluster.to_owned(),
        retry_policy,
        ..Default::default()
    };
    Some(core::GrpcService {
        target_specifier: Some(core::grpc_service::TargetSpecifier::EnvoyGrpc(target)),
        ..Default::default()
    })
}

/// Selects the requests for which a CEL expression holds.
pub fn cel_filter(expression: String) -> accesslog::AccessLogFilter {
    let config = pack_any(ExpressionFilter {
        expression,
        ..Default::default()
    });
    let filter = accesslog::ExtensionFilter {
        name: "envoy.access_loggers.extension_filters.cel".to_owned(),
        config_type: Some(accesslog::extension_filter::ConfigType::TypedConfig(config)),
    };
    accesslog::AccessLogFilter {
        filter_specifier: Some(FilterSpecifier::ExtensionFilter(filter)),
    }
}

pub fn status_filter(op: Op, status: u32) -> accesslog::AccessLogFilter {
    let comparison = Some(accesslog::ComparisonFilter {
        op: op.into(),
        value: Some(core::RuntimeUInt32 {
            default_value: status,
            runtime_key: String::new(),
        }),
    });
    let filter = FilterSpecifier::StatusCodeFilter(accesslog::StatusCodeFilter { comparison });
    accesslog::AccessLogFilter {
        filter_specifier: Some(filter),
    }
}

/// The status is cheap to test, and spares most requests the expression.
pub fn status_and(op: Op, status: u32, expression: String) -> accesslog::AccessLogFilter {
    let filters = vec![status_filter(op, status), cel_filter(expression)];
    let filter = FilterSpecifier::AndFilter(accesslog::AndFilter { filters });
    accesslog::AccessLogFilter {
        filter_specifier: Some(filter),
    }
}

/// A string of CEL, without the characters that would end Envoy's `%CEL(...)%`.
pub fn cel_text(text: &str) -> String {
    let escape = |character| match character {
        '"' | '\\' | '(' | ')' | '%' | ':' => format!("\\x{:02x}", character as u8),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn write_header(name: &str, value: &str, action: HeaderAppendAction) -> HeaderMutation {
    let header = core::HeaderValueOption {
        append_action: action.into(),
        ..set_header(name, value)
    };
    HeaderMutation {
        action: Some(header_mutation::Action::Append(header)),
    }
}

pub fn ranges(networks: &[IpNet]) -> Vec<core::CidrRange> {
    let range = |network: &IpNet| core::CidrRange {
        address_prefix: network.network().to_string(),
        prefix_len: count(network.prefix_len().into()),
    };
    networks.iter().map(range).collect()
}

/// A dual-stack proxy may name an IPv4 client as `::ffff:192.0.2.7`.
pub fn in_both_spellings(networks: &[IpNet]) -> Vec<core::CidrRange> {
    let mapped = networks.iter().filter_map(|network| match network {
        IpNet::V4(v4) => IpNet::new(v4.addr().to_ipv6_mapped().into(), 96 + v4.prefix_len()).ok(),
        IpNet::V6(_) => None,
    });
    [ranges(networks), ranges(&Vec::from_iter(mapped))].concat()
}
