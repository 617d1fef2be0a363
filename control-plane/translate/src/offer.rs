//! Builds the snapshots from the configuration and the runtime state.

use std::sync::Arc;

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use prost::Message;
use redan_challenge::keys;
use redan_compiler::staged::is_precompiled;
use redan_config::{Config, FilterConfig};

use crate::modules::{Module, Modules};
use crate::{
    CACHE, Canary, Feed, Kind, Offer, PolicyVersions, Resource, Revision, RuntimeState, SiteFilter,
    Snapshot, Staging, WAF, cache, carrier, clients, cluster, compression, connections, encoding,
    filter, gates, listener, pacer, refresh, route, tls, tracing,
};

/// The main table, without any runtime state.
pub fn route_table(config: &Config) -> RouteConfiguration {
    route::table(config, &RuntimeState::default())
}

/// All that the file gives to any node.
pub fn offer(
    revision: &Arc<Revision>,
    runtime: &RuntimeState,
    staging: &Staging,
) -> anyhow::Result<Offer> {
    let (config, sites) = (&*revision.config, revision.sites.clone());
    let mut offer = Offer {
        revision: Some(revision.clone()),
        membership: config.membership.clone(),
        ..Offer::default()
    };
    if let Some(waf) = &config.waf {
        offer
            .feeds
            .insert(Feed::Gateway, gateway(config, waf, sites, runtime, staging));
    }
    offer.feeds.extend(filter_feeds(config, runtime, staging)?);
    Ok(offer)
}

/// What the file gives by standalone ECDS.
pub fn filter_feeds(
    config: &Config,
    runtime: &RuntimeState,
    staging: &Staging,
) -> anyhow::Result<Vec<(Feed, Snapshot)>> {
    let mut feeds = Vec::new();
    for (group, bundle) in &config.bundles {
        let mut cache = blank(config);
        cache.cache = config.policies(group.as_deref())?.cache.clone();
        cache::insert(&mut cache);
        let feed = Feed::Filter(group.clone(), WAF);
        feeds.extend([
            (
                feed.clone(),
                with_waf(config, bundle, &feed, runtime, staging),
            ),
            (Feed::Filter(group.clone(), CACHE), cache),
        ]);
    }
    Ok(feeds)
}

fn blank(config: &Config) -> Snapshot {
    let mut snapshot = Snapshot::new(PolicyVersions::default());
    snapshot.modules = Modules::of(config);
    snapshot
}

/// `own` is the file's policy, which a roll-out may hold back.
fn with_waf(
    config: &Config,
    own: &FilterConfig,
    feed: &Feed,
    runtime: &RuntimeState,
    staging: &Staging,
) -> Snapshot {
    let resource = |waf: &FilterConfig| {
        // Someone else's Envoy has compiled the whole module already, for its default configuration.
        let module = match *feed == Feed::Gateway && is_precompiled(&waf.bytes) {
            true => Module::PrecompiledWaf,
            false => Module::Waf,
        };
        let configuration = keys::prepend(&runtime.challenge_keys, &waf.bytes);
        let filter = Modules::of(config).filter(module, WAF, configuration);
        Resource::new(WAF, filter.encode_to_vec()).into()
    };
    let (mut snapshot, staged) = (blank(config), staging.feeds.get(feed));
    let waf = staged.map_or(own, |staged| &staged.waf);
    snapshot.policies.waf = waf.version;
    snapshot.share(Kind::Filter, resource(waf));
    snapshot.trial = staged.and_then(|staged| staged.trial);
    snapshot.canary = (staged.and_then(|staged| staged.canary.as_ref())).map(|canary| Canary {
        resource: resource(&canary.waf),
        version: canary.waf.version,
        token: canary.token,
        cutoff: canary.cutoff,
    });
    snapshot
}

/// Compiling the module takes Envoy seconds, and a hundred MiB.
fn without_waf(config: &Config) -> Snapshot {
    let mut snapshot = blank(config);
    snapshot.insert(Kind::Filter, WAF, &filter::placeholder(WAF));
    snapshot
}

/// Holds only resources that another refers to, so a node that has them all is up to date.
fn gateway(
    config: &Config,
    waf: &FilterConfig,
    sites: SiteFilter,
    runtime: &RuntimeState,
    staging: &Staging,
) -> Snapshot {
    let mut snapshot = match config.has_waf_profiles || !staging.inspected.is_empty() {
        true => with_waf(config, waf, &Feed::Gateway, runtime, staging),
        false => without_waf(config),
    };
    snapshot.cache = cache::settings(config);
    cache::insert(&mut snapshot);
    carrier::insert(&mut snapshot);
    snapshot.policies.sites = sites.version;
    snapshot.share(Kind::Filter, sites.resource);
    cluster::insert(config, &mut snapshot);
    tls::insert(config, runtime, &mut snapshot);
    connections::insert(config, &mut snapshot);
    clients::insert(config, &mut snapshot);
    gates::insert(config, runtime, &mut snapshot);
    compression::insert(config, &mut snapshot);
    tracing::insert(config, &mut snapshot);
    listener::insert(config, runtime, &mut snapshot);
    route::insert(config, runtime, staging, &mut snapshot);
    let refreshes = encoding::route_table(refresh::table(config));
    snapshot.insert_optional(Kind::Routes, refresh::NAME, refreshes);
    let beats = encoding::route_table(pacer::table(config));
    snapshot.insert_optional(Kind::Routes, pacer::NAME, beats);
    snapshot
}
