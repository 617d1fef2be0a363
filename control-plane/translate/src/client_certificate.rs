//! What a request gets from its connection's client certificate.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutation;
use envoy_types::pb::envoy::config::common::mutation_rules::v3::header_mutation::Action;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction::{
    OverwriteIfExists, OverwriteIfExistsOrAdd,
};
use envoy_types::pb::envoy::config::route::v3 as envoy;
use redan_config::Config;

use crate::matching::unless_header;
use crate::proto::write_header;
use crate::refusal::refusal;

const FINGERPRINT: &str = "x-client-cert-fingerprint";
const VALID_UNTIL: &str = "x-redan-valid-until";
const EXPIRED: &str = "x-redan-expired";

fn is_asked_for(config: &Config) -> bool {
    config.tls.as_ref().is_some_and(|tls| tls.clients.is_some())
}

/// Envoy skips an empty value, so without a certificate these add no header.
pub fn mutations(config: &Config) -> Vec<HeaderMutation> {
    if !is_asked_for(config) {
        return Vec::new();
    }
    let hash = "%DOWNSTREAM_PEER_FINGERPRINT_256%";
    let is_over =
        format!("%CEL(int(request.headers['{VALID_UNTIL}']) < int(request.time) ? '1' : '')%");
    vec![
        write_header(FINGERPRINT, hash, OverwriteIfExistsOrAdd),
        write_header(FINGERPRINT, &format!("sha256:{hash}"), OverwriteIfExists),
        write_header(
            VALID_UNTIL,
            "%DOWNSTREAM_PEER_CERT_V_END(%s)%",
            OverwriteIfExistsOrAdd,
        ),
        write_header(EXPIRED, &is_over, OverwriteIfExistsOrAdd),
        HeaderMutation {
            action: Some(Action::Remove(VALID_UNTIL.to_owned())),
        },
    ]
}

/// Envoy checks the dates only in a full handshake, which an open connection or a ticket outlasts.
pub fn expired(config: &Config) -> Option<envoy::Route> {
    let mut matcher = unless_header(EXPIRED, "1");
    matcher.headers[0].invert_match = false;
    is_asked_for(config).then(|| refusal(matcher, 403, "client certificate expired"))
}
