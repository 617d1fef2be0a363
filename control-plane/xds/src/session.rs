//! One stream's way from snapshot to snapshot, in an order that loses no request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest};
use redan_translate::{Kind, Resource, Snapshot, WAF, version_of};

use crate::Progress;
use crate::subscription::{Rejections, Reply, Subscription};

/// How long a cluster outlives its last route. A request whose body the WAF is still reading has
/// its route already, and looks for the cluster only afterwards.
pub const CLUSTER_GRACE: Duration = Duration::from_secs(30);

/// Holds resources by reference until the transport is ready for them.
pub struct Response {
    pub kind: Kind,
    pub version: String,
    pub nonce: String,
    pub resources: Vec<Arc<Resource>>,
    /// Names that a delta stream asked for, and that do not exist.
    pub missing: Vec<String>,
}

pub struct Session {
    target: Arc<Snapshot>,
    subscriptions: BTreeMap<Kind, Subscription>,
    /// Earlier snapshots' clusters and endpoints, which the node's routes may still name.
    stale: Vec<Stale>,
    responses: u64,
    has_next_waf: bool,
    /// From the node's earlier stream, until it asks for filters.
    recalled: Rejections,
}

struct Stale {
    kind: Kind,
    resource: Arc<Resource>,
    /// Set once the node has routes without it. Later changes do not prolong it.
    until: Option<Instant>,
}

impl Session {
    pub fn new(target: Arc<Snapshot>) -> Self {
        Self {
            target,
            subscriptions: BTreeMap::new(),
            stale: Vec::new(),
            responses: 0,
            has_next_waf: false,
            recalled: Rejections::new(),
        }
    }

    /// Envoy acknowledges a filter that it has rejected if that comes again, and does not apply it.
    pub fn recall(&mut self, rejections: Rejections) {
        self.recalled = rejections;
    }

    /// Nothing before the node has asked for filters.
    pub fn rejections(&self) -> Option<Rejections> {
        Some(self.subscriptions.get(&Kind::Filter)?.rejections())
    }

    /// Types that we do not serve get no answer, as the protocol asks.
    pub fn receive(&mut self, request: &DiscoveryRequest) {
        if let Some(kind) = Kind::from_type_url(&request.type_url) {
            (self.subscriptions.entry(kind))
                .and_modify(|subscription| subscription.receive(request))
                .or_insert_with(|| Subscription::new(kind, request));
        }
    }

    /// Only filters are served in this form.
    pub fn receive_delta(&mut self, request: &DeltaDiscoveryRequest) {
        (self.subscriptions.entry(Kind::Filter))
            .and_modify(|subscription| subscription.receive_delta(request, &self.target))
            .or_insert_with(|| Subscription::new_delta(request, &self.target));
    }

    /// Whether the next snapshot may begin. Updates must not overlap, because the WAF remembers
    /// the routes of one earlier policy only.
    pub fn is_idle(&self) -> bool {
        (self.subscriptions.values()).all(|s| *s.reply() != Reply::Awaited)
    }

    /// Takes from the next snapshot, while that has to wait, the filters that depend on nothing in it.
    pub fn take_independent(&mut self, next: &Snapshot) {
        let routes = |snapshot: &Snapshot| version_of(snapshot.resources(Kind::Routes));
        let may_change_waf = self.has_current_routes() && routes(next) == routes(&self.target);
        for filter in next.resources(Kind::Filter) {
            let known = self.target.get(Kind::Filter, &filter.name);
            if is_independent(filter, may_change_waf)
                && known.is_none_or(|known| known.digest != filter.digest)
            {
                Arc::make_mut(&mut self.target).share(Kind::Filter, filter.clone());
                self.has_next_waf |= filter.name == WAF;
            }
        }
    }

    /// Whether the node's answers are in part about another snapshot than the one that it was given.
    pub fn has_next_waf(&self) -> bool {
        self.has_next_waf
    }

    fn has_current_routes(&self) -> bool {
        self.progress_of(Kind::Routes) == Progress::Accepted
    }

    pub fn retarget(&mut self, next: Arc<Snapshot>) {
        self.has_next_waf = false;
        if Arc::ptr_eq(&self.target, &next) {
            return;
        }
        for kind in [Kind::Cluster, Kind::Endpoints] {
            let rejected = (self.subscriptions.get(&kind))
                .is_some_and(|s| matches!(s.reply(), Reply::Rejected(_)));
            if !rejected {
                let outgoing = self.target.resources(kind).map(|resource| Stale {
                    kind,
                    resource: resource.clone(),
                    until: None,
                });
                self.stale.extend(outgoing);
            }
        }
        (self.stale).retain(|stale| !next.contains(Kind::Cluster, &stale.resource.name));
        self.target = next;
    }

    /// The responses to send now, in order. A type waits until the node has accepted those before it.
    pub fn poll(&mut self, now: Instant) -> Vec<Response> {
        if let Some(filters) = self.subscriptions.get_mut(&Kind::Filter) {
            filters.recall(std::mem::take(&mut self.recalled));
        }
        (self.stale).retain(|stale| stale.until.is_none_or(|until| now < until));
        let mut responses = Vec::new();
        let mut earlier_accepted = true;
        for kind in Kind::ALL {
            // Envoy acknowledges clusters only once they have their endpoints.
            let starved = (self.subscriptions.get(&kind)).is_some_and(Subscription::is_starved);
            if earlier_accepted || starved || kind == Kind::Endpoints {
                responses.extend(self.respond(kind, |_| true));
            } else if kind == Kind::Filter {
                let keeps_routes = self.has_current_routes();
                responses.extend(self.respond(kind, |filter| is_independent(filter, keeps_routes)));
            }
            earlier_accepted &= self.progress_of(kind) == Progress::Accepted;
        }
        for stale in self.stale.iter_mut().filter(|_| earlier_accepted) {
            stale.until.get_or_insert(now + CLUSTER_GRACE);
        }
        responses
    }

    /// When to poll again even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.stale.iter().filter_map(|stale| stale.until).min()
    }

    fn respond(&mut self, kind: Kind, may_go: impl Fn(&Resource) -> bool) -> Option<Response> {
        let available = self.available(kind).filter(|resource| may_go(resource));
        let mut resources = self.subscriptions.get(&kind)?.due(available)?;
        self.responses += 1;
        let nonce = self.responses.to_string();
        let missing = (self.subscriptions.get_mut(&kind)?).record_response(&nonce, &mut resources);
        let response = Response {
            kind,
            version: match kind {
                // A stream for the WAF must not see a new version after a purge.
                Kind::Filter => version_of(resources.iter()),
                _ => version_of(self.available(kind)),
            },
            nonce,
            resources,
            missing,
        };
        if kind == Kind::Cluster
            && let Some(endpoints) = self.subscriptions.get_mut(&Kind::Endpoints)
        {
            // A changed cluster stays warming until its endpoints come again, even unchanged.
            endpoints.repeat();
        }
        Some(response)
    }

    fn available(&self, kind: Kind) -> impl Iterator<Item = &Arc<Resource>> {
        let stale = self.stale.iter().filter(move |stale| stale.kind == kind);
        (self.target.resources(kind)).chain(stale.map(|stale| &stale.resource))
    }

    fn progress_of(&self, kind: Kind) -> Progress {
        let Some(subscription) = self.subscriptions.get(&kind) else {
            return Progress::Accepted;
        };
        if *subscription.reply() == Reply::Awaited
            || subscription.due(self.available(kind)).is_some()
        {
            return Progress::Updating;
        }
        (subscription.rejection().cloned()).map_or(Progress::Accepted, |message| {
            Progress::Rejected { kind, message }
        })
    }

    /// Nothing if the node has not asked for this filter.
    pub fn progress_of_filter(&self, name: &str) -> Option<Progress> {
        let filter = self.target.get(Kind::Filter, name)?;
        (self.subscriptions.get(&Kind::Filter)?).progress_of_filter(filter)
    }

    pub fn filter_names(&self) -> impl Iterator<Item = &str> {
        (self.subscriptions.get(&Kind::Filter).into_iter()).flat_map(Subscription::names)
    }

    /// Whether the node has asked for all of the snapshot's resources of this type, and
    /// acknowledged them.
    fn has_accepted(&self, kind: Kind) -> bool {
        let subscription = self.subscriptions.get(&kind);
        let has = |r: &Arc<Resource>| r.optional || subscription.is_some_and(|s| s.has(r));
        self.progress_of(kind) == Progress::Accepted && self.target.resources(kind).all(has)
    }

    pub fn progress(&self) -> Progress {
        let mut overall = Progress::Accepted;
        for kind in Kind::ALL {
            match self.progress_of(kind) {
                rejected @ Progress::Rejected { .. } => return rejected,
                _ if self.has_accepted(kind) => {}
                _ => overall = Progress::Updating,
            }
        }
        overall
    }
}

/// Whether a filter need not wait for a node that warms or rejects a cluster. Bans refer to nothing,
/// and the WAF only to routes.
fn is_independent(filter: &Resource, keeps_routes: bool) -> bool {
    filter.optional || keeps_routes && filter.name == WAF
}
