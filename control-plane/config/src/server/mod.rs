//! `[server]`, and the addresses of `[admin]` and `[xds]`.

mod tcp;

use std::net::SocketAddr;

use ipnet::IpNet;

use crate::address::parse_listen_address;
use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::network_lists;
use crate::schema::{self, Proxies, XffMode};

pub use tcp::Tcp;

const MAX_WORKERS: u16 = 1024;

/// The settings that are fixed when the process starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub workers: Option<u16>,
    pub filter_runtime: schema::FilterRuntime,
    pub admin: Option<SocketAddr>,
    pub xds: Option<SocketAddr>,
    /// Fixed only in part: see [`Tcp::can_become`].
    pub tcp: Tcp,
}

/// `[server]`, as far as a reload can change it. The rest is in [`Process`].
pub struct Server {
    pub http: Option<SocketAddr>,
    pub https: Option<SocketAddr>,
    pub http3: bool,
    /// The port on which clients reach HTTP/3. Present exactly with `http3`.
    pub alt_svc_port: Option<u16>,
    /// The load balancers that send a PROXY header, if any do.
    pub proxy_protocol: Option<Vec<IpNet>>,
    /// How many leading bits of an IPv6 address make one client.
    pub ipv6_prefix: u8,
    pub xff_mode: XffMode,
    pub trusted_proxies: TrustedProxies,
    pub merge_slashes: bool,
    pub early_hints: bool,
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
        let workers = KeyPath(at!["server"])
            .between("workers", file.server.workers, 1..=MAX_WORKERS)
            .map_err(|fault| fault.help("leave it out for one worker per core"))?;
        Ok(Self {
            workers,
            filter_runtime: file.server.filter_runtime,
            admin: address("admin", "listen", &file.admin.listen)?,
            xds: address("xds", "listen", &file.xds.listen)?,
            tcp: Tcp::validate(&file.server)?,
        })
    }

    /// Takes over from the running process what would make Envoy reject its listeners.
    pub fn keep_fixed(&mut self, running: &Self) {
        self.filter_runtime = running.filter_runtime;
        if !running.tcp.can_become(&self.tcp) {
            self.tcp = running.tcp;
        }
    }

    /// The keys in which two configurations differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let keys = [
            ("server.workers", self.workers != other.workers),
            (
                "server.filter_runtime",
                self.filter_runtime != other.filter_runtime,
            ),
            ("admin.listen", self.admin != other.admin),
            ("xds.listen", self.xds != other.xds),
            ("server.tcp", !self.tcp.can_become(&other.tcp)),
        ];
        keys.into_iter()
            .filter_map(|(key, differs)| differs.then_some(key))
            .collect()
    }
}

impl Server {
    pub(super) fn validate(file: &schema::File) -> Result<Self, Fault> {
        let https = address("server", "listen_https", &file.server.listen_https)?;
        let server = Self {
            http: address("server", "listen_http", &file.server.listen_http)?,
            https,
            http3: file.server.http3,
            alt_svc_port: alt_svc_port(&file.server, https)?,
            proxy_protocol: proxy_protocol(&file.server)?,
            ipv6_prefix: ipv6_prefix(file)?,
            xff_mode: file.server.xff_mode,
            merge_slashes: file.server.merge_slashes,
            early_hints: file.server.early_hints,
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
    let help = "list the proxies' networks, or give their number: trusted_proxies = 1";
    believed("trusted_proxies", entries, help).map(TrustedProxies::Networks)
}

fn proxy_protocol(server: &schema::Server) -> Result<Option<Vec<IpNet>>, Fault> {
    let help = "list the load balancer's networks, or leave the key out";
    match &server.proxy_protocol {
        None => Ok(None),
        Some(entries) if entries.is_empty() => {
            let message = "with an empty `proxy_protocol`, nobody could connect";
            Err(Fault::new(at!["server", "proxy_protocol"], message).help(help))
        }
        Some(entries) => believed("proxy_protocol", entries, help).map(Some),
    }
}

/// Networks whose word on a client's address is taken.
fn believed(key: &str, entries: &[String], help: &str) -> Result<Vec<IpNet>, Fault> {
    let networks = network_lists::parse_all(entries, &["server".into(), key.into()])?;
    if let Some(index) = networks.iter().position(|net| net.prefix_len() == 0) {
        let message = format!(
            "`{}` lets every client choose its own address",
            networks[index]
        );
        return Err(Fault::new(at!["server", key, index], message).help(help));
    }
    // Envoy refuses a filter chain whose ranges repeat.
    Ok(IpNet::aggregate(&networks))
}

fn alt_svc_port(server: &schema::Server, https: Option<SocketAddr>) -> Result<Option<u16>, Fault> {
    let (key, message) = match (server.http3, https, server.alt_svc_port) {
        (false, _, None) => return Ok(None),
        (false, _, Some(_)) => ("alt_svc_port", "`alt_svc_port` needs `http3 = true`"),
        (true, None, _) => ("http3", "`http3` needs `listen_https`"),
        (true, _, Some(0)) => ("alt_svc_port", "`alt_svc_port` must be between 1 and 65535"),
        (true, Some(https), port) => return Ok(port.or(Some(https.port()))),
    };
    Err(Fault::new(at!["server", key], message))
}

fn ipv6_prefix(file: &schema::File) -> Result<u8, Fault> {
    let bits = KeyPath(at!["server"]).between("ipv6_prefix", file.server.ipv6_prefix, 1..=128)?;
    Ok(bits.unwrap_or(64))
}
