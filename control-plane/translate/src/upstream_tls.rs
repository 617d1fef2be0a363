//! TLS towards upstreams.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::cluster::v3::{Cluster, cluster::TransportSocketMatch};
use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::core::v3::{Metadata, TransportSocket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, SdsSecretConfig, Secret, SubjectAltNameMatcher,
    TlsCertificate, UpstreamTlsContext, common_tls_context::ValidationContextType, secret,
    subject_alt_name_matcher::SanType, tls_parameters::TlsProtocol,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::google::protobuf::{Struct, Value, value};
use redan_config::upstream::Endpoint;
use redan_config::{Host, Protocol, Trust, Upstream};

use crate::proto::{ads, data, string_matcher, text};
use crate::tls::{self, versions_from};
use crate::{Kind, Snapshot};

/// Gives the cluster a socket for each name that a certificate must carry.
pub fn apply(upstream: &Upstream, cluster: &mut Cluster, snapshot: &mut Snapshot) {
    let Some(trust) = &upstream.trust else { return };
    let client = upstream.identities.client.as_ref().map(|certificate| {
        let secret = Secret {
            name: cluster.name.clone(),
            r#type: Some(secret::Type::TlsCertificate(TlsCertificate {
                certificate_chain: text(&certificate.chain),
                private_key: text(&certificate.key),
                ..Default::default()
            })),
        };
        snapshot.insert(Kind::Secret, &secret.name, &secret);
        SdsSecretConfig {
            name: secret.name,
            sds_config: ads(),
        }
    });
    let socket = |name: &Host| Some(socket(trust, name, upstream.protocol, client.clone()));
    // An endpoint that matches nothing gets this one, and so never a connection in the clear.
    let first = expected(upstream, &upstream.endpoints[0]);
    cluster.transport_socket = socket(first);
    let names = upstream.endpoints.iter().map(|e| expected(upstream, e));
    let others: BTreeSet<_> = names.filter(|name| *name != first).collect();
    let by_label = |name: &Host| TransportSocketMatch {
        name: name.to_string(),
        r#match: Some(named(name)),
        transport_socket: socket(name),
    };
    cluster.transport_socket_matches = others.into_iter().map(by_label).collect();
}

/// What chooses the endpoint's socket.
pub fn label(upstream: &Upstream, endpoint: &Endpoint) -> Option<Metadata> {
    upstream.trust.as_ref()?;
    let name = named(expected(upstream, endpoint));
    Some(Metadata {
        filter_metadata: [("envoy.transport_socket_match".to_owned(), name)].into(),
        ..Default::default()
    })
}

fn expected<'a>(upstream: &'a Upstream, endpoint: &'a Endpoint) -> &'a Host {
    upstream.server_name().unwrap_or(&endpoint.host)
}

fn named(name: &Host) -> Struct {
    let kind = Some(value::Kind::StringValue(name.to_string()));
    Struct {
        fields: [("name".to_owned(), Value { kind })].into(),
    }
}

fn socket(
    trust: &Trust,
    host: &Host,
    protocol: Protocol,
    client: Option<SdsSecretConfig>,
) -> TransportSocket {
    let trusted_ca = match trust {
        Trust::System(path) => Some(data(Specifier::Filename(path.clone()))),
        Trust::Pem(pem) => text(pem),
    };
    let name = host.to_string().trim_end_matches('.').to_owned();
    let (san_type, sni) = match host {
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
    let alpn = match protocol {
        Protocol::Http1 => "http/1.1",
        Protocol::Http2 => "h2",
    };
    tls::socket(UpstreamTlsContext {
        sni,
        common_tls_context: Some(CommonTlsContext {
            tls_params: versions_from(TlsProtocol::TlSv12),
            alpn_protocols: vec![alpn.to_owned()],
            tls_certificate_sds_secret_configs: Vec::from_iter(client),
            validation_context_type: Some(ValidationContextType::ValidationContext(validation)),
            ..Default::default()
        }),
        ..Default::default()
    })
}
