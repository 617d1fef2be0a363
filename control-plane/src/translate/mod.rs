//! Pure functions from a validated configuration to Envoy's resources.

mod access_log;
mod acme;
mod action;
pub mod bootstrap;
mod cache;
mod cluster;
mod compression;
mod connections;
mod early_data;
mod encoding;
mod filter;
mod forwarding;
mod gates;
mod guard;
mod limits;
pub mod link;
mod listener;
mod manager;
mod matching;
mod proto;
mod refresh;
mod route;
mod security_headers;
mod site;
mod tls;
mod tracing;
mod upstream_tls;

pub use cache::with_purges;
pub use filter::{CACHE, WAF};
pub use forwarding::forged_by_clients;
pub use site::SiteFilter;

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;

use crate::config::{Config, FilterConfig};
use crate::state::Learned;
use crate::xds::{Feed, Kind, Offer, PolicyVersions, Snapshot};

/// The main table, as it is before the process has learned anything.
pub fn route_table(config: &Config) -> RouteConfiguration {
    route::table(config, &Learned::default())
}

/// All that the file gives to any node.
pub fn offer(config: &Config, sites: SiteFilter, learned: &Learned) -> anyhow::Result<Offer> {
    let mut offer = Offer {
        membership: config.membership.clone(),
        ..Offer::default()
    };
    if let Some(waf) = &config.waf {
        offer
            .feeds
            .insert(Feed::Gateway, gateway(config, waf, sites, learned));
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

/// Compiling the module takes Envoy seconds, and a hundred MiB.
fn without_waf(config: &Config) -> Snapshot {
    let mut snapshot = blank(config);
    snapshot.insert(Kind::Filter, WAF, &filter::placeholder(WAF));
    snapshot
}

/// Holds only resources that another refers to, so a node that has them all is up to date.
fn gateway(config: &Config, waf: &FilterConfig, sites: SiteFilter, learned: &Learned) -> Snapshot {
    let mut snapshot = match config.has_waf_profiles {
        true => with_waf(config, waf),
        false => without_waf(config),
    };
    snapshot.cache = cache::settings(config);
    cache::insert(&mut snapshot);
    snapshot.policies.sites = sites.version;
    snapshot.share(Kind::Filter, sites.resource);
    cluster::insert(config, &mut snapshot);
    tls::insert(config, learned, &mut snapshot);
    connections::insert(config, &mut snapshot);
    gates::insert(config, learned, &mut snapshot);
    compression::insert(config, &mut snapshot);
    tracing::insert(config, &mut snapshot);
    listener::insert(config, learned, &mut snapshot);
    route::insert(config, learned, &mut snapshot);
    let refreshes = encoding::route_table(refresh::table(config));
    snapshot.insert_optional(Kind::Routes, refresh::NAME, refreshes);
    snapshot
}
