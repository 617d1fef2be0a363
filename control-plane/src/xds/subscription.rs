//! What one stream wants of one resource type, and what it has been sent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;

use super::snapshot::{Digest, Kind, Resource};

const WILDCARD: &str = "*";

/// The node's answer to the last response.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    NothingSent,
    Awaited,
    Accepted,
    Rejected(String),
}

pub struct Subscription {
    kind: Kind,
    names: BTreeSet<String>,
    /// After the first name, an empty list stops being a wildcard.
    has_named: bool,
    sent: BTreeMap<String, Digest>,
    nonce: String,
    reply: Reply,
    /// The node asked for something of which it has no version, and cannot go on without it.
    starved: bool,
    /// Everything is to be sent again, changed or not.
    repeat: bool,
}

impl Subscription {
    /// Starts from a type's first request. Its nonce, if any, belongs to an earlier stream.
    pub fn new(kind: Kind, first: &DiscoveryRequest) -> Self {
        let mut subscription = Self {
            kind,
            names: BTreeSet::new(),
            has_named: false,
            sent: BTreeMap::new(),
            nonce: String::new(),
            reply: Reply::NothingSent,
            starved: false,
            repeat: false,
        };
        subscription.subscribe(&first.resource_names);
        subscription.starved = first.version_info.is_empty();
        subscription
    }

    pub fn receive(&mut self, request: &DiscoveryRequest) {
        let current = request.response_nonce == self.nonce || self.reply == Reply::NothingSent;
        if !current && self.reply != Reply::Awaited {
            return;
        }
        // A stale request's names are noted, but nothing is sent until the awaited reply has come.
        self.subscribe(&request.resource_names);
        if self.reply != Reply::Awaited {
            return;
        }
        if current {
            self.reply = match &request.error_detail {
                Some(error) => Reply::Rejected(error.message.clone()),
                None => Reply::Accepted,
            };
        } else if self.names.is_empty() {
            // Envoy does not reply to a response of a type that it no longer watches.
            self.reply = Reply::Accepted;
        }
    }

    fn subscribe(&mut self, requested: &[String]) {
        self.has_named |= !requested.is_empty();
        let mut names: BTreeSet<_> = requested.iter().cloned().collect();
        if !self.has_named && self.kind.is_sent_whole() {
            names.insert(WILDCARD.to_owned());
        }
        self.starved |= self.reply != Reply::NothingSent && !names.is_subset(&self.names);
        self.names = names;
        if !self.names.contains(WILDCARD) {
            self.sent.retain(|name, _| self.names.contains(name));
        }
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    pub fn is_starved(&self) -> bool {
        self.starved
    }

    pub fn has(&self, resource: &Resource) -> bool {
        self.sent.get(&resource.name) == Some(&resource.digest)
    }

    pub fn repeat(&mut self) {
        self.repeat = true;
    }

    fn wants(&self, name: &str) -> bool {
        self.names.contains(name) || self.names.contains(WILDCARD)
    }

    /// What the next response should hold, if one is needed.
    pub fn due<'a>(
        &self,
        available: impl Iterator<Item = &'a Arc<Resource>>,
    ) -> Option<Vec<Arc<Resource>>> {
        if self.reply == Reply::Awaited || self.names.is_empty() {
            return None;
        }
        let mut wanted: Vec<_> = available.filter(|r| self.wants(&r.name)).cloned().collect();
        let changed = wanted.iter().any(|resource| !self.has(resource));
        if self.kind.is_sent_whole() {
            let removed = wanted.len() != self.sent.len();
            return (changed || removed || self.reply == Reply::NothingSent).then_some(wanted);
        }
        match self.reply {
            // After a rejection, nobody knows which resources the node applied.
            Reply::Rejected(_) => return changed.then_some(wanted),
            _ if self.repeat => {}
            _ => wanted.retain(|resource| !self.has(resource)),
        }
        (!wanted.is_empty()).then_some(wanted)
    }

    pub fn record_response(&mut self, nonce: &str, resources: &[Arc<Resource>]) {
        if self.kind.is_sent_whole() {
            self.sent.clear();
        }
        self.sent
            .extend(resources.iter().map(|r| (r.name.clone(), r.digest)));
        nonce.clone_into(&mut self.nonce);
        (self.reply, self.starved, self.repeat) = (Reply::Awaited, false, false);
    }
}
