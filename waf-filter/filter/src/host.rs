//! What the engine asks of the host.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange};
use redan_filter_api::{Attribute, Cas, Headers, Result, SharedStore, Stream, filter_state};

/// Whose SecLang collections an exchange uses.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Enforced,
    /// A policy that is only compared has its own, or each request would count twice in them.
    Compared,
}

#[inline]
pub fn begin_exchange(
    stream: &impl Stream,
    role: Role,
    chosen: Chosen,
    headers: &Headers,
    budget: &Budget,
) -> Exchange {
    let host = Box::new(EngineHost(stream.clone(), role));
    let exchange = Exchange::new(chosen, Request::from_headers(headers), budget, host);
    // The cache must not answer past a WAF that reads responses.
    if exchange.reads_response() {
        let _ = stream.set_filter_state(filter_state::RESPONSE_RULES, b"1");
    }
    exchange
}

/// As `ip:port`. The port is 0 if Envoy took the address from a header, as a sidecar does from anyone.
pub fn client(stream: &impl Stream) -> Option<Vec<u8>> {
    let named = stream.attribute(Attribute::SourceAddress)?;
    let peer = (named.ends_with(b":0")).then(|| stream.attribute(Attribute::UntrustedPeer));
    Some(peer.flatten().unwrap_or(named))
}

struct EngineHost<S>(S, Role);

impl<S: Stream> redan_engine::Host for EngineHost<S> {
    fn client(&self) -> Option<SocketAddr> {
        str::from_utf8(&client(&self.0)?).ok()?.parse().ok()
    }

    fn server(&self) -> Option<SocketAddr> {
        self.0.address(Attribute::DestinationAddress)
    }

    fn protocol(&self) -> Vec<u8> {
        (self.0.attribute(Attribute::RequestProtocol)).unwrap_or_default()
    }

    fn origin_tags(&self) -> Vec<u8> {
        (self.0.filter_state(filter_state::ORIGIN_TAGS)).unwrap_or_default()
    }

    fn now(&self) -> Duration {
        self.0.now()
    }
}

impl<S: Stream> SharedStore for EngineHost<S> {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        self.0.get(&self.1.key(key))
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        self.0.set(&self.1.key(key), value, cas)
    }
}

impl<S> fmt::Debug for EngineHost<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

impl Role {
    /// Other plugins may share the store, as they do in a mesh.
    fn key(self, slot: &[u8]) -> Vec<u8> {
        match self {
            Self::Enforced => [b"redan.waf.collection.", slot].concat(),
            Self::Compared => [b"redan.waf.compared.", slot].concat(),
        }
    }
}
