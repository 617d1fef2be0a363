//! What the engine needs from outside. It asks only when a rule does, as each answer has a price.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub trait Host: Debug {
    fn client(&self) -> Option<SocketAddr>;
    fn server(&self) -> Option<SocketAddr>;
    /// Such as `HTTP/1.1`.
    fn protocol(&self) -> Vec<u8>;
    /// Where the client is, such as `asn:64500,continent:EU,country:DE,tor`.
    fn origin_tags(&self) -> Vec<u8> {
        Vec::new()
    }
    /// Since the Unix epoch.
    fn now(&self) -> Duration;
    /// One of a fixed number of slots that all workers share. It starts empty.
    fn load(&self, slot: u16) -> Vec<u8>;
    /// Replaces a slot with what `change` makes of it, as one step. `change` may run again.
    fn update(&self, slot: u16, change: &mut dyn FnMut(&[u8]) -> Vec<u8>);
}

/// A host whose store does not change.
#[derive(Debug)]
pub(crate) struct ReadOnly<'a>(pub &'a dyn Host);

impl Host for ReadOnly<'_> {
    fn client(&self) -> Option<SocketAddr> {
        self.0.client()
    }

    fn server(&self) -> Option<SocketAddr> {
        self.0.server()
    }

    fn protocol(&self) -> Vec<u8> {
        self.0.protocol()
    }

    fn origin_tags(&self) -> Vec<u8> {
        self.0.origin_tags()
    }

    fn now(&self) -> Duration {
        self.0.now()
    }

    fn load(&self, slot: u16) -> Vec<u8> {
        self.0.load(slot)
    }

    fn update(&self, _: u16, _: &mut dyn FnMut(&[u8]) -> Vec<u8>) {}
}

/// A host for running outside a proxy. Its clones share their store.
#[derive(Clone, Debug)]
pub struct Offline {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub protocol: String,
    pub now: Duration,
    pub store: Arc<Mutex<BTreeMap<u16, Vec<u8>>>>,
}

impl Default for Offline {
    fn default() -> Self {
        Self {
            client: (Ipv4Addr::LOCALHOST, 49152).into(),
            server: (Ipv4Addr::LOCALHOST, 80).into(),
            protocol: "HTTP/1.1".to_owned(),
            now: Duration::ZERO,
            store: Arc::default(),
        }
    }
}

impl Host for Offline {
    fn client(&self) -> Option<SocketAddr> {
        Some(self.client)
    }

    fn server(&self) -> Option<SocketAddr> {
        Some(self.server)
    }

    fn protocol(&self) -> Vec<u8> {
        self.protocol.clone().into()
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn load(&self, slot: u16) -> Vec<u8> {
        let store = self.store.lock().ok();
        store
            .and_then(|store| store.get(&slot).cloned())
            .unwrap_or_default()
    }

    fn update(&self, slot: u16, change: &mut dyn FnMut(&[u8]) -> Vec<u8>) {
        if let Ok(mut store) = self.store.lock() {
            let bytes = store.entry(slot).or_default();
            *bytes = change(bytes);
        }
    }
}
