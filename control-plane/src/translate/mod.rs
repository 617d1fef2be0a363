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
pub use filter::{CACHE, WAF};
pub use site::SiteFilter;

use crate::config::{Config, FilterConfig};
use crate::xds::{Feed, Kind, Offer, PolicyVersions, Snapshot};

/// All that the file gives to any node.
pub fn offer(config: &Config, sites: SiteFilter) -> anyhow::Result<Offer> {
    let mut offer = Offer {
        membership: config.membership.clone(),
        ..Offer::default()
    };
    if let Some(waf) = &config.waf {
        offer
            .feeds
            .insert(Feed::Gateway, gateway(config, waf, sites));
    }
    for (group, bundle) in &config.bundles {
        let mut cache = blank(config);
        cache.cache = config.policies(group.as_deref())?.cache.clone();
        cache::insert(&mut cache);
        offer.feeds.extend([
            (Feed::Filter(group.clone(), WAF), with_waf(config, bundle)),
            (Feed::Filter(group.clone(), CACHE), cache),
        ]);
    }
    Ok(offer)
}

fn blank(config: &Config) -> Snapshot {
    let mut snapshot = Snapshot::new(PolicyVersions::default());
    snapshot.modules.clone_from(&config.modules);
    snapshot
}

fn with_waf(config: &Config, waf: &FilterConfig) -> Snapshot {
    let mut snapshot = blank(config);
    snapshot.policies.waf = waf.version;
    let resource = filter::waf_config(waf, config.modules.as_deref());
    snapshot.insert(Kind::Filter, WAF, &resource);
    snapshot
}

/// Holds only resources that another refers to, so a node that has them all is up to date.
fn gateway(config: &Config, waf: &FilterConfig, sites: SiteFilter) -> Snapshot {
    let mut snapshot = with_waf(config, waf);
    snapshot.cache = cache::settings(config);
    cache::insert(&mut snapshot);
    snapshot.policies.sites = sites.version;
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
    for listener in listener::listeners(&config.server) {
        snapshot.insert(Kind::Listener, &listener.name, &listener);
    }
    let routes = encoding::route_table(route::table(config));
    snapshot.insert_encoded(Kind::Routes, route::TABLE, routes);
    let refreshes = encoding::route_table(refresh::table(config));
    snapshot.insert_optional(Kind::Routes, refresh::NAME, refreshes);
    snapshot
}
