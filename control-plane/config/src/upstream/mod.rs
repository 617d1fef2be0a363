//! `[upstreams]`.

mod endpoint;
mod health;
mod sticky;
mod tls;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use redan_routing::is_dns_name;

use crate::Inputs;
use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema::{self, Protocol};

pub use endpoint::{Endpoint, Host, MAX_ENDPOINTS, Scheme, Tier};
pub use health::{Breaker, HealthCheck, Probe, Retries};
pub use sticky::Sticky;
pub use tls::{Identities, Trust};

/// One entry of `[upstreams]`. It has at least one endpoint.
pub struct Upstream {
    pub form: Form,
    /// At least one, and those of the primary tier first.
    pub endpoints: Vec<Endpoint>,
    pub protocol: Protocol,
    /// Present for `https`.
    pub trust: Option<Trust>,
    pub identities: Identities,
    pub connections: Connections,
    pub health_check: Option<HealthCheck>,
    pub breaker: Option<Breaker>,
    pub retries: Option<Retries>,
    pub sticky: Option<Sticky>,
}

/// Defaults follow the form and not the number of endpoints, so that an edit of the list leaves
/// Envoy's cluster, and what it knows about their health, alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One server, with no other to turn to.
    Url,
    /// Servers that can stand in for each other.
    Pool,
}

pub struct Connections {
    pub connect_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub tcp_keepalive_secs: u32,
    pub preconnect_ratio: Option<f64>,
}

impl Default for Connections {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(5),
            idle_timeout: None,
            tcp_keepalive_secs: 60,
            preconnect_ratio: None,
        }
    }
}

impl Upstream {
    /// A server that Envoy itself calls, such as a collector. `url` has no path, and `roots` are
    /// PEM text. The error completes a sentence that begins with "the URL".
    pub fn from_url(url: &str, protocol: Protocol, roots: Option<String>) -> Result<Self, String> {
        let endpoint = Endpoint::parse(url)?;
        let trust = match (endpoint.scheme, roots) {
            (Scheme::Http, None) => None,
            (Scheme::Http, Some(_)) => return Err("must be https to be verified".to_owned()),
            (Scheme::Https, None) => Some(tls::system_roots()?),
            (Scheme::Https, Some(pem)) => Some(Trust::Pem(pem)),
        };
        Ok(Self {
            form: Form::Url,
            endpoints: vec![endpoint],
            protocol,
            trust,
            identities: Identities::default(),
            connections: Connections::default(),
            health_check: None,
            breaker: None,
            retries: None,
            sticky: None,
        })
    }

    pub fn server_name(&self) -> Option<&Host> {
        self.identities.server_name.as_ref()
    }
}

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<BTreeMap<String, Upstream>, Fault> {
    let mut upstreams = BTreeMap::new();
    for (name, schema::UpstreamEntry(written)) in &file.upstreams {
        let place = KeyPath(at!["upstreams", name.as_str()]);
        if !is_dns_name(name) {
            let message = format!("the name `{name}` may hold only letters, digits, `-` and `_`");
            return Err(place.fault("url", message));
        }
        upstreams.insert(name.clone(), upstream(&place, written, folder, inputs)?);
    }
    Ok(upstreams)
}

fn upstream(
    place: &KeyPath,
    written: &schema::Upstream,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Upstream, Fault> {
    let (form, endpoints) = match (&written.url, &written.endpoints) {
        (Some(url), None) => (Form::Url, vec![endpoint::from_url(place, url)?]),
        (None, Some(list)) => (Form::Pool, endpoint::list(place, list)?),
        _ => return Err(place.fault("url", "an upstream has either `url` or `endpoints`")),
    };
    let (trust, identities) = tls::validate(place, written, endpoints[0].scheme, folder, inputs)?;
    Ok(Upstream {
        form,
        protocol: written.protocol,
        trust,
        identities,
        connections: connections(place, written, &endpoints)?,
        health_check: health::check(place, written, form)?,
        breaker: health::breaker(place, written, form)?,
        retries: health::retries(place, written, form, &endpoints)?,
        sticky: sticky::validate(place, written, form)?,
        endpoints,
    })
}

fn connections(
    place: &KeyPath,
    written: &schema::Upstream,
    endpoints: &[Endpoint],
) -> Result<Connections, Fault> {
    let mut usual = Connections::default();
    if endpoints.iter().any(|endpoint| endpoint.socket.is_some()) {
        let keys = [("tcp_keepalive_secs", written.tcp_keepalive_secs.is_some())];
        place.refuse(&keys, "has no effect on a Unix socket")?;
        usual.tcp_keepalive_secs = 0;
    }
    // Linux takes no more.
    let keepalive = place.number("tcp_keepalive_secs", written.tcp_keepalive_secs, 0..=32_767)?;
    Ok(Connections {
        connect_timeout: (place.seconds("connect_timeout_secs", written.connect_timeout_secs)?)
            .unwrap_or(usual.connect_timeout),
        idle_timeout: place.limit("idle_timeout_secs", written.idle_timeout_secs)?,
        tcp_keepalive_secs: keepalive.unwrap_or(usual.tcp_keepalive_secs),
        preconnect_ratio: place.number("preconnect_ratio", written.preconnect_ratio, 1.0..=3.0)?,
    })
}

/// A name or an address, with an optional port.
pub(super) fn host_header(place: &KeyPath, key: &str, written: &str) -> Result<String, Fault> {
    let host = written.trim();
    let starts_with_host = !host.starts_with(':') && host.parse::<u16>().is_err();
    match Endpoint::parse(host) {
        Ok(_) if starts_with_host && !host.contains(['/', '#']) => Ok(host.to_owned()),
        _ => Err(place.fault(key, format!("`{key}` is a host with an optional port"))),
    }
}
