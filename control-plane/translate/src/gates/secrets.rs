//! Secrets for a filter that arrives by ECDS.
//!
//! Envoy asks for a secret only while a listener or a cluster warms up, so never for that of a
//! filter which comes later. But all users of a secret share one subscription. So a cluster that
//! has no endpoints and gets no requests names the secrets too.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::extensions::filters::http::credential_injector::v3::CredentialInjector;
use envoy_types::pb::envoy::extensions::filters::http::upstream_codec::v3::UpstreamCodec;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter::ConfigType,
};
use envoy_types::pb::envoy::extensions::http::injected_credentials::generic::v3::Generic;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    GenericSecret, SdsSecretConfig, Secret, secret,
};
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use envoy_types::util::pack_any;
use prost::Name;

use crate::proto::{ads, data, extension};
use crate::{Kind, Snapshot};

/// Adds the secrets and their cluster, and says how to refer to each.
pub fn insert<const N: usize>(
    cluster: &str,
    secrets: [(&str, &[u8]); N],
    snapshot: &mut Snapshot,
) -> [SdsSecretConfig; N] {
    let references = secrets.map(|(name, value)| insert_one(name, value, snapshot));
    let readers = references.iter().map(|secret| {
        let generic = Generic {
            credential: Some(secret.clone()),
            ..Default::default()
        };
        let reader = CredentialInjector {
            credential: Some(extension(&secret.name, generic)),
            ..Default::default()
        };
        filter(&secret.name, reader)
    });
    let http1 = ExplicitHttpConfig {
        protocol_config: Some(ProtocolConfig::HttpProtocolOptions(Default::default())),
    };
    let options = HttpProtocolOptions {
        http_filters: readers.chain([filter("codec", UpstreamCodec {})]).collect(),
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(http1)),
        ..Default::default()
    };
    let options = [(HttpProtocolOptions::full_name(), pack_any(options))];
    let resource = Cluster {
        name: cluster.to_owned(),
        typed_extension_protocol_options: options.into(),
        ..Default::default()
    };
    snapshot.insert(Kind::Cluster, cluster, &resource);
    references
}

fn insert_one(name: &str, value: &[u8], snapshot: &mut Snapshot) -> SdsSecretConfig {
    let resource = Secret {
        name: name.to_owned(),
        r#type: Some(secret::Type::GenericSecret(GenericSecret {
            secret: Some(data(Specifier::InlineBytes(value.to_vec()))),
            ..Default::default()
        })),
    };
    snapshot.insert(Kind::Secret, name, &resource);
    SdsSecretConfig {
        name: name.to_owned(),
        sds_config: ads(),
    }
}

fn filter(name: &str, config: impl Name) -> HttpFilter {
    HttpFilter {
        name: name.to_owned(),
        config_type: Some(ConfigType::TypedConfig(pack_any(config))),
        ..Default::default()
    }
}
