//! The bodies of Envoy's own replies: a line of text, or for a browser the error page.

use envoy_types::pb::envoy::config::accesslog::v3::access_log_filter::FilterSpecifier;
use envoy_types::pb::envoy::config::accesslog::v3::comparison_filter::Op;
use envoy_types::pb::envoy::config::accesslog::v3::{AccessLogFilter, AndFilter, HeaderFilter};
use envoy_types::pb::envoy::config::core::v3::SubstitutionFormatString;
use envoy_types::pb::envoy::config::core::v3::substitution_format_string::Format;
use envoy_types::pb::envoy::config::route::v3::HeaderMatcher;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    LocalReplyConfig, ResponseMapper,
};
use redan_config::Config;
use redan_http::page;

use crate::proto::{literal, regex_matcher, status_and, status_filter, text};
use crate::{cluster, gates};

/// Envoy's other errors whose text is a constant. A route of the file has a `/` in its name, and its
/// fixed response is no error of ours.
const OTHER_ERRORS: &str = "response.code_details == 'direct_response' && !xds.route_name.contains('/') \
    || response.code_details in ['response_timeout', 'upstream_response_timeout', 'stream_idle_timeout', 'request_overall_timeout', 'request_payload_too_large']";

/// The first mapper that matches applies. A format for all bodies would also wrap cache hits and files.
pub fn local_replies(config: &Config) -> Option<LocalReplyConfig> {
    let with_filter = |filter| ResponseMapper {
        filter: Some(filter),
        ..Default::default()
    };
    let errors = [gates::reply_mappers(), vec![cluster::unavailable()]].concat();
    let other = with_filter(status_and(Op::Ge, 400, OTHER_ERRORS.to_owned()));
    let format = page_format(config.error_page.as_deref().unwrap_or(page::BUILT_IN));
    let pages = errors.iter().chain([&other]).map(|error| ResponseMapper {
        filter: error.filter.clone().map(for_browsers),
        body_format_override: Some(format.clone()),
        ..error.clone()
    });
    // It changes nothing, and spares a hit the other tests.
    let mut mappers = vec![with_filter(status_filter(Op::Le, 399))];
    mappers.extend(pages);
    mappers.extend(errors);
    Some(LocalReplyConfig {
        mappers,
        body_format: None,
    })
}

/// A trusted proxy can pass on a client's request id, and only a plain one may be in a page.
fn for_browsers(filter: AccessLogFilter) -> AccessLogFilter {
    let header = |name: &str, expression: &str| AccessLogFilter {
        filter_specifier: Some(FilterSpecifier::HeaderFilter(HeaderFilter {
            header: Some(HeaderMatcher {
                name: name.to_owned(),
                header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(regex_matcher(
                    expression,
                ))),
                ..Default::default()
            }),
        })),
    };
    let filters = vec![
        filter,
        header("accept", r"(?i)text/html\C*"),
        header("x-request-id", "[A-Za-z0-9_-]{1,128}"),
    ];
    AccessLogFilter {
        filter_specifier: Some(FilterSpecifier::AndFilter(AndFilter { filters })),
    }
}

fn page_format(template: &str) -> SubstitutionFormatString {
    let values = page::Values {
        status: "%RESPONSE_CODE%",
        message: "%LOCAL_REPLY_BODY%",
        request_id: "%REQ(x-request-id)%",
    };
    SubstitutionFormatString {
        format: text(&page::render(&literal(template), values)).map(Format::TextFormatSource),
        content_type: page::CONTENT_TYPE.to_owned(),
        ..Default::default()
    }
}
