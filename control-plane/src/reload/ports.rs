//! Tries a new address before the supervised Envoy does.
//!
//! Envoy sets SO_REUSEPORT, so it would share another Envoy's port without a word.

use std::net::SocketAddr;

use redan_config::Server;
use serde::{Deserialize, Serialize};

use crate::listen;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Protocol {
    Tcp,
    Udp,
}

/// Where the supervised Envoy listens or has listened. It holds an old port while it drains, and
/// if it rejects the change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ports(Vec<(Protocol, SocketAddr)>);

impl Ports {
    /// `setting` names the place where the user chose the address of a scheme.
    pub async fn expect_free(
        &self,
        server: &Server,
        setting: impl Fn(&str) -> String,
    ) -> anyhow::Result<()> {
        for (scheme, protocol, address) in sockets(server) {
            let is_ours = |(kind, own): &(Protocol, SocketAddr)| {
                let any = own.ip().is_unspecified() || address.ip().is_unspecified();
                (*kind, own.port()) == (protocol, address.port()) && (any || *own == address)
            };
            match protocol {
                _ if self.0.iter().any(is_ours) => {}
                Protocol::Tcp => drop(listen::bind(address, &setting(scheme)).await?),
                Protocol::Udp => drop(listen::bind_udp(address, &setting(scheme))?),
            }
        }
        Ok(())
    }

    pub fn add(&mut self, server: &Server) {
        for (_, protocol, address) in sockets(server) {
            if !self.0.contains(&(protocol, address)) {
                self.0.push((protocol, address));
            }
        }
    }
}

fn sockets(server: &Server) -> impl Iterator<Item = (&'static str, Protocol, SocketAddr)> + use<> {
    let sockets = [
        ("http", Protocol::Tcp, server.http),
        ("https", Protocol::Tcp, server.https),
        (
            "https",
            Protocol::Udp,
            server.https.filter(|_| server.http3),
        ),
    ];
    (sockets.into_iter()).filter_map(|(scheme, protocol, at)| Some((scheme, protocol, at?)))
}
