//! Rate limits that each Envoy counts by itself.
//!
//! A limiter in a route's entry would be that entry's alone, and would forget its clients with each
//! new route table. So the limiters are resources of their own, and an entry only names its budget.

use std::collections::BTreeMap;
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::RuntimeFractionalPercent;
use envoy_types::pb::envoy::config::route::v3 as envoy;
use envoy_types::pb::envoy::config::route::v3::rate_limit::Action;
use envoy_types::pb::envoy::config::route::v3::rate_limit::action::{
    ActionSpecifier, MetaData, meta_data::Source,
};
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::{
    LocalRateLimitDescriptor, rate_limit_descriptor::Entry,
};
use envoy_types::pb::envoy::extensions::filters::http::local_ratelimit::v3::LocalRateLimit;
use envoy_types::pb::envoy::extensions::filters::http::ratelimit::v3::RateLimit as GlobalLimiter;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::metadata::v3::MetadataKey;
use envoy_types::pb::envoy::r#type::metadata::v3::metadata_key::{PathSegment, path_segment};
use envoy_types::pb::envoy::r#type::v3::{FractionalPercent, TokenBucket};
use envoy_types::pb::google::protobuf::{Struct, Value, value::Kind};
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::gates::{Gates, Rate, RateKey, RateLimit};

use super::rate_key::{self, Part};
use super::{Setting, discovered, global_rate, insert_filter, switched_on};
use crate::Snapshot;
use crate::proto::{count, duration, flag, set_header};

pub const SERVER: &str = "redan.server_limit";
/// For routes' limits that need no token, and so come before its signature is checked.
pub const ROUTE: &str = "redan.route_limit";
pub const CLAIM: &str = "redan.claim_limit";

const METADATA: &str = "redan.rate_limit";

/// For each counter. Beyond that, Envoy forgets the client that has been quiet for longest.
const MAX_CLIENTS: u32 = 100_000;

const UNLIMITED: Rate = Rate {
    requests: u32::MAX,
    refill: Duration::from_secs(1),
};

pub fn filter(name: &str) -> HttpFilter {
    // The server has one limit, of either kind.
    let global = (name == SERVER).then(GlobalLimiter::type_url);
    discovered(
        name,
        [LocalRateLimit::type_url()]
            .into_iter()
            .chain(global)
            .collect(),
    )
}

pub fn apply(limit: &RateLimit, route: &str, entry: &mut envoy::Route) -> Setting {
    let kind = Some(Kind::StringValue(budget(limit, route)));
    let fields = [(class(limit), Value { kind })].into();
    let metadata = &mut entry.metadata.get_or_insert_default().filter_metadata;
    metadata.insert(METADATA.to_owned(), Struct { fields });
    switched_on(filter_for(limit))
}

pub fn insert(gates: &Gates, snapshot: &mut Snapshot) {
    for (name, local) in limiters(gates) {
        let global = (gates.rate_limit.as_ref().filter(|_| name == SERVER))
            .and_then(|limit| Some(global_rate::of_server(gates, limit, limit.global?)));
        insert_filter(
            name,
            global.map_or_else(|| pack_any(local), pack_any),
            snapshot,
        );
    }
}

/// Envoy makes a filter's buckets for each filter chain. Where a client can choose among many chains,
/// the route table has the limiters, although it forgets its clients with each change.
pub fn share_among_chains(gates: &Gates, table: &mut envoy::RouteConfiguration) {
    for (name, mut local) in limiters(gates) {
        if !local.descriptors.is_empty() {
            local.token_bucket = descriptor(&[], UNLIMITED).token_bucket;
            (table.typed_per_filter_config).insert(name.to_owned(), pack_any(local));
        }
    }
}

fn limiters(gates: &Gates) -> [(&'static str, LocalRateLimit); 3] {
    let mut server = limiter(SERVER);
    if let Some(limit) = gates.rate_limit.as_ref().filter(|own| own.global.is_none()) {
        add(&mut server, limit, gates.ipv6_prefix, &[]);
        let seconds = limit.rate.retry_after().to_string();
        server.response_headers_to_add = vec![set_header("retry-after", &seconds)];
    }
    let of_routes = |name| (name, of_routes(name, gates));
    [(SERVER, server), of_routes(ROUTE), of_routes(CLAIM)]
}

fn of_routes(filter: &str, gates: &Gates) -> LocalRateLimit {
    let mut classes = BTreeMap::new();
    let written = gates
        .routes
        .values()
        .map(|route| (&route.counted_as, route));
    for (name, route) in BTreeMap::from_iter(written) {
        if let Some(limit) = (route.rate_limit.as_ref())
            .filter(|limit| limit.global.is_none() && filter_for(limit) == filter)
        {
            let (_, budgets) = classes.entry(class(limit)).or_insert((limit, Vec::new()));
            budgets.push(budget(limit, name));
        }
    }
    let mut limiter = limiter(filter);
    for (class, (limit, budgets)) in classes {
        add(&mut limiter, limit, gates.ipv6_prefix, &budgets);
        // Empty on routes of other classes, and Envoy then skips it.
        let digits = limit.rate.retry_after().to_string().len();
        let seconds = format!("%METADATA(ROUTE:{METADATA}:{class}):{digits}%");
        (limiter.response_headers_to_add).push(set_header("retry-after", &seconds));
    }
    limiter
}

fn filter_for(limit: &RateLimit) -> &'static str {
    match limit.key {
        RateKey::Claim(_) => CLAIM,
        RateKey::Address | RateKey::Route | RateKey::Header { .. } => ROUTE,
    }
}

/// Envoy tries a limiter's descriptors one by one, so routes with equal settings share theirs.
fn class(limit: &RateLimit) -> String {
    let rate = format!(
        "{}/{}ms",
        limit.rate.requests,
        limit.rate.refill.as_millis()
    );
    match &limit.key {
        RateKey::Header { name, per_address } => format!("{rate}/{name}/{per_address}"),
        RateKey::Route => format!("{rate}/all"),
        RateKey::Address | RateKey::Claim(_) => rate,
    }
}

/// Tells the routes of a class apart. Its first digits are the value of `Retry-After`.
fn budget(limit: &RateLimit, route: &str) -> String {
    format!("{} {route}", limit.rate.retry_after())
}

fn limiter(name: &str) -> LocalRateLimit {
    let always = Some(RuntimeFractionalPercent {
        default_value: Some(FractionalPercent {
            numerator: 100,
            ..Default::default()
        }),
        ..Default::default()
    });
    LocalRateLimit {
        stat_prefix: name.replace('.', "_"),
        filter_enabled: always.clone(),
        filter_enforced: always,
        always_consume_default_token_bucket: flag(false),
        max_dynamic_descriptors: count(MAX_CLIENTS),
        ..Default::default()
    }
}

/// `budgets` are those of the routes with this limit. The server's has none.
fn add(limiter: &mut LocalRateLimit, limit: &RateLimit, ipv6_prefix: u8, budgets: &[String]) {
    for mut counter in rate_key::counters(&limit.key, ipv6_prefix) {
        if !budgets.is_empty() {
            counter.parts.insert(0, route_of(&class(limit)));
        }
        let requests = limit.rate.requests.saturating_mul(counter.budgets);
        let rate = Rate {
            requests,
            ..limit.rate
        };
        count_by(limiter, &counter.parts, rate);
        let Some((mut network, address)) = counter.for_mapped_addresses(ipv6_prefix) else {
            continue;
        };
        count_by(limiter, &[network.as_slice(), &[address]].concat(), rate);
        // A descriptor without a wildcard comes first, so this lifts the network's common limit.
        if budgets.is_empty() {
            limiter.descriptors.push(descriptor(&network, UNLIMITED));
        }
        for budget in budgets {
            network[0].value.clone_from(budget);
            limiter.descriptors.push(descriptor(&network, UNLIMITED));
        }
    }
}

fn count_by(limiter: &mut LocalRateLimit, parts: &[Part], rate: Rate) {
    let actions = parts.iter().map(|part| Action {
        action_specifier: Some(part.action.clone()),
    });
    limiter.rate_limits.push(envoy::RateLimit {
        actions: actions.collect(),
        ..Default::default()
    });
    limiter.descriptors.push(descriptor(parts, rate));
}

fn descriptor(parts: &[Part], rate: Rate) -> LocalRateLimitDescriptor {
    let entries = parts.iter().map(|part| Entry {
        key: part.key.clone(),
        value: part.value.clone(),
    });
    LocalRateLimitDescriptor {
        entries: entries.collect(),
        token_bucket: Some(TokenBucket {
            max_tokens: rate.requests,
            tokens_per_fill: count(rate.requests),
            fill_interval: duration(rate.refill),
        }),
        ..Default::default()
    }
}

fn route_of(class: &str) -> Part {
    let segment = Some(path_segment::Segment::Key(class.to_owned()));
    let action = MetaData {
        descriptor_key: class.to_owned(),
        metadata_key: Some(MetadataKey {
            key: METADATA.to_owned(),
            path: vec![PathSegment { segment }],
        }),
        source: Source::RouteEntry.into(),
        ..Default::default()
    };
    rate_key::any(class, ActionSpecifier::Metadata(action))
}
