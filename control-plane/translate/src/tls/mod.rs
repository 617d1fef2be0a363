//! TLS towards clients.

pub mod groups;
mod tickets;

use envoy_types::pb::envoy::config::core::v3::{TransportSocket, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::quic::v3::QuicDownstreamTransport;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, Secret,
    TlsCertificate, TlsParameters, common_tls_context::ValidationContextType, secret,
    tls_parameters::TlsProtocol,
};
use envoy_types::util::pack_any;
use redan_config::Config;
use redan_config::tls::{ClientAuth, Clients, Resumption, Tls, TlsVersion};

use self::groups::Group;
use crate::proto::{ads, flag, text};
use crate::{Kind, RuntimeState, Snapshot};

/// For TLS 1.2: forward secrecy and AEAD only. Within brackets, the client's order decides.
const CIPHERS: [&str; 4] = [
    "[ECDHE-ECDSA-AES128-GCM-SHA256|ECDHE-ECDSA-CHACHA20-POLY1305]",
    "[ECDHE-RSA-AES128-GCM-SHA256|ECDHE-RSA-CHACHA20-POLY1305]",
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384",
];

/// Envoy's defaults lack the last two. In TLS 1.2, a peer's certificate must be on one of these too.
const CURVES: [&str; 5] = ["X25519MLKEM768", "X25519", "P-256", "P-384", "P-521"];
/// Envoy's defaults, and P-521 and Ed25519.
const SIGNATURES: [&str; 11] = [
    "ecdsa_secp256r1_sha256",
    "rsa_pss_rsae_sha256",
    "rsa_pkcs1_sha256",
    "ecdsa_secp384r1_sha384",
    "rsa_pss_rsae_sha384",
    "rsa_pkcs1_sha384",
    "ecdsa_secp521r1_sha512",
    "rsa_pss_rsae_sha512",
    "rsa_pkcs1_sha512",
    "ed25519",
    "rsa_pkcs1_sha1",
];

/// Certificates and ticket keys travel over SDS, so that a renewal drains no connection.
pub fn insert(config: &Config, runtime: &RuntimeState, snapshot: &mut Snapshot) {
    let Some(tls) = &config.tls else { return };
    let all = (groups::of(config, runtime).into_iter()).flat_map(|group| group.certificates);
    let certificates = all.map(|(name, certificate)| Secret {
        name,
        r#type: Some(secret::Type::TlsCertificate(TlsCertificate {
            certificate_chain: text(&certificate.chain),
            private_key: text(&certificate.key),
            ..Default::default()
        })),
    });
    for secret in certificates.chain(tickets::secret(tls, runtime)) {
        snapshot.insert(Kind::Secret, &secret.name, &secret);
    }
}

fn discovered(name: String) -> SdsSecretConfig {
    SdsSecretConfig {
        name,
        sds_config: ads(),
    }
}

pub fn tcp_socket(tls: &Tls, runtime: &RuntimeState, group: &Group) -> TransportSocket {
    let common = CommonTlsContext {
        tls_params: match tls.min_version {
            TlsVersion::V1_3 => versions_from(TlsProtocol::TlSv13),
            TlsVersion::V1_2 => versions_from(TlsProtocol::TlSv12).map(|versions| TlsParameters {
                cipher_suites: CIPHERS.map(str::to_owned).into(),
                ..versions
            }),
        },
        alpn_protocols: vec!["h2".to_owned(), "http/1.1".to_owned()],
        validation_context_type: tls.clients.as_ref().map(validation),
        ..Default::default()
    };
    let auth = tls.clients.as_ref().map(|clients| clients.auth);
    socket(DownstreamTlsContext {
        require_client_certificate: auth.and_then(|auth| flag(auth == ClientAuth::Required)),
        ..context(tls, runtime, group, common)
    })
}

/// It asks for no client certificate, so validation refuses HTTP/3 where one is required.
pub fn quic_socket(tls: &Tls, runtime: &RuntimeState, group: &Group) -> TransportSocket {
    let common = CommonTlsContext {
        alpn_protocols: vec!["h3".to_owned()],
        ..Default::default()
    };
    let transport = QuicDownstreamTransport {
        downstream_tls_context: Some(context(tls, runtime, group, common)),
        enable_early_data: flag(tls.resumption == Resumption::EarlyData),
        ..Default::default()
    };
    TransportSocket {
        name: "envoy.transport_sockets.quic".to_owned(),
        ..socket(transport)
    }
}

fn context(
    tls: &Tls,
    runtime: &RuntimeState,
    group: &Group,
    common: CommonTlsContext,
) -> DownstreamTlsContext {
    let secrets = (group.certificates.iter()).map(|(name, _)| discovered(name.clone()));
    DownstreamTlsContext {
        common_tls_context: Some(CommonTlsContext {
            tls_certificate_sds_secret_configs: secrets.collect(),
            ..common
        }),
        session_ticket_keys_type: tickets::source(tls, runtime),
        // Tickets are then the only way to resume, and the only one to tie to a policy.
        disable_stateful_session_resumption: true,
        ..Default::default()
    }
}

/// Part of the listener and not a secret, so that a change drains the connections which the old
/// roots and lists admitted.
fn validation(clients: &Clients) -> ValidationContextType {
    ValidationContextType::ValidationContext(CertificateValidationContext {
        trusted_ca: text(&clients.roots),
        crl: clients.revoked.as_deref().and_then(text),
        // To check the whole chain, Envoy needs a list from every CA up to the root.
        only_verify_leaf_cert_crl: !clients.revokes_authorities,
        ..Default::default()
    })
}

pub fn versions_from(minimum: TlsProtocol) -> Option<TlsParameters> {
    Some(TlsParameters {
        tls_minimum_protocol_version: minimum.into(),
        tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
        ecdh_curves: CURVES.map(str::to_owned).into(),
        signature_algorithms: SIGNATURES.map(str::to_owned).into(),
        ..Default::default()
    })
}

pub fn socket(context: impl prost::Name) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".to_owned(),
        config_type: Some(transport_socket::ConfigType::TypedConfig(pack_any(context))),
    }
}
