//! The protocol's rules, one by one, with no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use envoy_types::pb::google::rpc::Status;
use redan_cache_core::Purge;

use super::Kind::{Cluster, Endpoints, Filter, Listener, Routes};
use super::session::{CLUSTER_GRACE, Response, Session};
use super::*;

/// A site whose one route leads to `cluster`. The numbers stand for each resource's content.
fn site(cluster: &str, cluster_content: u8, rules: u8, routes: u8) -> Snapshot {
    let mut snapshot = Snapshot::new(PolicyVersions::default());
    snapshot.insert_encoded(
        Cluster,
        cluster,
        [cluster.as_bytes(), &[cluster_content]].concat(),
    );
    snapshot.insert_encoded(Endpoints, cluster, cluster.into());
    snapshot.insert_encoded(Filter, "waf", vec![rules]);
    snapshot.insert_encoded(Filter, "cache", vec![0]);
    snapshot.insert_encoded(Listener, "http", vec![0]);
    snapshot.insert_encoded(Routes, "routes", vec![routes]);
    snapshot
}

struct Peer {
    session: Session,
    now: Instant,
    last: BTreeMap<Kind, Response>,
}

impl Peer {
    fn new() -> Self {
        Self {
            session: Session::new(Arc::new(site("a", 0, 0, 0))),
            now: Instant::now(),
            last: BTreeMap::new(),
        }
    }

    fn in_sync() -> Self {
        let mut peer = Self::new();
        for (kind, names) in [
            (Cluster, &[][..]),
            (Endpoints, &["a"]),
            (Listener, &[]),
            (Filter, &["waf", "cache"]),
            (Routes, &["routes"]),
        ] {
            assert_eq!(peer.session.progress(), Progress::Updating);
            assert_eq!(peer.ask(kind, names).len(), 1);
            assert_eq!(peer.ask(kind, names), NOTHING);
        }
        assert_eq!(peer.session.progress(), Progress::Accepted);
        peer
    }

    /// A request that acknowledges the last response, if there was one.
    fn request(&self, kind: Kind, names: &[&str]) -> DiscoveryRequest {
        let last = self.last.get(&kind);
        DiscoveryRequest {
            type_url: kind.type_url().to_owned(),
            resource_names: names.iter().map(ToString::to_string).collect(),
            response_nonce: last.map(|r| r.nonce.clone()).unwrap_or_default(),
            version_info: last.map(|r| r.version.clone()).unwrap_or_default(),
            ..Default::default()
        }
    }

    fn ask(&mut self, kind: Kind, names: &[&str]) -> Vec<String> {
        self.send(self.request(kind, names))
    }

    fn reject(&mut self, kind: Kind, names: &[&str]) -> Vec<String> {
        self.send(DiscoveryRequest {
            error_detail: Some(Status::default()),
            ..self.request(kind, names)
        })
    }

    fn send(&mut self, request: DiscoveryRequest) -> Vec<String> {
        self.session.receive(&request);
        self.poll()
    }

    fn publish(&mut self, snapshot: Snapshot) -> Vec<String> {
        assert!(self.session.is_idle());
        self.session.retarget(Arc::new(snapshot));
        self.poll()
    }

    /// The responses, each like `CDS a,b`.
    fn poll(&mut self) -> Vec<String> {
        let mut shown = Vec::new();
        for response in self.session.poll(self.now) {
            let names: Vec<_> = response.resources.iter().map(|r| &*r.name).collect();
            shown.push(format!("{} {}", response.kind.service(), names.join(",")));
            self.last.insert(response.kind, response);
        }
        shown
    }
}

const NOTHING: [&str; 0] = [];
const FILTERS: &[&str] = &["waf", "cache"];

#[test]
fn a_rejection_is_known_by_its_error_and_not_by_its_version() {
    let mut peer = Peer::in_sync();
    peer.publish(site("a", 0, 1, 0));
    peer.reject(Filter, FILTERS);
    assert!(matches!(
        peer.session.progress(),
        Progress::Rejected { kind: Filter, .. }
    ));

    peer.publish(site("a", 0, 2, 0));
    let mut ack = peer.request(Filter, FILTERS);
    ack.version_info = "another".to_owned();
    peer.send(ack);
    assert_eq!(peer.session.progress(), Progress::Accepted);
}

#[test]
fn rejected_content_is_not_sent_again_and_holds_back_what_depends_on_it() {
    let mut peer = Peer::in_sync();
    assert_eq!(peer.publish(site("a", 0, 1, 1)), ["ECDS waf"]);
    assert_eq!(peer.reject(Filter, FILTERS), NOTHING);
    assert_eq!(peer.ask(Filter, FILTERS), NOTHING);
    assert_eq!(peer.publish(site("a", 0, 1, 2)), NOTHING);
}

#[test]
fn after_a_rejection_the_whole_type_is_sent_since_its_state_is_unknown() {
    let mut peer = Peer::in_sync();
    peer.publish(site("a", 0, 1, 0));
    peer.reject(Filter, FILTERS);
    assert_eq!(peer.publish(site("a", 0, 0, 0)), ["ECDS cache,waf"]);
}

#[test]
fn a_nonce_counts_for_its_own_type_only() {
    let mut peer = Peer::new();
    peer.ask(Cluster, &[]);
    peer.ask(Listener, &[]);
    peer.ask(Listener, &[]);
    let mut crossed = peer.request(Cluster, &[]);
    crossed.response_nonce = peer.last[&Listener].nonce.clone();
    peer.send(crossed);
    assert!(!peer.session.is_idle());
}

#[test]
fn a_reconnected_node_is_answered_despite_its_old_nonce_and_in_order() {
    let (old, mut peer) = (Peer::in_sync(), Peer::new());
    assert_eq!(peer.send(old.request(Cluster, &[])), ["CDS a"]);
    assert_eq!(peer.send(old.request(Routes, &["routes"])), NOTHING);
    assert_eq!(peer.send(old.request(Filter, FILTERS)), NOTHING);
    assert_eq!(peer.ask(Cluster, &[]), ["ECDS cache,waf"]);
    assert_eq!(peer.ask(Filter, FILTERS), ["RDS routes"]);
}

#[test]
fn a_stale_nonce_gets_no_answer() {
    let mut peer = Peer::new();
    peer.ask(Filter, &["waf"]);
    let mut stale = peer.request(Filter, FILTERS);
    stale.response_nonce = "stale".to_owned();
    assert_eq!(peer.send(stale), NOTHING);
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS cache"]);
}

#[test]
fn a_name_that_is_asked_for_anew_is_sent_though_unchanged() {
    let mut peer = Peer::in_sync();
    assert_eq!(peer.ask(Filter, &["waf"]), NOTHING);
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS cache"]);
}

#[test]
fn an_unknown_name_withholds_nothing_and_is_sent_once_it_exists() {
    let mut peer = Peer::new();
    assert_eq!(peer.ask(Endpoints, &["a", "b"]), ["EDS a"]);
    peer.ask(Endpoints, &["a", "b"]);
    assert_eq!(peer.publish(site("b", 0, 0, 0)), ["EDS b"]);
}

#[test]
fn an_empty_list_is_a_wildcard_only_until_something_was_named() {
    let mut peer = Peer::new();
    assert_eq!(peer.ask(Cluster, &["a"]), ["CDS a"]);
    assert_eq!(peer.ask(Cluster, &[]), NOTHING);
    assert_eq!(peer.publish(site("a", 1, 0, 0)), NOTHING);
    assert_eq!(peer.ask(Cluster, &["*"]), ["CDS a"]);
}

#[test]
fn a_name_that_is_asked_for_twice_is_sent_once() {
    assert_eq!(Peer::new().ask(Filter, &["waf", "waf"]), ["ECDS waf"]);
}

#[test]
fn routes_wait_for_clusters_and_rules_and_old_clusters_go_last() {
    let mut peer = Peer::in_sync();
    assert_eq!(peer.publish(site("b", 0, 1, 1)), ["CDS b,a", "EDS a"]);
    assert_eq!(peer.ask(Endpoints, &["a", "b"]), ["EDS b"]);
    assert_eq!(peer.ask(Cluster, &[]), NOTHING);
    assert_eq!(peer.ask(Endpoints, &["a", "b"]), ["ECDS waf"]);
    assert_eq!(peer.ask(Filter, FILTERS), ["RDS routes"]);
    peer.now += 2 * CLUSTER_GRACE;
    assert_eq!(peer.poll(), NOTHING);
    assert_eq!(peer.ask(Routes, &["routes"]), NOTHING);
    peer.now += CLUSTER_GRACE;
    assert_eq!(peer.poll(), ["CDS b", "EDS b"]);
}

#[test]
fn a_changed_cluster_gets_its_unchanged_endpoints_again() {
    assert_eq!(
        Peer::in_sync().publish(site("a", 1, 0, 0)),
        ["CDS a", "EDS a"]
    );
}

#[test]
fn a_type_that_the_node_dropped_does_not_stall_the_stream() {
    let mut peer = Peer::in_sync();
    let unsubscribe = peer.request(Endpoints, &[]);
    peer.publish(site("a", 1, 0, 1));
    peer.send(unsubscribe);
    assert_eq!(peer.ask(Cluster, &[]), ["RDS routes"]);
}

#[test]
fn versions_are_per_type_and_equal_for_equal_content() {
    let (mut one, other) = (Peer::in_sync(), Peer::in_sync());
    assert_eq!(one.last[&Routes].version, other.last[&Routes].version);
    assert_eq!(one.publish(site("a", 0, 0, 1)), ["RDS routes"]);
    assert_ne!(one.last[&Routes].version, other.last[&Routes].version);
    assert_eq!(one.ask(Routes, &["routes"]), NOTHING);
}

fn connect(hub: &Hub, id: &str) -> u64 {
    hub.connect(Node {
        id: id.to_owned(),
        envoy_version: None,
        lacks_v8: false,
        connected: Instant::now(),
        progress: Progress::Updating,
        generation: None,
        purges: 0,
    })
}

fn rejected_filter() -> Progress {
    Progress::Rejected {
        kind: Filter,
        message: "no".to_owned(),
    }
}

#[test]
fn a_rejected_filter_is_withdrawn_and_never_published_again() {
    let hub = Hub::new(site("a", 0, 0, 0));
    let node = connect(&hub, "edge");
    hub.report(node, &hub.served(), Progress::Accepted);
    assert_eq!(hub.publish(site("a", 0, 1, 0)).unwrap(), Some(2));
    hub.report(node, &hub.served(), rejected_filter());

    assert_eq!(hub.served().generation, 1);
    assert_eq!(hub.rejection().unwrap().node, "edge");
    assert!(hub.publish(site("a", 0, 1, 1)).is_err());
    assert_eq!(hub.publish(site("a", 0, 2, 1)).unwrap(), Some(3));
    assert!(hub.rejection().is_none());
}

#[test]
fn one_faulty_node_does_not_withdraw_what_another_runs() {
    let hub = Hub::new(site("a", 0, 0, 0));
    let sound = connect(&hub, "sound");
    hub.report(sound, &hub.served(), Progress::Accepted);
    hub.publish(site("a", 0, 1, 0)).unwrap();
    hub.report(sound, &hub.served(), Progress::Accepted);
    hub.report(connect(&hub, "faulty"), &hub.served(), rejected_filter());
    assert_eq!(hub.served().generation, 2);
}

#[test]
fn purges_outlive_reloads_and_withdrawals_and_make_no_generation() {
    let hub = Hub::new(site("a", 0, 0, 0));
    let node = connect(&hub, "edge");
    let tags = |names: &[&str]| Vec::from_iter(names.iter().map(|n| Purge::Tag(n.to_string())));
    let served = || {
        let served = hub.served();
        (served.generation, served.snapshot.cache.purges.clone())
    };
    hub.report(node, &hub.served(), Progress::Accepted);
    assert_eq!(served(), (1, None));

    hub.purge(tags(&["a"])).unwrap();
    let (generation, first) = served();
    assert_eq!(generation, 1);
    assert_eq!(hub.publish(site("a", 0, 0, 0)).unwrap(), None);
    hub.publish(site("a", 0, 1, 0)).unwrap();
    assert_eq!(served(), (2, first.clone()));

    hub.purge(tags(&["b"])).unwrap();
    hub.report(node, &hub.served(), rejected_filter());
    let mut both = first.unwrap();
    both.entries = tags(&["a", "b"]);
    assert_eq!(served(), (1, Some(both)));
    assert!(hub.publish(site("a", 0, 1, 0)).is_err());
}

#[test]
fn a_filter_counts_as_accepted_once_acknowledged_whatever_becomes_of_the_routes() {
    let mut peer = Peer::in_sync();
    peer.publish(site("a", 0, 1, 1));
    assert!(!peer.session.has_accepted(Filter));
    peer.ask(Filter, FILTERS);
    peer.reject(Routes, &["routes"]);
    assert!(peer.session.has_accepted(Filter));
}

#[test]
fn updates_that_remove_no_cluster_do_not_prolong_an_old_ones_grace() {
    let mut peer = Peer::in_sync();
    peer.publish(site("b", 0, 0, 0));
    peer.ask(Endpoints, &["a", "b"]);
    peer.ask(Cluster, &[]);
    peer.ask(Endpoints, &["a", "b"]);
    peer.now += CLUSTER_GRACE / 2;
    assert_eq!(peer.publish(site("b", 0, 1, 0)), ["ECDS waf"]);
    peer.ask(Filter, FILTERS);
    peer.now += CLUSTER_GRACE / 2;
    assert_eq!(peer.poll(), ["CDS b", "EDS b"]);
}
