//! The logger by which a node reports audit records, blocks, traps and a roll-out's tallies to the control plane.

use envoy_types::pb::envoy::config::accesslog::v3::{
    AccessLog, access_log::ConfigType, comparison_filter::Op,
};
use envoy_types::pb::envoy::config::core::v3::ApiVersion;
use envoy_types::pb::envoy::extensions::access_loggers::filters::cel::v3::ExpressionFilter;
use envoy_types::pb::envoy::extensions::access_loggers::grpc::v3::{
    CommonGrpcAccessLogConfig, HttpGrpcAccessLogConfig,
};
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::Config;
use serde_json::{Value, json};

use crate::link;
use crate::proto::{cel_filter, grpc, millis, status_and};

/// The logs of Redan's own gateways, and of the Envoys that take only filters.
pub const GATEWAY_LOG: &str = "redan.gateway";
const FILTERS_LOG: &str = "redan.filters";

/// Keys of the filter state that the WAF sets.
pub const VERDICT: &str = "wasm.redan_waf";
pub const TALLY: &str = "wasm.redan_tally";
pub const BLAMELESS: &str = "wasm.redan_blameless";
pub const AUDIT_RECORD: &str = "wasm.redan_audit";
const STATES: [&str; 4] = [VERDICT, TALLY, BLAMELESS, AUDIT_RECORD];

/// Request headers that show whether a client may have been made to send a request.
pub const FETCH_SITE: &str = "sec-fetch-site";
pub const EARLY_DATA: &str = "early-data";
const HEADERS: [&str; 2] = [FETCH_SITE, EARLY_DATA];

pub use redan_filter_api::TRAP_DETAILS as TRAP;

const NAME: &str = "envoy.access_loggers.http_grpc";
const FLUSH_MILLIS: i32 = 200;

/// A request that reached the upstream was not blocked, whatever the WAF has noted.
fn selection(wants_records: bool) -> String {
    let records = wants_records.then(|| format!("'{AUDIT_RECORD}' in filter_state || "));
    format!(
        "{}'{TALLY}' in filter_state || (response.code_details != 'via_upstream' && \
         ('{VERDICT}' in filter_state || response.code_details == '{TRAP}'))",
        records.unwrap_or_default()
    )
}

pub fn logger(config: &Config) -> Option<AccessLog> {
    let settings = HttpGrpcAccessLogConfig {
        common_config: Some(CommonGrpcAccessLogConfig {
            log_name: GATEWAY_LOG.to_owned(),
            grpc_service: grpc(link::CLUSTER, None),
            transport_api_version: ApiVersion::V3.into(),
            buffer_flush_interval: millis(FLUSH_MILLIS),
            filter_state_objects_to_log: STATES.map(str::to_owned).into(),
            ..Default::default()
        }),
        additional_request_headers_to_log: HEADERS.map(str::to_owned).into(),
        ..Default::default()
    };
    // The records of a supervised Envoy come with its log, at no cost to other requests.
    let wants_records = config.fleet.events.is_some() && config.has_remote_nodes;
    let filter = match config.fleet.rollout {
        _ if !config.fleet.wants_reports() => {
            cel_filter(format!("'{AUDIT_RECORD}' in filter_state"))
        }
        // Only a tally or a record comes with a success.
        None if !wants_records => status_and(Op::Ge, 300, selection(false)),
        _ => cel_filter(selection(wants_records)),
    };
    (wants_records || config.fleet.wants_reports()).then(|| AccessLog {
        name: NAME.to_owned(),
        filter: Some(filter),
        config_type: Some(ConfigType::TypedConfig(pack_any(settings))),
    })
}

/// The same for someone else's Envoy, as an entry of `access_log`.
pub fn foreign_logger(service: &Value) -> Value {
    json!({
        "name": NAME,
        "filter": {"extension_filter": {
            "name": "envoy.access_loggers.extension_filters.cel",
            "typed_config": {"@type": ExpressionFilter::type_url(), "expression": selection(true)},
        }},
        "typed_config": {
            "@type": HttpGrpcAccessLogConfig::type_url(),
            "common_config": {
                "log_name": FILTERS_LOG,
                "grpc_service": service,
                "transport_api_version": "V3",
                "buffer_flush_interval": format!("0.{FLUSH_MILLIS}s"),
                "filter_state_objects_to_log": STATES,
            },
            "additional_request_headers_to_log": HEADERS,
        },
    })
}
