//! `allow`, `deny` and `internal_networks`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::KeyPath;
use crate::diagnostic::{Fault, at};
use crate::networks::canonical;
use crate::{Server, TrustedProxies, network_lists, schema};

const LOOPBACK: [&str; 2] = ["127.0.0.0/8", "::1/128"];
const PRIVATE: [&str; 4] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];

/// Envoy's lookup table takes 262,144 networks, and gets each IPv4 network in two spellings.
const MAX_NETWORKS: usize = 100_000;

#[derive(Debug)]
pub struct Addresses {
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
    pub deny_tags: Vec<String>,
}

impl Addresses {
    pub fn admit_all(&self) -> bool {
        self.allow.is_none() && self.deny.is_empty() && self.deny_tags.is_empty()
    }

    /// `tags` are the client's, joined by commas.
    pub fn admit(&self, client: IpAddr, tags: &str) -> bool {
        let lists =
            |networks: &Vec<IpNet>| networks.iter().any(|network| network.contains(&client));
        let is_tagged = |denied: &String| tags.split(',').any(|tag| tag == denied);
        !lists(&self.deny)
            && !self.deny_tags.iter().any(is_tagged)
            && self.allow.as_ref().is_none_or(lists)
    }

    /// Each list with the table in which it is written.
    pub(super) fn validate(
        (allowing, allow): (&KeyPath, Option<&[String]>),
        (denying, deny): (&KeyPath, Option<&[String]>),
    ) -> Result<Self, Fault> {
        Ok(Self {
            allow: (allow.map(|list| admitted(allowing, "allow", list))).transpose()?,
            deny: networks(denying, "deny", deny.unwrap_or_default())?,
            deny_tags: Vec::new(),
        })
    }
}

pub(super) fn internal(
    file: &schema::File,
    server: &Server,
    warnings: &mut Vec<Fault>,
) -> Result<Vec<IpNet>, Fault> {
    const KEY: &str = "internal_networks";
    let table = KeyPath(at!["server"]);
    let first_use = file
        .route
        .iter()
        .position(|route| route.internal_only == Some(true));
    let local = server.addresses().all(|address| address.ip().is_loopback());
    // A NAT, a published container port or a TCP load balancer gives every client a private address.
    let knows_clients =
        local || server.trusted_proxies != TrustedProxies::None || server.proxy_protocol.is_some();
    match (&file.server.internal_networks, first_use) {
        (Some(_), None) => {
            let message = "no route is `internal_only`, so `internal_networks` has no effect";
            warnings.push(table.fault(KEY, message));
        }
        (None, Some(index)) if !knows_clients => {
            let message = "only this machine counts as internal, since a private address may be \
                           that of a NAT or a load balancer that hides its clients";
            let warning = Fault::new(at!["route", index, "internal_only"], message);
            warnings
                .push(warning.help("list your own networks in `internal_networks` in [server]"));
        }
        _ => {}
    }
    let default = LOOPBACK
        .iter()
        .chain(PRIVATE.iter().filter(|_| knows_clients));
    let default = default.map(ToString::to_string).collect();
    let written = file.server.internal_networks.as_ref();
    admitted(&table, KEY, written.unwrap_or(&default))
}

fn admitted(table: &KeyPath, key: &str, list: &[String]) -> Result<Vec<IpNet>, Fault> {
    if list.is_empty() {
        let fault = table.fault(key, format!("`{key}` is empty, which would admit no one"));
        return Err(fault.help("list the networks, or leave it out"));
    }
    networks(table, key, list)
}

fn networks(table: &KeyPath, key: &str, list: &[String]) -> Result<Vec<IpNet>, Fault> {
    let parsed = network_lists::parse_all(list, &table.at(key))?;
    let merged = IpNet::aggregate(&parsed.into_iter().map(canonical).collect());
    if merged.len() > MAX_NETWORKS {
        let count = merged.len();
        let message = format!("`{key}` has {count} networks, and the most is {MAX_NETWORKS}");
        return Err(table.fault(key, message));
    }
    Ok(merged)
}
