//! TLS towards upstreams.

use envoy_types::pb::envoy::config::core::v3::TransportSocket;
use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, SubjectAltNameMatcher, UpstreamTlsContext,
    common_tls_context::ValidationContextType, subject_alt_name_matcher::SanType,
    tls_parameters::TlsProtocol,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;

use super::proto::{data, string_matcher, text};
use super::tls::{self, versions_from};
use crate::config::{Host, Protocol, Trust, Upstream};

pub fn socket(upstream: &Upstream) -> Option<TransportSocket> {
    let trusted_ca = match upstream.trust.as_ref()? {
        Trust::System(path) => Some(data(Specifier::Filename(path.clone()))),
        Trust::Pem(pem) => text(pem),
    };
    let name = upstream.host.to_string().trim_end_matches('.').to_owned();
    let (san_type, sni) = match upstream.host {
        Host::Address(_) => (SanType::IpAddress, String::new()),
        Host::Name(_) => (SanType::Dns, name.clone()),
    };
    let validation = CertificateValidationContext {
        trusted_ca,
        match_typed_subject_alt_names: vec![SubjectAltNameMatcher {
            san_type: san_type.into(),
            matcher: Some(string_matcher(MatchPattern::Exact(name))),
            ..Default::default()
        }],
        ..Default::default()
    };
    let alpn = match upstream.protocol {
        Protocol::Http1 => "http/1.1",
        Protocol::Http2 => "h2",
    };
    Some(tls::socket(UpstreamTlsContext {
        sni,
        common_tls_context: Some(CommonTlsContext {
            tls_params: versions_from(TlsProtocol::TlSv12),
            alpn_protocols: vec![alpn.to_owned()],
            validation_context_type: Some(ValidationContextType::ValidationContext(validation)),
            ..Default::default()
        }),
        ..Default::default()
    }))
}
