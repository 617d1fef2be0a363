//! What the engine needs from outside. It asks only when a rule does, as each answer has a price.

use std::fmt::Debug;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use redan_filter_api::{Cas, Error, MemoryStore, Result, SharedStore};

/// Its store holds SecLang's collections, under a fixed set of keys that are numbers.
pub trait Host: Debug + SharedStore {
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
    /// From now on, it may be asked on any thread.
    fn leave_stream(&mut self) {}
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
}

impl SharedStore for ReadOnly<'_> {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        self.0.get(key)
    }

    fn set(&self, _: &[u8], _: &[u8], _: Cas) -> Result<()> {
        Err(Error::BadArgument)
    }
}

/// A host for testing the engine alone. Its clones share their store.
#[derive(Clone, Debug)]
pub struct Offline {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub protocol: String,
    pub now: Duration,
    pub store: MemoryStore,
}

impl Default for Offline {
    fn default() -> Self {
        Self {
            client: (Ipv4Addr::LOCALHOST, 49152).into(),
            server: (Ipv4Addr::LOCALHOST, 80).into(),
            protocol: "HTTP/1.1".to_owned(),
            now: Duration::ZERO,
            store: MemoryStore::default(),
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
}

impl SharedStore for Offline {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        self.store.get(key)
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        self.store.set(key, value, cas)
    }
}
