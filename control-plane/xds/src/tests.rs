//! The protocol's rules, one by one, with no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use envoy_types::pb::google::rpc::Status;
use redan_translate::Kind::{self, Cluster, Endpoints, Filter, Listener, Routes};
use redan_translate::{PolicyVersions, Snapshot};

use super::*;
use crate::session::{CLUSTER_GRACE, Response, Session};

/// A site whose one route leads to `cluster`. The numbers stand for each resource's content.
pub(super) fn site(cluster: &str, cluster_content: u8, rules: u8, routes: u8) -> Snapshot {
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
            for _ in 0..names.len().max(1) {
                assert_eq!(peer.ask(kind, names).len(), 1);
            }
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
    let with = |content: u8| {
        let mut snapshot = site("a", 0, 0, 0);
        snapshot.insert_encoded(Routes, "more", vec![content]);
        snapshot
    };
    let (mut peer, both) = (Peer::in_sync(), &["routes", "more"]);
    peer.publish(with(0));
    assert_eq!(peer.ask(Routes, both), ["RDS more"]);
    peer.reject(Routes, both);
    assert_eq!(peer.publish(with(1)), ["RDS more,routes"]);
}

#[test]
fn a_filter_that_the_node_had_before_its_rejection_is_sent_again() {
    let mut peer = Peer::in_sync();
    peer.publish(site("a", 0, 1, 0));
    peer.reject(Filter, FILTERS);
    assert_eq!(peer.publish(site("a", 0, 0, 0)), ["ECDS waf"]);
}

#[test]
fn after_a_reconnection_a_rejected_filter_stays_rejected_until_it_changes() {
    let mut before = Peer::new();
    before.ask(Filter, FILTERS);
    assert_eq!(before.ask(Filter, FILTERS), ["ECDS waf"]);
    before.reject(Filter, FILTERS);

    let mut peer = Peer::new();
    peer.session.recall(before.session.rejections().unwrap());
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS cache"]);
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS waf"]);
    assert_eq!(peer.ask(Filter, FILTERS), NOTHING);
    assert!(matches!(peer.session.progress(), Progress::Rejected { .. }));
    assert_eq!(peer.publish(site("a", 0, 1, 0)), ["ECDS waf"]);
    peer.ask(Filter, FILTERS);
    assert!(peer.session.progress_of_filter("waf") == Some(Progress::Accepted));
    assert_eq!(peer.session.rejections(), Some(Default::default()));
}

#[test]
fn a_purge_reaches_a_node_without_the_filter_that_it_rejected() {
    let mut peer = Peer::new();
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS cache"]);
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS waf"]);
    peer.reject(Filter, FILTERS);
    let mut purged = site("a", 0, 0, 0);
    purged.insert_encoded(Filter, "cache", vec![1]);
    assert_eq!(peer.publish(purged), ["ECDS cache"]);
    assert_eq!(peer.ask(Filter, FILTERS), NOTHING);
    assert!(peer.session.progress_of_filter("cache") == Some(Progress::Accepted));
    assert!(matches!(peer.session.progress(), Progress::Rejected { .. }));
}

#[test]
fn a_stream_for_one_filter_hears_nothing_of_another() {
    let mut peer = Peer::new();
    peer.ask(Filter, &["cache"]);
    peer.ask(Filter, &["cache"]);
    assert_eq!(peer.publish(site("a", 0, 1, 0)), NOTHING);
    assert_eq!(peer.session.progress_of_filter("waf"), None);
    assert_eq!(Peer::new().ask(Filter, &[]), NOTHING);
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
    assert_eq!(peer.ask(Cluster, &[]), ["ECDS cache"]);
    assert_eq!(peer.ask(Filter, FILTERS), ["ECDS waf"]);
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
fn rules_do_not_wait_for_a_cluster_unless_their_routes_do() {
    for (routes, expected) in [(0, &["ECDS redan.waf"][..]), (1, &[])] {
        let with_rules = |cluster, rules, routes| {
            let mut snapshot = site("a", cluster, 0, routes);
            snapshot.insert_encoded(Filter, redan_translate::WAF, vec![rules]);
            snapshot
        };
        let (mut peer, names) = (Peer::in_sync(), ["waf", "cache", redan_translate::WAF]);
        assert_eq!(peer.publish(with_rules(0, 0, 0)), NOTHING);
        assert_eq!(peer.ask(Filter, &names), ["ECDS redan.waf"]);
        assert_eq!(peer.ask(Filter, &names), NOTHING);

        // The node never answers this.
        assert_eq!(peer.publish(with_rules(1, 0, 0))[0], "CDS a");
        peer.session.take_independent(&with_rules(1, 1, routes));
        assert_eq!(peer.poll(), expected);
        assert_eq!(peer.session.has_next_waf(), !expected.is_empty());
    }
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

#[test]
fn a_filter_counts_as_accepted_once_acknowledged_whatever_becomes_of_the_routes() {
    let mut peer = Peer::in_sync();
    peer.publish(site("a", 0, 1, 1));
    assert!(peer.session.progress_of_filter("waf") != Some(Progress::Accepted));
    peer.ask(Filter, FILTERS);
    peer.reject(Routes, &["routes"]);
    assert!(peer.session.progress_of_filter("waf") == Some(Progress::Accepted));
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

#[test]
fn old_clusters_do_not_pile_up_while_others_keep_going() {
    let mut peer = Peer::in_sync();
    for (name, held) in [("b", &["a", "b"][..]), ("c", &["a", "b", "c"])] {
        peer.publish(site(name, 0, 0, 0));
        peer.ask(Endpoints, held);
        peer.ask(Cluster, &[]);
        peer.ask(Endpoints, held);
        peer.now += CLUSTER_GRACE / 2;
    }
    assert_eq!(peer.poll(), ["CDS c,b", "EDS c,b"]);
}
