//! How a route chooses its requests.

use crate::diagnostic::{Fault, at};
use crate::schema;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    /// By the hosts and the path.
    Address,
    /// By the name of a route that someone else gave Envoy. It may end in `*`.
    EnvoyRoute(String),
    Metadata(schema::Metadata),
}

impl Selector {
    pub(super) fn validate(
        file: &schema::File,
        index: usize,
        written: &schema::Route,
    ) -> Result<Self, Fault> {
        let fault = |key: &str, message: &str| Fault::new(at!["route", index, key], message);
        let has_address = written.path.is_some() || written.hosts.is_some();
        let (key, selector) = match (&written.envoy_route, &written.metadata) {
            (None, None) if has_address || file.is_gateway() => return Ok(Self::Address),
            (None, None) => {
                return Err(fault("path", "this route selects no requests")
                    .help("give it `path`, `hosts`, `envoy_route` or `metadata`"));
            }
            (Some(name), None) => ("envoy_route", Self::EnvoyRoute(name.trim().to_owned())),
            (_, Some(metadata)) => ("metadata", Self::Metadata(metadata.clone())),
        };
        if file.is_gateway() {
            let message = format!("`{key}` is for an Envoy whose routes come from elsewhere");
            return Err(fault(key, &message).help(ONLY_WITHOUT_LISTENERS));
        }
        if has_address || (written.envoy_route.is_some() && written.metadata.is_some()) {
            let message = "a route selects by `envoy_route`, by `metadata`, or by hosts and path";
            return Err(fault(key, message).help("keep one of the three"));
        }
        match &selector {
            Self::EnvoyRoute(name) if name.is_empty() => Err(fault(key, "`envoy_route` is empty")),
            Self::EnvoyRoute(name) if name.strip_suffix('*').unwrap_or(name).contains('*') => {
                Err(fault(key, "`*` can only end a route's name"))
            }
            Self::Metadata(m) if m.filter.is_empty() || m.key.is_empty() => {
                Err(fault(key, "`filter` and `key` cannot be empty"))
            }
            _ => Ok(selector),
        }
    }
}

pub(super) const ONLY_WITHOUT_LISTENERS: &str =
    "use it in a file without [server], [tls], [upstreams] and static routes";
