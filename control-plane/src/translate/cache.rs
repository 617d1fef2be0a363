//! Tells the cache which upstream a route should reach, and which one really answered.

use envoy_types::pb::envoy::config::core::v3::{
    HeaderValue, HeaderValueOption, header_value_option::HeaderAppendAction,
};
use redan_cache_core::{PROTOCOL_HEADER, UPSTREAM_HEADER, config_version};

use super::cluster;
use crate::config::{Config, FilterConfig, Route};

/// The validated settings, with each route tied to its upstream's endpoint.
pub fn filter_config(config: &Config) -> FilterConfig {
    let mut settings = redan_cache_core::Config::from_json(&config.cache.bytes)
        .expect("validation wrote these bytes");
    for cached in &mut settings.routes {
        let route = config.routes.iter().find(|r| r.name == cached.name);
        cached.upstream = route.map(|route| cluster::host_name(&config.upstreams[&route.upstream]));
    }
    let bytes = settings.to_json();
    FilterConfig {
        version: config_version(&bytes),
        bytes,
    }
}

/// The filter removes these again. On a hit they are empty, so Envoy does not add them.
pub fn response_headers(route: &Route) -> Vec<HeaderValueOption> {
    if route.cache_profile.is_none() {
        return Vec::new();
    }
    let header = |name: &str, value: &str| HeaderValueOption {
        header: Some(HeaderValue {
            key: name.to_owned(),
            value: value.to_owned(),
            ..Default::default()
        }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    };
    vec![
        header(UPSTREAM_HEADER, "%UPSTREAM_HOST_NAME%"),
        header(PROTOCOL_HEADER, "%UPSTREAM_PROTOCOL%"),
    ]
}
