//! What one stream wants of one resource type, and what it has been sent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest};
use envoy_types::pb::google::rpc::Status;
use redan_translate::{Digest, Kind, Resource, Snapshot};

use crate::Progress;

const WILDCARD: &str = "*";

/// The node's answer to the last response.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    NothingSent,
    Awaited,
    Accepted,
    Rejected(String),
}

/// By a filter's name, the content that a node has rejected, and why.
pub type Rejections = BTreeMap<String, (Digest, String)>;

pub struct Subscription {
    kind: Kind,
    names: BTreeSet<String>,
    /// After the first name, an empty list stops being a wildcard.
    has_named: bool,
    sent: BTreeMap<String, Digest>,
    /// Filters travel one to a response, so that a rejection is known to be about this one.
    last_filter: Option<String>,
    /// Envoy would acknowledge these without applying them, so each waits for other content.
    rejected_filters: BTreeMap<String, String>,
    /// Those of the node's earlier stream, until they are sent on this one.
    recalled: Rejections,
    /// Names of a delta stream that do not exist, until the node has been told so.
    missing: BTreeSet<String>,
    nonce: String,
    reply: Reply,
    /// The node asked for something of which it has no version, and cannot go on without it.
    starved: bool,
    /// Everything is to be sent again, changed or not.
    repeat: bool,
}

impl Subscription {
    fn empty(kind: Kind) -> Self {
        Self {
            kind,
            names: BTreeSet::new(),
            has_named: false,
            sent: BTreeMap::new(),
            last_filter: None,
            rejected_filters: BTreeMap::new(),
            recalled: Rejections::new(),
            missing: BTreeSet::new(),
            nonce: String::new(),
            reply: Reply::NothingSent,
            starved: false,
            repeat: false,
        }
    }

    /// Starts from a type's first request. Its nonce, if any, belongs to an earlier stream.
    pub fn new(kind: Kind, first: &DiscoveryRequest) -> Self {
        let mut subscription = Self::empty(kind);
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
            self.conclude(request.error_detail.as_ref());
        } else if self.names.is_empty() {
            // Envoy does not reply to a response of a type that it no longer watches.
            self.conclude(None);
        }
    }

    /// Starts a delta stream of filters. What the node has already is not sent again.
    pub fn new_delta(first: &DeltaDiscoveryRequest, offered: &Snapshot) -> Self {
        let mut subscription = Self::empty(Kind::Filter);
        subscription.receive_delta(first, offered);
        for filter in offered.resources(Kind::Filter) {
            if first.initial_resource_versions.get(&filter.name) == Some(&filter.version()) {
                subscription.sent.insert(filter.name.clone(), filter.digest);
            }
        }
        subscription.forget_unwanted();
        subscription
    }

    /// Changes to the names count whatever the nonce is.
    pub fn receive_delta(&mut self, request: &DeltaDiscoveryRequest, offered: &Snapshot) {
        if self.reply == Reply::Awaited && request.response_nonce == self.nonce {
            self.conclude(request.error_detail.as_ref());
        }
        for name in &request.resource_names_unsubscribe {
            self.names.remove(name);
            self.missing.remove(name);
        }
        for name in &request.resource_names_subscribe {
            // The node may have dropped what it was sent, without having said so.
            self.sent.remove(name);
            self.names.insert(name.clone());
            if name != WILDCARD && !offered.contains(self.kind, name) {
                self.missing.insert(name.clone());
            }
        }
        self.forget_unwanted();
    }

    fn conclude(&mut self, error: Option<&Status>) {
        let cause = |error: &Status| format!("{:.4096}", error.message);
        self.reply = Reply::Accepted;
        let recalled = (self.last_filter.as_ref()).and_then(|name| {
            let (digest, cause) = self.recalled.remove(name)?;
            (self.sent.get(name) == Some(&digest)).then_some(cause)
        });
        match (error, self.last_filter.take()) {
            (None, Some(name)) => self
                .rejected_filters
                .extend(recalled.map(|cause| (name, cause))),
            (Some(error), Some(name)) if self.sent.contains_key(&name) => {
                self.rejected_filters.insert(name, cause(error));
            }
            (Some(error), _) if self.kind != Kind::Filter => {
                self.reply = Reply::Rejected(cause(error));
            }
            _ => {}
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
        self.forget_unwanted();
    }

    fn forget_unwanted(&mut self) {
        if !self.names.contains(WILDCARD) {
            self.sent.retain(|name, _| self.names.contains(name));
        }
        (self.rejected_filters).retain(|name, _| self.sent.contains_key(name));
    }

    pub fn recall(&mut self, rejections: Rejections) {
        self.recalled.extend(rejections);
    }

    /// What the node's next stream must not take an acknowledgement of.
    pub fn rejections(&self) -> Rejections {
        let own = self.rejected_filters.iter().filter_map(|(name, cause)| {
            Some((name.clone(), (*self.sent.get(name)?, cause.clone())))
        });
        self.recalled.clone().into_iter().chain(own).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// Why the node does not run what it was last sent.
    pub fn rejection(&self) -> Option<&String> {
        match &self.reply {
            Reply::Rejected(message) => Some(message),
            _ => self.rejected_filters.values().next(),
        }
    }

    /// Nothing if the node has not asked for this filter.
    pub fn progress_of_filter(&self, filter: &Resource) -> Option<Progress> {
        let is_awaited = self.last_filter.as_ref() == Some(&filter.name);
        (self.wants(&filter.name)).then(|| match self.rejected_filters.get(&filter.name) {
            _ if is_awaited || !self.has(filter) => Progress::Updating,
            None => Progress::Accepted,
            Some(message) => Progress::Rejected {
                kind: Kind::Filter,
                message: message.clone(),
            },
        })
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
        (!wanted.is_empty() || !self.missing.is_empty()).then_some(wanted)
    }

    /// Cuts what is due down to one response, and returns the missing names that go with it.
    pub fn record_response(&mut self, nonce: &str, due: &mut Vec<Arc<Resource>>) -> Vec<String> {
        self.starved &= self.kind == Kind::Filter && due.len() > 1;
        if self.kind == Kind::Filter {
            due.truncate(1);
            self.last_filter = due.first().map(|filter| filter.name.clone());
            (self.rejected_filters).retain(|name, _| Some(name) != self.last_filter.as_ref());
        }
        if self.kind.is_sent_whole() {
            self.sent.clear();
        }
        self.sent
            .extend(due.iter().map(|r| (r.name.clone(), r.digest)));
        nonce.clone_into(&mut self.nonce);
        (self.reply, self.repeat) = (Reply::Awaited, false);
        std::mem::take(&mut self.missing).into_iter().collect()
    }
}
