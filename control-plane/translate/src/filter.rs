//! How a filter is named in the chain, switched off for a route, and given as an ECDS resource.

use std::collections::HashMap;

use envoy_types::pb::envoy::config::core::v3::{ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::config::route::v3 as route;
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::HeaderMutation;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter::ConfigType,
};
use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;
use prost::Name;

use crate::proto::{ads, extension, flag};

pub const WAF: &str = "redan.waf";
pub const CACHE: &str = "redan.cache";
pub const SITE: &str = "redan.site";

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

/// One of ours, which is of this type, or its placeholder.
pub fn discovered(name: &str, type_url: String) -> HttpFilter {
    discovered_as(name, vec![type_url, HeaderMutation::type_url()])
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
