//! The filters' configurations, as they are sent over ECDS and as they are stored.

use std::io::Write;
use std::sync::Arc;

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::service::discovery::v3::DiscoveryResponse;
use envoy_types::util::pack_any;
use prost::Message;
use redan_challenge::keys::{self, Key};
use redan_compiler::compressed;
use redan_config::FilterConfig;

use super::{Installation, MODULE_FOLDER};
use crate::export::Filter;
use crate::filter::placeholder;
use crate::modules::{Module, Modules};
use crate::{CACHE, Canary, Kind, PolicyVersions, Resource, Snapshot, StagedCanary, WAF, cache};

/// A ConfigMap holds 1 MiB, and a little else goes in with a policy.
const MAX_STORED: usize = 1000 << 10;

impl Installation {
    fn modules(&self) -> Modules {
        Modules::wasm_in(&self.path(MODULE_FOLDER))
    }

    /// Without a policy, the filter is one that does nothing.
    pub fn waf_feed(
        &self,
        waf: Option<&FilterConfig>,
        canary: Option<StagedCanary>,
        challenge_keys: &[Key],
    ) -> Snapshot {
        let resource = |waf: Option<&FilterConfig>| {
            let configuration = waf.map(|waf| keys::prepend(challenge_keys, &waf.bytes));
            let filter = configuration.map(|own| self.modules().filter(Module::Waf, WAF, own));
            let filter = filter.unwrap_or_else(|| placeholder(WAF));
            Arc::new(Resource::new(WAF, filter.encode_to_vec()))
        };
        let mut snapshot = Snapshot::new(PolicyVersions::default());
        snapshot.policies.waf = waf.map_or(0, |waf| waf.version);
        snapshot.share(Kind::Filter, resource(waf));
        snapshot.canary = canary.map(|canary| Canary {
            resource: resource(Some(&canary.waf)),
            version: canary.waf.version,
            token: canary.token,
            cutoff: canary.cutoff,
        });
        snapshot
    }

    pub fn cache_feed(&self, settings: Option<redan_cache_core::Config>) -> Snapshot {
        let mut snapshot = Snapshot::new(PolicyVersions::default());
        match settings {
            Some(settings) => {
                (snapshot.cache, snapshot.modules) = (settings, self.modules());
                cache::insert(&mut snapshot);
            }
            None => snapshot.insert(Kind::Filter, CACHE, &placeholder(CACHE)),
        }
        snapshot
    }

    /// If the bundle is too large, this has its source, which the proxy compiles as it starts.
    pub(super) fn stored_waf(&self, bundle: Option<&[u8]>) -> anyhow::Result<Vec<u8>> {
        let name = stored_name(Filter::Waf);
        let Some(bundle) = bundle else {
            return Ok(file(placeholder(&name)));
        };
        let mut packed = compress(bundle)?;
        if packed.len() > MAX_STORED {
            packed = compress(&serde_json::to_vec(&redan_compiler::source_of(bundle)?)?)?;
        }
        anyhow::ensure!(
            packed.len() <= MAX_STORED,
            "the rules take {} KiB, which is too much for a ConfigMap",
            packed.len() >> 10
        );
        Ok(file(self.modules().filter(Module::Waf, &name, packed)))
    }

    /// With too many profiles to store, a proxy caches nothing until it has reached the controller.
    pub(super) fn stored_cache(&self, settings: Option<&redan_cache_core::Config>) -> Vec<u8> {
        let name = stored_name(Filter::Cache);
        let json = settings.map(|settings| settings.to_json());
        file(match json.filter(|json| json.len() <= MAX_STORED) {
            Some(json) => self.modules().filter(Module::Cache, &name, json),
            None => placeholder(&name),
        })
    }
}

/// The name under which a filter reads its stored configuration.
pub(super) fn stored_name(filter: Filter) -> String {
    format!("{}.stored", filter.envoy_name())
}

fn compress(configuration: &[u8]) -> std::io::Result<Vec<u8>> {
    let (quality, window_bits) = (5, 24);
    let header = compressed::HEADER.to_vec();
    let mut writer = brotli::CompressorWriter::new(header, 1 << 16, quality, window_bits);
    writer.write_all(configuration)?;
    Ok(writer.into_inner())
}

fn file(filter: TypedExtensionConfig) -> Vec<u8> {
    let response = DiscoveryResponse {
        resources: vec![pack_any(filter)],
        ..Default::default()
    };
    response.encode_to_vec()
}
