//! TLS towards clients.

use envoy_types::pb::envoy::config::core::v3::{TransportSocket, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, Secret, TlsCertificate, TlsParameters,
    secret, tls_parameters::TlsProtocol,
};
use envoy_types::util::pack_any;

use super::proto::{ads, text};
use crate::config::{Certificate, Config};
use crate::state::Learned;
use crate::xds::{Kind, Snapshot};

const SECRET: &str = "certificate";

pub fn insert(config: &Config, _learned: &Learned, snapshot: &mut Snapshot) {
    if let Some(tls) = &config.tls {
        snapshot.insert(Kind::Secret, SECRET, &secret(&tls.certificate));
    }
}

/// The certificate travels over SDS, so that a renewal drains no connection.
fn secret(certificate: &Certificate) -> Secret {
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

pub fn versions_from(minimum: TlsProtocol) -> Option<TlsParameters> {
    Some(TlsParameters {
        tls_minimum_protocol_version: minimum.into(),
        tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
        ..Default::default()
    })
}

pub fn socket(context: impl prost::Name) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".to_owned(),
        config_type: Some(transport_socket::ConfigType::TypedConfig(pack_any(context))),
    }
}
