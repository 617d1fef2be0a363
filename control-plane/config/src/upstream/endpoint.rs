//! The servers of an upstream, and their URLs.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use http::Uri;
use redan_routing::is_dns_name;

use super::KeyPath;
use crate::diagnostic::Fault;
use crate::schema;

pub const MAX_ENDPOINTS: usize = 1000;
const MAX_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
    /// The path of a Unix socket. The host is then `localhost`, for headers only.
    pub socket: Option<String>,
    pub weight: u32,
    pub tier: Tier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Primary,
    Backup,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Address(IpAddr),
    Name(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

impl Host {
    pub fn parse(name: &str) -> Option<Self> {
        let bare = name.trim_end_matches('.');
        let numeric = bare.bytes().all(|b| b.is_ascii_digit() || b == b'.');
        match name.trim_matches(['[', ']']).parse() {
            Ok(address) => Some(Self::Address(address)),
            Err(_) => {
                (is_dns_name(bare) && !numeric).then(|| Self::Name(name.to_ascii_lowercase()))
            }
        }
    }

    /// As a URL has it.
    pub fn bracketed(&self) -> String {
        match self {
            Self::Address(IpAddr::V6(address)) => format!("[{address}]"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Endpoint {
    /// Takes a URL, `host:port`, `:port` or a port alone. The error completes "the URL".
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let endpoint = |scheme, host, port| Self {
            scheme,
            host,
            port,
            socket: None,
            weight: 1,
            tier: Tier::Primary,
        };
        let text = text.trim();
        if let Ok(port @ 1..) = text.trim_start_matches(':').parse() {
            let host = Host::Address(Ipv4Addr::LOCALHOST.into());
            return Ok(endpoint(Scheme::Http, host, port));
        }
        let uri: Uri = text.parse().map_err(|_| "is malformed")?;
        let authority = uri.authority().ok_or("has no host")?.as_str();
        let scheme = match uri.scheme_str() {
            None | Some("http") => Scheme::Http,
            Some("https") => Scheme::Https,
            Some(_) => return Err("must start with http:// or https://"),
        };
        if authority.contains('@') {
            return Err("cannot hold a user name or password");
        }
        if !matches!(uri.path(), "" | "/") || uri.query().is_some() {
            return Err("cannot have a path or a query: requests keep their own");
        }
        let name = uri.host().unwrap_or_default();
        let port = match uri.port_u16() {
            Some(port @ 1..) => port,
            None if authority == name => scheme.default_port(),
            _ => return Err("needs a port between 1 and 65535"),
        };
        let host = Host::parse(name).ok_or("has neither an IP address nor a DNS name")?;
        Ok(endpoint(scheme, host, port))
    }

    /// As [`Self::parse`], or `unix:` and an absolute path.
    pub fn parse_upstream(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let socket = text.split_once(':').filter(|(scheme, path)| {
            scheme.eq_ignore_ascii_case("unix") && path.parse::<u16>().is_err()
        });
        let Some((_, path)) = socket else {
            return Self::parse(text);
        };
        let path = path.strip_prefix("//").unwrap_or(path);
        if !path.starts_with('/') || path.len() > MAX_SOCKET_PATH || path.contains(char::is_control)
        {
            return Err("needs an absolute path of up to 107 bytes after `unix:`");
        }
        Ok(Self {
            socket: Some(path.to_owned()),
            ..Self::parse("localhost")?
        })
    }

    /// What tells it from every other server.
    pub fn location(&self) -> String {
        (self.socket.as_ref()).map_or_else(|| self.authority(), |path| format!("unix:{path}"))
    }

    /// Its `Host` header.
    pub fn authority(&self) -> String {
        match self.port == self.scheme.default_port() {
            true => self.host.bracketed(),
            false => format!("{}:{}", self.host.bracketed(), self.port),
        }
    }

    pub fn has_name(&self) -> bool {
        matches!(self.host, Host::Name(_)) && self.socket.is_none()
    }
}

pub(super) fn from_url(place: &KeyPath, url: &str) -> Result<Endpoint, Fault> {
    Endpoint::parse_upstream(url).map_err(|cause| {
        (place.fault("url", format!("the upstream's URL {cause}")))
            .help("write it like \"http://127.0.0.1:8000\" or \"https://app.internal\"")
    })
}

pub(super) fn list(
    place: &KeyPath,
    list: &[schema::EndpointEntry],
) -> Result<Vec<Endpoint>, Fault> {
    if !(1..=MAX_ENDPOINTS).contains(&list.len()) {
        let message = format!("an upstream has from 1 to {MAX_ENDPOINTS} endpoints");
        return Err(place.fault("endpoints", message));
    }
    let mut endpoints = Vec::<Endpoint>::new();
    for (index, schema::EndpointEntry(written)) in list.iter().enumerate() {
        let place = place.within("endpoints").within(index);
        let mut endpoint = from_url(&place, &written.url)?;
        endpoint.weight = (place.number("weight", written.weight, 1..=1000)?).unwrap_or(1);
        if written.backup {
            endpoint.tier = Tier::Backup;
        }
        if endpoints.iter().any(|e| e.scheme != endpoint.scheme) {
            return Err(place.fault("url", "an upstream's endpoints are all http or all https"));
        }
        if (endpoints.iter()).any(|e| e.socket.is_some() != endpoint.socket.is_some()) {
            return Err(place.fault(
                "url",
                "an upstream's endpoints are all Unix sockets, or none is",
            ));
        }
        let is_same = |e: &Endpoint| {
            (&e.host, e.port, &e.socket) == (&endpoint.host, endpoint.port, &endpoint.socket)
        };
        if endpoints.iter().any(is_same) {
            let message = format!("{} is listed twice", endpoint.location());
            return Err(
                (place.fault("url", message)).help("for a larger share, give it a `weight`")
            );
        }
        endpoints.push(endpoint);
    }
    if endpoints.iter().all(|e| e.tier == Tier::Backup) {
        return Err(place.fault("endpoints", "every endpoint is a backup"));
    }
    // Their order has no meaning, so it must not change a resource.
    endpoints.sort_by_key(|e| (e.tier, e.host.clone(), e.port, e.socket.clone()));
    Ok(endpoints)
}
