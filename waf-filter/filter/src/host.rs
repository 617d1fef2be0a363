//! What the engine asks of the host.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use redan_engine::plan::{Chosen, Proof};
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

/// What is known of a request before its body.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub headers: &'a Headers,
    pub proof: Option<Proof>,
    /// Whether nothing follows.
    pub ends: bool,
}

#[inline]
pub fn begin_exchange(
    stream: &impl Stream,
    role: Role,
    chosen: Chosen,
    head: Head<'_>,
    budget: &Budget,
) -> Exchange {
    let host = Box::new(EngineHost {
        stream: stream.clone(),
        role,
        facts: None,
    });
    let mut exchange = Exchange::new(chosen, Request::from_headers(head.headers), budget, host);
    exchange.show_proof(head.proof);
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

pub fn client_address(stream: &impl Stream) -> Option<SocketAddr> {
    str::from_utf8(&client(stream)?).ok()?.parse().ok()
}

struct EngineHost<S> {
    stream: S,
    role: Role,
    facts: Option<Box<Facts>>,
}

/// What only a stream's own callbacks can tell.
struct Facts {
    client: Option<SocketAddr>,
    server: Option<SocketAddr>,
    protocol: Vec<u8>,
    origin_tags: Vec<u8>,
}

impl<S: Stream> redan_engine::Host for EngineHost<S> {
    fn client(&self) -> Option<SocketAddr> {
        match &self.facts {
            Some(facts) => facts.client,
            None => client_address(&self.stream),
        }
    }

    fn server(&self) -> Option<SocketAddr> {
        match &self.facts {
            Some(facts) => facts.server,
            None => self.stream.address(Attribute::DestinationAddress),
        }
    }

    fn protocol(&self) -> Vec<u8> {
        match &self.facts {
            Some(facts) => facts.protocol.clone(),
            None => (self.stream.attribute(Attribute::RequestProtocol)).unwrap_or_default(),
        }
    }

    fn origin_tags(&self) -> Vec<u8> {
        match &self.facts {
            Some(facts) => facts.origin_tags.clone(),
            None => (self.stream.filter_state(filter_state::ORIGIN_TAGS)).unwrap_or_default(),
        }
    }

    fn leave_stream(&mut self) {
        self.facts = Some(Box::new(Facts {
            client: self.client(),
            server: self.server(),
            protocol: self.protocol(),
            origin_tags: self.origin_tags(),
        }));
    }

    fn now(&self) -> Duration {
        self.stream.now()
    }
}

impl<S: Stream> SharedStore for EngineHost<S> {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        self.stream.get(&self.role.key(key))
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        self.stream.set(&self.role.key(key), value, cas)
    }
}

impl<S> fmt::Debug for EngineHost<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.role.fmt(f)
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
