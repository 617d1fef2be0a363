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

use ipnet::IpNet;
use redan_compiler::Step;

pub use addresses::Addresses;
pub use auth::{Auth, Keys, TokenSource};
pub use claims::{Claim, Scalar};
pub use cors::{Cors, Origin};
pub use endpoint::Endpoint;
pub use login::Login;
pub use rate::{Rate, RateKey, RateLimit};

use super::diagnostic::{Fault, at, suggest};
use super::{Inputs, Route, schema};

pub struct Gates {
    pub addresses: Addresses,
    pub internal_networks: Vec<IpNet>,
    pub rate_limit: Option<RateLimit>,
    pub ipv6_prefix: u8,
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

/// The path of a table in the file.
struct Table(Vec<Step>);

impl Table {
    fn at(&self, key: &str) -> Vec<Step> {
        [self.0.as_slice(), &[Step::from(key)]].concat()
    }

    fn fault(&self, key: &str, message: impl Into<String>) -> Fault {
        Fault::new(self.at(key), message)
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
    let (written, table) = (&file.server, Table(at!["server"]));
    let mut gates = Gates {
        addresses: Addresses::validate(&table, &written.allow, &written.deny)?,
        internal_networks: addresses::internal(file, server, warnings)?,
        rate_limit: rate::of_server(&table, written)?,
        ipv6_prefix: server.ipv6_prefix,
        cors: BTreeMap::new(),
        auth: BTreeMap::new(),
        routes: BTreeMap::new(),
    };
    for (name, written) in &file.cors_profile {
        let table = Table(at!["cors_profile", name.as_str()]);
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
        let of_route = route_gates(file, &Table(at!["route", index]), written, &gates)?;
        gates.routes.insert(route.name.clone(), of_route);
    }
    Ok(gates)
}

fn route_gates(
    file: &schema::File,
    table: &Table,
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

fn named<T>(
    table: &Table,
    key: &str,
    name: &Option<String>,
    defined: &BTreeMap<String, T>,
) -> Result<Option<String>, Fault> {
    match name {
        Some(name) if !defined.contains_key(name) => {
            let known: Vec<_> = defined.keys().map(String::as_str).collect();
            let help = suggest(name, &known).unwrap_or_else(|| "the file defines none".to_owned());
            Err(table
                .fault(key, format!("unknown {key} `{name}`"))
                .help(help))
        }
        _ => Ok(name.clone()),
    }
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
