//! The HTTP filter chain, and the two Wasm filters' ECDS resources.

use envoy_types::pb::envoy::config::core::v3::{
    AsyncDataSource, BackoffStrategy, DataSource, ExtensionConfigSource, TypedExtensionConfig,
    async_data_source, data_source,
};
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::HeaderMutation;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::http::wasm::v3::Wasm;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter::ConfigType,
};
use envoy_types::pb::envoy::extensions::wasm::v3::{
    FailurePolicy, PluginConfig, ReloadConfig, VmConfig, plugin_config::Vm,
};
use envoy_types::pb::google::protobuf::BytesValue;
use envoy_types::util::pack_any;
use prost::Name;

use super::proto::{ads, data, extension, flag, millis};
use super::{clients, compression, gates};
use crate::config::{Config, FilterConfig};

pub const WAF: &str = "redan.waf";
pub const CACHE: &str = "redan.cache";
pub const SITE: &str = "redan.site";

/// How long a worker answers 503 after a trap. Envoy crashes if this is 1 ms.
const RELOAD_BACKOFF_MS: i32 = 50;

/// The filters are always present, and routes switch them off. Adding one later would change the
/// listener, which drains its connections. The cache and the sites are last, so that they skip no
/// gate.
pub fn chain(config: &Config) -> Vec<HttpFilter> {
    let mut chain = clients::http_filters(config);
    chain.extend(gates::http_filters());
    chain.extend(compression::http_filters());
    chain.extend([
        discovered(WAF),
        discovered(CACHE),
        discovered(SITE),
        router(),
    ]);
    chain
}

pub fn router() -> HttpFilter {
    let router = Router {
        suppress_envoy_headers: true,
        dynamic_stats: flag(false),
        ..Default::default()
    };
    HttpFilter {
        name: "envoy.filters.http.router".to_owned(),
        config_type: Some(ConfigType::TypedConfig(pack_any(router))),
        ..Default::default()
    }
}

fn discovered(name: &str) -> HttpFilter {
    discovered_as(name, vec![Wasm::type_url(), HeaderMutation::type_url()])
}

/// A native filter that does nothing. It needs no VM, and a module takes its place without a change
/// to the listener.
pub fn placeholder(name: &str) -> TypedExtensionConfig {
    extension(name, HeaderMutation::default())
}

/// A filter that comes by ECDS, as one of these types.
pub fn discovered_as(name: &str, type_urls: Vec<String>) -> HttpFilter {
    HttpFilter {
        name: name.to_owned(),
        config_type: Some(ConfigType::ConfigDiscovery(ExtensionConfigSource {
            config_source: ads(),
            type_urls,
            ..Default::default()
        })),
        ..Default::default()
    }
}

/// `modules` is the folder in which the node has the modules, if it has them.
pub fn waf_config(waf: &FilterConfig, modules: Option<&str>) -> TypedExtensionConfig {
    let code = code(modules, "redan-waf.wasm", redan_modules::WAF);
    let config = Some(PluginConfig {
        allow_on_headers_stop_iteration: flag(true),
        ..plugin(WAF, code, waf)
    });
    extension(WAF, Wasm { config })
}

pub fn cache_config(cache: &FilterConfig, modules: Option<&str>) -> TypedExtensionConfig {
    let code = code(modules, "redan-cache.wasm", redan_modules::CACHE);
    let config = Some(plugin(CACHE, code, cache));
    extension(CACHE, Wasm { config })
}

fn code(folder: Option<&str>, file: &str, module: &[u8]) -> DataSource {
    match folder {
        Some(folder) => data(data_source::Specifier::Filename(format!("{folder}/{file}"))),
        None => inline(module),
    }
}

/// Reaches an Envoy that shares no files with us.
pub fn inline(module: &[u8]) -> DataSource {
    data(data_source::Specifier::InlineBytes(module.to_vec()))
}

/// Nothing in the VM's settings depends on the policy, so a new policy reuses the compiled module.
pub fn plugin(name: &str, code: DataSource, config: &FilterConfig) -> PluginConfig {
    PluginConfig {
        name: name.to_owned(),
        configuration: Some(pack_any(BytesValue {
            value: config.bytes.clone(),
        })),
        failure_policy: FailurePolicy::FailReload.into(),
        reload_config: Some(ReloadConfig {
            backoff: Some(BackoffStrategy {
                base_interval: millis(RELOAD_BACKOFF_MS),
                max_interval: millis(1000),
            }),
        }),
        vm: Some(Vm::VmConfig(VmConfig {
            // Shared data is scoped by this id, so each filter has its own.
            vm_id: name.to_owned(),
            runtime: "envoy.wasm.runtime.v8".to_owned(),
            code: Some(AsyncDataSource {
                specifier: Some(async_data_source::Specifier::Local(code)),
            }),
            ..Default::default()
        })),
        ..Default::default()
    }
}
