//! What the engine asks of Envoy.

use std::net::SocketAddr;
use std::time::Duration;

use redan_filter_support::shared::{self, Cas};
use redan_filter_support::{Error, Property, now};

/// After this many lost races, a change is written regardless.
const ATTEMPTS: usize = 64;

#[derive(Debug)]
pub enum Envoy {
    Enforcing,
    /// For a policy that is only compared. It has collections of its own, or each request would
    /// count twice in them.
    Comparing,
}

impl redan_engine::Host for Envoy {
    fn client(&self) -> Option<SocketAddr> {
        address(&client()?)
    }

    fn server(&self) -> Option<SocketAddr> {
        address(&Property::new("destination\0address").get()?)
    }

    fn protocol(&self) -> Vec<u8> {
        Property::REQUEST_PROTOCOL.get().unwrap_or_default()
    }

    fn origin_tags(&self) -> Vec<u8> {
        Property::ORIGIN_TAGS.get().unwrap_or_default()
    }

    fn now(&self) -> Duration {
        now().unwrap_or_default()
    }

    fn load(&self, slot: u16) -> Vec<u8> {
        shared::get(&self.key(slot))
            .map(|(bytes, _)| bytes)
            .unwrap_or_default()
    }

    fn update(&self, slot: u16, change: &mut dyn FnMut(&[u8]) -> Vec<u8>) {
        let key = self.key(slot);
        for attempt in 1..=ATTEMPTS {
            let Ok((old, unchanged)) = shared::get(&key) else {
                return;
            };
            let cas = if attempt < ATTEMPTS {
                unchanged
            } else {
                Cas::ANY
            };
            if shared::set(&key, &change(&old), cas) != Err(Error::CasMismatch) {
                return;
            }
        }
    }
}

/// As `ip:port`. The port is 0 if Envoy took the address from a header, as a sidecar does from anyone.
pub fn client() -> Option<Vec<u8>> {
    let named = Property::SOURCE_ADDRESS.get()?;
    let peer = named
        .ends_with(b":0")
        .then(|| Property::UNTRUSTED_PEER.get());
    Some(peer.flatten().unwrap_or(named))
}

fn address(text: &[u8]) -> Option<SocketAddr> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Envoy {
    /// Other plugins may share the store, as they do in a mesh.
    fn key(&self, slot: u16) -> Vec<u8> {
        match self {
            Self::Enforcing => format!("redan.waf.collection.{slot}").into(),
            Self::Comparing => format!("redan.waf.compared.{slot}").into(),
        }
    }
}
