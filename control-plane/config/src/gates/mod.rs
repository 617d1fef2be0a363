//! Who may use a route, and how often.

mod addresses;
mod auth;
mod claims;
mod cors;
mod endpoint;
mod fingerprint;
mod forward;
mod jwks;
mod login;
mod passwords;
mod profiles;
mod rate;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ipnet::IpNet;
use redan_engine::wildcard::glob;

use crate::diagnostic::{Fault, at, look_up};
use crate::fleet::Origins;
use crate::key_path::KeyPath;
use crate::protection::Key;
use crate::{Inputs, Route, schema};

pub use addresses::Addresses;
pub use auth::{Auth, Keys};
pub use claims::{Claim, Scalar, TokenSource};
pub use cors::{Cors, Origin};
pub use endpoint::Endpoint;
pub use forward::ForwardAuth;
pub use login::Login;
pub use rate::{Rate, RateKey, RateLimit};

/// Envoy gets a copy of a list for each route that inherits it.
const MAX_INHERITED_NETWORKS: usize = 1_000_000;

/// The checks that Envoy's own filters make before the WAF: addresses, CORS, rate limits and tokens.
pub struct Gates {
    pub addresses: Addresses,
    pub internal_networks: Vec<IpNet>,
    pub rate_limit: Option<RateLimit>,
    pub ipv6_prefix: u8,
    /// How long a request waits for the check of a global limit.
    pub rate_limit_timeout: Duration,
    /// The profiles that routes use.
    pub cors: BTreeMap<String, Cors>,
    pub auth: BTreeMap<String, Auth>,
    pub forward: Option<(String, ForwardAuth)>,
    /// The text of each profile's `htpasswd_path`.
    pub passwords: BTreeMap<String, String>,
    /// By the route's name.
    pub routes: BTreeMap<String, RouteGates>,
    /// For each upstream that is behind any gate, a hash of its routes and their gates.
    pub upstreams: BTreeMap<String, String>,
}

/// The checks of one route, inherited ones included.
pub struct RouteGates {
    /// The route whose rate limit it counts against: the parts of one share theirs.
    pub counted_as: String,
    pub addresses: Addresses,
    pub internal_only: bool,
    pub rate_limit: Option<RateLimit>,
    pub cors: Option<String>,
    /// A name from `auth`, `forward` or `passwords`.
    pub auth: Option<String>,
}

impl Gates {
    /// The route's profile, if that is one for tokens.
    pub fn tokens_of<'a>(&'a self, route: &RouteGates) -> Option<(&'a String, &'a Auth)> {
        self.auth.get_key_value(route.auth.as_ref()?)
    }

    pub fn forward_of(&self, route: &RouteGates) -> Option<&ForwardAuth> {
        let (name, profile) = self.forward.as_ref()?;
        (route.auth.as_ref() == Some(name)).then_some(profile)
    }

    pub fn passwords_of(&self, route: &RouteGates) -> Option<&String> {
        self.passwords.get(route.auth.as_ref()?)
    }

    pub fn has_global_limits(&self) -> bool {
        let of_routes = self.routes.values().flat_map(|route| &route.rate_limit);
        of_routes
            .chain(&self.rate_limit)
            .any(|limit| limit.global.is_some())
    }

    /// Adds `deny_tags`, of the server and of each route.
    pub(super) fn deny_tags(
        &mut self,
        file: &schema::File,
        routes: &[Route],
        origins: Option<&Origins>,
        warnings: &mut Vec<Fault>,
    ) -> Result<(), Fault> {
        let mut tags = |table: KeyPath, written: Option<&[String]>| {
            let place = |index: usize| table.within("deny_tags").within(index).0;
            let tag = |(index, name): (usize, &String)| match origins {
                Some(origins) => origins.look_up(name, place(index), warnings),
                None => Err(table.fault("deny_tags", "`deny_tags` needs [origins]")),
            };
            written
                .into_iter()
                .flatten()
                .enumerate()
                .map(tag)
                .collect::<Result<_, _>>()
        };
        self.addresses.deny_tags = tags(KeyPath(at!["server"]), file.server.deny_tags.as_deref())?;
        for Route { name, sources, .. } in routes {
            if let Some(own) = self.routes.get_mut(name) {
                let key = Key::DenyTags;
                own.addresses.deny_tags = tags(sources.table(key), sources.list(file, key))?;
            }
        }
        Ok(())
    }
}

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
    server: &super::Server,
    routes: &[Route],
) -> Result<Gates, Fault> {
    let (written, table) = (&file.server, KeyPath(at!["server"]));
    let mut gates = Gates {
        addresses: Addresses::validate(
            (&table, written.allow.as_deref()),
            (&table, written.deny.as_deref()),
        )?,
        internal_networks: addresses::internal(file, server, warnings)?,
        rate_limit: rate::of_server(&table, written)?,
        ipv6_prefix: server.ipv6_prefix,
        rate_limit_timeout: rate::timeout(&table, file)?,
        cors: BTreeMap::new(),
        auth: BTreeMap::new(),
        forward: None,
        passwords: BTreeMap::new(),
        routes: BTreeMap::new(),
        upstreams: BTreeMap::new(),
    };
    for (name, written) in &file.cors_profile {
        let table = KeyPath(at!["cors_profile", name.as_str()]);
        let profile = Cors::validate(&table, written)?;
        match (file.route.iter()).any(|route| route.cors_profile.as_ref() == Some(name)) {
            true => gates.cors.extend([(name.clone(), profile)]),
            false => warnings.push(unused("cors_profile", name)),
        }
    }
    profiles::validate(&mut gates, (file, routes), folder, inputs, warnings)?;
    auth::refuse_several_logins(&gates.auth)?;
    refuse_long_inheritance(file, routes)?;
    for route in routes {
        let of_route = route_gates(file, route, &gates)?;
        gates.routes.insert(route.name.clone(), of_route);
    }
    Ok(gates)
}

fn refuse_long_inheritance(file: &schema::File, routes: &[Route]) -> Result<(), Fault> {
    let mut total = 0;
    for route in routes {
        for key in [Key::Allow, Key::Deny] {
            if route.sources.of(key) != Some(route.index) || route.name != route.written_name {
                total += route.sources.list(file, key).map_or(0, <[_]>::len);
            }
            if total > MAX_INHERITED_NETWORKS {
                let message = format!(
                    "other routes inherit more than {MAX_INHERITED_NETWORKS} networks in all"
                );
                let fault = route.sources.table(key).fault(key.name(), message);
                return Err(
                    fault.help("move this list to [server], where one copy serves them all")
                );
            }
        }
    }
    Ok(())
}

fn route_gates(file: &schema::File, route: &Route, gates: &Gates) -> Result<RouteGates, Fault> {
    let (written, sources) = (&file.route[route.index], &route.sources);
    let table = &KeyPath(at!["route", route.index]);
    let keys = [
        ("allow", written.allow.is_some()),
        ("deny", written.deny.is_some()),
        ("internal_only", written.internal_only == Some(true)),
        ("rate_limit_rps", written.rate_limit_rps.is_some()),
        ("cors_profile", written.cors_profile.is_some()),
        ("auth_profile", written.auth_profile.is_some()),
    ];
    if let Some((key, _)) = keys.iter().find(|(_, set)| *set && !file.is_gateway()) {
        let message = format!("`{key}` needs a gateway, and this file has no listeners");
        return Err(table.fault(key, message).help("set it in your own Envoy"));
    }
    let auth = named(
        &sources.table(Key::AuthProfile),
        "auth_profile",
        sources.name(file, Key::AuthProfile),
        &file.auth_profile,
    )?;
    let profile = auth.as_ref().and_then(|name| gates.auth.get(name));
    refuse_blind_cache(file, table, written, profile)?;
    Ok(RouteGates {
        counted_as: route.written_name.clone(),
        addresses: Addresses::validate(
            (&sources.table(Key::Allow), sources.list(file, Key::Allow)),
            (&sources.table(Key::Deny), sources.list(file, Key::Deny)),
        )?,
        internal_only: sources.value(file, Key::InternalOnly).is_some(),
        cors: named(
            table,
            "cors_profile",
            written.cors_profile.as_ref(),
            &file.cors_profile,
        )?,
        rate_limit: rate::of_route(table, written, profile.is_some(), &gates.auth)?,
        auth,
    })
}

/// The cache never sees a token that is not forwarded, so it cannot tell users apart by it.
fn refuse_blind_cache(
    file: &schema::File,
    table: &KeyPath,
    written: &schema::Route,
    auth: Option<&Auth>,
) -> Result<(), Fault> {
    let cache = (written.cache_profile.as_ref()).and_then(|name| file.cache_profile.get(name));
    let Some((auth, cache)) = auth.filter(|auth| !auth.forward_token).zip(cache) else {
        return Ok(());
    };
    let plain = |name: &str| name.to_ascii_lowercase().replace(['_', '.'], "-");
    let lists = |names: &[String], header: &str| {
        names.iter().any(|name| glob(&plain(name), &plain(header)))
    };
    for source in &auth.sources {
        // A bypass for `authorization` holds for every request that was authenticated.
        if let TokenSource::Header(header) = source
            && (lists(&cache.key.headers, header) || lists(&cache.bypass.headers, header))
            && !lists(&cache.bypass.headers, "authorization")
        {
            let message = format!(
                "the cache profile goes by `{header}`, which `forward_token = false` removes before the cache"
            );
            return Err(table
                .fault("cache_profile", message)
                .help("name a header from `claim_headers` instead"));
        }
    }
    Ok(())
}

fn named<T>(
    table: &KeyPath,
    key: &str,
    name: Option<&String>,
    defined: &BTreeMap<String, T>,
) -> Result<Option<String>, Fault> {
    let found = name.map(|name| look_up(defined, name, key, table.at(key)));
    found.transpose().map(|_| name.cloned())
}

fn unused(kind: &str, name: &str) -> Fault {
    let message = format!("no route uses the profile `{name}`, so it has no effect");
    Fault::new(at![kind, name], message).help(format!("add `{kind} = \"{name}\"` to a route"))
}

/// Whether it can name a profile, a header or a cookie with no need for escapes anywhere.
fn is_plain_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !name.is_empty() && name.bytes().all(plain)
}

fn header_name(written: &str) -> Result<String, String> {
    match is_plain_name(written.trim()) {
        true => Ok(written.trim().to_ascii_lowercase()),
        false => Err(format!("`{written}` is not the name of a header")),
    }
}

/// Splits `"header:NAME"`.
fn kind_and_name(written: &str) -> (String, &str) {
    let (kind, name) = written.split_once(':').unwrap_or((written, ""));
    (kind.trim().to_ascii_lowercase(), name.trim())
}
