//! Who may use a route, and how often.

mod addresses;
mod auth;
mod claims;
mod cors;
mod endpoint;
mod jwks;
mod login;
mod rate;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ipnet::IpNet;
use redan_engine::exclusion::glob;

pub use addresses::Addresses;
pub use auth::{Auth, Keys, TokenSource};
pub use claims::{Claim, Scalar};
pub use cors::{Cors, Origin};
pub use endpoint::Endpoint;
pub use login::Login;
pub use rate::{Rate, RateKey, RateLimit};

use super::diagnostic::{Fault, at, look_up};
use super::fleet::Origins;
use super::place::Place;
use super::{Inputs, Route, schema};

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
    /// By the route's name.
    pub routes: BTreeMap<String, RouteGates>,
}

pub struct RouteGates {
    pub addresses: Addresses,
    pub internal_only: bool,
    pub rate_limit: Option<RateLimit>,
    pub cors: Option<String>,
    pub auth: Option<String>,
}

impl Gates {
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
        let mut tags = |table: Place, written: &Option<Vec<String>>| {
            let place = |index: usize| table.within("deny_tags").within(index).0;
            let tag = |(index, name): (usize, &String)| match origins {
                Some(origins) => origins.look_up(name, place(index), warnings),
                None => Err(table.fault("deny_tags", "`deny_tags` needs [origins]")),
            };
            written
                .iter()
                .flatten()
                .enumerate()
                .map(tag)
                .collect::<Result<_, _>>()
        };
        self.addresses.deny_tags = tags(Place(at!["server"]), &file.server.deny_tags)?;
        for (index, (written, route)) in file.route.iter().zip(routes).enumerate() {
            if let Some(own) = self.routes.get_mut(&route.name) {
                own.addresses.deny_tags = tags(Place(at!["route", index]), &written.deny_tags)?;
            }
        }
        Ok(())
    }
}

/// `routes` are in the order of `file.route`.
pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
    server: &super::Server,
    routes: &[Route],
) -> Result<Gates, Fault> {
    let (written, table) = (&file.server, Place(at!["server"]));
    let mut gates = Gates {
        addresses: Addresses::validate(&table, &written.allow, &written.deny)?,
        internal_networks: addresses::internal(file, server, warnings)?,
        rate_limit: rate::of_server(&table, written)?,
        ipv6_prefix: server.ipv6_prefix,
        rate_limit_timeout: rate::timeout(&table, file)?,
        cors: BTreeMap::new(),
        auth: BTreeMap::new(),
        routes: BTreeMap::new(),
    };
    for (name, written) in &file.cors_profile {
        let table = Place(at!["cors_profile", name.as_str()]);
        let profile = Cors::validate(&table, written)?;
        match (file.route.iter()).any(|route| route.cors_profile.as_ref() == Some(name)) {
            true => gates.cors.extend([(name.clone(), profile)]),
            false => warnings.push(unused("cors_profile", name)),
        }
    }
    for (name, written) in &file.auth_profile {
        let profile = Auth::validate(name, written, folder, inputs, warnings)?;
        if profile.reads_query() && file.access_log.as_ref().is_some_and(|log| log.query) {
            let message =
                format!("the log would hold the tokens or login codes of the profile `{name}`");
            return Err(Fault::new(at!["access_log", "query"], message));
        }
        match (file.route.iter()).any(|route| route.auth_profile.as_ref() == Some(name)) {
            true => gates.auth.extend([(name.clone(), profile)]),
            false => warnings.push(unused("auth_profile", name)),
        }
    }
    login::refuse_several(&gates.auth)?;
    for (index, (written, route)) in file.route.iter().zip(routes).enumerate() {
        let of_route = route_gates(file, &Place(at!["route", index]), written, &gates)?;
        gates.routes.insert(route.name.clone(), of_route);
    }
    Ok(gates)
}

fn route_gates(
    file: &schema::File,
    table: &Place,
    written: &schema::Route,
    gates: &Gates,
) -> Result<RouteGates, Fault> {
    let keys = [
        ("allow", written.allow.is_some()),
        ("deny", written.deny.is_some()),
        ("internal_only", written.internal_only),
        ("rate_limit_rps", written.rate_limit_rps.is_some()),
        ("cors_profile", written.cors_profile.is_some()),
        ("auth_profile", written.auth_profile.is_some()),
    ];
    if let Some((key, _)) = keys.iter().find(|(_, set)| *set && !file.is_gateway()) {
        let message = format!("`{key}` needs a gateway, and this file has no listeners");
        return Err(table.fault(key, message).help("set it in your own Envoy"));
    }
    refuse_blind_cache(file, table, written, gates)?;
    Ok(RouteGates {
        addresses: Addresses::validate(table, &written.allow, &written.deny)?,
        internal_only: written.internal_only,
        cors: named(
            table,
            "cors_profile",
            &written.cors_profile,
            &file.cors_profile,
        )?,
        auth: named(
            table,
            "auth_profile",
            &written.auth_profile,
            &file.auth_profile,
        )?,
        rate_limit: rate::of_route(table, written, &gates.auth)?,
    })
}

/// The cache never sees a token that is not forwarded, so it cannot tell users apart by it.
fn refuse_blind_cache(
    file: &schema::File,
    table: &Place,
    written: &schema::Route,
    gates: &Gates,
) -> Result<(), Fault> {
    let auth = (written.auth_profile.as_ref()).and_then(|name| gates.auth.get(name));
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
    table: &Place,
    key: &str,
    name: &Option<String>,
    defined: &BTreeMap<String, T>,
) -> Result<Option<String>, Fault> {
    let found = name
        .as_ref()
        .map(|name| look_up(defined, name, key, table.at(key)));
    found.transpose().map(|_| name.clone())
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
