//! What the cache needs from Envoy: its configuration, and headers on the routes that it serves.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, route::Action};
use prost::Message;
use redan_cache_core::{
    ENCODING_HEADER, LOCAL_REPLY_HEADER, PROTOCOL_HEADER, PurgeLog, UPSTREAM_HEADER, config_version,
};
use redan_config::text::hex;
use redan_config::upstream::Form;
use redan_config::{Config, FilterConfig, Route, Upstream};
use sha2::{Digest, Sha256};

use crate::action::{self, SERVER};
use crate::modules::Module;
use crate::proto::set_header;
use crate::{Kind, Snapshot, filter, gates, security_headers};

/// Through it the filter sends requests of its own.
pub const REFRESH_CLUSTER: &str = "redan_refresh";

/// The validated settings, with each route tied to what shapes its responses.
pub fn settings(config: &Config) -> redan_cache_core::Config {
    let mut settings = config.cache.clone();
    let by_name: BTreeMap<_, _> = config.routes.iter().map(|r| (&r.name, r)).collect();
    for cached in &mut settings.routes {
        let server = |upstream: &Upstream| upstream.endpoints[0].authority();
        cached.upstream = (by_name.get(&cached.name)).map(|route| identity(config, route, server));
    }
    settings.refresh_cluster = Some(REFRESH_CLUSTER.to_owned());
    // Where that cluster is missing, a direct reply would get the route's stamps with no filter
    // left to remove them, and so show clients the upstream's address.
    settings.direct_replies = false;
    // The gates and the listener mark what they authenticate with headers.
    settings.detect_authentication = false;
    settings
}

/// The filter stores a response only if the route stamps it with the identity that the filter
/// expects, so none is filed wrongly while Envoy takes a change piece by piece. A lone server's
/// cluster is such a piece too, so its name is part of the stamp.
fn identity(config: &Config, route: &Route, server: impl Fn(&Upstream) -> String) -> String {
    let fingerprint = fingerprint(config, route);
    match &Vec::from_iter(upstreams(config, route))[..] {
        [(_, only)] if only.form == Form::Url => format!("{fingerprint} {}", server(only)),
        _ => fingerprint,
    }
}

/// Of all that shapes a response. Weights, timeouts and a pool's endpoints only choose who makes it.
fn fingerprint(config: &Config, route: &Route) -> String {
    let mut shape = action::edits(route);
    shape.action = (route.action.proxy()).map(|proxy| Action::Route(action::bare_action(proxy)));
    (shape.response_headers_to_add).extend(security_headers::of_route(config, route));
    (shape.response_headers_to_remove).extend(security_headers::removed(config));
    (shape.response_headers_to_remove).extend(gates::removed(config, route));
    let mut hash = Sha256::new_with_prefix(shape.encode_length_delimited_to_vec());
    for (name, upstream) in upstreams(config, route) {
        let first = &upstream.endpoints[0];
        let source = match upstream.form {
            Form::Url => format!("{:?} {}", first.scheme, first.location()),
            // One edit may move a pool from private content and take its gate away.
            Form::Pool => {
                let audience = config.gates.audience(&config.gates.routes[&route.name]);
                let allowed = &config.gates.addresses.allow;
                format!("{name} {audience:?} {allowed:?}")
            }
        };
        let server_name = upstream.server_name().map(ToString::to_string);
        hash.update(format!("{source} {}\n", server_name.unwrap_or_default()));
    }
    hex(&hash.finalize()[..8])
}

fn upstreams<'a>(
    config: &'a Config,
    route: &'a Route,
) -> impl Iterator<Item = (&'a String, &'a Upstream)> {
    let names = (route.action.proxy().into_iter()).flat_map(|proxy| proxy.upstreams.keys());
    names.map(|name| (name, &config.upstreams[name]))
}

/// The route's header edits, with those that the cache needs. The filter removes its headers again.
pub fn stamped_edits(config: &Config, route: &Route) -> envoy::Route {
    let mut entry = action::edits(route);
    if route.cache_profile.is_none() {
        return entry;
    }
    let identity = identity(config, route, |_| SERVER.to_owned());
    let forgeable = [ENCODING_HEADER, LOCAL_REPLY_HEADER].map(str::to_owned);
    entry.response_headers_to_remove.extend(forgeable);
    entry.response_headers_to_add.extend([
        HeaderValueOption {
            append_action: HeaderAppendAction::OverwriteIfExists.into(),
            ..set_header(UPSTREAM_HEADER, &identity)
        },
        set_header(PROTOCOL_HEADER, "%UPSTREAM_PROTOCOL%"),
    ]);
    entry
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
    // Only a gateway has that cluster, and its cache serves no route that is not listed.
    if snapshot.cache.refresh_cluster.is_some() && snapshot.cache.routes.is_empty() {
        return snapshot.insert(
            Kind::Filter,
            filter::CACHE,
            &filter::placeholder(filter::CACHE),
        );
    }
    let config = filter_config(&snapshot.cache);
    snapshot.policies.cache = config.version;
    let resource = (snapshot.modules).filter(Module::Cache, filter::CACHE, config.bytes);
    snapshot.insert(Kind::Filter, filter::CACHE, &resource);
}
