//! TLS towards clients and towards upstreams.

use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::core::v3::{TransportSocket, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, Secret,
    SubjectAltNameMatcher, TlsCertificate, TlsParameters, UpstreamTlsContext,
    common_tls_context::ValidationContextType, secret, subject_alt_name_matcher::SanType,
    tls_parameters::TlsProtocol,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::util::pack_any;

use super::proto::{ads, data, string_matcher, text};
use crate::config::{Certificate, Host, Protocol, Trust, Upstream};

const SECRET: &str = "certificate";

/// The certificate travels over SDS, so that a renewal drains no connection.
pub fn secret(certificate: &Certificate) -> Secret {
    Secret {
        name: SECRET.to_owned(),
        r#type: Some(secret::Type::TlsCertificate(TlsCertificate {
            certificate_chain: text(&certificate.chain),
            private_key: text(&certificate.key),
            ..Default::default()
        })),
    }
}

pub fn downstream_socket() -> TransportSocket {
    socket(DownstreamTlsContext {
        common_tls_context: Some(CommonTlsContext {
            tls_params: versions_from(TlsProtocol::TlSv13),
            alpn_protocols: vec!["h2".to_owned(), "http/1.1".to_owned()],
            tls_certificate_sds_secret_configs: vec![SdsSecretConfig {
                name: SECRET.to_owned(),
                sds_config: ads(),
            }],
            ..Default::default()
        }),
        ..Default::default()
    })
}

pub fn upstream_socket(upstream: &Upstream) -> Option<TransportSocket> {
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
    Some(socket(UpstreamTlsContext {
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

fn versions_from(minimum: TlsProtocol) -> Option<TlsParameters> {
    Some(TlsParameters {
        tls_minimum_protocol_version: minimum.into(),
        tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
        ..Default::default()
    })
}

fn socket(context: impl prost::Name) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".to_owned(),
        config_type: Some(transport_socket::ConfigType::TypedConfig(pack_any(context))),
    }
}
