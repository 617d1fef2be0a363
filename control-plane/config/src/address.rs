//! Addresses to listen on and to connect to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustls::pki_types::ServerName;

/// Takes `address:port`, `localhost:port`, or `:port` for every interface.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let on = |ip: Ipv4Addr, port: &str| Some(SocketAddr::from((ip, port.parse().ok()?)));
    let address = match text.split_once(':') {
        Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => {
            on(Ipv4Addr::LOCALHOST, port)
        }
        _ => text.parse().ok(),
    };
    address
        .filter(|address| address.port() != 0)
        .ok_or_else(|| {
            format!(
                "`{text}` is not an IP address with a port from 1 to 65535, \
             such as \"0.0.0.0:8080\" or \"[::1]:8080\""
            )
        })
}

/// A host and port to connect to.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub host: ServerName<'static>,
    pub port: u16,
}

impl Endpoint {
    /// Takes `name:port`, or an address to listen on.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let named = text.split_once(':').and_then(|(host, port)| {
            let host = parse_host(host)
                .ok()
                .filter(|host| matches!(host, ServerName::DnsName(_)))?;
            let port = port.parse().ok().filter(|port| *port != 0)?;
            Some(Self { host, port })
        });
        (named.or_else(|| parse_listen_address(text).ok().map(Self::from))).ok_or_else(|| {
            format!("`{text}` is not a host with a port, such as \"redan.example.org:18000\"")
        })
    }

    pub fn ip(&self) -> Option<IpAddr> {
        match self.host {
            ServerName::IpAddress(ip) => Some(ip.into()),
            _ => None,
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.host.to_str() == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }
}

/// What listens on every interface is reached on loopback.
impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        let ip = match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        Self {
            host: ip.into(),
            port: address.port(),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip() {
            Some(ip) => SocketAddr::from((ip, self.port)).fmt(f),
            None => write!(f, "{}:{}", self.host.to_str(), self.port),
        }
    }
}

/// Takes a DNS name or an IP address.
pub fn parse_host(text: &str) -> Result<ServerName<'static>, String> {
    let host = text.trim().trim_matches(['[', ']']).trim_end_matches('.');
    ServerName::try_from(host.to_ascii_lowercase())
        .map_err(|_| format!("`{text}` is not a DNS name or an IP address"))
}
