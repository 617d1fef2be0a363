//! Who may use a route, and how often.
//!
//! Each gate is a native filter that is off until a route or the table switches it on.

mod addresses;
pub mod bans;
mod claims;
mod cors;
mod forward;
pub mod global_rate;
mod headers;
mod jwt;
mod login;
mod passwords;
mod rate;
mod rate_key;
mod replies;
mod rules;
mod secrets;

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::route::v3 as envoy;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter::ConfigType,
};
use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::schema::fleet::Refusal;
use redan_config::{Config, Route};

use crate::filter::{self, disabled};
use crate::{Kind, RuntimeState, Snapshot};

pub use cors::removed;
pub use replies::reply_mappers;

/// The start of the chain. It must not depend on routes or profiles.
pub fn http_filters() -> Vec<HttpFilter> {
    vec![
        addresses::filter(addresses::SERVER),
        addresses::filter(addresses::ROUTE),
        // It marks only the refusals of later filters, and a page must be able to read a 429.
        cors::filter(),
        rate::filter(rate::SERVER),
        rate::filter(rate::ROUTE),
        global_rate::filter(global_rate::ROUTE[0]),
        global_rate::filter(global_rate::ROUTE[1]),
        login::logout_filter(),
        login::filter(),
        jwt::filter(),
        claims::filter(claims::AUDIENCE),
        headers::filter(),
        // What these add to a request must outlast the removals before them.
        forward::filter(),
        passwords::filter(),
        rate::filter(rate::CLAIM),
        global_rate::filter(global_rate::CLAIM[0]),
        global_rate::filter(global_rate::CLAIM[1]),
        claims::filter(claims::CLAIMS),
    ]
}

/// The filters' resources, and the clusters that they call.
pub fn insert(config: &Config, runtime: &RuntimeState, snapshot: &mut Snapshot) {
    rate::insert(&config.gates, snapshot);
    global_rate::insert(&config.gates, snapshot);
    login::insert(&config.gates, &runtime.providers, snapshot);
    forward::insert(&config.gates, snapshot);
    jwt::insert(&config.gates, &runtime.providers, snapshot);
}

/// Gets the main table when it is otherwise complete.
pub fn apply_to_table(
    config: &Config,
    runtime: &RuntimeState,
    table: &mut envoy::RouteConfiguration,
) {
    let gates = &config.gates;
    let filters = [
        addresses::of_server(gates),
        (gates.rate_limit.as_ref()).map(|_| switched_on(rate::SERVER)),
        headers::of_table(gates),
    ];
    (table.typed_per_filter_config).extend(filters.into_iter().flatten());
    if crate::tls::groups::are_divided(config, runtime) {
        rate::share_among_chains(gates, table);
    }
    bans::apply_to_table(config, table);
    login::add_routes(gates, &runtime.providers, table);
}

/// Gets the entries that a route became.
pub fn apply(config: &Config, route: &Route, entries: &mut [envoy::Route]) {
    let (gates, own) = (&config.gates, &config.gates.routes[&route.name]);
    let cors = own.cors.as_ref().map(|name| &gates.cors[name]);
    let auth = gates.tokens_of(own);
    for entry in entries {
        entry
            .response_headers_to_remove
            .extend(removed(config, route));
        let filters = [
            addresses::of_route(config, own),
            cors.map(cors::policy),
            (own.rate_limit.as_ref()).map(|limit| match limit.global {
                Some(on_failure) => {
                    global_rate::of_route(gates, limit, &own.counted_as, on_failure)
                }
                None => rate::apply(limit, &own.counted_as, entry),
            }),
            auth.and_then(|(_, auth)| auth.login.as_ref())
                .map(|_| switched_on(login::FILTER)),
            auth.map(|(name, _)| jwt::of_route(name)),
            auth.and_then(|(name, auth)| claims::exact_audience(name, auth)),
            gates.forward_of(own).map(|_| switched_on(forward::FILTER)),
            gates
                .passwords_of(own)
                .map(|users| passwords::of_route(users)),
            headers::apply(gates, route, entry),
            auth.and_then(|(name, auth)| claims::of_route(name, auth)),
        ];
        (entry.typed_per_filter_config).extend(filters.into_iter().flatten());
    }
}

/// Switches off what holds for the whole table.
pub fn exempt(entry: &mut envoy::Route) {
    let filters = disabled(
        [addresses::SERVER, rate::SERVER]
            .into_iter()
            .chain(bans::FILTERS),
    );
    entry.typed_per_filter_config.extend(filters);
}

/// The details with which Envoy marks such a refusal.
pub fn details_of(refusal: Refusal) -> Vec<String> {
    let denied = |policy: &str| format!("rbac_access_denied_matched_policy[{policy}]");
    match refusal {
        Refusal::Waf => vec!["redan_waf_block".to_owned()],
        Refusal::Ban => vec![denied(bans::POLICY)],
        Refusal::Address => addresses::POLICIES.map(denied).into(),
        Refusal::Tag => vec![denied(addresses::TAG_POLICY)],
        Refusal::RateLimit => ["local_rate_limited", "request_rate_limited"]
            .map(str::to_owned)
            .into(),
    }
}

/// An entry of `typed_per_filter_config`.
type Setting = (String, Any);

fn setting(filter: &str, config: impl Name) -> Setting {
    (filter.to_owned(), pack_any(config))
}

fn switched_on(filter: &str) -> Setting {
    let empty = envoy::FilterConfig {
        config: Some(Any::default()),
        ..Default::default()
    };
    setting(filter, empty)
}

fn dormant(name: &str, config: ConfigType) -> HttpFilter {
    HttpFilter {
        name: name.to_owned(),
        disabled: true,
        config_type: Some(config),
        ..Default::default()
    }
}

fn fixed(name: &str, config: impl Name) -> HttpFilter {
    dormant(name, ConfigType::TypedConfig(pack_any(config)))
}

fn discovered(name: &str, type_urls: Vec<String>) -> HttpFilter {
    HttpFilter {
        disabled: true,
        ..filter::discovered_as(name, type_urls)
    }
}

fn insert_filter(name: &str, config: Any, snapshot: &mut Snapshot) {
    let resource = TypedExtensionConfig {
        name: name.to_owned(),
        typed_config: Some(config),
    };
    snapshot.insert(Kind::Filter, name, &resource);
}
