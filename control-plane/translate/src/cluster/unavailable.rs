//! What a client reads when no upstream answers. Envoy's own text tells it why, down to TLS errors.

use envoy_types::pb::envoy::config::accesslog::v3::access_log_filter::FilterSpecifier;
use envoy_types::pb::envoy::config::accesslog::v3::{AccessLogFilter, ResponseFlagFilter};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::ResponseMapper;

use crate::proto::text;

pub const UNAVAILABLE: &str = "upstream unavailable\n";

/// No healthy endpoint, no cluster, overflow, and each way in which a connection or stream fails.
/// The replies of filters, cache hits among them, have none of these.
pub const UNAVAILABLE_FLAGS: [&str; 8] = ["UH", "NC", "UO", "UF", "UC", "UR", "LR", "UPE"];

pub fn unavailable() -> ResponseMapper {
    let flags = UNAVAILABLE_FLAGS.map(str::to_owned).into();
    ResponseMapper {
        filter: Some(AccessLogFilter {
            filter_specifier: Some(FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter {
                flags,
            })),
        }),
        body: text(UNAVAILABLE),
        ..Default::default()
    }
}
