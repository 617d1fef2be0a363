//! `[server]`, `[admin]` and `[xds]`.

use std::net::SocketAddr;

use ipnet::IpNet;

use super::diagnostic::{Fault, at};
use super::network;
use super::schema::{self, Proxies, XffMode};
use crate::net::parse_listen_address;

const MAX_WORKERS: u16 = 1024;

/// The settings that are fixed when the process starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub workers: Option<u16>,
    pub admin: Option<SocketAddr>,
    pub xds: Option<SocketAddr>,
}

pub struct Server {
    pub http: Option<SocketAddr>,
    pub https: Option<SocketAddr>,
    pub http3: bool,
    /// How many leading bits of an IPv6 address make one client.
    pub ipv6_prefix: u8,
    pub xff_mode: XffMode,
    pub trusted_proxies: TrustedProxies,
}

/// Who may speak for a client.
#[derive(Debug, PartialEq, Eq)]
pub enum TrustedProxies {
    None,
    /// Every connection comes through this many proxies.
    Hops(u32),
    Networks(Vec<IpNet>),
}

impl Process {
    pub(super) fn validate(file: &schema::File) -> Result<Self, Fault> {
        let workers = file.server.workers;
        if workers.is_some_and(|count| !(1..=MAX_WORKERS).contains(&count)) {
            let message = format!("`workers` must be between 1 and {MAX_WORKERS}");
            let fault = Fault::new(at!["server", "workers"], message);
            return Err(fault.help("leave it out for one worker per core"));
        }
        Ok(Self {
            workers,
            admin: address("admin", "listen", &file.admin.listen)?,
            xds: address("xds", "listen", &file.xds.listen)?,
        })
    }

    /// The keys in which two configurations differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let keys = [
            ("server.workers", self.workers != other.workers),
            ("admin.listen", self.admin != other.admin),
            ("xds.listen", self.xds != other.xds),
        ];
        keys.into_iter()
            .filter_map(|(key, differs)| differs.then_some(key))
            .collect()
    }
}

impl Server {
    pub(super) fn validate(file: &schema::File) -> Result<Self, Fault> {
        let server = Self {
            http: address("server", "listen_http", &file.server.listen_http)?,
            https: address("server", "listen_https", &file.server.listen_https)?,
            http3: file.server.http3,
            ipv6_prefix: ipv6_prefix(file)?,
            xff_mode: file.server.xff_mode,
            trusted_proxies: trusted_proxies(&file.server.trusted_proxies)?,
        };
        if file.is_gateway() && server.addresses().next().is_none() {
            let fault = Fault::new(at!["server"], "there is no address to listen on");
            return Err(fault.help("set `listen_http` or `listen_https` in [server]"));
        }
        distinct_ports(file)?;
        Ok(server)
    }

    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.http.into_iter().chain(self.https)
    }
}

fn address(table: &str, key: &str, text: &Option<String>) -> Result<Option<SocketAddr>, Fault> {
    let parsed = text.as_deref().map(parse_listen_address).transpose();
    parsed.map_err(|message| Fault::new(at![table, key], message))
}

fn distinct_ports(file: &schema::File) -> Result<(), Fault> {
    let mut taken: Vec<(String, SocketAddr)> = Vec::new();
    for (table, key, text) in [
        ("server", "listen_http", &file.server.listen_http),
        ("server", "listen_https", &file.server.listen_https),
        ("admin", "listen", &file.admin.listen),
        ("xds", "listen", &file.xds.listen),
    ] {
        let Some(new) = address(table, key, text)? else {
            continue;
        };
        let overlaps = |old: &SocketAddr| {
            let any = old.ip().is_unspecified() || new.ip().is_unspecified();
            old.port() == new.port() && (any || old.ip() == new.ip())
        };
        if let Some((owner, _)) = taken.iter().find(|(_, old)| overlaps(old)) {
            let message = format!("port {} is already used by `{owner}`", new.port());
            return Err(Fault::new(at![table, key], message));
        }
        taken.push((format!("{table}.{key}"), new));
    }
    Ok(())
}

fn trusted_proxies(written: &Option<Proxies>) -> Result<TrustedProxies, Fault> {
    let entries = match written {
        None | Some(Proxies::Hops(0)) => return Ok(TrustedProxies::None),
        Some(Proxies::Hops(hops)) => return Ok(TrustedProxies::Hops(*hops)),
        Some(Proxies::Networks(entries)) if entries.is_empty() => return Ok(TrustedProxies::None),
        Some(Proxies::Networks(entries)) => entries,
    };
    let place = at!["server", "trusted_proxies"];
    let networks = network::parse_all(entries, &place)?;
    if let Some(index) = networks.iter().position(|net| net.prefix_len() == 0) {
        let message = format!(
            "`{}` lets every client choose its own address",
            networks[index]
        );
        return Err(Fault::new(at!["server", "trusted_proxies", index], message)
            .help("list the proxies' networks, or give their number: trusted_proxies = 1"));
    }
    // Envoy refuses a filter chain whose ranges repeat.
    Ok(TrustedProxies::Networks(IpNet::aggregate(&networks)))
}

fn ipv6_prefix(file: &schema::File) -> Result<u8, Fault> {
    match file.server.ipv6_prefix.unwrap_or(64) {
        bits @ 1..=128 => Ok(bits),
        _ => Err(Fault::new(
            at!["server", "ipv6_prefix"],
            "`ipv6_prefix` must be between 1 and 128",
        )),
    }
}
