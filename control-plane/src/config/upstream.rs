//! `[upstreams]`.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::{env, fmt};

use http::Uri;

use super::diagnostic::{Fault, at};
use super::schema::{self, Protocol};
use super::{Inputs, tls};
use redan_routing::is_dns_name;

/// Where Debian, Red Hat, SUSE and Alpine keep the public roots.
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

#[derive(Debug)]
pub struct Upstream {
    pub host: Host,
    pub port: u16,
    pub protocol: Protocol,
    /// Present for `https`.
    pub trust: Option<Trust>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Host {
    Address(IpAddr),
    Name(String),
}

/// The roots that an upstream's certificate must chain to.
#[derive(Debug)]
pub enum Trust {
    /// The path of the system's bundle.
    System(String),
    Pem(String),
}

#[derive(Debug, PartialEq, Eq)]
enum Scheme {
    Http,
    Https,
}

impl Upstream {
    /// A server that Envoy itself calls, such as a collector. `url` has no path, and `roots` are
    /// PEM text. The error completes a sentence that begins with "the URL".
    pub fn from_url(url: &str, protocol: Protocol, roots: Option<String>) -> Result<Self, String> {
        let (scheme, host, port) = parse_url(url)?;
        let trust = match (scheme, roots) {
            (Scheme::Http, None) => None,
            (Scheme::Http, Some(_)) => return Err("must be https to be verified".to_owned()),
            (Scheme::Https, None) => Some(system_roots()?),
            (Scheme::Https, Some(pem)) => Some(Trust::Pem(pem)),
        };
        Ok(Self {
            host,
            port,
            protocol,
            trust,
        })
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

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    _warnings: &mut Vec<Fault>,
) -> Result<BTreeMap<String, Upstream>, Fault> {
    let mut upstreams = BTreeMap::new();
    for (name, schema::UpstreamEntry(written)) in &file.upstreams {
        let fault =
            |key, message: String| Fault::new(at!["upstreams", name.as_str(), key], message);
        if !is_dns_name(name) {
            let message = format!("the name `{name}` may hold only letters, digits, `-` and `_`");
            return Err(fault("url", message));
        }
        let (scheme, host, port) = parse_url(&written.url).map_err(|cause| {
            fault("url", format!("the upstream's URL {cause}"))
                .help("write it like \"http://127.0.0.1:8000\" or \"https://app.internal\"")
        })?;
        let trust = match (scheme, &written.ca_path) {
            (Scheme::Http, None) => Ok(None),
            (Scheme::Http, Some(_)) => Err("`ca_path` needs an https URL".to_owned()),
            (Scheme::Https, None) => system_roots().map(Some),
            (Scheme::Https, Some(path)) => {
                tls::read_roots(&folder.join(path), inputs).map(|pem| Some(Trust::Pem(pem)))
            }
        };
        let upstream = Upstream {
            host,
            port,
            protocol: written.protocol,
            trust: trust.map_err(|message| fault("ca_path", message))?,
        };
        upstreams.insert(name.clone(), upstream);
    }
    Ok(upstreams)
}

/// Takes a URL, `host:port`, `:port` or a port alone.
fn parse_url(text: &str) -> Result<(Scheme, Host, u16), &'static str> {
    let text = text.trim();
    if let Ok(port @ 1..) = text.trim_start_matches(':').parse() {
        let host = Host::Address(Ipv4Addr::LOCALHOST.into());
        return Ok((Scheme::Http, host, port));
    }
    let uri: Uri = text.parse().map_err(|_| "is malformed")?;
    let authority = uri.authority().ok_or("has no host")?.as_str();
    let (scheme, default_port) = match uri.scheme_str() {
        None | Some("http") => (Scheme::Http, 80),
        Some("https") => (Scheme::Https, 443),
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
        None if authority == name => default_port,
        _ => return Err("needs a port between 1 and 65535"),
    };
    let bare = name.trim_end_matches('.');
    let numeric = bare.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    let host = match name.trim_matches(['[', ']']).parse() {
        Ok(address) => Host::Address(address),
        Err(_) if is_dns_name(bare) && !numeric => Host::Name(name.to_ascii_lowercase()),
        Err(_) => return Err("has neither an IP address nor a DNS name"),
    };
    Ok((scheme, host, port))
}

fn system_roots() -> Result<Trust, String> {
    (env::var("SSL_CERT_FILE").into_iter())
        .chain(SYSTEM_ROOTS.map(str::to_owned))
        .find(|path| Path::new(path).is_file())
        .map(Trust::System)
        .ok_or_else(|| {
            "found no system certificates to verify the upstream with: \
             install ca-certificates, or set `ca_path`"
                .to_owned()
        })
}
