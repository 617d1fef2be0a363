//! Finding the client in a trusted proxy's `X-Forwarded-For`.
//!
//! Left to itself, Envoy takes the proxy for the client wherever it cannot read the header: at an
//! address with a port, and at more than 20 entries, which any client can bring about. So the header
//! is tidied first, and a request whose client still cannot be read is refused.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutation;
use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::custom_header::v3::CustomHeaderConfig;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::xff::v3::{
    XffConfig, XffTrustedCidrs,
};
use envoy_types::pb::envoy::r#type::v3::{HttpStatus, StatusCode};

use super::{CLIENT_ADDRESS, Peer, XFF};
use crate::proto::{cel_text, extension, flag, in_both_spellings, write_header};

/// The client, if the search of `X-Forwarded-For` finds none: the proxy itself for a request without
/// that header, such as a health check, and else the header, which will do if it is one address.
pub const LAST_RESORT: &str = "x-redan-sender";

/// Of a header that is too long for Envoy. A client's inventions are all further left.
const KEPT_ENTRIES: usize = 16;
/// Counted from the right. CEL has no loops, and no way to replace all matches.
const STRIPPED_PORTS: usize = 6;

/// Envoy tries them in turn.
pub fn extensions(peer: Peer<'_>) -> Vec<TypedExtensionConfig> {
    let mut search = XffConfig {
        skip_xff_append: flag(true),
        ..Default::default()
    };
    match peer {
        Peer::Client => return Vec::new(),
        Peer::ProxyByCount(hops) => search.xff_num_trusted_hops = hops - 1,
        Peer::ProxyByNetwork(networks) => {
            let cidrs = in_both_spellings(networks);
            search.xff_trusted_cidrs = Some(XffTrustedCidrs { cidrs });
        }
    }
    let last_resort = CustomHeaderConfig {
        header_name: LAST_RESORT.to_owned(),
        reject_with_status: Some(HttpStatus {
            code: StatusCode::Forbidden.into(),
        }),
        ..Default::default()
    };
    vec![extension("xff", search), extension("sender", last_resort)]
}

/// For a proxy's requests. Envoy skips each change whose value is empty.
pub fn mutations() -> [HeaderMutation; 3] {
    let whole = format!("%REQ({XFF})%");
    [
        write_header(XFF, &tidied(), OverwriteIfExistsOrAdd),
        write_header(LAST_RESORT, CLIENT_ADDRESS, OverwriteIfExistsOrAdd),
        write_header(LAST_RESORT, &whole, OverwriteIfExistsOrAdd),
    ]
}

/// A format that is empty for an ordinary header, at the cost of one match. Envoy allows each
/// expression 100 instructions, and compiles those of `re.extract` at each use.
fn tidied() -> String {
    let header = format!("request.headers[{}]", cel_text(XFF));
    let matches = |expression: &str| format!("{header}.matches({})", cel_text(expression));
    let extract = |text: &str, expression: &str, groups: &str| {
        format!(
            "re.extract({text}, {}, {})",
            cel_text(expression),
            cel_text(groups)
        )
    };
    let without_port = |text: String| {
        let last = r"^(\C*)(?:(\.[0-9]+):[0-9]+|\[([.-:A-Fa-f]+)\](?::[0-9]+)?)(\C*)$|(\C*)";
        extract(&text, last, r"\1\2\3\4\5")
    };
    let without_ports = |text| (0..STRIPPED_PORTS).fold(text, |text, _| without_port(text));
    let entry = r"[\x00-+\--\x7f]*";
    let end = format!(",({entry}(?:,{entry}){{{}}})$", KEPT_ENTRIES - 1);

    let (port, too_many) = (r"(?:\.[0-9]+:|\])", r"(?:,\C*){20}");
    format!(
        "%CEL({} ? ({} ? {} : {} ? {} : {}) : '')%",
        matches(&format!("{port}|{too_many}")),
        matches(too_many),
        without_ports(extract(&header, &end, r"\1")),
        matches(&format!(r"{port}\C*{port}")),
        without_ports(header.clone()),
        without_port(header.clone()),
    )
}
