//! Limits on connections.

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::{Server, TrustedProxies, schema};

/// Where the bootstrap stops Envoy in any case.
pub const CEILING: u32 = 1 << 20;

/// The limits on open connections, from `[server]`.
pub struct Connections {
    pub total: Option<u32>,
    pub per_client: Option<u32>,
}

pub(super) fn validate(
    file: &schema::File,
    server: &Server,
    warnings: &mut Vec<Fault>,
) -> Result<Connections, Fault> {
    let limit = |key: &str, written: Option<u32>| {
        let checked = KeyPath(at!["server"]).between(key, written, 1..=CEILING);
        checked.map_err(|fault| fault.help("leave it out for no limit"))
    };
    let total = limit("max_connections", file.server.max_connections)?;
    let mut per_client = limit("max_connections_per_ip", file.server.max_connections_per_ip)?;
    let idle = |cause: &str| {
        let message = format!("`max_connections_per_ip` has no effect, as {cause}");
        Fault::new(at!["server", "max_connections_per_ip"], message)
    };
    // Proxies speak TCP, so over HTTP/3 every peer is a client.
    let only_proxies = matches!(server.trusted_proxies, TrustedProxies::Hops(_)) && !server.http3;
    if only_proxies && per_client.take().is_some() {
        warnings.push(
            idle("every connection comes from a trusted proxy")
                .help("list the proxies' networks in `trusted_proxies`, to limit all other peers"),
        );
    }
    if per_client.zip(total).is_some_and(|(each, all)| each >= all) {
        warnings.push(idle("it is not below `max_connections`"));
    }
    Ok(Connections { total, per_client })
}
