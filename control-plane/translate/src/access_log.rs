//! The access log.

use envoy_types::pb::envoy::config::accesslog::v3::{self as accesslog, access_log::ConfigType};
use envoy_types::pb::envoy::config::core::v3::SubstitutionFormatString;
use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::core::v3::substitution_format_string::Format;
use envoy_types::pb::envoy::extensions::access_loggers::file::v3::{
    FileAccessLog, file_access_log,
};
use envoy_types::pb::envoy::extensions::access_loggers::stream::v3::{
    StdoutAccessLog, stdout_access_log,
};
use envoy_types::pb::google::protobuf::{Any, Struct, Value, value::Kind};
use envoy_types::util::pack_any;
use redan_config::Config;
use redan_config::edge::telemetry::{AccessLog, LogFormat};

use crate::proto::data;

pub const PATH: &str = "%PATH(NQ:ORIG_OR_PATH)%";
/// For a failed login, Envoy quotes the query or the provider's tokens after a colon. A native hit is
/// the one response without details.
const DETAILS: &str = "%CEL(response.code == 401 && response.code_details.contains(':') \
                       ? 'login_failed' : response.code_details == '' ? 'redan_cache_hit' \
                       : response.code_details)%";
const PATH_AND_QUERY: &str = "%PATH(WQ:ORIG_OR_PATH)%";
pub const HOST: &str = "%REQ(x-envoy-original-host?:authority)%";
const CLIENT: &str = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%";
const WAF: &str = "%FILTER_STATE(wasm.redan_waf:PLAIN)%";
const TAGS: &str = "%FILTER_STATE(wasm.redan_tags:PLAIN)%";
const CACHE: &str = "%RESP(cache-status):256%";
const USER_AGENT: &str = "%REQ(user-agent):512%";

pub fn loggers(config: &Config) -> Vec<accesslog::AccessLog> {
    let logger = |log: &AccessLog| accesslog::AccessLog {
        name: "redan".to_owned(),
        config_type: Some(ConfigType::TypedConfig(settings(
            log,
            config.fleet.origins.is_some(),
        ))),
        ..Default::default()
    };
    config.edge.access_log.iter().map(logger).collect()
}

fn settings(log: &AccessLog, has_tags: bool) -> Any {
    let path = if log.query { PATH_AND_QUERY } else { PATH };
    if log.format == LogFormat::Text {
        let line = data(Specifier::InlineString(text(path, has_tags)));
        return sink(log, Format::TextFormatSource(line));
    }
    // Concatenated messages merge. One field at a time, they come in a repeatable order.
    let one_field = |name: &str, kind| {
        let fields = [(name.to_owned(), Value { kind: Some(kind) })].into();
        sink(log, Format::JsonFormat(Struct { fields }))
    };
    let mut merged = one_field("query_logged", Kind::BoolValue(log.query));
    for (name, format) in fields(path)
        .into_iter()
        .chain(has_tags.then_some(("tags", TAGS)))
    {
        merged
            .value
            .extend(one_field(name, Kind::StringValue(format.to_owned())).value);
    }
    merged
}

fn sink(log: &AccessLog, format: Format) -> Any {
    let format = SubstitutionFormatString {
        format: Some(format),
        ..Default::default()
    };
    match &log.path {
        Some(path) => pack_any(FileAccessLog {
            path: path.clone(),
            access_log_format: Some(file_access_log::AccessLogFormat::LogFormat(format)),
        }),
        None => pack_any(StdoutAccessLog {
            access_log_format: Some(stdout_access_log::AccessLogFormat::LogFormat(format)),
        }),
    }
}

/// Envoy escapes nothing in text. The user agent is the one field in which a client can write a
/// space, so it is last.
fn text(path: &str, has_tags: bool) -> String {
    let tags = if has_tags {
        &format!("tags={TAGS} ")
    } else {
        ""
    };
    format!(
        "%START_TIME% {CLIENT} %REQ(:method)% {HOST} {path} %PROTOCOL% %RESPONSE_CODE% \
         %BYTES_SENT% %DURATION%ms id=%STREAM_ID% upstream=%UPSTREAM_HOST% flags=%RESPONSE_FLAGS% \
         waf={WAF} route=\"%ROUTE_NAME%\" cache=\"{CACHE}\" {tags}agent={USER_AGENT}\n"
    )
}

fn fields(path: &str) -> [(&str, &str); 21] {
    [
        ("event", "access"),
        ("time", "%START_TIME%"),
        ("request_id", "%STREAM_ID%"),
        ("trace_id", "%TRACE_ID%"),
        ("client", CLIENT),
        ("method", "%REQ(:method)%"),
        ("scheme", "%REQ(:scheme)%"),
        ("host", HOST),
        ("path", path),
        ("protocol", "%PROTOCOL%"),
        ("user_agent", USER_AGENT),
        ("status", "%RESPONSE_CODE%"),
        ("bytes_received", "%BYTES_RECEIVED%"),
        ("bytes_sent", "%BYTES_SENT%"),
        ("duration_ms", "%DURATION%"),
        ("route", "%ROUTE_NAME%"),
        ("upstream", "%UPSTREAM_HOST%"),
        ("flags", "%RESPONSE_FLAGS%"),
        ("details", DETAILS),
        ("waf", WAF),
        ("cache", CACHE),
    ]
}
