//! What the cache needs from Envoy: its configuration, and headers on the routes that it serves.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::route::v3 as envoy;
use redan_cache_core::{
    ENCODING_HEADER, LOCAL_REPLY_HEADER, PROTOCOL_HEADER, PurgeLog, UPSTREAM_HEADER, config_version,
};

use super::proto::set_header;
use super::{cluster, filter, refresh};
use crate::config::{Config, FilterConfig, Route};
use crate::xds::{Kind, Snapshot};

/// The validated settings, with each route tied to its upstream's endpoint.
pub fn settings(config: &Config) -> redan_cache_core::Config {
    let mut settings = config.cache.clone();
    let by_name: BTreeMap<_, _> = config.routes.iter().map(|r| (&r.name, r)).collect();
    for cached in &mut settings.routes {
        let route = by_name.get(&cached.name);
        let upstream = route.and_then(|route| route.upstream.as_ref());
        cached.upstream = upstream.map(|name| cluster::host_name(&config.upstreams[name]));
    }
    settings.refresh_cluster = Some(refresh::NAME.to_owned());
    // Where that cluster is missing, a direct reply would get the route's stamps with no filter
    // left to remove them, and so show clients the upstream's address.
    settings.direct_replies = false;
    settings
}

fn filter_config(settings: &redan_cache_core::Config) -> FilterConfig {
    let bytes = settings.to_json();
    FilterConfig {
        version: config_version(&bytes),
        bytes,
    }
}

/// The snapshot with purges in the cache's resource. It shares all others, so none is sent again.
pub fn with_purges(configured: &Snapshot, purges: &PurgeLog) -> Snapshot {
    let mut snapshot = configured.clone();
    snapshot.cache.purges = Some(purges.clone());
    insert(&mut snapshot);
    snapshot
}

/// Makes the cache's resource from the snapshot's settings.
pub fn insert(snapshot: &mut Snapshot) {
    let config = filter_config(&snapshot.cache);
    snapshot.policies.cache = config.version;
    let resource = filter::cache_config(&config, snapshot.modules.as_deref());
    snapshot.insert(Kind::Filter, filter::CACHE, &resource);
}

/// A route that holds only the header changes that the cache needs.
pub fn headers(route: &Route) -> envoy::Route {
    if route.cache_profile.is_none() {
        return envoy::Route::default();
    }
    envoy::Route {
        response_headers_to_remove: [ENCODING_HEADER, LOCAL_REPLY_HEADER]
            .map(str::to_owned)
            .into(),
        // The filter removes these again. On a hit they are empty, so Envoy does not add them.
        response_headers_to_add: vec![
            set_header(UPSTREAM_HEADER, "%UPSTREAM_HOST_NAME%"),
            set_header(PROTOCOL_HEADER, "%UPSTREAM_PROTOCOL%"),
        ],
        ..Default::default()
    }
}
