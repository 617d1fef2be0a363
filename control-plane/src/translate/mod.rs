//! Pure functions from a validated configuration to Envoy's resources.

pub mod bootstrap;
mod cache;
mod cluster;
mod encoding;
mod filter;
mod forwarding;
mod guard;
pub mod link;
mod listener;
mod matching;
mod proto;
mod refresh;
mod route;
mod site;
mod tls;

pub use cache::with_purges;
pub use site::SiteFilter;

use crate::config::Config;
use crate::xds::{Kind, PolicyVersions, Snapshot};

/// Holds only resources that another refers to, so a node that has them all is up to date.
pub fn snapshot(config: &Config, sites: SiteFilter) -> Snapshot {
    let settings = cache::settings(config);
    let cache = cache::filter_config(&settings);
    let mut snapshot = Snapshot::new(PolicyVersions {
        waf: config.waf.version,
        cache: cache.version,
        sites: sites.version,
    });
    snapshot.cache = settings;
    snapshot.share(Kind::Filter, sites.resource);
    for (name, upstream) in &config.upstreams {
        let (cluster, endpoints) = cluster::cluster(name, upstream);
        if let Some(endpoints) = endpoints {
            snapshot.insert(Kind::Endpoints, &cluster.name, &endpoints);
        }
        snapshot.insert(Kind::Cluster, &cluster.name, &cluster);
    }
    if let Some(secret) = config.certificate.as_ref().map(tls::secret) {
        snapshot.insert(Kind::Secret, &secret.name, &secret);
    }
    for filter in filter::configs(&config.waf, &cache) {
        snapshot.insert(Kind::Filter, &filter.name, &filter);
    }
    for listener in listener::listeners(&config.server) {
        snapshot.insert(Kind::Listener, &listener.name, &listener);
    }
    let routes = encoding::route_table(route::table(config));
    snapshot.insert_encoded(Kind::Routes, route::TABLE, routes);
    let refreshes = encoding::route_table(refresh::table(config));
    snapshot.insert_optional(Kind::Routes, refresh::NAME, refreshes);
    snapshot
}
