//! How a filter is named in the chain, switched off for a route, and given as an ECDS resource.

use std::collections::HashMap;

use envoy_types::pb::envoy::config::core::v3::{
    AsyncDataSource, BackoffStrategy, DataSource, ExtensionConfigSource, TypedExtensionConfig,
    async_data_source, data_source,
};
use envoy_types::pb::envoy::config::route::v3 as route;
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::HeaderMutation;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::http::wasm::v3::Wasm;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter::ConfigType,
};
use envoy_types::pb::envoy::extensions::wasm::v3::{
    FailurePolicy, PluginConfig, ReloadConfig, VmConfig, plugin_config::Vm,
};
use envoy_types::pb::google::protobuf::Any;
use envoy_types::pb::google::protobuf::BytesValue;
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::FilterConfig;

use crate::proto::{ads, data, extension, flag, millis};

pub const WAF: &str = "redan.waf";
pub const CACHE: &str = "redan.cache";
pub const SITE: &str = "redan.site";

/// How long a worker answers 503 after a trap. Envoy crashes if this is 1 ms.
const RELOAD_BACKOFF_MS: i32 = 50;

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

pub fn discovered(name: &str) -> HttpFilter {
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

/// A route's `typed_per_filter_config` that switches these filters off.
pub fn disabled<'a>(filters: impl IntoIterator<Item = &'a str>) -> HashMap<String, Any> {
    let off = pack_any(route::FilterConfig {
        disabled: true,
        ..Default::default()
    });
    let entries = filters
        .into_iter()
        .map(|name| (name.to_owned(), off.clone()));
    entries.collect()
}
